"""Read and write the Chat Completions dialect."""

from collections.abc import Callable
from functools import cache, partial
from itertools import repeat
from typing import Any
from uuid import uuid4

from deepwarm.dialects import call_ids, tool_specs, wire
from deepwarm.dialects.memo import Reuse
from deepwarm.dialects.reasoning import read_reasoning, with_reasoning
from deepwarm.dialects.replies import OpenCall, Transcript
from deepwarm.dialects.wire import Json, Unreadable, string
from deepwarm.prompt import Call, Message, Options, Prompt, Tool, Wire

NAME = "chat"
HISTORY = "messages"
FINAL_STATUS = 400
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")
_FAULTS = ("insufficient_system_resource", "aborted")


def read(request: Json, reuse: Reuse | None = None) -> Prompt:
    reuse = reuse or Reuse()
    raws, mended = request["messages"], _mend_request(request)
    messages = reuse.each(read_message, raws)
    prefill = messages.pop() if raws[-1].get("prefix") else None
    return Prompt(
        model=string(request["model"]),
        messages=reuse.paired(messages),
        tools=reuse.tools(read_tool, request.get("tools") or ()),
        options=Options(
            effort=wire.read_effort(request.get("thinking"), mended.get("reasoning_effort")),
            response_format=wire.read_format(request.get("response_format")),
            tool_choice=wire.read_choice(mended.get("tool_choice")),
            user_id=string(request.get("user_id") or request.get("cache_salt") or ""),
        ),
        prefill=prefill,
        stream=bool(request.get("stream")),
        malformed=wire.differs(mended, request),
        wire=Wire(request),
        effort_name=wire.effort_name(mended.get("reasoning_effort")),
    )


def _mend_request(request: Json) -> Json:
    """Mend the settings, and other faults that belong to no single message or tool schema."""
    mended = wire.respell_settings(request, "stop")
    if not request.get("stream") and request.get("stream_options") is not None:
        del mended["stream_options"]
    if tools := request.get("tools"):
        mended["tools"] = list(map(_typed, tools))
    if spec := (form := request.get("response_format") or {}).get("json_schema"):
        mended["response_format"] = {**form, "json_schema": tool_specs.with_a_valid_schema(spec)}
    if effort := _effort_spelled_otherwise(request):
        mended["reasoning_effort"] = effort
    # Only the last message can be continued. The API refuses `prefix` on an earlier one.
    *earlier, last = request["messages"]
    if not any(map(dict.get, earlier, repeat("prefix"))):
        return mended
    earlier = [{**raw, "prefix": False} if raw.get("prefix") else raw for raw in earlier]
    return {**mended, "messages": [*earlier, last]}


def _effort_spelled_otherwise(request: Json) -> str | None:
    """Read the effort from a `reasoning` object. Some clients send one, and the API ignores it."""
    asked = request.get("reasoning")
    if not isinstance(asked, dict) or request.get("reasoning_effort") is not None:
        return None
    effort = "none" if asked.get("enabled") is False else asked.get("effort")
    return effort if effort in _EFFORTS else None


def _typed(raw: Json) -> Json:
    return raw if raw.get("type") else {**raw, "type": "function"}


def _content(raw: Json) -> Any:
    content = raw.get("content") or raw.get("refusal") or raw.get("content")
    return wire.respell_content(content, is_result=raw.get("role") == "tool")


def read_tool(raw: Json) -> Tool:
    return wire.read_tool(raw, raw["function"], "parameters")


def read_message(raw: Json, position: int) -> Message:
    role, content, source = raw["role"], _content(raw), Wire(raw, position, True)
    text, media = wire.read_content(content, role)
    respelled = content != raw.get("content")
    if role == "tool":
        call_id = wire.read_id(raw.get("tool_call_id"))
        malformed = respelled or content is None or call_id != raw.get("tool_call_id")
        return Message(role, text, source, media, call_id=call_id, malformed=malformed)
    if role == "assistant":
        reasoning, raw_calls = read_reasoning(raw), raw.get("tool_calls")
        malformed = respelled or raw_calls == [] or (content is None and not raw_calls)
        malformed = malformed or reasoning != raw.get("reasoning_content")
        calls = []
        for raw_call in raw_calls or ():
            function = raw_call["function"]
            arguments = wire.respell_arguments(function.get("arguments"))
            call = Call(wire.read_id(raw_call.get("id")), string(function["name"]), arguments)
            calls.append(call)
            malformed = malformed or _write_call(call, raw_call) != raw_call
        return Message(role, text, source, media, reasoning, tuple(calls), malformed=malformed)
    if role == "developer":
        return Message("system", text, source, media, malformed=True)
    if role in ("system", "user"):
        return Message(role, text, source, media, malformed=respelled or content is None)
    if role == "latest_reminder":
        return Message("developer", text, source, media)
    raise Unreadable(f"unknown role {role!r}")


