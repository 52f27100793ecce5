"""Replace a conversation's older turns with a summary, but only when that saves money.

The agent's *todo list* says how much work is left. When an item of it is completed, the *gate*
compares the hits that a shorter prompt would save with the miss that it costs. A *proposal* is its
decision, with the span of turns that the summary would replace.
"""

from collections.abc import Callable, Generator
from datetime import datetime

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from deepwarm.features.compaction import gate, summary
from deepwarm.features.compaction.gate import CompactionHistory, Decision, Proposal, full_tokens
from deepwarm.features.compaction.todos import just_advanced
from deepwarm.history.step import Summary
from deepwarm.ledger.selection import under
from deepwarm.pipeline.feature import (
    Currency,
    Draft,
    Expected,
    Feature,
    FeatureTotals,
    Figures,
    Section,
)
from deepwarm.prompt import Prompt, Reply
from deepwarm.providers.tariffs import token_prices
from deepwarm.settings import Mode, Settings
from deepwarm.text.display import savings

# With the longest output, a prompt may have some 655,000 tokens. A summary hides the real size of
# the history from the client. So it is removed at this size, in time for the client to compact.
_GIVE_BACK_TOKENS = 600_000
_KEPT_ATTEMPTS = 64
_NEEDS_STATE = 'compaction.mode = "on" needs --state, or a restart would lose the summaries'
_ADVICE = "deepwarm replaced older turns with a summary, or took one back near the window's end."
_PAUSED = "  No usable summary came three times, so this conversation isn't compacted."


class DecisionReport(Decision, frozen=True):
    at: datetime
    conversation: str | None


class CompactionSection(Section):
    mode: Mode
    verdicts: dict[str, int]
    saved: float | None
    would_save: float | None
    recent: list[DecisionReport]

    def rows(self, currency: Currency) -> dict[str, str]:
        return {"Compaction": savings(self.saved, self.would_save, currency)}


class Compaction(Feature):
    """This feature has no switch: even when off, it must report removing an earlier summary."""

    name = "compaction"
    description = "Changed which older turns a summary stands for."

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._mode = settings.compaction.mode
        self.dry_run = self._mode != "on"
        self._attempts = LRUCache[str, Proposal](_KEPT_ATTEMPTS)  # Each key is a parent step's id.
        if self._mode == "on":
            self.needs_state_file = _NEEDS_STATE

    def prepare(self, draft: Draft, preview: Callable[[], Draft]) -> Generator[Prompt, Reply, bool]:
        if (match := draft.request.match) is None:
            return False
        parent, history = match.parent, self._history(draft)
        draft.state = replace(draft.state, summary=self._inherited_summary(draft))
        asks = self._mode != "off" and match.reply_returned
        if asks and (todos := just_advanced(draft.client, self.settings)):
            rewritten = preview()
            proposal = gate.propose(rewritten, match, todos, history, self.settings.compaction)
            if proposal.decision.verdict == "compact":
                proposal = yield from self._summarise(parent.id, rewritten, proposal, history)
            draft.state = replace(draft.state, summary=proposal.summary or draft.state.summary)
            draft.remember(self.name, history.after(proposal, draft.request.incoming.at))
            draft.scratch[self.name] = proposal.decision
        unedited = match.whole and draft.holds.unedited == len(match.current)
        return unedited and draft.state.real_summary != parent.state.real_summary

    def finish(self, draft: Draft, reply: Reply) -> Figures | None:
        if self.name in draft.applied:
            draft.expected = Expected(
                self.name, "conversation-history", "the summary", _ADVICE, prefix_changed=True
            )
        decision: Decision | None = draft.scratch.get(self.name)
        amounts = self._saving(draft, reply, decision)
        if decision is None:
            return Figures(amounts=amounts) if amounts else None
        paused = _PAUSED if decision.verdict == "failed-and-paused" else ""
        return Figures(
            amounts=amounts | {f"verdict_{decision.verdict}": 1},
            detail=msgspec.to_builtins(decision),
            remark=f"{self.name}: {decision.verdict}{paused}",
        )

    def report(self, totals: FeatureTotals) -> CompactionSection:
        verdicts = {name: int(times) for name, times in under("verdict", totals.amounts).items()}
        saved, would_save = totals.money("saved"), totals.money("would_save")
        recent = [DecisionReport(**detail) for detail in totals.details]
        return CompactionSection(self._mode, verdicts, saved, would_save, recent)

    def _history(self, draft: Draft) -> CompactionHistory:
        return self.recall(draft.request.inherited.memory, CompactionHistory) or CompactionHistory()

    def _inherited_summary(self, draft: Draft) -> Summary | None:
        """Keep the parent's summary, unless its turns were edited or the window is nearly full."""
        match, earlier = draft.request.match, draft.request.inherited.summary
        if not (match and earlier) or self._mode != ("on" if earlier.text else "dry-run"):
            return None
        turns = sum(slot.role == "assistant" for slot in match.parent.slots[: draft.holds.unedited])
        still_valid = turns > earlier.turns_seen and full_tokens(match.parent) < _GIVE_BACK_TOKENS
        return earlier if still_valid else None

    def _summarise(
        self, parent: str, rewritten: Draft, proposal: Proposal, history: CompactionHistory
    ) -> Generator[Prompt, Reply, Proposal]:
        if earlier := self._attempts.get(parent):
            return earlier  # A retry must not pay for a second summary.
        reply = yield summary.request(rewritten.upstream())
        proposal = summary.conclude(proposal, history, reply)
        if reply.fault != "client_closed":  # If the client left, a second try may still work.
            self._attempts[parent] = proposal
        return proposal

    def _saving(self, draft: Draft, reply: Reply, decision: Decision | None) -> dict[str, float]:
        """Return this request's saving. The request for a real summary has its own entry."""
        match, active = draft.request.match, draft.state.summary
        if match is None:
            return {}
        (hit, miss), full = token_prices(draft.request.rates), full_tokens(match.parent)
        if active:
            saved = active.removed_tokens * hit
            if decision and decision.verdict in ("compact", "would-compact"):
                saved -= (full - active.removed_tokens) * (miss - hit)
                saved -= 0 if active.text else decision.summary_cost or 0
            elif reply.usage and reply.usage.hit < match.parent.input_tokens / 2:
                saved = active.removed_tokens * miss  # The older turns have missed in a break.
        elif match.whole and not draft.holds.unclaimed and (active := match.parent.state.summary):
            # Only the summary's removal broke. The cache has the prompt from before any compaction.
            cached = next((size for _, size in self._history(draft).rewrites), 0)
            saved = -max(full - cached, 0) * (miss - hit)
        else:
            return {}
        return {"saved" if active.text else "would_save": saved}
