"""Send a large tool result as a marker or a diff, when the prompt already holds it in full.

A *repeat* has the same text or the same call as an earlier result, which is its *original*.
A *marker* is one sentence that points the model at the original.
"""

from itertools import takewhile

from deepwarm.features.rereads.shortening import Repeat, repeats
from deepwarm.history.layout import texts
from deepwarm.history.step import Slot, hidden_by
from deepwarm.pipeline.feature import Currency, Draft, Feature, FeatureTotals, Figures, Section
from deepwarm.prompt import Reply
from deepwarm.providers.tariffs import token_prices
from deepwarm.settings import Mode, Settings
from deepwarm.text.display import savings
from deepwarm.text.tokens import estimate


class RereadsSection(Section):
    mode: Mode
    result_tokens: int
    duplicate_tokens: int
    duplicate_share: float | None
    saved: float | None  # These two are None if no request had a price.
    would_save: float | None

    def rows(self, currency: Currency) -> dict[str, str]:
        return {"Repeated reads": savings(self.saved, self.would_save, currency)}


class Rereads(Feature):
    name = "rereads"
    description = "Shortened a repeated read."
    switch = "rereads.mode"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.enabled = True  # Results are counted even while it is off.

    def rewrite(self, draft: Draft) -> bool:
        if self.settings.rereads.mode == "off":
            return False
        changed = False
        for index, repeat, shorter in repeats(draft, self.settings, self._repeat_in):
            draft.remember(self.name, repeat, index)
            if shorter:
                draft.send(index, shorter)
                changed = True
        return changed

    def finish(self, draft: Draft, reply: Reply) -> Figures:
        match = draft.request.match
        fresh = len(draft.client.messages) - (match.consumed if match else 0)
        newest = draft.tail[::-1][:fresh]
        new = list(takewhile(lambda slot: slot.role != "assistant", newest))
        amounts = dict.fromkeys(("result_tokens", "duplicate_tokens"), 0.0)
        for slot in new:
            if slot.client and slot.role == "tool":
                amounts["result_tokens"] += (tokens := estimate(slot.client.text))
                amounts["duplicate_tokens"] += tokens if self._repeat_in(slot).duplicate else 0
        if draft.request.rates:
            amounts |= self._savings(draft, reply, len(new))
        return Figures(amounts={name: amount for name, amount in amounts.items() if amount})

    def report(self, totals: FeatureTotals) -> RereadsSection:
        total = totals.amounts.get
        results, duplicates = int(total("result_tokens", 0)), int(total("duplicate_tokens", 0))
        share = duplicates / results if results else None
        saved, would_save = totals.money("saved"), totals.money("would_save")
        mode = self.settings.rereads.mode
        return RereadsSection(mode, results, duplicates, share, saved, would_save)

    def _savings(self, draft: Draft, reply: Reply, new: int) -> dict[str, float]:
        """A spared token would have missed in the `new` slots or after a break, and else hit."""
        slots, (hit, miss) = draft.slots, token_prices(draft.request.rates)
        hidden, saved = hidden_by(draft.state.summary, slots), {"saved": 0.0, "would_save": 0.0}
        noted = (at for at, slot in enumerate(slots) if slot.memory and at not in hidden)
        spared = {at: tokens for at in noted if (tokens := self._repeat_in(slots[at]).spared)}
        missed = max(new, _missed(draft, reply.usage.miss)) if spared and reply.usage else new
        for at, tokens in spared.items():
            price = miss if at >= len(slots) - missed else hit
            saved["saved" if slots[at].shortened else "would_save"] += tokens * price
        return saved

    def _repeat_in(self, slot: Slot) -> Repeat:
        return self.recall(slot.memory, Repeat) or Repeat()


def _missed(draft: Draft, tokens: int) -> int:
    """Count the last slots, of which more than half lies within the last so many tokens."""
    for count, slot in enumerate(reversed(draft.slots)):
        size = sum(map(estimate, texts(slot.upstream, draft.client.shows_reasoning)))
        if tokens <= size / 2:
            return count
        tokens -= size
    return len(draft.slots)
