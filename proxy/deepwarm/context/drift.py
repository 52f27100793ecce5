"""A message's *drift* is all that the model has yet to learn about the message's context.

For example, the model knows a system prompt with `Today is Monday`, `Be brief.` and `Limit: 5`. The
client's now has `Today is Tuesday`, `Be brief.`, `Use tabs.` and `Limit: 9`. The drift has one
changed fact, one added rule and one withdrawal, and a piece of news for each of the three. The
holds then decide: by default, the withdrawn limit makes this a break.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deepwarm.context import notes
from deepwarm.context.changes import Changes
from deepwarm.context.fact_changes import Side, extra_facts, fact_changes
from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import Fact, Outline, outline
from deepwarm.context.lists import in_known_order
from deepwarm.context.marks import Marked
from deepwarm.context.redactions import blots_out, loses_a_labelled_credential
from deepwarm.context.withdrawals import (
    Withdrawal,
    is_a_bare_clock,
    loses_a_secret,
    only_grows,
    withdrawals,
)
from deepwarm.text.compare import Edit
from deepwarm.text.values import masked

_SMALL_BLOCK = 2000  # Any block may grow by this many characters and still be the same block.
_MAX_CHANGES = 200  # No model could follow a note with more.
_MAX_BLOCKS = 50  # Each block that is gone is compared with each that has come.
_NOTHING = Marked()


@dataclass
class Drift:
    kinds: set[str] = field(default_factory=set)  # Facts of these kinds changed.
    touches_rules: bool = False  # Lines or words were added, or a list has another order.
    withdrawals: list[Withdrawal] = field(default_factory=list)
    lost_share: float = 0  # This much of a block was replaced or removed, from 0 to 1.
    news: list[str] = field(default_factory=list)  # The note tells the model these things.
    told: list[str] = field(default_factory=list)  # After the note, the model knows these blocks.
    moved: list[str] = field(default_factory=list)  # The client moved these blocks elsewhere.
    floating: str = ""  # This text has moved, and no tag or role shows that it is the agent's.

    @property
    def is_only_the_time(self) -> bool:
        return self.kinds == {TIME} and not (self.touches_rules or self.withdrawals or self.moved)


class _Deliberate(Exception):
    """No note can stand for this change."""


def drift(
    known: Sequence[str],
    current: Sequence[str],
    newer: Callable[[], Sequence[Outline]],
    volatile: Marked = _NOTHING,
    name: str = "context",
    elapsed: float | None = None,
    changes: Changes | None = None,
) -> Drift | None:
    """Describe how a message's blocks went from `known` to `current`, or None if no note can.

    `newer` gives the blocks of later messages, where a block that is gone may have moved.
    `elapsed` is the seconds since the last request. Without it, no bare `Date:` counts as a clock.
    """
    reader = _Reader(Drift(), volatile, name, elapsed, Changes() if changes is None else changes)
    try:
        reader.read(known, current, newer)
    except _Deliberate:
        return None
    return reader.found


class _Reader(NamedTuple):
    found: Drift
    volatile: Marked
    name: str  # A note calls the blocks this.
    elapsed: float | None
    changes: Changes

    def read(
        self, known: Sequence[str], current: Sequence[str], newer: Callable[[], Sequence[Outline]]
    ) -> None:
        told = {block: block for block in current}  # This is what the model knows of each block.
        former = dict.fromkeys(known)
        if len(former.keys() ^ told.keys()) > 2 * _MAX_BLOCKS:
            raise _Deliberate
        arrived = {block: outline(block) for block in told if block not in former}
        staying = []  # These are the present versions of the known blocks, in their former order.
        for block in former:
            if block in told:
                staying.append(block)
                continue
            old = outline(block)
            new = _successor(old, list(arrived.values()), newer)
            if new is None and len(known) == len(current) == 1:
                new = arrived[current[0]]
            if new and arrived.pop(new.block, None):
                told[new.block] = self._compare(old, new)
                staying.append(new.block)
            else:
                self._gone(old, new and self._reordered(old, new))
        for new in arrived.values():
            self._compare(Outline(), new)
        if staying != list(filter(set(staying).__contains__, told)):
            if len(set(map(notes.clip, told))) < len(told):
                raise _Deliberate
            self.found.news.append(notes.blocks_in_order(told))
            self.found.kinds.add("reminder")
        self.found.told[:0] = told.values()

    def _compare(self, old: Outline, as_sent: Outline) -> str:
        """Record what is new in a block, and give it as the model then knows it."""
        new, block = self._reordered(old, as_sent), as_sent.block
        much_longer = len(new.block) - len(old.block) > max(_SMALL_BLOCK, len(old.block))
        if old.block and much_longer and len(new.rules) > 2 * len(old.rules):
            raise _Deliberate
        extra, found = extra_facts(old, new), self._edits(old, new)
        added = [_with_facts_below(new, edit, extra) for edit in found if edit.kind == "added"]
        # A date or a tree inside added text is part of that text.
        apart = [f for f in new.facts if f not in extra or not any(f.first in at for at in added)]
        unshared = [edit for edit in found if edit.kind != "value"]
        before = Side(old.facts, _other_rules(old, [edit.old for edit in unshared]))
        after = Side(apart, _other_rules(new, [edit.new for edit in unshared]))
        if (changes := fact_changes(before, after)) is None or len(changes) > _MAX_CHANGES:
            raise _Deliberate
        for change in changes:
            was, now = change
            can_wait = change.can_wait
            if was and not can_wait:
                _check_for_secrets(was, now.text if now else "")
            self.found.kinds.add(change.kind)
            if was and now and can_wait:
                block = block.replace(now.text, was.text)
            elif now:
                self.found.news.append(notes.new_fact(was, now, old, new))
            elif was:
                self.found.news.append(notes.lost_fact(was))
        grown = [edit for edit in found if only_grows(old, new, edit)]
        self._record(old, new, [edit for edit in found if edit not in grown])
        self.found.news += (
            notes.new_text(self.name, old, new, edit) for edit in found if edit.kind != "added"
        )
        self.found.news += (notes.added_text(self.name, new, lines) for lines in added)
        if is_reordered := new.block != as_sent.block:
            self.found.news.append(notes.new_order(self.name, new, as_sent))
        self.found.touches_rules |= bool(added or grown) or is_reordered
        return block

    def _gone(self, old: Outline, moved: Outline | None) -> None:
        """A block is gone from its message. The model reads any newer version where it stands."""
        found, new = self.found, moved or Outline()
        if moved is None and old.facts and not old.rules:
            raise _Deliberate
        found.kinds |= {fact.kind for fact in old.facts} or {"reminder"}
        for fact in old.facts:
            _check_for_secrets(fact, "\n".join(f.text for f in new.facts if f.kind == fact.kind))
        changed, kinds_left = self._edits(old, new), {fact.kind for fact in new.facts}
        self._record(old, new, changed)
        is_marked = self.volatile and not any(self.volatile.unmarked_lines(old.block))
        if is_marked and any(edit.kind in ("replaced", "removed") for edit in changed):
            # Such a block is new in each turn. Telling all of its edits would cost more than it.
            found.news.append(notes.lost_block(old.block))
            return
        news = [
            notes.new_text(self.name, old, new, e)
            for e in changed
            if e.kind in ("replaced", "removed")
        ]
        news += [notes.lost_fact(fact) for fact in old.facts if fact.kind not in kinds_left]
        found.news += news
        if moved:
            found.told.append(moved.block if news else old.block)
            found.moved.append(old.block)

    def _edits(self, old: Outline, new: Outline) -> list[Edit]:
        if len(found := self.changes[old.block, new.block, True].rule_edits) > _MAX_CHANGES:
            raise _Deliberate
        return found

    def _reordered(self, old: Outline, new: Outline) -> Outline:
        """The new version, with the entries of its lists in the order that the model has read."""
        shared = set(old.rules) & set(new.rules) if old.rules != new.rules else ()
        if not shared or [r for r in new.rules if r in shared] == [
            r for r in old.rules if r in shared
        ]:
            return new

        def lost_rules(version: Outline) -> int:
            return sum(
                len(edit.old) for edit in self.changes[old.block, version.block, True].rule_edits
            )

        # Two lists may have entries in common, and then sorting one can scramble the other.
        return min(new, outline(in_known_order(old.block, new.block)), key=lost_rules)

    def _record(self, old: Outline, new: Outline, found: list[Edit]) -> None:
        """Record each rule that the model knows, and that the client has withdrawn."""
        found = [edit for edit in found if edit.kind != "added"]
        if (elapsed := self.elapsed) is not None:
            clocks = [edit for edit in found if is_a_bare_clock(old, new, edit, elapsed)]
            self.found.kinds |= {TIME} if clocks else set()
            found = [edit for edit in found if edit not in clocks]
        if not found:
            return
        if any(loses_a_secret(old, new, edit) for edit in found):
            raise _Deliberate
        self.found.withdrawals += withdrawals(old, new, found, self.volatile)
        lost = sum(len(old.rules[at]) for e in found if e.kind != "value" for at in e.old)
        self.found.lost_share = max(self.found.lost_share, lost / sum(map(len, old.rules)))


def _check_for_secrets(fact: Fact, now: str) -> None:
    if loses_a_labelled_credential(fact.text, now) or (now and blots_out(fact.text, now)):
        raise _Deliberate


def _successor(
    old: Outline, arrived: Sequence[Outline], newer: Callable[[], Sequence[Outline]]
) -> Outline | None:
    """The later version of a block: in the same message if it is there, or else in a newer one."""
    for is_like in (_has_all_rules, _shares_a_rule):
        if found := next((new for new in arrived if is_like(old, new)), None):
            return found
        if found := next((new for new in newer() if is_like(old, new)), None):
            return found
    return None


def _has_all_rules(old: Outline, new: Outline) -> bool:
    if not old.rules:
        before, after = ({(fact.kind, fact.label) for fact in side.facts} for side in (old, new))
        return not before or bool(before & after)
    remaining = iter(new.rules)
    return old.rules == new.rules or all(rule in remaining for rule in old.rules)


def _shares_a_rule(old: Outline, new: Outline) -> bool:
    if not (old.rules and new.rules):
        return bool(old.facts) and _has_all_rules(Outline(facts=old.facts), new)
    return not set(map(masked, old.rules)).isdisjoint(map(masked, new.rules))


def _other_rules(found: Outline, excluded: Sequence[range]) -> list[int]:
    skipped = {index for rules in excluded for index in rules}
    if not skipped:
        return found.rule_lines
    return [line for index, line in enumerate(found.rule_lines) if index not in skipped]


def _with_facts_below(new: Outline, added: Edit, extra: set[Fact]) -> range:
    """The lines of added rules. A new fact right below them belongs to them."""
    ends, last = {fact.first: fact.last for fact in extra}, new.rule_lines[added.new[-1]]
    while last + 1 in ends:
        last = ends[last + 1]
    return range(new.rule_lines[added.new[0]], last + 1)
