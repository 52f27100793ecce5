"""Which turns a summary would stand for, and how many tokens that would remove."""

import re
from collections.abc import Iterable, Sequence

from deepwarm.history.branch import Branch, Slot, Summary
from deepwarm.ledger.layout import lay_out
from deepwarm.models import Model
from deepwarm.reading.failures import DECLINING

SUMMARY_TOKENS = 2000  # expected, reasoning included
# A person's words can arrive in a result: as an answer, a refusal, or a message in mid-turn.
_ASKS = re.compile(r"ask_?(?:user|followup)|question|user_?input", re.I)
_QUOTES = re.compile(rf"\buser (?:{DECLINING}|said|sent|(?:has )?answered)", re.I)
_OPENING, _ENDING = 200, 1000  # characters of a result in which an agent would say so


def span(
    base: Branch, slots: Sequence[Slot], model: Model, plan: Iterable[int], keep_tokens: int
) -> Summary:
    """A summary without its text. `plan` is the turns that hold the todo list."""
    layout = lay_out(base.sent, model)
    scale = (base.input_tokens or 0) / layout.total()
    turns: list[list[Slot]] = []
    for slot in slots:
        if slot.said and slot.said.role == "assistant":
            turns.append([])
        if slot.said and slot.said.role in ("assistant", "tool") and turns:
            turns[-1].append(slot)
    sizes = [scale * sum(layout.size(slot.sent) for slot in turn) for turn in turns]
    end, room = len(turns) - 1, keep_tokens - _in_full(turns[-1], sizes[-1])
    while end and (room := room - _in_full(turns[end - 1], sizes[end - 1])) >= 0:
        end -= 1
    spoken = (number for number in range(end) if any(map(_has_a_persons_words, turns[number])))
    kept = sorted({*(number for number in plan if number < end), *spoken})
    removed = sum(sizes[:end]) - sum(sizes[number] for number in kept)
    regrown = _regrown([s for number in (*kept, *range(end, len(turns))) for s in turns[number]])
    return Summary("", end, tuple(kept), round(removed) - regrown - SUMMARY_TOKENS, len(turns) - 1)


def _in_full(turn: list[Slot], size: float) -> float:
    return size + sum(slot.spared for slot in turn if slot.shortened)


def _regrown(staying: list[Slot]) -> int:
    """A shortened read that stays goes whole again, unless its original stays too."""
    firsts = {slot.said.text: slot for slot in reversed(staying) if slot.said}
    return sum(slot.spared for slot in firsts.values() if slot.shortened)


def _has_a_persons_words(slot: Slot) -> bool:
    said = slot.said
    if said and said.role == "tool":
        return bool(_QUOTES.search(said.text[:_OPENING] + said.text[-_ENDING:]))
    return any(_ASKS.search(call.name) for call in (said.calls if said else ()))
