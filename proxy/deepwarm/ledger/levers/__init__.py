"""A *lever* is one change that would have saved money on the requests in some accounts.

Each is priced as if it were the only one, so two of them must never be added up.

Booking *notes* among each entry's figures what a lever would have saved on that request. `eager.py`
and `compacting.py` work out the two amounts that depend on earlier requests. A report then makes
levers from the sums: `cheaper_prompts.py` has those that send less or pay less, and
`fewer_breaks.py` those that miss less. `advice.toml` tells the user how to make each change.
"""

import re

from deepwarm.ledger.breaks import advice
from deepwarm.ledger.levers import cheaper_prompts, fewer_breaks
from deepwarm.ledger.parts import LEVERS
from deepwarm.ledger.reports.schema import Lever
from deepwarm.ledger.selection import under
from deepwarm.ledger.totals import Accounts

_MOST = 5
_LEAST_SHARE = 0.02  # A lever that saves no more than this share of the cost isn't shown.
_NEARLY = 0.85
_KNOWN = re.compile(r"(claude|codex|opencode|qwen|pi)(?:code)?(?![a-z])")


def levers(accounts: Accounts) -> list[Lever]:
    """The few that would have saved most. They quote only those names that the accounts have."""
    found = all_levers(accounts)
    saves = {one.lever: one.saves for one in found}
    # A mark that does nearly as much as `--eager` is the safer step, and takes its place.
    if saves.get("mark", 0) >= _NEARLY * saves.get("eager", 0):
        found = [one for one in found if one.lever != "eager"]
    return [one for one in found if one.saves > accounts.totals.cost * _LEAST_SHARE][:_MOST]


def all_levers(accounts: Accounts) -> list[Lever]:
    """Each lever that would have saved anything, the best first."""
    noted, cost = under(LEVERS, accounts.amounts), accounts.totals.cost
    agent = next((name for name, spent in under("agent", noted).items() if 2 * spent > cost), "")
    found = [*cheaper_prompts.levers(accounts, noted), *fewer_breaks.levers(accounts, noted)]
    for one in found:
        one.saves, one.advice = round(one.saves, 10), one.advice or advice(one.lever, agent)
        if others := one.names[cheaper_prompts.IN_A_TITLE :]:
            one.advice += f" The rest of the list: {', '.join(others)}."
    return sorted((one for one in found if one.saves > 0), key=lambda one: -one.saves)


def by_agent(agent: str, cost: float) -> dict[str, float]:
    """Note a cost under its agent, if that is a known one. Other names could be private text."""
    known = _KNOWN.match(agent.lower())
    return {f"agent_{known[1]}": cost} if known else {}
