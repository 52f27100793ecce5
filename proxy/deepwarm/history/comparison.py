"""How a request differs from its parent step, in the order that the API renders the two.

A message is compared with what the model *knows* of it: its upstream text, and the notes after it.
For example, the system prompt went upstream with Monday's date, and a note has since told Tuesday.
A request with Tuesday then has no difference. If it rewinds to before that note, it has one again.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter

from deepwarm.context.changes import Changes
from deepwarm.context.drift import Drift, drift
from deepwarm.context.fact_changes import has_only_ticked
from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import Outline, outline
from deepwarm.context.floating import without
from deepwarm.context.redactions import loses_a_labelled_credential, loses_a_stated_credential
from deepwarm.context.wrappers import is_the_agents_own, same_frames, split
from deepwarm.history.difference import Difference
from deepwarm.history.extra_texts import extra_texts
from deepwarm.history.match import Match
from deepwarm.history.step import TOOLS, Offer
from deepwarm.prompt import INSTRUCTING, Message, Prompt, Tool
from deepwarm.providers.models import Model
from deepwarm.tools.toolsets import (
    functions,
    may_lose_a_credential,
    same_tools,
    tool_change,
    toolset,
)

_NEWEST = 3  # A block that has moved is looked for in this many messages with context.
_NEWEST_RESULTS = 8  # A tool result counts as one of them only among this many last messages.
_Told = dict[int, tuple[str, ...]]


@dataclass
class Differences:
    """One request's differences. Each is worked out once, however often it is asked for."""

    match: Match
    prompt: Prompt
    model: Model
    at: float  # This is when the request came.
    changes: Changes = field(default_factory=Changes)
    _found: dict[object, Difference | None] = field(default_factory=dict, init=False)

    def within(self, kept: int, offers: dict[str, Offer]) -> list[Difference]:
        """The differences that have to be held, for the parent's first `kept` slots to be kept."""
        if not kept:
            return []
        slots = self.match.parent.slots
        notes = [told for at in self.match.absent if at < kept and (told := slots[at].told)]
        extra = extra_texts(self.match, self.prompt, self.model, kept)
        found = chain(self._messages(kept, notes, offers), extra)
        return [*self._setup(notes), *sorted(found, key=attrgetter("slot"))]

    @cached_property
    def end(self) -> list[Difference]:
        """The edit at which the two histories part, if the request is not just a rewind."""
        match, slot = self.match, len(self.match.current)
        if match.unedited:
            return []
        old = match.parent.slots[slot].client if slot < len(match.parent.slots) else None
        new, *following = self.prompt.messages[match.start_of(slot) :][:2] or [None]
        is_inserted = old in following
        return [Difference("history", slot, None if is_inserted else old, new)]

    def already_told(self) -> Iterator[Difference]:
        """The differences that the parent's notes have told of, each as it was at its time."""
        slots, known = self.match.parent.slots, dict[int, tuple[str, ...]]()
        for note in (slots[at].told or {} for at in self.match.absent):
            for index, blocks in note.items():
                if index >= 0 and (old := slots[index].client):
                    before = known.get(index) or self._blocks(old)
                    found = drift(
                        before, blocks, list, self.match.marks.volatile, self._name(index), 0
                    )
                    known[index] = blocks
                    yield Difference("edit", index, old, old, before, found)

    def _setup(self, notes: list[_Told]) -> Iterator[Difference]:
        parent, prompt = self.match.parent, self.prompt
        if parent.model != self.model.name:
            yield Difference("model")
        if len({p.options.rendered.allowing_calls for p in (parent.client, prompt)}) > 1:
            yield Difference("settings")
        was, now = self._tools
        are_the_same = same_tools(was, now)
        if is_barred := not are_the_same and self._tools_may_lose_a_credential:
            yield Difference("edit")
        # Tools that have come back as they were need no hold. They are compared all the same, since
        # a rewind may drop the note that told the model of their return.
        told = [note[TOOLS] for note in notes if TOOLS in note]
        if told or parent.state.held_tools is not None or not are_the_same:
            listed = parent.state.held_tools or toolset(functions(was))
            if change := tool_change(listed, told, now):
                is_barred |= self._loses_marked_text(
                    *([t.definition for t in s] for s in (was, now))
                )
                yield Difference("tools", TOOLS, tools=None if is_barred else change)

    @cached_property
    def _tools(self) -> list[Sequence[Tool]]:
        return [
            self.model.listed(p.callable_tools) for p in (self.match.parent.client, self.prompt)
        ]

    @cached_property
    def _tools_may_lose_a_credential(self) -> bool:
        return may_lose_a_credential(*self._tools)

    def _messages(
        self, kept: int, notes: list[_Told], offers: dict[str, Offer]
    ) -> Iterator[Difference]:
        match, slots = self.match, self.match.parent.slots
        told = {index: blocks for note in notes for index, blocks in note.items()}
        # The model doesn't see a system prompt that an offer replaces.
        unseen = match.parent.client.lead if any(o.system for o in offers.values()) else 0
        if unseen and self._unseen_prompt_loses_a_key():
            yield Difference("edit")
        for index in sorted({*match.changed, *told}):
            if unseen <= index < kept and (old := slots[index].client):
                if (key := (index, told.get(index))) not in self._found:
                    self._found[key] = self._of_a_message(old, *key)
                if difference := self._found[key]:
                    yield difference

    def _of_a_message(
        self, old: Message, index: int, told: tuple[str, ...] | None
    ) -> Difference | None:
        """`told` is the message's blocks after the notes, if any note was about this message."""
        match = self.match
        new, trim = match.current[index], match.trims.get(index)
        if index in match.retracted or (trim and self._trim_loses_marked_text(index)):
            return Difference("edit", index, old, new)
        if trim:
            return Difference(trim, index, old, new)
        if index in match.dropped:
            return None
        if text := match.floating.get(index):  # That text has differences of its own.
            if told is None:
                return None
            old, new = without(text, old), new and without(text, new)
        if old.role == "assistant":
            return Difference("turn", index, old, new)
        if told is None and new and new.text == old.text:
            return None
        known = self._blocks(old) if told is None else told
        known = match.datelines[index].among(known) if index in match.datelines else known
        edit = Difference("edit", index, old, new, known, changes=self.changes)
        if edit.change.is_too_large:
            return edit
        is_a_prompt = old.role in INSTRUCTING and len(known) == 1 and not match.marks.never_held
        if is_a_prompt and new and has_only_ticked(outline(known[0]), new.text):
            return replace(edit, kind="context", drift=Drift({TIME}, told=list(known)))
        found = self._drift(index, old, new, known)
        if told is not None and found == Drift(told=list(known)):
            return None  # The notes have said all that there is to say.
        return replace(
            edit, kind="context" if found and not found.withdrawals else "edit", drift=found
        )

    def _unseen_prompt_loses_a_key(self) -> bool:
        """An offer hides the system prompt now, but earlier reasoning may quote a key from it."""
        prompts = self.match.parent.client, self.prompt
        was, now = ("\n".join(m.text for m in p.messages[: p.lead]) for p in prompts)
        if was == now:
            return False
        change = self.changes[was, now, True]
        return (
            change.is_too_large
            or loses_a_labelled_credential(was, now)
            or loses_a_stated_credential(*("\n".join(side.rules) for side in change.outlines))
        )

    def _trim_loses_marked_text(self, index: int) -> bool:
        match = self.match
        places = match.dropped if match.trims[index] == "window" else (index,)
        old = (match.parent.slots[at].client for at in places)
        new = (match.current[at] for at in places)
        return self._loses_marked_text((m.text for m in old if m), (m.text for m in new if m))

    def _loses_marked_text(self, old: Iterable[str], new: Iterable[str]) -> bool:
        """Whether any text that the settings say is never to be held has changed or gone."""
        if not (marked := self.match.marks.never_held):
            return False
        was, now = ({found for text in side for found in marked.texts(text)} for side in (old, new))
        return not was <= now

    def _drift(
        self, index: int, old: Message, new: Message | None, known: tuple[str, ...]
    ) -> Drift | None:
        volatile, never_held = self.match.marks
        if never_held.texts(old.text) != never_held.texts(new.text if new else ""):
            return None
        dateline = self.match.datelines.get(index)
        if dateline and dateline.is_only_another_date and len(self.match.datelines) == 1:
            return None  # Nothing shows yet that an agent writes this line.
        if dateline and new:  # A wrapper's place is counted in words, without the dateline's.
            old = old.but(text=old.text.replace(dateline.was, "", 1))
            new = new if dateline.has_moved else new.but(text=new.text.replace(dateline.now, "", 1))
        if new and not same_frames(old, new, volatile):
            return None
        current = self._blocks(new) if new else ()
        current += (dateline.now,) if dateline and not dateline.has_moved else ()

        def newer() -> list[Outline]:
            moved = [outline(dateline.now)] if dateline and dateline.has_moved else []
            return moved + self._blocks_after(index)

        # A bare `Date:` among a person's words is theirs, however it moves.
        elapsed = None if dateline else max(self.at - self.match.latest.at, 0)
        found = drift(known, current, newer, volatile, self._name(index), elapsed, self.changes)
        if found is None:
            return None
        if old.role in INSTRUCTING:
            # On some models the latest instruction replaces the others, so none may linger.
            return found if len(found.told) == 1 else None
        if old.role == "tool":
            # What a tool returned never becomes a note, which has the authority of the user.
            return None if found.news else found
        is_the_agents = all(
            one.is_volatile or is_the_agents_own(one.block, old) for one in found.withdrawals
        )
        return found if is_the_agents or found.lost_share < 1 else None

    def _name(self, index: int) -> str:
        is_a_prompt = self.match.parent.slots[index].role in INSTRUCTING
        return "system prompt" if index < self.prompt.lead and is_a_prompt else "context"

    def _blocks(self, message: Message) -> tuple[str, ...]:
        return split(message, self.match.marks.volatile).blocks

    def _blocks_after(self, slot: int) -> list[Outline]:
        after = self.match.start_of(slot + 1)
        return [block for index, block in self._newest_blocks if index >= after]

    @cached_property
    def _newest_blocks(self) -> list[tuple[int, Outline]]:
        """The blocks of the newest messages that have any, each with its message's index."""
        recent, lead = len(self.prompt.messages) - _NEWEST_RESULTS, self.prompt.lead
        candidates = (
            (index, self._blocks(message))
            for index, message in self.prompt.newest_first()
            if message.role != "assistant" and index >= (recent if message.role == "tool" else 0)
        )
        newest = islice(((at, found) for at, found in candidates if found and at >= lead), _NEWEST)
        return [(index, outline(block)) for index, blocks in newest for block in blocks]
