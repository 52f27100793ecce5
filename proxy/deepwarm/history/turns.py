"""Tell whether an assistant message that comes back is still the turn that the model wrote."""

import re
from collections.abc import Sequence
from typing import Any

from deepwarm.prompt import Call, Message, Tool
from deepwarm.reading.calls import parse_arguments

_INLINE_REASONING = re.compile(r"\s*<(think[\w-]*)>.*?</\1>", re.S)
_NO_DEFAULT = object()


def fingerprint(turn: Message) -> str | tuple[tuple[str, str], ...]:
    """The parts of a reply that agents do not change. Stored steps are found by it."""
    if turn.calls:
        return tuple(sorted({(call.id, call.name) for call in turn.calls}))
    inline = _INLINE_REASONING.match(turn.text)
    return turn.text[inline.end() if inline else 0 :].strip()


def same_turn(known: Message, returned: Message, tools: Sequence[Tool]) -> bool:
    """Tell whether `returned` is `known`, apart from cut reasoning or reformatted arguments."""
    if returned.role != "assistant" or known.text.strip() != returned.text.strip():
        return False
    if (returned.reasoning or "").strip() not in (known.reasoning or ""):
        return False
    if known.calls == returned.calls:
        return True
    by_id = {call.id: call for call in returned.calls}
    return len(known.calls) == len(returned.calls) == len(by_id) and all(
        call.id in by_id and _same_call(call, by_id[call.id], tools) for call in known.calls
    )


def _same_call(known: Call, returned: Call, tools: Sequence[Tool]) -> bool:
    schema = next((tool.schema for tool in tools if tool.name == known.name), None)
    return known.name == returned.name and _same_value(
        parse_arguments(known), parse_arguments(returned), schema
    )


def _same_value(known: Any, returned: Any, schema: Any) -> bool:
    if isinstance(known, dict) and isinstance(returned, dict):
        properties = _part(schema, "properties")
        return known.keys() <= returned.keys() and all(
            _same_value(known.get(key, _default(properties, key)), value, _part(properties, key))
            for key, value in returned.items()
        )
    if isinstance(known, list) and isinstance(returned, list):
        items = _part(schema, "items")
        return len(known) == len(returned) and all(
            _same_value(one, other, items) for one, other in zip(known, returned, strict=True)
        )
    return bool(known == returned) and isinstance(known, bool) == isinstance(returned, bool)


def _part(schema: Any, key: str, missing: object = None) -> Any:
    return schema.get(key, missing) if isinstance(schema, dict) else missing


def _default(properties: Any, key: str) -> Any:
    return _part(_part(properties, key), "default", _NO_DEFAULT)
