"""Sort a block's lines into facts and rules. The result is its *outline*.

For example, take `Be brief. Today is 2026-03-01.`, `Git status:` and ` M app.py`. The outline has
one rule, `Be brief. ….`, and two facts: the date, and a *section* of two lines with the git status.
When in doubt a line is a rule, since a rule that changes costs only a miss.
"""

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import accumulate, groupby
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from deepwarm.context.clocks import clock_readings
from deepwarm.context.fact_kinds import (
    FILES,
    GIT,
    KINDS,
    TIME,
    USAGE,
    is_a_title,
    is_neutral,
    leads_to_a_list,
)
from deepwarm.prompt import BILLING_HEADER

# A line without any of these words can't open a fact, so the slow patterns are spared most lines.
_CLUE = re.compile(
    r"day|date|time|it is|started|git|commit|branch|file|struct|tree|layout|listing|tabs"
    r"|token|context|cost|to-?do|task|今天|当前|现在|结构|树"
)
_TITLE = re.compile(r"(?:[#<*]+ ?(?:[\w()&-]+ ?){1,6}+[>*:]*|(?:[\w()-]+ ?){1,8}+:)")
_STRIDE = 16  # This many lines are looked up at once.
_FRAME = re.compile(r"```\w*|</[\w-]+>")
_SPACED_NAME = re.compile(r"[\w./ ()-]{1,80}(?:/|\.\w{1,8})")
_LEFTOVER = re.compile(r"(?:</\w+>|\W)*+")
_FIELD = re.compile(r"\s*(?:[-*•] |\d+[.)] |[^:：]{1,60}(?:: |：)\s*[^\s*]).*(?<![:：])")
_MAX_FIELDS = 12
_MAX_INTRO = 3  # This many lines of prose may stand between a heading and its first item.
_CACHED_CHARACTERS = 4_000_000
_MAX_LINE = 500  # A line with more characters is prose.


class Fact(NamedTuple):
    kind: str
    label: str  # Every version of one fact has the same label.
    text: str
    first: int  # `first` and `last` are line numbers in the block.
    last: int


@dataclass
class Outline:
    block: str = ""
    rules: list[str] = field(default_factory=list)  # Each date or time is replaced by "…".
    rule_lines: list[int] = field(default_factory=list)  # These are the rules' line numbers.
    facts: list[Fact] = field(default_factory=list)

    def lines_of(self, rules: range) -> range:
        """The line numbers from the first of some rules to the last."""
        if rules:
            return range(self.rule_lines[rules[0]], self.rule_lines[rules[-1]] + 1)
        place = self.rule_lines[rules.start - 1] + 1 if rules.start else 0
        return range(place, place)

    def text_of(self, rules: range) -> str:
        return self.text_at(self.lines_of(rules))

    def text_at(self, lines: range) -> str:
        return "\n".join(self._lines[lines.start : lines.stop])

    def rules_that_begin(self, opening: str) -> int:
        return self._unindented.count(f"\n{opening}")

    def lead_in(self, line: int) -> str:
        """The rule that a line stands under. Bullets and fields such as "Room: 4" are skipped."""
        end = bisect_left(self.rule_lines, line)
        for at in reversed(range(max(end - _MAX_FIELDS, 0), end)):
            rule, lines_between = self.rules[at], line - self.rule_lines[at] - 1
            may_skip_a_line = rule.startswith("#") or leads_to_a_list(rule)
            if lines_between > (1 if may_skip_a_line else 0):
                break
            if rule.startswith("#") or not _FIELD.fullmatch(rule):
                return rule
            line = self.rule_lines[at]
        return ""

    @cached_property
    def fact_spans(self) -> list[tuple[int, int, str]]:
        """Where in the block each stretch of a fact starts and ends, without any rule beside it."""
        starts, rules, spans = self.starts, set(self.rule_lines), []
        for fact in self.facts:
            if fact.first == fact.last and fact.first in rules:
                if (at := self._lines[fact.first].find(fact.text)) >= 0:
                    start = starts[fact.first] + at
                    spans.append((start, start + len(fact.text), fact.kind))
                continue
            for is_a_rule, run in groupby(range(fact.first, fact.last + 1), rules.__contains__):
                if not is_a_rule:
                    first, *_, last = [*run] * 2
                    spans.append((starts[first], starts[last] + len(self._lines[last]), fact.kind))
        return spans

    @cached_property
    def starts(self) -> list[int]:
        """Where each line begins in the block."""
        return [0, *accumulate(map(len, self.block.splitlines(keepends=True)))]

    @cached_property
    def rule_counts(self) -> Counter[str]:
        return Counter(self.rules)

    @cached_property
    def _unindented(self) -> str:
        return "".join(f"\n{rule.lstrip()}" for rule in self.rules)

    @cached_property
    def _lines(self) -> list[str]:
        return self.block.splitlines()


@dataclass
class _Section:
    kind: str
    label: str
    item: re.Pattern[str] | None  # A line that matches continues the section. None ends it.
    intro: int  # This many lines may still come before the first item.
    lines: dict[int, str]


class _Line(NamedTuple):
    """What a line is by itself. A line that continues a section is not read in this way."""

    rule: str | None
    clocks: tuple[tuple[str, str], ...] = ()  # Each is a label and its reading.
    opens: tuple[str, str, re.Pattern[str] | None, int] | None = None  # These start a `_Section`.


