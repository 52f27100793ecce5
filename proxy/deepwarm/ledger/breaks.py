"""A break as the ledger records it: named, located and priced."""

from typing import NamedTuple, Self

from msgspec import Struct, structs

from deepwarm.ledger.advice import HeldBy
from deepwarm.ledger.churn import CLASSES
from deepwarm.ledger.tariffs import MILLION
from deepwarm.settings import Rates

WASTE = (*CLASSES, "unexplained")  # A break is counted under one of these, unless it is expected.
CACHE_BLOCK = 256  # The cache may round a hit down by this many tokens.


class Break(Struct, frozen=True, omit_defaults=True):
    kind: str  # One of `WASTE`.
    expected: str | None  # Why it is no waste after all.
    place: str
    before: str
    after: str
    advice: str
    idle_seconds: float
    rebilled_tokens: int | None = None
    cost: float | None = None  # What those tokens cost beyond their price as hits.
    cause: str | None = None  # A key of `advice.toml`, or a feature's name. Old rows have none.
    held_by: HeldBy | None = None
    mark: str | None = None  # This entry for `rewrites.volatile` would have held it.
    mark_saves: float | None = None
    # A new conversation paid for so much of an opening that an earlier one nearly shared.
    unshared_tokens: int | None = None
    unshared_cost: float | None = None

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
    prefix_changed: bool  # Whether it counts against the prefix's stability.

    def instead_of(self, broke: Break) -> Break:
        named = {"kind": self.kind, "place": self.place, "advice": self.advice}
        named |= {"expected": self.reason, "cause": self.reason, "before": "", "after": ""}
        return structs.replace(broke, held_by=None, mark=None, mark_saves=None, **named)


def beyond_hits(tokens: int | None, rates: Rates | None) -> float | None:
    return None if tokens is None or rates is None else tokens * (rates.miss - rates.hit) / MILLION
