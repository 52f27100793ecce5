"""Drives one `exchange` on sockets: it sends, and relays the reply while reading a copy of it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.dialects import Dialect
from deepwarm.ledger import faults
from deepwarm.pipeline.effects import Ask, Booked, Effect, Exchange, Relay, Response, Send
from deepwarm.pipeline.feature import Answer
from deepwarm.pipeline.watching import Watching, unwatched
from deepwarm.prompt import Reply
from deepwarm.server.client import Header, Headers, HttpRequest, Refused
from deepwarm.server.compression import Undecodable
from deepwarm.server.delivery import Copy, Delivery, concerned
from deepwarm.server.upstream import Broken, Upstream, UpstreamResponse

_MAX_ERROR = 1 << 20
_MAX_HELD_BACK = 128 << 20  # The longest reply is about this large as a stream.
KEEP_ALIVE_SECONDS = 5.0
_KEEP_ALIVE = b": keep-alive\n\n"


class Finished(NamedTuple):
    """A finished request, for the log and the recorder. Only a turn is booked."""

    request: HttpRequest
    status: int | None
    booked: Booked | None = None


@dataclass
class Driver:
    """However a request ends, its exchange is run to the end, so it is booked exactly once."""

    upstream: Upstream
    publish: Callable[[Finished], None]
    request: HttpRequest
    dialect: Dialect
    headers: Headers  # These are the headers for the body once it is decompressed.
    as_received: bytes

    def __post_init__(self) -> None:
        self._copy: Copy | None = None  # This is reading the latest response from upstream.
        self._open: list[UpstreamResponse] = []
        self._streaming_early = False  # The client has a 200 already, to keep it waiting.
        self._error: Refused | None = None  # The client gets this instead of a response.
        self._relaying: tuple[UpstreamResponse, Delivery] | None = None
        self._reply, self._broken = Reply(), ""

    async def run(
        self, exchange: Exchange, first: Effect, book_in_a_thread: Callable[[Reply], None] | None
    ) -> None:
        """Perform each effect. If `book_in_a_thread` is given, it runs the exchange's last part."""
        if isinstance(first, Answer):
            self._advance(exchange, None)
            by, status, content_type, body, *_ = first
            return await self.request.respond(status, content_type, body, f"{by}_stop")
        effect: Effect | None = first
        async with self.request.while_connected():
            try:
                while effect:
                    result = await self._perform(effect)
                    if book_in_a_thread and isinstance(result, Reply):
                        effect = None
                        book_in_a_thread(result)
                    else:
                        effect = self._advance(exchange, result)
                clean = await self._finish()
            finally:
                self._abandon(exchange, effect)
        # Without this last chunk the connection is cut, which every client takes for an error.
        if clean:
            await self.request.write(b"", more=False)

    def _advance(self, exchange: Exchange, result: object) -> Effect | None:
        """Get the next effect. Booking never awaits, so it ends before the next request begins."""
        try:
            effect = exchange.send(result)
            while isinstance(effect, Booked):
                self.publish(Finished(self.request, effect.entry.outcome.status, effect))
                effect = next(exchange)
        except StopIteration:
            return None
        return effect

    def _abandon(self, exchange: Exchange, pending: Effect | None) -> None:
        """Close all responses. If an effect was interrupted, book what is known of it."""
        for response in self._open:
            response.close()
        if pending:
            copy = self._copy or Copy(self.dialect)
            gone = "shutdown" if copy.status else "no_answer"
            reply = copy.watch.reviewed(copy.reply("client_closed" if self.request.gone else gone))
            result = reply if isinstance(pending, Relay) else Response(copy.status, reply)
            if isinstance(then := self._advance(exchange, result), Relay):
                self._advance(exchange, then.response.reply)

    async def _perform(self, effect: Effect) -> Response | Reply:
        if isinstance(effect, Ask):
            return await self._keep_alive_during(
                self._ask(effect), effect.by if effect.keep_alive else ""
            )
        if isinstance(effect, Send):
            return await self._send(effect)
        assert isinstance(effect, Relay)
        return await self._relay(effect)

    async def _send(self, send: Send) -> Response:
        if send.hold_back:
            self._accept_only_plain()
        body, headers = send.body, _with(self.headers, send.headers)
        if body is None:
            body, encoding = self.as_received, b"content-encoding"
            headers = [pair for pair in headers if pair[0] != encoding]
            headers += [pair for pair in self.request.headers if pair[0] == encoding]
        self._copy = None
        try:
            if send.body is not None:  # Another vendor's model may well have this dialect there.
                self.upstream.check_serves(self.dialect.NAME)
            response = await self.upstream.send("POST", self.request.target, headers, body)
        except Refused as refusal:
            return Response(None, Reply(fault=refusal.code, detail=str(refusal)), refusal)
        self._open.append(response)
        if send.hold_back and response.status == 200:
            copy = self._start_reading(response, send.watching)
            return await self._keep_alive_during(
                self._hold_back(response, copy), send.hold_back if copy.streamed else ""
            )
        if response.status not in send.read_if:
            return Response(response.status, source=response)
        copy = self._start_reading(response)
        copy.feed(await response.peek(_MAX_ERROR))
        return Response(response.status, copy.reply(), response)

    def _start_reading(self, response: UpstreamResponse, watching: Watching = unwatched) -> Copy:
        self._copy = Copy(self.dialect, response.status, response.headers, watching)
        response.gives_up = self._copy.watch.ends
        return self._copy

    async def _hold_back(self, response: UpstreamResponse, copy: Copy) -> Response:
        def is_enough(chunk: bytes) -> bool:
            copy.feed(chunk)
            return copy.watch.ends_after(chunk)

        body = await response.peek(_MAX_HELD_BACK, is_enough)
        reply = copy.reply()
        if copy.watch.ending and not reply.message:  # Its last half event is no damage.
            return Response(200, source=response)
        is_damaged = reply.damaged or len(body) > _MAX_HELD_BACK
        return Response(200, replace(reply, damaged=is_damaged), response)

    async def _ask(self, ask: Ask) -> Response:
        response, fault = await self._send(Send(ask.body, headers=ask.headers)), None
        if response.status is None:
            return response
        with closing(response.source) as source:
            copy = self._start_reading(source)
            try:
                while chunk := await source.read():
                    copy.feed(chunk)
            except Broken as error:
                fault = str(error)
        return Response(response.status, copy.reply(fault))

    async def _keep_alive_during(
        self, waiting: Coroutine[None, None, Response], by: str
    ) -> Response:
        """Wait for a response. If `by` names a feature, send the client comments meanwhile."""
        work = asyncio.create_task(waiting)
        try:
            while not (await asyncio.wait([work], timeout=KEEP_ALIVE_SECONDS))[0]:
                if by:
                    if not self._streaming_early:
                        await self._start_early(by)
                    await self.request.write(_KEEP_ALIVE)
            return work.result()
        finally:
            work.cancel()

    async def _start_early(self, feature: str) -> None:
        self._streaming_early = True
        self._accept_only_plain()
        headers = [(b"content-type", b"text/event-stream"), (b"x-deepwarm", feature.encode())]
        await self.request.start(200, headers)

    def _accept_only_plain(self) -> None:
        """Ask for an uncompressed reply, since it may have to follow uncompressed comments."""
        self.headers = [pair for pair in self.headers if pair[0] != b"accept-encoding"]
        self.headers.append((b"accept-encoding", b"identity"))

    async def _relay(self, relay: Relay) -> Reply:
        """Relay up to the end of the reply. `_finish` sends whatever follows that."""
        status, reply, response = relay.response
        if status is None:
            self._error = response
            return reply
        copy = self._start_reading(response, relay.watching)
        edits = copy.watch.edits
        # A body of known length is here at once. If no edit wants it, it keeps its headers.
        is_here = edits and copy.has_a_length and not copy.streamed
        if is_here and len(body := await response.peek(_MAX_ERROR)) <= _MAX_ERROR:
            edits = concerned(edits, body, copy.encoding)
        delivery = Delivery(edits, copy)
        if not self._streaming_early:
            await self.request.start(status, delivery.headers(response.headers, relay.actions))
        elif status != 200 or not copy.streamed or not delivery.plain:
            copy.feed(await response.peek(_MAX_ERROR))
            message = (reply := copy.reply()).detail or f"deepwarm: upstream answered {status}."
            self._error = Refused(status, faults.kind_of(status, message), message, prefix="")
            return reply
        self._relaying = response, delivery
        await self._pump(response, delivery, until_the_reply_ends=True)
        reply = copy.reply(self._broken or None)
        if not copy.streamed and (rest := delivery.finish()):  # A body is edited only when whole.
            await self.request.write(rest)
        self._reply = copy.watch.reviewed(reply)
        return self._reply

    async def _pump(
        self, response: UpstreamResponse, delivery: Delivery, until_the_reply_ends: bool
    ) -> None:
        copy, held_since = delivery.copy, inf
        try:
            while chunk := await response.read():
                if until_the_reply_ends:
                    copy.feed(chunk)
                is_over = until_the_reply_ends and (copy.watch.ends_after(chunk) or copy.ended)
                ready = delivery.feed(chunk)
                if not ready and copy.streamed:  # An edit is holding events back.
                    held_since = min(held_since, now := monotonic())
                    ready = _KEEP_ALIVE if now - held_since > KEEP_ALIVE_SECONDS else b""
                if ready:
                    held_since = inf
                    await self.request.write(ready)
                if is_over:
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
        response, delivery = self._relaying
        if ending := (copy := delivery.copy).watch.ending:
            response.close()
            if is_clean := delivery.is_between_events:
                await self.request.write(self.dialect.retry_event(ending.message))
            return is_clean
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


def _with(headers: Headers, more: Sequence[Header]) -> Headers:
    """Add values to headers that are lists, as one line each."""
    for name, value in more:
        given = (part.strip() for key, line in headers if key == name for part in line.split(b","))
        joined = b",".join(dict.fromkeys([*given, value]))
        headers = [*(pair for pair in headers if pair[0] != name), (name, joined)]
    return headers
