"""Write the narrowest entry for `rewrites.volatile` that covers what a text has withdrawn.

A pattern marks the whole of each line that it matches. So it spells out the parts of a line that
have not changed, and stops matching as soon as one of those does.
"""

import re
from collections.abc import Iterator, Sequence

from deepwarm.reading.credentials import loses_a_credential
from deepwarm.reading.marks import Marked
from deepwarm.reading.overlap import common_ends

_MAX_MARK = 400  # Nobody would check a longer one before pasting it.
_SHORT = 40
# A line's fields are its sentences, and its values that have a label.
_NEXT_FIELD = re.compile(r"""([,;|，；] ?(?=["']?[\w -]{1,30}["']?[:=：])|[.!?] |。)""")
_LABEL = re.compile(r".{0,60}?[^\W\d].{0,60}?(?:[:=] ?|：)")
_OPENING_TAG = re.compile(r"<([\w:.-]+)(?:\s[^<>]*)?>")
_TAG_MARK = re.compile(r"<([\w:.-]+)>")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")
_PART_OF_A_WORD = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_,-"


def narrowest(text: str, start: int, was: str, now: str) -> str | None:
    """A mark for the lines `was` of a text. It covers other lines only if nothing less will do."""
    start -= text.count("\r\n", 0, start)
    text = text.replace("\r\n", "\n")
    same_start, same_end = common_ends(was, now)
    if inner := element_around(was, same_start, len(was) - same_end):
        return inner
    candidates: list[str | None] = [*_line_patterns(was, now)]
    element = None
    above, below = text[:start], text[start + len(was) :]
    if "\n" in was + now or same_start + same_end <= _SHORT:
        element = element_around(text, start, start + len(was))
        candidates += [element, _between(above, below)]
    others = len(_words(above + below))
    for mark in candidates:
        if mark and len(mark) <= _MAX_MARK and not loses_a_credential(mark, ""):
            left = len(_words("\n".join(Marked().plus(mark).unmarked_lines(text))))
            tags = 2 * len(_words(mark)) if mark is element else 0
            if others - tags <= left <= others:
                return mark
    return element


def element_around(text: str, start: int, end: int) -> str | None:
    """The tag of the innermost element that has this part of a text in it."""
    for tag in [*_OPENING_TAG.finditer(text, 0, end)][:-50:-1]:
        closing = text.find(f"</{tag[1]}>", tag.end())
        if closing >= 0 and tag.start() <= start and closing + len(tag[1]) + 3 >= end:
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
    """First with only the label of each field that changed, and then with all that stayed in it."""
    if not now or "\n" in was + now or len(was) > 10 * _MAX_MARK:
        return
    old, new = _NEXT_FIELD.split(was), _NEXT_FIELD.split(now)
    fields = list(zip(old, new, strict=True)) if len(old) == len(new) else [(was, now)]
    for by_label in (len(old) == len(new), False):
        pattern = "".join(_field_pattern(*field, by_label) for field in fields)
        if _words(pattern):
            yield f"^{pattern}$".removesuffix(".*$")


def _field_pattern(was: str, now: str, by_label: bool) -> str:
    if was == now:
        return _literal(was)
    start, end = common_ends(was, now)
    opening, ending = was[:start].rstrip(_PART_OF_A_WORD), was[len(was) - end :]
    ending = ending.lstrip(_PART_OF_A_WORD)
    if by_label and (label := _LABEL.match(opening)) and not _words(ending):
        return f"{_literal(label[0])}.*"
    return f"{_literal(opening)}.*{_literal(ending)}"


def _between(above: str, below: str) -> str | None:
    """Whatever stands between the two neighbouring lines."""
    before, after = above.rstrip("\n").rpartition("\n")[2], below.lstrip("\n").partition("\n")[0]
    start = rf"(?<={_literal(before[-_SHORT:])}\n)" if before else r"\A"
    if not (end := _literal(after.rstrip()[:_SHORT])):
        return rf"{start}(?s:.+)" if before else None
    return rf"{start}(?:(?!{end}).*\n)+(?={end})"


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d]+", text)


def _literal(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and dashes as they are, for people to read."""
    return _SPECIAL.sub(r"\\\g<0>", text)
