"""Sends a large tool result as a marker or a diff, when the prompt already holds it whole."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from deepwarm.history.branch import Slot, hidden_by
from deepwarm.history.turns import parse_arguments
from deepwarm.prompt import Call, Message
from deepwarm.reading.truncation import has_a_notice, is_whole
from deepwarm.rewrites import line_diff
from deepwarm.rewrites.draft import Draft
from deepwarm.tokens import estimate

_AGAIN = "If you need it in full, make the same call again now."
_DIFFED_TURNS = 3  # after a break, diffing the whole history again would hold the request up


class _Resident(NamedTuple):
    call: Call
    result: Message
    occurrence: int  # among the calls with the same tool and arguments


@dataclass
class _Seen:
    """What the prompt holds before the batch at hand."""

    texts: set[str] = field(default_factory=set)  # of all results, resident or not
    by_text: dict[str, _Resident] = field(default_factory=dict)
    by_call: dict[tuple[str, str], _Resident] = field(default_factory=dict)
    occurrences: Counter[tuple[str, str]] = field(default_factory=Counter)
    just_shortened: list[tuple[Call, Message]] = field(default_factory=list)
    # The batch at hand.
    waiting: dict[str, Call] = field(default_factory=dict)
    answered: list[tuple[Call, Message, bool]] = field(default_factory=list)
    cut: bool = False  # some agents say so in a message after the results

    def add(self, slot: Slot) -> None:
        if (said := slot.said) is None:
            return
        if said.role == "assistant":
            self._close_batch()
            turn = slot.wrote.as_written if slot.wrote and slot.wrote.originals else said
            self.waiting = {call.id: call for call in turn.calls}
        elif said.call_id in self.waiting:
            self.answered.append((self.waiting.pop(said.call_id), said, bool(slot.spared)))
        elif self.answered:
            self.cut |= has_a_notice(said.text[:200])

    def _close_batch(self) -> None:
        for call, result, shortened in self.answered:
            self.texts.add(result.text)
            self.occurrences[key := (call.name, call.arguments)] += 1
            if not (shortened or self.cut):
                resident = _Resident(call, result, self.occurrences[key])
                self.by_text[result.text] = self.by_call[key] = resident
        self.just_shortened = [(call, result) for call, result, short in self.answered if short]
        self.answered, self.cut = [], False


def rereads(draft: Draft) -> bool:
    settings = draft.settings.rereads
    shortest = 2 * settings.min_tokens  # characters; few texts have a token for every two
    large = [
        s.said for s in draft.tail if s.said and s.said.call_id and len(s.said.text) >= shortest
    ]
    if settings.mode == "off" or not _may_repeat(large, draft):
        return False
    slots = [*draft.frozen, *draft.tail]
    hidden, seen, changed = hidden_by(draft.summary, slots), _Seen(), False
    recent = min(islice(draft.said.latest_turns(), _DIFFED_TURNS), default=0) - draft.start
    for index, slot in enumerate(slots):
        if index in hidden:
            continue
        place, result = index - len(draft.frozen), slot.said
        if (
            place >= 0
            and result
            and len(result.text) >= shortest
            and result.call_id in seen.waiting
        ):
            slot = structs.replace(slot, duplicate=result.text in seen.texts)
            # With hashlines, the changed lines of a diff would have no hashes.
            may_diff = place > recent and not draft.aids.given.hashlines
            if text := _shorten(seen.waiting[result.call_id], result, seen, may_diff, draft):
                sent = (result.but(text=text),) if settings.mode == "on" else slot.sent
                spared = max(estimate(result.text) - estimate(text), 1)
                slot = structs.replace(slot, sent=sent, spared=spared)
                changed = settings.mode == "on"
            draft.tail[place] = slot
        seen.add(slot)
    return changed


def _may_repeat(large: list[Message], draft: Draft) -> bool:
    """A quick look, which spares most requests the walk through their history."""
    if not large:
        return False
    messages = draft.said.messages
    texts = Counter([message.text for message in messages if message.call_id])
    made = [call for message in messages for call in message.calls]
    calls, ids = Counter([call.arguments for call in made]), {result.call_id for result in large}
    return any(texts[result.text] > 1 for result in large) or any(
        calls[call.arguments] > 1 for call in made if call.id in ids
    )


def _shorten(call: Call, result: Message, seen: _Seen, may_diff: bool, draft: Draft) -> str | None:
    same = seen.by_text.get(result.text)
    resident = same or (seen.by_call.get((call.name, call.arguments)) if may_diff else None)
    if resident is None or estimate(result.text) < draft.settings.rereads.min_tokens:
        return None
    for earlier, its_result in seen.just_shortened:
        asked_again = (earlier.name, parse_arguments(earlier)) == (call.name, parse_arguments(call))
        if asked_again or its_result.text == result.text:
            return None
    guard = draft.settings.guard
    if not (is_whole(call, result, guard) and is_whole(resident.call, resident.result, guard)):
        return None
    if same:
        return f"[deepwarm] This result is identical to that of {_name(resident, seen)}. {_AGAIN}"
    hunks = line_diff.diff(resident.result.text, result.text)
    text = (
        f"[deepwarm] This result is that of {_name(resident, seen)}, with the changes below. "
        f"Any line numbers shift to match. {_AGAIN}\n{hunks}"
    )
    return text if hunks and len(text) < len(result.text) / 2 else None


def _name(resident: _Resident, seen: _Seen) -> str:
    """The model never sees call ids, so a call is named by what it asked."""
    call = resident.call
    arguments = call.arguments if len(call.arguments) <= 200 else call.arguments[:200] + "…"
    several = seen.occurrences[call.name, call.arguments] > 1
    which = f"number {resident.occurrence} of your calls" if several else "your earlier call"
    return f"{which} {call.name}({arguments}) above (id {call.id})"
