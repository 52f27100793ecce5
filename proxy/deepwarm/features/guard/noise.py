"""Mask what differs between two reports of the same thing: ids, times and counters.

A mask that is missed only delays a stop, but one too many hides progress. So any number that could
measure something stays. "Sent as id=7f3a in 0.4s" is the same as "Sent as id=91bc in 0.7s", but
"Page 3 of 90" is not the same as "Page 4 of 90".
"""

import re
from collections import defaultdict

from deepwarm.context.wrappers import split
from deepwarm.features.guard.waits import may_be_under_way
from deepwarm.prompt import Call, Message
from deepwarm.tools.calls import arguments_of
from deepwarm.tools.failures import command_of
from deepwarm.tools.remarks import split_ending, without_remarks

_SHORT = 1000  # A longer text is masked only near its ends.
_LONGEST_MASKED = 3000  # JSON is masked whole up to this length. A part above it stays as it is.
_EDGE_PARTS = 10  # An end is this many lines, or fields if the lines are long.
_COMPARED = 20_000  # This many characters at each end of an error are compared.

# Agents add these details to a result, and they differ from call to call.
_ENVELOPE = re.compile(
    r"^(?:chunk id|wall time|process group pgid|original token count):.*$"
    r"|(?<=^[\[(<])[^\n\"]{1,80}?(?=exit[ _]?(?:code|status)[^\n]{1,80}[\])>]$)"
    r"|^(?:shell|job|task|process) #?\d+ (?=\w+ with exit)"
    r"|\"duration_(?:seconds|ms)\": ?[\d.]+|(?<=\w) in \d+\.\d+s\b"
    r"|\b(?:request|trace|span|correlation|call)[ _-]?id\b[\"':=# ]{1,4}[\w-]+"
    r"|[\"'](?:date_)?(?:created|sent)(?:_?at)?[\"']: ?[\"']?\d[\d:.TZ+ -]{9,40}"
    r"|, ?\"_\w{1,30}\": ?\"[^\" ]{1,40} [^\"]{40,600}\"(?=\})",
    re.I | re.M,
)
_COUNTER = re.compile(
    r"\b(?:attempt|retry|retries|try|versuch|tentativ[aeo]|intento|попытка)[\"':=# (]{1,4}\d+"
    r"|第 ?\d{1,4} ?次|\bIn ?\[\d+",
    re.I,
)
_PROMPT_COUNTER = re.compile(
    r"\b(?:iteration|turn|continu\w{1,6}|nudge|reminder)[:# (]{1,3}\d+|第 ?\d{1,4} ?轮", re.I
)
_ID = re.compile(
    r"(?:(?<![a-z])(?:p?id|uuid|sid|ref|receipt|nonce)|(?-i:(?<=[a-z])I[dD]))\b[\\\"':=# ]{1,6}+"
    r"(?:(?=[\w.@<>-]{0,80}\d)[\w.@<>-]+|(?<=[\"':=])[\w-]{6,}|(?<=: )[\w-]{6,})"
    r"|(?<=[a-z]-)\d{9,}"
    r"|\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}|0x[0-9a-f]{8,16}|tmp\w{6,}"
    r"|(?=\d{0,31}[a-f])(?=[a-f]{0,31}\d)[0-9a-f]{8,32}"
    r"|(?=[a-z]{0,30}+\d{1,30}+[a-z]{1,30}+\d)[a-z0-9]{16,36}"
    r"|[a-z]{2,8}_(?=[a-z]{0,30}+\d{1,30}+[a-z])[a-z0-9]{8,40})\b",
    re.I,
)
_GO_ON = re.compile(
    r"\b(?:go on|continue|keep (?:going|working)|carry on|proceed|resume|weiter)\b|继续|繼續", re.I
)
_MINUTES = re.compile(r"(?<=\d):\d\d:\d\d(?:[.,]\d+)?|(?<=-\d\d[T ]\d\d):\d\d")
_TIME = re.compile(
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?|\b(?!00)\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?<![\d.])\d{1,9}(?:(?:\.\d{1,20})? ?(?:ms|毫秒)"
    r"|\.\d{1,20} ?(?:s|secs?|seconds?|秒))(?![a-z])"
    r"|(?:(?<![a-z])(?:ts|time(?:stamp)?|date|took|elapsed|duration|latency|ms)|_at|(?-i:At|Ms))"
    r"[\"':= ]{2,4}\d[\d.]*+(?![-/:])|\b(?:in|after|took) \d{1,9} ?(?:s|secs?|seconds?)\b",
    re.I,
)
# A value after one of these words is a position or a measurement, whatever it looks like.
_MEANT = re.compile(
    r"(?:\b|_)(?:last|next|cursor|since|until|through|up to|min|max|mean|avg|average|median|p\d\d)"
    r"[\W_]{0,4}\Z|\b(?:commit|revision|changeset|apply(?:ing)?)\W{1,2}\Z",
    re.I,
)
_LABEL = re.compile(r"[^\W\d]+")
_LABEL_REACH = 24
_DAY = re.compile(r"\d{4}-\d\d-\d\d(?=[T ])")
# Ids, times and line numbers differ between two reports of the same error.
_VARYING = re.compile(
    r"\b(?=[a-z-]{0,32}\d)(?!\d++(?![\w-]))[0-9a-f]{8,}(?:-[0-9a-f]{4,12})*\b|\b0x[0-9a-f]+"
    r"|(?:(?<![a-z])(?:p?id|attempt)|(?-i:I[dD]))\b[\"':=# ]{1,4}[\w-]+|\b(?:req_|call_|tmp)\w{6,}"
    r"|\d{4}-\d\d-\d\dT?|\d\d?:\d\d(?::\d\d)?(?:\.\d+)?|\b\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds?)\b"
    r"|\d\d[_-]\d\d[_-]\d\d[_.-]\d{3}Z"
    r"|\b\d+(?= +(?:segmentation fault|bus error|aborted {2}|killed {2}))"
    r"|\b(?:lines?|col(?:umn)?|position|row) \d+|(?<![\"']):\d+\b|\(\d+, ?\d+\)",
    re.I,
)
# A word like this is probably an id, a hash or a file's timestamp, though nothing says so.
_LIKE_AN_ID = re.compile(
    r"\b(?=\w{7})(?:(?=\d*+[a-f])(?=[a-f]*+\d)[0-9a-f]++|(?=[^\W\d]*+\d++[a-z]++\d)\w++)\b",
    re.I | re.A,
)
_NUMBER = re.compile(r"(?<!\w)(\d{1,18}(?:,\d{3}){0,5}(?:\.\d{1,9})?)( ?%|(?: of | ?/ ?)(?=\d))?")
_WITH_A_DIGIT = re.compile(r"\b[^\W\d]*+\d\w*")
# A call for the next item, a log or a hash makes progress even if only an id or a time is new.
_ASKS_FOR_VALUES = re.compile(
    r"(?<![a-z])(?:nexti?|stepi|pop|dequeue|receive|oldest|claim|consume|process|tail|logs?|journalctl"
    r"|git|hg|jj|svn|skip|continue|(?:md5|sha\d+|check)sum)(?![a-z])|Next|Logs?(?![a-z])"
)
# These calls go on to the next item even when they fail, so each new error is progress.
_ADVANCING_TOOL = re.compile(r"(?<![a-z])(?:next|pop|dequeue|claim|skip)(?![a-z])|Next")
_ADVANCING_COMMAND = re.compile(
    r" --(?:skip|continue)(?![\w-])|\bbisect\b|\b(?:checkout|switch|reset) [^;&|]{0,40}HEAD[~^]"
)
_SEARCHED = 200  # A call says what it asks for within this many characters.
_HASH = re.compile(
    r"(?<![\w-])(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}(?![\w-])|\b\d{7,12}(?=\.\.\.)"
)
_SMALL_NUMBER = re.compile(r"(?<![\w.])\d{1,4}\b")
_ID_ARGUMENT = re.compile(r"(?:^|_)id$|I[dD]$")


