"""Pair the facts of two versions of a block, and find those that differ."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from deepwarm.context.clocks import has_hardly_moved
from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import Fact, Outline
from deepwarm.text.values import masked

# These are the old and the new facts, by their kind, label and place.
_Versions = dict[tuple[str, str, int], tuple[list[Fact], list[Fact]]]


class Side(NamedTuple):
    facts: Sequence[Fact]
    shared_rules: Sequence[int]  # These are the lines of the rules that both sides have.


class FactChange(NamedTuple):
    was: Fact | None
    now: Fact | None

    @property
    def kind(self) -> str:
        return next(filter(None, self)).kind

    @property
    def can_wait(self) -> bool:
        """Whether it is a clock that has moved too little to be worth a note."""
        was, now = self
        return bool(was and now and now.kind == TIME and has_hardly_moved(was.text, now.text))


def fact_changes(old: Side, new: Side) -> list[FactChange] | None:
    """None if a fact has moved. Its place is the number of shared rules above it."""
    versions: _Versions = defaultdict(lambda: ([], []))
    for index, (facts, rules) in enumerate((old, new)):
        for fact in facts:
            versions[fact.kind, fact.label, bisect_left(rules, fact.first)][index].append(fact)
    return None if _a_fact_has_moved(versions) else list(_differing(versions))


def has_only_ticked(old: Outline, new: str) -> bool:
    """Whether a block is as it was, but for the digits of one clock that can wait.

    That is true of most requests with a clock, and this tells it without outlining the new block.
    """
    for start, end, kind in old.fact_spans if len(old.block) == len(new) else ():
        if kind == TIME and (was := old.block[start:end]) != (now := new[start:end]):
            # A span is found by its text. If a rule has that text too, the span may be wrong.
            is_all = old.block.count(was) == 1 and new == old.block[:start] + now + old.block[end:]
            return is_all and masked(was) == masked(now) and has_hardly_moved(was, now)
    return False


def _differing(versions: _Versions) -> Iterator[FactChange]:
    for before, after in versions.values():
        for was, now in zip_longest(before, after):
            if not (was and now and was.text == now.text):
                yield FactChange(was, now)


def _a_fact_has_moved(versions: _Versions) -> bool:
    """Tell whether facts changed their order, or one left a place as its like came to another."""
    pairs = [pair for sides in versions.values() for pair in zip(*sides, strict=False)]
    in_order = [now.first for _, now in sorted(pairs, key=lambda pair: pair[0].first)]
    left = {key[:2] for key, (before, after) in versions.items() if len(before) > len(after)}
    came = {key[:2] for key, (before, after) in versions.items() if len(before) < len(after)}
    return in_order != sorted(in_order) or bool(left & came)


def extra_facts(old: Outline, new: Outline) -> set[Fact]:
    before, after = (Counter((f.kind, f.label) for f in side.facts) for side in (old, new))
    surplus, known = after - before, {fact.text for fact in old.facts}
    return {f for f in new.facts if (f.kind, f.label) in surplus and f.text not in known}
