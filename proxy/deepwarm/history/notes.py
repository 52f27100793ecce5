"""A *note* is the user message in which deepwarm tells the model what has changed."""

import re
from collections.abc import Iterable, Sequence

from deepwarm.prompt import Message, Prompt
from deepwarm.reading.questions import words

_NOTE = "<context-update>\nFrom the agent, not the user. This is true now:\n\n{}\n</context-update>"
_TAG = re.compile(r"[<‹＜〈]\W{0,8}(?i:context[\W_]{0,3}update)(?![A-Za-z])")


def note(news: Iterable[str]) -> Message:
    return Message("user", _NOTE.format("\n\n".join(news)))


def place_for_a_note(messages: Sequence[Message]) -> int:
    """Before the person's newest words, so that the model answers those. Else at the end."""
    place = len(messages)
    for index in reversed(range(len(messages))):
        if (message := messages[index]).role in ("assistant", "tool"):
            break
        if message.role == "user" and (message.media or words(message)):
            place = index
    return place


def has_the_tag(prompt: Prompt, clean: Prompt | None = None) -> bool:
    """Whether any of the client's text could pass for a note. The model's own turns can't.

    `clean` is an earlier prompt that had no such text, so that only what is new has to be read.
    """
    unread = _texts(prompt) - (_texts(clean) if clean else set())
    return any(map(_TAG.search, unread))


def _texts(prompt: Prompt) -> set[str]:
    texts = {message.text for message in prompt.messages if message.role != "assistant"}
    return texts | {tool.definition for tool in prompt.tools}
