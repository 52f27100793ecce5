"""Put back the model's own turns, where the agent has merged several or split one.

Only the grouping is taken from the conversation. Every word and call is the request's own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from msgspec.structs import replace

from deepwarm.dialects import Dialect
from deepwarm.dialects.new_turn import turn_from
from deepwarm.history.match import ANOTHER_PROMPT, Match
from deepwarm.history.step import Step
from deepwarm.history.turns import fingerprint, same_turn
from deepwarm.pipeline.feature import Feature, Request
from deepwarm.prompt import Call, Message, Prompt

_MAX_CALLS = 12  # The model's latest turn is looked for among this many of the last calls.
_MAX_STEPS = 4


class RegroupTurns(Feature):
    name = "regroup_turns"
    description = "Put the model's calls back into the turns in which it made them."
    switch = "rewrites.replay_turns"

    def recast(self, request: Request, ending_in: Callable[[Prompt], list[Step]]) -> Prompt | None:
        prompt, match = request.as_received, request.match
        newest = next(prompt.latest_turns(), None)
        if newest is None or (
            match and match.consumed > newest and not _was_a_side_request(match, prompt)
        ):
            return None
        steps = _steps_that_made(prompt, newest, ending_in, match)
        for step in [*islice(steps, _MAX_STEPS), *([match.parent] if match else [])]:
            messages = _regrouped(request.incoming.dialect, prompt.messages, _turns_by_call(step))
            if messages != prompt.messages:
                return replace(prompt, messages=messages)
        return None


def _was_a_side_request(match: Match, prompt: Prompt) -> bool:
    """Tell whether the parent is a side request or a summary, whose cache this request misses."""
    return match.likeness < ANOTHER_PROMPT or bool(prompt.tools) > bool(match.parent.client.tools)


def _steps_that_made(
    prompt: Prompt, newest: int, ending_in: Callable[[Prompt], list[Step]], match: Match | None
) -> Iterator[Step]:
    """Yield the steps that may know the model's own grouping, with the likeliest first.

    The request's parent is a poor guide, since it may be a branch that went upstream in the
    client's grouping. Also, a retry of this request would find another parent.
    """
    turn = prompt.messages[newest]
    if turn.calls:
        found: Iterable[list[Step]] = map(ending_in, _guesses(prompt, newest))
    elif match:
        # A reply such as "Done." ends many conversations, so only the matched one is searched.
        steps = ending_in(replace(prompt, messages=prompt.messages[: newest + 1]))
        conversation = match.parent.lineage.tree
        found = [[step for step in steps if step.lineage.tree == conversation]]
    else:
        return
    others = []  # These lack the newest turn: they are forks, or only have the same call ids.
    for steps in found:
        # A retry takes the grouping of its first try.
        for step in sorted(steps, key=lambda step: step.client != prompt):
            if step.client == prompt or _has(step, turn, prompt):
                yield step
            else:
                others.append(step)
    yield from others


def _guesses(prompt: Prompt, newest: int) -> Iterator[Prompt]:
    """Yield histories whose last turn has the last call, then the last two calls, and so on."""
    calls: tuple[Call, ...] = ()
    for message in reversed(prompt.messages[: newest + 1]):
        if message.role not in ("assistant", "tool") or len(calls) >= _MAX_CALLS:
            break
        calls = message.calls + calls
    for count in range(1, min(len(calls), _MAX_CALLS) + 1):
        turn = Message("assistant", calls=calls[-count:])
        yield replace(prompt, messages=(*prompt.messages[:newest], turn))


def _has(step: Step, turn: Message, prompt: Prompt) -> bool:
    """Whether the model wrote the end of a client's turn in a step, or on the way to that step."""
    written = filter(None, chain([step.reply.message], (s.model for s in reversed(step.slots))))
    if not turn.calls:
        return fingerprint(turn) in map(fingerprint, written)
    # Some models use the same ids in every conversation, so the arguments are compared too.
    last = Message("assistant", calls=turn.calls[-1:])
    made = (call for own in written for call in own.calls if call.id == last.calls[0].id)
    return any(same_turn(last.but(calls=(call,)), last, prompt.tools) for call in made)


def _turns_by_call(step: Step) -> dict[str, Message]:
    """Map each call's id to its turn. If an id repeats, its turn is unknown, so map nothing."""
    turns = [slot.model or slot.client for slot in step.slots] + [step.reply.message]
    pairs = [(call.id, turn) for turn in turns if turn for call in turn.calls]
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}


def _regrouped(
    dialect: Dialect, messages: Sequence[Message], written: dict[str, Message]
) -> tuple[Message, ...]:
    result: list[Message] = []
    for is_work, group in groupby(messages, lambda m: m.role in ("assistant", "tool")):
        run = list(group)
        end = max((at + 1 for at, m in enumerate(run) if m.role == "tool"), default=0)
        result += (is_work and _as_written(dialect, run[:end], written)) or run[:end]
        result += run[end:]
    return tuple(result)


def _as_written(
    dialect: Dialect, run: list[Message], written: dict[str, Message]
) -> list[Message] | None:
    """Return calls and results in the model's own grouping, or None if that would lose text."""
    pieces = [message for message in run if message.role == "assistant"]
    calls = {call.id: call for piece in pieces for call in piece.calls}
    results = {message.call_id: message for message in run if message.role == "tool"}
    counts = {len(run) - len(pieces), sum(len(piece.calls) for piece in pieces), len(calls)}
    if len(counts) > 1 or calls.keys() != results.keys() or not calls.keys() <= written.keys():
        return None
    turns = list({id(turn): turn for call, turn in written.items() if call in calls}.values())
    same_grouping = list(map(fingerprint, turns)) == list(map(fingerprint, pieces))
    if same_grouping or sum(len(turn.calls) for turn in turns) != len(calls):
        return None
    texts = _shares([piece.text for piece in pieces], [turn.text for turn in turns])
    thoughts = _shares([p.reasoning or "" for p in pieces], [t.reasoning or "" for t in turns])
    if texts is None or thoughts is None or any(piece.media for piece in pieces):
        return None
    no_thought = "" if all(piece.reasoning == "" for piece in pieces) else None
    regrouped = []
    for turn, text, thought in zip(turns, texts, thoughts, strict=True):
        own = tuple(calls[call.id] for call in turn.calls)
        regrouped.append(turn_from(dialect, pieces, text, thought or no_thought, own))
        regrouped += [results[call.id] for call in own]
    return regrouped


def _shares(sent: list[str], written: list[str]) -> list[str] | None:
    """Divide the client's texts among the model's turns. Return None if some text is left over."""
    rest = whole = "\n".join(sent)
    for text in sorted(written, key=len, reverse=True):
        rest = rest.replace(text.strip(), "")
    return None if rest.strip() else [text if text.strip() in whole else "" for text in written]
