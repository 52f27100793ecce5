"""Read and write the Anthropic Messages dialect.

One user message on the wire may hold tool results and text. Each result is a neutral message of
its own, and so is the text; writing joins them again, results first.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any
from uuid import uuid4

import msgspec

from deepwarm.dialects import call_ids, wire
from deepwarm.dialects.memo import Reuse
from deepwarm.dialects.replies import OpenCall, Transcript
from deepwarm.dialects.wire import Json, Unreadable, string
from deepwarm.prompt import BILLING_HEADER, Call, Message, Options, Prompt, Tool, Wire

NAME = "messages"
HISTORY = "messages"
FINAL_STATUS = 402  # Claude Code tries a request five times if it gets a 400 or a 422.
_BETA = (b"anthropic-beta", b"mid-conversation-tool-changes-2026-07-01")
_NORMAL_STOPS = ("end_turn", "tool_use")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large"}


def read(request: Json, reuse: Reuse | None = None) -> Prompt:
    reuse = reuse or Reuse()
    messages = []
    if system := request.get("system"):
        messages.append(read_message(system, -1))
    messages += chain.from_iterable(reuse.each(_read_message, request["messages"]))
    unfinished = messages[-1].role == "assistant" and not messages[-1].calls
    prefill = messages.pop() if unfinished else None
    mended = _mend_request(request)
    config, choice = request.get("output_config") or {}, mended.get("tool_choice") or {}
    kind = choice.get("type", "auto")
    return Prompt(
        model=string(request["model"]),
        messages=reuse.paired(messages),
        tools=reuse.tools(read_tool, request.get("tools") or ()),
        options=Options(  # The API ignores `output_config.format`, so that is no part of a prompt.
            effort=wire.read_effort(request.get("thinking"), config.get("effort")),
            tool_choice=string(choice.get("name") or {"any": "required"}.get(kind, kind)),
            user_id=string((request.get("metadata") or {}).get("user_id") or ""),
        ),
        prefill=prefill,
        stream=bool(request.get("stream")),
        malformed=wire.differs(mended, request) or _results_are_scattered(messages),
        wire=Wire(request),
        effort_name=wire.effort_name(config.get("effort")),
    )


def _mend_request(request: Json) -> Json:
    mended = wire.respell_settings(request, "stop_sequences", typed_choice=True)
    if tools := request.get("tools"):
        mended["tools"] = list(map(_untyped, tools))
    if isinstance(system := request.get("system"), list) and system:
        mended["system"] = [*_split_off_the_header(system[0]), *system[1:]]
    return mended


def _split_off_the_header(block: Json) -> list[Json]:
    """The API drops the whole of a first block that opens with a billing header, so split it."""
    text = block.get("text") or ""
    header, _, rest = text.partition("\n") if text.startswith(BILLING_HEADER) else ("", "", "")
    return [{"type": "text", "text": header}, {**block, "text": rest}] if rest.strip() else [block]


def _untyped(tool: Json) -> Json:
    """Drop the type `custom`, since the API takes any tool with a type for a built-in tool."""
    return {k: v for k, v in tool.items() if k != "type"} if tool.get("type") == "custom" else tool


def _content(raw: Json) -> Any:
    return wire.respell_content(raw.get("content"), is_result=raw.get("type") == "tool_result")


def _results_are_scattered(messages: list[Message]) -> bool:
    """Tell whether the results of one turn come in several messages, which the API refuses."""
    counts = list(map(len, map(attrgetter("calls"), messages)))
    return max(counts, default=0) > 1 and any(
        len({m.wire.position for m in messages[start : start + count]}) > 1
        for start, count in enumerate(counts, 1)
        if count > 1
    )


def read_tool(raw: Json) -> Tool:
    tool = wire.read_tool(raw, raw, "input_schema")
    return msgspec.structs.replace(tool, deferred=True) if raw.get("defer_loading") else tool


def read_message(source: Any, position: int) -> Message:
    """Read the system prompt, a result's block, or a message without results."""
    if not isinstance(source, dict):
        text, media = wire.read_content(source, "system")
        return Message("system", text, Wire(source, intact=True), media)
    if source.get("type") == "tool_result":
        return _read_result(source, position, late=False)
    (message,) = _read_message(source, position)
    return message


def _read_message(raw: Json, position: int) -> list[Message]:
    role, content, source = raw["role"], _content(raw), Wire(raw, position, True)
    malformed = content is None or content == [] or content != raw["content"]
    if role == "assistant":
        return [_read_assistant(content, source, malformed)]
    if role == "system":
        text, media = wire.read_content(content)
        return [Message("developer", text, source, media, malformed=malformed)]
    if role != "user":
        raise Unreadable(f"unknown role {role!r}")
    messages: list[Message] = []
    rest: list[Json] = []
    for block in content if isinstance(content, list) else ():
        if block["type"] == "tool_result":
            messages.append(_read_result(block, position, late=bool(rest)))
        else:
            rest.append(block)
    if messages:
        content, source = rest, Wire({**raw, "content": rest}, position, True)
    if rest or not messages:
        text, media = wire.read_content(content)
        messages.append(Message("user", text, source, media, malformed=malformed))
    return messages


