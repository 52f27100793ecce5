"""Compares the proxy's bill with that of the same requests sent directly, and with its figures."""

from collections import Counter, defaultdict

import pytest

from tests.promises import costs

PREAMBLE = 100  # Whether these tokens hit depends on which other requests the cache has seen.


class Bills:
    def __init__(self, proxy, direct):
        self._proxy, self._direct = proxy, direct
        self._booked_earlier, self._so_far = 0, Counter()
        # These are by the name of a client.
        self.saved, self._extra_cost = defaultdict(Counter), Counter()
        self.was_no_dearer = True  # This is about the latest request alone.
        self.is_counting = True  # The two runs' savings can still be compared.

    def forget(self):
        """The proxy is about to restart without a state file, which ends its count."""
        self._booked_earlier += self._proxy.stats()["totals"]["cost"] or 0
        self.is_counting = False

    def check_the_figures(self, name):
        """Also books the latest request's saving: as claimed, and as the two bills differ."""
        totals, bill = self._proxy.stats()["totals"], self._proxy.upstream.bill
        booked = self._booked_earlier + (totals["cost"] or 0)
        assert booked == pytest.approx(bill.cost), "the figures are the bill's"
        made = self._direct.upstream.bill.miss_tokens - bill.miss_tokens
        earlier, self._so_far = (
            self._so_far,
            {"claimed": totals["proxy_saved_tokens"], "made": made},
        )
        if self.is_counting:
            self.saved[name].update(self._so_far)
            self.saved[name].subtract(earlier)

    def check_the_cost(self, agent, sent, kept, may_miss):
        """`agent` is as it was before the request. Eager holds may still send the `kept` pieces.

        By default `kept` is None. With `may_miss`, this request is the one miss that is allowed.
        """
        upstream, usage = self._proxy.upstream, sent.entry.outcome.usage
        added = costs.tokens_that_may_be_added(agent, upstream.asked)
        if kept is not None:
            added += costs.tokens_that_eager_holds_keep(agent, upstream.asked, kept)
        rates = self._proxy.core.tariffs.rates(agent.model, self._proxy.now)
        allowed = (added * rates.hit + min(added, usage.miss) * rates.miss) / 1e6
        extra = upstream.cost - self._direct.upstream.cost - allowed
        extra = min(extra, 0) if may_miss else extra
        # Directly, an opening may hit what another conversation paid for, and deepwarm saved.
        payers = [agent.name, *(self._extra_cost if extra > 0 and not sent.has_parent else ())]
        payer = min(payers, key=self._extra_cost.__getitem__)
        self._extra_cost[payer] += extra
        self.was_no_dearer = extra <= PREAMBLE * rates.miss / 1e6
        assert self._extra_cost[payer] <= PREAMBLE * rates.miss / 1e6, (
            f"it costs more than going direct: {sent.actions}, {usage}"
        )
