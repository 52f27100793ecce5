"""What sending less has saved, or would have: shortened rereads, and compaction."""

from collections.abc import Sequence
from itertools import islice, takewhile
from operator import add
from typing import Literal

from msgspec import Struct, structs

from deepwarm.history.branch import Slot, Summary, hidden_by
from deepwarm.history.match import Match
from deepwarm.ledger.tariffs import MILLION
from deepwarm.prompt import Prompt
from deepwarm.settings import Rates
from deepwarm.tokens import estimate

Verdict = Literal[
    "compact",
    "would-compact",
    "failed",
    "failed-and-paused",
    "too-dear",
    "no-pending-steps",
    "cooldown",
    "paused",
    "near-window",
    "nothing-to-remove",
    "unsuitable-request",
    "unknown-cost",
]


class Decision(Struct, frozen=True):
    """One answer of the compaction gate, with all its terms."""

    verdict: Verdict
    context_tokens: int
    shrink: float
    requests_per_step: float
    pending_steps: int
    debt: int
    margin: float
    window_pressure: bool
    saved: float | None
    rewrite: float | None
    summary_cost: float | None


class Trims(Struct, frozen=True, omit_defaults=True):
    result_tokens: int = 0
    duplicate_tokens: int = 0
    rereads_saved: float = 0
    rereads_would_save: float = 0
    compaction_saved: float = 0
    compaction_would_save: float = 0

    def __add__(self, other: "Trims") -> "Trims":
        return Trims(*map(add, structs.astuple(self), structs.astuple(other)))


def trimmed(
    said: Prompt,
    slots: Sequence[Slot],
    summary: Summary | None,
    decision: Decision | None,
    match: Match | None,
    rates: Rates | None,
) -> Trims:
    """One request's share."""
    fresh = len(said.messages) - (match.consumed if match else 0)
    full_tokens = match.branch.full_tokens if match else 0
    own = islice(((slot, slot.said) for slot in reversed(slots) if slot.said), fresh)
    new = list(takewhile(lambda pair: pair[1].role != "assistant", own))
    results = [(estimate(m.text), slot.duplicate) for slot, m in new if m.role == "tool"]
    hit, miss = (rates.hit / MILLION, rates.miss / MILLION) if rates else (0, 0)

    # Tokens that are spared would have missed once, and hit from then on.
    rereads = {True: 0.0, False: 0.0}
    hidden, first_time = hidden_by(summary, slots), {id(slot) for slot, _ in new}
    for slot in [slot for index, slot in enumerate(slots) if slot.spared and index not in hidden]:
        rereads[slot.shortened] += slot.spared * (miss if id(slot) in first_time else hit)

    compaction = summary.removed_tokens * hit if summary else 0
    if summary and decision and decision.verdict in ("compact", "would-compact"):
        compaction -= (full_tokens - summary.removed_tokens) * (miss - hit)
        # A real summary has an entry of its own.
        compaction -= 0 if summary.text else decision.summary_cost or 0
    if not summary and match and match.whole and (summary := match.branch.summary):
        # It was taken back. The cache still has the prompt from before the first compaction.
        cached = next((size for _, size in match.branch.gate.rewrites), 0)
        compaction -= max(full_tokens - cached, 0) * (miss - hit)
    real = bool(summary and summary.text)
    return Trims(
        result_tokens=sum(tokens for tokens, _ in results),
        duplicate_tokens=sum(tokens for tokens, duplicate in results if duplicate),
        rereads_saved=rereads[True],
        rereads_would_save=rereads[False],
        compaction_saved=compaction * real,
        compaction_would_save=compaction * (not real),
    )
