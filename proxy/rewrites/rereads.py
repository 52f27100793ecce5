"""Sends a large tool result as a marker or a diff, when the prompt already holds it whole."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from proxy.conversations.branch import Slot, hidden_by
from proxy.conversations.turns import parse_arguments
from proxy.guard.failures import failed
from proxy.prompt import Call, Message
from proxy.rewrites import line_diff
from proxy.rewrites.draft import Draft
from proxy.tokens import estimate

_INCOMPLETE = re.compile(
    r"truncat|omitted|elided|cleared\]|showing (?:lines|first|last)|more lines|lines? \d+-\d+ of"
    r"|use offset|capped at"
)
_PARTIAL = re.compile(
    r"offset|limit|range|(?:start|end|from|to|max|num)_?lines?|^(?:head|tail)$", re.I
)
_AGAIN = "If you need it in full, make the same call again now."


class _Resident(NamedTuple):
    call: Call
    result: Message
    occurrence: int  # among the calls with the same tool and arguments


@dataclass
class _Seen:
    """What the prompt holds before the batch at hand."""

    by_text: dict[str, _Resident] = field(default_factory=dict)
    by_call: dict[tuple[str, str], _Resident] = field(default_factory=dict)
    occurrences: Counter[tuple[str, str]] = field(default_factory=Counter)
    calls: dict[str, Call] = field(default_factory=dict)  # of the batch at hand
    batch: list[tuple[Call, Slot]] = field(default_factory=list)
    just_shortened: list[tuple[Call, Slot]] = field(default_factory=list)

    def add(self, slot: Slot) -> None:
        said = slot.said
        if said and said.role == "assistant":
            for call, done in self.batch:
                self.occurrences[key := (call.name, call.arguments)] += 1
                if done.said and not done.spared:
                    resident = _Resident(call, done.said, self.occurrences[key])
                    self.by_text[done.said.text] = self.by_call[key] = resident
            self.just_shortened = [pair for pair in self.batch if pair[1].spared]
            turn = slot.wrote.as_written if slot.wrote else said
            self.calls, self.batch = {call.id: call for call in turn.calls}, []
        elif said and said.call_id in self.calls:
            self.batch.append((self.calls.pop(said.call_id), slot))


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
    for index, slot in enumerate(slots):
        if index in hidden:
            continue
        place, result = index - len(draft.frozen), slot.said
        if place >= 0 and result and len(result.text) >= shortest and result.call_id in seen.calls:
            slot = structs.replace(slot, duplicate=result.text in seen.by_text)
            if text := _shorten(seen.calls[result.call_id], result, seen, draft):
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


def _shorten(call: Call, result: Message, seen: _Seen, draft: Draft) -> str | None:
    same = seen.by_text.get(result.text)
    resident = same or seen.by_call.get((call.name, call.arguments))
    if resident is None or estimate(result.text) < draft.settings.rereads.min_tokens:
        return None
    for earlier, slot in seen.just_shortened:
        asked_again = (earlier.name, parse_arguments(earlier)) == (call.name, parse_arguments(call))
        if asked_again or (slot.said and slot.said.text == result.text):
            return None
    if not (_is_whole(call, result, draft) and _is_whole(resident.call, resident.result, draft)):
        return None
    if same:
        return f"[deepwarm] This result is identical to that of {_name(resident, seen)}. {_AGAIN}"
    if draft.aids.given.hashlines:  # the changed lines would have no hashes
        return None
    hunks = line_diff.diff(resident.result.text, result.text)
    text = (
        f"[deepwarm] This result is that of {_name(resident, seen)}, with the changes below. "
        f"Any line numbers shift to match. {_AGAIN}\n{hunks}"
    )
    return text if hunks and len(text) < len(result.text) / 2 else None


def _is_whole(call: Call, result: Message, draft: Draft) -> bool:
    arguments = parse_arguments(call)
    partial = isinstance(arguments, dict) and any(
        value and _PARTIAL.search(name) for name, value in arguments.items()
    )
    doubtful = partial or result.media or _INCOMPLETE.search(result.text.lower())
    return not doubtful and not failed(call, result, draft.settings.guard)


def _name(resident: _Resident, seen: _Seen) -> str:
    """The model never sees call ids, so a call is named by what it asked."""
    call = resident.call
    arguments = call.arguments if len(call.arguments) <= 200 else call.arguments[:200] + "…"
    several = seen.occurrences[call.name, call.arguments] > 1
    which = f"number {resident.occurrence} of your calls" if several else "your earlier call"
    return f"{which} {call.name}({arguments}) above (id {call.id})"
