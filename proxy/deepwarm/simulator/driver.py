"""Run one `exchange` against the simulator, without a socket or an event loop."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from deepwarm.dialects import Dialect
from deepwarm.dialects.editing import ReplyEditor, edited
from deepwarm.dialects.replies import ReplyReader
from deepwarm.exchange import exchange
from deepwarm.ledger.entries import Entry
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.effects import Ask, Booked, Relay, Response, Send
from deepwarm.pipeline.feature import Answer
from deepwarm.pipeline.request import Incoming
from deepwarm.prompt import Reply
from deepwarm.simulator.deepseek import Completion

Complete = Callable[[Dialect, bytes, bytes, float], Completion]  # See `Simulator.complete`.


class Played(Struct):
    body: bytes | None = None  # This is the last body that went upstream for the client.
    answer: Answer | None = None
    actions: str = ""
    reply: Reply = Reply()  # This is the reply as the client reads it.
    entry: Entry | None = None
    corrected: Entry | None = None
    has_parent: bool = False


def play(core: Core, incoming: Incoming, complete: Complete) -> Played:
    dialect, played = incoming.dialect, Played()
    effects = exchange(core, incoming)
    with suppress(StopIteration):
        effect = next(effects)
        while True:
            result: Response | Reply | None = None
            match effect:
                case Answer(by, _, content_type, body):
                    played.answer, played.actions = effect, f"{by}_stop"
                    played.reply = _read(dialect, content_type == "text/event-stream", [body])
                case Ask() | Send():
                    played.body = bytes(effect.body or incoming.body)
                    source = complete(dialect, played.body, incoming.key, incoming.at)
                    reply = _read(dialect, source.streamed, source.chunks)
                    result = Response(source.status, reply, source)
                case Relay():
                    played.actions, (result, played.reply) = effect.actions, _relay(dialect, effect)
                case Booked(request, _, entry, corrected):
                    played.entry, played.corrected = entry, corrected
                    played.has_parent = request.match is not None
            effect = effects.send(result)
    return played


def _relay(dialect: Dialect, relay: Relay) -> tuple[Reply, Reply]:
    """Give the reply as the proxy books it, and as the client reads it."""
    _, streamed, chunks = relay.response.source
    reader = ReplyReader(dialect, streamed)
    watch, delivered = relay.watching(reader.transcript), []
    editors = [ReplyEditor(edit, streamed) for edit in watch.edits]
    for chunk in chunks:
        reader.feed(chunk)
        delivered.append(edited(editors, chunk))
        if watch.ends_after(chunk):
            break
    reply = reader.finish()
    delivered.append(edited(editors, b"", is_last=True))
    if watch.ending:
        delivered.append(dialect.retry_event(watch.ending.message))
    is_as_read = b"".join(delivered) == b"".join(chunks)
    return watch.reviewed(reply), reply if is_as_read else _read(dialect, streamed, delivered)


def _read(dialect: Dialect, streamed: bool, chunks: Iterable[bytes]) -> Reply:
    reader = ReplyReader(dialect, streamed)
    for chunk in chunks:
        reader.feed(chunk)
    return reader.finish()
