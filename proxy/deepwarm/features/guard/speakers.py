"""Tell a person's words from the agent's own. In doubt, a person spoke."""

import re

from deepwarm.prompt import Message
from deepwarm.reading.wrappers import split
from deepwarm.settings import Guard

# Agents send these reminders as user messages, outside any wrapper.
_REMINDER = re.compile(
    r"\s*(?:tool call error(?:[:\n]|\Z)|\[(?:system|loop guard)\]|repeated tool calls? detected"
    r"|you are repeating the (?:exact )?same tool call|(?:potential )?loop detected"
    r"|current runtime context\.|(?:\[error\] )?you did not use a tool in your \w+ response"
    r"|your (?:last|previous) response did not \w+ (?:an? |any )?(?:tool|function) call)",
    re.I,
)
# A program that rejects an answer quotes it, or says which form it expected.
_COMPLAINT = re.compile(
    r"\[loop guard\]|\bvalidation (?:\w+:|errors?|failed)|\b(?:invalid|valid) (?:json|format)"
    r"|\b(?:parsing|parse|format) error|\b(?:could not|failed to) parse|\A\W{0,3}error\b"
    r"|\b(?:must|please) (?:\w+ ){1,6}(?:tool|function) call|\byour (?:response|output|reply)\b",
    re.I,
)
_SEARCHED = 1000


def may_be_a_person(message: Message, settings: Guard) -> bool:
    if message.role != "user":
        return False
    words = split(message).words
    if not words.strip():
        return bool(message.media)
    patterns = settings.reminder_patterns
    return not (_REMINDER.match(words) or any(pattern.search(words) for pattern in patterns))


def sounds_automatic(message: Message) -> bool:
    """This is only a hint. It never keeps a message from the model."""
    return bool(_COMPLAINT.search(split(message).words, 0, _SEARCHED))
