"""A request on its way upstream."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from deepwarm.aids.choice import Aids
from deepwarm.history.branch import Branch, Slot, Summary
from deepwarm.models import Model
from deepwarm.prompt import Message, Prompt, Tool
from deepwarm.settings import Rates, Settings


@dataclass
class Draft:
    said: Prompt
    model: Model
    rates: Rates | None
    settings: Settings
    base: Branch | None
    tools: tuple[Tool, ...]
    frozen: tuple[Slot, ...]
    summary: Summary | None
    tail: list[Slot]  # one for each of the client's last messages
    malformed: bool
    aids: Aids

    @property
    def start(self) -> int:
        """Where the tail begins in the client's messages."""
        return len(self.said.messages) - len(self.tail)

    def send(self, index: int, *messages: Message) -> None:
        self.tail[index] = structs.replace(self.tail[index], sent=messages)

    def each(self, rewrite: Callable[[int, Message], Message | None]) -> bool:
        """Offer each message of the tail, with its index there, for a replacement."""
        changed = False
        for index, slot in enumerate(self.tail):
            (message,) = slot.sent
            replacement = rewrite(index, message)
            if replacement is not None and replacement != message:
                self.send(index, replacement)
                changed = True
        return changed
