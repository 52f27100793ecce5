"""Reads the ledger's figures for a span of time, for `/stats` and for `deepwarm report`.

A *period* is a quarter of an hour, or a whole day once it is old. Whole periods come from their
sums. If a span begins or ends inside a period, that part is added up from its requests' rows.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.ledger.days import day_of
from deepwarm.ledger.entries import LOST, Entry
from deepwarm.ledger.ledger import MAX_ENTRIES
from deepwarm.ledger.parts import Shares, add_shares
from deepwarm.ledger.reports.stats import COSTLIEST, LATEST, PAGE
from deepwarm.ledger.selection import RECENT, Selection, View, under
from deepwarm.ledger.totals import MAX_SESSIONS, Accounts, SessionRow, Spending
from deepwarm.storage import format2
from deepwarm.storage.entry_rows import read_entries
from deepwarm.storage.file import meta_number
from deepwarm.storage.format2 import PERIOD_SECONDS, UNKNOWN_PERIOD, Sums, read_sums
from deepwarm.storage.part_names import read_names
from deepwarm.storage.sums import MODELS, TROUBLE, accounts_of, sums_of, totals_of

_END_OF_TIME = 1e15
_DETAILS = 4 * RECENT  # Several features may each want their latest.
# This many requests after a stop are read, because a side request doesn't end a stop.
_AFTER_A_STOP = 5
_SESSIONS = "SELECT * FROM conversations LEFT JOIN titles ON conversation = id"
_OPENS = "project = ? AND agent = ? AND more NOT LIKE '%\"continues\":true%'"
_LONGEST_PERIOD = 26 * 3600
_MAY_BE_TROUBLE = (
    "status IS NOT 200 OR fault IS NOT NULL OR more LIKE '%fallback%' OR more LIKE '%\"failed\":%' "
    f"OR more LIKE '%\"{LOST}\":%'"
)


class PeriodSums(NamedTuple):
    """The sums of one period's requests with the same project, agent, model and cause."""

    at: float | None  # None if their time is unknown.
    project: str
    agent: str
    model: str
    cause: str
    sums: Sums


