"""Send the live check's requests, within the limits that its maximum cost rests on."""

from typing import Any, NamedTuple

import httpx

from deepwarm.prompt import Usage
from deepwarm.settings import SetupError

MAX_OUTPUT = 300
Json = dict[str, Any]


class Answered(NamedTuple):
    message: Json
    usage: Usage
    actions: str  # This is the response's `x-deepwarm` header.

    @property
    def text(self) -> str:
        return self.message.get("content") or ""

    @property
    def called(self) -> list[str]:
        return [call["function"]["name"] for call in self.message.get("tool_calls") or ()]


def shelves(count: int) -> str:
    """Text that makes a prompt long enough to be worth caching."""
    return "".join(f"Shelf {n} holds {n * 7 % 31} boxes.\n" for n in range(count))


def tool(name: str, description: str = "") -> Json:
    function = {"name": name, "description": description, "parameters": {"type": "object"}}
    return {"type": "function", "function": function}


class Caller:
    def __init__(self, client: httpx.Client, model: str, max_bytes: int) -> None:
        self._client, self._model, self._max_bytes = client, model, max_bytes
        self.simulated = False

    def ask(
        self, system: str, history: list[Json], bypass: bool = False, **fields: Any
    ) -> Answered:
        messages = [{"role": "system", "content": system}, *history]
        body = {"model": self._model, "messages": messages, "max_tokens": MAX_OUTPUT}
        body |= {"thinking": {"type": "disabled"}} | {k: v for k, v in fields.items() if v}
        headers = {"x-deepwarm-bypass": "1"} if bypass else {}
        request = self._client.build_request(
            "POST", "/chat/completions", json=body, headers=headers
        )
        if len(request.content) > self._max_bytes:
            raise SetupError("not sent: the replies so far were longer than was asked for")
        try:
            response = self._client.send(request).raise_for_status()
            reply = response.json()
            counts = ("prompt_cache_hit_tokens", "prompt_cache_miss_tokens", "completion_tokens")
            usage = Usage(*(reply["usage"][name] for name in counts))
            self.simulated = reply["id"].startswith("simulated")
            message = dict(reply["choices"][0]["message"])
            return Answered(message, usage, response.headers["x-deepwarm"])
        except httpx.HTTPStatusError as error:
            raise SetupError(f"upstream answered {error.response.status_code}") from None
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            raise SetupError("upstream's reply was cut short, or has no usage") from None
