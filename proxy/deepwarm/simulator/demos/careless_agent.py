"""The demo's agent breaks the cache as real agents do. `script` gives its model's replies."""

import json
from datetime import datetime, timedelta
from typing import Any

import httpx

from deepwarm.prompt import Call, Message, Prompt

STORY = (
    "A scripted agent works through five tasks on a simulated DeepSeek V4 Pro. It puts the time\n"
    "and git status in its system prompt, shuffles its tools, trims the model's reasoning,\n"
    "and ends up reading a missing file over and over."
)
_TASKS = {
    "How are orders priced?": ["orders.py", "prices.py", "taxes.py"],
    "Where do refunds happen?": ["refunds.py", "payments.py"],
    "Check the stock logic.": ["stock.py", "shipping.py"],
    "Are invoices covered by tests?": ["invoices.py", "test_invoices.py"],
    "Raise the timeout.": ["settings.py"] * 12,
}


def script(prompt: Prompt) -> Message:
    asked = max(index for index, message in enumerate(prompt.messages) if message.text in _TASKS)
    files = _TASKS[prompt.messages[asked].text]
    done = sum(message.role == "tool" for message in prompt.messages[asked:])
    if done == len(files):
        return Message("assistant", f"I have been through {files[-1]}.", reasoning="That is all.\n")
    call = Call(f"call_{asked}_{done}", "read", json.dumps({"path": files[done]}))
    return Message("assistant", reasoning=f"I should look at {files[done]}.\n", calls=(call,))


def work(url: str) -> str:
    """Do every task against a base URL, and return the last answer, or the error that ended it."""
    history: list[dict[str, Any]] = []
    clock, tools = datetime(2026, 3, 9, 23, 50), ["read", "write", "shell"]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for number, task in enumerate(_TASKS):
            history.append({"role": "user", "content": task})
            tools = tools[1:] + tools[:1]
            while history[-1]["role"] != "assistant":
                clock += timedelta(seconds=50)
                request = {
                    "model": "deepseek-v4-pro",
                    "messages": [{"role": "system", "content": _system(clock, number)}, *history],
                    "tools": [_tool(name) for name in tools],
                }
                response = client.post("/v1/chat/completions", json=request)
                if response.headers.get("x-deepwarm") == "guard_stop":
                    return str(response.json()["error"]["message"])
                turn = response.raise_for_status().json()["choices"][0]["message"]
                turn["reasoning_content"] = turn.get("reasoning_content", "").strip()
                history += [turn, *map(_run, turn.get("tool_calls") or ())]
    return str(history[-1]["content"])


def _system(now: datetime, tasks_done: int) -> str:
    status = "".join(f"?? notes_{number}.md\n" for number in range(tasks_done)) or "(clean)\n"
    return (
        f"You maintain a web shop.\nCurrent date and time is: {now:%Y-%m-%d %H:%M:%S}\n"
        f"Git status:\n{status}\nRead the code before you answer."
    )


def _tool(name: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def _run(call: dict[str, Any]) -> dict[str, Any]:
    path = json.loads(call["function"]["arguments"])["path"]
    name = path.removesuffix(".py")
    text = "".join(f"def {name}_{n}(cart):\n    return cart.total * {n}\n\n" for n in range(400))
    if path == "settings.py":
        text = f"Error: file not found: {path}"
    return {"role": "tool", "tool_call_id": call["id"], "content": text}
