"""Reads a request, and has it planned as a turn or passed through."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from msgspec.structs import replace

from deepwarm import dialects
from deepwarm.dialects import Dialect
from deepwarm.dialects.wire import TooDeep
from deepwarm.pipeline import Pipeline
from deepwarm.plan import Plan, without_key
from deepwarm.server.compression import READABLE, decoded
from deepwarm.server.request import Headers, HungUp, Refused, Request
from deepwarm.server.turn import Exchange, Turn
from deepwarm.server.upstream import BROKEN, Upstream, chunks, end_to_end

# From this many bytes, or JSON objects, planning would hold up other streams.
_HEAVY_BYTES, _HEAVY_OBJECTS = 5 << 20, 10_000
_SAMPLE = 1 << 14
_DECODED_AT_ONCE = 2  # however small, each compressed body may grow to the limit


class Relay:
    def __init__(self, pipeline: Pipeline, upstream: Upstream, clock: Callable[[], float]) -> None:
        self.pipeline, self.upstream, self._clock = pipeline, upstream, clock
        self.listeners: list[Callable[[Exchange], None]] = []
        self._turnstile = asyncio.Lock()
        self._decoding = asyncio.Semaphore(_DECODED_AT_ONCE)

    async def serve(self, request: Request) -> None:
        with suppress(HungUp):
            body = await request.body()
            if dialect := dialects.for_request(request.method, request.path):
                async with self._decoding if request.header(b"content-encoding") else nullcontext():
                    plan, headers = await self._plan(request, dialect, body)
                await Turn(
                    self.pipeline, self.upstream, self.publish, request, headers, plan, body
                ).run()
            else:
                await self._pass_through(request, body)

    def publish(self, exchange: Exchange) -> None:
        for listener in self.listeners:
            listener(exchange)

    async def _plan(self, request: Request, dialect: Dialect, body: bytes) -> tuple[Plan, Headers]:
        encoding = request.header(b"content-encoding")
        plain = await asyncio.to_thread(decoded, body, encoding) if encoding else None
        body = body if plain is None else plain
        bypass = request.header(b"x-deepwarm-bypass").lower() in ("1", "true", "yes")
        key = request.key
        work = partial(self.pipeline.plan, dialect, body, key, bypass, self._clock())
        try:
            plan = await (asyncio.to_thread(work) if _is_heavy(body) else self._in_turn(work))
        except TooDeep:
            raise Refused(400, "too_deep", "the request's JSON is nested too deeply.") from None
        if (shown := without_key(plan.requested, key)) != plan.requested:
            plan = replace(plan, requested=shown)
        headers = [
            (name, _readable(value) if name == b"accept-encoding" else value)
            for name, value in request.headers
            if name != b"content-encoding" or plain is None or plan.model is None
        ]
        return plan, headers

    async def _in_turn(self, work: Callable[[], Plan]) -> Plan:
        """Requests that come at once are planned one by one, with replies relayed in between."""
        async with self._turnstile:
            await asyncio.sleep(0)
            return work()

    async def _pass_through(self, request: Request, body: bytes) -> None:
        status = None
        try:
            async with request.while_connected():
                reply = await self.upstream.send(
                    request.method, request.target, request.headers, body
                )
                try:
                    await request.start(status := reply.status_code, end_to_end(reply.headers.raw))
                    async for chunk in chunks(reply):
                        await request.write(chunk)
                except BROKEN:
                    return  # without its last chunk, the client's connection is cut too
                finally:
                    await reply.aclose()
            await request.write(b"", more=False)
        finally:
            self.publish(Exchange(request, status))


def _is_heavy(body: bytes) -> bool:
    middle = len(body) // 2
    objects = body.count(b'{"', middle, middle + _SAMPLE) * len(body) // _SAMPLE
    return len(body) > _HEAVY_BYTES or objects > _HEAVY_OBJECTS


def _readable(accepted: bytes) -> bytes:
    """An `Accept-Encoding` without the encodings in which the proxy couldn't read its copy."""
    codings = accepted.decode("latin-1").split(",")
    kept = [coding for coding in codings if coding.partition(";")[0].strip().lower() in READABLE]
    return ",".join(kept).strip().encode("latin-1") or b"identity"
