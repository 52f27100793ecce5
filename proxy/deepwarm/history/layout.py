"""A prompt in the order that the API renders it, and where two of them part."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deepwarm.prompt import Message, Prompt, Tool
from deepwarm.providers.models import Model
from deepwarm.tools.calls import parse_arguments

_MARKUP = 16  # These characters stand for the tokens around a message.
_CALL_MARKUP = 160


class Layout(NamedTuple):
    system: Sequence[Message]
    tools: Sequence[Tool]
    history: Sequence[Message]
    shows_reasoning: bool

    def size(self, messages: Sequence[Message]) -> int:
        turns = [message for message in messages if message.role == "assistant"]
        texts = [message.text for message in messages]
        texts += [turn.reasoning or "" for turn in turns] if self.shows_reasoning else []
        arguments = [call.arguments for turn in turns for call in turn.calls]
        markup = _MARKUP * len(messages) + _CALL_MARKUP * len(arguments)
        return markup + sum(map(len, texts + arguments))

    def total(self) -> int:
        """The size in characters."""
        tools = sum(len(tool.definition) for tool in self.tools)
        return self.size([*self.system, *self.history]) + tools


class Overlap(NamedTuple):
    """Where two prompts part."""

    old: Prompt
    new: Prompt
    models: tuple[str, str]  # These are the ids that the two were billed under.
    was: Layout
    now: Layout
    system: int  # This many of the system messages render the same.
    history: int  # So do this many messages of the history.

    @property
    def same_system(self) -> bool:
        return self.system == len(self.was.system) == len(self.now.system)


def compare(old: Prompt, old_model: str, new: Prompt, model: Model) -> Overlap:
    was, now = lay_out(old, model), lay_out(new, model)
    history = alike(was.history, now.history, was.shows_reasoning and now.shows_reasoning)
    system = alike(was.system, now.system, False)
    return Overlap(old, new, (old_model, model.name), was, now, system, history)


def lay_out(prompt: Prompt, model: Model) -> Layout:
    lead = prompt.lead
    system, history = prompt.messages[:lead], prompt.messages[lead:]
    if model.hoists_system and (later := tuple(m for m in history if m.role == "system")):
        system, history = system + later, tuple(m for m in history if m.role != "system")
    tools = model.listed(prompt.tools)
    return Layout([m for m in system if m.text], tools, history, prompt.shows_reasoning)


def alike(old: Sequence[Message], new: Sequence[Message], shows_reasoning: bool) -> int:
    """How many messages, from the first, render the same."""
    for index, (one, other) in enumerate(zip(old, new, strict=False)):
        if one is not other and one != other and not _renders_same(one, other, shows_reasoning):
            return index
    return min(len(old), len(new))


def _renders_same(one: Message, other: Message, shows_reasoning: bool) -> bool:
    return (
        (one.role, one.text, one.media) == (other.role, other.text, other.media)
        and (not shows_reasoning or (one.reasoning or "") == (other.reasoning or ""))
        and rendered_calls(one) == rendered_calls(other)
    )


def rendered_calls(message: Message) -> list[str]:
    """Calls as the model sees them: with the order of their arguments, without spacing or ids."""
    return [f"{call.name}({parse_arguments(call)})" for call in message.calls]


def place_of(message: Message) -> str:
    """Name a message by its number in the client's request, counted from 1."""
    if message.wire.position >= 0:
        return f"message {message.wire.position + 1} ({message.role})"
    return "system prompt" if message.role == "system" else "text added by the proxy"


def texts(messages: Iterable[Message], with_reasoning: bool) -> Iterable[str]:
    for message in messages:
        yield message.text
        yield (message.reasoning or "") if with_reasoning else ""
        yield from (call.arguments for call in message.calls)
