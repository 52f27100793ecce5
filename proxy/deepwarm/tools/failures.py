"""Tell whether a call failed. Only one dialect has a flag for that, so the text decides too.

A missed failure only delays a stop, but a false one stops real work. So doubt counts as success.
"""

import re
from typing import Any

import msgspec

from deepwarm.context.wrappers import split
from deepwarm.prompt import Call, Message
from deepwarm.settings import Guard
from deepwarm.tools.calls import arguments_of
from deepwarm.tools.remarks import split_ending, without_remarks

_SHORT = 3000  # A result with more characters is output, even if it begins like an error.
_EDGE = 400  # Agents report an exit code or a status within this many characters of either end.
_JSON, _MAX_JSON = ("{", "["), 256_000

_EXIT_WORDS = (
    r"(?:exit[ _]?(?:code|status)|return[ _]?code"
    r"|(?:(?<=exited with )|(?<=zero ))(?:code|status)|\b(?:rc|retcode)(?= ?[=:])"
    r"|退出(?:状态码?|代?[码碼])|返回[码碼])"
)
_EXIT_CODE = r"(?:[ :=>：\"]|为|was|is){0,4}(-?\d{1,10})\"?"
_DETAILS = r"(?:(?:[,;，；]| in | after | \()[^\n\"]{0,80})?"
# The code has a line to itself, or is in a footer: a line in brackets that may say more.
_EXIT_LINE = re.compile(
    r"^(?:(?:the )?(?:command|process|shell|script|job|task) (?:\".{1,200}\" |#?\d+ )?)?"
    r"(?:(?:failed|finished|exited|completed|ended) with (?:non-?zero )?)?"
    r"(?:(?:命令|进程|程序)\w{0,8}[，, ]{0,2})?"
    rf"{_EXIT_WORDS}{_EXIT_CODE}(?: \([^\n()]{{1,40}}\))?[.。]?\s*$"
    rf"|^(?:[\[(<（【]|--|==)(?![\"{{])[^\n]{{0,240}}?(?:{_EXIT_WORDS}|\b(?:exit(?:ed)?|rc)\b)"
    rf"{_EXIT_CODE}{_DETAILS}\.? ?(?:[\])>）】]|</\w+>|/>|--+|==+)\.?\s*$",
    re.I | re.M,
)
# A system gives these reasons, after the name of the program or of the file.
_REASONS = (
    r"没有那个文件或目录|沒有此一檔案或目錄|权限不[够足]|拒[绝絕](?:访问|不符權限的操作|连接)|存取被拒"
    r"|未找到命令|找不到(?:命令|指令)|命令未找到|不允许的操作|不?是一?个?目录|连接被拒绝"
    r"|系[统統]找不到指定的\w{2,4}|the system cannot find the \w+ specified|access is denied"
    r"|no such file or directory|permission denied|(?:command )?not found|(?:is|not) a directory"
    r"|datei oder verzeichnis nicht gefunden|aucun fichier ou dossier de ce (?:type|nom)"
    r"|no existe el (?:archivo|fichero) o el directorio|нет такого файла или каталога"
    r"|そのようなファイルやディレクトリはありません|그런 파일이나 디렉터리가 없습니다"
)
_OPENINGS = [
    r"<(?:tool_use_)?error>|\[(?:tool )?error\]|traceback \(most recent call last\)",
    r"(?:(?:tool|execution|validation|mcp) )?error(?: -?\d+)?"
    r"(?::|$| (?!handling|logging|reporting)[a-z]+ing\b| - | (?:in|while|on) )",
    r"(?-i:[\w.]*[a-zA-Z](?:Error|Exception)\b[:(]|E[A-Z]{3,12}:)|(?:fatal|exception|failed|failure):",
    r"(?:failed|unable) to |could(?: not|n't) |cannot |can't |(?:permission|access) denied",
    r"(?:file|path|directory|command|tool|string|text|old[ _]?(?:text|string))\b.{0,120}"
    r" (?:not found|does not exist|(?:must not|cannot|can't) be empty|is required|timed out)",
    r"no such (?:file|tool)|\[?an error (?:has )?occurred|\d+ validation errors?\b",
    r"the tool call returned .{0,20}error|\w+ failed with (?:the )?(?:message|error)",
    r"(?:unknown|unsupported|invalid) (?:tool|call|function|arg|param|input|path)",
    r"(?:the )?(?:\w+ ){0,2}(?:tool|validation|verification|execution|command)(?: \S+)? failed\b",
    r"the .{0,40}tool (?:was called with invalid|are invalid)|params\S* must ",
    r"offset \d+ is (?:beyond|out of range|past)",
    rf"(?:[\w./-]+(?:: |：)(?:.{{1,200}}(?:: |：|\] ))?)?(?:{_REASONS})[.。]?$",
    r".{1,80}(?:不是内部或外部命令|is not recognized as an internal)|[\w-]+ : (?:找不到|无法)",
    r"[\[【]?(?:\w{0,6}(?:错误|錯誤)|异常|出错了?)[:：\]】](?! ?0\b)",
    r"(?:执行|调用)\w{0,12}(?:失败|出错)|无法|無法|找不到|没有权限|权限不足",
    r"[^\W\d没未无]{0,12}(?:失败|失敗|出错)(?:[:：，,。](?! ?0\b)|$)",
    r"[^\W\d没未无不零]{1,12}(?:超时|逾時|错误|异常)(?:[，,] ?请.{0,40}|[。！!])?$",
    r"(?:该|指定的|目标)?(?:文件夹?|目录|路径|命令|工具|檔案)[^，。]{0,120}(?:不存在|未找到)",
    r"未找到|未能|[\w./-]+(?:: |：)(?:无法|無法|不能)",
    r"(?:fehler|erreur|errore|erro|fout|błąd|hata|lỗi|ошибка|エラー|오류|錯誤) ?[:：]",
    r"\[(?:errno|winerror) -?\d+\] |no \w+ (?:found )?with (?:the |that )?id\b",
]
_PREAMBLE = r"(?:[❌✖✗✘⛔🚫⚠]\ufe0f? ?)?(?:(?:很?抱歉|对不起|sorry)[，,：:！!] ?)?"
_OPENING = re.compile(f"{_PREAMBLE}(?:{'|'.join(_OPENINGS)})", re.I)
# Some agents return only the message of a Python exception, without its type.
_EXCEPTION_MESSAGES = [
    r"(?:\w+ ){0,3}(?:division|modulo) by zero$|(?:\w+ ){1,2}index out of range$",
    r"(?:module |type object )?'[\w.]+' (?:object )?(?:has no attribute|is not|does not support) ",
    r"name '\w+' is not defined|No module named '|invalid literal for \w+\(|math domain error$",
    r"unsupported operand type|can only concatenate |(?:too many|not enough) values to unpack",
    r"[\w.<>]+\(\) (?:missing \d+ required|got (?:an unexpected|multiple)|takes \w+ |argument )",
    r"(?:\w+ ){1,2}indices must be |unhashable type: |'.{1,2}' not supported between instances",
    r"object of type '\w+' has no |Object of type \w+ is not JSON",
    r"maximum recursion depth exceeded",
    r".{1,80}: line \d+ column \d+ \(char \d+\)$|'[\w-]+' codec can't (?:de|en)code ",
    r"Command '.{1,300}' (?:returned non-zero exit status|timed out after) ",
    r"(?:\w+ ){0,3}timed out$",
    r"HTTPS?ConnectionPool\(|<urlopen error |HTTP Error [45]\d\d|[45]\d\d (?:Client|Server) Error",
    r"(?:Client|Server) error '[45]\d\d |All connection attempts failed$|database is locked$",
    r"no such (?:table|column): |time data .{1,80} does not match format ",
]
_EXCEPTION_MESSAGE = re.compile("|".join(_EXCEPTION_MESSAGES))
_LABEL = re.compile(r"^[^\n:：]{1,40}(?:: |：)")
_CLOSING_TAG = re.compile(r"\n</[\w-]{1,40}>\Z")
_HEADER_LINES = 4
_LOG_LINE = re.compile(r"^[^\w\n]*(?:error|warn(?:ing)?|info|debug)\b", re.I | re.M)

