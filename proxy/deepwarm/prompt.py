"""A request and its reply, in no dialect. Everything past `dialects/` works on these values."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from msgspec import Struct, structs

# `developer` is an instruction that every model renders where it stands. A `system` message is
# one that some models hoist to the top.
Role = Literal["system", "developer", "user", "assistant", "tool"]
INSTRUCTING = ("system", "developer")
# Opens a line of Claude Code's system prompt that changes with every request, and means nothing.
BILLING_HEADER = "x-anthropic-billing-header:"


class Wire(Struct, frozen=True, eq=False, gc=False, array_like=True):
    """Where a value came from, so that fields unknown to the proxy survive a rewrite.

    Only the dialect looks inside. All wires are equal: how a message was spelled is no part of it.
    """

    value: Any = None
    position: int = -1  # in the request's list of messages
    intact: bool = False  # `value` can be sent as it is

    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


class Call(Struct, frozen=True, gc=False, array_like=True):
    id: str
    name: str
    arguments: str


class Original(Struct, frozen=True, gc=False, array_like=True):
    """A call as the model wrote it, where the client was given another."""

    call: Call
    remark: str = ""  # goes before the result
    outcome: str = ""  # goes after the result, if that is a success


class Message(Struct, frozen=True, gc=False, omit_defaults=True):
    role: Role
    text: str = ""
    wire: Wire = Wire()
    media: tuple[Any, ...] = ()  # the parts that are not text; compared, never read
    reasoning: str | None = None  # None: the client sent none
    calls: tuple[Call, ...] = ()
    call_id: str = ""  # the call that this result answers
    flagged: bool | None = None  # whether the client marked this result as an error
    malformed: bool = False  # spelled in a way that the API refuses, and that writing it anew mends
    originals: tuple[Original, ...] = ()  # only in a recorded reply

    @property
    def as_written(self) -> Self:
        """This turn with the model's own calls."""
        own = {original.call.id: original.call for original in self.originals}
        return self.but(calls=tuple(own.get(c.id, c) for c in self.calls), originals=())

    def but(self, **changes: Any) -> Self:
        """This message with changes, to be written anew."""
        wire = Wire(self.wire.value, self.wire.position)
        return structs.replace(self, wire=wire, malformed=False, **changes)

    def as_reminder(self) -> Self:
        """An instruction as user text, in the form that DeepSeek gives it for Pro in Messages."""
        return self.but(role="user", text=f"<system-reminder>\n{self.text}\n</system-reminder>")

    def is_spelled_like(self, other: "Message") -> bool:
        """Whether two messages are equal on the wire too, so that either can be sent."""
        return self is other or (
            self == other and structs.astuple(self.wire) == structs.astuple(other.wire)
        )


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    definition: str  # all that the model sees of it, in the client's key order
    schema: Any = None
    deferred: bool = False
    wire: Wire = Wire()
    strict: bool = False

    @property
    def offered(self) -> bool:
        """Whether it is the proxy's own tool, and not the client's."""
        return self.wire.value is None


class Options(Struct, frozen=True):
    """The settings that change a request's rendered prompt, or the cache it is looked up in."""

    effort: Literal["none", "low", "high", "max"] = "high"
    response_format: str = ""
    tool_choice: str = "auto"
    user_id: str = ""

    @property
    def rendered(self) -> "Options":
        """These settings, less what only extends the end of the prompt."""
        return structs.replace(self, tool_choice="auto") if self.tool_choice == "required" else self


class Prompt(Struct, frozen=True):
    model: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    options: Options = Options()
    prefill: Message | None = None  # an unfinished assistant message for the model to continue
    stream: bool = False
    malformed: bool = False
    wire: Wire = Wire()

    @property
    def thinking(self) -> bool:
        return self.options.effort != "none"

    @property
    def shows_reasoning(self) -> bool:
        """Whether the API renders earlier reasoning, or ignores it."""
        return self.thinking and bool(self.tools) and self.options.tool_choice != "none"

    @property
    def lead(self) -> int:
        """How many messages make up the system prompt."""
        others = (i for i, message in enumerate(self.messages) if message.role not in INSTRUCTING)
        return next(others, len(self.messages))

    def newest_first(self) -> Iterator[tuple[int, Message]]:
        return zip(range(len(self.messages) - 1, -1, -1), reversed(self.messages), strict=True)

    def latest_turns(self) -> Iterator[int]:
        """Where the assistant's turns are, newest first."""
        return (index for index, message in self.newest_first() if message.role == "assistant")


class Usage(Struct, frozen=True):
    hit: int
    miss: int
    output: int

    @property
    def input(self) -> int:
        return self.hit + self.miss


class Reply(Struct, frozen=True):
    message: Message | None = None
    usage: Usage | None = None
    fault: str | None = None  # the kind of failure, if it was one
    detail: str = ""  # what upstream said of it
    whole: bool = False  # the model ended it by itself, and all of it was read
