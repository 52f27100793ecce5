"""What is remembered of a request. Any prefix of a branch's slots is a true earlier state."""

from msgspec import Struct

from proxy.prompt import Message, Prompt


class Slot(Struct, frozen=True, omit_defaults=True):
    said: Message | None  # None for a note
    sent: tuple[Message, ...]
    wrote: Message | None = None  # the model's own form of this turn, if it was recorded
    # For a note: the blocks of context that the model knows of after it, by the held slot's index.
    tells: dict[int, tuple[str, ...]] | None = None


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
