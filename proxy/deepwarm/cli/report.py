"""`deepwarm report`: where the money went, from the state file alone."""

import csv
import json
import re
import sys
import time
from calendar import monthrange
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import astuple
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from deepwarm.ledger.levers import levers
from deepwarm.ledger.reports.bill import are_estimated, part_rows
from deepwarm.ledger.reports.groups import CALENDAR, UNKNOWN, Grouping, Row, row_of
from deepwarm.ledger.reports.schema import Part
from deepwarm.ledger.reports.sentences import lever_lines
from deepwarm.ledger.totals import Accounts
from deepwarm.settings import Currency, SetupError
from deepwarm.storage import format2
from deepwarm.storage.file import reading
from deepwarm.storage.glance import meta
from deepwarm.storage.queries import PeriodSums, Span
from deepwarm.storage.sums import accounts_of
from deepwarm.text.display import counts, money, percent, printable

Form = Literal["table", "json", "csv"]
_COUNTS = ("Requests", "Hit", "Miss", "Output")
_HEADINGS = (*_COUNTS, "Hit rate", "Cost", "Proxy saved", "Wasted", "Peak added")
# A spreadsheet would run a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_ESTIMATED = "The split within each request is an estimate."
_MOST_PARTS = 10  # The table has this many, and one more row for the rest.
_INCOMPLETE = "Some older requests are known only by their day or in total, and are left out."


class _Figures(NamedTuple):
    """What one state file has for the span."""

    currency: Currency
    rows: dict[str, Row]
    total: Accounts
    complete: bool

    @property
    def parts(self) -> list[Part]:
        return part_rows(self.total.totals, self.total.amounts, self.total.names)


def report(
    paths: list[Path], by: Grouping, since: str | None, until: str | None, form: Form
) -> None:
    """Each file is in another currency, so no two are added up."""
    start, end = _moment("--since", since), _moment("--until", until, at_its_end=True)
    if start is not None and end is not None and start >= end:
        raise SetupError("--since must be earlier than --until")
    files = [_read(path, by, start, end) for path in paths]
    if form == "table":
        _print_tables(by, [file for file in files if file.rows])
    elif by == "part":
        parts = [
            (*astuple(part), are_estimated(file.total.amounts), file.currency)
            for file in files
            for part in file.parts
        ]
        _print_rows([*Part.__struct_fields__, "estimated", "currency"], parts, form)
    else:
        rows = [(name, *row, file.currency) for file in files for name, row in file.rows.items()]
        _print_rows([by, *Row._fields, "currency"], rows, form)
    if not all(file.complete for file in files):
        print(f"deepwarm: {_INCOMPLETE}", file=sys.stderr)


def _read(path: Path, by: Grouping, start: float | None, end: float | None) -> _Figures:
    groups: defaultdict[str, format2.Sums] = defaultdict(dict)
    with reading(path) as database:
        span = Span(database, start, end)
        for period in span.periods():
            format2.add(groups[_group(period, by)], period.sums)
        complete, total = span.complete, accounts_of(*groups.values())
        total.names = span.names()
        currency: Currency = "CNY" if meta(database, "currency") == "CNY" else "USD"
    rows = {name: row_of(accounts_of(sums)) for name, sums in sorted(groups.items())}
    if by not in CALENDAR:
        rows = dict(sorted(rows.items(), key=lambda item: -(item[1].cost or 0)))
    return _Figures(currency, rows, total, complete)


def _print_rows(keys: list[str], rows: Sequence[tuple[Any, ...]], form: Form) -> None:
    if form == "json":
        return print(json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=2))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([keys, *([_as_text(name), *rest] for name, *rest in rows)])


