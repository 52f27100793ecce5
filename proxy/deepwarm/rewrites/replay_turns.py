"""An assistant turn goes back as the model wrote it. Reasoning that is unknown goes back empty."""

from deepwarm.prompt import Message
from deepwarm.rewrites.draft import Draft


def replay_turns(draft: Draft) -> bool:
    def replay(index: int, turn: Message) -> Message | None:
        if turn.role != "assistant":
            return None
        wrote = draft.tail[index].wrote or turn
        reasoning = turn.reasoning
        if draft.said.thinking and (draft.said.tools or turn.calls):
            reasoning = wrote.reasoning or ""
        if (wrote.text, reasoning, wrote.calls) == (turn.text, turn.reasoning, turn.calls):
            return None
        return turn.but(text=wrote.text, reasoning=reasoning, calls=wrote.calls)

    return draft.settings.rewrites.replay_turns and draft.each(replay)
