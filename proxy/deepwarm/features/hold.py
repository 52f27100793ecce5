"""Hold context that has changed: the date, other facts, and added rules if that saves money."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

from deepwarm.feature import Claim, Difference, Draft, Feature
from deepwarm.reading.drift import Drift
from deepwarm.reading.kinds import TIME
from deepwarm.tokens import estimate

_MIN_COST_RATIO = 10  # An added rule is held if a break would cost this many times its note.


class FreezeTimestamps(Feature):
    name = "freeze_timestamps"
    description = "Held the date and time as first sent."
    switch = "rewrites.freeze_timestamps"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            drift = difference.drift
            if drift and _is_only_the_time(drift) and self.settings.rewrites.hold != "off":
                yield Claim(difference, drift.news, drift.told)


class Hold(Feature):
    name = "hold"
    description = "Held context that had moved on."
    switch = "rewrites.hold"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        settings = self.settings.rewrites
        moved = (text for d in differences if d.drift for text in d.drift.moved)
        too_many_copies = estimate("".join(moved)) > settings.hold_max_note_tokens
        for difference in differences:
            drift = difference.drift
            if drift is None or _is_only_the_time(drift) or (drift.moved and too_many_copies):
                continue
            if TIME in drift.kinds and not settings.freeze_timestamps:
                continue
            if not drift.adds_rules or self._pays(draft, difference.slot, drift):
                silent = not (drift.kinds or drift.adds_rules)
                yield Claim(difference, drift.news, drift.told, silent)

    def _pays(self, draft: Draft, slot: int, drift: Drift) -> bool:
        """Tell whether so much text follows a slot that a break there costs more than a note."""
        settings, prompt, match = self.settings.rewrites, draft.client, draft.request.match
        assert match
        enough = max(settings.hold_min_tokens, _MIN_COST_RATIO * estimate("".join(drift.news)))
        following = prompt.messages[match.start_of(slot) : match.consumed]
        texts = chain(
            (tool.definition for tool in (prompt.tools if slot < prompt.lead else ())),
            (text for message in following for text in (message.text, message.reasoning or "")),
            (call.arguments for message in following for call in message.calls),
        )
        totals = accumulate(map(estimate, texts))
        return settings.hold == "all" and any(total >= enough for total in totals)


def _is_only_the_time(drift: Drift) -> bool:
    return drift.kinds == {TIME} and not drift.adds_rules and not drift.moved