class Span:
    def __init__(
        self, database: sqlite3.Connection, since: float | None, until: float | None
    ) -> None:
        self._database = database
        self.since, self.until = since or 0, _END_OF_TIME if until is None else until
        self.rows_since = meta_number(database, "rows_since")  # Older rows are gone.

    def periods(self) -> Iterator[PeriodSums]:
        since, until = self.since, self.until
        query = "SELECT * FROM periods WHERE start >= ?1 AND start < ?2 AND start + seconds <= ?2"
        for start, _, *alike, sums in self._database.execute(query, (since, until)):
            at = None if start == UNKNOWN_PERIOD else start
            yield PeriodSums._make((at, *alike, read_sums(sums)))
        for entry in self._edges:
            origin, sums = entry.origin, sums_of(Accounts.of([entry]))
            yield PeriodSums(
                entry.at, origin.project, origin.agent, entry.model, entry.break_label, sums
            )

    def names(self) -> Shares:
        names = read_names(self._database, self.since, self.until)
        for entry in self._edges:
            add_shares(names, entry.names)
        return names

    @cached_property
    def _edges(self) -> list[Entry]:
        """The entries of the periods that the span covers only in part."""
        since, until = self.since, self.until
        first = min(-(-since // PERIOD_SECONDS) * PERIOD_SECONDS, until)
        last = max(until // PERIOD_SECONDS * PERIOD_SECONDS, first)
        edges = "at >= ? AND at < ? OR at >= ? AND at < ?"
        return list(read_entries(self._database, edges, since, first, last, until).values())

    @property
    def complete(self) -> bool:
        """This is false if the span begins or ends inside a period whose rows have expired."""
        query = (
            "SELECT 1 FROM periods WHERE start < ?1 AND start + seconds > ?1 AND start < ?2 "
            f"AND (start > ?1 - {_LONGEST_PERIOD} OR start = {UNKNOWN_PERIOD})"
        )
        ends = (end for end in (self.since, self.until) if end < self.rows_since + PERIOD_SECONDS)
        return not any(
            self._database.execute(query, (end, self.rows_since)).fetchone() for end in ends
        )


def select(database: sqlite3.Connection, view: View) -> Selection:
    span = Span(database, view.since, view.until)
    if view.conversation is not None:
        return _one_session(database, view, span)
    if view.model is not None:
        return _one_model(database, view, span)
    by_model: defaultdict[str, Sums] = defaultdict(dict)
    if (view.since, view.until) == (None, None):
        rows = database.execute("SELECT * FROM models")
        by_model.update((model, read_sums(sums)) for model, sums in rows)
    else:
        for period in span.periods():
            format2.add(by_model[period.model], period.sums)
    accounts = accounts_of(*by_model.values())
    accounts.names = span.names()
    accounts.models = {model: totals_of(sums) for model, sums in by_model.items() if model}
    listed, unlisted = _sessions(database, view, span)
    accounts.conversations = dict(reversed(listed))
    return Selection(view, accounts, _notable_entries(database, span), span.complete, unlisted)


def _notable_entries(database: sqlite3.Connection, span: Span) -> list[Entry]:
    """Read only the entries that a report may show, in their order."""
    latest = "at >= ? AND at < ? ORDER BY at DESC LIMIT ?"
    found: dict[int, Entry] = {}
    for where, limit in (
        (f"break_class IS NOT NULL AND {latest}", RECENT),
        (f"has_details AND {latest}", _DETAILS),
        (f"id IN (SELECT id FROM requests WHERE {latest}) AND ({_MAY_BE_TROUBLE})", LATEST),
        (f"id IN (SELECT id FROM requests WHERE status = 200 AND fault IS NULL AND {latest})", 1),
    ):
        found |= read_entries(database, where, span.since, span.until, limit)
    # A stop is over once its session has gone on, so the requests after each stop are needed too.
    stops = {e.conversation: e for _, e in sorted(found.items()) if e.handling.stopped_by}
    after = "status = 200 AND at > ? AND at < ? ORDER BY at DESC LIMIT ?"
    for conversation, stop in stops.items():
        origin = stop.origin.project, stop.origin.agent
        whose, names = ("conversation = ?", (conversation,)) if conversation else (_OPENS, origin)
        where = f"{whose} AND {after}"
        found |= read_entries(database, where, *names, stop.at, span.until, _AFTER_A_STOP)
    return [found[number] for number in sorted(found)]


def _one_model(database: sqlite3.Connection, view: View, span: Span) -> Selection:
    where = "model = ? AND at >= ? AND at < ? ORDER BY at DESC LIMIT ?"
    found = read_entries(database, where, view.model, span.since, span.until, MAX_ENTRIES)
    entries = [found[number] for number in sorted(found)]
    complete = len(found) < MAX_ENTRIES and span.since >= span.rows_since
    return Selection(view, Accounts.of(entries), entries, complete)


def spending(database: sqlite3.Connection, since: float) -> Spending:
    waste = "break_class IS NOT NULL AND break_expected IS NULL AND at >= ?"
    order = "break_cost DESC, rebilled_tokens DESC"
    costliest = f"id IN (SELECT id FROM requests WHERE {waste} ORDER BY {order} LIMIT ?)"
    breaks = list(read_entries(database, costliest, since, COSTLIEST).values())
    rows: defaultdict[tuple[str, str], Sums] = defaultdict(dict)
    amounts: defaultdict[str, Sums] = defaultdict(dict)
    for period in Span(database, since, None).periods():
        format2.add(rows[day := day_of(period.at or 0), period.project], period.sums)
        format2.add(amounts[day], under("amounts", period.sums, "/"))
    query = "SELECT conversation, title FROM titles WHERE conversation = ?"
    titles = dict(row for e in breaks for row in database.execute(query, (e.conversation,)))
    return Spending({key: totals_of(sums) for key, sums in rows.items()}, breaks, titles, amounts)


def _one_session(database: sqlite3.Connection, view: View, span: Span) -> Selection:
    entries = _entries_of(database, view.conversation, span)
    accounts = Accounts.of(entries)
    row = database.execute(f"{_SESSIONS} WHERE id = ?", (view.conversation,)).fetchone()
    if row and row["id"] in accounts.conversations:
        accounts.conversations[row["id"]].title = row["title"] or ""
    complete = not row or max(span.since, row["first_at"]) >= span.rows_since
    return Selection(view, accounts, entries, complete)


def _sessions(
    database: sqlite3.Connection, view: View, span: Span
) -> tuple[list[tuple[str, SessionRow]], int]:
    """List the latest sessions that the view finds, newest first, and count the older ones."""
    database.create_function("finds", 3, view.finds)
    where = "last_at >= ? AND first_at < ?" + " AND finds(id, title, model)" * bool(view.search)
    query, ends = f"{_SESSIONS} WHERE {where}", (span.since, span.until)
    limit = max(MAX_SESSIONS, view.offset + PAGE)
    rows = database.execute(f"{query} ORDER BY last_at DESC LIMIT ?", (*ends, limit)).fetchall()
    (count,) = database.execute(f"SELECT count(*) FROM ({query})", ends).fetchone()
    listed = [(row["id"], found) for row in rows if (found := _session_row(database, row, span))]
    return listed, count - len(rows)


def _session_row(database: sqlite3.Connection, row: sqlite3.Row, span: Span) -> SessionRow | None:
    title, first_at, last_at = row["title"] or "", row["first_at"], row["last_at"]
    if span.since <= first_at and last_at < span.until:
        sums = read_sums(row["sums"])
        figures = totals_of(sums), under(TROUBLE, sums, "/"), under(MODELS, sums, "/")
        return SessionRow(title, row["model"], first_at, last_at, *figures)
    found = Accounts.of(_entries_of(database, row["id"], span)).conversations.get(row["id"])
    return found and replace(found, title=title)


def _entries_of(database: sqlite3.Connection, conversation: str | None, span: Span) -> list[Entry]:
    where = "conversation = ? AND at >= ? AND at < ? ORDER BY id"
    return list(read_entries(database, where, conversation, span.since, span.until).values())


def spent_between(database: sqlite3.Connection, since: float, until: float) -> float:
    """Both ends must be the starts of periods, as those of a day are."""
    return _cost(database, "periods WHERE start >= ? AND start < ?", since, until)


def spent_in(database: sqlite3.Connection, conversation: str) -> float:
    return _cost(database, "conversations WHERE id = ?", conversation)


def _cost(database: sqlite3.Connection, rows: str, *values: object) -> float:
    found = database.execute(f"SELECT sums FROM {rows}", values)
    return sum(totals_of(read_sums(sums)).cost for (sums,) in found)