def steady_outcome(call: Call, result: Message, may_be_typed: bool) -> str:
    """Return a result without the agent's remarks, and without what changes by itself."""
    text = split(result).words
    steady = steady_prompt(text) if may_be_typed else _steady_text(text, _asks_for_values(call))
    return steady + pictures(result)


def _steady_text(text: str, keep_ids: bool) -> str:
    # The clock of a job that is still under way shows that the job is alive.
    keep_times = keep_ids or may_be_under_way(text)

    def mask(part: str) -> str:
        if len(part) > _LONGEST_MASKED:
            return part
        part = _COUNTER.sub("", _ENVELOPE.sub("", part))
        masked = part if keep_ids else _unless_listed(_ID, part)
        masked = masked if keep_times else _unless_listed(_TIME, masked)
        # A result that is nothing but an id or a time was asked for.
        return masked if _LABEL.search(masked) else part

    text = without_remarks(text)
    if len(text) <= (_LONGEST_MASKED if text.startswith(("{", "[")) else _SHORT):
        return mask(text)
    head, rest = _cut(text)
    tail, middle = _cut(rest[::-1])
    return mask(head) + middle[::-1] + mask(tail[::-1])


def steady_error(text: str) -> str:
    """Return an error without ids, times and line numbers, however many it has."""
    text = without_remarks(text)
    ends = text if len(text) < 2 * _COMPARED else text[:_COMPARED] + text[-_COMPARED:]
    ends = _ENVELOPE.sub("", ends)
    return _COUNTER.sub("", _VARYING.sub(lambda found: found[0] * _is_meant(found), ends))


