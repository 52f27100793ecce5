"""Compare two results of one call. A line whose number only shifted does not count as changed."""

import re

from deepwarm.text.compare import Run, runs

_NUMBER = re.compile(r"( *\d{1,7})(\t|: ?|→|\| ?)")
_CONTEXT = 2
_MAX_CHANGED = 200


def diff(old: str, new: str) -> str | None:
    """Return the hunks of a unified diff, or None if the results have too little in common."""
    was, now = old.split("\n"), new.split("\n")
    before, after = _unnumbered(was), _unnumbered(now)
    keys = (before[1], after[1]) if before and after and before[0] == after[0] else (was, now)
    if len(set(keys[0]) ^ set(keys[1])) > _MAX_CHANGED:
        return None
    changes, groups = runs(*keys), list[list[Run]]()
    if sum(len(gone) + len(added) for gone, added in changes) > 2 * _MAX_CHANGED:
        return None
    for gone, added in changes:
        if not groups or gone.start - groups[-1][-1][0].stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append((gone, added))
    return "\n".join(_hunk(group, was, now) for group in groups) or None


def _hunk(changes: list[Run], was: list[str], now: list[str]) -> str:
    lead = min(changes[0][0].start, _CONTEXT)
    old_start, new_start = (side.start - lead for side in changes[0])
    lines, done = [], new_start
    for gone, added in changes:
        lines += [f" {line}" for line in now[done : added.start]]
        lines += [f"-{was[at]}" for at in gone] + [f"+{now[at]}" for at in added]
        done = added.stop
    lines += [f" {line}" for line in now[done : done + _CONTEXT]]
    old_count, new_count = (sum(line[0] != sign for line in lines) for sign in "+-")
    return "\n".join([f"@@ -{old_start + 1},{old_count} +{new_start + 1},{new_count} @@", *lines])


def _unnumbered(lines: list[str]) -> tuple[tuple[int, str], list[str]] | None:
    """Return the numbering style and the bare lines, if the numbers run from 1 without a gap."""
    found = [(index, match) for index, line in enumerate(lines) if (match := _NUMBER.match(line))]
    if len(found) < len(lines) / 2:
        return None
    first, width, separator = found[0][0], len(found[0][1][1]), found[0][1][2]
    fill, stripped = "0" if found[0][1][1].startswith("0") else " ", list(lines)
    for number, (index, _) in enumerate(found, start=1):
        prefix = str(number).rjust(width, fill) + separator
        if index != first + number - 1 or not lines[index].startswith(prefix):
            return None
        stripped[index] = "\n" + lines[index][len(prefix) :]  # It can't equal an unnumbered line.
    return (width, fill + separator), stripped
