"""Sorts a block's lines into facts and rules. When in doubt, a line is a rule."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from proxy.context.timestamps import VALUE, stamp_pattern

TIME = "date and time"


class Kind(NamedTuple):
    name: str
    heading: str  # opens a section of this kind
    item: str  # a whole line of such a section
    alone: str = r"(?!)"  # a whole line that needs no heading


_AMOUNT = r"[~$¥]?\d(?:[\d\s.,/%$¥()kKmM;]|tokens?|used|left|remaining|of|usd)*+"
_COUNTER = (
    r"tokens?[ _](?:used|usage|remaining|left|count)|(?:used|remaining|total)[ _]tokens"
    r"|context[ _](?:window[ _])?(?:usage|used|remaining|left)|current context size"
    r"|(?:current|session|total)[ _]cost"
)
_BRANCH = r"[│|\s]*(?:[├└]─+|[|`+]--) ?"
_GIT = (
    r"(?-i:[MADRCUT?!]{1,2}) +(?:\S+|\".*\")(?: -> \S+)?|\(?(?:clean|dirty)\)?|[0-9a-f]{7,40} .*"
    r"|(?:(?:current|main|git) )?branch(?: \(.*\))?: \S+|on branch \S+|## \S+\.\.\.\S+.*"
    r"|status:(?: \(?\w+\)?)?|recent commits:|git user: .*|(?:modified|new file|deleted|renamed):.*"
    r"|changes (?:not staged for|to be) commit(?:ted)?:|untracked files:|\(use \"git .*\)"
    r"|nothing (?:added )?to commit.*|no changes added.*|your branch is .*|(?-i:\t)\S+"
)
_STATUS = r"pending|in[ _-]progress|completed|done|cancell?ed"

KINDS = (
    Kind(TIME, r"^\W*(?:current|today's) (?:date|time|date and time)\W*$", VALUE),
    Kind(
        "git status",
        r"git[ _-]?(?:status|snapshot|state|context|info)|recent commits",
        rf"git: .*|{_GIT}",
        rf"git: +(?:{_GIT})"
        r"|(?:current|git|current git) branch: \S+|git status: \(?(?:clean|dirty)\)?",
    ),
    Kind(
        "file list",
        r"(?:folder|directory|project|file|workspace|repo\w*)[ _-](?:structure|tree|layout|listing)"
        r"|open tabs|(?:visible|open|recently modified|workspace) files|\) files$|^\W*files>$",
        rf"{_BRANCH}[^#—]+(?<! - )|(?:[-*] )?[\w@.][^\s:]*(?<![^.]\.)|\(no .{{1,30}}\)|│[│\s]*",
        rf"{_BRANCH}\S+",
    ),
    Kind(
        "usage",
        rf"^\W*(?:{_COUNTER})[\w ()]{{0,12}}\W*$",
        _AMOUNT,
        rf"[-*<\s]*(?:{_COUNTER})\**[:=>][\s*]*{_AMOUNT}(?:</\w+>)?",
    ),
    Kind(
        "todo list",
        r"^[#<*\s]*(?:\w+[ _]){0,2}(?:to-?dos?|task[ _](?:list|progress))\b[\w ()]{0,20}\W*$"
        r"|(?:to-?do|task)[ _](?:list|state)[^.]{0,40}[:>]$|^# reminders$",
        rf"(?:[-*]|#?\d+[.)])? ?(?:\[[ x~>✓-]?\]|[☐☑☒✓✔]|[\[(](?:{_STATUS})[\])]|(?:{_STATUS}):).*"
        rf"|(?:[-*|\[{{]|\d+[.)]).*[\[(|\":] ?(?:{_STATUS})\b.*|\|[-| ]+\||\(?(?:empty|none)\)?",
    ),
)


class Fact(NamedTuple):
    kind: str
    label: str  # the same for every version of one fact
    text: str


@dataclass
class Outline:
    rules: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)


@cache
def _kinds() -> list[tuple[str, list[re.Pattern[str]]]]:
    """Compiled when first needed, since that takes a noticeable part of the start-up."""
    return [(k.name, [re.compile(p, re.I) for p in (k.heading, k.item, k.alone)]) for k in KINDS]


# Most lines hold none of these, and need no closer look.
_CLUE = re.compile(
    r"\d|day|date|time|git|commit|branch|file|struct|tree|layout|listing|tabs|token|context|cost"
    r"|to-?do|task|remind|─|--"
)
_DEMAND = re.compile(
    r"\b(?:never|always|must|should|don't|do not|only|avoid|ignore|forbidden|protected)\b", re.I
)
_TITLE = re.compile(r"\s*(?:[#<*]+ ?(?:[\w()-]+ ?){1,6}+[>*:]*|(?:[\w()-]+ ?){1,8}+:)\s*")
_FRAME = re.compile(r"\s*(?:```\w*|</[\w-]+>)?\s*")
_LEFTOVER = re.compile(r"(?:</\w+>|\W)*+")
_BILLING = "x-anthropic-billing-header:"
_MAX_INTRO = 3  # lines of prose between a heading and its first item
_MAX_LINE = 500  # longer lines are prose


def outline(block: str) -> Outline:
    result = Outline()
    sections: list[tuple[str, str, list[str]]] = []
    item: re.Pattern[str] | None = None  # what continues the last section
    intro = 0
    for line in block.splitlines():
        line, bare = line.rstrip(), line.strip()
        if _FRAME.fullmatch(line) or line.startswith(_BILLING):
            continue
        if item and len(line) < 20 * _MAX_LINE and (item.fullmatch(bare) or item.fullmatch(line)):
            sections[-1][2].append(line)
            intro = 0
            continue
        if intro == 0 or bare.startswith("#") or _is_demand_for_a_list(bare):
            item = None
        intro = max(intro - 1, 0)
        if not _CLUE.search(line.lower()):
            result.rules.append(line)
            continue
        for name, (heading, its_item, alone) in _kinds() if len(line) <= _MAX_LINE else ():
            if alone.fullmatch(bare):
                label = re.sub(r"[\W\d].*", "", bare.lstrip("-*< ")) if name == "usage" else ""
                sections.append((name, label, [line]))
                item, intro = (None if name == "usage" else alone), 0
                break
            if heading.search(bare) and not _is_demand_for_a_list(bare):
                titled = bool(_TITLE.fullmatch(line))
                sections.append((name, bare, [line] if titled else []))
                item, intro = its_item, _MAX_INTRO
                if not titled:
                    _add_line(line, result)
                break
        else:
            _add_line(line, result)
    result.facts += [
        Fact(name, label, "\n".join(lines)) for name, label, lines in sections if lines
    ]
    return result


def _is_demand_for_a_list(line: str) -> bool:
    """Such as "Never touch these workspace files:", after which a path is a rule."""
    return (line.endswith(":") or len(line) < 60) and bool(_DEMAND.search(line))


def _add_line(line: str, into: Outline) -> None:
    """Add the timestamps in a line as facts, and what is left of it as a rule."""
    stamps = list(stamp_pattern().finditer(line))
    for stamp in stamps:
        closing = re.match(r"</\w+>", line[stamp.end() :])
        text = stamp[0].lstrip(" \t<") if not closing else f"<{stamp[0].lstrip(' <')}{closing[0]}"
        into.facts.append(Fact(TIME, (stamp["label"] or stamp["bare"]).strip().lower(), text))
    rest = stamp_pattern().sub("…", line) if stamps else line
    if not stamps or not _LEFTOVER.fullmatch(rest):
        into.rules.append(rest)


def gives_only_facts(found: Outline) -> bool:
    """Whether a block states facts, with at most a remark on its date that demands nothing."""
    return bool(found.facts) and all(
        "…" in rule and re.search(r"\b(?:date|time)\b", rule) and not _DEMAND.search(rule)
        for rule in found.rules
    )
