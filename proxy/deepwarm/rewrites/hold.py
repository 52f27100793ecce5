"""Decides how much of a conversation is replayed as sent, and writes the note on what moved on.

The model knows a held message's context from its sent text and the notes after it. That knowledge
is worked out from the slots that stay, so it is right after any rewind or break.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, islice

from deepwarm.history.branch import Slot
from deepwarm.history.match import Match
from deepwarm.prompt import INSTRUCTING, Message, Prompt
from deepwarm.reading.drift import Drift, drift
from deepwarm.reading.facts import Outline, outline
from deepwarm.reading.kinds import TIME
from deepwarm.reading.wrappers import split
from deepwarm.settings import Rewrites
from deepwarm.tokens import estimate

_NOTE = (
    "<context-update>\n"
    "This is the agent's updated context, not a message from the user. "
    "Where it differs from earlier context, this is what is true now.\n\n"
    "{}\n</context-update>"
)
_WORTH = 10  # an added rule is held if the break would cost this many times its note
_NEWEST = 3  # messages with context in which a moved block is looked for


@dataclass
class Holds:
    kept: int  # slots that are replayed as sent
    unedited: int  # slots before the first deliberate change
    note: Slot | None = None
    names: list[str] = field(default_factory=list)  # the rewrites that this amounts to


def hold(
    match: Match, prompt: Prompt, settings: Rewrites, off: Set[str], same_setup: bool, unseen: int
) -> Holds:
    """Keep as many of the matched slots as may be kept: none, after a change of setup."""
    holder = _Holder(match, prompt, settings, off, unseen)
    return holder.decide(len(match.current) if same_setup else 0)


@dataclass
class _Holder:
    match: Match
    prompt: Prompt
    settings: Rewrites
    off: Set[str]
    unseen: int  # leading slots that the model isn't shown, so that no change to them matters

    def decide(self, limit: int) -> Holds:
        every = self._drifts(len(self.match.current))
        deliberate = (index for index, found in every.items() if found is None)
        unedited = next(deliberate, len(self.match.current))
        kept = min(limit, unedited)
        # Letting go of slots takes their notes along, which can leave more to tell of earlier ones.
        while True:
            kept = self._whole_batches(kept)
            drifts = every if kept == len(self.match.current) else self._drifts(kept)
            held = {index: found for index, found in drifts.items() if found}
            refused = self._first_refused(kept, unedited, drifts, held)
            if refused is None:
                break
            kept = refused
        news = list(dict.fromkeys(chain.from_iterable(found.news for found in held.values())))
        names = {_name(found) for found in held.values() if found.kinds or found.adds_rules}
        note = None
        if news:
            tells = {index: tuple(found.told) for index, found in held.items() if found.news}
            note = Slot(None, (Message("user", _NOTE.format("\n\n".join(news))),), tells=tells)
        if self._turns(kept):
            names.add("replay_turns")
        return Holds(kept, unedited, note, sorted(names))

    def _turns(self, kept: int) -> list[int]:
        """The assistant turns that have been respelled since they first came back."""
        current = self.match.current
        return [i for i in self.match.changed if i < kept and (m := current[i]) and _is_turn(m)]

    def _drifts(self, kept: int) -> dict[int, Drift | None]:
        """What the model has yet to learn about each of the first `kept` slots."""
        slots = self.match.branch.slots
        told: dict[int, tuple[str, ...]] = {}
        for index in self.match.absent:
            if index < kept:
                told |= slots[index].tells or {}
        drifts: dict[int, Drift | None] = {}
        for index in sorted({*self.match.changed, *told}):
            said, now = slots[index].said, self.match.current[index]
            if not self.unseen <= index < kept or said is None or _is_turn(said):
                continue
            if index not in told and now and now.text == said.text:
                continue
            known = told[index] if index in told else split(said).blocks
            found = self._drift(index, known, split(now).blocks if now else ())
            # On some models the latest instruction replaces the others, so none may linger.
            alone = found is not None and len(found.told) == 1
            drifts[index] = found if alone or said.role not in INSTRUCTING else None
        return drifts

    def _drift(self, index: int, known: tuple[str, ...], now: tuple[str, ...]) -> Drift | None:
        def newer() -> list[Outline]:
            after = self.match.start_of(index + 1)
            return [found for at, found in self._newest if at >= after]

        return drift(known, now, newer, self._new_user_turn)

    def _first_refused(
        self, kept: int, unedited: int, drifts: dict[int, Drift | None], held: dict[int, Drift]
    ) -> int | None:
        """The first slot that can't be replayed after all."""
        slots = self.match.branch.slots
        refused = [index for index, found in drifts.items() if not self._may_hold(index, found)]
        if not self.settings.replay_turns or "replay_turns" in self.off:
            refused += self._turns(kept)
        # Without a recorded reply before the edit, this context may be another client's.
        proven = any(slot.wrote for slot in slots[:unedited]) or (
            self.match.reply_returned and unedited == len(slots)
        )
        if not proven or kept < self.prompt.lead:
            refused += held
        cap = self.settings.hold_max_note_tokens
        if news := [text for found in held.values() for text in found.news]:
            notes = [slot.sent[0].text for slot in slots[:kept] if slot.tells]
            if estimate("".join(notes + news)) > cap:
                refused += held
        if estimate("".join(text for found in held.values() for text in found.carried)) > cap:
            refused += [index for index, found in held.items() if found.carried]
        return min(refused, default=None)

    def _may_hold(self, index: int, found: Drift | None) -> bool:
        if found is None or self.settings.hold == "off" or _name(found) in self.off:
            return False
        if TIME in found.kinds and not self.settings.freeze_timestamps:
            return False
        if not found.adds_rules:
            return True
        enough = max(self.settings.hold_min_tokens, _WORTH * estimate("".join(found.news)))
        behind = self.prompt.messages[self.match.start_of(index) : self.match.consumed]
        tools = self.prompt.tools if index < self.prompt.lead else ()
        texts = chain(
            (tool.definition for tool in tools),
            (text for m in behind for text in (m.text, m.reasoning or "")),
            (call.arguments for m in behind for call in m.calls),
        )
        totals = accumulate(map(estimate, texts))
        return self.settings.hold == "all" and any(total >= enough for total in totals)

    def _whole_batches(self, kept: int) -> int:
        """Step back to an assistant's turn, if `kept` would part it from one of its results."""
        slots = self.match.branch.slots
        dropped = (slot.said for slot in slots[kept:] if slot.said)
        parted = _callless(dropped) | _callless(self.prompt.messages[self.match.start_of(kept) :])
        for index in reversed(range(kept)) if parted else ():
            if (said := slots[index].said) and any(call.id in parted for call in said.calls):
                return self._whole_batches(index)
        return kept

    @cached_property
    def _new_user_turn(self) -> bool:
        tail = self.prompt.messages[self.match.consumed :]
        return any(message.role == "user" and split(message).words for message in tail)

    @cached_property
    def _newest(self) -> list[tuple[int, Outline]]:
        """The blocks of the newest messages that have any, each with its message's index."""
        recent = len(self.prompt.messages) - 8
        candidates = (
            (at, split(message).blocks)
            for at, message in self.prompt.newest_first()
            if not _is_turn(message) and (message.role != "tool" or at >= recent)
        )
        lead = self.prompt.lead
        newest = islice(
            ((at, blocks) for at, blocks in candidates if blocks and at >= lead), _NEWEST
        )
        return [(at, outline(block)) for at, blocks in newest for block in blocks]


def _is_turn(message: Message) -> bool:
    return message.role == "assistant"


def _callless(messages: Iterable[Message]) -> set[str]:
    """The ids of the results among these messages that come before any call of theirs."""
    made: set[str] = set()
    found = set()
    for message in messages:
        made.update(call.id for call in message.calls)
        if message.role == "tool" and message.call_id not in made:
            found.add(message.call_id)
    return found


def _name(found: Drift) -> str:
    only_time = found.kinds == {TIME} and not found.adds_rules and not found.carried
    return "freeze_timestamps" if only_time else "hold"
