"""Opens the state file. It is private, and is never written unless it is ours."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Lock

from deepwarm.settings import SetupError
from deepwarm.storage import format2
from deepwarm.storage.glance import VERSION, meta

_APPLICATION_ID = int.from_bytes(b"dpwm")
_BUSY_SECONDS = 10
_LOG_BYTES = 4 << 20
# SQLite's automatic checkpoints are not safe in a shared file. See `checkpoint`.
_PRAGMAS = (
    "PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 0; "
    f"PRAGMA journal_size_limit = {_LOG_BYTES}"
)


def connect(path: Path) -> sqlite3.Connection:
    """Connect to a file that exists."""
    with explained(path):
        address = f"{path.absolute().as_uri()}?mode=rw"
        database = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        database.row_factory = sqlite3.Row
        # SQLite would raise on text that is damaged, and so fail the rows beside it too.
        database.text_factory = lambda data: data.decode(errors="replace")
        return database


@contextmanager
def transaction(database: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """A `DEFERRED` transaction only reads, and sees the file as it was at one moment."""
    database.execute(f"BEGIN {kind}")
    try:
        yield
        database.commit()
    finally:
        database.rollback()


class Reader:
    """A connection that requests share. With WAL, reading never waits for a writer."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, Lock()

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self._lock, transaction(self._database, "DEFERRED"):
            yield self._database

    def close(self) -> None:
        with self._lock:
            self._database.close()


def open_state(path: Path, currency: str | None) -> sqlite3.Connection:
    """Open a file for writing. It is made or upgraded in one transaction, or not at all."""
    with explained(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        if not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
            raise SetupError(f"can't keep state in {path}: it is no file that can be written")
    with ExitStack() as on_error, explained(path):
        database = on_error.enter_context(closing(connect(path)))
        database.executescript(_PRAGMAS)
        version = _check(database, path, currency)
        path.chmod(0o600)
        if version < VERSION:
            if version == 0:
                database.execute("PRAGMA auto_vacuum = FULL")
            with transaction(database):
                # Another process may have got here first.
                if (version := _check(database, path, currency)) == 0:
                    remove_logs(path)
                _upgrade(database, version)
        _use_wal(database)
        if currency and not meta(database, "currency"):
            database.execute("INSERT OR IGNORE INTO meta VALUES ('currency', ?)", (currency,))
            _check(database, path, currency)  # Another process may have got here first, too.
        on_error.pop_all()
        return database


@contextmanager
def reading(path: Path, currency: str | None = None) -> Iterator[sqlite3.Connection]:
    """Yield the file as it is at one moment, or raise `SetupError`. The file is never changed."""
    if not path.is_file():
        raise SetupError(f"there is no state file at {path}; `deepwarm run` makes one")
    with closing(connect(path)) as database, explained(path):
        database.execute("BEGIN")
        if (version := _check(database, path, currency)) == VERSION:
            yield database
            return
        # An older format is upgraded in a copy. `_check` has taken the lock that `backup` needs.
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            copy.row_factory = sqlite3.Row
            database.backup(copy)
            database.close()
            _upgrade(copy, version)
            yield copy


def checkpoint(database: sqlite3.Connection, path: Path) -> None:
    """Copy the write-ahead log into the file once it is long, while nobody can write.

    Before 3.51.3, SQLite can lose commits if one connection starts the log anew just as another
    begins a checkpoint (its "WAL-reset bug"). Only a writer starts the log anew, so holding the
    write lock rules that out, whichever SQLite the other processes have. Readers don't wait.
    SQLite's checkpoint at the last close is safe too, because it locks the whole file.
    """
    if Path(f"{path.resolve()}-wal").stat().st_size > _LOG_BYTES:
        # A connection can't run a checkpoint inside its own transaction, so a second one does.
        with transaction(database), closing(connect(path)) as second:
            second.execute("PRAGMA wal_checkpoint(PASSIVE)")


def meta_number(database: sqlite3.Connection, key: str) -> float:
    return float(str(meta(database, key) or 0))


def size_of(database: sqlite3.Connection) -> int:
    names = ("page_count", "freelist_count", "page_size")
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return int((pages - free) * size)


def remove_logs(path: Path) -> None:
    """Remove what SQLite kept beside a file that has been deleted."""
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _check(database: sqlite3.Connection, path: Path, currency: str | None) -> int:
    """The file's format, or 0 if it has nothing in it yet."""
    owner, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    # SQLite takes a file of one byte for an empty one.
    if (owner, version, tables) == (0, 0, 0) and path.stat().st_size != 1:
        return 0
    if owner != _APPLICATION_ID:
        raise SetupError(f"{path} is not a deepwarm state file, and is left as it is")
    if version > VERSION:
        raise SetupError(f"{path} is from a newer deepwarm, and is left as it is: upgrade")
    if currency and (used := meta(database, "currency") or currency) != currency:
        raise SetupError(f"{path} is left as it is: its figures are in {used}, not in {currency}")
    return int(version)


def _upgrade(database: sqlite3.Connection, version: int) -> None:
    if version == VERSION:
        return
    size_before = size_of(database)
    for statement in format2.SCHEMA.split(";"):  # `executescript` would commit.
        database.execute(statement)
    if version == 1:
        from deepwarm.storage.importer import import_format_1

        import_format_1(database)
        growth = max(size_of(database) - size_before, 0)
        rows = [("imported_at", time.time()), ("import_growth", growth)]
        database.executemany("INSERT INTO meta VALUES (?, ?)", rows)
    database.execute(f"PRAGMA user_version = {VERSION}")
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _use_wal(database: sqlite3.Connection) -> None:
    """SQLite doesn't wait for other processes when it changes the journal's mode."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_busy(error: Exception) -> bool:
    return str(getattr(error, "sqlite_errorname", "")).startswith("SQLITE_BUSY")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        if _is_busy(error):
            problem = f"{path} is locked by another program, such as an older deepwarm"
        elif isinstance(error, OSError | sqlite3.OperationalError):
            problem = f"can't keep state in {path}: {reason}"
        else:
            problem = f"{path} is damaged or no state file ({reason}), and is left as it is"
        raise SetupError(problem) from None