_NOTHING_FOUND = re.compile(
    r"\W*(?:error: )?no (?:match(?:es)?|files|results)(?: were)? found"
    r"|(?:找不到|无法找到|[没未]有?找到).{0,8}(?:匹配|结果|相关)",
    re.I,
)
# A call that a person declined is no failure, because that person can end a loop.
DECLINING = "doesn't want|rejected|denied|declined"
_DECLINED = re.compile(rf"(?:the )?user (?:{DECLINING})", re.I)
_HEADING = re.compile(r"\A\[[^\n]{1,300}\] Result:\s*")
# These commands exit with 1 to say "nothing found" or "different".
_SEARCH_COMMAND = re.compile(
    r"(?:^|[|&;]\s*)(?:git )?(?:[ef]?grep|rg|ag|pgrep|diff|which) [^|&;]*$"
)
_SEARCH_TOOL = re.compile(r"(?:search|grep|glob|find|look_?up|recall|retriev)(?!.*replace)", re.I)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|\d?>&\d")
_READER = re.compile(r"(?<![a-z])(?:read|view)|Read|View|[Gg]rep|[Gg]lob")
_SUCCESS = re.compile(
    r"^(?:success|(?:ok|done|created|wrote|updated|edited|replaced)\b)| has been (?:upd|cre)ated\b"
    r"|\b(?:applied|updated|created|edited|written|file) successfully\b",
    re.I | re.M,
)
# Tools such as `gh pr checks` report work in progress with an exit code.
_PENDING = re.compile(r"(?<!\d )\b(?:pending|in[ _]progress|queued|still running)\b", re.I)
_DEAD = re.compile(
    r"(?<!\d )(?<!no )\b(?:failed|dead|killed|crashed|terminated|not (?:found|running)|refused)\b"
    r"(?![\"']?[:=] ?(?:0|false|null|\[\]))",
    re.I,
)

