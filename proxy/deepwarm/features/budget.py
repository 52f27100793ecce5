"""Enforce spending limits. The request that crosses one still runs, as its cost comes later."""

from deepwarm.ledger.days import day_bounds
from deepwarm.pipeline.feature import (
    Answer,
    Currency,
    Draft,
    Feature,
    FeatureTotals,
    Figures,
    Ledger,
    Request,
    Section,
)
from deepwarm.prompt import Reply
from deepwarm.settings import Settings
from deepwarm.text.display import counts, money, printable
from deepwarm.text.tracebacks import log_exception

_RAISE = "or restart the proxy with a higher budget"
_WAYS_OUT = {
    "day": f"wait for midnight, {_RAISE}.day (DEEPWARM_BUDGET__DAY)",
    "conversation": f"start anew, {_RAISE}.conversation (DEEPWARM_BUDGET__CONVERSATION)",
    "run": "quit, and resume in a new `deepwarm run`, whose --budget counts from zero",
}


class BudgetSection(Section):
    stopped: int

    def rows(self, currency: Currency) -> dict[str, str]:
        return {"Budget": counts({"stopped": self.stopped})}


class Budget(Feature):
    name = "budget"
    description = "Refused the request, because a budget is spent."

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.enabled = any(limit for _, limit in settings.budget)

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        at = request.incoming.at
        for name, way_out in _WAYS_OUT.items():
            limit = getattr(self.settings.budget, name)
            if request.model is None or limit is None:
                continue
            budget = f"the budget of {money(limit, self.settings.prices.currency)} for one {name}"
            try:
                if _spent(name, request, ledger) < limit:
                    continue
                message = f"{budget} is spent. To go on, {way_out}."
            except Exception:
                log_exception("A budget could not be checked")
                message = f"{budget} can't be checked. To go on, restart the proxy."
            until = day_bounds(at)[1] if name == "day" else None
            refusal = Answer.error(self.name, request, f"deepwarm: {message}")
            return refusal._replace(until=until, limit=name)
        return None

    def finish(self, draft: Draft, reply: Reply) -> Figures | None:
        provider = draft.request.provider
        is_reported = provider.reports_cost_in == self.settings.prices.currency
        if (
            draft.request.rates
            or provider.self_hosted
            or (is_reported and reply.charged is not None)
        ):
            return None
        model = printable(draft.model.name)
        return Figures(
            notice=f"{model} has no price, so no budget counts it: set [[prices.tariffs]]."
        )

    def report(self, totals: FeatureTotals) -> BudgetSection:
        return BudgetSection(totals.events.get("stopped", 0))


def _spent(budget: str, request: Request, ledger: Ledger) -> float:
    if budget == "day":
        return ledger.spent_on_the_day_of(request.incoming.at)
    return ledger.spent_in_this_run() if budget == "run" else request.session.spent(ledger)
