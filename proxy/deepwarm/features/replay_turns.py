"""Send an assistant turn back as the model wrote it. Send unknown reasoning back as empty."""

from collections.abc import Sequence

from deepwarm.feature import Claim, Difference, Draft, Feature
from deepwarm.prompt import Message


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
                reasoning = written.reasoning or ""
            if (written.text, reasoning, written.calls) == (turn.text, turn.reasoning, turn.calls):
                return None
            return turn.but(text=written.text, reasoning=reasoning, calls=written.calls)

        return draft.each(replay)
