"""Find where agents state the date and time. A label counts only if a real value follows it."""

import re
from functools import cache

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_DATE = "|".join(
    [
        r"\d{4}[-/.](?:1[0-2]|0?[1-9])[-/.](?:3[01]|[12]\d|0?[1-9])(?!\d)",
        r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d",
        rf"{_MONTH} +{_DAY}|{_DAY}[ -](?:of )?{_MONTH}(?:-\d{{4}})?|{_MONTH},? \d{{4}}",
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
# These labels say that the value is the current time, so they count anywhere in a line.
_NOW = (
    rf"(?:\b(?:the )?(?:current|today['’]?s|present)[ _-]?(?:(?:local|utc|system) )?{WHAT}"
    r"(?: \([^()]{1,30}\)| in [\w ]{1,24}(?=:))?(?: is)?(?: now)?"
    r"|\b(?:the )?(?:date|time) (?:now|today)(?: is)?|\btoday is|\bit is (?:now|currently)"
    r"|(?:^|(?<=\. ))(?:the date is|it is(?= \w+day, \w+ \w+,? \d{4}))"
    rf"|\bconversation started){_GAP}"
    r"|(?:当前|现在|今天)的?(?:日期和时间|日期|时间)?[是为：: ]{1,3}"
)
# These could label any date, so they count only on a line of their own, or between bars.
_BARE = (
    rf"(?:^[\s>*#<-]*+|(?<=\| ))(?:(?:local|system|utc) )?(?:{WHAT}|today|now)(?: is)?"
    r"\**[:=>][\s*`\"]*+"
)
_SUPPOSING = re.compile(
    r"\b(?:if|unless|until|when(?:ever)?|whether|while|once|suppose)\b[^.!?]*$|如果[^。]*$", re.I
)

_TIME_OF_DAY = re.compile(rf"(?<![+:\d])(?:{_TIME})|[上下]午", re.I)


@cache
def _stamp() -> re.Pattern[str]:
    end = r"[\s.*`\"]*+(?:</\w+>\s*)?(?:$|\|)"
    return re.compile(rf"(?P<label>{_NOW}){VALUE}|(?P<bare>{_BARE}){VALUE}(?={end})", re.I)


def stamps(line: str) -> list[re.Match[str]]:
    """Find the statements of the time in a line. A condition like "If today is Friday" is none."""
    found = _stamp().finditer(line)
    return [s for s in found if not _SUPPOSING.search(line, max(s.start() - 80, 0), s.start())]


def without_time_of_day(text: str) -> str:
    return _TIME_OF_DAY.sub("", text)
