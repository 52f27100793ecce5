"""Accounts, to and from the flat sums that are stored. The stored names never change."""

from deepwarm.ledger.totals import Accounts, SessionRow, Tally, Totals
from deepwarm.storage.format2 import Plain, Sums, add

_TOTALS = (
    *("requests", "responses", "hit_tokens", "miss_tokens", "output_tokens"),
    *("input_cost", "output_cost", "cache_savings", "priced", "unpriced", "usage_missing"),
    *("proxy_saved_tokens", "proxy_savings", "turns", "continuations", "prefix_changes"),
    *("peak_extra", "peak_known", "priced_elsewhere"),
    *("uncounted_tokens", "reported", "reported_cost"),
)
TROUBLE, MODELS = "marks", "models"  # A session's `trouble` and `models` are stored under these.
_COUNTERS = ("churn", "rewrites", "faults", "events", "amounts")
_TALLIES = ("breaks", "causes", "preventable")
_TALLY = ("count", "rebilled_tokens", "cost", "unpriced")


def _totals_sums(totals: Totals) -> Sums:
    return {name: amount for name in _TOTALS if (amount := getattr(totals, name))}


def session_sums(row: SessionRow) -> Sums:
    trouble = {f"{TROUBLE}/{name}": amount for name, amount in row.trouble.items()}
    models = {f"{MODELS}/{name}": tokens for name, tokens in row.models.items()}
    return _totals_sums(row.totals) | trouble | models


def sums_of(accounts: Accounts) -> Sums:
    sums = _totals_sums(accounts.totals)
    for group in _COUNTERS:
        sums |= {f"{group}/{name}": amount for name, amount in getattr(accounts, group).items()}
    for group in _TALLIES:
        for kind, tally in getattr(accounts, group).items():
            sums |= {f"{group}/{field}/{kind}": getattr(tally, field) for field in _TALLY}
    return sums


def totals_of(sums: Sums) -> Totals:
    fields: Plain = {name: sums.get(name, 0) for name in _TOTALS}
    return Totals(**fields)


def accounts_of(*parts: Sums) -> Accounts:
    """Add sums up, into accounts that have no rows for models or sessions."""
    sums: Sums = {}
    for part in parts:
        add(sums, part)
    accounts = Accounts(totals_of(sums))
    for path, amount in sums.items():
        group, _, name = path.partition("/")
        field, _, kind = name.partition("/")
        if group in _COUNTERS:
            getattr(accounts, group)[name] = amount
        elif group in _TALLIES and field in _TALLY and sums.get(f"{group}/count/{kind}"):
            setattr(getattr(accounts, group).setdefault(kind, Tally()), field, amount)
    return accounts
