"""The bill: a row for each part. The rows always add up to the tokens and the cost."""

from collections.abc import Mapping

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.parts import KINDS, PARTS, Share, named
from deepwarm.ledger.reports.schema import Part
from deepwarm.ledger.selection import under
from deepwarm.ledger.totals import Totals

_NOTHING = 1e-9  # A smaller cost is a rounding error.
_NAMES_IN_A_REQUEST = 3  # A request's row names this many parts of each kind.


def part_rows(
    totals: Totals,
    amounts: Mapping[str, float],
    names: Mapping[str, Share],
    most: int | None = None,
) -> list[Part]:
    """List the parts, the costliest first. Up to `most` parts of each kind are named."""
    kinds, rows = under(PARTS, amounts), []

    def add(kind: str, name: str, tokens: float, cost: float) -> None:
        if tokens > 0 or cost > _NOTHING:
            label = f"{KINDS[kind]}: {name}" if name else KINDS[kind]
            known = round(max(cost, 0.0), 12) if totals.cost_is_known else None
            rows.append(Part(label, kind, max(round(tokens), 0), known))

    for kind in KINDS:
        tokens, cost = kinds.get(f"tokens_{kind}", 0), kinds.get(f"cost_{kind}", 0)
        shares = list(named(kind, names).items())[:most]
        # Only a damaged file has names that account for more than their kind.
        shares = shares if sum(share.tokens for _, share in shares) <= tokens else []
        for name, share in shares:
            add(kind, name, share.tokens, share.cost)
            tokens, cost = tokens - share.tokens, cost - share.cost
        add(kind, "other" if shares else "", tokens, cost)
    read = totals.hit_tokens + totals.miss_tokens + totals.uncounted_tokens
    tokens = read + totals.output_tokens - sum(under("tokens", kinds).values())
    cost = totals.cost - sum(under("cost", kinds).values())
    add("undivided", "", tokens, cost if tokens or cost > totals.cost / 1e6 else 0)
    return sorted(rows, key=lambda row: (-(row.cost or 0), -row.tokens))


def request_parts(entry: Entry) -> list[Part]:
    totals = Totals()
    totals.add(entry)
    return part_rows(totals, entry.amounts, entry.names, _NAMES_IN_A_REQUEST)


def are_estimated(amounts: Mapping[str, float]) -> bool:
    """This is false only if a tokenizer measured every request that was divided."""
    kinds = under(PARTS, amounts)
    return bool(kinds.get("estimated") or not kinds.get("counted"))
