"""The differences of text that has no slot: a system prompt that comes late, and floating text.

Such a text can't be put among the kept slots, so a note quotes it and says where it stands. The
copies of a floating text that went upstream earlier stay where they were.
"""

from collections.abc import Iterator
from typing import NamedTuple

from deepwarm.context.drift import Drift
from deepwarm.context.floating import SHORT_TOKENS, form
from deepwarm.context.notes import added_prompt, floated, last_copy
from deepwarm.context.wrappers import is_all_context
from deepwarm.history.difference import Difference, Kind
from deepwarm.history.match import Match
from deepwarm.history.step import EXTRA
from deepwarm.prompt import Message, Prompt
from deepwarm.providers.models import Model
from deepwarm.text.tokens import estimate

_LAST = "last"


class _Move(NamedTuple):
    """A text has left a slot, or has arrived in or after one."""

    slot: int
    old: Message | None
    new: Message | None
    text: str
    place: str = ""  # A note keeps this with the text. It is a slot's number, or `_LAST`.
    news: str = ""


def extra_texts(match: Match, prompt: Prompt, model: Model, kept: int) -> Iterator[Difference]:
    slots = match.parent.slots
    entries = [
        (at, entry.partition(" "))
        for at in match.absent
        for entry in ((slots[at].told or {}).get(EXTRA, ()) if at < kept else ())
    ]
    if not (entries or match.floating or match.extra):
        return
    notes = [(at, place, text) for at, (place, _, text) in entries]
    yield from _no_longer_true([(at, text) for at, _, text in notes], match, prompt)
    told = {text: place for _, place, text in notes}  # The latest note on each text counts.
    sent = {text for at, text in match.floating.items() if at < kept}
    for slot, old, new, text, place, news in _moves(match, prompt, kept):
        whole, is_whole = old or new, not (old and new)
        assert whole
        if is_whole and whole.role == "system" and model.hoists_system and text in sent:
            # The model would have read this message at the top, wherever the client has it.
            yield Difference("context", slot, old, new, drift=Drift(), is_extra=True)
            continue
        is_a_reminder = is_whole and is_all_context(whole) and estimate(text) <= SHORT_TOKENS
        # Where a reminder's copies stand means nothing, unless a note has given it a place.
        is_known = told.get(text, _LAST if is_a_reminder else "") == place
        drift = Drift(news=[news] if news and not is_known else [], told=[f"{place} {text}"])
        if is_whole and new and text not in sent:
            drift.touches_rules = bool(drift.news)
        else:
            drift.kinds, drift.moved = {"reminder"}, [text] if place in ("", _LAST) else []
            drift.floating = "" if is_a_reminder else text
        is_barred = match.marks.never_held.spans(text) or (
            place and not (news and (place == _LAST or whole.role != "tool"))
        )
        kind: Kind = "edit" if drift.floating or is_barred else "context"
        yield Difference(kind, slot, old, new, drift=None if is_barred else drift, is_extra=True)


def _no_longer_true(
    notes: list[tuple[int, str]], match: Match, prompt: Prompt
) -> Iterator[Difference]:
    """The notes whose text is gone, or is no longer the next part of the system prompt."""
    extra = [message for messages in match.extra.values() for message in messages]
    present = {*(message.text.strip() for message in extra), *match.floating.values()}
    added = [m.text.strip() for m in extra if m in prompt.messages[: prompt.lead]]
    in_order = iter(added)
    for at, text in notes:
        if text not in present or (text in added and text != next(in_order, "")):
            now = prompt.messages[prompt.lead - 1] if 0 in match.extra and prompt.lead else None
            yield Difference("edit", at, Message("system", text), now, is_extra=True)


def _moves(match: Match, prompt: Prompt, kept: int) -> list[_Move]:
    moves = []
    for at, text in match.floating.items():
        if at < kept:
            old, new = match.parent.slots[at].client, match.current[at]
            has_arrived = new and form(text, new)
            told = (str(at), floated(text, new, True)) if new and has_arrived else ()
            moves.append(_Move(at, old, new, text, *told))
    for at, messages in match.extra.items():
        for message in messages if at < kept else ():
            text, is_first = message.text.strip(), message in prompt.messages[: prompt.lead]
            before = next(filter(None, reversed(match.current[: at + 1])), message)
            news = added_prompt(text) if is_first else floated(text, before, False)
            moves.append(_Move(at, None, message, text, str(at), news))
    # Any other text now stands in a message that goes upstream with it. The last slot that it has
    # left says so. If it has gone back to before that slot, no note is enough.
    arrived = {move.text for move in moves if move.place}
    for text, index in {m.text: i for i, m in enumerate(moves) if m.text not in arrived}.items():
        left = moves[index]
        its_form = left.old and form(text, left.old)
        is_back = any(m and form(text, m) == its_form for m in match.current[: left.slot])
        moves[index] = left._replace(place=_LAST, news="" if is_back else last_copy(text))
    return moves
