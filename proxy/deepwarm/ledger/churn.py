"""Find how an upstream prompt differs from the one it continues. Appending does not count."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from msgspec import Struct, structs

from deepwarm.ledger.layout import Comparison, rendered_calls
from deepwarm.prompt import Message, Tool
from deepwarm.reading.overlap import common_length

Class = Literal["model", "settings", "tool-schema", "system-prompt", "conversation-history"]
CLASSES: tuple[Class, ...] = get_args(Class)
_BEFORE, _AFTER = 40, 120  # An excerpt has this many characters around the first difference.


class Change(Struct, frozen=True):
    kind: Class
    place: str
    before: str = ""
    after: str = ""


def changes(compared: Comparison, old_model: str, new_model: str) -> Iterator[Change]:
    """Yield the first change of each class, in the order that the API renders them."""
    old, new, was, now, *_ = compared
    if old_model != new_model:
        yield Change("model", "model", old_model, new_model)
    settings = structs.asdict(old.options), structs.asdict(new.options)
    if name := next((key for key in settings[0] if settings[0][key] != settings[1][key]), None):
        # A user id may say who someone is.
        values = ("", "") if name == "user_id" else _excerpts(*(side[name] for side in settings))
        yield Change("settings", name, *values)
    if not compared.same_system:
        yield _message_change("system-prompt", was.system, now.system, compared.system)
    if change := _tool_change(was.tools, now.tools):
        yield change
    if compared.history < len(was.history):
        yield _message_change("conversation-history", was.history, now.history, compared.history)


def _tool_change(old: Sequence[Tool], new: Sequence[Tool]) -> Change | None:
    if [tool.definition for tool in old] == [tool.definition for tool in new]:
        return None
    was, now = ({tool.name: tool.definition for tool in tools} for tools in (old, new))
    for name in now | was:
        if was.get(name) != now.get(name):
            how = "added" if name not in was else "removed" if name not in now else "changed"
            excerpts = _excerpts(was.get(name, ""), now.get(name, ""))
            return Change("tool-schema", f"tool {name[:128]} ({how})", *excerpts)
    return Change("tool-schema", "tool order", *_excerpts(", ".join(was), ", ".join(now)))


def _message_change(kind: Class, old: Sequence[Message], new: Sequence[Message], at: int) -> Change:
    was, now = (side[at] if at < len(side) else None for side in (old, new))
    if was is None or now is None:
        before, after = (message.text if message else "" for message in (was, now))
        place = f"{_place(now or old[at])}, {'added' if now else 'removed'}"
        return Change(kind, place, *_excerpts(before, after))
    if was.text != now.text:
        line = now.text.count("\n", 0, common_length(was.text, now.text)) + 1
        return Change(kind, f"{_place(now)}, line {line}", *_excerpts(was.text, now.text))
    parts = {
        "role": (was.role, now.role),
        "tool calls": (" ".join(rendered_calls(was)), " ".join(rendered_calls(now))),
        "reasoning": (was.reasoning or "", now.reasoning or ""),
    }
    part = next((name for name, (one, other) in parts.items() if one != other), "attachment")
    return Change(kind, f"{_place(now)}, {part}", *_excerpts(*parts.get(part, ("", ""))))


def _place(message: Message) -> str:
    """Name a message by its number in the client's request, counted from 1."""
    if message.wire.position >= 0:
        return f"message {message.wire.position + 1} ({message.role})"
    return "system prompt" if message.role == "system" else "text added by the proxy"


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """Quote both texts around their first difference, from the start of its line if near."""
    at = common_length(old, new)
    line = old.rfind("\n", 0, at) + 1
    start = max(line, at - _BEFORE)

    def excerpt(text: str) -> str:
        end = text.find("\n", at + 1, at + _AFTER)
        cut = end < 0 and len(text) > at + _AFTER
        opening, ending = "…" if start > line else "", "…" if cut else ""
        return opening + text[start : at + _AFTER if end < 0 else end] + ending

    return excerpt(old), excerpt(new)
