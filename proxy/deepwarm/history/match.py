"""A *match* says which of a request's messages belongs to which slot of a step.

For example, the step's slots are a system prompt, a question, a note, a call and its result. The
request has that system prompt with a new date, the same three messages, and then the step's reply.
`current` then has five items, with None for the note. `absent` is [2], `changed` is [0], and
`consumed` is 5, since it counts the reply.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.context.datelines import Dateline
from deepwarm.context.marks import Marks
from deepwarm.history.step import Step
from deepwarm.prompt import Message, Prompt
from deepwarm.text.compare import common_length

ANOTHER_PROMPT = 0.5  # Below this likeness, two system prompts count as different prompts.
_LIKENESS_CHARACTERS = 300_000  # Two system prompts are judged by this much of their starts.
Trim = Literal["window", "cleared"]  # An agent shortens its history in these ways.


class Match(Struct, frozen=True):
    parent: Step
    # This holds the client's message for each slot, up to the first edit. It is None for a note,
    # for a message of pure context that the client has since left out, and for a dropped turn.
    current: list[Message | None]
    absent: list[int]  # These are the indexes at which `current` is None.
    changed: list[int]  # In these slots, the message is not as the client first sent it.
    reply_returned: bool  # The parent's reply comes next, as the model wrote it.
    consumed: int  # The match covers this many of the client's messages.
    unedited: bool  # Those messages include the newest reply that the proxy recognises.
    likeness: float  # This says how alike the two system prompts are, from 0 to 1.
    latest: Step  # This is the parent or, after a fork, its descendant that the cache saw last.
    trims: dict[int, Trim]  # These slots have lost their text. A window is listed by its first.
    datelines: dict[int, Dateline]  # In these slots, only a dateline and the context differ.
    dropped: range  # These slots have slid out of the client's window.
    floating: dict[int, str]  # These slots have lost or gained a floating text, or were one.
    # These messages have no slot. Each follows the slot of its key, or is a first system message.
    extra: dict[int, tuple[Message, ...]]
    marks: Marks
    proven: bool = True  # Without proof, nothing may be taken from the parent.
    retracted: frozenset[int] = frozenset()  # A later step has redacted or edited these slots.

    def start_of(self, slot: int) -> int:
        """Count the client's messages that come before a slot."""
        extra = sum(len(messages) for at, messages in self.extra.items() if at < slot)
        return slot - bisect_left(self.absent, slot) + extra

    @property
    def whole(self) -> bool:
        """Tell whether all of the parent's request is in the new one."""
        return len(self.current) == len(self.parent.slots)

    def cached_with(self, kept: int) -> int:
        """Count the client's messages that surely hit, since they make up a whole earlier step."""
        lengths = [*(one.length for one in self.parent.lineage.ancestors), len(self.parent.slots)]
        return self.start_of(max((length for length in lengths if length <= kept), default=0))

    @property
    def intact(self) -> int:
        """Count the slots before the first that has lost its words, or was edited."""
        return min(self.trims, default=len(self.current))

    def before(self, position: int) -> "Match":
        """The same match, as if the client had gone back to before one of its messages.

        A note at that place was written for another try, which may have been another person's.
        """
        present = (at for at, message in enumerate(self.current) if message)
        end = next((at for at in present if self.start_of(at) >= position), len(self.current))
        while end and self.parent.slots[end - 1].client is None:
            end -= 1
        return replace(
            self,
            current=self.current[:end],
            absent=[at for at in self.absent if at < end],
            changed=[at for at in self.changed if at < end],
            consumed=self.start_of(end),
        )


class Fit(NamedTuple):
    """Fits sort from the worst match to the best."""

    unedited: bool
    same_prompt: bool
    same_setup: bool
    before_the_edit: int
    is_main: bool  # A side request with a new prompt continues the work, and no other side request.
    equal_prompt: bool
    warm: bool  # The request contains a whole step, which the cache then has.
    likeness: float
    consumed: int  # This comes late, as a sibling may have been asked the same next question.
    unchanged: int


def fit(match: Match, prompt: Prompt) -> Fit:
    first = match.parent.client
    same_setup = (first.model, first.options) == (prompt.model, prompt.options) and (
        {tool.name for tool in first.tools} == {tool.name for tool in prompt.tools}
    )
    same_prompt = match.likeness >= ANOTHER_PROMPT
    earliest = match.parent.lineage.ancestors[:1]
    warm = match.whole or any(ancestor.length <= len(match.current) for ancestor in earliest)
    is_main = same_prompt or match.parent.lineage.membership.aside_since is None
    before_the_edit = 0 if match.unedited else match.consumed
    closeness = match.likeness == 1, warm, match.likeness, match.consumed, -len(match.changed)
    return Fit(match.unedited, same_prompt, same_setup, before_the_edit, is_main, *closeness)


def best_of(matches: Sequence[Match], prompt: Prompt) -> Match | None:
    if len(matches) == 1:
        return matches[0]
    return max(matches, key=lambda match: fit(match, prompt), default=None)


def likeness(old: Prompt, new: Prompt) -> float:
    """Estimate the share of words that two system prompts have in common."""
    texts = [[m.text for m in prompt.messages[: prompt.lead]] for prompt in (old, new)]
    if texts[0] == texts[1]:
        return 1.0
    was, now = ("\n".join(text)[:_LIKENESS_CHARACTERS] for text in texts)
    start = was.rfind("\n", 0, common_length(was, now)) + 1
    old_lines, new_lines = set(was[start:].split("\n")), set(now[start:].split("\n"))
    lost, gained = " ".join(old_lines - new_lines), " ".join(new_lines - old_lines)
    if 10 * len(lost + gained) < len(was):  # Splitting all the rest into words would be slow.
        return 1 - len(set(lost.split()) ^ set(gained.split())) / len(was + now)
    first, second = set(was.split()), set(now.split())
    return 2 * len(first & second) / (len(first) + len(second) or 1)
