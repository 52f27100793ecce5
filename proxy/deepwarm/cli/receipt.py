"""What one run cost. It keeps its own count, since a state file's ledger holds earlier runs too."""

import time

from deepwarm.agents.launch import Command
from deepwarm.ledger.entries import Entry, Ledger
from deepwarm.ledger.report import View, report
from deepwarm.ledger.text import overview, printable
from deepwarm.pipeline import Pipeline
from deepwarm.server.turn import Exchange


class Receipt:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._ledger = Ledger()  # the totals of the whole run, but only its dearest break
        self._turns = self._others = 0

    def add(self, exchange: Exchange) -> None:
        if (entry := exchange.entry) is None:
            self._others += 1
            return
        self._turns += 1
        self._ledger.accounts.add(entry)
        kept = self._ledger.entries
        if entry.broke and (not kept or _waste(entry) > _waste(kept[0])):
            kept.clear()
            kept.append(entry)

    def text(self, command: Command, status: int) -> str:
        if not self._turns:
            return printable(self._why_silent(command, status))
        tariffs, settings = self._pipeline.tariffs, self._pipeline.settings
        figures = report(self._ledger, tariffs, settings, time.time(), View())
        return f"deepwarm: receipt for this run\n{overview(figures, breaks=1).rstrip()}"

    def _why_silent(self, command: Command, status: int) -> str:
        opening = f"deepwarm: no request to a model came from {command.title}"
        if self._others:
            return f"{opening}, though it did reach the proxy."
        ending = f", which exited with {status}" * bool(status)
        return f"{opening}{ending}. {command.recipe.if_silent}"


def _waste(entry: Entry) -> tuple[float, int]:
    assert entry.broke
    return entry.broke.cost or 0, entry.broke.rebilled_tokens or 0
