"""All that deletes from the state file: its two limits, and `deepwarm forget`. The sums stay."""

import sqlite3

from deepwarm.ledger.totals import day_bounds
from deepwarm.storage import format2
from deepwarm.storage.file import meta, size_of, transaction
from deepwarm.storage.format2 import EXCERPT_TABLES, FIGURE_TABLES, PERIOD_SECONDS, PROMPT_TABLES

_LESSON_BYTES = 200  # This is about what a row's keys take.
_SHARE = 20  # One part in this many is dropped at a time.


def expire(database: sqlite3.Connection, oldest: float) -> None:
    """Drop all that is older than a moment, and roll the periods of earlier days up by day."""
    found = database.execute("SELECT conversation FROM histories WHERE at < ?", (oldest,))
    drop_histories(database, [name for (name,) in found])
    _drop_requests(database, oldest)
    for table in ("runs", "learned"):
        database.execute(f"DELETE FROM {table} WHERE at < ?", (oldest,))
    if float(str(meta(database, "imported_at") or oldest)) < oldest:
        database.execute("DELETE FROM meta WHERE key IN ('imported_at', 'import_growth')")
    where = f"WHERE seconds = {PERIOD_SECONDS} AND start > {format2.UNKNOWN_PERIOD} AND start < ?"
    before = (day_bounds(max(oldest, 0))[0],)
    for row in database.execute(f"SELECT * FROM periods {where}", before).fetchall():
        start, end = day_bounds(row["start"])
        key: format2.Plain = dict(row) | {"start": int(start), "seconds": int(end - start)}
        format2.add_sums(database, "periods", key, format2.read_sums(key.pop("sums")))
    database.execute(f"DELETE FROM periods {where}", before)


def shrink(database: sqlite3.Connection, max_bytes: float) -> set[str] | None:
    """Drop the oldest until the file fits, and name the conversations that went. None if it fits.

    Prompts go first, but keep half of the room, so that the ledger's rows can't crowd them out.
    What was learned keeps a twentieth.
    """
    dropped: set[str] | None = None
    # A file that fitted before it was upgraded stays whole, until what was imported has expired.
    max_bytes += float(str(meta(database, "import_growth") or 0))
    while size_of(database) > max_bytes:
        dropped = dropped or set()
        histories, size = database.execute(
            "SELECT count(*), total(bytes) FROM histories"
        ).fetchone()
        (requests,) = database.execute("SELECT count(*) FROM requests").fetchone()
        (count, learned) = database.execute(
            f"SELECT count(*), total(length(data)) + {_LESSON_BYTES} * count(*) FROM learned"
        ).fetchone()
        if learned > max_bytes / 20:
            oldest_lessons = "SELECT rowid FROM learned ORDER BY at LIMIT ?"
            query = f"DELETE FROM learned WHERE rowid IN ({oldest_lessons})"
            database.execute(query, (count // _SHARE + 1,))
        elif histories and (size > max_bytes / 2 or not requests):
            query = "SELECT conversation FROM histories ORDER BY at LIMIT ?"
            oldest = [name for (name,) in database.execute(query, (histories // _SHARE + 1,))]
            drop_histories(database, oldest)
            dropped.update(oldest)
        elif requests:
            query = "SELECT at FROM requests ORDER BY at LIMIT 1 OFFSET ?"
            _drop_requests(
                database, database.execute(query, (requests // _SHARE,)).fetchone()[0] + 0.001
            )
        else:
            break
    return dropped


def forget(database: sqlite3.Connection, figures_too: bool) -> int:
    """Remove every prompt, and say how many conversations were stored."""
    with transaction(database):
        (count,) = database.execute("SELECT count(*) FROM histories").fetchone()
        for table in PROMPT_TABLES + EXCERPT_TABLES + (FIGURE_TABLES if figures_too else ()):
            database.execute(f"DELETE FROM {table}")
    # Until this is done, the log and the file's old pages still have the text. This kind of
    # checkpoint takes the write lock by itself, which `file.checkpoint` explains the need for.
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("it is being read, so some text may be left: try again")
    return int(count)


def drop_histories(database: sqlite3.Connection, conversations: list[str]) -> None:
    for table in PROMPT_TABLES:
        database.executemany(f"DELETE FROM {table} WHERE conversation = ?", zip(conversations))


def _drop_requests(database: sqlite3.Connection, oldest: float) -> None:
    # A conversation that can still go on keeps its total, which its budget is checked against.
    ended = "last_at < ? AND id NOT IN (SELECT conversation FROM histories)"
    for statement in (
        f"DELETE FROM titles WHERE conversation IN (SELECT id FROM conversations WHERE {ended})",
        f"DELETE FROM conversations WHERE {ended}",
        "DELETE FROM excerpts WHERE request IN (SELECT id FROM requests WHERE at < ?)",
    ):
        database.execute(statement, (oldest,))
    if database.execute("DELETE FROM requests WHERE at < ?", (oldest,)).rowcount:
        database.execute(
            "INSERT INTO meta VALUES ('rows_since', ?) "
            "ON CONFLICT (key) DO UPDATE SET value = max(value, excluded.value)",
            (oldest,),
        )
