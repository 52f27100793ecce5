"""How a request differs from its parent step, in the order that the API renders the two.

The model knows a held message's context from its upstream text and the notes after it. That is
worked out from the slots that are kept, so it is right after any rewind or break.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal

import msgspec

from deepwarm.history.match import Match
from deepwarm.history.step import Offer
from deepwarm.models import Model
from deepwarm.prompt import INSTRUCTING, Message, Prompt, Tool
from deepwarm.reading.drift import Drift, drift
from deepwarm.reading.facts import Outline, outline
from deepwarm.reading.wrappers import same_frames, split

Kind = Literal[
    "model",
    "settings",
    "tools",
    "offers",
    "turn",  # The model's turn came back respelled, or with its reasoning cut.
    "context",  # A message's context moved on, and lost no rule.
    "edit",  # A message's context was reworded, or lost a rule.
    "history",  # A message's words changed. Nothing after it is compared, so it can't be held.
]
SETUP = ("model", "settings", "tools", "offers")  # These are rendered before all messages.
_NEWEST = 3  # A block that has moved is looked for in this many messages with context.
_NEWEST_RESULTS = 8  # A tool result counts as one of them only among this many last messages.


class Difference(msgspec.Struct, frozen=True, eq=False):
    kind: Kind
    slot: int = 0
    old: Message | None = None  # The message as the client first sent it.
    new: Message | None = None  # The message now, or None if it is gone.
    known: tuple[
        str, ...
    ] = ()  # The blocks of its context, as the model knows them from notes too.
    drift: Drift | None = None  # What the model has yet to learn, in a change of context.


@dataclass
class Differences:
    match: Match
    prompt: Prompt
    model: Model
    offers: dict[str, Offer]

    def within(self, kept: int) -> list[Difference]:
        """The differences that have to be held, for the parent's first `kept` slots to be kept."""
        return [*self._setup, *self._messages(kept)] if kept else []

    def end(self) -> list[Difference]:
        """The edit at which the two histories part, if the request is not just a rewind."""
        match = self.match
        return [] if match.unedited else [Difference("history", len(match.current))]

    @cached_property
    def _setup(self) -> list[Difference]:
        parent, prompt = self.match.parent, self.prompt
        same: dict[Kind, bool] = {
            "model": parent.model == self.model.name,
            "settings": parent.client.options.rendered == prompt.options.rendered,
            "tools": same_tools(*(self.model.listed(p.tools) for p in (parent.client, prompt))),
            "offers": parent.state.offers == self.offers,
        }
        return [Difference(kind) for kind, unchanged in same.items() if not unchanged]

    def _messages(self, kept: int) -> Iterator[Difference]:
        match, slots = self.match, self.match.parent.slots
        told: dict[int, tuple[str, ...]] = {}
        for index in match.absent:
            if index < kept:
                told |= slots[index].told or {}
        # The model doesn't see a system prompt that an offer replaces.
        unseen = match.parent.client.lead if any(o.system for o in self.offers.values()) else 0
        for index in sorted({*match.changed, *told}):
            old, new = slots[index].client, match.current[index]
            if old is None or not unseen <= index < kept:
                continue
            if old.role == "assistant":
                yield Difference("turn", index, old, new)
            elif index in told or new is None or new.text != old.text:
                known = told[index] if index in told else split(old).blocks
                newer = partial(self._blocks_after, index)
                found = drift(known, split(new).blocks if new else (), newer, self._new_user_turn)
                # On some models the latest instruction replaces the others, so none may linger.
                if found and old.role in INSTRUCTING and len(found.told) != 1:
                    found = None
                if found and new and not same_frames(old, new):
                    found = None
                # What a tool returned never becomes a note, which has the authority of the user.
                if found and old.role == "tool" and found.news:
                    found = None
                if index in told and found == Drift(told=list(known)):
                    continue  # The notes have said all that there is to say.
                yield Difference("context" if found else "edit", index, old, new, known, found)

    def _blocks_after(self, slot: int) -> list[Outline]:
        after = self.match.start_of(slot + 1)
        return [block for index, block in self._newest_blocks if index >= after]

    @cached_property
    def _new_user_turn(self) -> bool:
        tail = self.prompt.messages[self.match.consumed :]
        return any(message.role == "user" and split(message).words for message in tail)

    @cached_property
    def _newest_blocks(self) -> list[tuple[int, Outline]]:
        """The blocks of the newest messages that have any, each with its message's index."""
        recent, lead = len(self.prompt.messages) - _NEWEST_RESULTS, self.prompt.lead
        candidates = (
            (index, split(message).blocks)
            for index, message in self.prompt.newest_first()
            if message.role != "assistant" and index >= (recent if message.role == "tool" else 0)
        )
        newest = islice(((at, found) for at, found in candidates if found and at >= lead), _NEWEST)
        return [(index, outline(block)) for index, blocks in newest for block in blocks]


def same_tools(old: Sequence[Tool], new: Sequence[Tool]) -> bool:
    """Whether two lists have the same tools, in any order."""
    before, after = ({(tool.definition, tool.deferred) for tool in tools} for tools in (old, new))
    return before == after or (
        {(_meaning(definition), deferred) for definition, deferred in before - after}
        == {(_meaning(definition), deferred) for definition, deferred in after - before}
    )


def _meaning(definition: str) -> bytes:
    """A definition without its key order, but for that of properties, which steers the model."""

    def ordered(value: Any, keep_order: bool = False) -> Any:
        if isinstance(value, list):
            return [ordered(item) for item in value]
        if not isinstance(value, dict):
            return value
        keys = value if keep_order else sorted(value)
        return {key: ordered(value[key], not keep_order and key == "properties") for key in keys}

    return msgspec.json.encode(ordered(msgspec.json.decode(definition)))
