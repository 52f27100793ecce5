"""Reads the ledger's figures for a span of time, for `/stats` and for `deepwarm report`.

Whole periods come from their sums. Where a span's end cuts through one, its rows are read instead.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.report import RECENT, Selection, View
from deepwarm.ledger.totals import MAX_CONVERSATIONS, Accounts, Conversation, Totals
from deepwarm.storage import format2
from deepwarm.storage.entries import read_entries
from deepwarm.storage.file import meta
from deepwarm.storage.format2 import PERIOD_SECONDS, UNKNOWN_PERIOD, Sums, read_sums
from deepwarm.storage.sums import accounts_of, sums_of, totals_of

_END_OF_TIME = 1e15
_DETAILS = 4 * RECENT  # Several features may each want their latest.
_LONGEST_PERIOD = 26 * 3600


class Share(NamedTuple):
    """The sums of requests that are alike."""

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
        self.rows_since = float(str(meta(database, "rows_since") or 0))  # Older rows are gone.

    def shares(self) -> Iterator[Share]:
        since, until = self.since, self.until
        query = "SELECT * FROM periods WHERE start >= ?1 AND start < ?2 AND start + seconds <= ?2"
        for start, _, *alike, sums in self._database.execute(query, (since, until)):
            at = None if start == UNKNOWN_PERIOD else start
            yield Share._make((at, *alike, read_sums(sums)))
        first = min(-(-since // PERIOD_SECONDS) * PERIOD_SECONDS, until)
        last = max(until // PERIOD_SECONDS * PERIOD_SECONDS, first)
        edges = "at >= ? AND at < ? OR at >= ? AND at < ?"
        for entry in read_entries(self._database, edges, since, first, last, until).values():
            (one := Accounts()).add(entry)
            origin = entry.origin
            yield Share(
                entry.at, origin.project, origin.agent, entry.model, entry.break_label, sums_of(one)
            )

    @property
    def complete(self) -> bool:
        """Whether neither end cuts through sums whose rows are gone."""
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
        return _one_conversation(database, view, span)
    by_model: defaultdict[str, Sums] = defaultdict(dict)
    if (view.since, view.until) == (None, None):
        rows = database.execute("SELECT * FROM models")
        by_model.update((model, read_sums(sums)) for model, sums in rows)
    else:
        for share in span.shares():
            format2.add(by_model[share.model], share.sums)
    everything: Sums = {}
    for sums in by_model.values():
        format2.add(everything, sums)
    accounts = accounts_of(everything)
    accounts.models = {model: totals_of(sums) for model, sums in by_model.items() if model}
    accounts.conversations = dict(reversed(list(_conversations(database, span))))
    latest = "at >= ? AND at < ? ORDER BY at DESC LIMIT ?"
    found = read_entries(
        database, f"break_class IS NOT NULL AND {latest}", span.since, span.until, RECENT
    )
    found |= read_entries(database, f"has_details AND {latest}", span.since, span.until, _DETAILS)
    return Selection(view, accounts, [found[number] for number in sorted(found)], span.complete)


def _one_conversation(database: sqlite3.Connection, view: View, span: Span) -> Selection:
    entries, accounts = _entries_of(database, view.conversation, span), Accounts()
    for entry in entries:
        accounts.add(entry)
    row = database.execute(f"{_CONVERSATIONS} WHERE id = ?", (view.conversation,)).fetchone()
    if row and row["id"] in accounts.conversations:
        accounts.conversations[row["id"]].title = row["title"] or ""
    complete = not row or max(span.since, row["first_at"]) >= span.rows_since
    return Selection(view, accounts, entries, complete)


_CONVERSATIONS = "SELECT * FROM conversations LEFT JOIN titles ON conversation = id"


def _conversations(database: sqlite3.Connection, span: Span) -> Iterator[tuple[str, Conversation]]:
    """The newest comes first."""
    query = f"{_CONVERSATIONS} WHERE last_at >= ? AND first_at < ? ORDER BY last_at DESC LIMIT ?"
    for row in database.execute(query, (span.since, span.until, MAX_CONVERSATIONS)).fetchall():
        found = Conversation(row["title"] or "", row["model"], row["first_at"], row["last_at"])
        if span.since <= found.first_at and found.last_at < span.until:
            found.totals = totals_of(read_sums(row["sums"]))
        elif entries := _entries_of(database, row["id"], span):
            found.model, found.totals = entries[-1].model, Totals()
            found.first_at, found.last_at = entries[0].at, entries[-1].at
            for entry in entries:
                found.totals.add(entry)
        else:
            continue
        yield row["id"], found


def _entries_of(database: sqlite3.Connection, conversation: str | None, span: Span) -> list[Entry]:
    where = "conversation = ? AND at >= ? AND at < ? ORDER BY id"
    return list(read_entries(database, where, conversation, span.since, span.until).values())


def spent_between(database: sqlite3.Connection, since: float, until: float) -> float:
    """Both ends must be the starts of periods, as those of a day are."""
    query = "SELECT sums FROM periods WHERE start >= ? AND start < ?"
    return sum(_cost(sums) for (sums,) in database.execute(query, (since, until)))


def spent_in(database: sqlite3.Connection, conversation: str) -> float:
    query = "SELECT sums FROM conversations WHERE id = ?"
    return sum(_cost(sums) for (sums,) in database.execute(query, (conversation,)))


def _cost(stored: str) -> float:
    sums = read_sums(stored)
    return sums.get("input_cost", 0) + sums.get("output_cost", 0)
