"""Describe how context has changed, in words that a model can act on."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

from deepwarm.reading.facts import Fact, Outline, outline
from deepwarm.reading.kinds import TIME
from deepwarm.reading.timestamps import without_time_of_day

_WHOLE_FACT_LINES = 60  # For a longer fact, a note gives only the lines that changed.
# This is a path that is not indented, or a line of git's short status.
_ENTRY = re.compile(r"(?:[-*] |(?:git: )?[ MADRCUT?!]{2} )?[\w@./][^\s:]*")
_LOOK_BACK = 30  # The search for a unique rule that names a place goes this far back.
_SMALL_BLOCK = 2000  # Any block may grow by this many characters and still be the same block.
# These are the old and the new facts, by their kind, label and place.
_Versions = dict[tuple[str, str, int], tuple[list[Fact], list[Fact]]]


@dataclass
class Drift:
    kinds: set[str] = field(default_factory=set)  # Facts of these kinds changed.
    adds_rules: bool = False
    news: list[str] = field(default_factory=list)  # The note tells the model these things.
    told: list[str] = field(default_factory=list)  # After the note, the model knows these blocks.
    moved: list[str] = field(default_factory=list)  # The client moved these blocks elsewhere.


def drift(
    known: Sequence[str],
    current: Sequence[str],
    newer: Callable[[], Sequence[Outline]],
    tell_time: bool,
) -> Drift | None:
    """Describe how a message's blocks went from `known` to `current`, or None if on purpose.

    `newer` gives the blocks of later messages, where a block that is gone may have moved.
    """
    result = Drift()
    arrived = {block: outline(block) for block in current if block not in known}
    told = {block: block for block in current}  # This is what the model knows of each block.
    staying = []  # These are the present versions of the known blocks, in their former order.
    for block in dict.fromkeys(known):
        if block in current:
            staying.append(block)
            continue
        old = outline(block)
        successor = next((text for text, new in arrived.items() if _is_successor(old, new)), None)
        if successor is not None:
            new = arrived.pop(successor)
            much_longer = len(successor) - len(block) > max(_SMALL_BLOCK, len(block))
            if much_longer and len(new.rules) > 2 * len(old.rules):
                return None
            if (version := _compare(old, new, tell_time, result)) is None:
                return None
            told[successor] = version
            staying.append(successor)
        elif not _has_moved(old, newer, result):
            return None
    for new in arrived.values():
        _compare(Outline(), new, tell_time, result)
    if staying != [block for block in told if block in staying]:
        if len(set(map(_clip, told))) < len(told):
            return None
        openings = "".join(f'\n- "{_clip(block)}"' for block in told)
        result.news.append(f"The blocks of context that begin so are now in this order:{openings}")
        result.kinds.add("reminder")
    result.told[:0] = told.values()
    return result


def _is_successor(old: Outline, new: Outline) -> bool:
    """Tell whether `new` is a later version of `old`, with all its rules in the same order."""
    if not old.rules:
        before, after = ({(fact.kind, fact.label) for fact in side.facts} for side in (old, new))
        return not before or bool(before & after)
    remaining = iter(new.rules)
    return all(rule in remaining for rule in old.rules)


def _has_moved(old: Outline, newer: Callable[[], Sequence[Outline]], into: Drift) -> bool:
    """Tell whether a block that is gone is now in a later message, and record that."""
    into.kinds |= {fact.kind for fact in old.facts} or {"reminder"}
    moved = next((new for new in newer() if _is_successor(old, new)), None)
    if moved is None:
        return not (old.rules or old.facts)
    kinds_left = {fact.kind for fact in moved.facts}
    lost = [fact for fact in old.facts if fact.kind not in kinds_left]
    into.news += map(_withdrawn, lost)
    into.told.append(moved.block if lost else old.block)
    into.moved.append(old.block)
    return True


def _compare(old: Outline, new: Outline, tell_time: bool, into: Drift) -> str | None:
    """Record what is new in a block, and give it as the model knows it. None if a fact moved."""
    block, extra = new.block, _extra_facts(old, new)
    added = _added_rules(old, new, extra)
    # A date or a tree inside added text is part of that text.
    separate = [f for f in new.facts if f not in extra or not any(f.first in at for at in added)]
    # A fact's place is the number of old rules above it, so each is compared with the one there.
    old_rules = [line for line in new.rule_lines if not any(line in lines for lines in added)]
    versions: _Versions = defaultdict(lambda: ([], []))
    for side, (facts, rules) in enumerate(((old.facts, old.rule_lines), (separate, old_rules))):
        for fact in facts:
            versions[fact.kind, fact.label, bisect_left(rules, fact.first)][side].append(fact)
    if _a_fact_has_moved(versions):
        return None
    for (kind, _, _), (before, after) in versions.items():
        for was, now in zip_longest(before, after):
            if was and now and was.text == now.text:
                continue
            into.kinds.add(kind)
            if now is None:
                into.news.append(_withdrawn(was))
            elif was and kind == TIME and now.is_now and not tell_time and _same_day(was, now):
                block = block.replace(now.text, was.text)
            else:
                several = any(sum(f.kind == kind for f in side.facts) > 1 for side in (old, new))
                is_clear = was and now.is_now and not several
                into.news.append(_changed(was, now, "" if is_clear else _place(new, now.first)))
    for lines in added:
        into.adds_rules = True
        quoted = "\n".join(new.block.splitlines()[lines.start : lines.stop])
        into.news.append(f"Added to your instructions{_place(new, lines.start)}:\n{quoted}")
    return block


def _a_fact_has_moved(versions: _Versions) -> bool:
    """Tell whether facts changed their order, or one left a place as its like came to another."""
    pairs = [pair for sides in versions.values() for pair in zip(*sides, strict=False)]
    in_order = [now.first for _, now in sorted(pairs, key=lambda pair: pair[0].first)]
    left = {key[:2] for key, (before, after) in versions.items() if len(before) > len(after)}
    came = {key[:2] for key, (before, after) in versions.items() if len(before) < len(after)}
    return in_order != sorted(in_order) or bool(left & came)


def _same_day(one: Fact, other: Fact) -> bool:
    return without_time_of_day(one.text) == without_time_of_day(other.text)


def _changed(was: Fact | None, now: Fact, place: str) -> str:
    if not now.is_now:
        earlier = f', where it read "{_clip(was.text)}",' if was else ""
        return f"The context{place}{earlier} now reads:\n{now.text}"
    name = f"The {now.kind}{place}"
    if was and (parts := _changed_entries(was.text.split("\n"), now.text.split("\n"))):
        return "\n".join("\n".join([f"{name} {verb}:", *p]) for verb, p in parts.items() if p)
    return f"{name} now reads:\n{now.text}"


def _changed_entries(old: list[str], new: list[str]) -> dict[str, list[str]] | None:
    """What a long list has gained and lost, if an entry's place in it means nothing."""
    if len(new) <= _WHOLE_FACT_LINES or not all(map(_ENTRY.fullmatch, old[1:] + new[1:])):
        return None
    if any(folder.endswith("/") and "/" not in entry for folder, entry in pairwise(new)):
        return None  # The names may be grouped below their folders.
    before, after = set(old), set(new)
    gained, lost = [e for e in new if e not in before], [e for e in old if e not in after]
    same_order = [entry for entry in old if entry in after] == [e for e in new if e in before]
    few = 0 < len(gained) + len(lost) < len(new) // 2
    return {"now also has": gained, "has lost": lost} if same_order and few else None


