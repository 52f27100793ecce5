"""One request, as the ledger records it."""

from typing import Any

from msgspec import Struct, structs

from deepwarm.ledger.breaks import Break, advice
from deepwarm.ledger.faults import HARMLESS
from deepwarm.ledger.parts import Shares
from deepwarm.ledger.public import public
from deepwarm.prompt import Usage
from deepwarm.providers.provider import DEFAULT
from deepwarm.providers.tariffs import Cost

LOST = "lost"  # Among an entry's figures, the events of this name are the kinds of lost content.
FAULTS = "fault"  # In the accounts, the amounts and events of this name say what faults cost.


class Origin(Struct, frozen=True):
    """Whose work a request was. Either part is empty if it is unknown."""

    project: str = ""
    agent: str = ""

    @staticmethod
    def product(user_agent: str) -> str:
        """The first product in a `User-Agent`, without its version."""
        return user_agent.partition("/")[0].partition(" (")[0]


class Outcome(Struct, frozen=True):
    """What upstream made of a request."""

    status: int | None = None  # None if there was no response.
    usage: Usage | None = None
    cost: Cost | None = None
    fault: str | None = None
    explanation: str = ""
    estimated: bool = False  # deepwarm ended the reply before its usage came.

    @property
    def failed(self) -> bool:
        return self.fault not in HARMLESS

    @property
    def accepted(self) -> bool:
        return self.status == 200

    @property
    def answered(self) -> bool:
        return self.accepted and self.fault != "error_in_200"

    @property
    def maybe_billed(self) -> bool:
        unanswered = self.status is None and self.fault in ("client_closed", "no_answer")
        return self.answered or unanswered


class Alteration(Struct, frozen=True):
    """One thing that a feature changed or held. Its text may quote the prompt."""

    rewrite: str
    place: str
    text: str = ""


class Handling(Struct, frozen=True):
    """What the proxy did with a request. Each `_by` is the name of a feature."""

    rewrites: tuple[str, ...] = ()
    changes: tuple[Alteration, ...] = ()
    holds: tuple[Alteration, ...] = ()
    note: str = ""
    skipped_because: str = ""
    failed: bool = False  # The proxy raised an exception, and went on without that part.
    warned_by: str | None = None
    stopped_by: str | None = None  # The proxy answered the request, and did not send it upstream.
    stopped_until: float | None = None  # If set, all sessions are stopped until this time.
    spent_limit: str = ""  # This key under `[budget]` was the reason for the stop.
    asked_by: str | None = None  # The proxy made this request itself, for example for a summary.
    dropped: bool = False  # The reply called a withdrawn tool, so the client never got it.


class CacheEffect(Struct, frozen=True):
    churn: tuple[str, ...] = ()
    prefix_changed: bool = False
    broke: Break | None = None
    saved_tokens: int | None = None
    saved: float | None = None


class Figures(Struct, frozen=True, omit_defaults=True):
    """One feature's share of an entry. None of it may quote a prompt."""

    events: tuple[str, ...] = ()  # Each is counted, also in `/metrics`.
    amounts: dict[str, float] = {}  # Each is added up.
    detail: Any = None  # Plain JSON values, which are kept for as long as the entry.
    remark: str = ""  # This goes into the request's line in the log.
    notice: str = ""  # This is logged once, however often it comes.


class Entry(Struct, frozen=True):
    at: float
    model: str
    dialect: str
    conversation: str | None = None  # The id of the request's session.
    title: str = ""  # The start of a new session's question.
    continues: bool = False
    joined_as: str = ""  # If a first request joined a known session, this is its role there.
    step: str = ""  # The id of the step that it added to the history, if it added one.
    parent: str = ""  # The id of the step whose history it carries, whole or as a summary.
    provider: str = DEFAULT
    origin: Origin = Origin()
    outcome: Outcome = Outcome()
    handling: Handling = Handling()
    cache: CacheEffect = CacheEffect()
    figures: dict[str, Figures] = {}
    names: Shares = {}  # These are the parts that have a name, which may quote the prompt.

    @property
    def break_label(self) -> str:
        """The class of a wasteful break, the reason for an expected one, or "none"."""
        if broke := self.cache.broke:
            return broke.expected or broke.kind
        is_first = self.conversation and self.outcome.accepted and not self.continues
        return "new-conversation" if is_first and not self.joined_as else "none"

    @property
    def is_a_turn(self) -> bool:
        is_aside = self.joined_as == "aside" or self.break_label == "side-request"
        is_the_clients = not (is_aside or self.handling.asked_by)
        return bool(self.conversation) and self.outcome.accepted and is_the_clients

    @property
    def lost(self) -> tuple[str, ...]:
        """What did not reach the model, unless an earlier entry of the session has named it."""
        return self.figures[LOST].events if LOST in self.figures else ()

    @property
    def is_trouble(self) -> bool:
        """Whether it failed, was stopped, lost content, or went unrewritten because of a fault."""
        handling = self.handling
        fell_back = handling.failed or handling.skipped_because == "fallback"
        return self.outcome.failed or fell_back or bool(handling.stopped_by or self.lost)

    @property
    def wasted(self) -> float:
        broke = self.cache.broke
        return broke.cost or 0 if broke and not broke.expected else 0

    @property
    def wasted_tokens(self) -> int:
        broke = self.cache.broke
        return broke.rebilled_tokens or 0 if broke and not broke.expected else 0

    @property
    def amounts(self) -> dict[str, float]:
        """The amounts of all its figures, by the names that they have in the accounts."""
        figures = self.figures.items()
        return {f"{of}_{name}": n for of, found in figures for name, n in found.amounts.items()}

    def is_the_side_request(self, conversation: str, at: float) -> bool:
        return (self.at, self.conversation, self.break_label) == (at, conversation, "side-request")

    def as_a_mode_switch(self) -> "Entry":
        assert self.cache.broke
        told = advice("mode-switch", self.origin.agent)
        broke = structs.replace(self.cache.broke, expected=None, cause="mode-switch", advice=told)
        return structs.replace(self, cache=structs.replace(self.cache, broke=broke))

    def without_excerpts(self) -> "Entry":
        broke = self.cache.broke and public(self.cache.broke)
        changes, holds = (
            tuple(map(public, of)) for of in (self.handling.changes, self.handling.holds)
        )
        handling = structs.replace(self.handling, note="", changes=changes, holds=holds)
        cache = structs.replace(self.cache, broke=broke)
        return structs.replace(self, title="", handling=handling, cache=cache, names={})
