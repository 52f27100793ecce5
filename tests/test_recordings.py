"""Real agents' traffic. The recordings are not part of the project, so these skip without them."""

import os
from functools import cache
from pathlib import Path

import pytest

from benchmarks.recordings import vocabulary
from deepwarm import recording
from deepwarm.settings import Settings
from deepwarm.simulator.replay import compare

FOLDER = Path(os.environ.get("RECORDINGS") or Path(__file__).parents[2] / "shared" / "traffic")
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="no recordings; set RECORDINGS")

# Tokens re-billed: sent directly, and at most through the proxy.
REBILLED = {
    "aider-work": (30_057, 30_057),
    "claudecode-long": (266_317, 266_317),
    "claudecode-work": (146, 0),
    "codex-long": (0, 0),
    "codex-work": (0, 0),
    "dsh-long": (0, 0),
    "dsh-work": (0, 0),
    "langchain-work": (12_263, 0),
    "minisweagent-work": (0, 0),
    "opencode-work": (22_876, 0),
    "pi-long": (221_844, 0),
    "pi-work": (0, 0),
    "qwen-long": (307_976, 105_000),
    "qwen-work": (99_419, 23_300),
}
LOOPERS = ["claudecode", "codex", "dsh", "langchain", "minisweagent", "opencode", "pi", "qwen"]


counter = cache(vocabulary)


@cache
def played(name):
    return compare(recording.read(FOLDER / f"{name}.jsonl.xz"), Settings(), counter())


@pytest.mark.parametrize("name", REBILLED)
def test_history_is_not_paid_for_twice(name):
    direct, limit = REBILLED[name]
    found = played(name)
    assert found.direct.rebilled_tokens == pytest.approx(direct, abs=3)
    assert found.proxied.rebilled_tokens <= limit
    assert found.proxied.refused == 0


@pytest.mark.parametrize("name", REBILLED)
def test_the_saving_that_the_proxy_claims_is_the_one_that_it_made(name):
    found = played(name)
    claimed = sum(entry.cache.saved_tokens for entry in found.entries)
    made = found.direct.miss_tokens - found.proxied.miss_tokens
    assert claimed == pytest.approx(made, rel=0.02, abs=50)


@pytest.mark.parametrize("name", REBILLED)
def test_honest_work_is_left_alone_by_the_guard(name):
    for entry in played(name).entries:
        assert not (entry.handling.warned_by or entry.handling.stopped_by or entry.handling.failed)
        assert "error_hints" not in entry.handling.rewrites


@pytest.mark.parametrize("agent", LOOPERS)
def test_a_loop_is_warned_after_three_failures_and_stopped_after_four(agent):
    entries = played(f"{agent}-loop").entries
    warned = next(i for i, entry in enumerate(entries) if entry.handling.warned_by)
    stopped = [i for i, entry in enumerate(entries) if entry.handling.stopped_by]
    assert warned == (4 if agent in ("dsh", "opencode") else 3)  # these ask for a title first
    assert stopped[0] == warned + 1
    assert stopped[-1] <= warned + 3


def test_a_tool_loaded_late_is_named_and_priced():
    (broke,) = [
        entry.cache.broke for entry in played("claudecode-long").entries if entry.cache.broke
    ]
    assert (broke.kind, broke.place) == ("tool-schema", "tool NotebookEdit (added)")
    assert broke.rebilled_tokens == pytest.approx(266_317, rel=0.01)


def test_strict_and_non_strict_tools_together_are_not_refused():
    found = played("pi-mixedstrict")
    assert found.direct.refused > 0
    assert found.proxied.refused == 0