def _print_tables(by: Grouping, files: list[_Figures]) -> None:
    if not files:
        print("The state file has no requests in that time.")
    for file in files:
        if len(files) > 1:
            print(f"In {file.currency}:" if file is files[0] else f"\nIn {file.currency}:")
        table = _table_of_parts(file) if by == "part" else _table_of_groups(by, file)
        # A narrow terminal wraps the lines, which is better than rich cutting the figures short.
        Console(width=1000).print(table)
        if by == "part" and are_estimated(file.total.amounts):
            print(f"\n{_ESTIMATED}")
        totals = file.total.totals
        if left_out := counts({"no usage": totals.usage_missing, "no price": totals.unpriced}):
            print(f"\nRequests that are not in that cost: {left_out}")
        if lines := lever_lines(levers(file.total), file.currency):
            print("", *lines, sep="\n")
        elif totals.cost and totals.prices_are_known and file.parts[0].kind != "undivided":
            print("\nNo change that deepwarm can price would have saved much.")


def _group(period: PeriodSums, by: Grouping) -> str:
    if by in CALENDAR:
        return UNKNOWN if period.at is None else CALENDAR[by](date.fromtimestamp(period.at))
    return by if by == "part" else getattr(period, by) or UNKNOWN


def _moment(flag: str, text: str | None, at_its_end: bool = False) -> float | None:
    """Read a day, week, month or time. Without a time zone, the machine's own is used."""
    if text is None:
        return None
    if text.lower() in _DAYS_AGO:
        text = (date.today() - timedelta(_DAYS_AGO[text.lower()])).isoformat()
    try:
        if ago := re.fullmatch(r"(\d+)([hd])", text):
            return max(time.time() - int(ago[1]) * (3600 if ago[2] == "h" else 86_400), 0)
        if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
            return float(text)
        if month := re.fullmatch(r"(\d{4})-(\d\d)", text):
            start = datetime(int(month[1]), int(month[2]), 1)
            days = monthrange(start.year, start.month)[1]
        else:
            start = datetime.fromisoformat(text)
            days = 7 if re.fullmatch(r"\d{4}-?W\d\d", text) else 1 if len(text) <= 10 else 0
        return (start + timedelta(days if at_its_end else 0)).timestamp()
    except (ValueError, OverflowError, OSError):
        examples = "today, 2026-03-01, 2026-03-01T14:30, 7d or 12h"
        raise SetupError(f"{flag} must be like {examples}, and not {text[:40]!r}") from None


def _as_text(name: str) -> str:
    return ("'" if name.lstrip(" ").startswith(_FORMULA) else "") + printable(name)


def _table_of_groups(by: Grouping, file: _Figures) -> Table:
    def cells(row: Row) -> list[str]:
        amounts = (money(amount, file.currency) for amount in row[len(_COUNTS) + 1 :])
        return [*(f"{count:,}" for count in row[: len(_COUNTS)]), percent(row.hit_rate), *amounts]

    rows = [(name, cells(row)) for name, row in file.rows.items()]
    return _table(by.title(), _HEADINGS, rows, cells(row_of(file.total)))


def _table_of_parts(file: _Figures) -> Table:
    parts, total = file.parts, row_of(file.total).cost

    def cells(some: list[Part]) -> list[str]:
        cost = None if total is None else sum(part.cost or 0 for part in some)
        share = f"{cost / total:.0%}" if cost is not None and total else ""
        return [f"{sum(part.tokens for part in some):,}", money(cost, file.currency), share]

    # If only one part would be left for the last row, that part is listed by its name.
    listed = _MOST_PARTS + (len(parts) == _MOST_PARTS + 1)
    rows = [(part.part, cells([part])) for part in parts[:listed]]
    if rest := parts[listed:]:
        rows.append((f"{len(rest):,} smaller parts", cells(rest)))
    return _table("Part", ("Tokens", "Cost", "Share"), rows, cells(parts))


def _table(
    title: str, headings: Sequence[str], rows: list[tuple[str, list[str]]], total: list[str]
) -> Table:
    table = Table(title, box=box.SIMPLE, pad_edge=False, show_edge=False, show_footer=True)
    table.columns[0].footer = "Total"
    for heading, footer in zip(headings, total, strict=True):
        table.add_column(heading, footer, justify="right")
    for name, cells in rows:
        table.add_row(Text(printable(name)), *cells)
    return table
