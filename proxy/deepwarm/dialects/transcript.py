"""A transcript holds the part of a reply that has arrived so far."""

from dataclasses import dataclass, field
from typing import Any

from deepwarm.prompt import Call, Message, Reply, Usage


@dataclass(slots=True)
class OpenCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    namespace: str = ""


@dataclass(slots=True)
class Transcript:
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: dict[int, OpenCall] = field(default_factory=dict)
    usage: Usage | None = None
    fault: str | None = None
    detail: str = ""
    finished: bool = False  # The model has said why it stopped.
    chose_to_stop: bool = False  # The model chose to stop, and did not reach a limit.
    ended: bool = False  # Nothing more will follow.
    damaged: bool = False  # An event could not be read.

    def fail(self, error: Any) -> None:
        """Record an error that upstream reported inside a body."""
        self.fault, self.finished, self.ended = "error_in_200", True, True
        self.detail = str(error.get("message", "") if isinstance(error, dict) else error)

    def reply(self) -> Reply:
        calls = tuple(
            Call(c.id, c.name, "".join(c.arguments), c.namespace) for c in self.calls.values()
        )
        # Reasoning with a missing part must never be sent back as if the model wrote it.
        reasoning = "".join(self.reasoning) if self.reasoning and not self.damaged else None
        message = Message("assistant", "".join(self.text), reasoning=reasoning, calls=calls)
        return Reply(
            message if message.text or calls else None,
            self.usage,
            self.fault,
            self.detail,
            self.chose_to_stop and not self.damaged,
            self.damaged,
        )
