"""An upstream that costs almost nothing. It never parses a request.

The last `[[ID CHUNKS PAUSE_MS]]` near the end of a body gives its reply's id, length and pace.
"""

import asyncio
import json
import re
import ssl
import sys

import uvloop

from benchmarks.speed import dialects

_ORDER = re.compile(rb"\[\[(\S+) (\d+) (\d+)\]\]")
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 10,
    "total_tokens": 1010,
    "prompt_cache_hit_tokens": 900,
    "prompt_cache_miss_tokens": 100,
}


def _event(delta: dict[str, object], **more: object) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": "stop" if more else None}
    head = {"id": "b", "object": "chat.completion.chunk", "created": 1, "model": "deepseek-flash"}
    return b"data: %s\n\n" % json.dumps({**head, "choices": [choice], **more}).encode()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


_WORD = _chunk(_event({"reasoning_content": "word "}))
_END = _chunk(_event({}, usage=_USAGE) + b"data: [DONE]\n\n") + _chunk(b"")


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.head, self.tail, self.left = transport, b"", b"", None

    def data_received(self, data: bytes) -> None:
        if self.left is None:
            self.head, found, data = (self.head + data).partition(b"\r\n\r\n")
            if not found:
                return
            self.dialect = next(
                (d for d in ("messages", "responses") if d.encode() in self.head[:40]), ""
            )
            length = re.search(rb"(?i)content-length: *(\d+)", self.head)
            self.left, self.head, self.tail = int(length[1]) if length else 0, b"", b""
        self.left -= len(data)
        self.tail = (self.tail + data[-4096:])[-4096:]
        if self.left == 0:
            self.left = None
            name, chunks, pause = [(b"none", 0, 0), *_ORDER.findall(self.tail)][-1]
            self.task = asyncio.create_task(self.reply(name.decode(), int(chunks), int(pause)))

    async def reply(self, name: str, chunks: int, pause_ms: int) -> None:
        if self.dialect:
            events = (json.dumps(event).encode() for event in dialects.events(self.dialect, name))
            stream = b"".join(b"data: %s\n\n" % event for event in events)
            return self.transport.write(_HEAD + _chunk(stream) + _chunk(b""))
        function = {"name": "read", "arguments": json.dumps({"path": name})}
        call = {"index": 0, "id": name, "type": "function", "function": function}
        self.transport.write(_HEAD + _chunk(_event({"role": "assistant", "tool_calls": [call]})))
        for _ in range(chunks):
            await asyncio.sleep(pause_ms / 1000)
            if self.transport.is_closing():
                return
            self.transport.write(_WORD)
        self.transport.write(_END)


async def main(port: str, certificate: str = "") -> None:
    loop, tls = asyncio.get_running_loop(), None
    if certificate:
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    server = await loop.create_server(Connection, "127.0.0.1", int(port), backlog=4096, ssl=tls)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
