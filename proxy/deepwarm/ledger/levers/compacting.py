"""What an agent would have saved on a request, had it compacted each time at `LIMIT` tokens.

For example, a prompt grows to 130,000 tokens, of which 10,000 are the system prompt and the tools.
At 100,000 the agent would have paid for a summary of 2,000 tokens. Each later request would then
have been shorter by 88,000 tokens.
"""

from cachetools import LRUCache

from deepwarm.ledger.entries import Entry
from deepwarm.providers.tariffs import MILLION
from deepwarm.settings import Rates

LIMIT, SUMMARY_TOKENS = 100_000, 2000


class CompactionSavings:
    def __init__(self) -> None:
        self._removed = LRUCache[str, float](4000)  # A summary would stand for these, by the step.

    def on(self, entry: Entry, only_grows: bool, setup: float, rates: Rates) -> float:
        """The amount may be negative. `setup` is the tokens of the system prompt and the tools."""
        if (usage := entry.outcome.usage) is None or not entry.step or setup > LIMIT / 2:
            return 0
        removed = self._removed.get(entry.parent, 0) if only_grows else 0
        hits = min(max(usage.hit - setup, 0), removed)
        saved = hits * rates.hit + (removed - hits) * rates.miss
        if usage.input - removed > LIMIT and only_grows:
            # The first summary also makes the setup miss, as no cached prompt has ended there.
            saved -= setup * (rates.hit if removed else rates.miss)
            saved -= SUMMARY_TOKENS * (rates.output + rates.miss)
            removed = usage.input - setup - SUMMARY_TOKENS
        if removed:
            self._removed[entry.step] = removed
        return saved / MILLION
