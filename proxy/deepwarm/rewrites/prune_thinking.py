"""Empties the reasoning of a turn without tool calls, where carrying it costs more than cutting it.

With tools, the API renders that reasoning. Cutting it makes the turn's answer a miss once, and
saves the reasoning's hits on every later request.
"""

from deepwarm.prompt import Message
from deepwarm.rewrites.draft import Draft
from deepwarm.tokens import estimate

_MIN_TOKENS = 256
_PAYBACK_REQUESTS = 20


def prune_thinking(draft: Draft) -> bool:
    mode = draft.settings.rewrites.prune_thinking

    def prune(_: int, turn: Message) -> Message | None:
        if not turn.reasoning or turn.calls:
            return None
        wanted = mode == "always" or not draft.said.tools or _pays(turn, draft)
        return turn.but(reasoning="") if wanted else None

    return mode != "never" and draft.each(prune)


def _pays(turn: Message, draft: Draft) -> bool:
    reasoning, rates = estimate(turn.reasoning or ""), draft.rates
    if reasoning < _MIN_TOKENS or rates is None:
        return False
    saved = _PAYBACK_REQUESTS * reasoning * rates.hit
    return saved >= estimate(turn.text) * (rates.miss - rates.hit)
