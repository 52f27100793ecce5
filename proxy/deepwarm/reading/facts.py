"""Sort a block's lines into facts and rules. When in doubt, a line is a rule."""

import re
from collections import deque
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from deepwarm.prompt import BILLING_HEADER
from deepwarm.reading.kinds import FILES, KINDS, TIME, USAGE
from deepwarm.reading.timestamps import stamps, without_time_of_day

# Most lines hold none of these, and need no closer look.
_CLUE = re.compile(
    r"\d|day|date|time|git|commit|branch|file|struct|tree|layout|listing|tabs|token|context|cost"
    r"|to-?do|task|remind|─|--"
)
_DEMAND = re.compile(
    r"\b(?:never|always|must|should|don't|do not|only|avoid|ignore|forbidden|protected)\b", re.I
)
_TITLE = re.compile(r"(?:[#<*]+ ?(?:[\w()&-]+ ?){1,6}+[>*:]*|(?:[\w()-]+ ?){1,8}+:)")
_STRIDE = 16  # This many lines are looked up at once.
_FRAME = re.compile(r"```\w*|</[\w-]+>")
_SPACED_NAME = re.compile(r"[\w./ ()-]{1,80}(?:/|\.\w{1,8})")
_LEFTOVER = re.compile(r"(?:</\w+>|\W)*+")
# A heading that says what may be done with its list makes the entries rules.
_PERMISSION = re.compile(
    r"\b(?:may|can(?:not|'t)?|shall|allow\w*|permi\w+|read-?only|free to|safe to|leave"
    r"|(?:to|be) (?:delet|remov|edit|chang|modif|touch|overwrit|publish)\w*)\b",
    re.I,
)
_MAX_INTRO = 3  # This many lines of prose may stand between a heading and its first item.
_MAX_KEPT = 500_000  # The outline of a block with more characters is not cached.
_MAX_LINE = 500  # A line with more characters is prose.


class Fact(NamedTuple):
    kind: str
    label: str  # Every version of one fact has the same label.
    text: str
    first: int  # `first` and `last` are line numbers in the block.
    last: int
    is_now: bool = True  # A bare `Date:` may be that of anything, and is never called the date.


@dataclass
class Outline:
    block: str = ""
    rules: list[str] = field(default_factory=list)  # Each timestamp is replaced by "…".
    rule_lines: list[int] = field(default_factory=list)  # These are the rules' line numbers.
    facts: list[Fact] = field(default_factory=list)


@dataclass
class _Section:
    kind: str
    label: str
    item: re.Pattern[str] | None  # A line that matches continues the section. None ends it.
    intro: int  # This many lines may still come before the first item.
    lines: dict[int, str]


class _Reading(NamedTuple):
    """This says what a line is, unless the line continues a section."""

    rule: str | None
    stamps: tuple[tuple[str, str, bool], ...] = ()  # Each is a label, a timestamp and `is_now`.
    opens: tuple[str, str, re.Pattern[str] | None, int] | None = None


def outline(block: str) -> Outline:
    return _recent_outline(block) if len(block) <= _MAX_KEPT else _outline(block)


def _outline(block: str) -> Outline:
    result, lines = Outline(block), block.splitlines()
    sections = [section := _Section("", "", None, 0, {})]
    is_granted = False  # The lines at hand stand right below a permission.
    numbered = enumerate(map(str.rstrip, lines))
    for number, line in numbered:
        is_between = not (number % _STRIDE or section.item) and number + _STRIDE < len(lines)
        if is_between and (plain := _only_rules(tuple(lines[number : number + _STRIDE]))):
            result.rules += plain.rules
            result.rule_lines += map(number.__add__, plain.places)
            is_granted = plain.grants
            deque(islice(numbered, _STRIDE - 1), maxlen=0)
            continue
        if line.startswith(BILLING_HEADER):
            continue
        if section.item and _continues(section, lines, number):
            continue
        if not line:
            continue
        rule, found, opens = _read(line) if len(line) <= _MAX_LINE else _read_prose(line)
        if opens and opens[0] == FILES and not opens[1] and is_granted:
            rule, opens = line, None  # It is a branch of a tree.
        else:
            is_granted = _grants(line)
        if opens:
            sections.append(section := _Section(*opens, {} if rule or found else {number: line}))
        if found:
            result.facts += [
                Fact(TIME, label, text, number, number, now) for label, text, now in found
            ]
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
    grants: bool  # The last of them is a permission.


