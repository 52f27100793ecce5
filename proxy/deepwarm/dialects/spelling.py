"""Respell what the API refuses but can only mean one thing, such as a part in another dialect.

A value that the API accepts is never changed.
"""

from typing import Any

from deepwarm.dialects.wire import TEXT_PARTS, Json, dumps

_COUNTS = ("max_tokens", "max_output_tokens", "n", "seed", "top_logprobs")
_PLAIN_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


def content(value: Any, text_types: tuple[str, ...] = ("text",), is_result: bool = False) -> Any:
    """Respell content. `text_types` are the dialect's types of text part, the usual one first."""
    if value is None or isinstance(value, str):
        return value
    parts = [value] if isinstance(value, dict) and value.get("type") in TEXT_PARTS else value
    if is_result and not (isinstance(parts, list) and all(map(_is_part, parts))):
        return dumps(value)  # A tool returned data, and the client did not turn it into text.
    return [_part(part, text_types) for part in parts] if isinstance(parts, list) else value


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value


def _part(part: Any, text_types: tuple[str, ...]) -> Any:
    if isinstance(part, str):
        return {"type": text_types[0], "text": part}
    kind = part["type"]
    if kind == "refusal":
        return {**part, "type": text_types[0], "text": part.get("refusal") or ""}
    if kind in TEXT_PARTS and (kind not in text_types or part.get("text") is None):
        return {**part, "type": text_types[0], "text": part.get("text") or ""}
    if kind == "image_url" and isinstance(part.get("image_url"), str):
        return {**part, "image_url": {"url": part["image_url"]}}
    return part


def differs(mended: Json, request: Json) -> bool:
    """Tell whether a request was changed. Python alone takes `100.0` to be equal to `100`."""
    return mended != request or any(mended.get(name) is not request.get(name) for name in _COUNTS)


def arguments(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value or {})


def settings(request: Json, stop_field: str = "", typed_choice: bool = False) -> Json:
    """Respell a request's settings. With `typed_choice`, each tool choice is an object."""
    mended = dict(request)
    for name in _COUNTS:
        if isinstance(count := request.get(name), float) and count.is_integer():
            mended[name] = int(count)
    stops = request.get(stop_field) if stop_field else None
    if stops == "":
        del mended[stop_field]
    elif isinstance(stops, list) and "" in stops:
        mended[stop_field] = [stop for stop in stops if stop != ""]
    elif isinstance(stops, str) and stop_field == "stop_sequences":
        mended[stop_field] = [stops]
    choice = request.get("tool_choice")
    if typed_choice and isinstance(choice, str) and choice in _PLAIN_CHOICES:
        mended["tool_choice"] = {"type": "any" if choice == "required" else choice}
    elif not typed_choice and isinstance(choice, dict) and list(choice) == ["type"]:
        mended["tool_choice"] = _PLAIN_CHOICES.get(choice["type"], choice)
    return mended
