"""A request on its way upstream: the kept slots of its parent, then a tail that may be edited."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Self

from msgspec import Struct, json, structs

from deepwarm.context.notes import place_for_a_note
from deepwarm.dialects.wire import Json
from deepwarm.history.difference import WITHDRAWING, Difference
from deepwarm.history.lessons import Key
from deepwarm.history.step import FeatureState, Slot, as_sent
from deepwarm.ledger.breaks import Expected
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.translator import Translator
from deepwarm.prompt import Message, Prompt, Tool
from deepwarm.providers.models import Model
from deepwarm.text.compare import differing
from deepwarm.tools.calls import Pair, pair_calls
from deepwarm.tools.toolsets import ToolChange


class Held(NamedTuple):
    feature: str
    difference: Difference
    news: Sequence[str]


class FieldEdit(NamedTuple):
    """A change to fields of the request that are no part of its prompt."""

    description: str
    apply: Callable[[Json], Json]


class Editable(NamedTuple):
    """All that a rewrite can change."""

    tail: tuple[Slot, ...]
    tools: tuple[Tool, ...]
    malformed: bool
    field_edits: tuple[FieldEdit, ...]


class Rewrite(NamedTuple):
    feature: str
    before: Editable
    after: Editable


class Holds(NamedTuple):
    kept: int = 0  # This many of the parent's slots go upstream as they did before.
    unedited: int = 0  # This many come before the first deliberate change.
    note: Slot | None = None  # It stands before the person's newest words.
    features: tuple[str, ...] = ()
    unclaimed: tuple[Difference, ...] = ()  # The first of these is the break.
    found: tuple[Difference, ...] = ()  # These are all the differences, before any was released.
    claims: tuple[Held, ...] = ()
    tools: tuple[Tool, ...] | None = None  # These go upstream in place of the client's.
    closing: Slot | None = None  # This note loads tools, which the API takes after the user's turn.
    released_because: str = ""  # This is the break's cause, if deepwarm let go of a hold by itself.

    @property
    def intact(self) -> int:
        """How many slots are unedited if nothing is held."""
        return min([self.unedited, *(d.slot for d in self.found if d.kind in WITHDRAWING)])

    @property
    def tool_change(self) -> ToolChange | None:
        """The change of tools that is being held."""
        return next(filter(None, (claim.difference.tools for claim in self.claims)), None)


class Draft(Struct, dict=True):
    request: Request
    client: Prompt
    model: Model
    state: FeatureState
    holds: Holds
    tools: tuple[Tool, ...]
    malformed: bool  # Whether the request, apart from its messages, is still to be mended.
    tail: list[Slot] = []  # One for each of the client's last messages.
    applied: tuple[str, ...] = ()  # The features that have changed this request.
    rewrites: tuple[Rewrite, ...] = ()
    # A dry run waits for the reply, and then sees the request as it stood at its turn.
    dry_runs: tuple[tuple[str, Editable], ...] = ()
    failed: frozenset[str] = frozenset()  # These raised in a hook that changes nothing.
    warned_by: str | None = None
    translator: Translator | None = None
    field_edits: tuple[FieldEdit, ...] = ()
    expected: Expected | None = None  # A feature has broken the prefix on purpose.
    lessons: tuple[tuple[Key, bytes], ...] = ()
    scratch: dict[str, Any] = {}  # For this request only, by feature.

    @classmethod
    def of(cls, request: Request) -> Self:
        """A draft that keeps nothing of its parent. Its tail has yet to be opened."""
        assert request.prompt and request.model
        prompt, match = request.prompt, request.match
        state = FeatureState(memory=request.inherited.memory, refused=request.refused)
        holds = Holds(unedited=match.intact if match and match.proven else 0)
        return cls(request, prompt, request.model, state, holds, prompt.tools, prompt.malformed)

    def copy(self) -> Self:
        return structs.replace(self, tail=list(self.tail), scratch=dict(self.scratch))

    def editable(self) -> Editable:
        return Editable(tuple(self.tail), self.tools, self.malformed, self.field_edits)

    def open_tail(self) -> Self:
        """Make a slot for each message past the kept ones.

        A turn's slot gets what the model really wrote, unless an earlier message has lost text.
        """
        match, left = self.request.match, self.request.left
        start = match.start_of(self.holds.kept) if match else 0
        written = (left.turns if left else {}) | self.written_turns(self.holds.kept)
        # An unchanged message reuses the parent's object, so that memory has only one copy.
        known = {at: slot.client for at, slot in self._unedited_slots(self.holds.kept)}
        self.tail = []
        for at, now in enumerate(self.client.messages[start:], start):
            now = was if (was := known.get(at)) and was.is_spelled_like(now) else now
            self.tail.append(Slot(now, (now,), written.get(at)))
        return self

    def written_turns(self, first_slot: int = 0) -> dict[int, Message]:
        """The turns that may be restored as the model wrote them, by the client's indexes.

        An app may serve one cached answer to many people. So past a break in the context, a turn
        keeps its recorded reasoning only if the id of a call proves whose turn it is.
        """
        match, (kept, unedited, *_) = self.request.match, self.holds
        if not match or match.parent.client.options.user_id != self.client.options.user_id:
            return {}
        turns = {at: slot.model for at, slot in self._unedited_slots(first_slot) if slot.model}
        reply = match.parent.reply.message
        if reply and match.reply_returned and unedited == len(match.parent.slots):
            turns[match.consumed - 1] = reply
        if any(difference.kind in ("context", "tools") for difference in self.holds.unclaimed):
            for at, turn in turns.items():
                if at >= match.start_of(kept) and not turn.calls:
                    turns[at] = turn.but(reasoning=self.client.messages[at].reasoning)
        return turns

    def _unedited_slots(self, first: int) -> Iterator[tuple[int, Slot]]:
        """The parent's slots up to the first edit, each with the index of its message now."""
        if match := self.request.match:
            for index in range(first, self.holds.unedited):
                at, now = match.start_of(index), match.current[index]
                if now and now is self.client.messages[at]:
                    yield at, match.parent.slots[index]

    @property
    def is_a_retry(self) -> bool:
        match = self.request.match
        return match is not None and match.parent.client == self.request.as_received

    @property
    def kept(self) -> tuple[Slot, ...]:
        return self.request.match.parent.slots[: self.holds.kept] if self.request.match else ()

    @property
    def slots(self) -> tuple[Slot, ...]:
        tail = list(self.tail)
        if self.holds.note:
            tail.insert(
                max(place_for_a_note(self.client.messages) - self.start, 0), self.holds.note
            )
        return (*self.kept, *tail, *filter(None, [self.holds.closing]))

    @property
    def start(self) -> int:
        """Where the tail begins in the client's messages."""
        return len(self.client.messages) - len(self.tail)

    @cached_property
    def pairs(self) -> dict[int, Pair]:
        """The client's results in the tail with their calls, which are always in the tail too."""
        return pair_calls(self.client.messages[self.start :])

    def upstream(self) -> Prompt:
        """The prompt as it now stands."""
        slots, match = list(self.slots), self.request.match
        # An untouched message goes in today's spelling, with whatever fields it has gained.
        current = match.current[: self.holds.kept] if match else []
        for index in differing(current, map(attrgetter("client"), slots)):
            if (now := current[index]) and slots[index].upstream == (now,):
                slots[index] = Slot(now, (now,))
        prompt = as_sent(self.client, slots, self.tools, self.state)
        return structs.replace(prompt, malformed=self.malformed)

    def send(self, index: int, *messages: Message) -> None:
        """Set what goes upstream for a slot of the tail."""
        self.tail[index] = structs.replace(self.tail[index], upstream=messages)

    def each(self, rewrite: Callable[[int, Message], Message | None]) -> bool:
        """Offer each message of the tail, with its index there, for a replacement."""
        changed = False
        for index, slot in enumerate(self.tail):
            messages = tuple(rewrite(index, message) or message for message in slot.upstream)
            if messages != slot.upstream:
                self.send(index, *messages)
                changed = True
        return changed

    def remember(self, feature: str, value: object, index: int | None = None) -> None:
        """Hang a feature's memory on a slot of the tail or, without an index, on the step."""
        if index is None:
            self.state = structs.replace(self.state, memory=self.state.memory | {feature: value})
        else:
            slot = self.tail[index]
            self.tail[index] = structs.replace(slot, memory=slot.memory | {feature: value})

    def teach(self, feature: str, key: str, value: object) -> None:
        """Leave a lesson for later conversations, if upstream accepts this request."""
        self.lessons += (((self.request.scope, feature, key), json.encode(value)),)
