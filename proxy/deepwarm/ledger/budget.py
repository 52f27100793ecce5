"""Spending limits. Cost is known only from a reply, so the request that crosses one still runs."""

from deepwarm.ledger.entries import Accounts, day_of
from deepwarm.ledger.text import money
from deepwarm.settings import Settings


def refusal(
    accounts: Accounts, conversation: str | None, now: float, settings: Settings
) -> str | None:
    """What to tell a client whose budget is spent."""
    row = accounts.conversations.get(conversation or "")
    budgets = [
        (
            "day",
            settings.budget.day,
            accounts.spend_by_day.get(day_of(now), 0),
            "wait for midnight",
        ),
        ("conversation", settings.budget.conversation, row.totals.cost if row else 0, "start anew"),
    ]
    for name, limit, spent, way_out in budgets:
        if limit is not None and spent >= limit:
            return (
                f"deepwarm: the budget of {money(limit, settings.prices.currency)} for one "
                f"{name} is spent. To go on, {way_out}, or restart the proxy with a higher "
                f"budget.{name} (DEEPWARM_BUDGET__{name.upper()})."
            )
    return None
