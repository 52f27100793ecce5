"""Enforce spending limits. Only a reply shows the cost, so the request that crosses one runs."""

from collections.abc import Callable

from deepwarm.feature import Answer, Currency, Feature, FeatureTotals, Ledger, Request
from deepwarm.ledger.text import counts, money


class Budget(Feature):
    name = "budget"
    description = "Refused the request, because a budget is spent."
    section = dict[str, int]

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        limits, at, conversation = self.settings.budget, request.incoming.at, request.conversation
        budgets: list[tuple[str, float | None, Callable[[], float], str]] = [
            ("day", limits.day, lambda: ledger.spent_on_the_day_of(at), "wait for midnight"),
            (
                "conversation",
                limits.conversation,
                lambda: ledger.spent_in(conversation or ""),
                "start anew",
            ),
        ]
        for name, limit, spent, way_out in budgets:
            if request.model and limit is not None and spent() >= limit:
                message = (
                    f"deepwarm: the budget of {money(limit, self.settings.prices.currency)} for "
                    f"one {name} is spent. To go on, {way_out}, or restart the proxy with a higher "
                    f"budget.{name} (DEEPWARM_BUDGET__{name.upper()})."
                )
                return Answer.error(self.name, request.incoming.dialect, message)
        return None

    def report(self, totals: FeatureTotals) -> dict[str, int]:
        return {"stopped": totals.events.get("stopped", 0)}

    @staticmethod
    def overview(section: dict[str, int], currency: Currency) -> dict[str, str]:
        return {"Budget": counts(section)}
