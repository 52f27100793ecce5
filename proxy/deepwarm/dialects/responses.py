"""Read and write the Responses dialect.

An assistant turn is several items on the wire: reasoning, text and calls. Together they are one
neutral message, whose wire value is the list of them. An item of an unknown type is a user
message if it has text, since the API would skip it. Any other is kept with the message beside it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any
from uuid import uuid4

from msgspec import structs

from deepwarm.dialects import call_ids, chat, tool_search, tool_specs, unpacking, wire
from deepwarm.dialects.memo import Reuse
from deepwarm.dialects.replies import OpenCall, Transcript
from deepwarm.dialects.tool_search import FOUND, SEARCH
from deepwarm.dialects.wire import Json, Unreadable, string
from deepwarm.prompt import Call, Message, Options, Prompt, Tool, Wire

NAME = "responses"
HISTORY = "input"
FINAL_STATUS = 400  # Codex would retry a 402.
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input", SEARCH: "arguments"}
_RESULTS = ("function_call_output", "custom_tool_call_output", FOUND)
_THOUGHTS = {f"response.reasoning{form}.delta" for form in ("", "_text", "_summary_text")}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_INSTRUCTIONS = -1  # This position marks the message that came from the `instructions` field.

error, headers_for = chat.error, chat.headers_for


def read(request: Json, reuse: Reuse | None = None) -> Prompt:
    reuse = reuse or Reuse()
    items = request["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages = reuse.each(_read_group, *reuse.groups(_starts_of_messages, items))
    if request.get("previous_response_id") and all(m.role != "assistant" for m in messages):
        raise wire.Stateful
    if instructions := request.get("instructions"):
        messages.insert(0, Message("system", string(instructions), Wire(None, _INSTRUCTIONS)))
    mended = _mend_request(request)
    return Prompt(
        model=string(request["model"]),
        messages=reuse.paired(messages),
        tools=reuse.tools(read_tool, request.get("tools") or ()),
        options=Options(
            effort=wire.read_effort(None, (request.get("reasoning") or {}).get("effort")),
            response_format=wire.read_format((request.get("text") or {}).get("format")),
            tool_choice=wire.read_choice(mended.get("tool_choice")),
            user_id=string(request.get("user") or ""),
        ),
        stream=bool(request.get("stream")),
        malformed=wire.differs(mended, request),
        wire=Wire(request),
        effort_name=wire.effort_name((request.get("reasoning") or {}).get("effort")),
    )


def _mend_request(request: Json) -> Json:
    mended = wire.respell_settings(request)
    if form := (request.get("text") or {}).get("format"):
        mended["text"] = {**request["text"], "format": tool_specs.with_a_valid_schema(form)}
    if isinstance(items := request["input"], list):
        items = call_ids.unique(items, _ARGUMENTS)
        mended["input"] = tool_specs.mend_loaded(items, request.get("tools") or [])
    return mended


def _content(item: Json) -> Any:
    if item and _known_role(item) is None:
        return wire.respell_content([item], ("input_text",))
    if item.get("type") in _RESULTS:
        return wire.respell_content(item.get("output"), ("input_text",), is_result=True)
    return wire.respell_content(item.get("content"), ("input_text", "output_text"))


def _role(item: Json) -> Any:
    """Return the role of the message that an item belongs to, or None if it has no text."""
    if (role := _known_role(item)) is not None or "type" not in item:
        return role
    return "user" if item["type"] in unpacking.TEXT or unpacking.unpacked(item) else None


def _known_role(item: Json) -> Any:
    kind = item.get("type") or "message"
    if kind == "message":
        return item["role"]
    if tool_search.is_upstreams_own(item):
        return None
    if kind == "reasoning" or kind in _ARGUMENTS:
        return "assistant"
    return "tool" if kind in _RESULTS else None


def _is_a_call(item: Json) -> bool:
    return item.get("type") in _ARGUMENTS and not tool_search.is_upstreams_own(item)


def _starts_of_messages(items: Sequence[Json]) -> Iterator[int]:
    last_role, has_output = None, False
    for at, item in enumerate(items):
        role, thought = _role(item), item.get("type") == "reasoning"
        same_turn = role == last_role == "assistant" and not (thought and has_output)
        if at == 0 or not (None in (role, last_role) or same_turn):
            yield at
        if role is not None:
            last_role, has_output = role, not thought


def read_tool(raw: Json) -> Tool:
    tool = wire.read_tool(raw, raw, "parameters")
    return tool if tool_specs.is_shown(NAME, raw) else structs.replace(tool, ignored=True)


def _read_group(items: list[Json], position: int, _: int) -> Message:
    return read_message(items, position)


def read_message(items: list[Json], position: int) -> Message:
    if any(item.get("type") == "item_reference" for item in items):
        raise wire.Stateful
    first, source = items[_first_read(items)], Wire(items, position, True)
    role = _role(first)
    unknown = tuple(item for item in items if item is not first and _known_role(item) is None)
    if role == "assistant":
        return structs.replace(_read_turn(items), wire=source, media=unknown)
    if role not in ("system", "developer", "user", "tool"):
        raise Unreadable(f"unknown role {role!r}")
    if first.get("type") == FOUND:
        return tool_search.read_result(first, source, unknown)
    content = _content(first)
    text, media = wire.read_content(content, role)
    malformed = content is None or content != first.get("output" if role == "tool" else "content")
    call_id = wire.read_id(first.get("call_id")) if role == "tool" else ""
    malformed = malformed or (role == "tool" and call_id != first.get("call_id"))
    return Message(role, text, source, media + unknown, call_id=call_id, malformed=malformed)


def _first_read(items: list[Json]) -> int:
    """Only a history's first message can have unknown items before its own."""
    return next((at for at, item in enumerate(items) if _role(item)), 0)


