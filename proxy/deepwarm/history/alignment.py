"""Line a request up with a step, as far as the first message that was edited.

An agent may also drop its oldest turns, clear a result, take a clock off a message or move a
constant text. Those are no edits, so lining up goes on past them. Whether they are held is decided
later.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import attrgetter

from deepwarm.context.datelines import Dateline, changed_dateline, lost_dateline
from deepwarm.context.floating import end_lines, floats, form
from deepwarm.context.marks import Marks
from deepwarm.context.wrappers import is_all_context, same_words, split
from deepwarm.history.match import Match, Trim, likeness
from deepwarm.history.step import Slot, Step
from deepwarm.history.turns import same_turn
from deepwarm.prompt import INSTRUCTING, Message, Prompt, Tool
from deepwarm.text.compare import common_length
from deepwarm.tools.clearing import is_cleared, lost_its_pictures

_STRIDE = 256  # At most this many messages are compared in one call.
_MAX_FLOATING = 8  # Each text that may float is searched for in the whole of two prompts.


def align(parent: Step, prompt: Prompt, anchor: int, marks: Marks) -> Match:
    """Match a request, whose newest recognised reply is message `anchor`, to a step."""
    walk = _Walk(parent, prompt, anchor, marks)
    walk.run()
    messages, position = prompt.messages, walk.position
    returned = (
        len(walk.current) == len(parent.slots)
        and position < len(messages)
        and parent.reply.message is not None
        and same_turn(parent.reply.message, messages[position], walk.tools)
    )
    return Match(
        parent=parent,
        current=walk.current,
        absent=walk.absent,
        changed=walk.changed,
        reply_returned=returned,
        consumed=position + returned,
        unedited=position + returned > anchor,
        likeness=likeness(parent.client, prompt),
        latest=parent,
        trims=walk.trims,
        datelines=walk.datelines,
        dropped=walk.dropped,
        floating=walk.floating,
        extra=walk.extra,
        marks=marks,
    )


@dataclass
class _Walk:
    parent: Step
    prompt: Prompt
    anchor: int
    marks: Marks
    position: int = 0  # The next slot is compared with this message.
    current: list[Message | None] = field(default_factory=list)
    absent: list[int] = field(default_factory=list)
    changed: list[int] = field(default_factory=list)
    trims: dict[int, Trim] = field(default_factory=dict)
    dropped: range = range(0)
    datelines: dict[int, Dateline] = field(default_factory=dict)
    floating: dict[int, str] = field(default_factory=dict)
    extra: dict[int, tuple[Message, ...]] = field(default_factory=dict)
    _searched: dict[tuple[str, str], bool] = field(default_factory=dict)  # By a text and its form.

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        """A call may have gained the defaults of a tool that the request no longer lists."""
        return (*self.prompt.tools, *self.parent.client.tools, *self.parent.upstream.tools)

    def run(self) -> None:
        messages = self.prompt.messages
        clients = tuple(map(attrgetter("client"), self.parent.slots))
        while (index := len(self.current)) < len(clients):
            first, ahead = clients[index], messages[self.position : self.position + _STRIDE]
            if first is None or index in self.dropped:
                self._take(())
            elif not ahead:
                return
            elif same := common_length(ahead, clients[index : index + _STRIDE]):
                self._take(ahead[:same])
            elif self._is_extra(first, ahead[0]):
                self._take_extra()
            elif self._is_a_version(index, first, ahead[0]):
                self.changed.append(index)
                self._take(ahead[:1])
            elif self._has_left(index, first, ahead[0]):
                self.changed.append(index)
                self._take(())
            else:
                return
        # A floating message may also have arrived right before the step's reply.
        while self.position < self.anchor and self._is_extra(None, messages[self.position]):
            self._take_extra()

    def _is_extra(self, first: Message | None, message: Message) -> bool:
        """Whether a message is a new part of the system prompt, or has floated here."""
        if message.role in INSTRUCTING and self.position < self.prompt.lead:
            return first is not None and first.role not in INSTRUCTING
        text, is_a_prompt = message.text.strip(), message.role in INSTRUCTING
        may_float = is_a_prompt or (message.role == "user" and text in self.floating.values())
        return may_float and not message.media and self._floats(text, message)

    def _take_extra(self) -> None:
        slot = max(len(self.current) - 1, 0)
        self.extra[slot] = (*self.extra.get(slot, ()), self.prompt.messages[self.position])
        self.position += 1

    def _has_left(self, index: int, first: Message, message: Message) -> bool:
        """Whether a slot's message is gone from its place, and wasn't edited into `message`."""
        text = first.text.strip()
        if is_all_context(first, self.marks.volatile):
            if (
                first.role in INSTRUCTING
                and first.text in self._texts
                and self._floats(text, first)
            ):
                self.floating[index] = text
            return True
        if self._slide(index):
            return True
        later = (slot.role for slot in islice(self.parent.slots, index + 1, None) if slot.client)
        is_passed_over = message.role == next(later, "assistant")
        if (
            first.role == "user"
            and not first.media
            and is_passed_over
            and self._floats(text, first)
        ):
            self.floating[index] = text
        return index in self.floating

    def _floats(self, text: str, carrier: Message) -> bool:
        key = text, form(text, carrier)
        if text and key not in self._searched and len(self._searched) < _MAX_FLOATING:
            self._searched[key] = floats(*key, self.parent.client.messages, self.prompt.messages)
        return self._searched.get(key, False)

    @cached_property
    def _texts(self) -> set[str]:
        return {message.text for message in self.prompt.messages}

    def _take(self, messages: Sequence[Message]) -> None:
        """Give the next slots these messages. Without any, the next slot is absent."""
        self.absent += [] if messages else [len(self.current)]
        self.current += messages or [None]
        self.position += len(messages)

    def _is_a_version(self, index: int, first: Message, message: Message) -> bool:
        """Whether a message is still the one that a slot was made for, though the two differ."""
        if first.role == "assistant":
            return self._is_the_turn(self.parent.slots[index], message)
        if same_words(first, message, self.marks.volatile):
            return True
        if (first.role, first.call_id) != (message.role, message.call_id):
            return False
        is_history = self.position < self.anchor
        if is_history and self._is_cleared(first, message):
            self.trims[index] = "cleared"
        elif is_history and (dateline := self._dateline(first, message)):
            self.datelines[index] = dateline
        elif is_history and first.media == message.media:
            lines = end_lines(first.text, message.text)
            carrier = max(first, message, key=lambda one: len(one.text.strip()))
            self.floating |= {index: lines} if self._floats(lines, carrier) else {}
        return index in self.trims or index in self.datelines or index in self.floating

    def _is_the_turn(self, slot: Slot, message: Message) -> bool:
        versions = (version for version in (slot.client, slot.model) if version)
        same = any(same_turn(version, message, self.tools) for version in versions)
        return same and slot.client is not None and slot.client.media == message.media

    def _is_cleared(self, first: Message, message: Message) -> bool:
        if first.media and not message.media and lost_its_pictures(first.text, message.text):
            return True
        is_a_result = first.role == "tool" and message.media in (first.media, ())
        return is_a_result and is_cleared(first.text, message.text, self._is_repeated)

    def _dateline(self, first: Message, message: Message) -> Dateline | None:
        if first.role != "user" or first.media != message.media:
            return None
        at, newest = next((at, m) for at, m in self.prompt.newest_first() if m.role == "user")
        old, new, latest = (split(m, self.marks.volatile).words for m in (first, message, newest))
        return (
            changed_dateline(old, new) if at == self.position else lost_dateline(old, new, latest)
        )

    def _is_repeated(self, result: str) -> bool:
        same = (m for m in self.prompt.messages if m.role == "tool" and m.text == result)
        return len([*islice(same, 2)]) == 2

    def _slide(self, index: int) -> bool:
        """Find the slot at which the client's window now begins. Only the oldest turns can go."""
        slots, messages = self.parent.slots, self.prompt.messages
        if self.position > self.anchor or any(slot.role == "assistant" for slot in slots[:index]):
            return False
        turn = next(m for m in messages[self.position :] if m.role == "assistant")
        later = (at for at in range(index, len(slots)) if slots[at].role == "assistant")
        end = next((at for at in later if self._is_the_turn(slots[at], turn)), len(slots))
        reply, opening = self.parent.reply.message, messages[self.position]
        if end == len(slots) and not (reply and same_turn(reply, turn, self.tools)):
            return False
        if opening is not turn:
            earlier = ((at, slots[at].client) for at in range(end - 1, index, -1))
            end = next((at for at, m in earlier if m and self._opens(m, opening)), index)
        if not any(slot.role == "assistant" for slot in slots[index:end]):
            return False
        self.trims[index], self.dropped = "window", range(index, end)
        return True

    def _opens(self, first: Message, message: Message) -> bool:
        same_kind = (first.role, first.call_id) == (message.role, message.call_id)
        return same_kind and bool(
            same_words(first, message, self.marks.volatile)
            or self._is_cleared(first, message)
            or self._dateline(first, message)
        )
