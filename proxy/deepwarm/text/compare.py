"""Compare texts: by their digests, by their common ends, and line by line.

For example, `["Be brief.", "Limit: 5"]` becomes `["Be brief.", "Limit: 9", "Use tabs."]`. One *run*
of lines differs, and it has two *edits*: a changed value, and an added line.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import compress, count
from operator import is_not
from typing import Literal, NamedTuple

from deepwarm.text.values import masked

Run = tuple[range, range]  # These are the indexes of old lines, and of the lines in their place.
# Lining up takes a time proportional to the product of two lengths: about 10 ms at this limit.
_MAX_PAIRS = 100_000_000


class Edit(NamedTuple):
    kind: Literal["added", "value", "replaced", "removed"]
    old: range
    new: range

    @classmethod
    def of(cls, old: range, new: range) -> "Edit":
        return cls("replaced" if old and new else "removed" if old else "added", old, new)


def runs(old: Sequence[str], new: Sequence[str]) -> list[Run]:
    """Where two lists differ. If they are too long to line up, all that lies between is one run."""
    if old == new:
        return []
    start, end = common_ends(old, new)
    before, after = range(start, len(old) - end), range(start, len(new) - end)
    if not 1 < len(before) * len(after) <= _MAX_PAIRS:
        return [(before, after)]
    from rapidfuzz.distance import Indel

    # The library compares hashes, so each line is given a number that no other line has.
    numbers: dict[str, int] = {}
    sides = old[start : before.stop], new[start : after.stop]
    was, now = ([numbers.setdefault(line, len(numbers)) for line in side] for side in sides)
    found, i, j = [], 0, 0
    for same in Indel.opcodes(was, now).as_matching_blocks():  # The last one is at the end.
        if (i, j) != (same.a, same.b):
            found.append((before[i : same.a], after[j : same.b]))
        i, j = same.a + same.size, same.b + same.size
    return found


def edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    if old == new:
        return []
    if (added := _only_added(old, new)) is not None:
        return added
    return [edit for run in runs(old, new) for edit in _with_values(old, new, *run)]


def _only_added(old: Sequence[str], new: Sequence[str]) -> list[Edit] | None:
    added: dict[int, list[int]] = {}
    matched = 0
    for index, line in enumerate(new):
        if matched < len(old) and line == old[matched]:
            matched += 1
        else:
            added.setdefault(matched, []).append(index)
    if matched < len(old):
        return None
    return [Edit("added", range(at, at), range(run[0], run[-1] + 1)) for at, run in added.items()]


def _with_values(
    old: Sequence[str], new: Sequence[str], before: range, after: range
) -> Iterator[Edit]:
    """Split a run into the lines that differ only in a value, and the rest."""
    was, now = ([masked(lines[at]) for at in side] for lines, side in ((old, before), (new, after)))
    done_old = done_new = 0
    for a, b in [*runs(was, now), (range(len(was), len(was)), range(len(now), len(now)))]:
        for i, j in zip(before[done_old : a.start], after[done_new : b.start], strict=True):
            if old[i] != new[j]:
                yield Edit("value", range(i, i + 1), range(j, j + 1))
        done_old, done_new = a.stop, b.stop
        if a or b:
            yield Edit.of(before[a.start : a.stop], after[b.start : b.stop])


def differing(old: Iterable[object], new: Iterable[object]) -> Iterator[int]:
    """The indexes at which two lists don't have the very same object. The loop runs in C."""
    return compress(count(), map(is_not, old, new))


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def common_length(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of two sequences' common start, found by halving so that the scan runs in C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def common_ends(one: Sequence[str], other: Sequence[str]) -> tuple[int, int]:
    """The lengths of the common start, and of the common end of what is left."""
    start = common_length(one, other)
    rest = min(len(one), len(other)) - start
    return start, common_length(one[len(one) - rest :][::-1], other[len(other) - rest :][::-1])
