"""Tools go in order of name, or as they went before if they are the same tools."""

from collections.abc import Sequence
from typing import Any

import msgspec

from deepwarm.prompt import Tool
from deepwarm.rewrites.draft import Draft


def sort_tools(draft: Draft) -> bool:
    if not draft.settings.rewrites.sort_tools:
        return False
    base = draft.base
    if base and base.aided == draft.aids.given and same_tools(base.said.tools, draft.tools):
        current = {(tool.definition, tool.deferred): tool for tool in draft.tools}
        own = [tool for tool in base.sent.tools if tool.wire.value is not None]
        draft.tools = tuple(current.get((t.definition, t.deferred), t) for t in own)
    else:
        draft.tools = tuple(sorted(draft.tools, key=lambda tool: tool.name))
    return draft.tools != draft.said.tools


def same_tools(old: Sequence[Tool], new: Sequence[Tool]) -> bool:
    before, after = ({(tool.definition, tool.deferred) for tool in tools} for tools in (old, new))
    return before == after or (
        {(_meaning(definition), deferred) for definition, deferred in before - after}
        == {(_meaning(definition), deferred) for definition, deferred in after - before}
    )


def _meaning(definition: str) -> bytes:
    """A definition without its key order, but for that of properties, which steers the model."""

    def ordered(value: Any, keep_order: bool = False) -> Any:
        if isinstance(value, list):
            return [ordered(item) for item in value]
        if not isinstance(value, dict):
            return value
        keys = value if keep_order else sorted(value)
        return {key: ordered(value[key], not keep_order and key == "properties") for key in keys}

    return msgspec.json.encode(ordered(msgspec.json.decode(definition)))
