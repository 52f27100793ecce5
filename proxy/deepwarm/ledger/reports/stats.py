"""Works out `/stats` and `/stats/spending` from the ledger."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import islice
from operator import attrgetter
from statistics import fmean

from msgspec import structs

from deepwarm import __version__
from deepwarm.ledger.breaks import CLASSES, WASTE
from deepwarm.ledger.days import day_of
from deepwarm.ledger.entries import FAULTS, LOST, Entry
from deepwarm.ledger.faults import REPAIRED_CALL, explain_kind, explain_loss
from deepwarm.ledger.levers import levers
from deepwarm.ledger.public import public
from deepwarm.ledger.reports.bill import are_estimated, part_rows
from deepwarm.ledger.reports.rows import break_report, request_report, roles_of, trouble_in
from deepwarm.ledger.reports.schema import (
    BreakFigures,
    Breaks,
    ConversationFigures,
    FaultCost,
    Loss,
    Prefix,
    Report,
    Spend,
    SpendingReport,
    TotalsReport,
)
from deepwarm.ledger.reports.sentences import without_cache_counts
from deepwarm.ledger.selection import RECENT, Selection, moment, under
from deepwarm.ledger.totals import Accounts, SessionRow, Spending, Tally, Totals, added_up
from deepwarm.providers.provider import Provider
from deepwarm.providers.tariffs import Tariffs
from deepwarm.settings import Settings

COSTLIEST = 20
PAGE = 100  # This many sessions are listed at once.
LATEST = 1000  # Trouble is looked for among this many of the latest requests.


def ledger_report(
    selection: Selection,
    provider: Provider,
    tariffs: Tariffs,
    settings: Settings,
    now: float,
    is_lifted: Callable[[Entry], bool],
) -> Report:
    view, accounts, entries, complete, unlisted = selection
    titles = accounts.titles()
    broken = filter(None, (break_report(entry, titles) for entry in reversed(entries)))
    newest_first = reversed(accounts.conversations.items())
    found = [(name, row) for name, row in newest_first if view.finds(name, row.title, row.model)]
    rows = found[view.offset :][:PAGE]
    trouble = trouble_in(entries[-LATEST:], now, is_lifted)
    good = (e for e in reversed(entries) if e.outcome.fault in (None, REPAIRED_CALL))
    answered = (entry.at for entry in good if entry.outcome.accepted)
    with_roles = zip(entries, roles_of(entries), strict=True)
    history = (request_report(entry, titles, role) for entry, role in with_roles)
    totals, known = accounts.totals, provider.named_models
    lacks_counts = totals.uncounted_tokens and not totals.hit_tokens
    return Report(
        version=__version__,
        provider=provider.name,
        currency=settings.prices.currency,
        peak=tariffs.is_peak(now) if provider.peak else None,
        peak_changes_at=tariffs.next_change(now),
        cache_counts_advice=without_cache_counts(provider) if lacks_counts else None,
        complete=complete,
        observing=settings.server.observe,
        totals=totals_report(totals),
        models={name: totals_report(one) for name, one in accounts.models.items()},
        churn={name: accounts.churn.get(name, 0) for name in CLASSES},
        rewrites={
            **accounts.rewrites,
            "errors": accounts.events.get("rewrite_errors", 0),
            "fallbacks": accounts.events.get("fallbacks", 0),
        },
        faults=dict(accounts.faults),
        fault_costs=_fault_costs(accounts),
        lost=[
            Loss(kind, n, explain_loss(kind)) for kind, n in under(LOST, accounts.events).items()
        ],
        prefix=_prefix(accounts),
        breaks=Breaks(
            waste={k: _tally(tally) for k, tally in accounts.breaks.items() if k in WASTE},
            expected={k: _tally(tally) for k, tally in accounts.breaks.items() if k not in WASTE},
            recent=list(islice(broken, RECENT)),
            causes={cause: _tally(tally) for cause, tally in accounts.causes.items()},
            preventable=_tally(added_up(Tally, accounts.preventable.values())),
            preventable_by={by: _tally(one) for by, one in sorted(accounts.preventable.items())},
        ),
        conversations=[_conversation(name, row) for name, row in rows],
        conversation_count=len(found) + unlisted,
        other_models=[
            name for name in accounts.models if not (name in known or provider.model(name))
        ],
        trouble=[request_report(entry, titles) for entry in trouble],
        last_answered_at=next(map(moment, answered), None),
        history=list(history) if view.has_history else None,
        wrong_address=None,
        parts=part_rows(totals, accounts.amounts, accounts.names),
        parts_estimated=are_estimated(accounts.amounts),
        levers=levers(accounts),
    )


def _fault_costs(accounts: Accounts) -> list[FaultCost]:
    """The costliest kind comes first."""
    costs, priced = under(FAULTS, accounts.amounts), under(FAULTS, accounts.events)
    found = (
        FaultCost(
            kind=kind,
            count=count,
            priced=priced.get(kind, 0),
            cost=round(costs.get(kind, 0), 10) if kind in priced else None,
            estimated=f"{kind}_estimated" in priced,
            advice=explain_kind(kind),
        )
        for kind, count in accounts.faults.items()
    )
    return sorted(found, key=lambda fault: -(fault.cost or 0))


def spending_report(
    spending: Spending, settings: Settings, now: float, excerpts: bool
) -> SpendingReport:
    days, projects = defaultdict(list), defaultdict(list)
    for (day, project), totals in sorted(spending.rows.items()):
        days[day].append(totals)
        projects[project or "unknown"].append(totals)
    waste = (entry for entry in spending.breaks if entry.wasted_tokens)
    costliest = nlargest(COSTLIEST, waste, key=attrgetter("wasted", "wasted_tokens"))
    whole = SpendingReport(
        currency=settings.prices.currency,
        today=day_of(now),
        budget=settings.budget.model_dump(),
        days={day: _spend(rows) for day, rows in days.items()},
        projects={project: _spend(rows) for project, rows in projects.items()},
        costliest_breaks=[*filter(None, (break_report(e, spending.titles) for e in costliest))],
        parts_by_day={
            day: part_rows(added_up(Totals, rows), spending.amounts.get(day, {}), {})
            for day, rows in days.items()
        },
    )
    return whole if excerpts else public(whole)


def _spend(rows: list[Totals]) -> Spend:
    total = totals_report(added_up(Totals, rows))
    return Spend(total.requests, total.cost)


def totals_report(totals: Totals) -> TotalsReport:
    def amount(value: float, is_known: bool = totals.prices_are_known) -> float | None:
        return round(value, 10) + 0.0 if is_known else None

    tokens = totals.hit_tokens + totals.miss_tokens
    return TotalsReport(
        requests=totals.requests,
        responses=totals.responses,
        hit_tokens=totals.hit_tokens,
        miss_tokens=totals.miss_tokens,
        output_tokens=totals.output_tokens,
        uncounted_tokens=totals.uncounted_tokens,
        hit_rate=_ratio(totals.hit_tokens, tokens),
        input_cost=amount(totals.input_cost),
        output_cost=amount(totals.output_cost),
        reported_cost=amount(totals.reported_cost, totals.reported > 0),
        cost=amount(totals.cost, totals.cost_is_known),
        cache_savings=amount(totals.cache_savings),
        proxy_saved_tokens=totals.proxy_saved_tokens if tokens or totals.prices_are_known else None,
        proxy_savings=amount(totals.proxy_savings),
        usage_missing=totals.usage_missing,
        unpriced=totals.unpriced,
        prefix_change_rate=_change_rate(totals),
        turns_per_stable_prefix=_turns_per_prefix(totals),
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _change_rate(totals: Totals) -> float | None:
    return _ratio(totals.prefix_changes, totals.continuations)


def _turns_per_prefix(totals: Totals) -> float | None:
    prefixes = max(totals.turns - totals.continuations, 1) + totals.prefix_changes
    return totals.turns / prefixes if totals.turns else None


def _prefix(accounts: Accounts) -> Prefix:
    rows = [row.totals for row in accounts.conversations.values()]
    return Prefix(
        change_rate=_change_rate(accounts.totals),
        turns_per_stable_prefix=_turns_per_prefix(accounts.totals),
        mean_change_rate=_mean(map(_change_rate, rows)),
        mean_turns_per_stable_prefix=_mean(map(_turns_per_prefix, rows)),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _tally(tally: Tally) -> BreakFigures:
    if 0 < tally.unpriced == tally.count:
        return BreakFigures(tally.count, tally.rebilled_tokens or None, None)
    return BreakFigures(tally.count, tally.rebilled_tokens, round(tally.cost, 10))


def _conversation(name: str, row: SessionRow) -> ConversationFigures:
    return ConversationFigures(
        **structs.asdict(totals_report(row.totals)),
        id=name,
        title=row.title,
        model=row.model,
        first_at=moment(row.first_at),
        last_at=moment(row.last_at),
        wasted_cost=round(row.trouble.get("wasted", 0), 10),
        failed=int(row.trouble.get("failed", 0)),
        warned=int(row.trouble.get("warned", 0)),
        stopped={by: int(count) for by, count in under("stopped", row.trouble).items()},
    )
