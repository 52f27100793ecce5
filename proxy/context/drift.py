"""How context has moved on, said in words that a model can act on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from proxy.context.facts import TIME, Fact, Outline, gives_only_facts, outline
from proxy.context.timestamps import without_time_of_day

_WHOLE_FACT_LINES = 60  # a longer fact is told by the lines that changed
_SMALL_BLOCK = 2000  # characters that any block may gain without becoming another one


@dataclass
class Drift:
    kinds: set[str] = field(default_factory=set)  # of the facts that changed
    adds_rules: bool = False
    news: list[str] = field(default_factory=list)  # what to tell the model
    told: list[str] = field(default_factory=list)  # the blocks that it knows of after that
    carried: list[str] = field(default_factory=list)  # blocks that the client has moved elsewhere


def drift(
    known: Sequence[str],
    current: Sequence[str],
    newer: Callable[[], Sequence[Outline]],
    tell_time: bool,
) -> Drift | None:
    """How one message's blocks went from `known` to `current`; None if that was deliberate.

    `newer` gives the blocks of later messages, where a block that is gone may have moved.
    """
    result = Drift(told=[block for block in current if block in known])
    arrived = {block: outline(block) for block in current if block not in known}
    for block in known:
        if block in current:
            continue
        old = outline(block)
        heir = next((text for text, new in arrived.items() if _succeeds(old, new)), None)
        if heir is not None:
            if len(heir) - len(block) > max(_SMALL_BLOCK, len(block)) and (
                len(arrived[heir].rules) > 2 * len(old.rules)
            ):
                return None
            _compare(old, arrived.pop(heir), heir, tell_time, result)
        elif not _account_for(block, old, newer, result):
            return None
    for block, new in arrived.items():
        _compare(Outline(), new, block, tell_time, result)
    return result


def _succeeds(old: Outline, new: Outline) -> bool:
    """Whether `new` is a later version of `old`, with all its rules in their order."""
    if not old.rules:
        return not old.facts or bool({f.kind for f in old.facts} & {f.kind for f in new.facts})
    remaining = iter(new.rules)
    return all(rule in remaining for rule in old.rules)


def _account_for(
    block: str, old: Outline, newer: Callable[[], Sequence[Outline]], into: Drift
) -> bool:
    """Whether a block that is gone may stay where it was."""
    into.kinds |= {fact.kind for fact in old.facts} or {"reminder"}
    if any(_succeeds(old, new) for new in newer()):
        into.told.append(block)
        into.carried.append(block)
        return True
    into.news += map(_withdrawn, old.facts)
    return gives_only_facts(old) or not (old.rules or old.facts)


def _compare(old: Outline, new: Outline, block: str, tell_time: bool, into: Drift) -> None:
    versions: dict[tuple[str, str], tuple[list[Fact], list[Fact]]] = defaultdict(lambda: ([], []))
    for side, facts in enumerate((old.facts, new.facts)):
        for fact in facts:
            versions[fact.kind, fact.label][side].append(fact)
    for (kind, _), (before, after) in versions.items():
        for was, now in zip_longest(before, after):
            if was == now:
                continue
            into.kinds.add(kind)
            if now is None:
                into.news.append(_withdrawn(was))
            elif was and kind == TIME and not tell_time and _same_day(was, now):
                block = block.replace(now.text, was.text)
            else:
                into.news.append(_changed(was, now, several=len(after) > 1))
    for after_line, lines in _added(old.rules, new.rules):
        into.adds_rules = True
        where = f' after the line "{_clip(after_line)}"' if after_line else ""
        into.news.append("\n".join([f"Added to your instructions{where}:", *lines]))
    into.told.append(block)


def _same_day(one: Fact, other: Fact) -> bool:
    return without_time_of_day(one.text) == without_time_of_day(other.text)


def _changed(was: Fact | None, now: Fact, several: bool) -> str:
    lines = now.text.split("\n")
    if was and len(lines) > _WHOLE_FACT_LINES and "─" not in now.text and lines[-1][0] != " ":
        # Each line of a flat list stands for itself, so the ones that changed say it all.
        old, new = Counter(was.text.split("\n")), Counter(lines)
        parts = {"now also has": list(new - old), "has lost": list(old - new)}
        if 0 < sum(map(len, parts.values())) < len(lines) // 2:
            told = ("\n".join([f"The {now.kind} {verb}:", *p]) for verb, p in parts.items() if p)
            return "\n".join(told)
    which = f' that began "{_clip(was.text)}"' if was and several else ""
    return f"The {now.kind}{which} now reads:\n{now.text}"


def _withdrawn(fact: Fact) -> str:
    return f'The {fact.kind} that began "{_clip(fact.text)}" is out of date.'


def _added(old: list[str], new: list[str]) -> list[tuple[str, list[str]]]:
    """Each run of lines that `new` has beyond its subsequence `old`, and the line before it."""
    runs: dict[int, list[str]] = defaultdict(list)
    matched = 0
    for line in new:
        if matched < len(old) and line == old[matched]:
            matched += 1
        else:
            runs[matched].append(line)
    return [(old[place - 1] if place else "", lines) for place, lines in runs.items()]


def _clip(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 80 else line[:80] + "…"
