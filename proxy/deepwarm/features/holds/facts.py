"""Hold context that has moved on and lost nothing: facts, lists in a new order, and added lines."""

from collections.abc import Iterator, Sequence

from deepwarm.context.fact_kinds import TIME
from deepwarm.features.holds.worth import has_too_many_copies, may_hold_rules
from deepwarm.pipeline.feature import Claim, Difference, Draft, Feature


class FreezeTimestamps(Feature):
    name = "freeze_timestamps"
    description = "Held the date and time as first sent."
    switch = "rewrites.freeze_timestamps"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            drift = difference.drift
            if drift and drift.is_only_the_time and self.settings.rewrites.hold != "off":
                yield Claim(difference, drift.news, drift.told)


class Hold(Feature):
    name = "hold"
    description = "Held context that had moved on."
    switch = "rewrites.hold"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        settings = self.settings.rewrites
        too_many_copies = has_too_many_copies(differences, settings)
        for difference in differences:
            drift = difference.drift
            if drift is None or drift.withdrawals or drift.floating or drift.is_only_the_time:
                continue
            if drift.touches_rules:
                allowed = settings.hold != "facts" and may_hold_rules(draft, difference, settings)
            else:
                allowed = TIME not in drift.kinds or settings.freeze_timestamps
            if allowed and not (drift.moved and too_many_copies):
                silent = not (drift.kinds or drift.touches_rules)
                yield Claim(difference, drift.news, drift.told, silent)
