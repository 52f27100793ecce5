"""Opens the state file: private, for one process, and never written unless it is ours and sound."""

import os
import sqlite3
from pathlib import Path

from deepwarm.settings import SetupError

_APPLICATION_ID = int.from_bytes(b"dpwm")

# Version N is the result of the first N of these. Append to the list; never change an entry.
MIGRATIONS = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE entries (number INTEGER PRIMARY KEY, at REAL NOT NULL, data BLOB NOT NULL);
    CREATE TABLE pieces (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE branches (id TEXT PRIMARY KEY, at REAL NOT NULL, data BLOB NOT NULL);
    """,
]


def open_state(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        if not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
            raise SetupError(f"can't keep state in {path}: it is no file that can be written")
        database = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise SetupError(f"can't keep state in {path}: {reason}") from None
    try:
        _prepare(database, path)
    except SetupError:
        database.close()
        raise
    except (sqlite3.Error, OSError) as error:
        database.close()
        raise SetupError(_explain(error, path)) from None
    return database


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    def pragma(name: str) -> object:
        return database.execute(f"PRAGMA {name}").fetchone()[0]

    empty = path.stat().st_size == 0
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = ON")
    version = pragma("user_version")
    assert isinstance(version, int)
    if pragma("application_id") != _APPLICATION_ID and not empty:
        raise SetupError(f"{path} is not a deepwarm state file, and is left as it is")
    if version > len(MIGRATIONS):
        raise SetupError(f"{path} is from a newer deepwarm, and is left as it is: upgrade")
    if pragma("quick_check") != "ok":
        raise sqlite3.DatabaseError("it fails SQLite's check")
    path.chmod(0o600)
    if empty:
        database.execute("PRAGMA auto_vacuum = FULL")
    # The lock that this takes is held until the process ends, however it ends.
    database.executescript("BEGIN EXCLUSIVE; COMMIT")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        marks = f"PRAGMA user_version = {number}; PRAGMA application_id = {_APPLICATION_ID};"
        database.executescript(f"BEGIN; {script} {marks} COMMIT")


def _explain(error: sqlite3.Error | OSError, path: Path) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return f"{path} is in use by another deepwarm; give each its own --state"
    if isinstance(error, OSError | sqlite3.OperationalError):
        return f"can't keep state in {path}: {error}"
    return f"{path} is damaged or no state file ({error}), and is left as it is: move it away"