def _withdrawn(fact: Fact) -> str:
    name = fact.kind if fact.is_now else "line"
    return f'The {name} that began "{_clip(fact.text)}" is out of date.'


def _extra_facts(old: Outline, new: Outline) -> set[Fact]:
    before, after = (Counter((f.kind, f.label) for f in side.facts) for side in (old, new))
    surplus, known = after - before, {fact.text for fact in old.facts}
    return {f for f in new.facts if (f.kind, f.label) in surplus and f.text not in known}


def _added_rules(old: Outline, new: Outline, extra: set[Fact]) -> list[range]:
    """Return the ranges of lines that hold the rules that `new` has added to those of `old`."""
    runs: dict[int, list[int]] = defaultdict(list)
    matched = 0
    for index, rule in enumerate(new.rules):
        if matched < len(old.rules) and rule == old.rules[matched]:
            matched += 1
        else:
            runs[matched].append(new.rule_lines[index])
    ends = {fact.first: fact.last for fact in extra}
    ranges = []
    for lines in runs.values():
        last = lines[-1]
        while last + 1 in ends:  # A new fact right below the rules belongs to them.
            last = ends[last + 1]
        ranges.append(range(lines[0], last + 1))
    return ranges


def _place(found: Outline, line: int) -> str:
    """Name a line's place by the rule before it and, if that repeats, by a unique rule too."""
    before = found.rules[: bisect_left(found.rule_lines, line)]
    if not before:
        return ""
    unique = next((r for r in before[:-_LOOK_BACK:-1] if found.rules.count(r) == 1), before[-1])
    below = f' below "{_clip(unique)}"' if unique != before[-1] else ""
    return f' after the line "{_clip(before[-1])}"{below}'


def _clip(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 80 else line[:80] + "…"
