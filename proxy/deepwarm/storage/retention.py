"""All that deletes from the state file: its two limits, and `deepwarm forget`. The sums stay."""

import sqlite3

from deepwarm.ledger.days import day_bounds
from deepwarm.ledger.parts import PARTS
from deepwarm.storage import format2
from deepwarm.storage.file import meta_number, size_of, transaction
from deepwarm.storage.format2 import EXCERPT_TABLES, FIGURE_TABLES, PERIOD_SECONDS, PROMPT_TABLES

_LESSONS = f"FROM learned WHERE scope != '{PARTS}'"  # The names of parts go with their requests.
_LESSON_BYTES = 200  # This is about what a row's keys take.
_SHARE = 20  # One part in this many is dropped at a time.


def expire(database: sqlite3.Connection, oldest: float) -> None:
    """Drop all that is older than a moment, and roll the periods of earlier days up by day."""
    found = database.execute("SELECT conversation FROM histories WHERE at < ?", (oldest,))
    drop_trees(database, [name for (name,) in found])
    _drop_requests(database, oldest)
    for table in ("runs", "learned"):
        database.execute(f"DELETE FROM {table} WHERE at < ?", (oldest,))
    if (meta_number(database, "imported_at") or oldest) < oldest:
        database.execute("DELETE FROM meta WHERE key IN ('imported_at', 'import_growth')")
    where = f"WHERE seconds = {PERIOD_SECONDS} AND start > {format2.UNKNOWN_PERIOD} AND start < ?"
    before = (day_bounds(max(oldest, 0))[0],)
    for row in database.execute(f"SELECT * FROM periods {where}", before).fetchall():
        start, end = day_bounds(row["start"])
        key: format2.Plain = dict(row) | {"start": int(start), "seconds": int(end - start)}
        format2.add_sums(database, "periods", key, format2.read_sums(key.pop("sums")))
    database.execute(f"DELETE FROM periods {where}", before)


def shrink(database: sqlite3.Connection, max_bytes: float) -> set[str] | None:
    """Drop the oldest rows until the file fits. Return the dropped trees, or None if it did fit.

    Prompts are dropped first, but only down to half of the limit, so that the ledger's rows can't
    take all the room. Lessons may keep a twentieth of the limit.
    """
    dropped: set[str] | None = None
    # An upgrade makes a file larger. That growth doesn't count until the imported rows expire.
    max_bytes += meta_number(database, "import_growth")
    while size_of(database) > max_bytes:
        dropped = dropped or set()
        trees, size = database.execute("SELECT count(*), total(bytes) FROM histories").fetchone()
        (requests,) = database.execute("SELECT count(*) FROM requests").fetchone()
        query = f"SELECT count(*), total(length(data)) + {_LESSON_BYTES} * count(*) {_LESSONS}"
        count, learned = database.execute(query).fetchone()
        if learned > max_bytes / 20:
            oldest_lessons = f"SELECT rowid {_LESSONS} ORDER BY at LIMIT ?"
            query = f"DELETE FROM learned WHERE rowid IN ({oldest_lessons})"
            database.execute(query, (count // _SHARE + 1,))
        elif trees and (size > max_bytes / 2 or not requests):
            query = "SELECT conversation FROM histories ORDER BY at LIMIT ?"
            oldest = [name for (name,) in database.execute(query, (trees // _SHARE + 1,))]
            drop_trees(database, oldest)
            dropped.update(oldest)
        elif requests:
            query = "SELECT at FROM requests ORDER BY at LIMIT 1 OFFSET ?"
            (at,) = database.execute(query, (requests // _SHARE,)).fetchone()
            _drop_requests(database, at + 0.001)
        else:
            break
    return dropped


def forget(database: sqlite3.Connection, figures_too: bool) -> int:
    """Remove every prompt, and say how many conversations were stored."""
    with transaction(database):
        (count,) = database.execute("SELECT count(*) FROM histories").fetchone()
        for table in PROMPT_TABLES + EXCERPT_TABLES + (FIGURE_TABLES if figures_too else ()):
            database.execute(f"DELETE FROM {table}")
    # The deleted text stays in the log and in the file's old pages until a checkpoint. TRUNCATE
    # takes the write lock by itself, so it is safe from the bug that `file.checkpoint` describes.
    if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("it is being read, so some text may be left: try again")
    return int(count)


def drop_trees(database: sqlite3.Connection, trees: list[str]) -> None:
    for table in PROMPT_TABLES:
        database.executemany(f"DELETE FROM {table} WHERE conversation = ?", zip(trees))


def _drop_requests(database: sqlite3.Connection, oldest: float) -> None:
    # A session that can still be resumed keeps its total, because its budget needs that.
    ended = "last_at < ? AND id NOT IN (SELECT conversation FROM histories)"
    for statement in (
        f"DELETE FROM titles WHERE conversation IN (SELECT id FROM conversations WHERE {ended})",
        f"DELETE FROM conversations WHERE {ended}",
        "DELETE FROM excerpts WHERE request IN (SELECT id FROM requests WHERE at < ?)",
        f"DELETE FROM learned WHERE scope = '{PARTS}' AND at < ?",
    ):
        database.execute(statement, (oldest,))
    if database.execute("DELETE FROM requests WHERE at < ?", (oldest,)).rowcount:
        database.execute(
            "INSERT INTO meta VALUES ('rows_since', ?) "
            "ON CONFLICT (key) DO UPDATE SET value = max(value, excluded.value)",
            (oldest,),
        )
