"""The ledger's entries, to and from their rows."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap

import msgspec

from deepwarm.ledger.breaks import Break, Cause
from deepwarm.ledger.days import day_bounds
from deepwarm.ledger.entries import (
    Alteration,
    CacheEffect,
    Entry,
    Figures,
    Handling,
    Origin,
    Outcome,
)
from deepwarm.ledger.selection import under
from deepwarm.ledger.totals import MAX_MODELS, Accounts, main_model
from deepwarm.prompt import Usage
from deepwarm.providers.tariffs import Cost
from deepwarm.storage import format2
from deepwarm.storage.format2 import PERIOD_SECONDS, Excerpts, More, add_sums, insert
from deepwarm.storage.part_names import OF_A_REQUEST, shares_in, write_names
from deepwarm.storage.sums import MODELS, session_sums, sums_of

# These fields of an entry, its break and its handling have the same names in `More`.
_ENTRY = ("provider", "continues", "joined_as", "step", "parent")
_BREAK = ("place", "advice", "idle_seconds", "cause", "held_by", "mark_saves", "proxy_tokens")
_HANDLING = (
    *("rewrites", "skipped_because", "failed", "dropped"),
    *("warned_by", "stopped_by", "stopped_until", "spent_limit", "asked_by"),
)


def write_entries(database: sqlite3.Connection, entries: Sequence[Entry], run: str) -> None:
    """Write each entry's row, and add it to the sums of its period, model and session."""
    by_number = {_write_row(database, entry, run): entry for entry in entries}
    write_names(database, by_number)
    _add_to_sums(database, entries, 1)


def correct_entry(database: sqlite3.Connection, conversation: str, at: float) -> None:
    """Count the side request made at this time as a switch of mode."""
    found = read_entries(database, "conversation = ? AND at = ?", conversation, at)
    for number, entry in found.items():
        if entry.is_the_side_request(conversation, at):
            (run,) = database.execute("SELECT run FROM requests WHERE id = ?", (number,)).fetchone()
            _write_row(database, entry.as_a_mode_switch(), run, number)
            _add_to_sums(database, [entry], -1)
            _add_to_sums(database, [entry.as_a_mode_switch()], 1)