def _read_result(block: Json, position: int, late: bool) -> Message:
    content, call_id = _content(block), wire.read_id(block.get("tool_use_id"))
    text, media = wire.read_content(content)
    flag = block.get("is_error")
    return Message(
        "tool",
        text,
        Wire(block, position, True),
        media,
        call_id=call_id,
        flagged=None if flag is None else bool(flag),
        malformed=late or content != block.get("content") or call_id != block.get("tool_use_id"),
    )


def _read_assistant(content: Any, source: Wire, malformed: bool) -> Message:
    if not isinstance(content, list):
        return Message("assistant", string(content or ""), source, malformed=malformed)
    thoughts, rest = [], []
    calls: list[Call] = []
    for block in content:
        if block["type"] == "tool_use":
            calls.append(_read_call(block))
            malformed = malformed or "input" not in block or calls[-1].id != block.get("id")
            continue
        malformed = malformed or bool(calls)  # The API allows only calls after a call.
        if block["type"] == "thinking":
            thoughts.append(block["thinking"])
        else:
            rest.append(block)
    text, media = wire.read_content(rest)
    reasoning = "\n\n".join(thoughts) if thoughts else None
    return Message("assistant", text, source, media, reasoning, tuple(calls), malformed=malformed)


def _read_call(block: Json) -> Call:
    arguments = wire.dumps(block.get("input") or {})
    return Call(wire.read_id(block.get("id")), string(block["name"]), arguments)


def write(prompt: Prompt, reuse: Reuse | None = None) -> Json:
    reuse, request = reuse or Reuse(), dict(prompt.wire.value)
    history = [message for message in prompt.messages if message.role != "system"]
    if request.get("system") and len(history) == len(prompt.messages):
        del request["system"]  # A note gives it.
    for system in [message for message in prompt.messages if message.role == "system"]:
        source = system.wire.value
        request["system"] = (
            source if system.wire.intact else wire.write_content(source, system.text)
        )
    groups, _ = reuse.groups(_starts, [*history, *filter(None, [prompt.prefill])])
    originals = map(dict(enumerate(request["messages"])).get, reuse.each(_position, groups))
    request["messages"] = reuse.each(_write_group, groups, list(originals))
    if prompt.tools:
        request["tools"] = [wire.write_tool(tool, "input_schema") for tool in prompt.tools]
    wire.write_choice(request, prompt)
    return request if prompt.malformed else _mend_request(request)


def headers_for(prompt: Prompt) -> tuple[tuple[bytes, bytes], ...]:
    """The API accepts a message that loads a tool only with a beta header."""
    history = prompt.messages if any(tool.deferred for tool in prompt.tools) else ()
    blocks = (part for message in history if message.role == "developer" for part in message.media)
    return (_BETA,) if any(block.get("type") == "tool_addition" for block in blocks) else ()


def _starts(messages: Sequence[Message]) -> Iterator[int]:
    """Yield where each wire message starts. Results share one with the text that came with them."""
    for at, (previous, message) in enumerate(pairwise([Message("system"), *messages])):
        came_together = message.role == "user" and message.wire.position == previous.wire.position
        joins = previous.role == "tool" and (
            message.role == "tool"
            or (came_together and isinstance(_write_message(message)["content"], list))
        )
        if not joins:
            yield at


def _position(group: Sequence[Message], _: int) -> int:
    return group[0].wire.position


def _write_group(group: Sequence[Message], original: Json | None, _: int) -> Json:
    """Write one wire message. `original` is the client's message at the group's position."""
    results = [write_result(message) for message in group if message.role == "tool"]
    if group[-1].role == "tool":
        return {**_envelope(group[0], original or {}), "role": "user", "content": results}
    raw = _write_message(group[-1])
    return {**raw, "content": results + raw["content"]} if results else raw


def _envelope(result: Message, original: Json) -> Json:
    """Return the client's message if it holds this result, so that its other fields are kept."""
    blocks = original["content"] if isinstance(original.get("content"), list) else ()
    results = (b for b in blocks if isinstance(b, dict) and b["type"] == "tool_result")
    sent_id = (result.wire.value or {}).get("tool_use_id")
    return original if any(block.get("tool_use_id") == sent_id for block in results) else {}


def write_result(message: Message) -> Any:
    if message.wire.intact:
        return message.wire.value
    block = message.wire.value or {"type": "tool_result"}
    content = wire.write_content(_content(block), message.text)
    return {**block, "tool_use_id": message.call_id, "content": content}


