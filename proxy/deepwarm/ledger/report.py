"""Works out `/stats` from the ledger."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from deepwarm import __version__
from deepwarm.ledger.breaks import WASTE
from deepwarm.ledger.churn import CLASSES
from deepwarm.ledger.entries import Entry
from deepwarm.ledger.schema import (
    BreakFigures,
    BreakReport,
    Breaks,
    ConversationFigures,
    Figures,
    Prefix,
    Report,
    RequestReport,
)
from deepwarm.ledger.tariffs import Tariffs
from deepwarm.ledger.totals import Accounts, Conversation, Tally, Totals
from deepwarm.settings import Settings

_T = TypeVar("_T")
RECENT = 50
_RECENT_CONVERSATIONS = 100


@dataclass(frozen=True)
class View:
    """Which entries a report covers, and whether it may quote prompts."""

    conversation: str | None = None
    since: float | None = None
    until: float | None = None
    excerpts: bool = True

    def covers(self, entry: Entry) -> bool:
        return (
            self.conversation in (None, entry.conversation)
            and (self.since is None or entry.at >= self.since)
            and (self.until is None or entry.at < self.until)
        )


class FeatureTotals(NamedTuple):
    """One feature's figures, added up."""

    events: dict[str, int]
    amounts: dict[str, float]
    details: Iterator[dict[str, Any]]  # The latest, each with its entry's time and conversation.
    is_priced: bool = True  # It is false if there were requests, and none had a price.

    def money(self, name: str) -> float | None:
        return round(self.amounts.get(name, 0), 10) if self.is_priced else None


class Selection(NamedTuple):
    """The part of a ledger that a view asks for."""

    view: View
    accounts: Accounts
    entries: list[Entry]
    complete: bool = True

    def of(self, feature: str) -> FeatureTotals:
        details = (
            {**figures.detail, "at": _moment(entry.at), "conversation": entry.conversation}
            for entry in reversed(self.entries)
            if (figures := entry.figures.get(feature)) and figures.detail
        )
        events, amounts = self.accounts.events, self.accounts.amounts
        return FeatureTotals(
            under(feature, events),
            under(feature, amounts),
            islice(details, RECENT),
            figures_of(self.accounts.totals).cost is not None,
        )


def under(prefix: str, figures: Mapping[str, _T]) -> dict[str, _T]:
    """The figures whose names start with a prefix and an underscore, by the rest of their names."""
    start = f"{prefix}_"
    return {name[len(start) :]: value for name, value in figures.items() if name.startswith(start)}


def ledger_report(selection: Selection, tariffs: Tariffs, settings: Settings, now: float) -> Report:
    view, accounts, entries, complete = selection
    broken = filter(None, (_break(entry, view) for entry in reversed(entries)))
    rows = islice(reversed(accounts.conversations.items()), _RECENT_CONVERSATIONS)
    return Report(
        version=__version__,
        currency=settings.prices.currency,
        peak=tariffs.is_peak(now),
        peak_changes_at=tariffs.next_change(now),
        complete=complete,
        observing=settings.server.observe,
        totals=figures_of(accounts.totals),
        models={name: figures_of(totals) for name, totals in accounts.models.items()},
        churn={name: accounts.churn.get(name, 0) for name in CLASSES},
        rewrites={
            **accounts.rewrites,
            "errors": accounts.events.get("rewrite_errors", 0),
            "fallbacks": accounts.events.get("fallbacks", 0),
        },
        faults=dict(accounts.faults),
        prefix=_prefix(accounts),
        breaks=Breaks(
            waste={k: _tally(tally) for k, tally in accounts.breaks.items() if k in WASTE},
            expected={k: _tally(tally) for k, tally in accounts.breaks.items() if k not in WASTE},
            recent=list(islice(broken, RECENT)),
            causes={cause: _tally(tally) for cause, tally in accounts.causes.items()},
            preventable=_tally(_sum(accounts.preventable.values())),
            preventable_by=preventable_by(accounts),
        ),
        conversations=[_conversation(name, row, view) for name, row in rows],
        history=[_request(entry, view) for entry in entries] if view.conversation else None,
    )


def figures_of(totals: Totals) -> Figures:
    unknown = not totals.priced and (
        totals.unpriced or totals.usage_missing or totals.priced_elsewhere
    )

    def amount(value: float) -> float | None:
        return None if unknown else round(value, 10) + 0.0

    tokens = totals.hit_tokens + totals.miss_tokens
    return Figures(
        requests=totals.requests,
        responses=totals.responses,
        hit_tokens=totals.hit_tokens,
        miss_tokens=totals.miss_tokens,
        output_tokens=totals.output_tokens,
        hit_rate=_ratio(totals.hit_tokens, tokens),
        input_cost=amount(totals.input_cost),
        output_cost=amount(totals.output_cost),
        cost=amount(totals.cost),
        cache_savings=amount(totals.cache_savings),
        proxy_saved_tokens=None if unknown and not tokens else totals.proxy_saved_tokens,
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
    known = (
        [v for v in map(of, rows) if v is not None] for of in (_change_rate, _turns_per_prefix)
    )
    means = (fmean(values) if values else None for values in known)
    return Prefix(_change_rate(accounts.totals), _turns_per_prefix(accounts.totals), *means)


def preventable_by(accounts: Accounts) -> dict[str, BreakFigures]:
    return {setting: _tally(tally) for setting, tally in sorted(accounts.preventable.items())}


def _sum(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(structs.astuple, tallies), strict=True)))


def _tally(tally: Tally) -> BreakFigures:
    if 0 < tally.unpriced == tally.count:
        return BreakFigures(tally.count, tally.rebilled_tokens or None, None)
    return BreakFigures(tally.count, tally.rebilled_tokens, round(tally.cost, 10))


def _conversation(name: str, row: Conversation, view: View) -> ConversationFigures:
    return ConversationFigures(
        **structs.asdict(figures_of(row.totals)),
        id=name,
        title=row.title if view.excerpts else None,
        model=row.model,
        first_at=_moment(row.first_at),
        last_at=_moment(row.last_at),
    )


def _break(entry: Entry, view: View) -> BreakReport | None:
    if entry.cache.broke is None:
        return None
    found = structs.asdict(entry.cache.broke)
    found.update(preventable=entry.cache.broke.preventable)
    if not view.excerpts:
        found.update(before=None, after=None)
    return BreakReport(at=_moment(entry.at), conversation=entry.conversation, **found)


def _request(entry: Entry, view: View) -> RequestReport:
    outcome, handling = entry.outcome, entry.handling
    return RequestReport(
        at=_moment(entry.at),
        model=entry.model,
        status=outcome.status,
        usage=outcome.usage,
        cost=outcome.cost.total if outcome.cost else None,
        rewrites=handling.rewrites,
        note=handling.note if view.excerpts else None,
        is_summary=bool(handling.asked_by) and not handling.dropped,
        warned=bool(handling.warned_by),
        stopped=handling.stopped_by,
        fault=outcome.fault,
        broke=_break(entry, view),
    )


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(round(at, 3), UTC)
