"""Swap chosen tool calls in a reply for others. In a stream, only those calls are held back."""

import re

import msgspec

from deepwarm.dialects import Dialect, wire
from deepwarm.dialects.sse import EventSplitter
from deepwarm.dialects.swap_events import SWAPPERS, Swap
from deepwarm.dialects.wire import WRONG_SHAPE

_EVENT_END = re.compile(rb"(?>\r\n|\r|\n){2}")
_MAX_HELD = 32 << 20  # After an event or body with more bytes, the reply passes unchanged.
_KEEP_ALIVE_EVERY = 50  # One keep-alive is sent for this many events that are held back.


class ReplySwapper:
    def __init__(self, dialect: Dialect, swap: Swap, streamed: bool) -> None:
        self._swapper, self._streamed = SWAPPERS[dialect.NAME](swap), streamed
        self._pending = bytearray()
        self._held_events = 0
        self._passing = False

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that can go to the client now."""
        if self._passing or not (self._streamed or self._pending or chunk.strip()):
            return chunk  # Blank lines keep a waiting client from timing out.
        searched, done, out = max(len(self._pending) - 3, 0), 0, []
        self._pending += chunk
        for end in _EVENT_END.finditer(self._pending, searched) if self._streamed else ():
            out.append(self._event(bytes(self._pending[done : end.end()])))
            done = end.end()
        self._pending = self._pending[done:] if done else self._pending
        if len(self._pending) > _MAX_HELD:
            out.append(bytes(self._pending))
            self._pending, self._passing = bytearray(), True
        return b"".join(out)

    def finish(self) -> bytes:
        rest, self._pending = bytes(self._pending), bytearray()
        if self._streamed:
            return self._event(rest)
        try:
            reply = msgspec.json.decode(rest)
            return wire.encode(reply) if self._swapper.in_reply(reply) else rest
        except WRONG_SHAPE:
            return rest

    def _event(self, raw: bytes) -> bytes:
        try:
            (data,) = EventSplitter().feed(raw + b"\n\n")
            if data == b"[DONE]":
                return wire.events(self._swapper.at_end()) + raw
            events = self._swapper.in_event(msgspec.json.decode(data))
        except WRONG_SHAPE:
            return raw
        if events == []:
            self._held_events += 1
            return b"" if self._held_events % _KEEP_ALIVE_EVERY else b": keep-alive\n\n"
        return raw if events is None else wire.events(events)
