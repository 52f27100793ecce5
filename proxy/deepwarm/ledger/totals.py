"""Running sums of entries. They outlive the entries, of which only the latest are kept."""

from collections.abc import Iterable
from typing import Self, TypeVar

from msgspec import Struct, convert, field, to_builtins
from msgspec.structs import astuple

from deepwarm.ledger.breaks import Break
from deepwarm.ledger.days import day_of
from deepwarm.ledger.entries import FAULTS, Entry, Outcome
from deepwarm.ledger.parts import Shares, add_shares

MAX_SESSIONS = 2000
# Clients choose the names of models and projects. Past these limits, new ones count as "other".
MAX_MODELS, _MAX_SPENDING_ROWS = 50, 5000
_Sum = TypeVar("_Sum", "Totals", "Tally")


class Totals(Struct):
    requests: int = 0
    responses: int = 0
    hit_tokens: int = 0
    miss_tokens: int = 0
    output_tokens: int = 0
    input_cost: float = 0
    output_cost: float = 0
    cache_savings: float = 0
    priced: int = 0
    unpriced: int = 0
    usage_missing: int = 0
    proxy_saved_tokens: int = 0
    proxy_savings: float = 0
    turns: int = 0  # Side requests don't count as turns.
    continuations: int = 0
    prefix_changes: int = 0
    peak_extra: float = 0
    peak_known: int = 0  # `peak_extra` covers this many of the priced requests.
    priced_elsewhere: int = 0  # The cost of these imported requests is known only by day.
    uncounted_tokens: int = 0
    reported: int = 0  # The host gave the cost of this many of the priced requests.
    reported_cost: float = 0

    @property
    def cost(self) -> float:
        return self.input_cost + self.output_cost + self.reported_cost

    @property
    def cost_is_known(self) -> bool:
        """The cost is unknown if requests may have been billed, and none of them has a price."""
        return bool(
            self.priced or not (self.unpriced or self.usage_missing or self.priced_elsewhere)
        )

    @property
    def prices_are_known(self) -> bool:
        """A cost that the host has reported has no prices, so it says nothing of any saving."""
        return self.cost_is_known and not 0 < self.reported == self.priced

    def add(self, entry: Entry) -> None:
        outcome, cache = entry.outcome, entry.cache
        self.requests += not entry.handling.stopped_by
        self.responses += outcome.answered
        if usage := outcome.usage:
            self.hit_tokens += usage.hit
            self.miss_tokens += usage.miss
            self.output_tokens += usage.output
            self.uncounted_tokens += usage.uncounted
            self.unpriced += outcome.cost is None
        else:
            self.usage_missing += outcome.maybe_billed
        if cost := outcome.cost:
            self.priced += 1
            self.input_cost += cost.input
            self.output_cost += cost.output
            self.cache_savings += cost.cache_savings
            self.peak_extra += cost.peak_extra or 0
            self.reported += cost.reported is not None
            self.reported_cost += cost.reported or 0
            self.peak_known += cost.peak_extra is not None
        self.proxy_saved_tokens += cache.saved_tokens or 0
        self.proxy_savings += cache.saved or 0
        self.add_turn(entry)

    def add_turn(self, entry: Entry) -> None:
        if entry.is_a_turn:
            self.turns += 1
            self.continuations += entry.continues
            self.prefix_changes += entry.cache.prefix_changed


class Tally(Struct):
    """Breaks of one kind."""

    count: int = 0
    rebilled_tokens: int = 0
    cost: float = 0
    unpriced: int = 0

    def add(self, broke: Break | None, times: int) -> None:
        tokens, cost = (broke.rebilled_tokens, broke.cost) if broke else (0, 0)
        self.count += times
        self.rebilled_tokens += times * (tokens or 0)
        self.cost += times * (cost or 0)
        self.unpriced += times * (cost is None)


class SessionRow(Struct):
    """The figures of one session."""

    title: str
    model: str  # This model got the most input tokens.
    first_at: float
    last_at: float
    totals: Totals = field(default_factory=Totals)
    trouble: dict[str, float] = {}  # The wasted cost, and the failed, warned and stopped requests.
    models: dict[str, float] = {}  # The input tokens of each.

    def add(self, entry: Entry) -> None:
        self.totals.add(entry)
        usage = entry.outcome.usage
        if usage and (entry.model in self.models or len(self.models) < MAX_MODELS):
            self.models[entry.model] = self.models.get(entry.model, 0) + usage.input
        self.model = main_model(self.models) or self.model or entry.model
        handling = entry.handling
        self.add_trouble("wasted", entry.wasted)
        self.add_trouble("failed", entry.outcome.failed)
        self.add_trouble("warned", bool(handling.warned_by))
        self.add_trouble(f"stopped_{handling.stopped_by}", bool(handling.stopped_by))

    def add_trouble(self, name: str, amount: float) -> None:
        if amount:
            self.trouble[name] = self.trouble.get(name, 0) + amount


