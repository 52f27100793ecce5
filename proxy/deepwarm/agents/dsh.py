"""DeepSeek Harness 0.1 speaks Chat Completions, and later versions speak only Messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from deepwarm.agents.choices import output_of
from deepwarm.agents.parts import Start


@contextmanager
def address_for_its_version(start: Start) -> Iterator[None]:
    version = output_of([*start.program, "--version"], start.env)
    is_old = re.search(r"(?<![\d.])0\.[01]\.\d", version)
    start.env["DEEPSEEK_BASE_URL"] = start.url if is_old else f"{start.url}/anthropic"
    yield
