"""What one run cost. It keeps its own count, since a state file's ledger holds earlier runs too."""

import time

from deepwarm.agents.launch import Command
from deepwarm.core import Core
from deepwarm.ledger.entries import Entry
from deepwarm.ledger.report import Selection, View
from deepwarm.ledger.text import printable
from deepwarm.ledger.totals import Accounts
from deepwarm.reporting import overview, report
from deepwarm.server.driver import Served


class Receipt:
    def __init__(self, core: Core) -> None:
        self._core, self._accounts = core, Accounts()
        self._costliest_break: list[Entry] = []
        self._turns = self._others = 0

    def add(self, served: Served) -> None:
        if served.booked is None:
            self._others += 1
            return
        self._turns += 1
        self._accounts.add(entry := served.booked.entry)
        if corrected := served.booked.corrected:
            self._accounts.correct(corrected)
            self._costliest_break = [
                known.as_a_mode_switch() if known is corrected else known
                for known in self._costliest_break
            ]
        if entry.cache.broke:
            self._costliest_break = [max([*self._costliest_break, entry], key=_waste)]

    def text(self, command: Command, status: int) -> str:
        if not self._turns:
            return printable(self._why_silent(command, status))
        selection = Selection(View(), self._accounts, self._costliest_break)
        figures = overview(report(self._core, selection, time.time()), self._core.runner.features)
        return f"deepwarm: receipt for this run\n{figures.rstrip()}"

    def _why_silent(self, command: Command, status: int) -> str:
        opening = f"deepwarm: no request to a model came from {command.title}"
        if self._others:
            return f"{opening}, though it did reach the proxy."
        ending = f", which exited with {status}" if status else ""
        return f"{opening}{ending}. {command.recipe.if_silent}"


def _waste(entry: Entry) -> tuple[float, int]:
    assert entry.cache.broke
    return entry.cache.broke.cost or 0, entry.cache.broke.rebilled_tokens or 0
