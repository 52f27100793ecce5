"""Sends one turn of a conversation upstream, and relays the reply while reading a copy of it."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx
from msgspec import structs

from deepwarm.ledger import faults
from deepwarm.ledger.entries import Entry
from deepwarm.pipeline import Pipeline
from deepwarm.plan import Plan
from deepwarm.prompt import Reply
from deepwarm.server.compression import Undecodable
from deepwarm.server.reply import Copy, Delivery
from deepwarm.server.request import Headers, Refused, Request
from deepwarm.server.upstream import BROKEN, NoResponse, Upstream, chunks

_MAX_ERROR = 1 << 20
KEEP_ALIVE_SECONDS = 5.0


@dataclass(frozen=True)
class Exchange:
    """A finished request, for the log and the recorder. Only a turn has a plan and an entry."""

    request: Request
    status: int | None
    plan: Plan | None = None
    reply: Reply | None = None
    entry: Entry | None = None


@dataclass
class Turn:
    """However it ends, it is settled exactly once."""

    pipeline: Pipeline
    upstream: Upstream
    publish: Callable[[Exchange], None]
    request: Request
    headers: Headers
    plan: Plan
    as_received: bytes

    def __post_init__(self) -> None:
        self._copy = Copy(self.plan.dialect)
        self._reply: Reply | None = None
        self._streaming_early = False  # the client has a 200 already, to keep it waiting

    async def run(self) -> None:
        request = self.request
        if answer := self.plan.answer:
            self._settle()
            return await request.respond(
                answer.status, answer.content_type, answer.body, self.plan.actions
            )
        async with request.while_connected():
            if self.plan.summary_request:
                await self._keep_alive_during(asyncio.create_task(self._summarise()))
            try:
                clean = await self._relay()
            except Refused as refusal:
                self._settle(refusal.code)
                if not self._streaming_early:
                    raise
                clean = await self._end_with_error(refusal.code, str(refusal))
            finally:
                self._settle(self._interruption(self._copy))
        # Without this last chunk the connection is cut, which every client takes for an error.
        if clean:
            await request.write(b"", more=False)

    async def _summarise(self) -> None:
        """Ask for the summary. Whatever comes of that, there is a plan to go on with."""
        copy, fault = Copy(self.plan.dialect), None
        try:
            response = await self._post(self.plan.summary_request or b"")
            copy = Copy(self.plan.dialect, response)
            async with aclosing(response):
                async for chunk in chunks(response):
                    copy.feed(chunk)
            fault = ""
        except Refused as refusal:
            fault = refusal.code
        except BROKEN as error:
            fault = _kind_of(error)
        finally:
            reply = copy.reply(self._interruption(copy) if fault is None else fault or None)
            self.plan, entry = self.pipeline.compact(self.plan.after(reply), copy.status, reply)
            self.publish(Exchange(self.request, copy.status, self.plan, Reply(), entry))

    async def _keep_alive_during(self, work: "asyncio.Task[None]") -> None:
        try:
            while not (await asyncio.wait([work], timeout=KEEP_ALIVE_SECONDS))[0]:
                if self.plan.said and self.plan.said.stream:
                    if not self._streaming_early:
                        await self._start_early()
                    await self.request.write(b": keep-alive\n\n")
            work.result()
        finally:
            work.cancel()

    async def _start_early(self) -> None:
        self._streaming_early = True
        # What follows a plain comment can't be compressed.
        self.headers = [pair for pair in self.headers if pair[0] != b"accept-encoding"]
        self.headers.append((b"accept-encoding", b"identity"))
        headers = [(b"content-type", b"text/event-stream"), (b"x-deepwarm", b"compaction")]
        await self.request.start(200, headers)

    async def _relay(self) -> bool:
        """Send the request and relay its response. Says whether that may end cleanly."""
        response = await self._send()
        async with aclosing(response):
            self._copy = copy = Copy(self.plan.dialect, response)
            delivery = Delivery(self.plan, copy)
            if not self._streaming_early:
                await self.request.start(response.status_code, delivery.headers(response))
            elif copy.status != 200 or not copy.streamed or not delivery.plain:
                copy.feed(await _read_error(response))
                reply = self._settle()
                message = reply.detail or f"deepwarm: upstream answered {copy.status}."
                return await self._end_with_error(
                    faults.kind_of(copy.status or 0, message), message
                )
            broken = None
            try:
                async for chunk in chunks(response):
                    copy.feed(chunk)
                    await self.request.write(delivery.feed(chunk))
                    if copy.ended:  # before anything else runs, such as the client's next request
                        self._settle()
            except (*BROKEN, Undecodable) as error:
                broken = _kind_of(error)
        fault = self._settle(broken).fault
        if rest := delivery.finish():
            await self.request.write(rest)
        if copy.ended or not (broken or fault == "cut_short"):
            return True
        if copy.streamed and delivery.plain:
            message = f"deepwarm: upstream's reply was cut short ({broken or 'it ended early'})."
            return await self._end_with_error("cut_short", message) and not broken
        return False

    async def _send(self) -> httpx.Response:
        plan = self.plan
        first = await self._post(plan.body if plan.model else self.as_received)
        if first.status_code not in (400, 422) or not plan.rewritten:
            return first
        async with aclosing(first):
            error = await _read_error(first)
        copy = Copy(plan.dialect, first)
        copy.feed(error)
        if faults.kind_of(400, copy.reply().detail) != "context_length":
            try:
                second = await self._post(plan.own)
            except NoResponse as failure:
                # It may have been billed, so it has an entry of its own.
                self._record(structs.replace(plan, stable=None), None, Reply(fault=failure.code))
            else:
                if second.is_success:
                    self.plan = plan.with_own_bytes()
                    return second
                await second.aclose()
        first.headers["content-length"] = str(len(error))
        return httpx.Response(
            first.status_code, headers=first.headers, stream=httpx.ByteStream(error)
        )

    async def _post(self, body: bytes) -> httpx.Response:
        return await self.upstream.send("POST", self.request.target, self.headers, body)

    async def _end_with_error(self, code: str, message: str) -> bool:
        await self.request.write(b"\n\n" + self.plan.dialect.error_event(code, message))
        return True

    def _settle(self, fault: str | None = None) -> Reply:
        if self._reply is None:
            reply = self._copy.reply(fault)
            self._reply = self.plan.delivered(reply)
            self._record(self.plan.after(reply), self._copy.status, self._reply)
        return self._reply

    def _record(self, plan: Plan, status: int | None, reply: Reply) -> None:
        entry = self.pipeline.settle(plan, status, reply)
        self.publish(Exchange(self.request, status, plan, reply, entry))

    def _interruption(self, copy: Copy) -> str:
        """The kind of fault, if the turn is cancelled now."""
        if self.request.gone:
            return "client_closed"
        return "shutdown" if copy.status else "no_answer"


def _kind_of(error: Exception) -> str:
    return "idle_timeout" if isinstance(error, httpx.TimeoutException) else "cut_short"


async def _read_error(response: httpx.Response) -> bytes:
    body = bytearray()
    with suppress(*BROKEN):
        async for chunk in chunks(response):
            body += chunk
            if len(body) > _MAX_ERROR:
                break
    return bytes(body)
