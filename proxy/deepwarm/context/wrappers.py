"""Separate an agent's wrappers from a person's words.

Any other tag counts as words, unless the settings mark it as volatile.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from deepwarm.context.marks import Marked
from deepwarm.prompt import INSTRUCTING, Message

_NAME = r"""
    [\w-]+reminders? | env(?:ironment)?(?:[-_]\w+)? | system[-_](?:info|context|notice|warning)\w*
    | (?:runtime|session|editor|ide|workspace|project|repo|turn)[-_](?:context|info|state|layout)
    | current[-_](?:date|time|datetime) | git[-_]?status | todo[-_]?(?:list|state)
    | user[-_]info | additional[-_]data | info-msg
"""
_OPENING = re.compile(rf"<({_NAME})(?:\s[^<>\n]{{0,200}})?>", re.I | re.X)
_AGENTS_OWN = re.compile(r"reminder|(?:session|runtime|turn|todo)[-_]?(?:state|context)", re.I)
_CLOSING = re.compile(r"</([\w-]++)>")
_NOTHING = Marked()


class _Wrapper(NamedTuple):
    start: int
    tag: str  # This opens it. Marked text has none, because its tags are part of its block.
    block: str
    end: int


class Parts(NamedTuple):
    words: str
    blocks: tuple[str, ...]


def split(message: Message, volatile: Marked = _NOTHING) -> Parts:
    """Split a message into its words and its blocks of context. An instruction is all context."""
    text = message.text
    if message.role in INSTRUCTING:
        return Parts("", (text,))
    if not (volatile or _OPENING.search(text)):
        return Parts(text, ())
    words, blocks, done = [], [], 0
    for start, _, block, end in _wrappers(text, volatile):
        words.append(text[done:start])
        blocks.append(block)
        done = end
    if not blocks:
        return Parts(text, ())
    words.append(text[done:])
    return Parts("\n".join(filter(None, map(str.strip, words))), tuple(blocks))


def same_frames(old: Message, new: Message, volatile: Marked = _NOTHING) -> bool:
    """Tell whether the blocks that stay have the same tags, and the same places among the words."""
    before, after = _framed(old, volatile), _framed(new, volatile)
    staying = {block for block, _ in before} & {block for block, _ in after}
    unchanged = [sorted(pair for pair in side if pair[0] in staying) for side in (before, after)]
    were, are = (Counter(frame for _, frame in side) for side in (before, after))
    return unchanged[0] == unchanged[1] and (were <= are or are <= were)


def _framed(message: Message, volatile: Marked) -> list[tuple[str, tuple[str, int]]]:
    """Each block, with its opening tag and the number of words before it."""
    text, found, done, words = message.text, [], 0, 0
    for start, tag, block, end in (
        _wrappers(text, volatile) if message.role not in INSTRUCTING else ()
    ):
        words += len(text[done:start].split())
        found.append((block, (tag, words)))
        done = end
    return found


def is_the_agents_own(block: str, message: Message) -> bool:
    """Whether a block of a message's context is surely the agent's. A person may type an `<env>`.

    A block that a note has changed is no longer in the message, and could be any of those there.
    """
    tagged = list(_tagged(message.text))
    meant = [found for found in tagged if found.block == block] or tagged
    return all(_AGENTS_OWN.search(found.tag) for found in meant)


def _wrappers(text: str, volatile: Marked) -> Iterator[_Wrapper]:
    marked = [_Wrapper(start, "", text[start:end], end) for start, end in volatile.spans(text)]
    done = 0
    for wrapper in sorted([*marked, *_tagged(text)]):
        if wrapper.start >= done:
            yield wrapper
            done = wrapper.end


def _tagged(text: str) -> Iterator[_Wrapper]:
    last_closing: dict[str, int] | None = None
    done = position = 0
    while opening := _OPENING.search(text, position):
        name, start, position = opening[1], opening.start(), opening.end()
        if last_closing is not None and last_closing.get(name, -1) < position:
            continue
        if (close := text.find(f"</{name}>", position)) < 0:
            # A failed search scans the whole text, so the closing tags are indexed once.
            last_closing = {found[1]: found.start() for found in _CLOSING.finditer(text, position)}
            continue
        end = close + len(name) + 3
        # A tag in the middle of a sentence is only mentioned, and is not a wrapper.
        if start == done or text[start - 1] == "\n" or text[end : end + 1] in ("", "\n"):
            yield _Wrapper(start, opening[0], text[position:close], end)
            done = end
        position = end


def same_words(one: Message, other: Message, volatile: Marked = _NOTHING) -> bool:
    """Tell whether two messages differ only in their context."""
    if (one.role, one.call_id, one.media) != (other.role, other.call_id, other.media):
        return False
    if one.text == other.text:
        return True
    first, second = split(one, volatile), split(other, volatile)
    return bool(first.blocks or second.blocks) and first.words.strip() == second.words.strip()


def is_all_context(message: Message, volatile: Marked = _NOTHING) -> bool:
    if message.role in ("assistant", "tool") or message.media:
        return False
    words, blocks = split(message, volatile)
    return bool(blocks) and not words


def words(message: Message) -> str:
    return split(message).words.strip()