def same_error(new: tuple[Call, Message], old: tuple[Call, Message]) -> bool:
    """Tell whether two failed calls have one error, but for noise and the agent's count of tries.

    The count is a number that goes up by one, in a last line in brackets. These are all the same:

        Error: gone
        Error: gone                         [Repeated failure, count=2]
        Error: denied, you asked 3 times    [Repeated failure, count=3]
    """
    if new[1].media != old[1].media or _hashes(*new) != _hashes(*old):
        return False
    texts = split(new[1]).words, split(old[1]).words
    if texts[0] == texts[1] or steady_error(texts[0]) == steady_error(texts[1]):
        return True
    (now, ending), (before, old_ending) = map(split_ending, texts)
    now, before = steady_error(now), steady_error(before)
    if not old_ending:
        return now == before and 2 in _counts(ending)
    count = _counts(ending) - _counts(old_ending)
    if len(count) != 1 or min(count) - 1 not in _counts(old_ending):
        return False
    # An error that has this count in it is the agent's own refusal to make the call again.
    reworded = without_values(now) != without_values(before)
    refused = count <= _counts(now) and (reworded or min(count) - 1 in _counts(before))
    return now == before or refused


def advances(call: Call) -> bool:
    command = command_of(call) if call.name else call.arguments
    return bool(_ADVANCING_TOOL.search(call.name) or _ADVANCING_COMMAND.search(command))


def _hashes(call: Call, result: Message) -> list[str]:
    """Return the hashes that say where a call such as `git rebase --skip` has got to."""
    return _HASH.findall(without_envelope(split(result).words)) if advances(call) else []


def without_likely_ids(error: str) -> str:
    return _LIKE_AN_ID.sub(lambda found: found[0] * _is_meant(found), error)


def without_numbers(error: str) -> str:
    return _NUMBER.sub("", without_likely_ids(error))


def amounts(error: str) -> list[float]:
    """Return an error's numbers. A share, such as "3 of 9", is negated, so progress is a fall."""
    found = _NUMBER.findall(without_likely_ids(error))
    return [float(number.replace(",", "")) * (-1 if share else 1) for number, share in found]


