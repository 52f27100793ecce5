"""Send an assistant turn back as the model wrote it. Send unknown reasoning back as empty."""

from collections.abc import Sequence

from deepwarm.feature import Claim, Difference, Draft, Feature
from deepwarm.ledger.tariffs import token_prices
from deepwarm.prompt import Message
from deepwarm.tokens import estimate

_REQUESTS = 100  # Restored reasoning is expected to be carried by this many requests.
_CALL_TOKENS = 30  # This is about what the markup around a call takes.


class ReplayTurns(Feature):
    name = "replay_turns"
    description = "Sent the model's turn back as it wrote it, or unknown reasoning as empty."
    switch = "rewrites.replay_turns"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> list[Claim]:
        return [Claim(difference) for difference in differences if difference.kind == "turn"]

    def rewrite(self, draft: Draft) -> bool:
        def replay(index: int, turn: Message) -> Message | None:
            if turn.role != "assistant":
                return None
            written, reasoning = draft.tail[index].model or turn, turn.reasoning
            if draft.client.thinking and (draft.client.tools or turn.calls):
                reasoning = (
                    (written.reasoning or "") if _restores(written, turn, draft) else reasoning
                )
            if (written.text, reasoning, written.calls) == (turn.text, turn.reasoning, turn.calls):
                return None
            return turn.but(text=written.text, reasoning=reasoning, calls=written.calls)

        return draft.each(replay)


def _restores(written: Message, returned: Message, draft: Draft) -> bool:
    """Missing reasoning is restored. So is what was cut, if that costs less than the miss."""
    if returned.reasoning is None:
        return True
    cut = estimate((written.reasoning or "").strip()) - estimate(returned.reasoning.strip())
    calls = sum(_CALL_TOKENS + estimate(call.arguments) for call in written.calls)
    hit, miss = token_prices(draft.request.rates)
    return cut * hit * _REQUESTS <= (estimate(written.text) + calls) * (miss - hit)
