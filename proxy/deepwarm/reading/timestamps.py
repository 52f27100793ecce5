"""Find where agents state the date and time. A label counts only if a real value follows it."""

import re
from functools import cache

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_DATE = "|".join(
    [
        r"\d{4}[-/.](?:1[0-2]|0?[1-9])[-/.](?:3[01]|[12]\d|0?[1-9])(?!\d)",
        r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d",
        rf"{MONTH} +{_DAY}|{_DAY}[ -](?:of )?{MONTH}(?:-\d{{4}})?|{MONTH},? \d{{4}}",
        r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b",
        r"\d{4} ?年 ?\d{1,2} ?月 ?\d{1,2} ?日|(?:星期|周)[一二三四五六日天]",
    ]
)
_TIME = (
    r"T?\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b)?|\d{1,2}\s?[ap]m\b"
    r"|\d{1,2}[时点]\d{1,2}分(?:\d{1,2}秒)?"
)
_FILLER = "|".join(
    [
        r"(?:utc|gmt)?[+-]\d{1,2}(?::?\d\d)?\b|utc\b|gmt\b|z\b|(?-i:[A-Z]{1,4}T\b)",
        r"(?:africa|america|asia|atlantic|australia|etc|europe|pacific|us)/[\w/+-]+",
        rf"\d{{4}}\b|(?:at|on)(?= (?:{_TIME}|{_DATE}))|[上下]午",
        r"\((?:[\w/ ]{0,30}(?:time|utc|gmt|day)|\w+/[\w/]+|(?-i:[A-Z]{2,5}))[\w, +:/-]{0,20}\)",
    ]
)
VALUE = rf"(?:{_DATE}|{_TIME})(?:[ ,]{{0,3}}(?:[-–—] )?(?:{_DATE}|{_TIME}|{_FILLER})){{0,9}}+"

WHAT = r"(?:date(?: ?(?:and|&|/|,|-|_)? ?time)?|time(?:stamp| and date)?|day)"
_GAP = r"[\s:=*`\"'：>]{1,6}"
# These labels say that the value is the current time.
_NOW = (
    rf"(?:(?:the )?(?:current|today['’]?s|present)[ _-]?(?:(?:local|utc|system) )?{WHAT}"
    r"(?: \([^()]{1,30}\)| in [\w ]{1,24}(?=:))?(?: is)?(?: now)?"
    r"|(?:the )?(?:date|time) (?:now|today)(?: is)?|today is|it is (?:now|currently)"
    rf"|it is(?= \w+day, \w+ \w+,? \d{{4}})|conversation started){_GAP}"
    r"|(?:当前|现在|今天)的?(?:日期和时间|日期|时间)?[是为：: ]{1,3}"
)
# A label must open its clause, since any word before it could be an "if", in any language.
_OPENS_A_CLAUSE = re.compile(
    r"(?:^|[.!?;,|(\[{<>。！？；，（【]|\bnote:|\bcontext:|\b(?:note|remember) that)[^\w:：]*\Z",
    re.I,
)
# Chinese puts its "if" after the value.
_NO_SUFFIX = r"(?! ?[^\W\x00-\x7f])"
# These could label any date, so they count only on a line of their own, or between bars.
_BARE = (
    rf"(?:^[\s>*#<-]*+(?:\d+[.)] )?|(?<=\| ))\**(?:(?:(?:local|system|utc) )?(?:{WHAT}|today|now)"
    r"(?: is)?\**[:=>]|the date is|(?:日期|时间)[:：])[\s*`\"]*+"
)

TIME_OF_DAY = re.compile(rf"(?<![+:\d])(?:{_TIME})", re.I)


@cache
def _labelled() -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?P<label>{_NOW})(?P<value>(?>{VALUE})){_NO_SUFFIX}", re.I)


@cache
def _bare() -> re.Pattern[str]:
    end = r"[\s.*`\"]*+(?:</\w+>\s*)?(?:$|\|)"
    return re.compile(rf"(?P<label>{_BARE})(?P<value>{VALUE})(?={end})", re.I)


def stamps(line: str) -> list[re.Match[str]]:
    """Find the statements of the current time in a line. "If today is Friday" is none."""
    return [found for found in _labelled().finditer(line) if _says_now(found)]


def _says_now(found: re.Match[str]) -> bool:
    if not _OPENS_A_CLAUSE.search(found.string, max(found.start() - 40, 0), found.start()):
        return False
    # "Today" with only a time of day is the time of an event, as in "今天 15:00".
    is_today = "today" in found["label"].lower() or "今天" in found["label"]
    return not is_today or bool(re.search(r"\w", TIME_OF_DAY.sub("", found["value"])))


def bare_values(line: str) -> tuple[str, str]:
    """Split a line into all else, and the dates and times that have a label such as `Date:`."""
    values = [found["value"] for found in _bare().finditer(line)]
    return _bare().sub(r"\g<label>", line), " ".join(values)
