"""Appends each turn to a recording, off the request path. No credential goes into it."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import RawIOBase
from pathlib import Path

import msgspec

from proxy.plan import MIN_KEY
from proxy.recording import Recorded, RecordedReply
from proxy.server.turn import Exchange
from proxy.settings import SetupError

# Any header might carry a secret, so only these are kept.
_HEADERS = ("accept", "anthropic-beta", "anthropic-version", "content-type", "user-agent")
_BACKLOG = 256


@contextmanager
def recording_to(path: Path, warn: Callable[[str], None]) -> Iterator[Callable[[Exchange], None]]:
    waiting: queue.Queue[Exchange | None] = queue.Queue(_BACKLOG)
    accounts: dict[str, str] = {}

    def listen(exchange: Exchange) -> None:
        # What the proxy answered itself has no reply of the model's to play back.
        entry = exchange.entry
        if entry and entry.accepted and entry.maybe_billed and not entry.is_summary:
            try:
                waiting.put_nowait(exchange)
            except queue.Full:
                warn(f"{path} can't be written fast enough, and lacks a request.")

    def write(file: RawIOBase) -> None:
        while exchange := waiting.get():
            end = file.tell()
            try:
                line = memoryview(_line(exchange, accounts))
                while line:
                    line = line[file.write(line) :]
            except OSError as error:
                warn(f"can't write {path}: {error.strerror}. It lacks a request.")
                _cut(file, end)

    with _open(path) as file:
        writer = threading.Thread(target=write, args=(file,), daemon=True)
        writer.start()
        try:
            yield listen
        finally:
            waiting.put(None)
            writer.join()


def _open(path: Path) -> RawIOBase:
    if path.suffix in (".xz", ".gz"):
        raise SetupError(f"record to a plain file, such as {path.stem}, and compress it afterwards")
    try:
        if path.is_file():
            with path.open("rb") as existing:
                if existing.read(5) not in (b"", b'{"t":'):
                    raise SetupError(f"{path} is not a recording, and is left as it is")
        return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise SetupError(f"can't record to {path}: {error.strerror}") from None


def _cut(file: RawIOBase, end: int) -> None:
    """Take back half a line, so that the rest of the recording can be read."""
    with suppress(OSError):
        file.truncate(end)
        file.seek(end)


def _line(exchange: Exchange, accounts: dict[str, str]) -> bytes:
    request, plan, reply = exchange.request, exchange.plan, exchange.reply
    assert plan and reply
    recorded = Recorded(
        t=round(plan.at, 3),
        method=request.method,
        path=request.path,
        headers={name: value for name in _HEADERS if (value := request.header(name.encode()))},
        body=plan.own.decode(errors="replace"),
        reply=RecordedReply.of(reply.message) if reply.message else RecordedReply(tool_calls=[]),
        account=accounts.setdefault(plan.scope, str(len(accounts) + 1)),
    )
    line = msgspec.json.encode(recorded) + b"\n"
    # An agent that prints its environment puts the key into the conversation.
    return line.replace(request.key, b"REDACTED") if len(request.key) >= MIN_KEY else line
