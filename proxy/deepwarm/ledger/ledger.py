"""The ledger in memory, and the sums of the current run alone."""

from collections import deque
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from threading import Lock

from msgspec.structs import replace

from deepwarm.ledger.days import day_bounds, day_of
from deepwarm.ledger.entries import Entry
from deepwarm.ledger.line import COSTLY_TOKENS, TOTALS, CostlyBreak, Glance
from deepwarm.ledger.reports.schema import WrongAddress
from deepwarm.ledger.selection import Selection, View
from deepwarm.ledger.totals import Accounts, Spending

MAX_ENTRIES = 5000


class Ledger:
    """Its totals cover every entry, while only the recent entries are kept."""

    is_only_viewed = False  # No proxy adds to it here, so the budgets in force are unknown.

    def __init__(self) -> None:
        self.file: Path | None = None  # If it is set, reports cover this state file.
        self._accounts = Accounts()
        self._latest_day = "", Accounts()
        self._entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self._spending = Spending()
        self._recorded = 0
        self._lock = Lock()

    def record(self, entry: Entry) -> None:
        with self._lock:
            self._accounts.add(entry)
            self._spending.add(entry)
            if (day := day_of(entry.at)) > self._latest_day[0]:
                self._latest_day = day, Accounts()
            if day == self._latest_day[0]:
                self._latest_day[1].add(entry)
            # Names take most of an entry's room, and reports read them from the state file.
            self._entries.append(replace(entry, names={}) if self.file else entry)
            self._recorded += 1

    def correct(self, conversation: str, at: float) -> Entry | None:
        """Count the side request made at this time as a switch of mode. Return its old entry."""
        with self._lock:
            for age, entry in enumerate(reversed(self._entries), 1):
                if entry.is_the_side_request(conversation, at):
                    self._accounts.correct(entry)
                    self._entries[-age] = entry.as_a_mode_switch()
                    return entry
        return None

    def spent_on_the_day_of(self, at: float) -> float:
        return self._accounts.spend_by_day.get(day_of(at), 0)

    def spent_in(self, conversation: str) -> float:
        row = self._accounts.conversations.get(conversation)
        return row.totals.cost if row else 0

    def spent_in_this_run(self) -> float:
        return self._accounts.totals.cost

    def run_at_a_glance(self) -> Glance:
        with self._lock:
            return glance_at(self._accounts, self._entries)

    def day_at_a_glance(self, at: float) -> Glance:
        with self._lock:
            day, accounts = self._latest_day
            accounts = accounts if day == day_of(at) else Accounts()
            return glance_at(accounts, self._entries, since=day_bounds(at)[0])

    def select(self, view: View) -> Selection:
        """Return a copy, which later entries don't change. Any thread may call this."""
        with self._lock:
            entries, complete = list(self._entries), self._reaches_back(view)
            if view.is_everything:
                return Selection(view, self._accounts.copy(), entries)
        entries = list(filter(view.covers, entries))
        accounts = Accounts.of(entries)
        for name, row in accounts.conversations.items():
            row.title = self._accounts.conversations.get(name, row).title
        return Selection(view, accounts, entries, complete)

    def this_run(self) -> Accounts:
        with self._lock:
            return self._accounts.copy()

    def spending(self, since: float) -> Spending:
        """What was spent from the start of a day on."""
        with self._lock:
            rows, first_day = self._spending.rows.items(), day_of(since)
            latest = {(day, project): copy(row) for (day, project), row in rows if day >= first_day}
            entries = [entry for entry in self._entries if entry.at >= since]
            amounts = {day: dict(self._spending.amounts[day]) for day, _ in latest}
            return Spending(latest, entries, self._accounts.titles(), amounts)

    def _reaches_back(self, view: View) -> bool:
        """Whether every entry that a view asks for is still kept."""
        row = self._accounts.conversations.get(view.conversation or "")
        start = max(view.since or 0, row.first_at if row else 0)
        return self._recorded == len(self._entries) or start > self._entries[0].at


def glance_at(accounts: Accounts, entries: Sequence[Entry], since: float = 0) -> Glance:
    costly = (
        CostlyBreak(broke.cause or broke.kind, entry.wasted_tokens, broke.cost)
        for entry in reversed(entries)
        if (broke := entry.cache.broke) and entry.wasted_tokens >= COSTLY_TOKENS
        if entry.at >= since
    )
    totals = {name: getattr(accounts.totals, name) for name in TOTALS}
    return Glance(totals, dict(accounts.faults), next(costly, None))


class CurrentRun:
    """The sums of what one proxy has served. A state file's ledger holds other runs too."""

    def __init__(self) -> None:
        self.booked = 0  # Unlike the totals' `requests`, this includes those that were stopped.
        self.passed_through = 0
        self.wrong_address: WrongAddress | None = None  # The latest.
        self.costliest_break: Entry | None = None
        self.costliest_with_a_mark: Entry | None = None
        self._lock = Lock()

    def add(self, entry: Entry, corrected: Entry | None = None) -> None:
        """`corrected` is an earlier side request that has proved to be a switch of mode."""
        with self._lock:
            self.booked += 1
            if corrected and self.costliest_break and corrected.step == self.costliest_break.step:
                self.costliest_break = corrected.as_a_mode_switch()
            if broke := entry.cache.broke:
                self.costliest_break = max(self.costliest_break or entry, entry, key=_waste)
                if broke.mark:
                    earlier = self.costliest_with_a_mark or entry
                    self.costliest_with_a_mark = max(earlier, entry, key=_waste)


def _waste(entry: Entry) -> tuple[float, int]:
    assert entry.cache.broke
    return entry.cache.broke.cost or 0, entry.cache.broke.rebilled_tokens or 0
