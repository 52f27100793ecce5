"""The shape of `/stats`. Keys are only ever added. An unknown figure is null, never zero."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from deepwarm.ledger.breaks import Break
from deepwarm.settings import Currency

# A request's `role` in a report. It is coarser than the `SessionRole` that it is derived from.
ShownRole = Literal["main", "sub-agent", "side"]


class TotalsReport(Struct):
    requests: int
    responses: int
    hit_tokens: int
    miss_tokens: int
    output_tokens: int
    uncounted_tokens: int
    hit_rate: float | None
    input_cost: float | None
    output_cost: float | None
    reported_cost: float | None
    cost: float | None
    cache_savings: float | None
    proxy_saved_tokens: int | None
    proxy_savings: float | None
    usage_missing: int
    unpriced: int
    prefix_change_rate: float | None
    turns_per_stable_prefix: float | None


class ConversationFigures(TotalsReport):
    id: str
    title: str | None
    model: str
    first_at: datetime
    last_at: datetime
    wasted_cost: float
    failed: int
    warned: int
    stopped: dict[str, int]


class BreakFigures(Struct):
    count: int
    rebilled_tokens: int | None
    cost: float | None


class BreakReport(Break, frozen=True, kw_only=True, omit_defaults=False):
    at: datetime
    conversation: str | None
    title: str | None
    agent: str | None
    project: str | None
    preventable: bool
    before: str | None  # type: ignore[assignment]  # Without the token, these two are null.
    after: str | None  # type: ignore[assignment]


class Breaks(Struct):
    waste: dict[str, BreakFigures]
    expected: dict[str, BreakFigures]
    recent: list[BreakReport]
    causes: dict[str, BreakFigures]
    preventable: BreakFigures
    preventable_by: dict[str, BreakFigures]


class Prefix(Struct):
    change_rate: float | None
    turns_per_stable_prefix: float | None
    mean_change_rate: float | None
    mean_turns_per_stable_prefix: float | None


class ChangeReport(Struct):
    rewrite: str
    place: str
    text: str | None


class UsageReport(Struct):
    hit: int | None
    miss: int | None
    input: int
    output: int
    estimated: bool = False


class Part(Struct):
    part: str
    kind: str
    tokens: int
    cost: float | None


class Lever(Struct):
    lever: str
    saves: float
    title: str
    advice: str = ""
    names: list[str] = []  # The title has the first few of these tools or servers.


class RequestReport(Struct):
    at: datetime
    conversation: str | None
    title: str | None
    agent: str | None
    project: str | None
    step: str | None
    parent: str | None
    role: ShownRole | None
    provider: str
    model: str
    status: int | None
    usage: UsageReport | None
    cost: float | None
    rewrites: Sequence[str]
    changes: list[ChangeReport]
    holds: list[ChangeReport]
    skipped: str | None
    note: str | None
    is_summary: bool
    dropped: bool
    warned: bool
    stopped: str | None
    fault: str | None
    lost: Sequence[str]
    explanation: str | None
    broke: BreakReport | None = field(name="break")
    parts: list[Part]


class Loss(Struct):
    kind: str
    conversations: int
    advice: str


class FaultCost(Struct):
    kind: str
    count: int
    priced: int
    cost: float | None  # This is the cost of the priced ones.
    estimated: bool
    advice: str


class WrongAddress(Struct):
    at: datetime
    status: int
    path: str | None
    right_base: str


class Report(Struct):
    """Each feature that reports adds a section under its name."""

    version: str
    provider: str
    currency: Currency
    peak: bool | None
    peak_changes_at: datetime | None
    cache_counts_advice: str | None
    complete: bool
    observing: bool
    totals: TotalsReport
    models: dict[str, TotalsReport]
    churn: dict[str, int]
    rewrites: dict[str, int]
    faults: dict[str, int]
    fault_costs: list[FaultCost]
    lost: list[Loss]
    prefix: Prefix
    breaks: Breaks
    conversations: list[ConversationFigures]
    conversation_count: int
    other_models: list[str]
    trouble: list[RequestReport]
    last_answered_at: datetime | None
    history: list[RequestReport] | None
    wrong_address: WrongAddress | None
    parts: list[Part]
    parts_estimated: bool
    levers: list[Lever]


class Spend(Struct):
    requests: int
    cost: float | None


class SpendingReport(Struct):
    """The shape of `/stats/spending`."""

    currency: Currency
    today: str
    budget: dict[str, float | None]
    days: dict[str, Spend]
    projects: dict[str, Spend]
    costliest_breaks: list[BreakReport]
    parts_by_day: dict[str, list[Part]]
