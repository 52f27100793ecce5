"""Tell how far a clock has moved between two of its readings."""

import re
from contextlib import suppress
from datetime import date

from deepwarm.reading.timestamps import MONTH, TIME_OF_DAY, bare_values

_MINUTE, _DAY = 60, 86_400
_TELL_AFTER = 5 * _MINUTE
_SLACK = 2 * _MINUTE  # An agent may read its clock this long before it sends a request.
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def has_hardly_moved(was: str, now: str) -> bool:
    """Whether two readings differ only in the time of day, and by less than five minutes."""
    if TIME_OF_DAY.sub("", was) != TIME_OF_DAY.sub("", now):
        return False
    times = zip(_seconds(was), _seconds(now), strict=False)
    return all(abs(later - earlier) < _TELL_AFTER for earlier, later in times)


def moves_like_a_clock(old_line: str, new_line: str, elapsed: float) -> bool:
    """Whether a bare `Date:` or `Time:` has gone forward by about the time that has passed.

    Such a label may belong to an appointment, and only the way that it moves shows a clock.
    """
    (old_rest, was), (new_rest, now) = bare_values(old_line), bare_values(new_line)
    if not (was and now and old_rest == new_rest):
        return False
    before, after = _seconds(was), _seconds(now)
    within_the_day = after[0] - before[0] if before and after else 0
    days = [later - earlier for earlier, later in zip(_days(was), _days(now), strict=False)]
    moved = [day * _DAY + within_the_day for day in days] or [within_the_day % _DAY]
    slack = _SLACK if before else _DAY
    return any(seconds > 0 and abs(seconds - elapsed) <= slack for seconds in moved)


def _seconds(text: str) -> list[float]:
    """Each time of day in a text, as seconds since midnight."""
    found = []
    for time in TIME_OF_DAY.findall(text):
        hours, minutes, seconds, *_ = map(float, [*re.findall(r"\d+(?:\.\d+)?", time), "0", "0"])
        if half := re.search("[ap]", time.lower()):
            hours = hours % 12 + 12 * (half[0] == "p")
        found.append((hours * 60 + minutes) * _MINUTE + seconds)
    return found


def _days(text: str) -> list[int]:
    """A date as a count of days. `03/04/2026` can be read in two ways, and gets two."""
    text = TIME_OF_DAY.sub(" ", text)
    numbers = [int(number) for number in re.findall(r"\d+", text)][:3]
    if name := re.search(MONTH, text, re.I):
        month = _MONTHS.index(name[0][:3].lower()) + 1
        readings = [(max(numbers), month, numbers[0])] if numbers else []
    elif len(numbers) < 3:
        readings = []
    else:
        first, second, third = numbers
        year_last = [(third, first, second), (third, second, first)]
        readings = [(first, second, third)] if first > 31 else year_last
    return list(map(_ordinal, readings))


def _ordinal(reading: tuple[int, int, int]) -> int:
    with suppress(ValueError):
        return date(*reading).toordinal()
    return 0
