"""Tell whether a call waits, and whether a result says that the work is still going on."""

import re
from typing import Any

from deepwarm.prompt import Call
from deepwarm.reading.calls import parse_arguments
from deepwarm.reading.failures import command_of

_WAIT_TOOL = re.compile(
    r"(?:^|[_.-])(?i:a?wait|sleep|poll)(?![a-z])|(?<=[a-z])(?:Wait|Sleep|Poll)(?![a-z])"
    r"|^(?i:write_stdin|(?:bash|task|job|shell)_?output|schedule_?wakeup)$"
)
_WAIT_COMMAND = re.compile(r"(?:^|[;&|(\n]|\bdo )[ \t]*+(?:sleep|wait|start-sleep)\b", re.I)
# Any argument may hold prose, so these forms are ones that only code has.
_WAIT_CODE = re.compile(
    r"\b(?:sleep|start-sleep(?: -\w{1,12})?|timeout /t) +[\d$]|\bsettimeout\("
    r"|(?<![a-z])(?:sleep|wait|poll)\w{0,30}[(\[]|\A(?:wait|sleep|poll)\Z"
    r"|(?:[:：] ?\"?|<)(?:wait|sleep|poll)\w{0,30}(?:[\">]|$)"
    r"|\b(?:kubectl|docker) wait\b|\bgh run watch\b| --(?:wait|watch)\b",
    re.I | re.M,
)
_WAIT_ARGUMENT = re.compile(r"(?:^|_)(?:wait|sleep|delay)|^block(?:ing)?$", re.I)
# These tools write code without running it.
_WRITER = re.compile(r"write|edit|patch|replace|insert|create_?file|grep|search", re.I)
_SEARCHED = 4000
_DEPTH = 3

# Tools such as `gh pr checks` report work in progress with an exit code.
_PENDING = re.compile(r"(?<!\d )\b(?:pending|in[ _]progress|queued|still running)\b", re.I)
_UNDER_WAY = re.compile(
    r"\b(?:pending|in[ _-]?progress|queued|eta|remaining|not (?:yet|ready)|uptime"
    r"|(?:runn|wait|build|process|start|deploy|load|provision|creat|compil)ing)\b"
    r"|\d%|进行中|运行中|处理中|等待|排队",
    re.I,
)
_DEAD = re.compile(
    r"(?<!\d )(?<!no )\b(?:failed|dead|killed|crashed|terminated|not (?:found|running)|refused)\b"
    r"(?![\"']?[:=] ?(?:0|false|null|\[\]))",
    re.I,
)
_OPENING = 400  # A status is reported within this many characters of the start.


def waits(call: Call) -> bool:
    if _WAIT_TOOL.search(call.name) or _WAIT_COMMAND.search(command_of(call)):
        return True
    return not _WRITER.search(call.name) and _holds_a_wait(parse_arguments(call), _DEPTH)


def is_pending(result: str) -> bool:
    """Tell whether a command's result says so clearly that its exit code is no failure."""
    return bool(_PENDING.search(result, 0, _OPENING))


def may_be_under_way(result: str) -> bool:
    return bool(_UNDER_WAY.search(result, 0, _OPENING))


def reports_an_end(result: str) -> bool:
    """Tell whether a short status says that what was waited for has failed or is gone."""
    return len(result) <= _OPENING and bool(_DEAD.search(result)) and not is_pending(result)


def _holds_a_wait(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return bool(_WAIT_CODE.search(value, 0, _SEARCHED))
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return _holds_a_wait(" ".join(value), depth)
    if isinstance(value, dict):
        amounts = (name for name, item in value.items() if isinstance(item, int | float) and item)
        if any(map(_WAIT_ARGUMENT.search, amounts)):
            return True
        value = list(value.values())
    return isinstance(value, list) and depth > 0 and any(_holds_a_wait(v, depth - 1) for v in value)