def write(prompt: Prompt, reuse: Reuse | None = None) -> Json:
    messages = [*prompt.messages, *([prompt.prefill] if prompt.prefill else [])]
    raws = (reuse or Reuse()).each(_writer(prompt.reasoning_fields), messages)
    request = {**prompt.wire.value, "messages": raws}
    if prompt.tools:
        request["tools"] = [_write_tool(tool) for tool in prompt.tools]
    wire.write_choice(request, prompt)
    if prompt.malformed:
        return request
    if not prompt.stream:
        request.pop("stream_options", None)
    return _mend_request(request)


def headers_for(prompt: Prompt) -> tuple[tuple[bytes, bytes], ...]:
    return ()


def _write_tool(tool: Tool) -> Any:
    raw = tool.wire.value
    if tool.wire.intact:
        return raw
    if raw is None:
        return {"type": "function", "function": wire.write_tool(tool, "parameters")}
    return {**raw, "function": {**raw["function"], "parameters": tool.schema}}


@cache
def _writer(reasoning_fields: tuple[str, ...]) -> Callable[[Message, int], Any]:
    """The memo keeps its results by function, so there is one function for each field."""
    return partial(_write_message, reasoning_fields)


def _write_message(reasoning_fields: tuple[str, ...], message: Message, _: int) -> Any:
    if message.wire.intact:
        return message.wire.value
    source = message.wire.value or {}
    raw = {**source, "role": message.role}
    if "content" in source:
        raw["content"] = _content(source)
    if message.text or not message.calls:
        raw["content"] = wire.write_content(raw.get("content"), message.text)
    if message.reasoning is not None:
        raw = with_reasoning(raw, message.reasoning, reasoning_fields)
    if message.role == "tool":
        raw["tool_call_id"] = message.call_id
    else:
        raw.pop("tool_call_id", None)
    sources = call_ids.sources(message, raw.pop("tool_calls", None) or [], "id")
    if message.calls:
        raw["tool_calls"] = list(map(_write_call, message.calls, sources))
    return raw


def _write_call(call: Call, source: Json) -> Json:
    function = {**source["function"], "name": call.name, "arguments": call.arguments}
    return {**_typed(source), "id": call.id, "function": function}


def read_reply(reply: Json, into: Transcript) -> None:
    _read_choice(reply, "message", into)


def read_event(event: Json, into: Transcript) -> None:
    _read_choice(event, "delta", into)


def _read_choice(body: Json, key: str, into: Transcript) -> None:
    if body.get("usage") or body.get("timings"):
        read_usage(body.get("usage") or {}, into, body.get("timings") or {})
    for choice in body.get("choices") or ():
        if choice.get("index"):
            into.has_more = True
            continue
        if reason := choice.get("finish_reason"):
            into.reached_the_limit = reason == "length"
            into.has_more |= reason in ("content_filter", "function_call")
            into.finished, into.chose_to_stop = True, reason in ("stop", "tool_calls")
            into.fault = reason if reason in _FAULTS else into.fault
        part = choice.get(key) or {}
        if text := part.get("content"):
            into.text.append(text)
        elif part.get("refusal"):
            into.has_more = True
        if (reasoning := read_reasoning(part)) is not None:
            into.reasoning.append(reasoning)
        for index, raw in enumerate(part.get("tool_calls") or ()):
            call = into.calls.setdefault(raw.get("index", index), OpenCall())
            function = raw.get("function") or {}
            call.id = string(raw.get("id") or call.id)
            call.name = string(function.get("name") or call.name)
            call.arguments.append(function.get("arguments") or "")


def read_usage(usage: Json, into: Transcript, timings: Json | None = None) -> None:
    """An engine may have its counts under `timings`, and in a stream nowhere else."""
    details, timings = usage.get("prompt_tokens_details") or {}, timings or {}
    hits = (
        usage.get("prompt_cache_hit_tokens"),
        details.get("cached_tokens"),
        timings.get("cache_n"),
    )
    counted = wire.read_usage(
        hit=next((hit for hit in hits if hit is not None), None),
        miss=usage.get("prompt_cache_miss_tokens") if usage else timings.get("prompt_n"),
        output=usage.get("completion_tokens", timings.get("predicted_n")),
        total=usage.get("prompt_tokens"),
    )
    into.count(counted, usage)


def answer(text: str, model: str, now: float) -> Json:
    message = {"role": "assistant", "content": text}
    counts = ("prompt", "completion", "total", "prompt_cache_hit", "prompt_cache_miss")
    return {
        "id": f"deepwarm-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(now),
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
        "usage": {f"{count}_tokens": 0 for count in counts},
    }


def answer_stream(answer: Json) -> bytes:
    def chunk(delta: Json, reason: str | None, usage: Json | None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        event = {**answer, "object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return wire.events([event])

    text = chunk(answer["choices"][0]["message"], None, None)
    return text + chunk({}, "stop", answer["usage"]) + b"data: [DONE]\n\n"


def error(status: int, code: str, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "api_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_event(code: str, message: str) -> bytes:
    return wire.events([error(502, code, message)])


def retry_event(message: str) -> bytes:
    """Qwen Code retries only if the code is a status."""
    failure = {"message": message, "type": "server_error", "param": None, "code": 502}
    return wire.events([{"error": failure}])
