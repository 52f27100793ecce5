"""Hold a constant line or message that keeps its distance from the end of the history.

A person may also delete a line from one message and type it in the next. So plain text has to show
that it floats: its first move is a break, and it is held from the second. If the agent rewords its
text, the new one takes the old one's place at once, and needs no such proof.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.context.floating import SHORT_TOKENS, form
from deepwarm.features.holds.worth import has_too_many_copies
from deepwarm.pipeline.feature import Claim, Difference, Draft, Feature
from deepwarm.text.compare import digest
from deepwarm.text.tokens import estimate

_MAX_REMEMBERED = 16


class _Floated(Struct, frozen=True):
    texts: tuple[str, ...] = ()  # These are the hashes of the texts that have moved.
    form: str = ""  # The latest text that was held had this form,
    held_at: int = 0  # and its request had this many user messages.


class HoldFloating(Feature):
    name = "hold_floating"
    description = "Held a constant text that the agent keeps near the end of the history."
    switch = "rewrites.hold"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        drifts = {one: one.drift for one in differences if one.drift and one.drift.floating}
        if not drifts or has_too_many_copies(drifts, self.settings.rewrites):
            return
        known = self._floated(draft)
        proven = {one for one, drift in drifts.items() if digest(drift.floating) in known.texts}
        has_just_gone = not proven and _turns(draft) - known.held_at in (1, 2)
        for difference, drift in drifts.items():
            is_alike = _form(difference) == known.form and estimate(drift.floating) <= SHORT_TOKENS
            if difference in proven or (has_just_gone and is_alike):
                yield Claim(difference, drift.news, drift.told)

    def rewrite(self, draft: Draft) -> bool:
        match, found = draft.request.match, draft.holds.found
        if not (match and match.floating):
            return False
        texts = {one.drift.floating: one.slot for one in reversed(found) if one.drift}
        moved = [digest(text) for text, slot in texts.items() if text and _pays(draft, text, slot)]
        if moved and match.reply_returned:  # A fork may be a person's edit, and proves nothing.
            known = self._floated(draft)
            known = replace(
                known, texts=(*dict.fromkeys([*moved, *known.texts]),)[:_MAX_REMEMBERED]
            )
            if held := [one.difference for one in draft.holds.claims if one.feature == self.name]:
                known = replace(known, form=_form(held[0]), held_at=_turns(draft))
            draft.remember(self.name, known)
        return draft.model.hoists_system and _leave_out_second_copies(draft)

    def _floated(self, draft: Draft) -> _Floated:
        return self.recall(draft.request.inherited.memory, _Floated) or _Floated()


def _turns(draft: Draft) -> int:
    return sum(message.role == "user" for message in draft.client.messages)


def _form(move: Difference) -> str:
    text = move.drift.floating if move.drift else ""
    return max(form(text, message) for message in (move.old, move.new) if message)


def _pays(draft: Draft, text: str, slot: int) -> bool:
    """Whether a text is short, or much shorter than the turns that miss when it leaves a slot."""
    match, tokens = draft.request.match, estimate(text)
    assert match
    if tokens <= SHORT_TOKENS:
        return True
    turns = draft.client.messages[match.start_of(slot) : match.consumed]
    sizes = sorted(estimate(turn.text.replace(text, "")) for turn in turns)
    return 2 * tokens <= sum(sizes[:-1])  # One long turn proves nothing.


def _leave_out_second_copies(draft: Draft) -> bool:
    """This model would read a system message once, at the top. A kept slot has it already."""
    held = (claim.difference for claim in draft.holds.claims)
    sent = {one.old.text for one in held if one.is_extra and one.old and one.old.role == "system"}
    tail = [slot.client for slot in draft.tail]
    copies = [at for at, m in enumerate(tail) if m and m.role == "system" and m.text in sent]
    for index in copies:
        draft.send(index, *draft.tail[index].upstream[1:])
    return bool(copies)
