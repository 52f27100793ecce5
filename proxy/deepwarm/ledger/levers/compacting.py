"""What an agent would have saved on a request, had it compacted each time at `LIMIT` tokens.

For example, a prompt grows to 130,000 tokens, of which 10,000 are the system prompt and the tools.
At 100,000 the agent would have paid for a summary of 2,000 tokens. Each later request would then
have been shorter by 88,000 tokens.
"""

from typing import NamedTuple

from cachetools import LRUCache

from deepwarm.history.step import SUMMARY_TOKENS
from deepwarm.ledger.entries import Entry
from deepwarm.prompt import Usage
from deepwarm.providers.tariffs import MILLION
from deepwarm.settings import Rates

LIMIT = 100_000


class _Tokens(NamedTuple):
    real: float = 0  # A step's prompt had this many.
    # Compacting would have removed this many. It is negative after the agent's own compaction.
    removed: float = 0


class CompactionSavings:
    def __init__(self) -> None:
        self._by_step = LRUCache[str, _Tokens](4000)

    def on(self, entry: Entry, usage: Usage, rates: Rates, setup: float, compacts: bool) -> float:
        """The amount may be negative.

        `setup` is the tokens of the system prompt and the tools. `compacts` says that the agent
        itself has just compacted.
        """
        if not entry.step or setup > LIMIT / 2:
            return 0
        (before, removed), saved = self._by_step.get(entry.parent, _Tokens()), 0.0
        summary = SUMMARY_TOKENS * (rates.output + rates.miss)
        if removed and compacts:  # The agent would not have needed this compaction.
            saved, removed = summary + before * rates.hit, removed - (before - usage.input)
        removed = min(removed, max(usage.input - setup, 0))
        missed = max(min(removed, setup + removed - usage.hit), 0)
        saved += (removed - missed) * rates.hit + missed * rates.miss
        if usage.input - removed > LIMIT and entry.continues:
            # The first summary also makes the setup miss, as no cached prompt has ended there.
            saved -= summary + setup * (rates.hit if removed else rates.miss)
            removed = usage.input - setup - SUMMARY_TOKENS
        if removed:
            self._by_step[entry.step] = _Tokens(usage.input, removed)
        return saved / MILLION
