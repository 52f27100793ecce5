"""Quick looks into a state file. They are for the status line, so this imports nothing heavy."""

# ruff: noqa: PTH100, PTH113, PTH122

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from deepwarm.ledger.days import day_bounds
from deepwarm.ledger.line import COSTLY_TOKENS, TOTALS, CostlyBreak, Glance

VERSION = 2
_BUSY_SECONDS = 0.5
_HOUR, _PEAK_HOURS = 3600, 90 * 24
# As in `format2.read_sums`, a damaged row counts as a request whose cost is left out.
_PERIODS = (
    "(SELECT iif(json_valid(sums), sums, '{\"usage_missing\":1}') AS sums "
    "FROM periods WHERE start >= ? AND start < ?)"
)


def file_for(path: str, currency: str) -> str:
    """A file has figures in one currency. Those in another go into a second file beside it."""
    if os.path.isfile(second := second_file(path, currency)):
        return second
    with suppress(sqlite3.Error), snapshot(path) as database:
        if meta(database, "currency") not in (None, currency):
            return second
    return path


def second_file(path: str, currency: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{currency}{extension}"


@contextmanager
def snapshot(path: str) -> Iterator[sqlite3.Connection]:
    if not os.path.isfile(path):  # SQLite would make a missing file, and wait for a pipe.
        raise sqlite3.OperationalError("there is no such file")
    with closing(sqlite3.connect(os.path.abspath(path), timeout=_BUSY_SECONDS)) as database:
        database.execute("BEGIN")
        yield database


def meta(database: sqlite3.Connection, key: str) -> object:
    found = database.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return found[0] if found else None


def day_at_a_glance(database: sqlite3.Connection, at: float) -> Glance:
    day = day_bounds(at)
    columns = ", ".join(f"total(json_extract(sums, '$.{name}'))" for name in TOTALS)
    totals = database.execute(f"SELECT {columns} FROM {_PERIODS}", day).fetchone()
    faults = database.execute(
        f"SELECT substr(key, 8), sum(value) FROM {_PERIODS}, json_each(sums) "
        "WHERE instr(sums, 'faults/') AND key LIKE 'faults/%' GROUP BY key HAVING sum(value)",
        day,
    )
    broke = database.execute(
        "SELECT coalesce(json_extract(more, '$.cause'), break_class), rebilled_tokens, break_cost "
        "FROM requests WHERE break_class IS NOT NULL AND break_expected IS NULL AND at >= ? "
        "AND at < ? AND rebilled_tokens >= ? AND json_valid(more) ORDER BY at DESC LIMIT 1",
        (*day, COSTLY_TOKENS),
    ).fetchone()
    return Glance(
        dict(zip(TOTALS, totals, strict=True)),
        dict(map(tuple, faults)),
        CostlyBreak(*broke) if broke else None,
        is_stored=True,
    )


def peak_hours(is_peak: Callable[[float], bool] | None, now: float) -> str:
    """Say which of the coming hours are peak, so that the status line needs no holiday calendar."""
    first = int(now // _HOUR)
    hours = (is_peak((first + n) * _HOUR) for n in range(_PEAK_HOURS)) if is_peak else ()
    return f"{first} {''.join('1' if peak else '0' for peak in hours)}"


def stored_peak(database: sqlite3.Connection, at: float) -> bool | None:
    """Whether it is peak time on the latest proxy's host, if that is known."""
    first, _, hours = str(meta(database, "peak_hours") or 0).partition(" ")
    index = int(at // _HOUR) - int(first)
    return hours[index] == "1" if 0 <= index < len(hours) else None
