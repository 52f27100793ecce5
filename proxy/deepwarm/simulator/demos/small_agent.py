"""The agent of `deepwarm demo task`. It takes a prompt on stdin, and can read and write files.

Like a real agent, it resumes its conversation in each pass. Its one argument is the file for that.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import httpx

_RULES = "".join(f"House rule {n}: keep change {n} small, and test it.\n" for n in range(1, 400))
_TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("read", "write")
]


def work(prompt: str, session: Path) -> str:
    history: list[dict[str, Any]] = [{"role": "system", "content": _RULES}]
    if session.exists():
        history = json.loads(session.read_bytes())
    history.append({"role": "user", "content": prompt})
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = os.environ["OPENAI_BASE_URL"]
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
        while history[-1]["role"] != "assistant":
            request = {"model": "deepseek-v4-pro", "messages": history, "tools": _TOOLS}
            response = client.post("/chat/completions", json=request).raise_for_status()
            history.append(reply := response.json()["choices"][0]["message"])
            for call in reply.get("tool_calls") or ():
                result = _use(**json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    session.write_text(json.dumps(history), encoding="utf-8")
    return str(history[-1]["content"])


def _use(path: str, text: str | None = None) -> str:
    if text is None:
        return Path(path).read_text(encoding="utf-8")
    Path(path).write_text(text, encoding="utf-8")
    return f"Wrote {path}."


if __name__ == "__main__":
    print(work(sys.stdin.read(), Path(sys.argv[1])))
