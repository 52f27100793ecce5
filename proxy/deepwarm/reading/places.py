"""Name a line of context, and its place, so that a model can find it."""

from bisect import bisect_left

from deepwarm.reading.facts import Outline
from deepwarm.reading.overlap import common_ends

_LOOK_BACK = 30  # The search for a unique rule that names a place goes this far back.
_WHOLE = 400  # Of a longer text, a note quotes only the ends or the part that changed.


def place(found: Outline, line: int) -> str:
    """Name a line's place by the rule before it and, if that repeats, by a unique rule too."""
    before = found.rules[: bisect_left(found.rule_lines, line)]
    if not before:
        return ""
    unique = next((r for r in before[:-_LOOK_BACK:-1] if found.rules.count(r) == 1), before[-1])
    below = f' below "{clip(unique)}"' if unique != before[-1] else ""
    return f' after the line "{clip(before[-1])}"{below}'


def clip(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 80 else line[:80] + "…"


def what_it_was(old: str, new: str = "") -> str:
    """Quote text that is out of date, with as much of it as it takes to know it."""
    if len(old) <= _WHOLE:
        return old
    first, last = common_ends(old, new)
    start, end, half = max(first - 60, 0), len(old) - last + 60, _WHOLE // 2
    part = old[start:end]
    part = f"{part[:half]} […] {part[-half:]}" if len(part) > _WHOLE else part
    return f"{'…' * bool(start)}{part}{'…' * (end < len(old))}"
