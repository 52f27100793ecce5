"""Decides how many of the parent's slots are kept, and writes the note on what has moved on.

Features claim differences, and the first one that none claims is the break. Releasing a slot drops
the notes after it, so an earlier change may need a new one. That repeats until it is stable.
"""

from collections.abc import Sequence
from itertools import chain

from deepwarm.draft import Draft, Holds
from deepwarm.feature import Claim, Feature
from deepwarm.history.differences import SETUP, Difference, Differences
from deepwarm.history.match import Match
from deepwarm.history.step import Slot
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.calls import pair_calls
from deepwarm.tokens import estimate

_NOTE = (
    "<context-update>\n"
    "This is the agent's updated context, not a message from the user. "
    "Where it differs from earlier context, this is what is true now.\n\n"
    "{}\n</context-update>"
)
_Claims = dict[str, list[Claim]]  # By feature.


def hold(draft: Draft, match: Match, features: Sequence[Feature], max_note_tokens: int) -> Holds:
    differences = Differences(match, draft.client, draft.model, draft.state.offers)
    kept = len(match.current)
    claims, unclaimed = _claim(draft, features, differences.within(kept))
    breaks = (*unclaimed, *differences.end())
    unedited = min((d.slot for d in breaks if d.kind in ("edit", "history")), default=kept)
    limit = 0 if any(d.kind in SETUP for d in breaks) else unedited
    while True:
        if (limit := _whole_batches(match, draft.client, limit)) < kept:
            kept = limit
            claims, unclaimed = _claim(draft, features, differences.within(kept))
        held = sorted(chain(*claims.values()), key=lambda claim: claim.difference.slot)
        limits = [difference.slot for difference in unclaimed]
        if not _may_hold_context(match, draft.client, kept, unedited):
            limits += [claim.difference.slot for claim in held if claim.difference.kind != "turn"]
        if not limits:
            limits = _room_for_the_note(match, kept, held, max_note_tokens)
        if not limits:
            break
        limit = min(limits)
    acting = tuple(name for name, made in claims.items() if any(not c.silent for c in made))
    return Holds(kept, unedited, _note(held), acting, breaks)


def _claim(
    draft: Draft, features: Sequence[Feature], differences: list[Difference]
) -> tuple[_Claims, list[Difference]]:
    claims: _Claims = {}
    for feature in features:
        if differences and (made := list(feature.hold(draft, differences))):
            claims[feature.name], taken = made, {claim.difference for claim in made}
            differences = [difference for difference in differences if difference not in taken]
    return claims, differences


def _may_hold_context(match: Match, prompt: Prompt, kept: int, unedited: int) -> bool:
    slots = match.parent.slots
    # Without a recorded reply before the first edit, the context may be another client's.
    reply_is_next = match.reply_returned and unedited == len(slots)
    return kept >= prompt.lead and (reply_is_next or any(slot.model for slot in slots[:unedited]))


def _room_for_the_note(match: Match, kept: int, held: list[Claim], max_tokens: int) -> list[int]:
    """The slot to release, if the notes would pass their cap. The latest one costs least."""
    news = [text for claim in held for text in claim.news]
    notes = [note for at in match.absent if at < kept and (note := match.parent.slots[at]).told]
    if not news or estimate("".join([n.upstream[0].text for n in notes] + news)) <= max_tokens:
        return []
    with_news = [claim.difference.slot for claim in held if claim.news]
    return [max(with_news + [slot for note in notes for slot in note.told or ()])]


def _note(held: list[Claim]) -> Slot | None:
    if not (news := dict.fromkeys(text for claim in held for text in claim.news)):
        return None
    told = {claim.difference.slot: tuple(claim.told) for claim in held if claim.news}
    return Slot(None, (Message("user", _NOTE.format("\n\n".join(news))),), told=told)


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
