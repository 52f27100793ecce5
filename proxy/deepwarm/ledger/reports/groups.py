"""Where the money went: the ledger by day, project or cause."""

from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

from deepwarm.ledger.breaks import WASTE
from deepwarm.ledger.reports.stats import totals_report
from deepwarm.ledger.totals import Accounts

Grouping = Literal["day", "week", "month", "project", "agent", "model", "cause", "part"]
UNKNOWN = "unknown"
CALENDAR: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day:%Y-%m}",
}


class Row(NamedTuple):
    """An amount that is unknown is None."""

    requests: int
    hit_tokens: int
    miss_tokens: int
    output_tokens: int
    hit_rate: float | None
    cost: float | None
    proxy_savings: float | None
    wasted_cost: float | None
    peak_extra_cost: float | None


def row_of(accounts: Accounts) -> Row:
    totals, figures = accounts.totals, totals_report(accounts.totals)
    waste = [tally for kind, tally in accounts.breaks.items() if kind in WASTE]
    waste_is_known = not waste or any(tally.unpriced < tally.count for tally in waste)
    peak_is_known = totals.cost_is_known and totals.peak_known == totals.priced
    return Row(
        **{name: getattr(figures, name) for name in Row._fields if hasattr(figures, name)},
        wasted_cost=round(sum((t.cost for t in waste), 0.0), 10) if waste_is_known else None,
        peak_extra_cost=round(float(totals.peak_extra), 10) if peak_is_known else None,
    )
