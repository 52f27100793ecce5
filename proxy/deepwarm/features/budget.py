"""Enforce spending limits. Only a reply shows the cost, so the request that crosses one runs."""

from deepwarm.feature import Accounts, Answer, Currency, Feature, FeatureTotals, Request
from deepwarm.ledger.text import counts, money
from deepwarm.ledger.totals import day_of


class Budget(Feature):
    name = "budget"
    description = "Refused the request, because a budget is spent."
    section = dict[str, int]

    def admit(self, request: Request, accounts: Accounts) -> Answer | None:
        limits, row = self.settings.budget, accounts.conversations.get(request.conversation or "")
        today = accounts.spend_by_day.get(day_of(request.incoming.at), 0)
        budgets = [
            ("day", limits.day, today, "wait for midnight"),
            ("conversation", limits.conversation, row.totals.cost if row else 0, "start anew"),
        ]
        for name, limit, spent, way_out in budgets:
            if request.model and limit is not None and spent >= limit:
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
