"""The proxy reads a copy of each response from upstream, and delivers it to the client."""

from collections.abc import Sequence

from msgspec import structs

from deepwarm.dialects import Dialect
from deepwarm.dialects.editing import ReplyEdit, ReplyEditor, edited, whole_events
from deepwarm.dialects.replies import ReplyReader
from deepwarm.pipeline.watching import Watching, unwatched
from deepwarm.prompt import Reply
from deepwarm.server.client import Header, Headers, Refused
from deepwarm.server.compression import READABLE, Decoder, Undecodable, decoded
from deepwarm.server.upstream import end_to_end


class Copy:
    """This is the proxy's copy of a response. Its status is None if no response came."""

    def __init__(
        self,
        dialect: Dialect,
        status: int | None = None,
        head: Sequence[Header] = (),
        watching: Watching = unwatched,
    ) -> None:
        headers = {name.lower().decode("latin-1"): value.decode("latin-1") for name, value in head}
        self.status = status
        self.streamed = "text/event-stream" in headers.get("content-type", "").lower()
        self.encoding = headers.get("content-encoding", "")
        self._reader = ReplyReader(dialect, self.streamed)
        self._decoder = Decoder(self.encoding)
        self._left = int(size) if (size := headers.get("content-length", "")).isdecimal() else -1
        self.has_a_length = self._left >= 0
        self.watch = watching(self._reader.transcript)

    def feed(self, chunk: bytes) -> None:
        self._left -= len(chunk)
        try:
            for piece in self._decoder.feed(chunk) if self._reader.reading else ():
                self._reader.feed(piece)
                if not self._reader.reading:
                    break
        except Undecodable:
            self._reader.give_up()

    @property
    def ended(self) -> bool:
        """Tell whether a client that has the same bytes knows that the reply is over."""
        return self._reader.transcript.ended or (self._left == 0 and not self.streamed)

    def reply(self, fault: str | None = None) -> Reply:
        """Return the reply, once no more bytes will come. A fault after its end is ignored."""
        reply, transcript = self._reader.finish(), self._reader.transcript
        if self.streamed and self.status == 200 and not transcript.finished:
            fault = fault or "cut_short"
        if self.status == 200 and self._reader.body_fault and (self.ended or not fault):
            return structs.replace(reply, fault=self._reader.body_fault)
        over = self.ended or (reply.usage and transcript.finished)
        return reply if over or reply.fault else structs.replace(reply, fault=fault)


def concerned(edits: Sequence[ReplyEdit], body: bytes, encoding: str) -> list[ReplyEdit]:
    """The edits that may want to change a whole body."""
    try:
        plain = decoded(body, encoding) if encoding else body
    except Refused:  # It is far too large to be edited.
        return []
    return [edit for edit in edits if plain and not edit.ignores_body(plain)]


class Delivery:
    """A delivery passes the response on unchanged, unless it has edits to make."""

    def __init__(self, edits: Sequence[ReplyEdit], copy: Copy) -> None:
        is_editable = copy.status == 200 and copy.encoding.lower() in ("", *READABLE)
        self._editors = [ReplyEditor(edit, copy.streamed) for edit in edits if is_editable]
        self.copy, self._decoder = copy, Decoder(copy.encoding)
        self._end = b""  # These are the last bytes that have passed without an editor.

    @property
    def is_between_events(self) -> bool:
        """Whether the client could read one more event now. An editor gives only whole ones."""
        return self.plain and whole_events(self._end) == self._end

    @property
    def plain(self) -> bool:
        return bool(self._editors) or not self.copy.encoding

    def headers(self, headers: Headers, actions: str) -> Headers:
        # A stream goes without its length, so that it can still be cut or given an error.
        dropped = [b"content-length"] if self.copy.streamed or self._editors else []
        dropped += [b"content-encoding"] if self._editors else []
        kept = [pair for pair in end_to_end(headers) if pair[0].lower() not in dropped]
        return [*kept, (b"x-deepwarm", actions.encode())]

    def feed(self, chunk: bytes) -> bytes:
        """Return the bytes to send to the client. This may raise `Undecodable`."""
        if not self._editors:
            # If an error is about to follow, a client couldn't read it after half an event.
            chunk = whole_events(chunk) if self.copy.watch.ending and self.plain else chunk
            self._end = (self._end + chunk[-4:])[-4:]
            return chunk
        if not self.copy.encoding:
            return edited(self._editors, chunk)
        return b"".join(edited(self._editors, piece) for piece in self._decoder.feed(chunk))

    def finish(self) -> bytes:
        return edited(self._editors, b"", is_last=True)
