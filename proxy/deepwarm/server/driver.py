"""Drives one `exchange` on sockets: it sends, and relays the reply while reading a copy of it."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from deepwarm.dialects import Dialect
from deepwarm.effects import Ask, Booked, Effect, Exchange, Relay, Response, Send
from deepwarm.feature import Answer
from deepwarm.ledger import faults
from deepwarm.prompt import Reply
from deepwarm.server.compression import Undecodable
from deepwarm.server.reply import Copy, Delivery
from deepwarm.server.request import Headers, HttpRequest, Refused
from deepwarm.server.upstream import Broken, Upstream, UpstreamResponse

_MAX_ERROR = 1 << 20
KEEP_ALIVE_SECONDS = 5.0


class Served(NamedTuple):
    """A finished request, for the log and the recorder. Only a turn is booked."""

    request: HttpRequest
    status: int | None
    booked: Booked | None = None


@dataclass
class Driver:
    """However a request ends, its exchange is run to the end, so it is booked exactly once."""

    upstream: Upstream
    publish: Callable[[Served], None]
    request: HttpRequest
    dialect: Dialect
    headers: Headers  # These go with the plain body.
    as_received: bytes

    def __post_init__(self) -> None:
        self._copy = Copy(self.dialect)  # It reads the response at hand.
        self._open: list[UpstreamResponse] = []
        self._streaming_early = False  # The client has a 200 already, to keep it waiting.
        self._error: Refused | None = None  # The client gets this instead of a response.
        self._relaying: tuple[UpstreamResponse, Delivery] | None = None
        self._reply, self._broken = Reply(), ""

    async def run(self, exchange: Exchange, first: Effect) -> None:
        if isinstance(first, Answer):
            self._advance(exchange, None)
            by, status, content_type, body = first
            return await self.request.respond(status, content_type, body, f"{by}_stop")
        effect: Effect | None = first
        async with self.request.while_connected():
            try:
                while effect:
                    effect = self._advance(exchange, await self._perform(effect))
                clean = await self._finish()
            finally:
                self._abandon(exchange, effect)
        # Without this last chunk the connection is cut, which every client takes for an error.
        if clean:
            await self.request.write(b"", more=False)

    def _advance(self, exchange: Exchange, result: object) -> Effect | None:
        """Booking waits for nothing, so it is done before the client's next request is read."""
        try:
            effect = exchange.send(result)
            while isinstance(effect, Booked):
                self.publish(Served(self.request, effect.entry.outcome.status, effect))
                effect = next(exchange)
        except StopIteration:
            return None
        return effect

    def _abandon(self, exchange: Exchange, pending: Effect | None) -> None:
        """Close all responses. If an effect was interrupted, book what is known of it."""
        for response in self._open:
            response.close()
        if pending:
            gone = "shutdown" if self._copy.status else "no_answer"
            reply = self._copy.reply("client_closed" if self.request.gone else gone)
            result = reply if isinstance(pending, Relay) else Response(self._copy.status, reply)
            if isinstance(then := self._advance(exchange, result), Relay):
                self._advance(exchange, then.response.reply)

    async def _perform(self, effect: Effect) -> Response | Reply:
        if isinstance(effect, Ask):
            return await self._keep_alive_during(effect)
        if isinstance(effect, Send):
            return await self._send(effect)
        assert isinstance(effect, Relay)
        return await self._relay(effect)

    async def _send(self, send: Send) -> Response:
        body, headers = send.body, self.headers
        if body is None:
            body, encoding = self.as_received, b"content-encoding"
            headers = [pair for pair in headers if pair[0] != encoding]
            headers += [pair for pair in self.request.headers if pair[0] == encoding]
        self._copy = Copy(self.dialect)
        try:
            response = await self.upstream.send("POST", self.request.target, headers, body)
        except Refused as refusal:
            return Response(None, Reply(fault=refusal.code), refusal)
        self._open.append(response)
        self._copy = Copy(self.dialect, response.status, response.headers)
        if response.status not in send.read_if:
            return Response(response.status, source=response)
        self._copy.feed(await response.peek(_MAX_ERROR))
        return Response(response.status, self._copy.reply(), response)

    async def _ask(self, body: bytes) -> Response:
        response, fault = await self._send(Send(body)), None
        if response.status is None:
            return response
        with closing(response.source) as source:
            try:
                while chunk := await source.read():
                    self._copy.feed(chunk)
            except Broken as error:
                fault = str(error)
        return Response(response.status, self._copy.reply(fault))

    async def _keep_alive_during(self, ask: Ask) -> Response:
        work = asyncio.create_task(self._ask(ask.body))
        try:
            while not (await asyncio.wait([work], timeout=KEEP_ALIVE_SECONDS))[0]:
                if ask.keep_alive:
                    if not self._streaming_early:
                        await self._start_early(ask.by)
                    await self.request.write(b": keep-alive\n\n")
            return work.result()
        finally:
            work.cancel()

    async def _start_early(self, feature: str) -> None:
        self._streaming_early = True
        # What follows a plain comment can't be compressed.
        self.headers = [pair for pair in self.headers if pair[0] != b"accept-encoding"]
        self.headers.append((b"accept-encoding", b"identity"))
        headers = [(b"content-type", b"text/event-stream"), (b"x-deepwarm", feature.encode())]
        await self.request.start(200, headers)

    async def _relay(self, relay: Relay) -> Reply:
        """Relay up to the end of the reply. `_finish` sends whatever follows that."""
        status, reply, response = relay.response
        if status is None:
            self._error = response
            return reply
        self._copy = copy = Copy(self.dialect, status, response.headers)
        delivery = Delivery(self.dialect, relay.translator, copy)
        if not self._streaming_early:
            await self.request.start(status, delivery.headers(response.headers, relay.actions))
        elif status != 200 or not copy.streamed or not delivery.plain:
            copy.feed(await response.peek(_MAX_ERROR))
            message = (reply := copy.reply()).detail or f"deepwarm: upstream answered {status}."
            self._error = Refused(status, faults.kind_of(status, message), message, prefix="")
            return reply
        self._relaying = response, delivery
        await self._pump(response, delivery, until_the_reply_ends=True)
        self._reply = copy.reply(self._broken or None)
        return self._reply

    async def _pump(
        self, response: UpstreamResponse, delivery: Delivery, until_the_reply_ends: bool
    ) -> None:
        try:
            while chunk := await response.read():
                if until_the_reply_ends:
                    self._copy.feed(chunk)
                await self.request.write(delivery.feed(chunk))
                if until_the_reply_ends and self._copy.ended:
                    return
        except Broken as error:
            self._broken = str(error)
        except Undecodable:
            self._broken = "cut_short"

    async def _finish(self) -> bool:
        """Send the last of the response, and say whether it may end cleanly."""
        if self._error:
            if not self._streaming_early:
                raise self._error
            return await self._end_with_error(self._error.code, str(self._error))
        assert self._relaying
        (response, delivery), copy = self._relaying, self._copy
        if copy.ended and not self._broken:
            await self._pump(response, delivery, until_the_reply_ends=False)
        if rest := delivery.finish():
            await self.request.write(rest)
        if copy.ended or not (self._broken or self._reply.fault == "cut_short"):
            return True
        if copy.streamed and delivery.plain:
            cause = self._broken or "it ended early"
            message = f"deepwarm: upstream's reply was cut short ({cause})."
            return await self._end_with_error("cut_short", message) and not self._broken
        return False

    async def _end_with_error(self, code: str, message: str) -> bool:
        await self.request.write(b"\n\n" + self.dialect.error_event(code, message))
        return True
