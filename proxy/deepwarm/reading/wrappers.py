"""Separate an agent's wrappers from a person's words. A tag not listed here counts as words."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from deepwarm.prompt import INSTRUCTING, Message

_NAME = r"""
    [\w-]+reminders? | env(?:ironment)?(?:[-_]\w+)? | system[-_](?:info|context|notice|warning)\w*
    | (?:runtime|session|editor|ide|workspace|project|repo|turn)[-_](?:context|info|state|layout)
    | current[-_](?:date|time|datetime) | git[-_]?status | todo[-_]?(?:list|state)
    | user[-_]info | additional[-_]data | info-msg
"""
_OPENING = re.compile(rf"<({_NAME})(?:\s[^<>\n]{{0,200}})?>", re.I | re.X)
_CLOSING = re.compile(r"</([\w-]++)>")


class Parts(NamedTuple):
    words: str
    blocks: tuple[str, ...]


def split(message: Message) -> Parts:
    """Split a message into its words and its blocks of context. An instruction is all context."""
    text = message.text
    if message.role in INSTRUCTING:
        return Parts("", (text,))
    words, blocks, done = [], [], 0
    for opening, close, end in _wrappers(text):
        words.append(text[done : opening.start()])
        blocks.append(text[opening.end() : close])
        done = end
    if not blocks:
        return Parts(text, ())
    words.append(text[done:])
    return Parts("\n".join(filter(None, map(str.strip, words))), tuple(blocks))


def same_frames(old: Message, new: Message) -> bool:
    """Tell whether the blocks that stay have the same tags, and the same places among the words."""
    before, after = _framed(old), _framed(new)
    staying = {block for block, _ in before} & {block for block, _ in after}
    unchanged = [sorted(pair for pair in side if pair[0] in staying) for side in (before, after)]
    were, are = (Counter(frame for _, frame in side) for side in (before, after))
    return unchanged[0] == unchanged[1] and (were <= are or are <= were)


def _framed(message: Message) -> list[tuple[str, tuple[str, int]]]:
    """Each block, with its opening tag and the number of words before it."""
    text, found, done, words = message.text, [], 0, 0
    for opening, close, end in _wrappers(text) if message.role not in INSTRUCTING else ():
        words += len(text[done : opening.start()].split())
        found.append((text[opening.end() : close], (opening[0], words)))
        done = end
    return found


def _wrappers(text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Each wrapper's opening tag, and where its closing tag starts and ends."""
    last_closing: dict[str, int] | None = None
    done = position = 0
    while opening := _OPENING.search(text, position):
        name, start, position = opening[1], opening.start(), opening.end()
        if last_closing is not None and last_closing.get(name, -1) < position:
            continue
        if (close := text.find(f"</{name}>", position)) < 0:
            # A search that fails reads all the rest, so this makes sure that no other one fails.
            last_closing = {found[1]: found.start() for found in _CLOSING.finditer(text, position)}
            continue
        end = close + len(name) + 3
        # A tag in the middle of a sentence is only mentioned, and is not a wrapper.
        if start == done or text[start - 1] == "\n" or text[end : end + 1] in ("", "\n"):
            yield opening, close, end
            done = end
        position = end


def same_words(one: Message, other: Message) -> bool:
    """Tell whether two messages differ only in their context."""
    if (one.role, one.call_id, one.media) != (other.role, other.call_id, other.media):
        return False
    if one.text == other.text:
        return True
    first, second = split(one), split(other)
    return bool(first.blocks or second.blocks) and first.words.strip() == second.words.strip()


def is_all_context(message: Message) -> bool:
    if message.role in ("assistant", "tool") or message.media:
        return False
    words, blocks = split(message)
    return bool(blocks) and not words
