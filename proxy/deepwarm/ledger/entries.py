"""Entries, and running totals. The totals cover every entry; only recent entries are kept."""

from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct, field, structs

from deepwarm.ledger.breaks import Break
from deepwarm.ledger.tariffs import Cost
from deepwarm.ledger.trims import Decision, Trims
from deepwarm.prompt import Usage

MAX_ENTRIES = 5000
_MAX_CONVERSATIONS = 2000
_MAX_MODELS = 50  # a client chooses the names, so further ones share a row


class Entry(Struct, frozen=True, omit_defaults=True):
    at: float
    model: str
    dialect: str
    status: int | None = None  # upstream's; None if there was none
    conversation: str | None = None
    title: str = ""  # the start of a new conversation's first message
    continues: bool = False
    usage: Usage | None = None
    cost: Cost | None = None
    fault: str | None = None
    explanation: str = ""
    stopped: str | None = None  # "guard" or "budget": answered here, and not sent upstream
    warned: bool = False
    rewrites: tuple[str, ...] = ()
    rewrite_error: bool = False
    fallback: bool = False
    note: str = ""
    churn: tuple[str, ...] = ()
    broke: Break | None = None
    saved_tokens: int | None = None
    saved: float | None = None
    is_summary: bool = False  # the proxy's own request, for a compaction
    decision: Decision | None = None
    trims: Trims | None = None
    aids: tuple[str, ...] = ()  # events, each named after its aid

    def without_excerpts(self) -> "Entry":
        broke = self.broke and structs.replace(self.broke, before="", after="")
        return structs.replace(self, title="", note="", broke=broke)

    @property
    def accepted(self) -> bool:
        """Whether upstream took the request on."""
        return self.status == 200

    @property
    def maybe_billed(self) -> bool:
        if self.accepted:
            return self.fault != "error_in_200"
        return self.status is None and self.fault in ("client_closed", "no_answer")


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
    turns: int = 0  # requests in a conversation's own line, so not side requests
    continuations: int = 0
    prefix_changes: int = 0

    @property
    def cost(self) -> float:
        return self.input_cost + self.output_cost

    def add(self, entry: Entry) -> None:
        self.requests += not entry.stopped
        self.responses += entry.accepted and entry.fault != "error_in_200"
        if usage := entry.usage:
            self.hit_tokens += usage.hit
            self.miss_tokens += usage.miss
            self.output_tokens += usage.output
            self.unpriced += entry.cost is None
        else:
            self.usage_missing += entry.maybe_billed
        if entry.cost:
            self.priced += 1
            self.input_cost += entry.cost.input
            self.output_cost += entry.cost.output
            self.cache_savings += entry.cost.cache_savings
        self.proxy_saved_tokens += entry.saved_tokens or 0
        self.proxy_savings += entry.saved or 0
        aside = entry.is_summary or (entry.broke and entry.broke.expected == "side-request")
        if entry.conversation and entry.accepted and not aside:
            self.turns += 1
            self.continuations += entry.continues
            self.prefix_changes += bool(entry.churn) or "compaction" in entry.rewrites


class Tally(Struct):
    """Breaks of one kind."""

    count: int = 0
    rebilled_tokens: int = 0
    cost: float = 0
    unpriced: int = 0


class Conversation(Struct):
    title: str
    model: str
    first_at: float
    last_at: float
    totals: Totals = field(default_factory=Totals)


class Accounts(Struct):
    totals: Totals = field(default_factory=Totals)
    models: dict[str, Totals] = {}
    conversations: dict[str, Conversation] = {}  # least recently used first
    breaks: dict[str, Tally] = {}
    churn: dict[str, int] = {}
    rewrites: dict[str, int] = {}
    faults: dict[str, int] = {}
    events: dict[str, int] = {}
    spend_by_day: dict[str, float] = {}
    trims: Trims = Trims()
    verdicts: dict[str, int] = {}

    def add(self, entry: Entry) -> None:
        self.totals.add(entry)
        known = entry.model in self.models or len(self.models) < _MAX_MODELS
        self.models.setdefault(entry.model if known else "other", Totals()).add(entry)
        if entry.conversation:
            self._add_to_conversation(entry.conversation, entry)
        self._add_break(entry)
        if entry.cost:
            day = day_of(entry.at)
            self.spend_by_day[day] = self.spend_by_day.get(day, 0) + entry.cost.total
        self.trims = self.trims + entry.trims if entry.trims else self.trims
        _count(self.verdicts, [entry.decision.verdict] if entry.decision else [])
        _count(self.events, entry.aids)
        _count(self.churn, entry.churn)
        _count(self.rewrites, entry.rewrites)
        _count(self.faults, [entry.fault] if entry.fault else [])
        events = {
            "guard_warned": entry.warned,
            f"{entry.stopped}_stopped": entry.stopped,
            "rewrite_errors": entry.rewrite_error,
            "fallbacks": entry.fallback,
        }
        _count(self.events, [name for name, happened in events.items() if happened])

    def _add_to_conversation(self, name: str, entry: Entry) -> None:
        row = self.conversations.pop(name, None)
        row = self.conversations[name] = row or Conversation(entry.title, "", entry.at, entry.at)
        row.model, row.last_at = entry.model, entry.at
        row.totals.add(entry)
        if len(self.conversations) > _MAX_CONVERSATIONS:
            del self.conversations[next(iter(self.conversations))]

    def _add_break(self, entry: Entry) -> None:
        if broke := entry.broke:
            kind, tokens, cost = broke.expected or broke.kind, broke.rebilled_tokens, broke.cost
        elif entry.conversation and entry.accepted and not entry.continues:
            kind, tokens, cost = "new-conversation", 0, 0
        else:
            return
        tally = self.breaks.setdefault(kind, Tally())
        tally.count += 1
        tally.rebilled_tokens += tokens or 0
        tally.cost += cost or 0
        tally.unpriced += cost is None


class Ledger:
    def __init__(self) -> None:
        self.accounts = Accounts()
        self.entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.recorded = 0  # entries ever

    def record(self, entry: Entry) -> None:
        self.accounts.add(entry)
        self.entries.append(entry)
        self.recorded += 1

    def forget_before(self, oldest: float) -> None:
        """Drop old entries and conversations, which quote prompts. The totals stay."""
        while self.entries and self.entries[0].at < oldest:
            self.entries.popleft()
        rows = self.accounts.conversations
        self.accounts.conversations = {
            name: rows[name] for name in rows if rows[name].last_at >= oldest
        }


def day_of(at: float) -> str:
    """The calendar day of a moment, in this machine's time zone."""
    return datetime.fromtimestamp(at, UTC).astimezone().date().isoformat()


def _count(counts: dict[str, int], names: Iterable[str]) -> None:
    for name in names:
        counts[name] = counts.get(name, 0) + 1
