"""What is remembered of a request. Any prefix of a branch's slots is a true earlier state."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from deepwarm.prompt import Message, Prompt


class Slot(Struct, frozen=True, omit_defaults=True):
    said: Message | None  # None for a note
    sent: tuple[Message, ...]
    wrote: Message | None = None  # the model's own form of this turn, if it was recorded
    # For a note: the blocks of context that the model knows of after it, by the held slot's index.
    tells: dict[int, tuple[str, ...]] | None = None
    # For a repeated read: the tokens that shortening it spares, or would in a dry run.
    spared: int = 0
    duplicate: bool = False

    @property
    def shortened(self) -> bool:
        said = self.said
        return bool(self.spared and said and self.sent and len(self.sent[0].text) < len(said.text))


class Summary(Struct, frozen=True):
    """Stands for the first assistant turns and their results. The slots themselves stay."""

    text: str  # empty in a dry run, where it hides nothing
    turns: int
    kept: tuple[int, ...]  # turns among those that stay, since they hold the plan
    removed_tokens: int
    turns_seen: int  # by the model that wrote it, which may have put any of them into it

    def is_true_of(self, slots: Sequence[Slot]) -> bool:
        turns = sum(1 for slot in slots if slot.said and slot.said.role == "assistant")
        return turns > self.turns_seen

    def span(self, slots: Sequence[Slot]) -> tuple[set[int], int] | None:
        """The slots that it covers, and the one that it goes before; None if these end sooner."""
        covered: set[int] = set()
        turn = -1
        for index, slot in enumerate(slots):
            role = slot.said.role if slot.said else None
            turn += role == "assistant"
            if turn == self.turns:
                return covered, index
            if role in ("assistant", "tool") and turn not in self.kept:
                covered.add(index)
        return None


class Gate(Struct, frozen=True):
    """What the compaction gate remembers of a conversation."""

    failures: int = 0  # in a row
    shrink: float | None = None
    last_at: float | None = None
    rewrites: tuple[tuple[int, int], ...] = ()  # the first and latest compactions: turn, tokens


class Aided(Struct, frozen=True):
    """The aids that a request went upstream with."""

    persona: str = ""  # in place of the client's system prompt
    minimal: bool = False  # with the profile's tools in place of the client's
    hashlines: bool = False


def hidden_by(summary: Summary | None, slots: Sequence[Slot]) -> set[int]:
    span = summary.span(slots) if summary and summary.text else None
    return span[0] if span else set()


def assemble(slots: Sequence[Slot], summary: Summary | None) -> tuple[Message, ...]:
    """The messages that these slots send."""
    parts = [slot.sent for slot in slots]
    if summary and summary.text and (span := summary.span(slots)):
        covered, place = span
        parts = [() if index in covered else part for index, part in enumerate(parts)]
        parts.insert(place, (Message("user", summary.text),))
    return tuple(chain.from_iterable(parts))


class Units(Struct, frozen=True):
    """Where the cache's stored units end, as offsets in characters along a branch."""

    sent: tuple[int, ...] = ()
    direct: tuple[int, ...] = ()  # had the client's own requests gone upstream


class Branch(Struct, frozen=True, eq=False):
    id: str
    conversation: str
    scope: str  # stands for the API key and the dialect
    model: str  # as billed
    said: Prompt
    sent: Prompt
    slots: tuple[Slot, ...]
    reply: Message | None
    at: float
    input_tokens: int | None = None
    units: Units = Units()
    disabled: frozenset[str] = frozenset()  # rewrites that upstream refused
    has_key: bool = False  # the API key is in the prompt itself, so this may not go to disk
    summary: Summary | None = None
    gate: Gate = Gate()
    aided: Aided = Aided()
    interrupted: bool = False  # the reply failed, or the client hung up

    @property
    def full_tokens(self) -> int:
        """About how long the client's own prompt was."""
        hidden = self.summary.removed_tokens if self.summary and self.summary.text else 0
        return (self.input_tokens or 0) + hidden
