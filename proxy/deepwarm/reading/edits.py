"""Line up two versions of a block's rules, and say what was added, replaced or removed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from hashlib import blake2b
from typing import Literal, NamedTuple

from deepwarm.reading.values import masked, same_but_for_values

Kind = Literal["added", "value", "replaced", "removed"]
_MAX_PAIRS = 250_000  # Lining up more pairs of lines than this could hold up other requests.
_NEIGHBOURS = 30
_SKETCH = 8


class Edit(NamedTuple):
    kind: Kind
    old: range  # These are indexes of rules.
    new: range


class Site(NamedTuple):
    """Where an edit is, and in which prompt. It is all hashes, so any conversation may see it."""

    above: tuple[str, ...]  # These are the unchanged lines around it, the nearest first.
    below: tuple[str, ...]
    prompt: tuple[str, ...]  # This sample of the unchanged lines is much the same in each version.
    change: str


def edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    if old == new:
        return []
    if (added := _only_added(old, new)) is not None:
        return added
    found: list[Edit] = []
    for before, after in _hunks(old, new, range(len(old)), range(len(new))):
        found += _with_values(old, new, before, after)
    return found


def _only_added(old: Sequence[str], new: Sequence[str]) -> list[Edit] | None:
    runs: dict[int, list[int]] = {}
    matched = 0
    for index, rule in enumerate(new):
        if matched < len(old) and rule == old[matched]:
            matched += 1
        else:
            runs.setdefault(matched, []).append(index)
    if matched < len(old):
        return None
    return [Edit("added", range(at, at), range(run[0], run[-1] + 1)) for at, run in runs.items()]


def _hunks(
    old: Sequence[str], new: Sequence[str], before: range, after: range
) -> Iterator[tuple[range, range]]:
    """The parts of two ranges that differ."""
    while before and after and old[before[0]] == new[after[0]]:
        before, after = before[1:], after[1:]
    while before and after and old[before[-1]] == new[after[-1]]:
        before, after = before[:-1], after[:-1]
    was, now = old[before.start : before.stop], new[after.start : after.stop]
    counts = Counter(now)
    if sum(counts[line] for line in was) > _MAX_PAIRS:
        yield before, after
        return
    for tag, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        if tag != "equal":
            yield before[a:b], after[c:d]


def _with_values(
    old: Sequence[str], new: Sequence[str], before: range, after: range
) -> Iterator[Edit]:
    """Split a hunk into the lines that differ only in a value, and the rest."""
    was, now = ([masked(rules[at]) for at in side] for rules, side in ((old, before), (new, after)))
    done_old = done_new = 0
    rest = list(_hunks(was, now, range(len(was)), range(len(now))))
    for a, b in [*rest, (range(len(was), len(was)), range(len(now), len(now)))]:
        for i, j in zip(before[done_old : a.start], after[done_new : b.start], strict=True):
            if old[i] != new[j]:
                yield Edit("value", range(i, i + 1), range(j, j + 1))
        done_old, done_new = a.stop, b.stop
        gone, come = before[a.start : a.stop], after[b.start : b.stop]
        pairs = list(zip(gone, come, strict=False))
        if len(gone) == len(come) and all(same_but_for_values(old[i], new[j]) for i, j in pairs):
            yield from (Edit("value", range(i, i + 1), range(j, j + 1)) for i, j in pairs)
        else:
            yield Edit("replaced" if gone and come else "removed" if gone else "added", gone, come)


def sites(old: Sequence[str], new: Sequence[str], found: Sequence[Edit]) -> list[Site]:
    """A site for each edit. A line that differs only in a value is still a neighbour."""
    gone = {at for edit in found if edit.kind != "value" for at in edit.old}
    seen: Counter[str] = Counter()
    keys = {-1: "start"}
    for at, line in enumerate(map(masked, old)):
        if at not in gone:
            seen[line] += 1
            keys[at] = digest(f"{seen[line]} {line}")
    prompt = tuple(sorted(keys.values())[: min(_SKETCH, len(keys) - 1)])
    keys[len(old)] = "end"

    def around(start: int, step: int) -> tuple[str, ...]:
        near = range(start, start + step * _NEIGHBOURS, step)
        return tuple(keys[at] for at in near if at in keys)

    def change(edit: Edit) -> str:
        return digest(repr(([old[at] for at in edit.old], [new[at] for at in edit.new])))

    return [
        Site(around(e.old.start - 1, -1), around(e.old.stop, 1), prompt, change(e)) for e in found
    ]


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
