"""Work out which turns a summary would replace, and how many tokens that would remove."""

import re
from collections.abc import Iterable, Sequence

from deepwarm.history.layout import lay_out
from deepwarm.history.step import SUMMARY_TOKENS, Slot, Step, Summary
from deepwarm.providers.models import Model
from deepwarm.text.tokens import estimate
from deepwarm.tools.failures import DECLINING

# A person's words can arrive in a result: as an answer, a refusal, or a message in mid-turn.
_ASKS = re.compile(r"ask_?(?:user|followup)|question|user_?input", re.I)
_QUOTES = re.compile(rf"\buser (?:{DECLINING}|said|sent|(?:has )?answered)", re.I)
_OPENING, _ENDING = 200, 1000  # Only this many characters at a result's ends are searched.


def span(
    parent: Step, slots: Sequence[Slot], model: Model, todo_turns: Iterable[int], keep_tokens: int
) -> Summary:
    """Return a summary without its text. `todo_turns` are the turns that hold the todo list."""
    layout = lay_out(parent.upstream, model)
    scale = parent.input_tokens / layout.total()
    turns: list[list[Slot]] = []
    for slot in slots:
        if slot.role == "assistant":
            turns.append([])
        if slot.role in ("assistant", "tool") and turns:
            turns[-1].append(slot)
    sizes = [scale * sum(layout.size(slot.upstream) for slot in turn) for turn in turns]
    end, room = len(turns) - 1, keep_tokens - _in_full(turns[-1], sizes[-1])
    while end and (room := room - _in_full(turns[end - 1], sizes[end - 1])) >= 0:
        end -= 1
    user_turns = (number for number in range(end) if any(map(_has_user_words, turns[number])))
    kept = sorted({*(number for number in todo_turns if number < end), *user_turns})
    removed = sum(sizes[:end]) - sum(sizes[number] for number in kept)
    staying = [slot for number in (*kept, *range(end, len(turns))) for slot in turns[number]]
    restored = _restored_tokens(staying)
    return Summary("", end, tuple(kept), round(removed) - restored - SUMMARY_TOKENS, len(turns) - 1)


def _saved_tokens(slot: Slot) -> int:
    """Count the tokens that a rewrite took out of a result."""
    if not (slot.client and slot.role == "tool" and slot.shortened):
        return 0
    return estimate(slot.client.text) - estimate(slot.upstream[0].text)


def _in_full(turn: list[Slot], size: float) -> float:
    return size + sum(map(_saved_tokens, turn))


def _restored_tokens(staying: list[Slot]) -> int:
    """Count the tokens that return: a shortened read is sent in full once its original is gone."""
    firsts = {slot.client.text: slot for slot in reversed(staying) if slot.client}
    return sum(map(_saved_tokens, firsts.values()))


def _has_user_words(slot: Slot) -> bool:
    message = slot.client
    if message and message.role == "tool":
        return bool(_QUOTES.search(message.text[:_OPENING] + message.text[-_ENDING:]))
    return any(_ASKS.search(call.name) for call in (message.calls if message else ()))