class Accounts(Struct):
    totals: Totals = field(default_factory=Totals)
    models: dict[str, Totals] = {}
    conversations: dict[str, SessionRow] = {}  # The least recently used comes first.
    breaks: dict[str, Tally] = {}
    causes: dict[str, Tally] = {}  # The breaks that are waste, by their cause.
    preventable: dict[str, Tally] = {}  # Breaks, by the setting that would have held them.
    churn: dict[str, int] = {}
    rewrites: dict[str, int] = {}
    faults: dict[str, int] = {}
    events: dict[str, int] = {}
    amounts: dict[str, float] = {}
    spend_by_day: dict[str, float] = {}
    names: Shares = {}  # These may quote prompts, so they are never stored with the other sums.

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        accounts = cls()
        for entry in entries:
            accounts.add(entry)
        return accounts

    def titles(self) -> dict[str, str]:
        return {name: row.title for name, row in self.conversations.items()}

    def copy(self) -> "Accounts":
        return convert(to_builtins(self), Accounts)

    def add(self, entry: Entry) -> None:
        self.totals.add(entry)
        known = entry.model in self.models or len(self.models) < MAX_MODELS
        self.models.setdefault(entry.model if known else "other", Totals()).add(entry)
        if entry.conversation:
            self._add_to_session(entry.conversation, entry)
        self._add_break(entry)
        outcome, handling = entry.outcome, entry.handling
        if outcome.cost:
            day = day_of(entry.at)
            self.spend_by_day[day] = self.spend_by_day.get(day, 0) + outcome.cost.total
        for feature, figures in entry.figures.items():
            _count(self.events, (f"{feature}_{event}" for event in figures.events))
        _add(self.amounts, entry.amounts)
        add_shares(self.names, entry.names)
        _count(self.churn, entry.cache.churn)
        _count(self.rewrites, handling.rewrites)
        if outcome.fault:
            self._add_fault(outcome)
        events = {
            f"{handling.warned_by}_warned": handling.warned_by,
            f"{handling.stopped_by}_stopped": handling.stopped_by,
            "rewrite_errors": handling.failed,
            "fallbacks": handling.skipped_because == "fallback",
        }
        _count(self.events, [name for name, happened in events.items() if happened])

    def correct(self, side_request: Entry) -> None:
        """Count a side request as the switch of mode that it has proved to be."""
        self._add_break(side_request, -1)
        self._add_break(entry := side_request.as_a_mode_switch())
        row = self.conversations.get(entry.conversation or "")
        self.totals.add_turn(entry)
        if of_the_model := self.models.get(entry.model):
            of_the_model.add_turn(entry)
        if row:
            row.totals.add_turn(entry)
            row.add_trouble("wasted", entry.wasted)

    def _add_fault(self, outcome: Outcome) -> None:
        name = f"{FAULTS}_{outcome.fault}"
        _count(self.faults, [str(outcome.fault)])
        if outcome.cost:
            self.amounts[name] = self.amounts.get(name, 0) + outcome.cost.total
            _count(self.events, [name, *[f"{name}_estimated"] * outcome.estimated])

    def _add_to_session(self, name: str, entry: Entry) -> None:
        row = self.conversations.pop(name, None)
        row = self.conversations[name] = row or SessionRow(entry.title, "", entry.at, entry.at)
        row.title, row.last_at = entry.title or row.title, entry.at
        row.add(entry)
        if len(self.conversations) > MAX_SESSIONS:
            del self.conversations[next(iter(self.conversations))]

    def _add_break(self, entry: Entry, times: int = 1) -> None:
        broke, label = entry.cache.broke, entry.break_label
        names = [(self.breaks, None if label == "none" else label)]
        if broke:
            names.append((self.causes, None if broke.expected else broke.cause))
            names.append((self.preventable, broke.held_by))
        for tallies, name in names:
            if name:
                tallies.setdefault(name, Tally()).add(broke, times)
                if not tallies[name].count:
                    del tallies[name]


class Spending(Struct):
    """Totals by day and project, and the entries among which to look for the costliest breaks."""

    rows: dict[tuple[str, str], Totals] = {}
    breaks: list[Entry] = []
    titles: dict[str, str] = {}  # Those of the breaks' sessions.
    amounts: dict[str, dict[str, float]] = {}  # These are the accounts' amounts, by day.

    def add(self, entry: Entry) -> None:
        day, project = day_of(entry.at), entry.origin.project
        has_room = (day, project) in self.rows or len(self.rows) < _MAX_SPENDING_ROWS
        self.rows.setdefault((day, project if has_room else "other"), Totals()).add(entry)
        _add(self.amounts.setdefault(day, {}), entry.amounts)


def main_model(tokens: dict[str, float]) -> str:
    return max(sorted(tokens), key=tokens.__getitem__, default="")


def added_up(kind: type[_Sum], parts: Iterable[_Sum]) -> _Sum:
    return kind(*map(sum, zip(*map(astuple, parts), strict=True)))


def _add(sums: dict[str, float], more: dict[str, float]) -> None:
    for name, amount in more.items():
        sums[name] = sums.get(name, 0) + amount


def _count(counts: dict[str, int], names: Iterable[str]) -> None:
    for name in names:
        counts[name] = counts.get(name, 0) + 1
