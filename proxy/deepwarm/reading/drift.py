"""Describe how a message's context has changed, in words that a model can act on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deepwarm.reading.edits import Edit, Kind, Site, edits, sites
from deepwarm.reading.fact_news import Side, extra_facts, fact_changes, withdrawn
from deepwarm.reading.facts import Fact, Outline, outline
from deepwarm.reading.lists import in_known_order
from deepwarm.reading.marks import Marked
from deepwarm.reading.places import clip, place, what_it_was
from deepwarm.reading.redaction import blots_out, redacts
from deepwarm.reading.values import changed_values, masked, same_but_for_values

_SMALL_BLOCK = 2000  # Any block may grow by this many characters and still be the same block.
_LONG_LINE = 600
_MAX_CHANGES = 200  # No model could follow a note with more.
_WITHDRAWING = ("replaced", "removed")
_NOTHING = Marked()


class Change(NamedTuple):
    """An edit to rules that the model knows. Added lines count only beside other edits."""

    kind: Kind
    site: Site
    is_volatile: bool  # The settings say so.


@dataclass
class Drift:
    kinds: set[str] = field(default_factory=set)  # Facts of these kinds changed.
    adds_rules: bool = False
    reorders: bool = field(default=False, compare=False)  # Entries of a list changed places.
    changes: list[Change] = field(default_factory=list)
    lost_share: float = 0  # This much of a block was replaced or removed, from 0 to 1.
    news: list[str] = field(default_factory=list)  # The note tells the model these things.
    told: list[str] = field(default_factory=list)  # After the note, the model knows these blocks.
    moved: list[str] = field(default_factory=list)  # The client moved these blocks elsewhere.

    @property
    def withdraws(self) -> bool:
        return any(change.kind in _WITHDRAWING for change in self.changes)


class _Deliberate(Exception):
    """No note can stand for this change."""


def drift(
    known: Sequence[str],
    current: Sequence[str],
    newer: Callable[[], Sequence[Outline]],
    tell_time: bool,
    volatile: Marked = _NOTHING,
    name: str = "context",
) -> Drift | None:
    """Describe how a message's blocks went from `known` to `current`, or None if no note can.

    `newer` gives the blocks of later messages, where a block that is gone may have moved.
    """
    reader = _Reader(Drift(), tell_time, volatile, name)
    try:
        reader.read(known, current, newer)
    except _Deliberate:
        return None
    return reader.found


class _Reader(NamedTuple):
    found: Drift
    tell_time: bool
    volatile: Marked
    name: str  # A note calls the blocks this.

    def read(
        self, known: Sequence[str], current: Sequence[str], newer: Callable[[], Sequence[Outline]]
    ) -> None:
        arrived = {block: outline(block) for block in current if block not in known}
        told = {block: block for block in current}  # This is what the model knows of each block.
        staying = []  # These are the present versions of the known blocks, in their former order.
        for block in dict.fromkeys(known):
            if block in current:
                staying.append(block)
                continue
            old = outline(block)
            new = _successor(old, list(arrived.values()), newer)
            if new and arrived.pop(new.block, None):
                in_order = _reordered(old, new)
                self.found.reorders |= in_order.block != new.block
                told[new.block] = self._compare(old, in_order)
                staying.append(new.block)
            else:
                self._gone(old, new and _reordered(old, new))
        for new in arrived.values():
            self._compare(Outline(), new)
        if staying != [block for block in told if block in staying]:
            if len(set(map(clip, told))) < len(told):
                raise _Deliberate
            openings = "".join(f'\n- "{clip(block)}"' for block in told)
            order = f"The blocks of context that begin so are now in this order:{openings}"
            self.found.news.append(order)
            self.found.kinds.add("reminder")
        self.found.told[:0] = told.values()

    @property
    def _top(self) -> str:
        return " in an earlier message" if self.name == "context" else " at the top"

    def _compare(self, old: Outline, new: Outline) -> str:
        """Record what is new in a block, and give it as the model then knows it."""
        much_longer = len(new.block) - len(old.block) > max(_SMALL_BLOCK, len(old.block))
        if old.block and much_longer and len(new.rules) > 2 * len(old.rules):
            raise _Deliberate
        block, extra, found = new.block, extra_facts(old, new), edits(old.rules, new.rules)
        added = [_with_facts_below(new, edit, extra) for edit in found if edit.kind == "added"]
        # A date or a tree inside added text is part of that text.
        apart = [f for f in new.facts if f not in extra or not any(f.first in at for at in added)]
        unshared = [edit for edit in found if edit.kind != "value"]
        before = Side(old.facts, _other_rules(old, [edit.old for edit in unshared]))
        after = Side(apart, _other_rules(new, [edit.new for edit in unshared]))
        if (changes := fact_changes(before, after)) is None:
            raise _Deliberate
        for change in changes:
            was, now = change
            if was and now and blots_out(was.text, now.text):
                raise _Deliberate
            self.found.kinds.add(change.kind)
            if was and now and change.is_a_tick and not self.tell_time:
                block = block.replace(now.text, was.text)
            else:
                self.found.news.append(change.news(old, new))
        self._record(old, new, found)
        for lines in added:
            self.found.adds_rules = True
            quoted = "\n".join(new.block.splitlines()[lines.start : lines.stop])
            self.found.news.append(f"Added to the {self.name}{place(new, lines.start)}:\n{quoted}")
        return block

    def _gone(self, old: Outline, moved: Outline | None) -> None:
        """A block is gone from its message. The model reads any newer version where it stands."""
        found = self.found
        found.kinds |= {fact.kind for fact in old.facts} or {"reminder"}
        if moved is None:
            if not old.rules and old.facts:
                raise _Deliberate
            self._record(old, Outline(), edits(old.rules, []))
            found.news += map(withdrawn, old.facts)
            return
        kinds_left = {fact.kind for fact in moved.facts}
        lost = [withdrawn(fact) for fact in old.facts if fact.kind not in kinds_left]
        changed = edits(old.rules, moved.rules)
        if any(blots_out(*_texts(old, moved, edit)) for edit in changed if edit.kind == "value"):
            raise _Deliberate
        gone = [edit for edit in changed if edit.kind in _WITHDRAWING]
        self._record(old, moved, gone)
        found.news += lost
        found.told.append(moved.block if lost or gone else old.block)
        found.moved.append(old.block)

    def _record(self, old: Outline, new: Outline, found: list[Edit]) -> None:
        """Tell of each rule that is not as the model knows it."""
        if all(edit.kind == "added" for edit in found):
            return
        if len(found) > _MAX_CHANGES:
            raise _Deliberate
        marked = self.volatile.lines(old.block) | self.volatile.lines(new.block)
        for edit, site in zip(found, sites(old.rules, new.rules, found), strict=True):
            was, now = _texts(old, new, edit)
            is_volatile = set(filter(str.strip, f"{was}\n{now}".split("\n"))) <= marked
            self.found.changes.append(Change(edit.kind, site, is_volatile))
            if edit.kind == "added":
                continue
            if now and (blots_out if edit.kind == "value" else redacts)(was, now):
                raise _Deliberate
            # The place is named by what the model has read, or else by what it is being told.
            side, rules = (new, edit.new) if now else (old, edit.old)
            where = place(side, side.rule_lines[rules.start]) or self._top
            self.found.news += _told_of(f"{self.name}{where}", was, now)
        lost = sum(len(old.rules[at]) for e in found if e.kind != "value" for at in e.old)
        self.found.lost_share = max(self.found.lost_share, lost / sum(map(len, old.rules)))


def _told_of(where: str, was: str, now: str) -> list[str]:
    """Of a long line, such as a whole prompt in JSON, only the values that changed are quoted."""
    if len(now) > _LONG_LINE and (parts := changed_values(was, now)):
        return [f"Part of the {where} read:\n…{old}…\nIt now reads:\n…{new}…" for old, new in parts]
    outcome = f"It now reads:\n{now}" if now else "That is gone, and does not apply now."
    return [f"The {where} read:\n{what_it_was(was, now)}\n{outcome}"]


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
    return all(rule in remaining for rule in old.rules)


def _shares_a_rule(old: Outline, new: Outline) -> bool:
    if not (old.rules and new.rules):
        return bool(old.facts) and _has_all_rules(Outline(facts=old.facts), new)
    shared = not set(map(masked, old.rules)).isdisjoint(map(masked, new.rules))
    return shared or same_but_for_values(old.rules[0], new.rules[0])


def _reordered(old: Outline, new: Outline) -> Outline:
    """The new version, with the entries of its unordered lists where the model has them."""
    shared = set(old.rules) & set(new.rules)
    if [r for r in new.rules if r in shared] == [r for r in old.rules if r in shared]:
        return new
    return outline(in_known_order(old.block, new.block))


def _texts(old: Outline, new: Outline, edit: Edit) -> tuple[str, str]:
    def text(side: Outline, rules: range) -> str:
        lines = side.rule_lines[rules.start : rules.stop]
        return "\n".join(side.block.splitlines()[lines[0] : lines[-1] + 1]) if lines else ""

    return text(old, edit.old), text(new, edit.new)


def _other_rules(found: Outline, excluded: Sequence[range]) -> list[int]:
    skipped = {index for rules in excluded for index in rules}
    return [line for index, line in enumerate(found.rule_lines) if index not in skipped]


def _with_facts_below(new: Outline, added: Edit, extra: set[Fact]) -> range:
    """The lines of added rules. A new fact right below them belongs to them."""
    ends, last = {fact.first: fact.last for fact in extra}, new.rule_lines[added.new[-1]]
    while last + 1 in ends:
        last = ends[last + 1]
    return range(new.rule_lines[added.new[0]], last + 1)
