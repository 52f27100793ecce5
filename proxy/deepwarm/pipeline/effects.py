"""What `exchange` asks its driver to do. The server does it on sockets, and replay in memory."""

from collections.abc import Generator
from typing import Any, NamedTuple

from deepwarm.dialects.wire import Joined
from deepwarm.ledger.entries import Entry
from deepwarm.pipeline.feature import Answer
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.watching import Watching, unwatched
from deepwarm.prompt import Reply

# With one of these faults, the client or the proxy has gone, and nothing more may be sent.
INTERRUPTIONS = ("client_closed", "shutdown")
ExtraHeaders = tuple[tuple[bytes, bytes], ...]  # These go beside the client's.


class Response(NamedTuple):
    status: int | None  # None if there was no response. The reply's fault then says why.
    reply: Reply = Reply()  # As much as has been read.
    source: Any = None  # Whatever the driver needs to relay it.


class Ask(NamedTuple):
    """Send a request of the proxy's own, and give back its `Response`, read to the end."""

    body: bytes
    by: str
    keep_alive: bool  # The client waits for a stream, and can be kept waiting with comments.
    headers: ExtraHeaders = ()


class Send(NamedTuple):
    """Send the request, and give back a `Response` as soon as its status is known."""

    body: bytes | Joined | None  # None stands for the body as it was received, still compressed.
    read_if: tuple[int, ...] = ()  # With one of these statuses, read the error too.
    headers: ExtraHeaders = ()
    hold_back: str = ""  # For this feature, read the whole reply before the client gets any of it.
    watching: Watching = unwatched  # If the watch ends a reply that is held back, stop reading it.


class Relay(NamedTuple):
    """Pass a response on to the client, and give back upstream's `Reply` once it has ended."""

    response: Response
    actions: str  # The value of the `x-deepwarm` header.
    watching: Watching


class Booked(NamedTuple):
    """An entry has gone into the ledger. This is news for the log, and nothing is given back."""

    request: Request
    reply: Reply
    entry: Entry
    corrected: Entry | None = None  # This earlier side request has proved to be a switch of mode.


Effect = Answer | Ask | Send | Relay | Booked
Exchange = Generator[Effect, Any, None]
