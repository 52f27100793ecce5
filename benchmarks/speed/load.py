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

KEY = f"sk-{secrets.token_hex(24)}"
_LINE = 'def total(order):\n    return sum(item.price for item in order["items"])  # net\n'
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
# Out of order, so that deepwarm has to rewrite every request.
_TOOLS = [
    {"type": "function", "function": {"name": n, "parameters": _SCHEMA}} for n in ("write", "read")
]
_RULES = "".join(f"Rule {n}: keep each file to one job, and test it.\n" for n in range(400))
_names = count()


class Conversation:
    """A tool loop of about `size` bytes, which each request extends by one call and its result."""

    def __init__(self, size: int, turn_bytes: int = 4000, ticking: bool = False) -> None:
        self._name, self._ticking = f"c{next(_names)}", ticking
        system = {"role": "system", "content": "You fix bugs.\nToday's date: 2026-03-01"}
        self._parts = [_json(system), _json({"role": "user", "content": f"Task {self._name}."})]
        for _ in range(max(size // turn_bytes, 1)):
            self._extend(min(size, turn_bytes) - 500)

    def _extend(self, size: int, order: str = "") -> None:
        name = f"{self._name}-{len(self._parts)}"
        function = {"name": "read", "arguments": json.dumps({"path": name})}
        call = {"id": name, "type": "function", "function": function}
        text = f"# {name}\n{_LINE * (size // len(_LINE))}{order}"
        turn = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": [call]}
        self._parts += [_json(turn), _json({"role": "tool", "tool_call_id": name, "content": text})]

    def request(self, chunks: int = 0, pause_ms: int = 0, growth: int = 0) -> bytes:
        self._extend(growth, f"[[{self._name}-{len(self._parts) + 2} {chunks} {pause_ms}]]")
        if self._ticking:
            now = "Current time: {:02}:{:02}".format(*divmod(len(self._parts) % 1440, 60))
            self._parts[0] = _json({"role": "system", "content": _RULES + now})
        fields = _json({"model": "deepseek-flash", "stream": True, "tools": _TOOLS})[:-1]
        body = b'%s, "messages": [%s]}' % (fields, b",".join(self._parts))
        head = (
            "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\n"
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
        if b"[DONE]" not in received:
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
