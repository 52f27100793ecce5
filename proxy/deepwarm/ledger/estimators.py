"""What booking remembers between requests, to divide their costs and to price the levers."""

from threading import Lock

from deepwarm.ledger.levers.compacting import CompactionSavings
from deepwarm.ledger.levers.eager import EagerSavings
from deepwarm.ledger.parts.division import Divider
from deepwarm.ledger.parts.sizes import Count


class Estimators:
    def __init__(self, count: Count | None = None) -> None:
        """`count` is a tokenizer. Without it, sizes are estimated."""
        self.divider = Divider(count)
        self.eager = EagerSavings()
        self.compaction = CompactionSavings()
        # A large request is booked in a thread, so hold this to use `eager` or `compaction`.
        self.levers_lock = Lock()
