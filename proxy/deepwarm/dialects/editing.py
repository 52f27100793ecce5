"""Change some of a reply on its way to the client. All the rest passes byte for byte."""

import re
from collections.abc import Sequence

import msgspec

from deepwarm.dialects import wire
from deepwarm.dialects.replies import EventSplitter
from deepwarm.dialects.wire import WRONG_SHAPE, Json

_EVENT_END = re.compile(rb"(?>\r\n|\r|\n){2}")
_MAX_HELD = 32 << 20  # If one event or body is larger, the rest of the reply passes unchanged.


class Wait:
    """An edit gives this for an event that it can't yet decide on.

    What it gives for a later event then stands for all that have waited.
    """


class ReplyEdit:
    """One change to one reply. This one changes nothing."""

    def ignores(self, raw: bytes) -> bool:
        """Tell, without parsing them, that some whole events can pass unseen."""
        return False

    def ignores_body(self, body: bytes) -> bool:
        return False

    def in_reply(self, reply: Json) -> bool:
        """Change a whole reply in place, and tell whether anything has changed."""
        return False

    def in_event(self, event: Json) -> list[Json] | Wait | None:
        """Return the events to send instead of this one, or None to send it unchanged."""
        return None

    def at_end(self) -> list[Json]:
        return []


class ReplyEditor:
    """Cuts a reply's bytes into events, and puts each through an edit."""

    def __init__(self, edit: ReplyEdit, streamed: bool) -> None:
        self._edit, self._streamed = edit, streamed
        self._pending = bytearray()
        self._waiting = bytearray()
        self._passing = False

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes that can go to the client now."""
        if self._passing or not (self._streamed or self._pending or chunk.strip()):
            return chunk  # Blank lines keep a waiting client from timing out.
        is_whole = self._streamed and not self._pending and chunk.endswith(b"\n\n")
        if is_whole and self._edit.ignores(chunk):
            return chunk
        searched, done, out = max(len(self._pending) - 3, 0), 0, []
        self._pending += chunk
        for end in _EVENT_END.finditer(self._pending, searched) if self._streamed else ():
            out.append(self._event(bytes(self._pending[done : end.end()])))
            done = end.end()
        self._pending = self._pending[done:] if done else self._pending
        if len(self._pending) + len(self._waiting) > _MAX_HELD:
            out.append(self._released() + self._pending)
            self._pending, self._passing = bytearray(), True
        return b"".join(out)

    def finish(self) -> bytes:
        rest, self._pending = bytes(self._pending), bytearray()
        if self._streamed:
            return self._event(rest) + self._released()
        if self._edit.ignores_body(rest):
            return rest
        try:
            reply = msgspec.json.decode(rest)
            return wire.encode(reply) if self._edit.in_reply(reply) else rest
        except WRONG_SHAPE:
            return rest

    def _event(self, raw: bytes) -> bytes:
        if self._edit.ignores(raw):
            return raw
        try:
            (data,) = EventSplitter().feed(raw + b"\n\n")
            if data == b"[DONE]":
                return self._released() + wire.events(self._edit.at_end()) + raw
            events = self._edit.in_event(msgspec.json.decode(data))
        except WRONG_SHAPE:  # Such as a comment. It keeps its place among the events.
            events = Wait() if self._waiting else None
        if isinstance(events, Wait):
            self._waiting += raw
            return b""
        waited = self._released()
        return waited + raw if events is None else wire.events(events)

    def _released(self) -> bytes:
        waited, self._waiting = bytes(self._waiting), bytearray()
        return waited


def whole_events(chunk: bytes) -> bytes:
    """Cut a part of a stream after its last whole event."""
    return chunk[: max((end.end() for end in _EVENT_END.finditer(chunk)), default=0)]


def edited(editors: Sequence[ReplyEditor], chunk: bytes, is_last: bool = False) -> bytes:
    """Put a chunk through each editor in turn."""
    for editor in editors:
        chunk = editor.feed(chunk) + (editor.finish() if is_last else b"")
    return chunk
