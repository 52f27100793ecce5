"""Append each turn to a recording, in a background thread. No credential is recorded."""

import os
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import RawIOBase
from itertools import count
from pathlib import Path

import msgspec

from deepwarm.dialects.recording import Recorded, RecordedReply
from deepwarm.server.driver import Finished
from deepwarm.settings import SetupError, as_setup_error, expanded
from deepwarm.text.keys import secrets_of

# Any header might carry a secret, so only these are kept.
_HEADERS = ("accept", "anthropic-beta", "anthropic-version", "content-type", "user-agent")
_BACKLOG = 256
_PIPE_SECONDS = 3  # A shutdown waits this long for the reader of a pipe.


@contextmanager
def recording_to(path: Path, warn: Callable[[str], None]) -> Iterator[Callable[[Finished], None]]:
    waiting: queue.Queue[Finished | None] = queue.Queue(_BACKLOG)
    path = expanded(path)

    def listen(finished: Finished) -> None:
        # If the proxy answered by itself, there is no reply from the model to play back.
        entry = finished.booked.entry if finished.booked else None
        if entry and entry.outcome.answered and not entry.handling.asked_by:
            try:
                waiting.put_nowait(finished)
            except queue.Full:
                warn(f"{path} can't be written fast enough, and lacks a request.")

    def write(file: RawIOBase) -> None:
        # Each key gets a number. Starting above the file's size avoids an earlier run's numbers.
        accounts: dict[bytes, int] = defaultdict(count(_size(file) + 1).__next__)
        while finished := waiting.get():
            end = _size(file)
            try:
                line = memoryview(_line(finished, accounts[finished.request.key]))
                while line:
                    line = line[file.write(line) :]
            except Exception as error:
                reason = getattr(error, "strerror", None) or type(error).__name__
                warn(f"can't write {path}: {reason}. It lacks a request.")
                # Remove a half-written line, so that the rest of the recording can be read.
                with suppress(OSError, ValueError):
                    file.truncate(end)

    with _open(path) as file:
        writer = threading.Thread(target=write, args=(file,), daemon=True)
        writer.start()
        try:
            yield listen
        finally:
            timeout = None if file.seekable() else _PIPE_SECONDS
            with suppress(queue.Full):
                waiting.put(None, timeout=timeout)
                writer.join(timeout)


def _open(path: Path) -> RawIOBase:
    if path.suffix in (".xz", ".gz"):
        raise SetupError(f"record to a plain file, such as {path.stem}, and compress it afterwards")
    with as_setup_error(f"can't record to {path}"):
        if path.is_file():
            _prepare(path)
        return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def _prepare(path: Path) -> None:
    """Make an existing recording private, and end its last line."""
    with path.open("r+b") as file:
        if (start := file.read(5)) not in (b"", b'{"t":'):
            raise SetupError(f"{path} is not a recording, and is left as it is")
        path.chmod(0o600)
        if start:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")


def _size(file: RawIOBase) -> int:
    try:
        return file.seek(0, os.SEEK_END)
    except (OSError, ValueError):  # A pipe has no size.
        return 0


def _line(finished: Finished, account: int) -> bytes:
    assert finished.booked
    request, booked = finished.request, finished.booked
    incoming, reply = booked.request.incoming, booked.reply
    recorded = Recorded(
        t=round(incoming.at, 3),
        method=request.method,
        path=request.path,
        headers={name: value for name in _HEADERS if (value := request.header(name.encode()))},
        body=incoming.body.decode(errors="replace"),
        reply=RecordedReply.of(reply.message) if reply.message else RecordedReply(tool_calls=[]),
        account=str(account),
    )
    line = msgspec.json.encode(recorded) + b"\n"
    # An agent that prints its environment puts the key into the conversation.
    for secret in secrets_of(request.key):
        line = line.replace(secret, b"REDACTED")
    return line
