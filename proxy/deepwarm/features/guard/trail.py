"""Keep a trail of a session's latest calls. It outlasts a compaction, and remembers slow waits.

A person's words clear the trail, but a request for a summary looks like a person's words. Only the
next request tells the two apart, so words clear the trail one request late:

    40 messages, ending in "Summarise the work"   `spoken` is set
    then 3 messages                               a compaction: the footprints stay
    or 42 messages                                a person spoke: the footprints go
"""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from deepwarm.features.guard.moves import Move, checksum
from deepwarm.features.guard.text_calls import text_call
from deepwarm.features.guard.waits import PAUSE_SECONDS, pause_is_a_wait, replied_at
from deepwarm.pipeline.feature import Request
from deepwarm.prompt import Message

_LENGTH = 128


class Footprint(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The part of a move's gist that the trail keeps."""

    key: int
    calls: int
    failed: bool = False
    waits: bool = False
    compacted: bool = False  # The move is the first after a compaction.


class Trail(Struct, frozen=True, omit_defaults=True):
    # The oldest comes first. State files have this field under the name "entries".
    footprints: tuple[Footprint, ...] = field(default=(), name="entries")
    messages: int = 0  # The request had this many messages.
    newest: int = 0  # This identifies the last move, which a compacted history may still have.
    spoken: bool = False  # The request ended in a person's words, or asked for a summary.
    compacted: bool = False  # No move has been made since the history became shorter.
    stopped: int = 0  # This is the key of the last move that a stop followed.

    def follow(
        self, request: Request, moves: Sequence[Move], stopped_at: float = 0
    ) -> tuple[list[Move], "Trail"]:
        """Return the next request's moves, with the waits that timing showed, and its trail."""
        assert request.prompt
        timed = list(moves)
        # After a stop, a pause is the client's own, before it sends the same results again.
        if timed and not stopped_at and _has_waited(request, timed[-1]):
            timed[-1] = timed[-1].as_a_wait()
        trail = self._after(timed[-1] if timed else None, len(request.prompt.messages))
        # A history has no times, so only the trail knows which earlier moves waited.
        calling = (at for at in reversed(range(len(timed))) if timed[at].gist.calls)
        for at, footprint in zip(calling, reversed(trail.footprints), strict=False):
            if footprint.key != timed[at].gist.key:
                break
            if footprint.waits and not timed[at].gist.waits:
                timed[at] = timed[at].as_a_wait()
        return timed, trail

    def after_reply(self, reply: Message | None) -> "Trail":
        """End the trail at a final answer now, since a compaction may drop that answer unseen."""
        is_final = reply and not (reply.calls or text_call(reply.text))
        ends = is_final and not (self.spoken or self.compacted)
        return replace(self, footprints=()) if ends else self

    def _after(self, move: Move | None, messages: int) -> "Trail":
        shorter = messages < self.messages
        prints = () if self.spoken and not shorter else self.footprints
        newest, compacted, stopped = self.newest, self.compacted or shorter, self.stopped
        if move is None:
            return Trail(prints, messages, newest, False, compacted, stopped)
        gist, identity = move.gist, checksum([move.turn.text, repr(move.turn.calls)])
        if gist.calls and identity != newest:
            footprint = Footprint(gist.key, gist.calls, gist.failed, gist.waits, compacted)
            prints, newest, compacted = (*prints, footprint)[-_LENGTH:], identity, False
        elif gist.calls and prints:
            # Some clients send equal turns for different moves, and the latest pace counts.
            prints = (*prints[:-1], replace(prints[-1], waits=gist.waits))
        if move.after_stop is not None:
            prints = () if gist.words and not move.sounds_automatic else prints
            return Trail(prints, messages, newest, False, compacted, gist.key)
        # The words that follow a compaction are its summary, and not a person's.
        spoken = bool(gist.words) and not compacted
        return Trail(prints, messages, newest, spoken, compacted, stopped)


def _has_waited(request: Request, newest: Move) -> bool:
    """Tell whether the newest calls waited, by the time that their results took to come."""
    replied = replied_at(request)
    if replied is None or request.incoming.at - replied < PAUSE_SECONDS or newest.gist.words:
        return False
    batch = newest.batch
    return bool(batch and all(pause_is_a_wait(c, r.text, batch.failed) for c, r in batch.pairs))