# The outlines are cached, since every request compares a held block with its latest version.
@cached(LRUCache(_CACHED_CHARACTERS, lambda found: len(found.block) + 20_000), str, Lock())
def outline(block: str) -> Outline:
    result, lines = Outline(block), block.splitlines()
    sections = [section := _Section("", "", None, 0, {})]
    done = 0
    while (number := done) < len(lines):
        is_between = not (number % _STRIDE or section.item) and number + _STRIDE < len(lines)
        if is_between and (plain := _only_rules(number, *lines[number : number + _STRIDE])):
            result.rules += plain.rules
            result.rule_lines += plain.places
            done += _STRIDE
            continue
        line, done = lines[number].rstrip(), done + 1
        if line.startswith(BILLING_HEADER):
            continue
        if section.item and _continues(section, lines, number):
            continue
        if not line:
            continue
        rule, found, opens = _read(line) if len(line) <= _MAX_LINE else _read_prose(line)
        if opens and _is_given_a_meaning(line, opens[0], result.lead_in(number)):
            rule, found, opens = line, (), None
        if opens:
            sections.append(section := _Section(*opens, {} if rule or found else {number: line}))
        result.facts += [Fact(TIME, label, text, number, number) for label, text in found]
        if rule:
            result.rules.append(rule)
            result.rule_lines.append(number)
    result.facts += [
        Fact(s.kind, s.label, "\n".join(s.lines.values()), min(s.lines), max(s.lines))
        for s in sections
        if s.lines
    ]
    return result


class _Rules(NamedTuple):
    rules: list[str]
    places: list[int]


@lru_cache(maxsize=128)
def _only_rules(first: int, *lines: str) -> _Rules | None:
    """Read a stretch of lines that has no fact in it. Most stretches are the same next time."""
    said = {at: line for at, line in enumerate(map(str.rstrip, lines), first) if line}
    if not said or any(
        len(line) > _MAX_LINE or line.startswith(BILLING_HEADER) for line in said.values()
    ):
        return None
    has_a_clue = _CLUE.search("\n".join(lines).lower())
    if has_a_clue and any(_read(line) != _Line(line) for line in said.values()):
        return None
    return _Rules([*said.values()], [*said])


def _is_given_a_meaning(line: str, kind: str, lead_in: str) -> bool:
    """Whether the text above makes a rule of what looks like a fact."""
    is_a_field = bool(_FIELD.fullmatch(line))
    if kind == TIME or (kind == GIT and not is_a_field):
        return False
    # A heading or a field names itself, and only a sentence that runs on into it can change that.
    if is_a_field or line.startswith(("#", "<")):
        return leads_to_a_list(lead_in) and not is_neutral(lead_in)
    return is_a_title(lead_in)


def _continues(section: _Section, lines: list[str], number: int) -> bool:
    """Tell whether a line belongs to an open section. Add it, or end the section, as needed."""
    line, bare = lines[number].rstrip(), lines[number].strip()
    if not bare or _FRAME.fullmatch(bare):
        # Any single word could be a file name, so a blank line ends a list of files.
        if bare.startswith("</") or (not bare and section.kind == FILES and not section.intro):
            section.item = None
        return True
    may_be_a_name = section.kind == FILES and _SPACED_NAME.fullmatch(bare)
    next_line = lines[number + 1 : number + 2] if may_be_a_name else []
    if _is_item(section, line) or (next_line and _is_item(section, next_line[0].rstrip())):
        section.lines[number], section.intro = line, 0
        return True
    if section.intro == 0 or bare.startswith("#") or not is_neutral(bare, section.kind):
        section.item = None
    section.intro -= 1
    return False


def _is_item(section: _Section, line: str) -> bool:
    item = section.item
    short = len(line) < 20 * _MAX_LINE
    return bool(item and short and (item.fullmatch(line.strip()) or item.fullmatch(line)))


# A prompt with a clock in it differs in every request, but in few of its lines.
@lru_cache(maxsize=16_384)
def _read(line: str) -> _Line:
    bare = line.strip()
    for kind, (heading, item, alone) in _kinds() if _CLUE.search(line.lower()) else ():
        if alone.fullmatch(bare):
            label = re.sub(r"[\W\d].*", "", bare.lstrip("-*< ")) if kind == USAGE else ""
            return _Line(None, opens=(kind, label, None if kind == USAGE else alone, 0))
        if heading.search(bare) and is_neutral(bare, kind):
            reading = _Line(None) if _TITLE.fullmatch(bare) else _read_prose(line)
            return reading._replace(opens=(kind, bare, item, _MAX_INTRO))
    return _read_prose(line)


def _read_prose(line: str) -> _Line:
    """Read the dates and times in a line as facts, and the rest of the line as a rule."""
    found, rest, done = [], "", 0
    for clock in clock_readings(line) if _CLUE.search(line.lower()) else ():
        closing = re.match(r"</\w+>", line[clock.end() :])
        text = clock[0].lstrip(" \t<") if not closing else f"<{clock[0].lstrip(' <')}{closing[0]}"
        found.append((clock["label"].strip().lower(), text))
        rest, done = f"{rest}{line[done : clock.start()]}…", clock.end()
    rest += line[done:]
    return _Line(None if found and _LEFTOVER.fullmatch(rest) else rest, tuple(found))


@cache
def _kinds() -> list[tuple[str, list[re.Pattern[str]]]]:
    """Compile the patterns on first use, because that would noticeably slow the start-up."""
    return [(k.name, [re.compile(p, re.I) for p in (k.heading, k.item, k.alone)]) for k in KINDS]
