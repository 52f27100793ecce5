"""Reads a request, and starts its exchange or passes it through."""

import asyncio
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress

from deepwarm import dialects
from deepwarm.core import Core
from deepwarm.dialects import Dialect
from deepwarm.dialects.wire import TooDeep
from deepwarm.effects import Effect, Exchange
from deepwarm.exchange import exchange
from deepwarm.keys import without_key
from deepwarm.ledger.entries import Origin
from deepwarm.request import Incoming
from deepwarm.server.compression import READABLE, decoded
from deepwarm.server.driver import Driver, Served
from deepwarm.server.request import HttpRequest, HungUp, Refused
from deepwarm.server.upstream import Broken, Upstream, end_to_end

# From this many bytes, or JSON objects, reading a request would hold up other streams.
_HEAVY_BYTES, _HEAVY_OBJECTS = 5 << 20, 10_000
_MAX_NAME = 200
_SAMPLE = 1 << 14
_DECODED_AT_ONCE = 2  # However small it is, a compressed body may grow to the limit.


class Relay:
    def __init__(self, core: Core, upstream: Upstream, clock: Callable[[], float]) -> None:
        self._core, self._upstream, self._clock = core, upstream, clock
        self.listeners: list[Callable[[Served], None]] = []
        self.origin: Origin | None = None  # Without one, each request's headers say it.
        self._turnstile = asyncio.Lock()
        self._decoding = asyncio.Semaphore(_DECODED_AT_ONCE)

    async def serve(self, request: HttpRequest) -> None:
        with suppress(HungUp):
            body = await request.body()
            if dialect := dialects.for_request(request.method, request.path):
                await self._drive(request, dialect, body)
            else:
                await self._pass_through(request, body)

    def _publish(self, served: Served) -> None:
        for listener in self.listeners:
            listener(served)

    async def _drive(self, request: HttpRequest, dialect: Dialect, as_received: bytes) -> None:
        encoding = request.header(b"content-encoding")
        bypass = request.header(b"x-deepwarm-bypass").lower() in ("1", "true", "yes")
        origin = self.origin or _origin_of(request)
        async with self._decoding if encoding else nullcontext():
            plain = await asyncio.to_thread(decoded, as_received, encoding) if encoding else None
            body = as_received if plain is None else plain
            at = self._clock()
            incoming = Incoming(dialect, body, request.key, at, bypass, origin, request.path)
            steps = exchange(self._core, incoming)
            first = await self._begin(steps, body)
        headers = [
            (name, _readable(value) if name == b"accept-encoding" else value)
            for name, value in request.headers
            if name != b"content-encoding" or plain is None
        ]
        driver = Driver(self._upstream, self._publish, request, dialect, headers, as_received)
        await driver.run(steps, first)

    async def _begin(self, steps: Exchange, body: bytes) -> Effect:
        try:
            if _is_heavy(body):
                return await asyncio.to_thread(next, steps)
            # Requests that come at once begin one by one, with replies relayed in between.
            async with self._turnstile:
                await asyncio.sleep(0)
                return next(steps)
        except TooDeep:
            raise Refused(400, "too_deep", "the request's JSON is nested too deeply.") from None

    async def _pass_through(self, request: HttpRequest, body: bytes) -> None:
        status = None
        try:
            async with request.while_connected():
                reply = await self._upstream.send(
                    request.method, request.target, request.headers, body
                )
                with closing(reply):
                    await request.start(status := reply.status, end_to_end(reply.headers))
                    while chunk := await reply.read():
                        await request.write(chunk)
            await request.write(b"", more=False)
        except Broken:
            pass  # Without its last chunk, the client's connection is cut too.
        finally:
            self._publish(Served(request, status))


def _origin_of(request: HttpRequest) -> Origin:
    agent = Origin.product(request.header(b"user-agent"))
    project = request.header(b"x-deepwarm-project").encode("latin-1").decode(errors="replace")
    return Origin(*(without_key(name, request.key)[:_MAX_NAME] for name in (project, agent)))


def _is_heavy(body: bytes) -> bool:
    middle = len(body) // 2
    objects = body.count(b'{"', middle, middle + _SAMPLE) * len(body) // _SAMPLE
    return len(body) > _HEAVY_BYTES or objects > _HEAVY_OBJECTS


def _readable(accepted: bytes) -> bytes:
    """An `Accept-Encoding` without the encodings in which the proxy couldn't read its copy."""
    codings = accepted.decode("latin-1").split(",")
    kept = [coding for coding in codings if coding.partition(";")[0].strip().lower() in READABLE]
    return ",".join(kept).strip().encode("latin-1") or b"identity"
