"""Compare two results of one call. A line whose number only shifted does not count as changed."""

import re
from difflib import SequenceMatcher

_NUMBER = re.compile(r"( *\d{1,7})(\t|: ?|→|\| ?)")
_CONTEXT = 2
_MAX_LINES = 3000  # Comparing a longer changed part would delay the request.
_MAX_CHANGED = 200


def diff(old: str, new: str) -> str | None:
    """Return the hunks of a unified diff, or None if the results have too little in common."""
    was, now = old.split("\n"), new.split("\n")
    before, after = _unnumbered(was), _unnumbered(now)
    keys = (before[1], after[1]) if before and after and before[0] == after[0] else (was, now)
    if len(set(keys[0]) ^ set(keys[1])) > _MAX_CHANGED:
        return None
    start = max(_common(*keys) - _CONTEXT, 0)
    end = max(_common(*(side[start:][::-1] for side in keys)) - _CONTEXT, 0)
    left, right = (side[start : len(side) - end] for side in keys)
    if max(len(left), len(right)) > _MAX_LINES:
        return None
    was, now, lines = was[start:], now[start:], []
    for group in SequenceMatcher(None, left, right).get_grouped_opcodes(_CONTEXT):
        (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
        lines.append(f"@@ -{start + i + 1},{i_end - i} +{start + j + 1},{j_end - j} @@")
        for kind, i, i_end, j, j_end in group:
            lines += [] if kind == "equal" else [f"-{line}" for line in was[i:i_end]]
            lines += [f"{' ' if kind == 'equal' else '+'}{line}" for line in now[j:j_end]]
    return "\n".join(lines) or None


def _common(one: list[str], other: list[str]) -> int:
    differing = (i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _unnumbered(lines: list[str]) -> tuple[tuple[int, str], list[str]] | None:
    """Return the numbering style and the bare lines, if the numbers run from 1 without a gap."""
    found = [(index, match) for index, line in enumerate(lines) if (match := _NUMBER.match(line))]
    if len(found) < len(lines) / 2:
        return None
    first, width, mark = found[0][0], len(found[0][1][1]), found[0][1][2]
    fill, stripped = "0" if found[0][1][1].startswith("0") else " ", list(lines)
    for number, (index, _) in enumerate(found, start=1):
        prefix = str(number).rjust(width, fill) + mark
        if index != first + number - 1 or not lines[index].startswith(prefix):
            return None
        stripped[index] = "\n" + lines[index][len(prefix) :]  # It can't equal an unnumbered line.
    return (width, fill + mark), stripped