def _read_turn(items: list[Json]) -> Message:
    thoughts: list[str] = []
    texts: list[str] = []
    calls: list[Call] = []
    malformed = False
    for item in items:
        kind = item.get("type") or "message"
        if kind == "reasoning":
            thoughts += [part["text"] for part in item.get("content") or ()]
        elif kind == "message":
            content = _content(item)
            texts.append(wire.read_content(content)[0])
            malformed = malformed or bool(calls) or content is None or content != item["content"]
        elif _is_a_call(item):
            arguments = wire.respell_arguments(item.get(_ARGUMENTS[kind]))
            name = tool_search.NAME if kind == SEARCH else string(item["name"])
            namespace = string(item.get("namespace") or "")
            calls.append(Call(wire.read_id(item.get("call_id")), name, arguments, namespace))
            malformed = malformed or _write_call(calls[-1], item) != item
    return Message(
        "assistant",
        "\n\n".join(texts),
        reasoning="\n".join(thoughts) or None,
        calls=tuple(calls),
        malformed=malformed,
    )


def write(prompt: Prompt, reuse: Reuse | None = None) -> Json:
    reuse, request, history = reuse or Reuse(), dict(prompt.wire.value), []
    for message in prompt.messages:
        if message.role == "system" and message.wire.position == _INSTRUCTIONS:
            request["instructions"] = message.text
        else:
            history.append(message)
    if request.get("instructions") and len(history) == len(prompt.messages):
        del request["instructions"]  # A note gives them.
    groups, _ = reuse.groups(_starts_of_calls, history)
    request["input"] = list(chain.from_iterable(reuse.each(_write_group, groups)))
    if prompt.tools:
        request["tools"] = [wire.write_tool(t, "parameters", type="function") for t in prompt.tools]
    wire.write_choice(request, prompt)
    return request if prompt.malformed else _mend_request(request)


def _starts_of_calls(messages: Sequence[Message]) -> Iterator[int]:
    """A result's type depends on its call, so a turn is written together with what follows it."""
    return (at for at, message in enumerate(messages) if message.calls or at == 0)


def _write_group(group: Sequence[Message], _: int) -> list[Json]:
    items: list[Json] = []
    calls = _with_sources(group[0]) if group[0].calls else ()
    result_types = {call.id: f"{source['type']}_output" for call, source in calls}
    for message in tool_search.with_remarks_moved(group):
        sources = message.wire.value or []
        if message.wire.intact:
            items += sources
        elif message.role == "assistant":
            items += _write_turn(message, sources)
        else:
            at = _first_read(sources)
            written = _write_item(message, sources[at] if sources else {}, result_types)
            items += [*sources[:at], written, *sources[at + 1 :]]
    return items


def _with_sources(turn: Message) -> Iterator[tuple[Call, Json]]:
    items = [item for item in turn.wire.value or () if _is_a_call(item)]
    return zip(turn.calls, call_ids.sources(turn, items, "call_id"), strict=True)


def _write_call(call: Call, source: Json) -> Json:
    if source["type"] == SEARCH:
        return tool_search.write_call(call, source)
    arguments = {_ARGUMENTS[source["type"]]: call.arguments}
    item = {**source, "call_id": call.id, "name": call.name, **arguments}
    wire.write_namespace(item, call)
    return item