_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")
_DEFAULTS = Guard()
_FAILED_STATUSES = ("error", "failed", "failure")
_OPEN_STATUSES = ("pending", "queued", "running", "processing", "in_progress", "waiting")
_ERROR_CODE_FIELDS = ("errcode", "errCode", "err_code", "errno", "error_code", "errorCode")
_MESSAGE_FIELDS = ("msg", "message", "errmsg", "errMsg", "err_msg", "error_msg", "errorMessage")


def failed(call: Call, result: Message, settings: Guard = _DEFAULTS) -> bool:
    text = result.text
    if len(text) < _MAX_JSON:
        text = _HEADING.sub("", (split(result).words or text).strip())
    if any(pattern.search(text, 0, _SHORT) for pattern in settings.failure_patterns):
        return True
    if result.flagged is False or _NOTHING_FOUND.match(text) or _DECLINED.match(text):
        return False
    value = _parse(text)
    if value is None and text.startswith(_JSON):
        value = _parse(split_ending(without_remarks(text))[0])
    code = None if is_reader(call) else _exit_code(text, value)
    if code == 1 and _SEARCH_COMMAND.search(_QUOTED.sub("", command_of(call))):
        return False
    if result.flagged or code is not None:
        return bool(result.flagged or code)
    if isinstance(value, dict) and [*map(type, value.values())] == [str]:
        # Some frameworks put any text that a tool returns into an object with one field.
        return _reports_failure(value) or _opens_with_an_error("".join(value.values()), call)
    if value is not None:
        items = value if isinstance(value, list) else [value]
        return bool(items) and all(map(_reports_failure, items))
    return _opens_with_an_error(text, call)


def failed_in_text(call: Call, result: Message, settings: Guard) -> bool:
    """Tell whether a call that was written as text failed. Its result may have a short header."""
    if len(result.text) > _SHORT or _exit_code(result.text, None) is not None:
        return failed(call, result, settings)
    lines = _CLOSING_TAG.sub("", result.text.strip()).split("\n")
    rests = ["\n".join(lines[skipped:]) for skipped in range(min(len(lines), _HEADER_LINES))]
    texts = {*rests, *(_LABEL.sub("", rest) for rest in rests)}
    return any(failed(call, result.but(text=text), settings) for text in texts)


def is_pending(result: str) -> bool:
    """Tell whether a command's result says so clearly that its exit code is no failure."""
    return bool(_PENDING.search(result, 0, _EDGE))


