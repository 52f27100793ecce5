"""What is remembered of one request. Any prefix of a step's slots is a true earlier state."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.prompt import Message, Prompt, Reply, Tool, Usage

# Where a slot's index is expected, these stand for the list of tools, and for the texts that the
# client has put among the kept slots.
TOOLS, EXTRA = -1, -2
SUMMARY_TOKENS = 2000  # A summary is expected to take this many tokens, with its reasoning.
Memory = dict[str, Any]  # What features remember, by their names. It is always safe to lose.


class Slot(Struct, frozen=True):
    client: Message | None  # None marks a note.
    upstream: tuple[Message, ...]
    model: Message | None = None  # An assistant turn as the model wrote it, if that is known.
    # In a note: the blocks of context that the model knows after it, by the held slot's index.
    # Under `TOOLS`, it has the toolset that the model knows. Under `EXTRA`, it has each text that
    # it quotes, after the index of that text's slot and a space.
    told: dict[int, tuple[str, ...]] | None = None
    memory: Memory = {}
    needs: int = 0  # If the first slot points to a later note, this many must be kept with it.

    @property
    def role(self) -> str | None:
        return self.client.role if self.client else None

    @property
    def shortened(self) -> bool:
        """Whether less text went upstream than the client sent."""
        client, upstream = self.client, self.upstream
        return bool(client and upstream and len(upstream[0].text) < len(client.text))


class Summary(Struct, frozen=True):
    """Stands for the first assistant turns and their results. Their slots stay as they are."""

    text: str  # Without text, as in a dry run, it hides nothing.
    turns: int
    kept: tuple[int, ...]  # These turns among the first are not hidden.
    removed_tokens: int
    turns_seen: int  # The summary was written from this many turns, and may quote any of them.

    def span(self, slots: Sequence[Slot]) -> tuple[set[int], int] | None:
        """The indexes of the slots that the summary replaces, and the index at which it stands."""
        hidden: set[int] = set()
        turn = -1
        for index, slot in enumerate(slots if self.text else ()):
            turn += slot.role == "assistant"
            if turn == self.turns:
                return hidden, index
            if slot.role in ("assistant", "tool") and turn not in self.kept:
                hidden.add(index)
        return None


def hidden_by(summary: Summary | None, slots: Sequence[Slot]) -> set[int]:
    span = summary.span(slots) if summary else None
    return span[0] if span else set()


def assemble(slots: Sequence[Slot], summary: Summary | None) -> tuple[Message, ...]:
    """The messages that these slots send upstream."""
    parts = list(map(attrgetter("upstream"), slots))
    if summary and (span := summary.span(slots)):
        hidden, place = span
        parts = [() if index in hidden else part for index, part in enumerate(parts)]
        parts.insert(place, (Message("user", summary.text),))
    return tuple(chain.from_iterable(parts))


class Offer(Struct, frozen=True):
    """Says that a feature shows the model tools of its own. Another offer is another prefix."""

    system: str = ""  # This replaces the client's system prompt.
    exclusive: bool = False  # Its tools replace the client's, and those of all other offers.
    labels_lines: bool = False  # It labels the lines of results, so no result may go as a diff.


class FeatureState(Struct, frozen=True):
    """What the features leave for the next request."""

    offers: dict[str, Offer] = {}
    summary: Summary | None = None
    memory: Memory = {}
    refused: frozenset[str] = frozenset()  # Upstream refused a request that these had changed.
    # While the tools are held, this is the toolset that the client had when they were first sent.
    held_tools: tuple[str, ...] | None = None

    @property
    def real_summary(self) -> Summary | None:
        """The summary, unless it is only that of a dry run."""
        return self.summary if self.summary and self.summary.text else None


def as_sent(
    client: Prompt, slots: Sequence[Slot], tools: tuple[Tool, ...], state: FeatureState
) -> Prompt:
    """The prompt that goes upstream in place of the client's."""
    options = client.options if state.held_tools is None else client.options.allowing_calls
    return replace(client, messages=assemble(slots, state.summary), tools=tools, options=options)


class Ancestor(Struct, frozen=True):
    """An earlier step that a later one contains whole. `Step.rewound` rebuilds it from these."""

    id: str
    length: int  # The earlier step had this many slots. Its reply is in the next slot.
    input_tokens: int
    state: FeatureState


class Membership(Struct, frozen=True, array_like=True):
    """The session that a step belongs to. Several trees of steps can be one session."""

    session: str
    agent: str = ""  # This is a hash of how the session's own system prompt begins.
    aside_since: float | None = None  # The step is, or goes on from, a side request of this time.
    steps_aside: int = 0


class Lineage(Struct, frozen=True):
    tree: str
    scope: str  # A hash of the API key and the dialect.
    membership: Membership
    parent: str | None = None
    kept: int = 0  # The step begins with this many of its parent's slots.
    extends: bool = False  # It has all of its parent, reply included, and takes its place.
    ancestors: tuple[Ancestor, ...] = ()  # The oldest comes first.
    has_key: bool = False  # The API key is in the conversation, so it may not go to disk.


class Step(Struct, frozen=True, eq=False):
    """A change to its parent: the kept slots are the parent's objects, and only the tail is new."""

    id: str
    lineage: Lineage
    at: float
    model: str  # The id that it was billed under.
    client: Prompt
    upstream: Prompt
    slots: tuple[Slot, ...]
    reply: Reply
    state: FeatureState = FeatureState()

    @property
    def input_tokens(self) -> int:
        """The size of the upstream prompt, or 0 if that is unknown."""
        return self.reply.usage.input if self.reply.usage else 0

    def rewound(self, length: int) -> "Step | None":
        """The last ancestor with at most `length` slots. Its client prompt is still this step's."""
        ancestors = self.lineage.ancestors
        if not (count := bisect_right(ancestors, length, key=lambda ancestor: ancestor.length)):
            return None
        ancestor = ancestors[count - 1]
        slots = self.slots[: ancestor.length]
        return replace(
            self,
            id=ancestor.id,
            lineage=replace(self.lineage, ancestors=ancestors[: count - 1]),
            upstream=replace(self.upstream, messages=assemble(slots, ancestor.state.summary)),
            slots=slots,
            reply=Reply(self.slots[ancestor.length].model, Usage(0, ancestor.input_tokens, 0)),
            state=replace(ancestor.state, held_tools=self.state.held_tools),
        )
