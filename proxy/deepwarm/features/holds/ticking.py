"""Hold what is withdrawn again and again: a *ticking* value, and text that is marked `volatile`.

No shape tells a step counter from a refund limit, so a value has to show that it ticks. With
`Step 1`, `Step 2`, `Step 3` and `Step 4` in successive requests, the first two changes are breaks.
They come early, while a break is cheap. The third is held, and so is the rest of the run.
A value that goes back and forth, as a limit may with the agent's mode, doesn't tick.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.context.drift import Drift
from deepwarm.context.wrappers import words
from deepwarm.features.holds.worth import may_hold_rules
from deepwarm.pipeline.feature import Claim, Difference, Draft, Feature
from deepwarm.text.compare import digest

_HELD_FROM = 3
_MAX_VALUES = 32


class _Value(Struct, frozen=True, array_like=True):
    """What a conversation remembers of a value that has changed."""

    reading: str  # This is a hash of its latest line.
    changes: int  # It has had this many in a row.
    requests_ago: int = 0
    turns_ago: int = 0
    before: str = ""  # This is the reading that it had before the latest.


class HoldState(Feature):
    name = "hold_state"
    description = "Held a ticking value, or text that is marked as volatile."
    switch = "rewrites.hold"
    positions = ("all", "eager")

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            if not ((drift := difference.drift) and drift.withdrawals):
                continue
            values = self._values(draft, [drift])
            ticking = {key for key, value in values.items() if value.changes >= _HELD_FROM}
            is_state = all(w.is_volatile or w.value_key in ticking for w in drift.withdrawals)
            # A break on a question may be cheap, but there is one in every turn, and they add up.
            is_marked = all(one.is_volatile for one in drift.withdrawals)
            is_on_a_question = is_marked and difference.old and difference.old.role == "user"
            if is_on_a_question or (
                is_state and may_hold_rules(draft, difference, self.settings.rewrites)
            ):
                yield Claim(difference, drift.news, drift.told)

    def rewrite(self, draft: Draft) -> bool:
        drifts = (difference.drift for difference in draft.holds.found if difference.drift)
        values = self._values(draft, drifts)
        if values or self.name in draft.state.memory:
            draft.remember(self.name, dict(islice(values.items(), _MAX_VALUES)))
        return False

    def _values(self, draft: Draft, drifts: Iterable[Drift]) -> dict[str, _Value]:
        """The values that change in this request, and then those that may still be in a run."""
        match = draft.request.match
        if not (match and match.proven):
            return {}
        # Only a request that goes on from the last reply counts. Forks may be other people's.
        goes_on = match.reply_returned
        tail = draft.client.messages[match.consumed :] if goes_on else ()
        said = {words(message).strip() for message in tail if message.role == "user"}
        is_a_new_turn = bool(said - {"", *match.floating.values()})
        # If the request has only a part of its parent, a value may have ticked in the other part.
        memory = draft.request.inherited.memory if goes_on or match.whole else {}
        remembered = self.recall(memory, dict[str, _Value]) or {}
        known = {
            key: replace(
                v, requests_ago=v.requests_ago + goes_on, turns_ago=v.turns_ago + is_a_new_turn
            )
            for key, v in remembered.items()
        }
        changed = {
            one.value_key: _next(known.get(one.value_key), digest(one.now), goes_on, drift)
            for drift in drifts
            for one in drift.withdrawals
            if one.value_key
        }
        return changed | {k: v for k, v in known.items() if k not in changed and v.turns_ago <= 1}


def _next(last: _Value | None, reading: str, goes_on: bool, drift: Drift) -> _Value:
    if last is None:
        return _Value(reading, 1)
    if last.reading == reading:  # An old copy of a reminder differs in every request.
        return last
    is_in_a_row = (last.requests_ago <= 1 or last.turns_ago == 1) and reading != last.before
    # A reminder that moves always keeps its count. Letting go of all its old copies would cost
    # more than having no proxy, and the model reads its newest copy in place anyway.
    keeps_its_count = is_in_a_row or (drift.moved and last.changes >= _HELD_FROM)
    changes = last.changes + goes_on if keeps_its_count else 1
    return _Value(reading, changes, before=last.reading)
