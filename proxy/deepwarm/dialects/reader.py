"""Read a copy of a reply. This module never raises, whatever the bytes are."""

import json

import msgspec

from deepwarm.dialects import Dialect
from deepwarm.dialects.sse import EventSplitter
from deepwarm.dialects.transcript import Transcript
from deepwarm.dialects.wire import WRONG_SHAPE
from deepwarm.prompt import Reply

# A full-length streamed reply is about 120 MB of events; only its text is kept.
_MAX_STREAM = 512 << 20
_MAX_BODY = 32 << 20  # This also limits one event of a stream.
_decode = msgspec.json.Decoder(dict).decode


class ReplyReader:
    def __init__(self, dialect: Dialect, streamed: bool) -> None:
        self.transcript = Transcript()
        self.reading = True
        self.body_fault: str | None = None  # This names the fault if the body is not a JSON object.
        self._dialect = dialect
        self._events = EventSplitter() if streamed else None
        self._body: list[bytes] = []
        self._bytes_left = _MAX_STREAM if streamed else _MAX_BODY
        self._unfinished = 0  # This counts the bytes since the last complete event.

    def feed(self, chunk: bytes) -> None:
        self._bytes_left -= len(chunk)
        if self._bytes_left < 0 or self._unfinished > _MAX_BODY:
            self.give_up()
        elif self._events is None:
            self._body.append(chunk)
        else:
            self._unfinished += len(chunk)
            for data in self._events.feed(chunk):
                self._unfinished = 0
                self._read(data)

    def give_up(self) -> None:
        """Stop reading. A reply that the proxy cannot read is not reported as cut short."""
        self._bytes_left, self.reading = -1, False
        self._events = self._events and EventSplitter()
        self._body.clear()
        self.transcript.damaged = self.transcript.finished = True

    def finish(self) -> Reply:
        if self._events is not None:
            self.feed(b"\n\n")
        elif self.reading:
            self._read(body := b"".join(self._body))
            self._body.clear()
            self.reading = False
            self.body_fault = _body_fault(body) if self.transcript.damaged else None
        try:
            return self.transcript.reply()
        except WRONG_SHAPE:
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
        except WRONG_SHAPE:
            into.damaged = True


def _body_fault(body: bytes) -> str | None:
    """Name a body's fault. The parser is lenient, so a body that a client can read has none."""
    text = body.decode("utf-8-sig", errors="replace").lstrip()
    try:
        return None if isinstance(json.loads(text, strict=False), dict) else "unreadable"
    except RecursionError:
        return None
    except ValueError:
        return "cut_short" if text[:1] in ("", "{") else "unreadable"
