"""A *difference* is one way in which a request disagrees with its parent step."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from deepwarm.context.changes import Change, Changes
from deepwarm.context.drift import Drift
from deepwarm.prompt import INSTRUCTING, Message
from deepwarm.tools.toolsets import ToolChange

Kind = Literal[
    "model",
    "settings",
    "tools",
    "offers",
    "turn",  # The model's turn came back respelled, or with its reasoning cut.
    "context",  # A message's context moved on, and withdrew nothing but facts.
    "edit",  # A message's context withdrew a rule or a value.
    "window",  # The oldest turns are gone.
    "cleared",  # A placeholder stands for a result.
    "history",  # A message's words changed. Nothing after it is compared, so it can't be held.
]
# These kinds lose text. Later reasoning may quote that text, so after a break it isn't restored.
WITHDRAWING = ("edit", "window", "cleared", "history")
_TRIMS = {"window": "window-slid", "cleared": "results-cleared"}


@dataclass(frozen=True, eq=False)
class Difference:
    """The note is written from its `drift`. A break gives its `cause`, and quotes its `change`."""

    kind: Kind
    slot: int = 0  # Unless it is held, the break is here. It is `TOOLS` for the tools.
    old: Message | None = None  # The message as the client first sent it.
    new: Message | None = None  # The message now, or None if it is gone.
    known: tuple[str, ...] = ()  # Its blocks of context, as the model knows them from notes too.
    drift: Drift | None = None  # What the model has yet to learn. None if no note can say it.
    tools: ToolChange | None = None
    changes: Changes = field(default_factory=Changes)
    is_extra: bool = False  # It is about a text that stands in or beside the slot, and has none.

    @cached_property
    def change(self) -> Change:
        """From the message as the model knows it, to the message as the client has it now."""
        if self.known and self._role in INSTRUCTING and self.new:
            return self.changes["\n".join(self.known), self.new.text, True]
        return self.change_since_sent

    @cached_property
    def change_since_sent(self) -> Change:
        """From the message as it was first sent. This is `change`, unless a note lies between."""
        old, new = (message.text if message else "" for message in (self.old, self.new))
        return self.changes[old, new, self._role in INSTRUCTING or bool(self.known)]

    @property
    def cause(self) -> str:
        """What the client did to the message, as a key of `advice.toml`."""
        if self.kind in _TRIMS:
            return _TRIMS[self.kind]
        is_an_added_prompt = self.is_extra and self.drift and self.drift.touches_rules
        if self.drift and (self.drift.moved or not self.known) and not is_an_added_prompt:
            return "reminder-moved"
        if self._role in INSTRUCTING and not (self.old and self.new):
            return "line-added" if self.new else "line-removed"
        change = self.change
        if change.old != change.new and (self.known or (self.old and self.new)):
            cause = change.excerpt.cause
            if change.is_context or cause in ("redaction", "whitespace-changed"):
                return cause
        return "reply-altered" if self._role == "assistant" else "message-edited"

    @property
    def _role(self) -> str:
        return next((message.role for message in (self.old, self.new) if message), "")
