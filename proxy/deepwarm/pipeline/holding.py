"""Decides how many of the parent's slots are kept, and writes the note on what has moved on.

Features claim differences, and the first one that none claims is the break. Releasing a slot drops
the notes after it, so an earlier change may need a new one. That repeats until it is stable.

For example, slot 0 is the system prompt, whose date is held, and slot 6 is the note that gave the
new date. Now a person edits slot 3. Nothing claims that, so three slots are kept, and the note goes
with the rest. The date then differs from what the model knows, so it is told in a new note.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain

from deepwarm.context.facts import outline
from deepwarm.context.notes import has_the_tag, note
from deepwarm.history.comparison import Differences
from deepwarm.history.difference import WITHDRAWING, Difference
from deepwarm.history.match import Match
from deepwarm.history.proof import is_own_context, own_notes_end
from deepwarm.history.step import EXTRA, Memory, Slot
from deepwarm.pipeline.draft import Draft, Held, Holds
from deepwarm.pipeline.feature import Claim, Feature
from deepwarm.prompt import Message, Prompt
from deepwarm.settings import Rewrites
from deepwarm.text.tokens import estimate
from deepwarm.tools.calls import pair_calls

# These are keys of a note's memory: whether it counts toward the cap, and which feature held each
# slot that it tells of.
_CAPPED, _TOLD_BY = "capped", "told_by"
_Claims = dict[str, list[Claim]]  # By feature.


def hold(
    draft: Draft, features: Sequence[Feature], settings: Rewrites, has_the_same_rules: bool
) -> Holds:
    """Without the same rules, the parent's holds were made by another release or other settings."""
    match, differences = draft.request.match, draft.request.differences
    assert match and differences
    kept = len(match.current)
    found = _within(draft, kept)
    claims, unclaimed = _claim(draft, features, found, kept)
    breaks = (*unclaimed, *differences.end)
    losses = [difference for difference in breaks if difference.kind in WITHDRAWING]
    unedited = _break_point(draft, features, losses, kept)
    limit = unedited if draft.is_a_retry else min(unedited, own_notes_end(match, found))
    because = ""
    if not has_the_same_rules:
        unfit = _held_by_other_rules(draft, features, differences)
        if unfit and min(unfit) < limit:
            # The reasoning after a released slot may quote the text that was held, so it goes too.
            limit, unedited, because = min(unfit), min(unfit), "rules-changed"
    while True:
        limit = _whole_batches(match, draft.client, limit)
        if limit < max(draft.client.lead, match.parent.slots[0].needs if limit else 0):
            limit = 0  # The system prompt is rewritten as a whole, or not at all.
        if limit < kept:
            kept = limit
            claims, unclaimed = _claim(draft, features, _within(draft, kept), kept)
        held = sorted(chain(*claims.values()), key=lambda claim: claim.difference.slot)
        limits = [_break_point(draft, features, unclaimed, kept)] if unclaimed else []
        if not limits and (limits := _perhaps_anothers(draft, held, unedited)):
            because = "other-branch"
        if not limits and (limits := _beside_a_false_note(draft, held, has_the_same_rules)):
            because = "note-tag"
        if not limits and (limits := _room_for_the_note(match, kept, held, settings)):
            because = "hold-released"
        if not limits:
            break
        limit = max(min(limits), 0)
    acting = tuple(name for name, made in claims.items() if any(not c.silent for c in made))
    tools = next((claim.tools for claim in held if claim.tools is not None), None)
    still_held = tuple(
        Held(name, claim.difference, (*claim.news, *(m.text for m in claim.messages if m.text)))
        for name, made in claims.items()
        for claim in made
    )
    # Withdrawn text whose hold was released is now a break, so no reasoning is restored past it.
    unedited = min([unedited, *(d.slot for d in found if d.kind in WITHDRAWING and d.slot >= kept)])
    loading = [claim for claim in held if any(not message.text for message in claim.messages)]
    return Holds(
        kept=kept,
        unedited=unedited,
        note=_note([claim for claim in held if claim not in loading], still_held),
        features=acting,
        unclaimed=breaks,
        found=tuple(found),
        claims=still_held,
        tools=tools,
        closing=_note(loading, still_held),
        released_because=because or ("" if has_the_same_rules else "rules-changed"),
    )


def in_force(draft: Draft) -> list[Held]:
    """This request's holds, and earlier holds that go on without needing a new note."""
    match, holds = draft.request.match, draft.holds
    if match is None:
        return []
    slots, told_by = match.parent.slots, dict[int, str]()
    for earlier in (slots[at] for at in match.absent if at < holds.kept):
        names = earlier.memory.get(_TOLD_BY, {})
        told_by |= {at: names.get(str(at), "note") for at in earlier.told or () if at >= 0}
    claimed = {claim.difference.slot for claim in holds.claims}
    settled = (
        Held(feature, Difference("context", at, slots[at].client, match.current[at]), ())
        for at, feature in told_by.items()
        if at not in claimed and at < holds.kept and slots[at].client != match.current[at]
    )
    return [*settled, *holds.claims]


def _within(draft: Draft, kept: int) -> list[Difference]:
    request, offers = draft.request, draft.state.offers
    assert request.differences
    other_offers = [Difference("offers")] if kept and request.inherited.offers != offers else []
    return other_offers + request.differences.within(kept, offers)


def _claim(
    draft: Draft, features: Sequence[Feature], differences: list[Difference], kept: int
) -> tuple[_Claims, list[Difference]]:
    claims: _Claims = {}
    draft.holds = draft.holds._replace(kept=kept)
    barred = [d for d in differences if d.tools and not draft.request.holds_tools]
    differences = [difference for difference in differences if difference not in barred]
    for feature in features:
        if differences and (made := list(feature.hold(draft, differences))):
            claims[feature.name], taken = made, {claim.difference for claim in made}
            differences = [difference for difference in differences if difference not in taken]
    return claims, barred + differences


