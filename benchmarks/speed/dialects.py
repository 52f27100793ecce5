"""One step of a tool loop in each dialect: as a client sends it, and as upstream streams it."""

import json
from typing import Any

Json = dict[str, Any]
PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/anthropic/v1/messages",
    "responses": "/v1/responses",
}
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
_NAMES = ("write", "read")  # They are out of order, so that deepwarm has to rewrite every request.
_THOUGHT = "Read it."


def fields(dialect: str, system: str) -> tuple[Json, list[Json], str]:
    """A request's fields, the start of its history, and the name of that."""
    common = {"model": "deepseek-flash", "stream": True}
    if dialect == "messages":
        tools = [{"name": name, "input_schema": _SCHEMA} for name in _NAMES]
        return common | {"max_tokens": 100, "system": system, "tools": tools}, [], "messages"
    if dialect == "responses":
        tools = [{"type": "function", "name": name, "parameters": _SCHEMA} for name in _NAMES]
        return common | {"instructions": system, "tools": tools}, [], "input"
    tools = [{"type": "function", "function": {"name": n, "parameters": _SCHEMA}} for n in _NAMES]
    return common | {"tools": tools}, [{"role": "system", "content": system}], "messages"


def turn(dialect: str, name: str) -> list[Json]:
    arguments = json.dumps({"path": name})
    if dialect == "messages":
        thought = {"type": "thinking", "thinking": _THOUGHT, "signature": ""}
        call = {"type": "tool_use", "id": name, "name": "read", "input": {"path": name}}
        return [{"role": "assistant", "content": [thought, call]}]
    if dialect == "responses":
        return [
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": _THOUGHT}]},
            {"type": "function_call", "call_id": name, "name": "read", "arguments": arguments},
        ]
    call = {"id": name, "type": "function", "function": {"name": "read", "arguments": arguments}}
    return [{"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [call]}]


def result(dialect: str, name: str, text: str) -> Json:
    if dialect == "messages":
        block = {"type": "tool_result", "tool_use_id": name, "content": text}
        return {"role": "user", "content": [block]}
    if dialect == "responses":
        return {"type": "function_call_output", "call_id": name, "output": text}
    return {"role": "tool", "tool_call_id": name, "content": text}


def events(dialect: str, name: str) -> list[Json]:
    """A whole reply in the Messages or the Responses dialect."""
    items = turn(dialect, name)
    if dialect == "responses":
        usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 900}}
        response = {"status": "completed", "output": items, "usage": usage | {"output_tokens": 10}}
        return [{"type": "response.created"}, {"type": "response.completed", "response": response}]
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
    return [
        {"type": "message_start", "message": {"usage": usage}},
        *(
            {"type": "content_block_start", "index": index, "content_block": block}
            for index, block in enumerate(items[0]["content"])
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]
