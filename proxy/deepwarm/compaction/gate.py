"""Would compacting now pay?

saved   = context_tokens x shrink x requests_per_step x pending_steps    at the hit price
rewrite = context_tokens + debt                                          at the miss price
compact when saved > margin x (rewrite + the summary's own cost)
"""

from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.compaction.span import SUMMARY_TOKENS, span
from deepwarm.compaction.todos import just_advanced
from deepwarm.history.branch import Gate, Summary
from deepwarm.history.match import Match
from deepwarm.ledger.tariffs import MILLION
from deepwarm.ledger.trims import Decision, Verdict
from deepwarm.models import Model
from deepwarm.prompt import Prompt
from deepwarm.rewrites.stabilise import Stable
from deepwarm.settings import Rates, Settings

MAX_FAILURES = 3
_PRIOR_SHRINK = 0.5
_DEBT_REQUESTS = 5
_LAST_CHANCE_TOKENS = 400_000  # of the client's own history; a summary is taken back at 600,000


class Proposal(NamedTuple):
    decision: Decision
    turn: int
    summary: Summary | None  # at first without its text
    gain: int  # the tokens that it removes, beyond any earlier one


def propose(
    said: Prompt,
    match: Match,
    stable: Stable,
    model: Model,
    rates: Rates | None,
    now: float,
    settings: Settings,
) -> Proposal | None:
    """The gate's answer, if this request brings a completed step."""
    base, config = match.branch, settings.compaction
    if config.mode == "off" or "compaction" in base.disabled or not match.reply_returned:
        return None
    todos = just_advanced(said, settings)
    if todos is None:
        return None
    gate, earlier = base.gate, stable.summary
    removed = earlier.removed_tokens if earlier else 0
    context = max(base.full_tokens - removed, 0)
    summary = span(base, stable.slots, model, todos.turns, config.keep_tokens)
    gain = summary.removed_tokens - removed
    shrink = min(gate.shrink or _PRIOR_SHRINK, max(gain, 0) / context) if context else 0
    per_step = max(todos.requests / len(todos.ever_completed), 1)
    debt = sum(size for turn, size in gate.rewrites if todos.requests - turn <= _DEBT_REQUESTS)
    pressure = context >= (config.window_pressure_tokens or float("inf"))
    saved = rewrite = own = None
    if rates and context:
        saved = context * shrink * per_step * todos.pending * rates.hit / MILLION
        rewrite = (context + debt) * rates.miss / MILLION
        own = (context * rates.hit + SUMMARY_TOKENS * rates.output) / MILLION
    cooling = gate.last_at is not None and now - gate.last_at < config.cooldown_seconds
    refusals: dict[Verdict, bool] = {
        "no-pending-steps": not todos.pending,
        "paused": gate.failures >= MAX_FAILURES,
        "cooldown": cooling,
        "near-window": base.full_tokens >= _LAST_CHANCE_TOKENS,
        "unsuitable-request": not _can_ask(match, stable),
        "unknown-cost": not context or not (rates or pressure),
        "nothing-to-remove": gain <= 0,
        "too-dear": not pressure and (saved or 0) <= config.margin * ((rewrite or 0) + (own or 0)),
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
        summary_cost=own,
    )
    return Proposal(decision, todos.requests, None if refusal else summary, gain)


def _can_ask(match: Match, stable: Stable) -> bool:
    """Whether a request for a summary would hit, and could be answered in prose."""
    prompt = stable.prompt
    free = prompt.options.tool_choice == "auto" and not prompt.options.response_format
    return free and not prompt.prefill and stable.replayed == len(match.branch.slots)


def after(gate: Gate, proposal: Proposal | None, now: float) -> Gate:
    """The gate once a proposal has been acted on."""
    if proposal and proposal.decision.verdict.startswith("failed"):
        return replace(gate, failures=gate.failures + 1)
    if proposal is None or proposal.summary is None:
        return gate
    context = proposal.decision.context_tokens
    rewrites = (*gate.rewrites[:1], *gate.rewrites[1:][-_DEBT_REQUESTS:], (proposal.turn, context))
    return Gate(shrink=min(proposal.gain / context, 1), last_at=now, rewrites=rewrites)
