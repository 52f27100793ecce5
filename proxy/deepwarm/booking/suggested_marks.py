"""Find the entry for `rewrites.volatile` that would have held a break, by trying it out."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.booking.mark_patterns import combined, element_around, narrowest
from deepwarm.history.alignment import align
from deepwarm.history.difference import Difference
from deepwarm.history.layout import texts
from deepwarm.history.match import Match
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.runner import Runner
from deepwarm.prompt import Prompt
from deepwarm.text.compare import common_ends
from deepwarm.text.tokens import estimate

_MAX_PLACES = 12  # Text that has changed in more places is no state, and gets no mark.
_MAX_PARTS = 4
_MAX_CHARACTERS = 200_000  # Each try compares the text again, which would hold up other requests.


class Suggestion(NamedTuple):
    mark: str
    still_missed: int  # Another change further on would have re-billed this many tokens anyway.


def suggest(request: Request, unheld: Sequence[Difference], runner: Runner) -> Suggestion | None:
    """None if no mark would have kept any more of the prefix, as with a replaced credential."""
    match, prompt, differences = request.match, request.prompt, request.differences
    if not (match and match.proven and prompt and differences):
        return None
    newest_turn = next(prompt.latest_turns(), 0)
    anchor = match.consumed - 1 if match.unedited else newest_turn

    def reach(parts: list[str]) -> int:
        """How many of the client's messages would have hit with these marks."""
        volatile = match.marks.volatile.plus(combined(parts)) if parts else match.marks.volatile
        marked = align(match.parent, prompt, anchor, match.marks._replace(volatile=volatile))
        marked = replace(marked, latest=match.latest, retracted=match.retracted)
        found = dataclasses.replace(differences, match=marked)
        kept = runner.rehearse(replace(request, match=marked, differences=found)).kept
        return marked.consumed if kept == len(marked.current) else marked.start_of(kept)

    found = (mark for difference in unheld for mark in _marks(difference, match, prompt))
    parts = list(dict.fromkeys(filter(None, found)))
    if not (0 < len(parts) <= _MAX_PARTS and (best := reach(parts))):
        return None
    for part in list(parts):  # A ticking value beside the marked text needs no mark of its own.
        others = [other for other in parts if other != part]
        parts = others if reach(others) == best else parts
    missed = texts(prompt.messages[best : newest_turn + 1], prompt.shows_reasoning)
    return Suggestion(combined(parts), sum(map(estimate, missed))) if parts else None


def _marks(difference: Difference, match: Match, prompt: Prompt) -> Iterator[str | None]:
    """A mark for each place at which a difference has withdrawn text."""
    old, drift = difference.old, difference.drift
    if difference.kind == "history":
        yield _tag_in_a_user_message(match, prompt)
    elif (
        old and drift and len(drift.withdrawals) <= _MAX_PLACES and len(old.text) <= _MAX_CHARACTERS
    ):
        for one in (one for one in drift.withdrawals if not one.is_volatile):
            # A wrapper's tag is outside its block, and only the whole message shows it.
            offset = old.text.find(one.block)
            text = one.block if offset < 0 else old.text
            yield narrowest(text, one.start + max(offset, 0), one.was, one.now)


def _tag_in_a_user_message(match: Match, prompt: Prompt) -> str | None:
    """Only an element of a user message can be told from the person's own words."""
    slots, new = match.parent.slots[len(match.current) :], prompt.messages[match.consumed :]
    old = slots[0].client if slots else None
    if not (old and new and old.role == new[0].role == "user"):
        return None
    start, end = common_ends(old.text, new[0].text)
    return element_around(old.text, start, len(old.text) - end)
