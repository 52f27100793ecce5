"""Rebuild a file's latest text from the conversation: take its reads, and apply later changes.

Two checks protect the real file if this text is wrong: the model's hashes must match it, and the
agent's editor must then find it.
"""

import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from deepwarm.features.hashlines import reads
from deepwarm.prompt import Message
from deepwarm.reading.calls import arguments_of, pair_calls
from deepwarm.reading.failures import changed_a_file
from deepwarm.settings import Vocabulary

UNKNOWN = "\0"  # This stands for one unread line or, at the end, for any number of them.


class Known(NamedTuple):
    lines: list[str]
    as_read: list[str]  # These are the lines at the last read, without later changes.


def known_text(path: str, history: Sequence[Message], words: Vocabulary) -> Known:
    lines = as_read = [UNKNOWN]
    for call, result, _ in pair_calls(history).values():
        arguments = arguments_of(call)
        named = arguments.get(words.path)
        if not isinstance(named, str) or posixpath.normpath(named) != posixpath.normpath(path):
            continue
        if read := reads.parse(call, result, words):
            lines = as_read = _overlaid(lines, read, words)
        elif call.name == words.write and changed_a_file(call, result):
            text = arguments.get(words.content)
            lines = text.split("\n") if isinstance(text, str) else [UNKNOWN]
        elif call.name == words.edit and changed_a_file(call, result):
            changes = arguments.get(words.edits) if words.edits else None
            for change in changes if isinstance(changes, list) else [arguments]:
                lines = _changed(lines, change, words)
    return Known(lines, as_read)


def _overlaid(lines: list[str], read: reads.Read, words: Vocabulary) -> list[str]:
    new = [UNKNOWN if reads.is_clipped(line, words) else line for line in read.lines]
    start, end = read.first - 1, read.first - 1 + len(new)
    pairs = zip(lines[start:end], new, strict=False)
    if any(old != now and UNKNOWN not in (old, now) for old, now in pairs):
        lines = [UNKNOWN]  # The file has changed, so the other lines may have changed too.
    rest = (lines[end:] or [UNKNOWN]) if read.partial else []
    return [*lines[:start], *[UNKNOWN] * (start - len(lines)), *new, *rest]


def _changed(lines: list[str], change: Any, words: Vocabulary) -> list[str]:
    old, new = (change.get(k) if isinstance(change, dict) else None for k in (words.old, words.new))
    if not (old and isinstance(old, str) and isinstance(new, str)):
        return [UNKNOWN]
    text = "\n".join(lines)
    if "\r\n" in text and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    # If the text occurs several times and the edit succeeded, then it replaced all of them.
    return text.replace(old, new).split("\n") if old in text else [UNKNOWN]
