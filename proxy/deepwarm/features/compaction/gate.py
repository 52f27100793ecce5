"""Decide whether compacting now would save money.

saved   = context_tokens x shrink x requests_per_step x pending_steps    at the hit price
rewrite = context_tokens + debt                                          at the miss price
compact when saved > margin x (rewrite + the summary's own cost)

`/stats` shows these terms. In their names alone, a "step" is an item of the todo list. The *debt*
is the context that very recent compactions have already had billed again.
"""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.features.compaction.older_turns import span
from deepwarm.features.compaction.todos import Todos
from deepwarm.history.match import Match
from deepwarm.history.step import SUMMARY_TOKENS, Step, Summary
from deepwarm.pipeline.draft import Draft
from deepwarm.providers.tariffs import MILLION
from deepwarm.settings import Compaction

MAX_FAILURES = 3
_DEFAULT_SHRINK = 0.5
_DEBT_REQUESTS = 5
_LAST_CHANCE_TOKENS = 400_000  # A summary is removed when the client's history reaches 600,000.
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
    """A decision holds the verdict on one compaction, and every term of the formula."""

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


class Proposal(NamedTuple):
    decision: Decision
    turn: int
    summary: Summary | None  # It has no text until the model has written one.
    gain: int  # It removes this many tokens more than any earlier summary.


class CompactionHistory(Struct, frozen=True):
    """This is what compaction remembers about a conversation."""

    failures: int = 0  # This counts failures in a row.
    shrink: float | None = None
    last_at: float | None = None
    rewrites: tuple[tuple[int, int], ...] = ()  # Each is an earlier compaction's turn and tokens.

    def after(self, proposal: Proposal, now: float) -> "CompactionHistory":
        if proposal.decision.verdict.startswith("failed"):
            return replace(self, failures=self.failures + 1)
        if proposal.summary is None:
            return self
        context = proposal.decision.context_tokens
        latest = (*self.rewrites[1:][-_DEBT_REQUESTS:], (proposal.turn, context))
        shrink = min(proposal.gain / context, 1)
        return CompactionHistory(0, shrink, now, (*self.rewrites[:1], *latest))


def full_tokens(step: Step) -> int:
    """Estimate the tokens of the client's own prompt, without any summary."""
    summary = step.state.real_summary
    return step.input_tokens + (summary.removed_tokens if summary else 0)


def propose(
    draft: Draft, match: Match, todos: Todos, history: CompactionHistory, config: Compaction
) -> Proposal:
    """Decide whether to compact a rewritten request in which a todo item was just completed."""
    parent, rates, now = match.parent, draft.request.rates, draft.request.incoming.at
    removed = draft.state.summary.removed_tokens if draft.state.summary else 0
    context = max(full_tokens(parent) - removed, 0)
    summary = span(parent, draft.slots, draft.model, todos.turns, config.keep_tokens)
    gain = summary.removed_tokens - removed
    shrink = min(history.shrink or _DEFAULT_SHRINK, max(gain, 0) / context) if context else 0
    per_step = max(todos.requests / len(todos.ever_completed), 1)
    debt = sum(size for turn, size in history.rewrites if todos.requests - turn <= _DEBT_REQUESTS)
    pressure = context >= (config.window_pressure_tokens or float("inf"))
    saved = rewrite = summary_cost = None
    if rates and context:
        saved = context * shrink * per_step * todos.pending * rates.hit / MILLION
        rewrite = (context + debt) * rates.miss / MILLION
        summary_cost = (context * rates.hit + SUMMARY_TOKENS * rates.output) / MILLION
    cost = (rewrite or 0) + (summary_cost or 0)
    cooling = history.last_at is not None and now - history.last_at < config.cooldown_seconds
    refusals: dict[Verdict, bool] = {
        "no-pending-steps": not todos.pending,
        "paused": history.failures >= MAX_FAILURES,
        "cooldown": cooling,
        "near-window": full_tokens(parent) >= _LAST_CHANCE_TOKENS,
        "unsuitable-request": not _can_ask(draft, parent),
        "unknown-cost": not context or not (rates or pressure),
        "nothing-to-remove": gain <= 0,
        "too-dear": not pressure and (saved or 0) <= config.margin * cost,
    }
    refusal = next((verdict for verdict, applies in refusals.items() if applies), None)
    verdict = refusal or ("compact" if config.mode == "on" else "would-compact")
    decision = Decision(
        verdict=verdict,
        context_tokens=context,
        shrink=shrink,
        requests_per_step=per_step,
        pending_steps=todos.pending,
        debt=debt,
        margin=config.margin,
        window_pressure=pressure,
        saved=saved,
        rewrite=rewrite,
        summary_cost=summary_cost,
    )
    return Proposal(decision, todos.requests, None if refusal else summary, gain)


def _can_ask(draft: Draft, parent: Step) -> bool:
    """Tell whether a request for a summary would hit, and could be answered in plain text."""
    prompt = draft.client
    free = prompt.options.tool_choice == "auto" and not prompt.options.response_format
    return free and not prompt.prefill and draft.holds.kept == len(parent.slots)
