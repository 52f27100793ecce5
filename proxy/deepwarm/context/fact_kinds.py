"""These patterns recognise the kinds of fact that agents generate.

A heading can give a list any meaning, as in "You may delete these workspace files:". So it opens a
fact only if every word in it is known to mean nothing more. An unknown word costs only a miss.
"""

import re
from typing import NamedTuple

from deepwarm.context.clocks import VALUE, WHAT

TIME, GIT, FILES, USAGE = "date and time", "git status", "file list", "usage"


class FactKind(NamedTuple):
    name: str
    heading: str  # This pattern opens a section of this kind.
    item: str  # This pattern matches a whole line of such a section.
    alone: str = r"(?!)"  # This pattern matches a whole line that needs no heading.


_AMOUNT = r"[~$¥]?\d(?:[\d\s.,/%$¥()kKmM;]|tokens?|used|left|remaining|of|usd)*+"
_COUNTER = (
    r"tokens?[ _](?:used|usage|remaining|left|count)|(?:used|remaining|total)[ _]tokens"
    r"|context[ _](?:window[ _])?(?:usage|used|remaining|left)|current context size"
    r"|session[ _]cost"
)
_BRANCH = r"[│|\s]*+(?:[├└]─++|[|`+]--) ?"
# A Chinese sentence has no spaces either, so a name that is not ASCII must end like a path.
_PATH = r"(?a:[\w@./][\w@./+~$\[\]\\-]*)(?<![^.]\.)|[\w@./][\w@./-]*(?:/|\.(?a:\w{1,8}))"
# An entry of a tree is only a name. A remark beside the name could be a rule.
_ENTRY = r"(?:[\w@.+~$\[\]/\\-]+|[\w@./ -]+(?:/|\.(?a:\w{1,8})))(?: -> \S+)?"
_GIT = (
    r"(?-i:[MADRCUT?!]{1,2}) +(?:\S+|\".*\")(?: -> \S+)?|\(?(?:clean|dirty)\)?|[0-9a-f]{7,40} .*"
    r"|(?:(?:current|main|git) )?branch(?: \(.*\))?: \S+|on branch \S+|## \S+\.\.\.\S+.*"
    r"|status:(?: \(?(?:clean|dirty)\)?)?|recent commits:|git user: .*"
    r"|(?:modified|new file|deleted|renamed):.*"
    r"|changes (?:not staged for|to be) commit(?:ted)?:|untracked files:|\(use \"git .*\)"
    r"|nothing (?:added )?to commit.*|no changes added.*|your branch is .*|(?-i:\t)\S+"
    r"|\(?(?:working (?:tree|directory) (?:is )?clean|no (?:uncommitted )?changes)\.?\)?"
    r"|\.\.\. \(truncated\b.*"
)
_STATUS = r"pending|in[ _-]progress|completed|done|cancell?ed"

KINDS = (
    FactKind(TIME, rf"^\W*(?:current|today's)[ _-]{WHAT}\W*$", VALUE),
    FactKind(
        GIT,
        r"git[ _-]?(?:status|snapshot|state|context|info)|recent commits|git ?状态"
        r"|(?:state|status) of (?:the |this |your )?git\b",
        rf"git: .*|{_GIT}",
        rf"git: +(?:{_GIT})"
        r"|(?:current|git|current git) branch: \S+|git status: \(?(?:clean|dirty)\)?",
    ),
    FactKind(
        FILES,
        r"(?:folder|directory|project|file|workspace|repo\w*)[ _-](?:structure|tree|layout|listing)"
        r"|open tabs|(?:visible|open|recently modified|workspace) files|\) files$"
        r"|(?:项目|目录|文件夹?)(?:结构|树)",
        rf"{_BRANCH}{_ENTRY}|(?:[-*] )?(?:{_PATH})|\(no .{{1,30}}\)|│[│\s]*",
    ),
    FactKind(
        USAGE,
        rf"^\W*(?:{_COUNTER}|current cost)[\w ()]{{0,12}}\W*$",
        _AMOUNT,
        rf"[-*<\s]*(?:{_COUNTER})\**[:=>][\s*]*{_AMOUNT}(?:</\w+>)?",
    ),
    FactKind(
        "todo list",
        r"^[#<*\s]*(?:\w+[ _]){0,2}(?:to-?dos?|task[ _](?:list|progress))\b[\w ()]{0,20}\W*$"
        r"|(?:to-?do|task)[ _](?:list|state)[^.]{0,40}[:>]$",
        rf"(?:[-*]|#?\d+[.)])? ?(?:\[[ x~>✓-]?\]|[☐☑☒✓✔]|[\[(](?:{_STATUS})[\])]|(?:{_STATUS}):).*"
        rf"|(?:[-*|\[{{]|\d+[.)]).*[\[(|\":] ?(?:{_STATUS})\b.*|\|[-| ]+\||\(?(?:empty|none)\)?",
    ),
)

_NEUTRAL = frozenset(
    """
    a an and are as at below contents context conversation current currently existing follows full
    here in initial is items latest name of overview s session showing snapshot start the this your
    reminder about details env environment information running runtime some system useful you
    date datetime day time timestamp today git info state status recent commits
    directories directory file files folder folders layout listing modified open project recently
    repo repository root structure tabs tree visible vscode working workspace
    cost count left remaining size token tokens total usage used window
    list progress task todo todos
    beginning began for from it now output right short shown shows started taken was when user
    以 是 当 前 的 如 下 项 目 工 作 区 录 文 件 夹 结 构 树 状 态 环 境 信 息 系 统 ： 。 （ ） ’
    """.split()  # noqa: SIM905
)
# A path says nothing, and the other two are phrases whose words aren't neutral by themselves.
_SKIPPED = re.compile(r"(?<!\w)(?:[~.]?/|[A-Z]:\\)[^\s)]*|\bup to\b|\bto-dos?\b", re.I)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]")
_BELOW = re.compile(r"\b(?:below|following|these)\b|以下|下列|下面", re.I)
_SHORT_TITLE = 30


def is_neutral(line: str, kind: str = "") -> bool:
    """Whether a heading only names what follows it."""
    # Agents explain a git status at length. No other list looks like one, so its name is enough.
    if kind == GIT and not leads_to_a_list(line):
        line = line.partition(". ")[0]
    words = _WORD.findall(_SKIPPED.sub(" ", line.replace("VSCode", "vscode")))
    return all(word.lower() in _NEUTRAL for word in words)


def leads_to_a_list(line: str) -> bool:
    return line.rstrip("*_ ").endswith((":", "："))


def is_a_title(line: str) -> bool:
    """Whether a line could give what follows it another meaning, as "Your flight" does a date."""
    line = line.strip()
    is_a_heading = line.startswith(("#", "<")) and not line.startswith("</")
    is_short = len(line.encode(errors="replace")) <= _SHORT_TITLE and line[-1:].isalpha()
    points_down = leads_to_a_list(line) or bool(_BELOW.search(line))
    return (is_a_heading or is_short or points_down) and not is_neutral(line)
