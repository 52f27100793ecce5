"""Hold lines that were reworded or removed. The model still sees them, and a note retires them."""

from collections.abc import Iterator, Sequence

from deepwarm.feature import Claim, Difference, Draft, Feature
from deepwarm.history.match import ANOTHER_PROMPT
from deepwarm.worth import may_hold_rules


class HoldWithdrawn(Feature):
    name = "hold_withdrawn"
    description = "Held lines that were reworded or removed, and told the model so."
    switch = "rewrites.hold"
    positions = ("eager",)

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            if not ((drift := difference.drift) and drift.withdraws):
                continue
            is_another_prompt = (
                difference.slot < draft.client.lead and drift.lost_share > ANOTHER_PROMPT
            )
            if not is_another_prompt and may_hold_rules(draft, difference, self.settings.rewrites):
                yield Claim(difference, drift.news, drift.told)
