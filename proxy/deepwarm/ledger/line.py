"""The status line: its figures and its wording. Like `cli/stats_line.py`, it is light to import."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from deepwarm.ledger.faults import HARMLESS
from deepwarm.settings import Currency
from deepwarm.text.display import money, percent, printable

COSTLY_TOKENS = 1000  # A break is costly if it is waste, and re-billed at least this many tokens.
_COSTS = ("input_cost", "output_cost", "reported_cost")
_LEFT_OUT = ("unpriced", "usage_missing")
TOTALS = ("requests", "responses", "hit_tokens", "miss_tokens", "priced", *_COSTS, *_LEFT_OUT)


class CostlyBreak(NamedTuple):
    cause: str
    tokens: int
    cost: float | None


class Glance(NamedTuple):
    """The few figures of a span that the line shows. None of them quotes a prompt."""

    totals: Mapping[str, float]  # This has each name in `TOTALS`.
    faults: Mapping[str, int]
    last_break: CostlyBreak | None = None
    is_stored: bool = False  # If false, it covers only what one proxy has served.

    @property
    def cost(self) -> float:
        return sum(self.totals[name] for name in _COSTS)

    def plus(self, later: "Glance") -> "Glance":
        return self._replace(
            totals={name: self.totals[name] + later.totals[name] for name in TOTALS},
            faults=Counter(self.faults) + Counter(later.faults),
            last_break=later.last_break or self.last_break,
        )


NOTHING = Glance(dict.fromkeys(TOTALS, 0), {})


def status_line(
    span: str,
    glance: Glance,
    currency: Currency,
    peak: bool | None,
    left_today: float | None,
    left_in_the_run: float | None = None,
) -> str:
    parts = _rate_and_spend(glance, currency)
    if peak is not None:
        parts.append("peak" if peak else "off-peak")
    budgets = (left_today, "today"), (left_in_the_run, "in this run")
    if in_force := [(left, when) for left, when in budgets if left is not None]:
        left, when = min(in_force)
        parts.append(f"{money(left, currency) if left > 0 else 'no budget'} left {when}")
    if faults := {kind: count for kind, count in glance.faults.items() if kind not in HARMLESS}:
        commonest = max(faults, key=faults.__getitem__) + (", …" if len(faults) > 1 else "")
        parts.append(f"{sum(faults.values()):,} failed ({commonest})")
    if broke := glance.last_break:
        size = f"{broke.tokens:,} tokens" if broke.cost is None else money(broke.cost, currency)
        parts.append(f"last break {size} ({broke.cause})")
    return printable(f"{span}: {' · '.join(parts)}")


def _rate_and_spend(glance: Glance, currency: Currency) -> list[str]:
    totals = glance.totals
    hits, tokens = totals["hit_tokens"], totals["hit_tokens"] + totals["miss_tokens"]
    is_partial = any(totals[name] for name in _LEFT_OUT)
    if not (totals["priced"] or is_partial):
        return [] if totals["requests"] else ["no requests"]
    rate = f"{percent(hits / tokens)} cache" if tokens else "cache unknown"
    spend = money(glance.cost, currency) + "+" * is_partial if totals["priced"] else "cost unknown"
    return ["warming" if tokens and not hits and totals["responses"] < 2 else rate, spend]
