"""Write the narrowest entry for `rewrites.volatile` that covers what a text has withdrawn."""

import re
from collections.abc import Iterator, Sequence

from deepwarm.reading.marks import Marked
from deepwarm.reading.overlap import common_ends

_MAX_LITERAL = 40
_LABEL = re.compile(r".*?[^\W\d].*?(?:[:=] ?|：)")
_OPENING_TAG = re.compile(r"<([\w:.-]+)(?:\s[^<>]*)?>")
_TAG_MARK = re.compile(r"<([\w:.-]+)>")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_WORD_AT_THE_END, _WORD_AT_THE_START = re.compile(r"(?a)[\w.,-]*\Z"), re.compile(r"(?a)[\w,-]*")


def narrowest(text: str, start: int, was: str, now: str) -> str | None:
    """A mark for the lines `was` of a text. It is a whole element only if nothing less will do."""
    above, below = text[:start], text[start + len(was) :]
    element = element_around(text, start, start + len(was))
    others = _words(above + below)
    for mark in (*_line_patterns(was, now), element, _between(above, below)):
        if mark is None:
            continue
        left = _words("\n".join(Marked().plus(mark).unmarked_lines(text)))
        tags = len(_words(f"{mark} {mark}")) if mark is element else 0
        if len(others) - tags <= len(left) <= len(others):
            return mark
    return element


def element_around(text: str, start: int, end: int) -> str | None:
    """The tag of the innermost element that has this part of a text in it."""
    for tag in [*_OPENING_TAG.finditer(text, 0, end)][:-50:-1]:
        if tag.start() <= start and text.find(f"</{tag[1]}>", tag.end()) + len(tag[1]) + 3 >= end:
            return f"<{tag[1]}>"
    return None


def combined(marks: Sequence[str]) -> str:
    """One entry that does the work of several."""
    if len(marks) == 1:
        return marks[0]
    tags = map(_TAG_MARK.fullmatch, marks)
    return "|".join(
        rf"<{_literal(tag[1])}[\s>](?s:.*?)</{_literal(tag[1])}>" if tag else mark
        for mark, tag in zip(marks, tags, strict=True)
    )


def _line_patterns(was: str, now: str) -> Iterator[str]:
    """A line's label, and then all that stayed at its two ends."""
    if not now or "\n" in was + now:
        return
    start, end = common_ends(was, now)
    opening = _WORD_AT_THE_END.sub("", was[: min(start, _MAX_LITERAL)])
    if label := _LABEL.match(opening):
        yield f"^{_literal(label[0])}"
    ending = _WORD_AT_THE_START.sub("", was[len(was) - min(end, _MAX_LITERAL) :], count=1)
    if _words(opening + ending):
        yield f"^{_literal(opening)}" + (f".*{_literal(ending)}$" if ending else "")


def _between(above: str, below: str) -> str | None:
    """Whatever stands between the two neighbouring lines."""
    before, after = above.rstrip().rpartition("\n")[2], below.lstrip("\r\n").partition("\n")[0]
    start = rf"(?<={_literal(before[-_MAX_LITERAL:])}\n)" if before else r"\A"
    if not (end := _literal(after.rstrip()[:_MAX_LITERAL])):
        return rf"{start}(?s:.+)" if before else None
    return rf"{start}(?:(?!{end}).*\n)+(?={end})"


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d]+", text)


def _literal(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and dashes as they are, for people to read."""
    return _SPECIAL.sub(r"\\\g<0>", text)