def _write_item(message: Message, source: Json, result_types: dict[str, str]) -> Json:
    content = wire.write_content(_content(source), message.text, "input_text")
    if message.role == "tool":
        new = source or {"type": result_types[message.call_id]}
        if new["type"] in (FOUND, f"{SEARCH}_output"):
            return tool_search.write_result(message, source)
        return {**new, "call_id": message.call_id, "output": content}
    kept = source if "role" in source and _known_role(source) else {"type": "message"}
    return {**kept, "role": message.role, "content": content}


def _write_turn(message: Message, sources: list[Json]) -> list[Json]:
    thoughts = [item for item in sources if item.get("type") == "reasoning"]
    if message.reasoning is not None:
        thought: Json = thoughts[0] if thoughts else {"type": "reasoning", "summary": []}
        part, *_ = thought.get("content") or [{}]
        # This dialect refuses empty reasoning. One space is the shortest text that it accepts.
        content = [{**part, "type": "reasoning_text", "text": message.reasoning or " "}]
        thoughts = [{**thought, "content": content}]
    texts = [item for item in sources if (item.get("type") or "message") == "message"]
    if texts or message.text:
        text = texts[0] if texts else {"type": "message", "role": "assistant"}
        texts = [
            {**text, "content": wire.write_content(_content(text), message.text, "output_text")}
        ]
    calls = [_write_call(call, source) for call, source in _with_sources(message)]
    return [*thoughts, *message.media, *texts, *calls]


def read_reply(reply: Json, into: Transcript) -> None:
    if reply.get("error") or reply.get("status") == "failed":
        into.fail(reply.get("error") or "")
    into.finished, into.chose_to_stop = True, reply.get("status") == "completed"
    reason = (reply.get("incomplete_details") or {}).get("reason")
    into.reached_the_limit = reason == "max_output_tokens"
    into.has_more |= reason == "content_filter"
    read_usage(reply.get("usage") or {}, into)
    if reply.get("output"):
        _read_items(reply["output"], into)


def read_usage(usage: Json, into: Transcript) -> None:
    hit = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    output, total = usage.get("output_tokens"), usage.get("input_tokens")
    into.count(wire.read_usage(hit, None, output, total), usage)


def read_event(event: Json, into: Transcript) -> None:
    match event["type"]:
        case kind if kind in _THOUGHTS:
            into.reasoning.append(event["delta"])
        case "response.output_text.delta":
            into.text.append(event["delta"])
        case "response.output_item.added" if event["item"].get("type") == "function_call":
            _read_output(event["item"], into)
        case "response.function_call_arguments.delta" if into.calls:
            into.calls[len(into.calls) - 1].arguments.append(event["delta"])
        case "response.output_item.done":
            into.items.append(event["item"])
            _read_items(into.items, into)
        case "error":
            into.fail(event)
        case kind if kind in _ENDINGS:
            into.finished = into.ended = True
            read_reply(event["response"], into)


def _read_items(items: Sequence[Json], into: Transcript) -> None:
    """Whole items take the place of the pieces that have streamed."""
    into.text, into.reasoning, into.calls = [], [], {}
    for item in items:
        _read_output(item, into)


def _read_output(item: Json, into: Transcript) -> None:
    part = _read_turn([item])
    into.summed |= item.get("type") == "web_search_call"
    into.has_more |= _known_role(item) is None
    if part.text:
        into.text.append(("\n\n" if into.text else "") + part.text)
    if part.reasoning:
        into.reasoning.append(("\n" if into.reasoning else "") + part.reasoning)
    for call in part.calls:
        into.calls[len(into.calls)] = OpenCall(call.id, call.name, [call.arguments], call.namespace)


def answer(text: str, model: str, now: float) -> Json:
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant"}
    return {
        "id": f"resp_deepwarm_{uuid4().hex}",
        "object": "response",
        "created_at": int(now),
        "status": "completed",
        "error": None,
        "model": model,
        "output": [{**item, "status": "completed", "content": [part]}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }


def answer_stream(answer: Json) -> bytes:
    item = answer["output"][0]
    part = item["content"][0]
    at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    begun: Json = {**answer, "status": "in_progress", "output": [], "usage": None}
    opened = {**item, "status": "in_progress", "content": []}
    events: list[Json] = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": opened},
        {"type": "response.content_part.added", **at, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **at, "delta": part["text"], "logprobs": []},
        {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []},
        {"type": "response.content_part.done", **at, "part": part},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": answer},
    ]
    return wire.events({**e, "sequence_number": n} for n, e in enumerate(events))


def error_event(code: str, message: str) -> bytes:
    failure = {"type": "error", "code": code, "message": message, "param": None}
    return wire.events([{**failure, **error(502, code, message)}])


def retry_event(message: str) -> bytes:
    return error_event("server_error", message)
