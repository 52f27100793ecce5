"""Clients that add little of their own."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

import aiohttp

from benchmarks.speed import dialects

KEY = f"sk-{secrets.token_hex(24)}"
_LINE = 'def total(order):\n    return sum(item.price for item in order["items"])  # net\n'
_RULES = "".join(f"Rule {n}: keep each file to one job, and test it.\n" for n in range(400))
_names = count()


class Conversation:
    """A tool loop of about `size` bytes, which each request extends by one call and its result."""

    def __init__(
        self, size: int, turn_bytes: int = 4000, ticking: bool = False, dialect: str = "chat"
    ) -> None:
        self._name, self._ticking, self._dialect = f"c{next(_names)}", ticking, dialect
        self._parts, self._steps = [_json({"role": "user", "content": f"Task {self._name}."})], 0
        for _ in range(max(size // turn_bytes, 1)):
            self._extend(min(size, turn_bytes) - 500)

    def _extend(self, size: int, order: str = "") -> None:
        name, self._steps = self.next_call, self._steps + 1
        text = f"# {name}\n{_LINE * (size // len(_LINE))}{order}"
        items = *dialects.turn(self._dialect, name), dialects.result(self._dialect, name, text)
        self._parts += map(_json, items)

    @property
    def next_call(self) -> str:
        return f"{self._name}-{self._steps}"

    def request(self, chunks: int = 0, pause_ms: int = 0, growth: int = 0) -> bytes:
        self._extend(growth, f"[[{self._name}-{self._steps + 1} {chunks} {pause_ms}]]")
        now = "Current time: {:02}:{:02}".format(*divmod(self._steps % 1440, 60))
        system = _RULES + now if self._ticking else "You fix bugs.\nToday's date: 2026-03-01"
        fields, opening, history = dialects.fields(self._dialect, system)
        items = b",".join([*map(_json, opening), *self._parts])
        body = b'%s, "%s": [%s]}' % (_json(fields)[:-1], history.encode(), items)
        head = (
            f"POST {dialects.PATHS[self._dialect]} HTTP/1.1\r\nhost: localhost\r\n"
            f"authorization: Bearer {KEY}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


@dataclass
class Timing:
    first_token: float
    longest_gap: float


@dataclass
class Client:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, request: bytes) -> Timing:
        began = time.perf_counter()
        self.writer.write(request)
        head = await self.reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise ConnectionError(head.decode())
        received = await self.reader.readuntil(b"data: ")
        last = time.perf_counter()
        timing = Timing(last - began, 0)
        while not received.endswith(b"\r\n0\r\n\r\n"):
            if not (data := await self.reader.read(1 << 16)):
                raise ConnectionError("the stream was cut")
            received, now = received[-64:] + data, time.perf_counter()
            timing.longest_gap, last = max(timing.longest_gap, now - last), now
        if not any(end in received for end in (b"[DONE]", b"message_stop", b'"output_tokens"')):
            raise ConnectionError("the stream did not finish")
        return timing


@asynccontextmanager
async def connect(port: int) -> AsyncIterator[Client]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        yield Client(reader, writer)
    finally:
        writer.close()


async def once(port: int, request: bytes) -> Timing:
    """One request on a new connection, whose opening counts."""
    began = time.perf_counter()
    async with connect(port) as client:
        connecting = time.perf_counter() - began
        timing = await client.send(request)
    return Timing(connecting + timing.first_token, timing.longest_gap)


async def at_once(port: int, requests: list[bytes]) -> list[float]:
    """The time to each first token."""
    timings = await asyncio.gather(*(once(port, request) for request in requests))
    return [timing.first_token for timing in timings]


async def at_once_with_aiohttp(port: int, requests: list[bytes]) -> list[float]:
    """The same from an ordinary HTTP client, whose own work counts."""

    async def first_token(request: bytes) -> float:
        began, body = time.perf_counter(), request.partition(b"\r\n\r\n")[2]
        async with session.post(f"http://127.0.0.1:{port}/v1/chat/completions", data=body) as reply:
            await reply.content.readuntil(b"data: ")
            taken = time.perf_counter() - began
            if b"[DONE]" not in await reply.read():
                raise ConnectionError("the stream did not finish")
        return taken

    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), headers=headers, raise_for_status=True
    ) as session:
        return await asyncio.gather(*map(first_token, requests))
