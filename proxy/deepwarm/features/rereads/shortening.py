"""Find the results in a draft's tail that repeat an earlier one, and write their shorter form."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import Struct

from deepwarm.features.rereads import line_diff
from deepwarm.features.rereads.truncation import has_a_notice, is_whole
from deepwarm.history.step import Slot, hidden_by
from deepwarm.pipeline.draft import Draft
from deepwarm.prompt import Call, Message
from deepwarm.settings import Settings
from deepwarm.text.tokens import estimate
from deepwarm.tools.calls import pair_calls, parse_arguments

_AGAIN = "If you need it in full, make the same call again now."
_DIFFED_TURNS = 3  # After a break, diffing the whole history again would delay the request.


class Repeat(Struct, frozen=True):
    """This is stored on the slot of a repeated result."""

    spared: int = 0  # Shortening saves this many tokens, or would in a dry run.
    duplicate: bool = False


class _Answer(NamedTuple):
    call: Call
    result: Message
    form: str  # With line labels, this is the tool's name, since only one tool's lines get labels.
    shortened: bool = False
    occurrence: int = 0  # This is its number among the calls with the same tool and arguments.


@dataclass
class _Seen:
    """This records what the prompt holds before the current batch."""

    texts: set[str] = field(default_factory=set)  # This includes shortened and truncated results.
    by_form_and_text: dict[tuple[str, str], _Answer] = field(default_factory=dict)
    by_call: dict[tuple[str, bytes], _Answer] = field(default_factory=dict)
    occurrences: Counter[tuple[str, bytes]] = field(default_factory=Counter)
    just_shortened: list[_Answer] = field(default_factory=list)
    # The next two fields describe the current batch.
    answered: list[_Answer] = field(default_factory=list)
    cut: bool = False  # Some agents report truncation in a message after the results.

    def close_batch(self) -> None:
        for one in self.answered:
            self.texts.add(one.result.text)
            self.occurrences[key := _key(one.call)] += 1
            if not (one.shortened or self.cut):
                original = one._replace(occurrence=self.occurrences[key])
                self.by_form_and_text[one.form, one.result.text] = self.by_call[key] = original
        self.just_shortened = [answer for answer in self.answered if answer.shortened]
        self.answered, self.cut = [], False


def repeats(
    draft: Draft, settings: Settings, recall: Callable[[Slot], Repeat]
) -> Iterator[tuple[int, Repeat, Message | None]]:
    """Yield each repeated result's index in the tail, and its shorter form if it has one."""
    shortest = 2 * settings.rereads.min_tokens  # A token is rarely under two characters.
    large = {at: p.result for at, p in draft.pairs.items() if len(p.result.text) >= shortest}
    if not _may_repeat(list(large.values()), draft):
        return
    slots, seen, kept = [*draft.kept, *draft.tail], _Seen(), draft.holds.kept
    hidden = hidden_by(draft.state.summary, slots)
    shown = [(at - kept, slot) for at, slot in enumerate(slots) if slot.client and at not in hidden]
    messages = [_as_the_model_knows_it(slot) for _, slot in shown]
    pairs = pair_calls(messages)
    recent = min(islice(draft.client.latest_turns(), _DIFFED_TURNS), default=0) - draft.start
    has_labels = any(offer.labels_lines for offer in draft.state.offers.values())
    tools: dict[str, str] = {}  # By call id, this has the tool that the client ran.
    for position, ((index, slot), message) in enumerate(zip(shown, messages, strict=True)):
        if message.role == "assistant":
            seen.close_batch()
            tools |= {call.id: call.name for call in (slot.client or message).calls}
        elif position in pairs:
            call, repeat = pairs[position].call, recall(slot)
            answer = _Answer(call, message, form=tools[call.id] if has_labels else "")
            if index in large:
                may_diff = index > recent and not has_labels
                text = _shorten(answer, seen, may_diff, settings)
                spared = max(estimate(message.text) - estimate(text), 1) if text else 0
                if (repeat := Repeat(spared, message.text in seen.texts)) != Repeat():
                    yield index, repeat, message.but(text=text) if text else None
            seen.answered.append(answer._replace(shortened=bool(repeat.spared)))
        elif seen.answered:
            seen.cut |= has_a_notice(message.text[:200])


def _key(call: Call) -> tuple[str, bytes]:
    """Return what is equal for calls that differ only in the spelling of their JSON."""
    return call.name, msgspec.json.encode(parse_arguments(call), order="sorted")


def _as_the_model_knows_it(slot: Slot) -> Message:
    assert slot.client
    return slot.model.as_written if slot.model and slot.model.originals else slot.client


def _may_repeat(large: list[Message], draft: Draft) -> bool:
    """Do a quick check, so that most requests need no walk through their history."""
    if not large:
        return False
    messages = draft.client.messages
    texts = Counter([message.text for message in messages if message.call_id])
    made = [call for message in messages for call in message.calls]
    calls, ids = Counter([call.arguments for call in made]), {result.call_id for result in large}
    return any(texts[result.text] > 1 for result in large) or any(
        calls[call.arguments] > 1 for call in made if call.id in ids
    )


def _shorten(answer: _Answer, seen: _Seen, may_diff: bool, settings: Settings) -> str | None:
    call, result, key = answer.call, answer.result, _key(answer.call)
    same = seen.by_form_and_text.get((answer.form, result.text))
    original = same or (seen.by_call.get(key) if may_diff else None)
    if original is None or estimate(result.text) < settings.rereads.min_tokens:
        return None
    for earlier in seen.just_shortened:
        if earlier.result.text == result.text or _key(earlier.call) == key:
            return None
    guard = settings.guard
    if not (is_whole(call, result, guard) and is_whole(original.call, original.result, guard)):
        return None
    if same:
        text = f"[deepwarm] This result is identical to that of {_name(original, seen)}. {_AGAIN}"
        return text if len(text) < len(result.text) else None
    hunks = line_diff.diff(original.result.text, result.text)
    text = (
        f"[deepwarm] This result is that of {_name(original, seen)}, with the changes below. "
        f"Any line numbers shift to match. {_AGAIN}\n{hunks}"
    )
    return text if hunks and len(text) < len(result.text) / 2 else None


def _name(original: _Answer, seen: _Seen) -> str:
    """Name a call by its tool and all its arguments, because the model never sees call ids."""
    call = original.call
    several = seen.occurrences[_key(call)] > 1
    which = f"number {original.occurrence} of your calls" if several else "your earlier call"
    return f"{which} {call.name}({call.arguments}) above (id {call.id})"
