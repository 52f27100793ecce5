"""A *stamp* is a clock that an agent puts at one end of the newest user message, and only there."""

import re

from deepwarm.reading.timestamps import stamps as labelled_times
from deepwarm.reading.values import has_a_date_or_time, same_but_for_values, without_clock

_MAX_LENGTH = 300
_BRACKETED = re.compile(r"[\[(<【（].*[\])>】）]", re.S)


def lost_stamp(old: str, new: str, newest: str) -> str | None:
    """The stamp that a message has lost, if the newest message has one like it at the same end."""
    old, new, newest = old.strip(), new.strip(), newest.strip()
    if not (new and 0 < len(old) - len(new) <= _MAX_LENGTH):
        return None
    if not ((at_the_end := old.startswith(new)) or old.endswith(new)):
        return None
    lost = old[len(new) :] if at_the_end else old[: -len(new)]
    stamp, gap = (
        lost.strip(),
        lost[: -len(lost.lstrip())] if at_the_end else lost[len(lost.rstrip()) :],
    )
    if not has_a_date_or_time(stamp) or not ("\n" in gap or _BRACKETED.fullmatch(stamp)):
        return None
    return stamp if same_but_for_values(stamp, _end_like(stamp, newest, at_the_end)) else None


def has_ticked(old: str, new: str, known_stamp: str | None) -> bool:
    """Whether only the time of day in a message's stamp has changed."""
    old, new = old.strip(), new.strip()
    for at_the_end in (True, False):
        was, now = (_end_like(known_stamp or "one line", text, at_the_end) for text in (old, new))
        rest = [
            t.removesuffix(s) if at_the_end else t.removeprefix(s)
            for t, s in ((old, was), (new, now))
        ]
        if rest[0] == rest[1] != "" and without_clock(was) == without_clock(now):
            is_labelled = any(found["label"] for found in labelled_times(now[:_MAX_LENGTH]))
            return is_labelled or bool(known_stamp and same_but_for_values(known_stamp, now))
    return False


def _end_like(stamp: str, text: str, at_the_end: bool) -> str:
    """As much of one end of a text as a stamp would take up."""
    if "\n" not in stamp and _BRACKETED.fullmatch(stamp):
        count, mark = stamp.count(stamp[0 if at_the_end else -1]), stamp[0 if at_the_end else -1]
        if at_the_end:
            return text[len(text.rsplit(mark, count)[0]) :]
        return text[: len(text) - len(text.split(mark, count)[-1])]
    count = stamp.count("\n") + 1
    lines = text.rsplit("\n", count)[-count:] if at_the_end else text.split("\n", count)[:count]
    return "\n".join(lines)
