"""The parts that have names: those of the latest requests, and their sums by period and UTC day.

A name may quote a prompt. So these are rows of `learned`, which every release of this format
expires and forgets. Without them, a report shows the same costs by kind. The two sorts of
row have these values of `feature` and `key`:

    "request"                        the number of the request's row
    the seconds in a period or day   the start of that period or day
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.parts import PARTS, Shares, add_shares
from deepwarm.storage import format2
from deepwarm.storage.format2 import PERIOD_SECONDS

_DAY = 86_400
# Names take more room than the rest of a request's row, so only this many requests keep their own.
_LATEST = 20_000
_ROWS = "FROM learned WHERE scope = ? AND feature = ?"
# In a query on `requests`, this is the stored names of each.
OF_A_REQUEST = f"""(SELECT data FROM learned WHERE scope = '{PARTS}' AND feature = 'request'
    AND key = printf('%012d', requests.id) AND learned.at = requests.at)"""


def write_names(database: sqlite3.Connection, entries: Mapping[int, Entry]) -> None:
    """The entries are given by the numbers of their rows."""

    def write(feature: str, key: str, at: float, shares: Shares) -> None:
        row = PARTS, feature, key, at, format2.pack(format2.encode(shares))
        database.execute("REPLACE INTO learned VALUES (?, ?, ?, ?, ?)", row)

    new: defaultdict[tuple[int, int], Shares] = defaultdict(dict)
    for number, entry in entries.items():
        if entry.names:
            write("request", f"{number:012}", entry.at, entry.names)
            for seconds in (PERIOD_SECONDS, _DAY):
                add_shares(new[seconds, int(entry.at // seconds * seconds)], entry.names)
    oldest = f"{max(max(entries, default=0) - _LATEST, 0):012}"
    database.execute(f"DELETE {_ROWS} AND key <= ?", (PARTS, "request", oldest))
    for (seconds, start), shares in new.items():
        key = str(seconds), str(start)
        sums = shares_in(database.execute(f"SELECT data {_ROWS} AND key = ?", (PARTS, *key)))
        add_shares(sums, shares)
        write(*key, start, sums)


def read_names(database: sqlite3.Connection, since: float, until: float) -> Shares:
    """Add up the periods that lie wholly in a span. A whole day is read from its own row."""
    within = f"{_ROWS} AND at >= ? AND at <= ?"
    days = PARTS, str(_DAY), since, until - _DAY
    periods = PARTS, str(PERIOD_SECONDS), since, until - PERIOD_SECONDS
    other_days = f"CAST(at / {_DAY} AS INTEGER) * {_DAY} NOT IN (SELECT at {within})"
    query = (
        f"SELECT data, at {within} UNION ALL SELECT data, at {within} AND {other_days} "
        "ORDER BY at DESC"
    )
    return shares_in(database.execute(query, (*days, *periods, *days)))


def shares_in(rows: Iterable[sqlite3.Row]) -> Shares:
    """Add up the shares in the first column of some rows. A damaged row is left out."""
    sums: Shares = {}
    for row in rows:
        with suppress(*format2.DAMAGE):
            add_shares(sums, format2.unpack(row[0], Shares))
    return sums
