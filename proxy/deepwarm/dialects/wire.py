"""The dialects share this code for JSON bodies, text content, tools and settings.

To *respell* is to correct a value that the API refuses or skips, but that can only mean one thing,
such as a text part with the type name of another dialect.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from deepwarm.dialects.unpacking import TEXT, has_an_image, unpacked
from deepwarm.prompt import BILLING_HEADER, Call, Prompt, Tool, Usage, Wire

Json = dict[str, Any]
# Reading JSON of an unexpected shape can raise any of these.
WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

# Each `,`, `[` or `{` can cost an object of some 100 bytes. Real requests have a few thousand.
_MAX_VALUES = 2_000_000
_SURROGATE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))", re.I)
BLOCK_BYTES = 100_000
_COUNTS = ("max_tokens", "max_output_tokens", "n", "seed", "top_logprobs")
_PLAIN_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


class Unreadable(ValueError):
    """The proxy does not understand this request."""


class Stateful(Unreadable):
    """Part of the prompt is expected to be stored upstream, and DeepSeek stores nothing.

    Mending such a request would hide that the model has lost its history.
    """


class TooDeep(Unreadable):
    """The JSON is nested far deeper than any JSON reader accepts."""


def decode(body: bytes) -> tuple[Json, bool]:
    """Return a body's JSON object, and whether lone surrogates had to be replaced to read it."""
    check_size(body)
    try:
        try:
            return msgspec.json.decode(body, type=dict), False
        except msgspec.ValidationError:
            _check_depth(body)
            raise
        except msgspec.DecodeError:
            mended = _SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], body)
            return msgspec.json.decode(mended, type=dict), True
    except RecursionError:
        raise TooDeep from None


def count_values(body: bytes) -> int:
    """Return an upper bound for the number of JSON values. Commas in strings are counted too."""
    return sum(map(body.count, (b",", b"[", b"{")))


def check_size(body: bytes, values: int | None = None) -> None:
    """Refuse to parse a body whose objects would take far more memory than its bytes."""
    if len(body) > 4 * _MAX_VALUES and (values or count_values(body)) > _MAX_VALUES:
        _check_depth(body)
        raise Unreadable("too many values")


def _check_depth(body: bytes) -> None:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)  # This builds no objects.
    except RecursionError:
        raise TooDeep from None


def encode(value: object) -> bytes:
    return msgspec.json.encode(value)


def dumps(value: object) -> str:
    return encode(value).decode()


def string(value: object) -> str:
    if not isinstance(value, str):
        raise Unreadable("expected a string")
    return value


def read_id(value: Any) -> str:
    """Return a call's id as text, which is empty if the call has no id."""
    return "" if value is None else str(value)


def read_content(content: Any, role: str = "") -> tuple[str, tuple[Any, ...]]:
    """Return the content's text, joined as the API joins it, and its other parts."""
    if content is None or isinstance(content, str):
        text = content or ""
        return ("" if role == "system" and _is_billing(text) else text), ()
    if not isinstance(content, list):
        raise Unreadable("content is neither text nor parts")
    texts, media = [], []
    for part in content:
        if part["type"] not in TEXT:
            media.append({key: part[key] for key in part if key != "cache_control"})
        elif not (role == "system" and _is_billing(part["text"])):
            texts.append(part["text"])
    return "\n\n".join(texts), tuple(media)


def _is_billing(text: str) -> bool:
    """Tell whether a block is only a billing header, which the API drops by itself."""
    return text.startswith(BILLING_HEADER) and "\n" not in text.strip()


def write_content(content: Any, text: str, part_type: str = "text") -> Any:
    """Return `content` with `text` as its text, and change as little else as possible."""
    if not isinstance(content, list):
        return text
    old, _ = read_content(content)
    if text == old:
        return content
    if old and text.startswith(old + "\n\n"):
        return [*content, {"type": part_type, "text": text[len(old) + 2 :]}]
    media = [part for part in content if part["type"] not in TEXT]
    first: Json = next((part for part in content if part["type"] in TEXT), {})
    return [{**first, "type": part_type, "text": text}, *media]


def read_tool(raw: Json, spec: Json, schema_key: str) -> Tool:
    """Read a tool. `raw` is its entry in the request, and `spec` is the part that describes it."""
    name = string(spec.get("name") or raw["type"])
    schema = spec.get(schema_key)
    seen = {"name": name, "description": spec.get("description") or "", "schema": schema}
    seen |= {key: spec[key] for key in ("strict", "tools") if spec.get(key)}
    is_function = raw.get("type") in (None, "function", "namespace") or "input_schema" in raw
    source, strict = Wire(raw, intact=True), bool(spec.get("strict"))
    return Tool(name, dumps(seen), schema, wire=source, strict=strict, is_function=is_function)


def new_tool(name: str, description: str, schema: Json, strict: bool) -> Tool:
    spec = {"name": name, "description": description, "schema": schema, "strict": strict}
    return msgspec.structs.replace(read_tool(spec, spec, "schema"), wire=Wire())