def _break_point(
    draft: Draft, features: Sequence[Feature], unclaimed: Sequence[Difference], kept: int
) -> int:
    """How many slots can be kept in spite of these differences.

    That is mostly the first one's slot. But if a note has added a line, and the client now removes
    that line, the slot itself is still right. The break is then at that note.
    """
    match = draft.request.match
    assert match
    slots = match.parent.slots
    for slot in sorted({difference.slot for difference in unclaimed}):
        notes = [at for at in match.absent if at < kept and slot in (slots[at].told or ())]

        def breaks_before(note: int, slot: int = slot) -> bool:
            _, left = _claim(draft.copy(), features, _within(draft, note), note)
            return any(difference.slot == slot for difference in left)

        # To go back too far breaks as well, where a value has ticked since. So the search starts
        # at the newest note, and takes ever longer strides.
        strides = (2**n for n in range(len(notes).bit_length() + 1) if notes)
        places = dict.fromkeys(max(len(notes) - stride, 0) for stride in strides)
        if (good := next((at for at in places if not breaks_before(notes[at])), None)) is None:
            return min(slot, kept)
        kept = notes[bisect_left(notes, True, good + 1, key=breaks_before) - 1]
    return kept


def _perhaps_anothers(draft: Draft, held: list[Claim], unedited: int) -> list[int]:
    """The slots to release because their context may have come from another person."""
    match = draft.request.match
    assert match
    context = (claim.difference for claim in held if claim.difference.kind != "turn")
    slots = [one.slot for one in context if not is_own_context(match, draft.client, one, unedited)]
    return slots if slots and not draft.is_a_retry else []


def _held_by_other_rules(
    draft: Draft, features: Sequence[Feature], differences: Differences
) -> list[int]:
    """The slots that another release or other settings have held, and that today's would not."""
    match = differences.match
    _, unfit = _claim(draft, features, list(differences.already_told()), len(match.current))
    slots = [difference.slot for difference in unfit if difference.slot < len(match.current)]
    for slot in match.parent.slots[: draft.client.lead] if match.parent.slots[0].needs else ():
        if slot.client:  # A pointer may stand only for facts and marked text, and only with tools.
            rules = outline("\n".join(match.marks.volatile.unmarked_lines(slot.client.text))).rules
            parts = (part for rule in rules for part in rule.split("…"))
            if not (draft.client.tools and all(part in slot.upstream[0].text for part in parts)):
                slots.append(0)
    return slots


def _beside_a_false_note(draft: Draft, held: list[Claim], has_the_same_rules: bool) -> list[int]:
    """The slots to release because the client's own text could pass for one of their notes."""
    match, kept = draft.request.match, draft.holds.kept
    assert match
    slots = match.parent.slots
    notes = (slots[at] for at in match.absent if at < kept and not slots[at].client)
    told = [index for slot in notes if slot.upstream[0].text for index in slot.told or ()]
    told += [0] if kept and slots[0].needs else []
    clean = match.parent.client if told and has_the_same_rules else None
    told += [c.difference.slot for c in held if c.news or any(m.text for m in c.messages)]
    return told if told and has_the_tag(draft.client, clean) else []


def _room_for_the_note(match: Match, kept: int, held: list[Claim], settings: Rewrites) -> list[int]:
    """The slot to release, if the notes would pass their cap. The latest one costs least."""
    news = [text for claim in held for text in claim.news]
    slots = (match.parent.slots[at] for at in match.absent if at < kept)
    notes = [slot for slot in slots if slot.told and slot.memory.get(_CAPPED, True)]
    texts = [slot.upstream[0].text for slot in notes] + news
    if not news or estimate("".join(texts)) <= settings.hold_max_note_tokens:
        return []
    with_news = [claim.difference.slot for claim in held if claim.news]
    return [max(with_news + [index for slot in notes for index in slot.told or ()])]


def _note(held: list[Claim], claims: Sequence[Held]) -> Slot | None:
    news = dict.fromkeys(text for claim in held for text in claim.news)
    messages = [note(news)] if news else []
    messages += [message for claim in held for message in claim.messages]
    told: dict[int, tuple[str, ...]] = {}
    for claim in (claim for claim in held if claim.news or claim.messages):
        subject = EXTRA if claim.difference.is_extra else claim.difference.slot
        told[subject] = (*told.get(subject, ()), *claim.told)
    memory: Memory = {} if news else {_CAPPED: False}
    memory |= {name: value for claim in held if claim.news for name, value in claim.memory.items()}
    memory[_TOLD_BY] = {
        str(c.difference.slot): c.feature for c in claims if c.difference.slot in told
    }
    return Slot(None, tuple(messages), told=told, memory=memory) if messages else None


def _whole_batches(match: Match, prompt: Prompt, kept: int) -> int:
    """Step back to an assistant's turn, if `kept` would part it from one of its results."""
    slots = match.parent.slots
    released = [slot.client for slot in slots[kept:] if slot.client]
    parted = _unpaired(released) | _unpaired(prompt.messages[match.start_of(kept) :])
    for index in reversed(range(kept)) if parted else ():
        if (turn := slots[index].client) and any(call.id in parted for call in turn.calls):
            return _whole_batches(match, prompt, index)
    return kept


def _unpaired(messages: Sequence[Message]) -> set[str]:
    """The ids of the results whose calls are not among these messages."""
    pairs = pair_calls(messages)
    return {
        m.call_id for index, m in enumerate(messages) if m.role == "tool" and index not in pairs
    }