def _add_to_sums(database: sqlite3.Connection, entries: Sequence[Entry], times: int) -> None:
    def signed(sums: format2.Sums) -> format2.Sums:
        return {name: times * amount for name, amount in sums.items()}

    models = {model for (model,) in database.execute("SELECT model FROM models")}
    periods: defaultdict[tuple[int, str, str, str, str], Accounts] = defaultdict(Accounts)
    for entry in entries:
        if len(models) < MAX_MODELS:
            models.add(entry.model)
        start = int(entry.at // PERIOD_SECONDS * PERIOD_SECONDS)
        model = entry.model if entry.model in models else "other"
        project, agent = entry.origin.project, entry.origin.agent
        periods[start, project, agent, model, entry.break_label].add(entry)
    for (start, project, agent, model, cause), accounts in periods.items():
        key = {"project": project, "agent": agent, "model": model, "cause": cause}
        sums = signed(sums_of(accounts))
        add_sums(database, "periods", {"start": start, "seconds": PERIOD_SECONDS, **key}, sums)
        add_sums(database, "models", {"model": model}, sums)
        for name, row in accounts.conversations.items():
            database.execute(
                "INSERT INTO conversations VALUES (:id, :model, :first, :last, '{}') "
                "ON CONFLICT (id) DO UPDATE SET "
                "first_at = min(first_at, :first), last_at = max(last_at, :last)",
                {"id": name, "model": row.model, "first": row.first_at, "last": row.last_at},
            )
            sums = add_sums(database, "conversations", {"id": name}, signed(session_sums(row)))
            if main := main_model(under(MODELS, sums, "/")):
                database.execute("UPDATE conversations SET model = ? WHERE id = ?", (main, name))


def _write_row(
    database: sqlite3.Connection, entry: Entry, run: str, number: int | None = None
) -> int:
    outcome, cache, figures = entry.outcome, entry.cache, entry.figures.items()
    more = More(
        **_fields(entry, _ENTRY) | _fields(outcome, ("explanation", "estimated")),
        **_fields(cache, ("churn", "prefix_changed")),
        **_fields(entry.handling, _HANDLING) | _fields(cache.broke, _BREAK if cache.broke else ()),
        events={name: of.events for name, of in figures if of.events},
        amounts={name: of.amounts for name, of in figures if of.amounts},
        details={name: of.detail for name, of in figures if of.detail},
    )
    row: format2.Plain = {"id": number, "at": entry.at, "run": run}
    row |= {"conversation": entry.conversation}
    row |= {"project": entry.origin.project, "agent": entry.origin.agent, "model": entry.model}
    row |= {"dialect": entry.dialect, "status": outcome.status, "fault": outcome.fault}
    row |= {"saved_tokens": cache.saved_tokens, "saved": cache.saved}
    excerpts = Excerpts(entry.handling.note)
    excerpts.changes = [(one.rewrite, one.place, one.text) for one in entry.handling.changes]
    excerpts.holds = [(one.rewrite, one.place, one.text) for one in entry.handling.holds]
    if usage := outcome.usage:
        row |= {"hit_tokens": usage.hit, "miss_tokens": usage.miss, "output_tokens": usage.output}
        more.uncounted_tokens = usage.uncounted
    if cost := outcome.cost:
        row |= {"input_cost": cost.input, "output_cost": cost.output}
        row |= {"cache_savings": cost.cache_savings, "peak_extra": cost.peak_extra}
        more.reported_cost = cost.reported
    if broke := cache.broke:
        row |= {"break_class": broke.kind, "break_expected": broke.expected}
        row |= {"rebilled_tokens": broke.rebilled_tokens, "break_cost": broke.cost}
        more.unshared = broke.unshared_tokens, broke.unshared_cost
        excerpts.before, excerpts.after, excerpts.mark = broke.before, broke.after, broke.mark
        excerpts.also = [(c.kind, c.cause, c.place, c.before, c.after) for c in broke.also]
    row |= {"has_details": bool(more.details), "more": format2.text(more)}
    number = insert(database, "requests", row)
    if excerpts != Excerpts():
        insert(database, "excerpts", {"request": number, "data": format2.encode(excerpts)})
    if entry.title:
        insert(database, "titles", {"conversation": entry.conversation, "title": entry.title})
    return number


def read_entries(database: sqlite3.Connection, where: str, *values: object) -> dict[int, Entry]:
    """The entries that an SQL condition selects, by number. A damaged row is left out."""
    query = (
        f"SELECT {OF_A_REQUEST}, * FROM requests LEFT JOIN excerpts ON request = id WHERE {where}"
    )
    entries = {}
    for row in database.execute(query, values):
        with suppress(*format2.DAMAGE):
            entries[row["id"]] = _entry(row)
    return entries


def _fields(of: object, names: Sequence[str]) -> format2.Plain:
    return {name: getattr(of, name) for name in names}


def _entry(row: sqlite3.Row) -> Entry:
    more = msgspec.json.decode(row["more"], type=More)
    excerpts = msgspec.json.decode(row["data"] or "{}", type=Excerpts)
    # Old rows have no `stopped_until`. Only their explanation shows that the whole day is stopped.
    if more.stopped_by and "budget.day" in more.explanation:
        more.stopped_until = more.stopped_until or day_bounds(row["at"])[1]
    usage = cost = broke = None
    if row["hit_tokens"] is not None:
        counts = row["hit_tokens"], row["miss_tokens"], row["output_tokens"]
        usage = Usage(*counts, more.uncounted_tokens)
    if row["input_cost"] is not None:
        parts = row["input_cost"], row["output_cost"], row["cache_savings"], row["peak_extra"]
        cost = Cost(*parts, more.reported_cost)
    if row["break_class"]:
        broke = Break(
            kind=row["break_class"],
            expected=row["break_expected"],
            before=excerpts.before,
            after=excerpts.after,
            rebilled_tokens=row["rebilled_tokens"],
            cost=row["break_cost"],
            mark=excerpts.mark,
            unshared_tokens=more.unshared[0],
            unshared_cost=more.unshared[1],
            also=tuple(Cause(*one) for one in excerpts.also),
            **_fields(more, _BREAK),
        )
    return Entry(
        at=float(row["at"]),
        model=row["model"],
        dialect=row["dialect"],
        conversation=row["conversation"],
        **_fields(more, _ENTRY),
        origin=Origin(row["project"], row["agent"]),
        outcome=Outcome(row["status"], usage, cost, row["fault"], more.explanation, more.estimated),
        handling=Handling(
            note=excerpts.note,
            changes=tuple(starmap(Alteration, excerpts.changes)),
            holds=tuple(starmap(Alteration, excerpts.holds)),
            **_fields(more, _HANDLING),
        ),
        cache=CacheEffect(
            more.churn, more.prefix_changed, broke, row["saved_tokens"], row["saved"]
        ),
        figures={
            name: Figures(
                more.events.get(name, ()), more.amounts.get(name, {}), more.details.get(name)
            )
            for name in {*more.events, *more.amounts, *more.details}
        },
        names=shares_in([row] if row[0] else []),
    )
