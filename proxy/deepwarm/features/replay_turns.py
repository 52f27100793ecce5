"""Send an assistant turn back as the model wrote it. Send unknown reasoning back as empty."""

from collections.abc import Sequence

from deepwarm.dialects.reasoning import has_unread_reasoning
from deepwarm.pipeline.feature import Claim, Difference, Draft, Feature
from deepwarm.prompt import Message
from deepwarm.text.tokens import estimate

_REQUESTS = 100  # Restored reasoning is expected to be carried by this many requests.
_CALL_TOKENS = 30  # This is about what the markup around a call takes.


class ReplayTurns(Feature):
    name = "replay_turns"
    description = "Sent the model's turn back as it wrote it, or unknown reasoning as empty."
    switch = "rewrites.replay_turns"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> list[Claim]:
        turns = [difference for difference in differences if difference.kind == "turn"]
        cuts = {turn: tokens for turn in turns if (tokens := _newly_cut(turn, draft))}
        if cuts and not _worth_carrying(
            sum(cuts.values()), _behind(next(iter(cuts)), draft), draft
        ):
            turns = [turn for turn in turns if turn not in cuts]
        return list(map(Claim, turns))

    def rewrite(self, draft: Draft) -> bool:
        provider = draft.request.provider

        def replay(index: int, turn: Message) -> Message | None:
            if turn.role != "assistant":
                return None
            written, reasoning, is_unread = draft.tail[index].model or turn, turn.reasoning, False
            if draft.client.thinking and (draft.tools or turn.calls):
                is_unread = has_unread_reasoning(turn, provider.reasoning_fields)
                if _restores(written, turn, draft):
                    # Only DeepSeek's own API is known to demand reasoning, if only an empty one.
                    reasoning = written.reasoning or ("" if provider.native else turn.reasoning)
            is_same = (written.text, reasoning, written.calls) == (
                turn.text,
                turn.reasoning,
                turn.calls,
            )
            if is_same and not is_unread:
                return None
            return turn.but(text=written.text, reasoning=reasoning, calls=written.calls)

        return draft.each(replay)


def _restores(written: Message, returned: Message, draft: Draft) -> bool:
    """Restore missing reasoning always, and shortened reasoning if that is cheaper than a miss."""
    if returned.reasoning in (None, written.reasoning or ""):
        return True
    return _worth_carrying(_cut(written, returned), _size(written), draft)


def _newly_cut(turn: Difference, draft: Draft) -> int:
    """Count the tokens of a turn's reasoning that this request is the first to leave out."""
    match, new = draft.request.match, turn.new
    if not (match and new and draft.client.shows_reasoning) or new.reasoning is None:
        return 0
    at = match.start_of(turn.slot)
    if match.latest.client.messages[at : at + 1] == (new,):
        return 0
    return max(_cut(match.parent.slots[turn.slot].upstream[0], new), 0)


def _behind(turn: Difference, draft: Draft) -> int:
    """Count the tokens that would miss the cache if a turn went as the client sent it."""
    match = draft.request.match
    assert match
    return sum(map(_size, draft.client.messages[match.start_of(turn.slot) : match.consumed]))


def _cut(whole: Message, returned: Message) -> int:
    before, after = (estimate((turn.reasoning or "").strip()) for turn in (whole, returned))
    return before - after


def _size(message: Message) -> int:
    calls = sum(_CALL_TOKENS + estimate(call.arguments) for call in message.calls)
    return estimate(message.text) + calls


def _worth_carrying(carried: int, missed: int, draft: Draft) -> bool:
    hit = draft.request.hit_share
    return carried * hit * _REQUESTS <= missed * (1 - hit)