def write_tool(tool: Tool, schema_key: str, **envelope: str) -> Json:
    raw: Json | None = tool.wire.value
    if raw is None:
        seen = msgspec.json.decode(tool.definition).items()
        return {**envelope, **{schema_key if key == "schema" else key: v for key, v in seen}}
    return raw if tool.wire.intact else {**raw, schema_key: tool.schema}


def write_namespace(item: Json, call: Call) -> None:
    if call.namespace:
        item["namespace"] = call.namespace
    elif item.get("namespace"):
        del item["namespace"]


def write_choice(request: Json, prompt: Prompt) -> None:
    """Drop the client's `tool_choice` of "none" while tools are held, since it would hide them."""
    forbids = request.get("tool_choice") in ("none", {"type": "none"})
    if forbids and prompt.options.tool_choice == "auto":
        del request["tool_choice"]


def read_effort(thinking: Any, effort: Any) -> Literal["none", "low", "high", "max"]:
    switch = (thinking or {}).get("type")
    if switch == "disabled" or (effort == "none" and switch is None):
        return "none"
    if effort in ("minimal", "low"):
        return "low"
    return "max" if effort in ("max", "ultra") else "high"


def effort_name(effort: Any) -> str:
    return effort[:16] if isinstance(effort, str) else ""


def read_choice(choice: Any) -> str:
    if choice is None:
        return "auto"
    if isinstance(choice, str):
        return choice
    return msgspec.json.encode(choice, order="sorted").decode()


def allows_several_calls(prompt: Prompt) -> bool:
    request = prompt.wire.value or {}
    choice = request.get("tool_choice")
    is_disabled = isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
    return not is_disabled and request.get("parallel_tool_calls") is not False


def read_format(form: Any) -> str:
    return "" if not form or form.get("type") == "text" else dumps(form)


def read_usage(hit: Any, miss: Any, output: Any, total: Any = None) -> Usage | None:
    """Return the usage if the input and the output are known. `total` is all of the input."""
    if miss is None and type(total) is int and type(hit) is int:
        miss = total - hit
    counts = (0, 0, output, total) if hit is None else (hit, miss, output)
    known = all(type(count) is int and 0 <= count < 2**40 for count in counts)
    return Usage(*counts) if known else None


def read_charge(usage: Json) -> float | None:
    """With the user's own key at a router, its `cost` is only a fee on top of the provider's."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float) and 0 <= part < 1e6]
    return sum(known) if known == parts else None


def ran_server_tools(usage: Json) -> bool:
    counts = usage.get("server_tool_use")
    return isinstance(counts, dict) and any(counts.values())


def respell_content(
    value: Any, text_types: tuple[str, ...] = ("text",), is_result: bool = False
) -> Any:
    """Respell content. `text_types` are the dialect's types of text part, the usual one first."""
    if value is None or isinstance(value, str):
        return value
    parts = [value] if isinstance(value, dict) and value.get("type") in TEXT else value
    if is_result and not (isinstance(parts, list) and all(map(is_part, parts))):
        return dumps(value)  # A tool returned data, and the client did not turn it into text.
    if not isinstance(parts, list):
        return value
    opened = (new for old in parts for new in (is_part(old) and unpacked(old)) or [old])
    return [_respell_part(part, text_types) for part in opened]


def is_part(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value


def _respell_part(part: Any, text_types: tuple[str, ...]) -> Any:
    if isinstance(part, str):
        return {"type": text_types[0], "text": part}
    kind = part["type"]
    if kind in TEXT and (kind not in text_types or part.get("text") is None):
        return {**part, "type": text_types[0], "text": part.get("text") or ""}
    if kind == "image_url" and isinstance(part.get("image_url"), str):
        return {**part, "image_url": {"url": part["image_url"]}}
    if kind == "file" and isinstance(file := part.get("file"), dict) and has_an_image(file):
        return {"type": "image_url", "image_url": {"url": file["file_data"]}}
    return part


def differs(mended: Json, request: Json) -> bool:
    """Tell whether a request was changed. Python alone takes `100.0` to be equal to `100`."""
    return mended != request or any(mended.get(name) is not request.get(name) for name in _COUNTS)


def respell_arguments(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value or {})


def respell_settings(request: Json, stop_field: str = "", typed_choice: bool = False) -> Json:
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


def events(values: Iterable[Json]) -> bytes:
    """Encode values as server-sent events. An event that has a type is named after it."""
    named = ((f"event: {e['type']}\n".encode() if "type" in e else b"", e) for e in values)
    return b"".join(b"%sdata: %s\n\n" % (name, encode(event)) for name, event in named)


@dataclass(frozen=True)
class Joined:
    """A large body is joined a block at a time as it is sent, and is never whole in memory."""

    parts: list[bytes]  # Commas go between them.
    size: int

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b",".join(self.parts)

    def blocks(self) -> Iterator[bytes]:
        parts, step = self.parts, max(len(self.parts) * BLOCK_BYTES // self.size, 1)
        for at in range(0, len(parts), step):
            yield b",".join([b"", *parts[at : at + step]] if at else parts[:step])
