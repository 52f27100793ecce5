"""Reads a copy of a reply. Whatever the bytes are, it never raises."""

import msgspec

from proxy.dialects import Dialect
from proxy.dialects.sse import EventSplitter
from proxy.dialects.transcript import Transcript
from proxy.prompt import Reply

# A full-length streamed reply is about 120 MB of events; only its text is kept.
_MAX_STREAM = 512 << 20
_MAX_BODY = 32 << 20
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_decode = msgspec.json.Decoder(dict).decode


class ReplyReader:
    def __init__(self, dialect: Dialect, streamed: bool) -> None:
        self.transcript = Transcript()
        self._dialect = dialect
        self._events = EventSplitter() if streamed else None
        self._body: list[bytes] = []
        self._room = _MAX_STREAM if streamed else _MAX_BODY

    def feed(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        if self._room < 0:
            self.give_up()
        elif self._events is None:
            self._body.append(chunk)
        else:
            for data in self._events.feed(chunk):
                self._read(data)

    def give_up(self) -> None:
        """Stop reading. A reply that can't be followed is not called cut short."""
        self._room = -1
        self._body.clear()
        self.transcript.damaged = self.transcript.finished = True

    def finish(self) -> Reply:
        if self._events is not None:
            self.feed(b"\n\n")
        elif self._body:
            self._read(b"".join(self._body))
            self._body.clear()
        try:
            return self.transcript.reply()
        except _WRONG_SHAPE:
            return Reply(usage=self.transcript.usage)

    def _read(self, data: bytes) -> None:
        into = self.transcript
        if data == b"[DONE]":
            into.finished = into.ended = True
            return
        try:
            value = _decode(data)
            if value.get("error"):
                into.fail(value["error"])
            elif self._events is None:
                self._dialect.read_reply(value, into)
            else:
                self._dialect.read_event(value, into)
        except _WRONG_SHAPE:
            into.damaged = True