def steady_prompt(text: str) -> str:
    """Return a user message without a count of tries, and a mere "go on" without its minutes.

    The ids and the time of any other message may be the whole point, as in a monitor's reading.
    """
    text = without_remarks(text)
    if len(text) > _LONGEST_MASKED:
        return text
    masked = _PROMPT_COUNTER.sub("", _COUNTER.sub("", text))
    if _GO_ON.search(masked) and not _WITH_A_DIGIT.search(_TIME.sub("", masked)):
        masked = _MINUTES.sub("", masked, count=1)
    return masked if _LABEL.search(masked) else text


def without_envelope(text: str) -> str:
    """Return the start of a result, without the details that an agent adds to every result."""
    return _ENVELOPE.sub("", without_remarks(text)[:_COMPARED])


def without_values(text: str) -> str:
    """Remove each word that has a digit in it from a short text. This can hide progress."""
    return _WITH_A_DIGIT.sub("", text) if len(text) <= _SHORT else text


def without_the_query(call: Call, result: str) -> str:
    """Remove the query from a result such as "No results for 'tax'", where it is no news."""
    for value in arguments_of(call).values():
        if isinstance(value, str) and value:
            result = result.replace(value, "", 1)
    return result


def skeleton(call: Call, spelled: str, error: str) -> str:
    """Return a call and its error without ids, and without names such as `job7`."""
    for name, value in arguments_of(call).items():
        if _ID_ARGUMENT.search(name):
            spelled, error = spelled.replace(str(value), ""), error.replace(str(value), "")
    return without_values(spelled) + re.sub(r"\b[^\W\d]++[-#]?\d\w*", "", error)


def pictures(message: Message) -> str:
    return repr(message.media) if message.media else ""


def _asks_for_values(call: Call) -> bool:
    if call.name and not arguments_of(call):
        return True  # Nothing in the call chose the item, so an id in the result says which it was.
    # Other arguments may be prose, in which these words mean nothing.
    asked = f"{call.name} {command_of(call)}" if call.name else call.arguments
    return bool(_ASKS_FOR_VALUES.search(asked, 0, _SEARCHED))


def _counts(text: str) -> set[int]:
    return set(map(int, _SMALL_NUMBER.findall(text)))


def _cut(text: str) -> tuple[str, str]:
    """Cut off the first few lines or fields, by their count, so a longer id can't move the cut."""
    opening = text[:_LONGEST_MASKED]
    separator = "\n" if opening.count("\n") >= _EDGE_PARTS else ","
    length = len(separator.join(opening.split(separator, _EDGE_PARTS)[:-1]))
    return text[:length], text[length:]


def _unless_listed(pattern: re.Pattern[str], text: str) -> str:
    """Mask the matches, unless several share a label, as in a list of records or in a log."""
    matches = [(match, _label(match)) for match in pattern.finditer(text)]
    values = defaultdict(set)
    for match, label in matches:
        values[label].add(match[0])
    kept, done = [], 0
    for match, label in matches:
        if len(values[label]) == 1 and not _is_meant(match):
            kept.append(text[done : match.start()])
            day = _DAY.match(match[0])  # A loop is over in minutes, so another day is news.
            kept.append(day[0] if day else "")
            done = match.end()
    return "".join([*kept, text[done:]])


def _is_meant(value: re.Match[str]) -> bool:
    """Tell whether the word before a value shows that it matters, as in "up to id 500"."""
    return bool(_MEANT.search(value.string, max(value.start() - _LABEL_REACH, 0), value.start()))


def _label(match: re.Match[str]) -> tuple[str, int]:
    """Return the word that names a value, and how deep in braces it is."""
    text, start = match.string, match.start()
    depth = text.count("{", 0, start) - text.count("}", 0, start)
    before = text[max(start - _LABEL_REACH, 0) : start].rpartition("\n")[2]
    if own := re.match(r"[^\W\d]+(?=[\"':=# ])", match[0]):
        return re.split(r"\W", before)[-1] + own[0], depth
    words = _LABEL.findall(match.re.sub("", before))
    return words[-1] if words else "", depth
