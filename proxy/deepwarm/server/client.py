"""Read a client's HTTP request, and send the response to it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from io import BytesIO

from starlette.types import Receive, Scope, Send

from deepwarm import dialects
from deepwarm.dialects.wire import encode

MAX_BODY = 64 << 20
_CREDENTIALS = (b"authorization", b"x-api-key", b"api-key", b"x-dsh-auth-token")
# DeepSeek Harness spoke Chat up to 0.1 and speaks Messages since. One address serves both.
_CHAT_AT_THE_MESSAGES_ADDRESS = "/anthropic/chat/completions"
Header = tuple[bytes, bytes]
Headers = list[Header]


class Refused(Exception):
    """The proxy itself answers the client with this error."""

    def __init__(self, status: int, code: str, message: str, prefix: str = "deepwarm: ") -> None:
        super().__init__(prefix + message)
        self.status, self.code = status, code


class HungUp(Exception):
    """The client has disconnected."""


def too_large() -> Refused:
    return Refused(413, "request_too_large", f"the request body is over {MAX_BODY >> 20} MiB.")


def _key_in(headers: Headers) -> bytes:
    """Return the API key from any header. Several keys are joined with spaces."""
    values = (value.split() for name, value in headers if name in _CREDENTIALS)
    return b" ".join(sorted({words[-1] for words in values if words}))


class HttpRequest:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: Headers = scope["headers"]
        query = scope["query_string"]
        raw_path = scope["raw_path"]
        if self.path == _CHAT_AT_THE_MESSAGES_ADDRESS:
            self.path, raw_path = "/chat/completions", b"/chat/completions"
        self.target: bytes = raw_path + (b"?" + query if query else b"")
        self.by_name: dict[bytes, bytes] = dict(self.headers)
        self.key = _key_in(self.headers)
        self._receive, self._send = receive, send
        self.started = self.gone = False

    def header(self, name: bytes) -> str:
        return self.by_name.get(name, b"").decode("latin-1").strip()

    def replace_keys(self, keys: dict[bytes, bytes]) -> None:
        """Give each header that has a key its replacement, or drop it if there is none."""
        others = [(name, value) for name, value in self.headers if name not in _CREDENTIALS]
        given = ((name, value.split()) for name, value in self.headers if name in _CREDENTIALS)
        self.headers = others + [
            (name, b" ".join([*words[:-1], keys[words[-1]]]))
            for name, words in given
            if words and words[-1] in keys
        ]
        self.key = _key_in(self.headers)

    async def body(self) -> bytes:
        declared = self.header(b"content-length")
        if declared.isdecimal() and int(declared) > MAX_BODY:
            raise too_large()
        received = BytesIO()  # Unlike a list that is joined, this holds each byte only once.
        while (message := await self._receive())["type"] == "http.request":
            received.write(message.get("body", b""))
            if received.tell() > MAX_BODY:
                raise too_large()
            if not message.get("more_body"):
                return received.getvalue()
        raise HungUp

    @asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Interrupt the block with `HungUp` as soon as the client disconnects."""

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self.gone = True
            deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            raise HungUp from None

    async def start(self, status: int, headers: Iterable[Header]) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": more})

    async def respond(
        self, status: int, content_type: str, body: bytes, actions: str = "none"
    ) -> None:
        headers = {"content-type": content_type, "content-length": len(body), "x-deepwarm": actions}
        if 400 <= status < 500:
            headers["x-should-retry"] = "false"
        await self.start(status, [(k.encode(), str(v).encode()) for k, v in headers.items()])
        await self.write(body, more=False)

    async def refuse(self, refusal: Refused) -> None:
        error = dialects.for_errors(self.path).error(refusal.status, refusal.code, str(refusal))
        await self.respond(refusal.status, "application/json", encode(error))
