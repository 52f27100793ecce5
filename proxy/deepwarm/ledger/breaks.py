"""A break as the ledger records it: its class, its cause, its price, and the advice on it.

The *classes* name the parts of a request that can change. Churn is counted by the same classes.
The advice and a heading for each *cause* are in `advice.toml`.
"""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple, Self, get_args

from msgspec import Struct, field, structs

from deepwarm.providers.tariffs import MILLION
from deepwarm.settings import Rates

HeldBy = Literal["default", "eager"]  # The setting whose holds would have prevented a break.
_HELD_BY = {
    "default": "deepwarm's default rewrites prevent this.",
    "eager": "--eager would have held this.",
}
Class = Literal["model", "settings", "tool-schema", "system-prompt", "conversation-history"]
CLASSES: tuple[Class, ...] = get_args(Class)
WASTE = (*CLASSES, "unexplained")  # A break is counted under one of these, unless it is expected.
# With these causes, a break is deepwarm's doing, and not the client's.
OWN_CAUSES = {"own-rewrite", "not-rewritten", "fell-back", "forgotten"}
OWN_CAUSES |= {"hold-released", "other-branch", "note-tag", "rules-changed"}
CACHE_BLOCK = 256  # The cache may round a hit down by this many tokens.


def advice(cause: str, agent: str = "", held_by: HeldBy | None = None) -> str:
    agents = advice_table()["agents"].items()
    settings = (known.get(cause) for name, known in agents if agent.lower().startswith(name))
    general = advice_table()["causes"].get(cause) or advice_table()["levers"].get(cause)
    sentences = (general, *settings, held_by and _HELD_BY[held_by])
    return " ".join(filter(None, sentences))


@cache
def advice_table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("advice.toml").read_text("utf-8"))


class Cause(Struct, frozen=True):
    """One thing that changed."""

    kind: Class = field(name="class")
    cause: str  # This is a key of `advice.toml`.
    place: str
    before: str = ""
    after: str = ""


class Break(Struct, frozen=True, omit_defaults=True):
    kind: str = field(name="class")  # One of `WASTE`.
    expected: str | None  # If the break is not waste, this says why, such as "compaction".
    place: str
    before: str
    after: str
    advice: str
    idle_seconds: float
    rebilled_tokens: int | None = None
    cost: float | None = None  # What those tokens cost beyond their price as hits.
    cause: str | None = None  # A key of `advice.toml`, or a feature's name. Old rows have none.
    held_by: HeldBy | None = None
    mark: str | None = None  # This pattern in `rewrites.volatile` would have held the change.
    mark_saves: float | None = None
    # A new session missed on this many tokens of its opening, which an earlier one nearly shared.
    unshared_tokens: int | None = None
    unshared_cost: float | None = None
    also: tuple[Cause, ...] = ()  # These changed too, further on in the prompt.
    proxy_tokens: int | None = None  # This many of the re-billed tokens would have hit directly.

    @property
    def preventable(self) -> bool:
        return self.held_by is not None

    def priced(self, rebilled: int | None, rates: Rates | None) -> Self:
        return structs.replace(self, rebilled_tokens=rebilled, cost=beyond_hits(rebilled, rates))


class Expected(NamedTuple):
    """A break that a feature made on purpose."""

    reason: str
    kind: str
    place: str
    advice: str
    prefix_changed: bool  # Whether the break counts against the prefix's stability.

    def instead_of(self, broke: Break) -> Break:
        named = {"kind": self.kind, "place": self.place, "advice": self.advice}
        named |= {"expected": self.reason, "cause": self.reason, "before": "", "after": ""}
        broke = structs.replace(broke, held_by=None, mark=None, mark_saves=None, **named)
        return structs.replace(broke, also=(), proxy_tokens=None)


def beyond_hits(tokens: int | None, rates: Rates | None) -> float | None:
    return None if tokens is None or rates is None else tokens * (rates.miss - rates.hit) / MILLION
