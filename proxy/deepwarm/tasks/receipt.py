"""What a run did and cost. `--json` prints these fields, so they are only ever added to."""

import json
from typing import Literal

import msgspec
from msgspec import Struct

from deepwarm.settings import Currency
from deepwarm.tasks.checks import Result
from deepwarm.tasks.meter import Reading
from deepwarm.text.display import at_most, money, percent, printable

Stop = Literal[
    "unchanged",
    "max_passes",
    "accepted",
    "max_rounds",
    "budget",
    "cancelled",
    "agent_failed",
    "oracle_failed",
    "git_failed",
]
_STOPS: dict[Stop, str] = {
    "unchanged": "The last pass changed nothing.",
    "max_passes": "That was the last pass that --max-passes allows.",
    "accepted": "The oracle accepted the work.",
    "max_rounds": "The work was not accepted within --max-rounds.",
    "budget": "The budget is spent.",
    "cancelled": "The run was cancelled.",
    "agent_failed": "The agent failed.",
    "oracle_failed": "The oracle failed.",
    "git_failed": "Git failed.",
}
_FILES_SHOWN, _LINES_SHOWN = 40, 20


class Consumption(Struct, frozen=True):
    requests: int = 0
    hit_rate: float | None = None
    rebilled_tokens: int = 0
    cost: float | None = 0
    unpriced_requests: int = 0  # The cost leaves these out.

    @staticmethod
    def of(reading: Reading) -> "Consumption":
        return msgspec.convert(reading, Consumption, from_attributes=True)


class Pass(Struct):
    files_changed: list[str] = []
    checks: str = "not run"
    check_results: list[Result] = []
    usage: Consumption = Consumption()  # These are the agent's own requests.


class Receipt(Struct):
    currency: Currency
    stop: Stop = "cancelled"
    passes: list[Pass] = []
    checks_passed: bool = False
    delivered: bool = False
    merged: bool = False  # A commit was made.
    branch: str | None = None
    total: Consumption = Consumption()  # This includes the oracle and commit messages.
    problem: str | None = None
    next_step: str | None = None
    notes: list[str] = []
    files: list[str] = []  # These are the run's net change.
    see: str | None = None  # This command shows the change.
    undo: str | None = None  # This command takes the change back.
    commit: str | None = None
    failed_checks: dict[str, str] = {}  # Each failed command printed these last lines.

    def json(self) -> str:
        # Unlike msgspec, this escapes a file's name that is not valid Unicode.
        return json.dumps(msgspec.to_builtins(self), indent=2)

    def text(self) -> str:
        rows = [["Pass", "Files", "Checks", "Hit rate", "Cost"]]
        for number, done in enumerate(self.passes, 1):
            files = f"{len(done.files_changed):,}"
            rows.append(self._row(str(number), files, done.checks, done.usage))
        rows.append(self._row("Total", "", "", self.total))
        lines = ["{:<7}{:>5}  {:<18}{:>8}{:>12}".format(*row) for row in rows]
        if others := self.total.requests - sum(done.usage.requests for done in self.passes):
            lines.append(f"The total includes deepwarm's own requests: {others}.")
        if unpriced := self.total.unpriced_requests:
            lines.append(f"The cost leaves out requests with no usage or no price: {unpriced}.")
        for command, output in self.failed_checks.items():
            shown = output.expandtabs(4).split("\n")[-_LINES_SHOWN:]
            lines += ["", f"Failed: {command}", *(f"| {line}" for line in shown)]
        lines += ["", *self._files(), *self.notes, *filter(None, (self._ending(), self.next_step))]
        return "\n".join(map(printable, ["deepwarm: receipt for this run", *lines]))

    def _row(self, name: str, files: str, checks: str, usage: Consumption) -> list[str]:
        rate = percent(usage.hit_rate) if usage.requests else "-"
        return [name, files, checks, rate, money(usage.cost, self.currency)]

    def _files(self) -> list[str]:
        files = [f"  {path}" for path in at_most(_FILES_SHOWN, self.files)]
        commands = {"To see it: ": self.see, "To undo it:": self.undo}
        lines = (f"{label} {text}" for label, text in commands.items() if text)
        return ["Changed in your tree:", *files, *lines, ""] if files else []

    def _ending(self) -> str:
        committed = f" It is committed as {self.commit[:12]}." if self.commit else ""
        if self.delivered:
            return f"{_STOPS[self.stop]} The work is delivered.{committed}"
        because = f": {self.problem.rstrip('.')}" if self.problem else ""
        return f"{_STOPS[self.stop]} The work is not delivered{because}.{committed}"