@lru_cache(maxsize=128)
def _only_rules(lines: tuple[str, ...]) -> _Rules | None:
    """Read a stretch of lines that has no fact in it. Most stretches are the same next time."""
    said = {at: line for at, line in enumerate(map(str.rstrip, lines)) if line}
    if not said or any(
        len(line) > _MAX_LINE or line.startswith(BILLING_HEADER) for line in said.values()
    ):
        return None
    if any(_read(line) != _Reading(line) for line in said.values()):
        return None
    return _Rules([*said.values()], [*said], _grants(said[max(said)]))


# A held block is compared with its latest version in every request.
_recent_outline = lru_cache(maxsize=16)(_outline)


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
    if section.intro == 0 or bare.startswith("#") or _is_demand_for_a_list(bare):
        section.item = None
    section.intro -= 1
    return False


def _is_item(section: _Section, line: str) -> bool:
    item = section.item
    short = len(line) < 20 * _MAX_LINE
    return bool(item and short and (item.fullmatch(line.strip()) or item.fullmatch(line)))


# A prompt with a clock in it differs in every request, but in few of its lines.
@lru_cache(maxsize=16_384)
def _read(line: str) -> _Reading:
    bare = line.strip()
    for kind, (heading, item, alone) in _kinds() if _CLUE.search(line.lower()) else ():
        if alone.fullmatch(bare):
            label = re.sub(r"[\W\d].*", "", bare.lstrip("-*< ")) if kind == USAGE else ""
            return _Reading(None, opens=(kind, label, None if kind == USAGE else alone, 0))
        if heading.search(bare) and not _is_demand_for_a_list(bare):
            if kind == FILES and _grants(bare):
                break
            reading = _Reading(None) if _TITLE.fullmatch(bare) else _read_prose(line)
            return reading._replace(opens=(kind, bare, item, _MAX_INTRO))
    return _read_prose(line)


def _read_prose(line: str) -> _Reading:
    """Read the timestamps in a line as facts, and the rest of the line as a rule."""
    found, rest, done = [], "", 0
    for stamp in stamps(line) if _CLUE.search(line.lower()) else ():
        closing = re.match(r"</\w+>", line[stamp.end() :])
        text = stamp[0].lstrip(" \t<") if not closing else f"<{stamp[0].lstrip(' <')}{closing[0]}"
        label = (stamp["label"] or stamp["bare"]).strip().lower()
        found.append((label, text, _says_now(stamp, label)))
        rest, done = f"{rest}{line[done : stamp.start()]}…", stamp.end()
    rest += line[done:]
    return _Reading(None if found and _LEFTOVER.fullmatch(rest) else rest, tuple(found))


@cache
def _kinds() -> list[tuple[str, list[re.Pattern[str]]]]:
    """Compile the patterns on first use, because that would noticeably slow the start-up."""
    return [(k.name, [re.compile(p, re.I) for p in (k.heading, k.item, k.alone)]) for k in KINDS]


def _says_now(stamp: re.Match[str], label: str) -> bool:
    """A bare "Date:" may be anything's, and so may the time in "The meeting today is 3pm"."""
    if "today" in label or "今天" in label:
        value = stamp.string[stamp.end("label" if stamp["label"] else "bare") : stamp.end()]
        return bool(re.search(r"\w", without_time_of_day(value)))
    return bool(stamp["label"]) or "now" in label


def _grants(heading: str) -> bool:
    """Spot a line like "You may delete these files:". Only its last sentence leads to the list."""
    return heading.endswith(":") and bool(_PERMISSION.search(heading.rpartition(". ")[2]))


def _is_demand_for_a_list(line: str) -> bool:
    """Spot a line like "Never touch these workspace files:", after which a path is a rule."""
    return (line.endswith(":") or len(line) < 60) and bool(_DEMAND.search(line))
