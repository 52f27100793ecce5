"""Sends a request upstream, and relays the reply as it arrives while reading a copy."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import httpx
from msgspec import structs

from proxy import dialects
from proxy.dialects import Dialect
from proxy.dialects.reader import ReplyReader
from proxy.dialects.wire import TooDeep
from proxy.ledger import faults
from proxy.ledger.book import Entry
from proxy.pipeline import Pipeline, Plan
from proxy.prompt import Reply
from proxy.server.compression import READABLE, Decoder, Undecodable, decoded
from proxy.server.request import Headers, HungUp, Refused, Request
from proxy.server.upstream import BROKEN, Upstream, end_to_end

_IN_A_THREAD = 8 << 20  # bytes of body from which planning would hold up other streams
_MAX_ERROR = 1 << 20


@dataclass(frozen=True)
class Exchange:
    """A finished request, for the log and the recorder. Only a turn has a plan and an entry."""

    request: Request
    status: int | None
    plan: Plan | None = None
    reply: Reply | None = None
    entry: Entry | None = None


class Relay:
    def __init__(self, pipeline: Pipeline, upstream: Upstream, clock: Callable[[], float]) -> None:
        self.pipeline, self.upstream, self._clock = pipeline, upstream, clock
        self.listeners: list[Callable[[Exchange], None]] = []

    async def serve(self, request: Request) -> None:
        with suppress(HungUp):
            body = await request.body()
            if dialect := dialects.for_request(request.method, request.path):
                plan, headers = await self._plan(request, dialect, body)
                await _Turn(self, request, plan, headers, body).run()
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
        work = partial(self.pipeline.plan, dialect, body, request.key, bypass, self._clock())
        try:
            plan = await asyncio.to_thread(work) if len(body) > _IN_A_THREAD else work()
        except TooDeep:
            raise Refused(400, "too_deep", "the request's JSON is nested too deeply.") from None
        headers = [
            (name, _readable(value) if name == b"accept-encoding" else value)
            for name, value in request.headers
            if name != b"content-encoding" or plain is None or plan.model is None
        ]
        return plan, headers

    async def _pass_through(self, request: Request, body: bytes) -> None:
        status = None
        try:
            async with request.while_connected():
                reply = await self.upstream.send(
                    request.method, request.target, request.headers, body
                )
                try:
                    await request.start(status := reply.status_code, end_to_end(reply.headers.raw))
                    async for chunk in _chunks(reply):
                        await request.write(chunk)
                except BROKEN:
                    return  # without its last chunk, the client's connection is cut too
                finally:
                    await reply.aclose()
            await request.write(b"", more=False)
        finally:
            self.publish(Exchange(request, status))


class _Turn:
    """One turn of a conversation. However it ends, it is settled exactly once."""

    def __init__(
        self, relay: Relay, request: Request, plan: Plan, headers: Headers, body: bytes
    ) -> None:
        self._relay, self._request, self._plan, self._headers = relay, request, plan, headers
        self._as_received = body
        self._status: int | None = None
        self._reader = ReplyReader(plan.dialect, streamed=False)
        self._settled = False

    async def run(self) -> None:
        if answer := self._plan.answer:
            self._settle()
            did = self._plan.actions
            return await self._request.respond(answer.status, answer.content_type, answer.body, did)
        try:
            async with self._request.while_connected():
                response, held_back = await self._send()
                try:
                    whole = await self._forward(response, held_back)
                finally:
                    await response.aclose()
        except Refused as refusal:
            self._settle(refusal.code)
            raise
        finally:
            self._settle("client_closed")
        # Without this last chunk the connection is cut, which every client takes for an error.
        if whole:
            await self._request.write(b"", more=False)

    async def _send(self) -> tuple[httpx.Response, bytes | None]:
        """Upstream's response, and its body if that has been read already."""
        plan = self._plan
        first = await self._post(plan.body if plan.model else self._as_received)
        if first.status_code not in (400, 422) or not plan.rewritten:
            return first, None
        error = await _read_error(first)
        text = decoded(error, first.headers.get("content-encoding", "")) or b""
        if faults.kind_of(400, text.decode(errors="replace")) != "context_length":
            with suppress(Refused):
                second = await self._post(plan.own)
                if second.is_success:
                    self._plan = plan.with_own_bytes()
                    return second, None
                await second.aclose()
        first.headers["content-length"] = str(len(error))
        return first, error

    async def _post(self, body: bytes) -> httpx.Response:
        return await self._relay.upstream.send("POST", self._request.target, self._headers, body)

    async def _forward(self, response: httpx.Response, held_back: bytes | None) -> bool:
        """Relay a response, and say whether it may end cleanly."""
        request, headers = self._request, response.headers
        streamed = "text/event-stream" in headers.get("content-type", "").lower()
        encoding = headers.get("content-encoding", "")
        left = int(size) if (size := headers.get("content-length", "")).isdecimal() else -1
        self._status = response.status_code
        self._reader = reader = ReplyReader(self._plan.dialect, streamed)
        decoder = Decoder(encoding)
        # A stream goes without its length, so that it can still be cut or given an error.
        relayed = [
            (name, value)
            for name, value in end_to_end(headers.raw)
            if not (streamed and name.lower() == b"content-length")
        ]
        await request.start(self._status, [*relayed, (b"x-deepwarm", self._plan.actions.encode())])
        fault = None
        try:
            async for chunk in _chunks(response, held_back):
                try:
                    for piece in decoder.feed(chunk):
                        reader.feed(piece)
                except Undecodable:
                    reader.give_up()
                # The client may send its next request the moment that it has the end.
                if ((left := left - len(chunk)) == 0 and not streamed) or reader.transcript.ended:
                    self._settle()
                await request.write(chunk)
        except BROKEN as error:
            fault = "idle_timeout" if isinstance(error, httpx.TimeoutException) else "cut_short"
        reader.finish()
        if reader.transcript.ended or not (fault or (streamed and self._is_unfinished())):
            self._settle()
            return True
        self._settle(fault or "cut_short")
        if streamed and not encoding:
            message = f"deepwarm: upstream's reply was cut short ({fault or 'it ended early'})."
            await request.write(b"\n\n" + self._plan.dialect.error_event("cut_short", message))
            return fault is None
        return False

    def _is_unfinished(self) -> bool:
        return self._status == 200 and not self._reader.transcript.finished

    def _settle(self, fault: str | None = None) -> None:
        if self._settled:
            return
        self._settled = True
        reply = self._reader.finish()
        if fault and not reply.fault and not (reply.usage and self._reader.transcript.finished):
            reply = structs.replace(reply, fault=fault)
        entry = self._relay.pipeline.settle(self._plan, self._status, reply)
        self._relay.publish(Exchange(self._request, self._status, self._plan, reply, entry))


def _chunks(response: httpx.Response, held_back: bytes | None = None) -> AsyncIterator[bytes]:
    stream = response.stream if held_back is None else httpx.ByteStream(held_back)
    assert isinstance(stream, httpx.AsyncByteStream)
    return aiter(stream)


async def _read_error(response: httpx.Response) -> bytes:
    body = bytearray()
    try:
        with suppress(*BROKEN):
            async for chunk in _chunks(response):
                body += chunk
                if len(body) > _MAX_ERROR:
                    break
    finally:
        await response.aclose()
    return bytes(body)


def _readable(accepted: bytes) -> bytes:
    """An `Accept-Encoding` without the encodings in which the proxy couldn't read its copy."""
    codings = accepted.decode("latin-1").split(",")
    kept = [coding for coding in codings if coding.partition(";")[0].strip().lower() in READABLE]
    return ",".join(kept).strip().encode("latin-1") or b"identity"
