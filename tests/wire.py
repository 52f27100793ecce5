"""Requests as a client writes them, in each dialect. Shares no code with the proxy's writers."""

import json


def request(dialect, model, history, tools, **extra):
    writer = {"chat": _chat, "messages": _messages, "responses": _responses}[dialect]
    body = {"model": model, **writer(history, tools), **extra}
    return {key: value for key, value in body.items() if value != []}


def _chat(history, tools):
    def message(m):
        raw = {"role": m.role, "content": m.text}
        if m.reasoning is not None:
            raw["reasoning_content"] = m.reasoning
        if m.calls:
            raw["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in m.calls
            ]
        return raw | ({"tool_call_id": m.call_id} if m.role == "tool" else {})

    specs = [{"name": name, "parameters": schema} for name, schema in tools.items()]
    return {
        "messages": [message(m) for m in history],
        "tools": [{"type": "function", "function": spec} for spec in specs],
    }


def _messages(history, tools):
    body = {"max_tokens": 4096, "messages": []}
    body["tools"] = [{"name": name, "input_schema": schema} for name, schema in tools.items()]
    for index, m in enumerate(history):
        if m.role == "system" and index == 0:
            body["system"] = m.text
            continue
        blocks = [{"type": "text", "text": m.text}] if m.text or not m.calls else []
        if m.role == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": m.call_id, "content": m.text}]
            blocks[0] |= {} if m.flagged is None else {"is_error": m.flagged}
        if m.reasoning is not None:
            blocks.insert(0, {"type": "thinking", "thinking": m.reasoning, "signature": "s"})
        for c in m.calls:
            use = {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)}
            blocks.append(use)
        if m.role in ("tool", "user") and index and history[index - 1].role == "tool":
            body["messages"][-1]["content"] += blocks
        else:
            role = "user" if m.role == "tool" else m.role
            body["messages"].append({"role": role, "content": blocks})
    body["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return body


def _responses(history, tools):
    items = []
    body = {"input": items}
    body["tools"] = [{"type": "function", "name": n, "parameters": s} for n, s in tools.items()]
    for index, m in enumerate(history):
        if m.reasoning:
            content = [{"type": "reasoning_text", "text": m.reasoning}]
            items.append({"type": "reasoning", "summary": [], "content": content})
        if m.role == "system" and index == 0:
            body["instructions"] = m.text
        elif m.role == "tool":
            items.append({"type": "function_call_output", "call_id": m.call_id, "output": m.text})
        elif m.text or not m.calls:
            part = {
                "type": "output_text" if m.role == "assistant" else "input_text",
                "text": m.text,
            }
            items.append({"type": "message", "role": m.role, "content": [part]})
        for c in m.calls:
            call = {"call_id": c.id, "name": c.name, "arguments": c.arguments}
            items.append({"type": "function_call", **call})
    return body
