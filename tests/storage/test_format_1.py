"""A state file that the first release wrote, with all three dialects and every feature on.

Beside it is what that release reported for it, and what it sent upstream for the next request of
each conversation. Neither file may ever be made again.
"""

import gzip
import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from tests.features.coders import PROFILE
from tests.harness import says, started

GOLDEN = Path(__file__).with_name("golden")
RELEASED = json.loads(gzip.decompress((GOLDEN / "state-1.json.gz").read_bytes()))
SETTINGS = RELEASED["settings"] | {"bootstrap": {"profile": PROFILE}}
FOR_EVER = {"max_days": 36_500}


@pytest.fixture
def file(tmp_path):
    return Path(shutil.copy(GOLDEN / "state-1.db", tmp_path))


def same_figures(found, released):
    """Later releases may add keys, and may add up amounts in another order."""
    if isinstance(released, dict):
        return all(same_figures(found[key], value) for key, value in released.items())
    if isinstance(released, list):
        return len(found) == len(released) and all(map(same_figures, found, released))
    return found == (pytest.approx(released) if isinstance(released, float) else released)


@pytest.mark.parametrize("starts", [1, 2])
def test_its_figures_and_histories_are_all_there(file, starts):
    for _ in range(starts):
        with started(file, FOR_EVER, **SETTINGS) as proxy:
            proxy.now = RELEASED["now"]
            assert same_figures(proxy.stats() | {"version": "0.1.0"}, RELEASED["stats"])
            for name, history in RELEASED["histories"].items():
                assert same_figures(proxy.stats(conversation=name)["history"], history)


def test_each_conversation_in_it_goes_on_with_the_same_prompt(file):
    with started(file, FOR_EVER, **SETTINGS) as proxy:
        proxy.now = RELEASED["now"]
        for released in RELEASED["next"]:
            sent = proxy.send(released["dialect"], released["request"], says("Done."))
            assert sha256(sent.prompt.encode()).hexdigest() == released["prompt_sha256"]
            assert sent.entry.conversation == released["conversation"]
