"""Write the narrowest entry for `rewrites.volatile` that covers what a text has withdrawn.

A pattern marks the whole of each line that it matches. So it spells out the parts of a line that
have not changed, and stops matching as soon as one of those does.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from deepwarm.context.marks import TAG_MARK, Marked
from deepwarm.context.redactions import loses_a_credential
from deepwarm.text.compare import common_ends

_MAX_MARK = 400  # Nobody would check a longer one before pasting it.
_SHORT = 40
_TOKEN = re.compile(r"\w+(?:[.,:/-]\d\w*|-\w+)*|.")
_STATE = re.compile(r"state|memor|scratch", re.I)
_OPENING_TAG = re.compile(r"<([\w:.-]+)(?:\s[^<>]*)?>")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")


def narrowest(text: str, start: int, was: str, now: str) -> str | None:
    """A mark for the lines `was` of a text. It covers other lines only if nothing less will do."""
    start -= text.count("\r\n", 0, start)
    text = text.replace("\r\n", "\n")
    same_start, same_end = common_ends(was, now)
    if inner := element_around(was, same_start, len(was) - same_end):
        return inner
    above, below = text[:start], text[start + len(was) :]
    others = _words(above + below)

    def covers_only_it(mark: str, but_for: Sequence[str] = ()) -> bool:
        left = _words("\n".join(Marked().plus(mark).unmarked_lines(text)))
        is_fit_to_paste = len(mark) <= _MAX_MARK and not loses_a_credential(mark, "")
        return is_fit_to_paste and Counter([*left, *but_for]) == Counter(others)

    pattern, element = _line_pattern(was, now), element_around(text, start, start + len(was))
    fills_its_element = element and covers_only_it(element, but_for=2 * _words(element))
    has_much_else = len((pattern or "").encode(errors="replace")) > _SHORT
    # A pattern for a line of serialised state would fit only this one conversation.
    if element and fills_its_element and has_much_else and _STATE.search(element):
        return element
    if pattern and covers_only_it(pattern):
        return pattern
    if has_much_else:
        return None  # Anything wider would cover the words that have stayed in the line.
    if fills_its_element:
        return element
    between = _between(above, below)
    return between if between and covers_only_it(between) else element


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
    tags = map(TAG_MARK.fullmatch, marks)
    return "|".join(
        rf"<{_literal(tag[1])}[\s>](?s:.*?)</{_literal(tag[1])}>" if tag else mark
        for mark, tag in zip(marks, tags, strict=True)
    )


def _line_pattern(was: str, now: str) -> str | None:
    """The line with `.*` for each run of words that has changed."""
    if not now or "\n" in was + now:
        return None
    if len(was + now) > 4 * _MAX_MARK:
        return _literal(was)  # It is too long to compare, and too long to be suggested.
    old, new = _TOKEN.findall(was), _TOKEN.findall(now)
    runs = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    parts: list[str] = []
    for at, (tag, first, last, _, _) in enumerate(runs):
        text, is_inside = "".join(old[first:last]), 0 < at < len(runs) - 1
        has_stayed = tag == "equal" and (re.search(r"\w", text) or not is_inside)
        if has_stayed or parts[-1:] != [".*"]:
            parts.append(_literal(text) if has_stayed else ".*")
    pattern = "".join(parts)
    return f"^{pattern}$".removesuffix(".*$") if _words(pattern) else None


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
