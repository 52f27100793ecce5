"""Follow what a run spends, and hold it to its budget."""

import time
from contextlib import suppress

from deepwarm.tasks.client import NoAnswer
from deepwarm.tasks.meter import Meter, Reading

_POLL_SECONDS = 1


class Spending:
    def __init__(self, meter: Meter, budget: float | None) -> None:
        self._meter, self._budget = meter, budget
        self._latest, self._read_at = Reading(), time.monotonic()
        self._requests_when_spent: int | None = None

    def so_far(self) -> Reading:
        """The figures are sums, so if one reading fails, the next makes up for it."""
        with suppress(NoAnswer):
            self._latest = self._meter.read()
        self._read_at = time.monotonic()
        return self._latest

    def is_spent(self) -> bool:
        return self._budget is not None and self.so_far().known_cost >= self._budget

    def is_overspending(self) -> bool:
        """Whether requests go on after the budget was spent. Until then, an agent may finish."""
        if time.monotonic() - self._read_at < _POLL_SECONDS or not self.is_spent():
            return False
        if self._requests_when_spent is None:
            self._requests_when_spent = self._latest.requests
        return self._latest.requests > self._requests_when_spent
