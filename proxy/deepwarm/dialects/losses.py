"""Name what the API accepts in a request, and then keeps from the model.

Each name is a key under `[lost]` in `advice.toml`.
"""

import re
from collections.abc import Iterator

from deepwarm.dialects import unpacking
from deepwarm.dialects.tool_search import FOUND
from deepwarm.dialects.wire import Json, is_part
from deepwarm.prompt import Message, Prompt
from deepwarm.providers.models import Model

# The API reads these by itself: messages, calls, reasoning, and the traces of its own web tools.
_READ = re.compile(
    r"message|thinking|reasoning|(function|custom_tool)_call(_output)?|(server_)?tool_\w+|web_\w+"
)
_WEB_TOOLS = ("web_search", "deepseek_")
_FILES = ("document", "file", "input_file")


def in_message(message: Message, model: Model, is_mended: bool) -> set[str]:
    """`message` is the client's. If it `is_mended`, the text in its parts has been unpacked."""
    source = message.wire.value
    is_named = message.role == "user" and isinstance(source, dict) and bool(source.get("name"))
    if isinstance(source, dict):  # Whatever `type` it has, this is a message or a result.
        source = [{**source, "type": "message"}]
    items = source if isinstance(source, list) else []
    is_bare_text = not is_mended and any(item.get("type") in unpacking.TEXT for item in items)
    return {*_in(items, model, is_mended), *["text"] * is_bare_text, *["name"] * is_named}


def in_settings(prompt: Prompt) -> set[str]:
    """Look into the tools, and into the request's other fields."""
    ignored = any(tool.ignored and not tool.name.startswith(_WEB_TOOLS) for tool in prompt.tools)
    fields = prompt.wire.value
    is_stored = fields.get("prompt") or (fields.get("conversation") and prompt.opens_a_conversation)
    found = {
        "history": "input" in fields and is_stored,
        "tool": ignored or fields.get("functions"),
        "examples": any(tool.wire.value.get("input_examples") for tool in prompt.tools),
    }
    return {kind for kind, is_there in found.items() if is_there}


def _in(items: list[Json], model: Model, is_mended: bool) -> Iterator[str]:
    for part in items:
        kind, fields = str(part.get("type") or "message"), unpacking.fields_of(part)
        if kind in unpacking.TEXT or kind.startswith(("web_", "reasoning")):
            continue
        if kind == FOUND:
            yield from () if model.defers_tools else ["tool_search"]
        elif part.get("tools"):
            yield "tool"
        elif not _READ.fullmatch(kind) and (loss := _loss(part, model, is_mended)):
            yield loss
        inner = fields.get("content") or fields.get("output")
        if isinstance(inner, list) and all(map(is_part, inner)):  # Other lists go as their JSON.
            yield from _in(inner, model, is_mended)


def _loss(part: Json, model: Model, is_mended: bool) -> str | None:
    kind, fields = part["type"], unpacking.fields_of(part)
    if unpacking.is_encrypted(part):
        return "encrypted"
    if unpacking.unpacked(part):
        return None if is_mended else "text"
    if kind in unpacking.IMAGES or (kind == "file" and unpacking.has_an_image(fields)):
        return None if model.reads_media else "image"
    if kind in _FILES:
        return None if model.reads_media and fields.get("file_id") else "file"
    return "item"
