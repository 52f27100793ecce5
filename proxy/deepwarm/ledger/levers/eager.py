"""What `--eager` would have saved on a request, less what its holds would have cost there.

A hold saves the misses of one break. But the held text and its note are then *carried*: each later
request of the session pays for them as hits, and that is taken off the saving.
"""

from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from deepwarm.history.layout import lay_out
from deepwarm.history.match import Match
from deepwarm.history.step import assemble
from deepwarm.ledger.entries import Entry
from deepwarm.prompt import Usage
from deepwarm.providers.models import Model
from deepwarm.providers.tariffs import token_prices
from deepwarm.settings import Rates
from deepwarm.text.tokens import estimate

_DROPS = ("window-slid", "results-cleared")


class Rescue(NamedTuple):
    """The tokens of a request that broke, had it been sent with eager holds."""

    hit: float
    missed: float  # This leaves out the notes.
    notes: float


def hit_and_missed(
    match: Match, kept: int, model: Model, usage: Usage, rebilled: int
) -> tuple[float, float]:
    """A request's tokens, had the first `kept` of its parent's slots been held."""
    parent, slots, new = match.parent, match.parent.slots, usage.miss - rebilled
    if kept < len(slots):
        # The hit ends where an earlier request did, which is before one of the model's turns.
        turn = next((at for at in range(kept, 0, -1) if slots[at].role == "assistant"), 0)
        layout = lay_out(parent.upstream, model)
        lost = layout.size(assemble(slots[turn:], None)) / layout.total() if turn else 1
        hit = parent.input_tokens * (1 - lost)
        return hit, max(usage.input - hit, new)
    reply, sent = parent.reply, parent.upstream
    if match.reply_returned and reply.usage and sent.thinking == sent.shows_reasoning:
        return parent.input_tokens + reply.usage.output, new
    # The reply was altered, or it is rendered without its reasoning, so it misses anyway.
    return parent.input_tokens, new + (estimate(reply.message.text) if reply.message else 0)


@dataclass
class _Carried:
    """What eager holds would be sending in a session, beyond what it does send."""

    tokens: float = 0
    notes: float = 0  # This many of those tokens are notes.
    paid: float = 0  # Their hits have cost this much so far.
    release: float = 0  # To let go of kept history would be a break of this cost.


class EagerSavings:
    def __init__(self) -> None:
        self._carried = LRUCache[str | None, _Carried](1000)

    def on(
        self, entry: Entry, usage: Usage, rates: Rates | None, held: Rescue | None, max_notes: int
    ) -> float:
        """The amount may be negative. Holds are released once their notes pass `max_notes`."""
        (hit, miss), broke = token_prices(rates), entry.cache.broke
        if not (held or entry.is_a_turn):
            return 0
        # Each early return below stands for a break, after which the session carries nothing.
        carried = self._carried.pop(entry.conversation, None) or _Carried()
        if held and carried.notes + held.notes > max_notes:
            return 0
        if not held and broke and usage.hit < usage.miss:  # Eager holds would have broken too.
            return 0
        saved = -carried.tokens * hit
        if held and broke:
            saved += (usage.hit - held.hit) * hit + (usage.miss - held.missed - held.notes) * miss
            if entry.is_a_turn:
                carried.tokens += held.hit + held.missed + held.notes - usage.input
                carried.notes += held.notes
                if broke.cause in _DROPS:
                    carried.release = broke.cost or 0
        carried.paid += carried.tokens * hit
        if 0 < carried.release <= carried.paid:  # Carrying has now cost as much as a break would.
            return saved - carried.release
        self._carried[entry.conversation] = carried
        return saved