def _write_message(message: Message) -> Json:
    raw: Json = message.wire.value or {}
    if message.wire.intact:
        return raw
    content = _content(raw) or None
    if message.role != "assistant":
        role = "system" if message.role == "developer" else "user"
        kept = raw if "role" in raw else {}  # A result turned into text keeps only its content.
        return {**kept, "role": role, "content": wire.write_content(content, message.text)}
    blocks = content if isinstance(content, list) else []
    thought = next((b for b in blocks if b["type"] == "thinking"), {"signature": ""})
    sources = call_ids.sources(message, [b for b in blocks if b["type"] == "tool_use"], "id")
    rest = [b for b in blocks if b["type"] not in ("thinking", "tool_use")]
    written = [*wire.write_content(rest, message.text)]
    if message.reasoning is not None:
        written.insert(0, {"type": "thinking", **thought, "thinking": message.reasoning})
    for call, source in zip(message.calls, sources, strict=True):
        arguments = msgspec.json.decode(call.arguments)
        written.append({**source, "id": call.id, "name": call.name, "input": arguments})
    return {**raw, "content": written or ""}


def read_reply(reply: Json, into: Transcript) -> None:
    read_usage(reply.get("usage") or {}, into)
    _read_stop(reply, into)
    for index, block in enumerate(reply["content"]):
        _open_block(index, block, into)


def read_event(event: Json, into: Transcript) -> None:
    match event["type"]:
        case "content_block_delta":
            delta = event["delta"]
            if "text" in delta:
                into.text.append(delta["text"])
            elif "thinking" in delta:
                into.reasoning.append(delta["thinking"])
            elif "partial_json" in delta and event["index"] in into.calls:
                into.calls[event["index"]].arguments.append(delta["partial_json"])
        case "content_block_start":
            _open_block(event["index"], event["content_block"], into)
        case "content_block_stop" if call := into.calls.get(event["index"]):
            # The client sends arguments back as an object, so their order stays but not spacing.
            if streamed := "".join(call.arguments[1:]):
                call.arguments = [wire.dumps(msgspec.json.decode(streamed))]
        case "message_start":
            # A stream that breaks off has no later usage, and its input is billed all the same.
            read_usage({"output_tokens": 0} | (event["message"].get("usage") or {}), into)
            into.usage = into.usage if into.usage and into.usage.input else None
        case "message_delta":
            read_usage(event.get("usage") or {}, into)
            _read_stop(event.get("delta") or {}, into)
        case "message_stop":
            into.finished = into.ended = True


def _read_stop(holder: Json, into: Transcript) -> None:
    reason = holder.get("stop_reason")
    into.finished, into.chose_to_stop = True, reason in _NORMAL_STOPS
    into.reached_the_limit = reason == "max_tokens"
    into.has_more |= reason == "refusal"


def _open_block(index: int, block: Json, into: Transcript) -> None:
    if block["type"] == "tool_use":
        call = _read_call(block)
        into.calls[index] = OpenCall(call.id, call.name, [call.arguments])
    elif block["type"] in ("text", "thinking"):
        parts = into.text if block["type"] == "text" else into.reasoning
        parts.append(("\n\n" if parts else "") + block.get(block["type"], ""))
    elif block["type"] != "redacted_thinking":
        into.has_more = True
    into.summed |= block["type"] == "server_tool_use"


def read_usage(usage: Json, into: Transcript) -> None:
    miss, written = usage.get("input_tokens"), usage.get("cache_creation_input_tokens") or 0
    hit, output = usage.get("cache_read_input_tokens"), usage.get("output_tokens")
    if miss is None and into.usage and type(output) is int:  # The input came with the first event.
        return into.count(msgspec.structs.replace(into.usage, output=output), usage)
    miss = None if miss is None else miss + written
    into.count(wire.read_usage(hit, miss, output, total=miss), usage)


def answer(text: str, model: str, now: float) -> Json:
    counts = ("input", "output", "cache_read_input", "cache_creation_input")
    return {
        "id": f"msg_deepwarm_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {f"{count}_tokens": 0 for count in counts},
    }


def answer_stream(answer: Json) -> bytes:
    text = {"type": "text_delta", "text": answer["content"][0]["text"]}
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    events: list[Json] = [
        {"type": "message_start", "message": {**answer, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": text},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": answer["usage"]},
        {"type": "message_stop"},
    ]
    return wire.events(events)


def error(status: int, code: str, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_event(code: str, message: str) -> bytes:
    return wire.events([error(502, code, message)])


def retry_event(message: str) -> bytes:
    """After any other type, Claude Code tries again without a stream, which can't be ended."""
    failure = {"type": "overloaded_error", "message": message}
    return wire.events([{"type": "error", "error": failure}])
