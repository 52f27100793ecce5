"""A prompt in the order that the API renders it, and where two of them part."""

from collections.abc import Sequence
from typing import NamedTuple

from deepwarm.history.turns import parse_arguments
from deepwarm.models import Model
from deepwarm.prompt import Message, Prompt, Tool

_MARKUP = 16  # characters that stand for the tokens around a message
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
        tools = sum(len(tool.definition) for tool in self.tools)
        return self.size([*self.system, *self.history]) + tools


def lay_out(prompt: Prompt, model: Model) -> Layout:
    lead = prompt.lead
    system, history = prompt.messages[:lead], prompt.messages[lead:]
    if model.hoists_system and (later := tuple(m for m in history if m.role == "system")):
        system, history = system + later, tuple(m for m in history if m.role != "system")
    tools = [tool for tool in prompt.tools if not (tool.deferred and model.defers_tools)]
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


def common_length(one: str, other: str) -> int:
    """The length of two texts' common start, found by halving so that the scan runs in C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
