"""Prices the parts of one request, so that they add up to its usage and its cost."""

from collections import defaultdict
from sys import intern
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.parts import EXCESS, IN_THE_WAY, Share, Shares
from deepwarm.ledger.parts.sizes import Count, Measurer, called, keys_of
from deepwarm.ledger.parts.templates import Templates
from deepwarm.ledger.parts.tool_lists import ToolLists
from deepwarm.ledger.savings import Exchanged
from deepwarm.prompt import Usage
from deepwarm.providers.tariffs import MILLION, Cost, cost
from deepwarm.settings import Rates

# A request names this many sections and idle tools. The rest count under their kinds.
_MAX_NAMES = 40
# A host may report a cost and have no known prices. These usual proportions then divide it.
_PROPORTIONS = Rates(hit=0.1, miss=1, output=4)


class Division(NamedTuple):
    kinds: dict[str, float]  # These are amounts, such as "cost_tools" and "tokens_tools".
    names: Shares
    avoidable: dict[str, float]  # What a lever would have saved, by the lever's name.


class Divider:
    def __init__(self, count: Count | None) -> None:
        self._measurer, self._templates, self._lists = Measurer(count), Templates(), ToolLists()
        self._has_a_tokenizer = count is not None
        self._lock = Lock()  # It guards the templates and the lists, whose work is bounded.

    def divide(
        self, done: Exchanged, entry: Entry, usage: Usage, rates: Rates | None, is_new: bool
    ) -> Division:
        """`is_new` says that the request continues no other."""
        sizes = self._measurer.prompt(done.scope, done.upstream, done.model, usage.input)
        missed, paid = usage.miss + usage.uncounted, entry.outcome.cost
        prices = rates or _PROPORTIONS
        listed = cost(Usage(usage.hit, missed, usage.output), prices).total
        if paid and paid.total and not listed:
            return Division({}, {}, {})
        # This turns tokens times their price into a share of what was really paid.
        unit = paid.total / listed / MILLION if paid and listed else 0
        premium = unit * (prices.miss - prices.hit)  # A miss costs this much more than a hit.

        # The cache serves a prompt from its start, so the tokens that missed are the last ones.
        scale = usage.input / (sum(sizes.sums.values()) or 1)
        tokens = _scaled(sizes.sums, usage.input)
        costs = {key: unit * prices.hit * size for key, size in tokens.items()}
        left: float = missed
        for key, size in sizes.last_first:
            costs[key] += premium * min(size * scale, left)
            if (left := left - size * scale) <= 0:
                break

        reply = done.reply.message
        written = dict(self._measurer.turn("output", reply.as_written)) if reply else {"output/": 1}
        for key, output in _scaled(written, usage.output).items():
            tokens[key], costs[key] = output, unit * prices.output * output

        # The excess of a huge result was priced apart for its lever. It now rejoins its result.
        for_levers: Shares = {}
        for key in [key for key in tokens if key.startswith(EXCESS)]:
            result = key.replace(EXCESS, "results", 1)
            for_levers[key] = Share(cost=costs[key])
            tokens[result] += tokens.pop(key)
            costs[result] += costs.pop(key)
        avoidable = {"huge_results": sum(share.cost for share in for_levers.values())}
        cache, count = (done.scope, done.model.name), self._measurer.count
        with self._lock:
            shared = self._templates.shared_too_late(done, count) if is_new else 0
            in_the_way = list(self._lists.in_the_way(cache, sizes, usage.hit, entry.cache.broke))
        avoidable["shared_text"] = premium * min(shared * sizes.correction, missed)
        for tools, more in in_the_way:
            for_levers[f"{IN_THE_WAY}/{tools}"] = Share(cost=premium * more)

        calls = (*reply.calls, *reply.as_written.calls) if reply else ()
        kinds, names = _shares(tokens, costs, sizes.in_use | keys_of(map(called, calls)))
        kinds["counted" if self._has_a_tokenizer and paid and rates else "estimated"] = 1
        if rates is None:  # No saving is promised on the strength of guessed prices.
            return Division(kinds, {k: replace(one, requests=0) for k, one in names.items()}, {})
        return Division(kinds, names | for_levers, avoidable)


def own_request(usage: Usage, paid: Cost | None) -> Division:
    """All of a request that the client never saw, such as one for a summary, is deepwarm's own."""
    key = "notes/requests"
    tokens, costs = {key: float(usage.input + usage.output)}, {key: paid.total if paid else 0}
    return Division(*_shares(tokens, costs, set()), {})


def _scaled(sizes: dict[str, int], total: int) -> dict[str, float]:
    measured = sum(sizes.values())
    return {key: size * total / measured for key, size in sizes.items() if size}


def _shares(
    tokens: dict[str, float], costs: dict[str, float], used: set[str]
) -> tuple[dict[str, float], Shares]:
    kinds: defaultdict[str, float] = defaultdict(int)
    shares, before, so_far = {}, 0, 0.0
    for key, size in tokens.items():
        # Rounding the running sum makes the whole numbers add up too.
        so_far += size
        whole, before = round(so_far) - before, round(so_far)
        kind, _, name = key.partition("/")
        share = Share(whole, round(costs[key], 12), int(key in used))
        kinds[f"tokens_{kind}"] += share.tokens
        kinds[f"cost_{kind}"] += share.cost
        if name:
            shares[key] = share
    # Only tools and sections can be very many, so the other parts always keep their names.
    many = (key for key in shares if key.startswith(("tools/", "system/")) and key not in used)
    dropped = set(sorted(many, key=lambda key: -shares[key].tokens)[_MAX_NAMES:])
    amounts = {intern(name): round(amount, 12) for name, amount in kinds.items() if amount}
    return amounts, {key: share for key, share in shares.items() if key not in dropped}