def reports_an_end(result: str) -> bool:
    """Tell whether a short status says that what was waited for has failed or is gone."""
    return len(result) <= _EDGE and bool(_DEAD.search(result)) and not is_pending(result)


def changed_a_file(call: Call, result: Message) -> bool:
    """Tell whether a result says that a file was changed. A lack of errors is not enough."""
    opening = "\n".join(result.text[:2000].split("\n")[:4])
    return not result.flagged and not failed(call, result) and bool(_SUCCESS.search(opening))


def is_a_search(call: Call) -> bool:
    named = _SEARCH_TOOL.search(call.name) or arguments_of(call).keys() & {"query", "queries", "q"}
    return bool(named or _SEARCH_COMMAND.search(_QUOTED.sub("", command_of(call))))


def is_reader(call: Call) -> bool:
    """Tell whether a call returns a file's text, which may only look like a status report."""
    return bool(_READER.search(call.name))


def command_of(call: Call) -> str:
    """Return the shell command in a call, or "" if it has none."""
    arguments = arguments_of(call)
    command = arguments.get("command", arguments.get("cmd"))
    if isinstance(command, list) and command:
        runs_a_shell = command[0] in ("bash", "sh", "zsh")
        command = command[-1] if runs_a_shell else " ".join(map(str, command))
    return command.strip() if isinstance(command, str) else ""


def _parse(text: str) -> Any:
    if text.startswith(_JSON) and len(text) < _MAX_JSON:
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            return None
    return None


def _exit_code(text: str, value: Any) -> int | None:
    if isinstance(value, dict):
        holders = [held for held in (value, value.get("metadata")) if isinstance(held, dict)]
        values = [held.get(key) for held in holders for key in _EXIT_FIELDS]
        codes = [code for code in values if type(code) is int]
    else:
        head, tail = text[:_EDGE].rpartition("\n")[0], text[-_EDGE:].partition("\n")[2]
        edges = text if len(text) <= 2 * _EDGE else f"{head}\n{tail}"
        codes = [int(alone or in_a_footer) for alone, in_a_footer in _EXIT_LINE.findall(edges)]
    # If there are several codes, only one is the agent's, and the others are output.
    return min(codes, key=abs, default=None)


def _reports_failure(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if str(item.get("status")).lower() in _OPEN_STATUSES and not item.get("error"):
        return False  # The work has not succeeded yet, but neither has it failed.
    verdicts = [item[key] for key in ("success", "ok") if isinstance(item.get(key), bool)]
    if verdicts:
        return not any(verdicts)
    if (code := _exit_code("", item)) is not None:
        return code != 0
    if "id" in item and item.get("status") == "failed" and not item.keys() & {"error", "message"}:
        return False  # The lookup succeeded, and returned the record of a failed job.
    error = item.get("error")
    return (
        _has_an_error_code(item)
        or any(item.get(key) is True for key in ("is_error", "isError", "error", "failed"))
        or str(item.get("status")).lower() in _FAILED_STATUSES
        or (isinstance(error, str | dict) and bool(error) and error not in ("(none)", "none"))
    )


def _has_an_error_code(item: dict[str, Any]) -> bool:
    """A code counts only beside a message. Some services give 200 or 1 for a success."""
    message = next((item[key] for key in _MESSAGE_FIELDS if key in item), None)
    if not isinstance(message, str):
        return False
    if any(item.get(key) not in (None, "", 0, "0", 200, "200") for key in _ERROR_CODE_FIELDS):
        return True
    code = item.get("code")
    return bool(code and (re.fullmatch(r"[45]\d\d", str(code)) or _OPENING.match(message)))


def _opens_with_an_error(text: str, call: Call) -> bool:
    first = text[:_EDGE].partition("\n")[0].strip()
    if len(text) > _SHORT:
        return False
    is_exception = text.count("\n") < _HEADER_LINES and _EXCEPTION_MESSAGE.match(first)
    if not (is_exception or _OPENING.match(first)):
        return False
    echoed = len(first) > 8 and first in call.arguments
    return not echoed and len(_LOG_LINE.findall(text)) < 3
