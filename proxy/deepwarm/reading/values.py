"""A *value* is a number, a date, a time or an id. It is known by its shape, in any language."""

import re
from functools import lru_cache

MASK = "\0"
# An id is a run of ASCII with a digit in it. In a shorter run, only the digits are the value.
_VALUE = re.compile(
    r"(?<![A-Za-z0-9_-])(?=[A-Za-z_-]*+[0-9])[A-Za-z0-9_-]{6,}+|-?\d++(?:[.,:/]\d++)*+"
)
# Scripts without spaces have a token for each character.
_TOKEN = re.compile(r"[^\W\u2e80-\U0010ffff]+|\S")
_CLOCK = re.compile(r"(?<![+:\d])\d{1,2}[:时時点h]\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?")
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)|\d\d?[./]\d\d?[./]\d\d")
_DATE_WORDS = 3  # A date may have a weekday, a month and a half of the day in words.
_NEAR = 5  # Those stand within this many tokens of one of its numbers.
_MAX_CACHED = 500
_AROUND = 40


def masked(line: str) -> str:
    """The line with `MASK` in place of each value."""
    return _recently_masked(line) if len(line) <= _MAX_CACHED else _VALUE.sub(MASK, line)


@lru_cache(maxsize=16_384)
def _recently_masked(line: str) -> str:
    return _VALUE.sub(MASK, line)


def shape(line: str) -> str:
    """What stays of a line when its values change, with the words of any date."""
    if not has_a_date_or_time(line):
        return masked(line)
    tokens = _TOKEN.findall(masked(line))
    return " ".join(token for at, token in enumerate(tokens) if not _is_near_a_value(tokens, at))


def _is_near_a_value(tokens: list[str], at: int) -> bool:
    return MASK in tokens[max(at - _NEAR, 0) : at + _NEAR + 1]


def values(line: str) -> list[str]:
    return _VALUE.findall(line)


def changed_values(old: str, new: str) -> list[tuple[str, str]]:
    """Each value that differs, with the text around it. Empty if more than values differ."""

    def around(found: re.Match[str]) -> str:
        return found.string[max(found.start() - _AROUND, 0) : found.end() + _AROUND]

    if masked(old) != masked(new):
        return []
    pairs = zip(_VALUE.finditer(old), _VALUE.finditer(new), strict=False)
    return [(around(was), around(now)) for was, now in pairs if was[0] != now[0]]


def has_a_date_or_time(line: str) -> bool:
    return bool(_CLOCK.search(line) or _YEAR.search(line))


def without_clock(line: str) -> str:
    return _CLOCK.sub("", line)


def same_but_for_values(old: str, new: str) -> bool:
    """When a date's numbers change, a few words beside them may too, as a weekday does."""
    if masked(old) == masked(new):
        return True
    if not (has_a_date_or_time(old) and has_a_date_or_time(new)) or values(old) == values(new):
        return False
    before, after = (_TOKEN.findall(masked(line)) for line in (old, new))
    if len(before) != len(after):
        return False
    changed = [at for at, (was, now) in enumerate(zip(before, after, strict=True)) if was != now]
    return len(changed) <= _DATE_WORDS and all(
        before[at].isalpha() and after[at].isalpha() and _is_near_a_value(before, at)
        for at in changed
    )
