"""A task's own requests to the proxy: for its figures, and for a model's reply."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Annotated, Literal, Self

import httpx
import msgspec
from msgspec import Meta, Struct

from deepwarm.providers.provider import DEEPSEEK
from deepwarm.text.display import clipped, printable
from deepwarm.text.keys import without_key

_STATS_SECONDS = 10
_MAX_REASON = 300


class NoAnswer(Exception):
    """The proxy or the model gave nothing usable. The message is one line, and says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(printable(clipped(" ".join(reason.split()), _MAX_REASON)))


class Busy(NoAnswer):
    """The same request may succeed a little later."""


class Function(Struct):
    name: str
    arguments: str = ""


class ToolCall(Struct, tag="function"):
    id: str
    function: Function


class Message(Struct, omit_defaults=True):
    role: str = ""
    content: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    def __post_init__(self) -> None:
        # Bytes that are not UTF-8, in a diff or a file's name, can't be written as JSON.
        self.content = (self.content or "").encode(errors="replace").decode()


class Thinking(Struct):
    type: Literal["enabled", "disabled"]


class ChatRequest(Struct, omit_defaults=True):
    model: str
    messages: Sequence[Message]
    thinking: Thinking
    reasoning_effort: str | None = None
    tools: Sequence[object] | None = None
    max_tokens: int | None = None


class Choice(Struct):
    message: Message
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        return (self.message.content or "").replace("\0", "").strip()

    @property
    def is_whole(self) -> bool:
        """Whether it was neither cut short nor left with a tool call's markup in its text."""
        return self.finish_reason in ("stop", "tool_calls") and "｜DSML｜" not in self.text


class _Completion(Struct):
    choices: Annotated[list[Choice], Meta(min_length=1)]


class Client:
    def __init__(
        self,
        url: str,
        key: str | None,
        token: str | None,
        key_variable: str = DEEPSEEK.key_variable,
    ) -> None:
        """`key` is the host's, and goes only to the model. `token` goes only to `/stats`."""
        self._key_variable = key_variable or "the key"
        self._key, self._token = (key or "").strip(), token or ""
        self._http = httpx.Client(base_url=url, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def stats(self) -> bytes:
        """Return the report on what the proxy has served since it started."""
        # Unlike a header, a query can carry any character that a token may have.
        query = {"run": "current", "token": self._token}
        response, body = self._send(
            self._http.build_request("GET", "/stats", params=query, timeout=_STATS_SECONDS),
            _STATS_SECONDS,
        )
        if response.status_code != 200:
            raise NoAnswer(f"/stats answered {response.status_code}")
        return body

    def complete(self, chat: ChatRequest, seconds: float) -> Choice:
        """Ask a model once. What the proxy answers in its place is never returned as a reply."""
        headers = {b"content-type": b"application/json"}
        if self._key:
            headers[b"authorization"] = f"Bearer {self._key}".encode(errors="replace")
        content = msgspec.json.encode(chat)
        request = self._http.build_request(
            "POST", "/chat/completions", content=content, headers=headers, timeout=seconds
        )
        response, body = self._send(request, seconds)
        if response.headers.get("x-deepwarm") == "guard_stop":
            raise NoAnswer("the loop guard stopped it, as it kept making the same tool calls")
        status = response.status_code
        if status == 200:
            with suppress(ValueError):  # After a long wait, DeepSeek may send an error with a 200.
                return msgspec.json.decode(body, type=_Completion).choices[0]
        failure = Busy if status in (200, 429) or status >= 500 else NoAnswer
        raise failure(f"the request failed ({status}): {self._reason(body)}")

    def _send(self, request: httpx.Request, seconds: float) -> tuple[httpx.Response, bytes]:
        deadline, body = time.monotonic() + seconds, bytearray()
        try:
            with closing(self._http.send(request, stream=True)) as response:
                # A queued request is sent blank lines, so the limit on each read is not enough.
                for chunk in response.iter_bytes():
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    body += chunk
        except httpx.TimeoutException:
            raise NoAnswer(f"no answer came in {seconds:g} seconds") from None
        except httpx.HTTPError as error:
            # The error's own text may quote the key.
            raise NoAnswer(f"the connection to the proxy failed ({type(error).__name__})") from None
        return response, bytes(body)

    def _reason(self, body: bytes) -> str:
        message = "the reply could not be read"
        with suppress(ValueError, LookupError, TypeError):
            message = str(msgspec.json.decode(body)["error"]["message"])
        if not self._key:
            return f"{message} ({self._key_variable} is not set)"
        return without_key(message, self._key.encode(errors="replace"))
