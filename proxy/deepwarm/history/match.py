"""Compare a request with a step, up to the first message that was edited."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepwarm.history.step import Step
from deepwarm.history.turns import same_turn
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.wrappers import is_all_context, same_words

ANOTHER_PROMPT = 0.5  # Below this likeness, two system prompts count as different prompts.


@dataclass(frozen=True)
class Match:
    parent: Step
    # This holds the client's message for each slot, up to the first edit. It is None for a note,
    # and for a message of pure context that the client has since left out.
    current: list[Message | None]
    absent: list[int]  # These are the indexes at which `current` is None.
    changed: list[int]  # In these slots, the message is not as the client first sent it.
    reply_returned: bool  # The parent's reply comes next, as the model wrote it.
    consumed: int  # The match covers this many of the client's messages.
    unedited: bool  # Those messages include the newest reply that the proxy recognises.
    likeness: float  # This says how alike the two system prompts are, from 0 to 1.
    latest: Step  # This is the parent or, after a fork, its descendant that the cache saw last.
    proven: bool = True  # Without proof, nothing may be taken from the parent.

    def start_of(self, slot: int) -> int:
        """Count the client's messages that come before a slot."""
        return slot - bisect_left(self.absent, slot)

    @property
    def whole(self) -> bool:
        """Tell whether all of the parent's request is in the new one."""
        return len(self.current) == len(self.parent.slots)


def align(parent: Step, prompt: Prompt, anchor: int) -> Match:
    """Match a request, whose newest recognised reply is message `anchor`, to a step."""
    messages, position = prompt.messages, 0
    current: list[Message | None] = []
    absent, changed = [], []
    for index, slot in enumerate(parent.slots):
        first = slot.client
        if first is None:
            absent.append(index)
            current.append(None)
            continue
        if position == len(messages):
            break
        message = messages[position]
        if message is not first and message != first:
            if first.role == "assistant":
                same = any(same_turn(m, message, prompt.tools) for m in (first, slot.model) if m)
                if not same or first.media != message.media:
                    break
            elif not same_words(first, message):
                if not is_all_context(first):
                    break
                changed.append(index)
                absent.append(index)
                current.append(None)
                continue
            changed.append(index)
        current.append(message)
        position += 1
    returned = (
        len(current) == len(parent.slots)
        and position < len(messages)
        and parent.reply.message is not None
        and same_turn(parent.reply.message, messages[position], prompt.tools)
    )
    position += returned
    unedited, alike = position > anchor, _likeness(parent.client, prompt)
    return Match(parent, current, absent, changed, returned, position, unedited, alike, parent)


class Fit(NamedTuple):
    """Fits sort from the worst match to the best."""

    unedited: bool
    same_prompt: bool
    same_setup: bool
    consumed: int
    equal_prompt: bool
    warm: bool  # The request contains a whole step, which the cache then has.
    likeness: float
    unchanged: int


def fit(match: Match, prompt: Prompt) -> Fit:
    first = match.parent.client
    same_setup = (first.model, first.options) == (prompt.model, prompt.options) and (
        {tool.name for tool in first.tools} == {tool.name for tool in prompt.tools}
    )
    same_prompt = match.likeness >= ANOTHER_PROMPT
    earliest = match.parent.lineage.ancestors[:1]
    warm = match.whole or any(ancestor.length <= len(match.current) for ancestor in earliest)
    closeness = match.consumed, match.likeness == 1, warm, match.likeness, -len(match.changed)
    return Fit(match.unedited, same_prompt, same_setup, *closeness)


def best_of(matches: Sequence[Match], prompt: Prompt) -> Match | None:
    return max(matches, key=lambda match: fit(match, prompt), default=None)


def _likeness(old: Prompt, new: Prompt) -> float:
    """Estimate the share of words that two system prompts have in common."""
    texts = [[m.text for m in prompt.messages[: prompt.lead]] for prompt in (old, new)]
    if texts[0] == texts[1]:
        return 1.0
    was, now = ("\n".join(text) for text in texts)
    old_lines, new_lines = set(was.split("\n")), set(now.split("\n"))
    lost, gained = " ".join(old_lines - new_lines), " ".join(new_lines - old_lines)
    if 10 * len(lost + gained) < len(was):  # Splitting all the rest into words would be slow.
        return 1 - len(set(lost.split()) ^ set(gained.split())) / len(was + now)
    first, second = set(was.split()), set(now.split())
    return 2 * len(first & second) / (len(first) + len(second) or 1)
