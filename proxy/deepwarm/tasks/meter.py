"""What a task has used so far, as the proxy counts it, and whether that is past its budget."""

import time
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from deepwarm.features.budget import BudgetSection
from deepwarm.ledger.reports.schema import Breaks, TotalsReport
from deepwarm.tasks.proxy_client import Client, NoAnswer

_POLL_SECONDS = 1


class Reading(Struct, frozen=True):
    requests: int = 0
    hit_tokens: int = 0
    miss_tokens: int = 0
    rebilled_tokens: int = 0
    known_cost: float = 0
    refused: int = 0  # A budget stopped this many requests.
    unpriced_requests: int = 0  # These had no price or no usage, so the cost leaves them out.

    @property
    def cost(self) -> float | None:
        """As in `/stats`, this covers the priced requests, and is None if there are only others."""
        return None if self.unpriced_requests and not self.known_cost else self.known_cost

    @property
    def hit_rate(self) -> float | None:
        tokens = self.hit_tokens + self.miss_tokens
        return self.hit_tokens / tokens if tokens else None

    def __sub__(self, before: "Reading") -> "Reading":
        pairs = zip(astuple(self), astuple(before), strict=True)
        return Reading(*(round(now - then, 10) for now, then in pairs))


class _Report(Struct):
    totals: TotalsReport
    breaks: Breaks
    budget: BudgetSection


def read_the_meter(client: Client) -> Reading:
    try:
        report = msgspec.json.decode(client.stats(), type=_Report)
    except ValueError:
        raise NoAnswer("/stats did not answer with a report") from None
    totals, breaks = report.totals, report.breaks
    listed = [*breaks.waste.values(), *breaks.expected.values()]
    return Reading(
        requests=totals.requests,
        hit_tokens=totals.hit_tokens,
        miss_tokens=totals.miss_tokens,
        rebilled_tokens=sum(figures.rebilled_tokens or 0 for figures in listed),
        known_cost=totals.cost or 0.0,
        refused=report.budget.stopped,
        unpriced_requests=totals.unpriced + totals.usage_missing,
    )


class Meter:
    def __init__(self, client: Client, budget: float | None) -> None:
        self._client, self._budget = client, budget
        self._latest, self._read_at = Reading(), time.monotonic()

    def so_far(self) -> Reading:
        """The figures are sums, so if one reading fails, the next makes up for it."""
        with suppress(NoAnswer):
            self._latest = read_the_meter(self._client)
        self._read_at = time.monotonic()
        return self._latest

    def is_spent(self) -> bool:
        return self._budget is not None and self.so_far().known_cost >= self._budget

    def was_refused(self) -> bool:
        """Whether the proxy has refused a request for any budget, as of the latest reading."""
        return self._latest.refused > 0

    def must_stop(self) -> bool:
        """Stop an agent only once a budget has refused its request, as it might retry for ever."""
        if time.monotonic() - self._read_at >= _POLL_SECONDS:
            self.so_far()
        return self.was_refused()
