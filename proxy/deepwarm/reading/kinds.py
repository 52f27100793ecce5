"""These patterns recognise the kinds of fact that agents generate."""

from typing import NamedTuple

from deepwarm.reading.timestamps import VALUE, WHAT

TIME, FILES, USAGE = "date and time", "file list", "usage"


class Kind(NamedTuple):
    name: str
    heading: str  # This pattern opens a section of this kind.
    item: str  # This pattern matches a whole line of such a section.
    alone: str = r"(?!)"  # This pattern matches a whole line that needs no heading.


_AMOUNT = r"[~$¥]?\d(?:[\d\s.,/%$¥()kKmM;]|tokens?|used|left|remaining|of|usd)*+"
_COUNTER = (
    r"tokens?[ _](?:used|usage|remaining|left|count)|(?:used|remaining|total)[ _]tokens"
    r"|context[ _](?:window[ _])?(?:usage|used|remaining|left)|current context size"
    r"|(?:current|session|total)[ _]cost"
)
_BRANCH = r"[│|\s]*+(?:[├└]─++|[|`+]--) ?"
# A Chinese sentence has no spaces either, so a name that is not ASCII must end like a path.
_PATH = r"(?a:[\w@./][!-9;-~]*)(?<![^.]\.)|[\w@./][\w@./-]*(?:/|\.(?a:\w{1,8}))"
_GIT = (
    r"(?-i:[MADRCUT?!]{1,2}) +(?:\S+|\".*\")(?: -> \S+)?|\(?(?:clean|dirty)\)?|[0-9a-f]{7,40} .*"
    r"|(?:(?:current|main|git) )?branch(?: \(.*\))?: \S+|on branch \S+|## \S+\.\.\.\S+.*"
    r"|status:(?: \(?\w+\)?)?|recent commits:|git user: .*|(?:modified|new file|deleted|renamed):.*"
    r"|changes (?:not staged for|to be) commit(?:ted)?:|untracked files:|\(use \"git .*\)"
    r"|nothing (?:added )?to commit.*|no changes added.*|your branch is .*|(?-i:\t)\S+"
    r"|\.\.\. \(truncated\b.*"
)
_STATUS = r"pending|in[ _-]progress|completed|done|cancell?ed"

KINDS = (
    Kind(TIME, rf"^\W*(?:current|today's)[ _-]{WHAT}\W*$", VALUE),
    Kind(
        "git status",
        r"git[ _-]?(?:status|snapshot|state|context|info)|recent commits",
        rf"git: .*|{_GIT}",
        rf"git: +(?:{_GIT})"
        r"|(?:current|git|current git) branch: \S+|git status: \(?(?:clean|dirty)\)?",
    ),
    Kind(
        FILES,
        r"(?:folder|directory|project|file|workspace|repo\w*)[ _-](?:structure|tree|layout|listing)"
        r"|open tabs|(?:visible|open|recently modified|workspace) files|\) files$|^\W*files>$",
        rf"{_BRANCH}[^#—]+(?<! - )|(?:[-*] )?(?:{_PATH})|\(no .{{1,30}}\)|│[│\s]*",
        rf"{_BRANCH}\S+",
    ),
    Kind(
        USAGE,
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
