"""Run the user's checks, and say what the agent needs to know about them.

The checks pass only if every command passed on one and the same tree. If they change the tree, as
`cargo test` may its lock file, they all run once more. A runner, which runs the affected tests
first, can fail the checks early, but it can never make them pass.
"""

import os
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal

import msgspec

from deepwarm import settings
from deepwarm.agents.programs import WINDOWS
from deepwarm.settings import SetupError
from deepwarm.tasks.affected import Affected, find_affected
from deepwarm.tasks.checks.check_command import CheckCommand, parse
from deepwarm.tasks.processes import supervise
from deepwarm.tasks.tree.readable_files import matches
from deepwarm.text.display import at_most, printable

MAX_OUTPUT_BYTES = 1 << 30  # A check that prints in an endless loop must not fill the disk.
MAX_FILES_BYTES = 6000 if WINDOWS else 100_000  # A command line has room for this many.
_TAIL_BYTES, _TAIL_LINES, _TAIL_CHARACTERS, _LINE_CHARACTERS = 1 << 16, 60, 4000, 400
_TERMINAL_CODE = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]*[0-~])|[\0-\b\v\f\x0e-\x1f\x7f]"
)
# These mean that a runner tested nothing. Pytest exits with 5, and shells with 126 or 127.
_UNTESTED_STATUSES = (5, 126, 127)
_UNTESTED_OUTPUT = re.compile(r"(?m)^(No test(s| files) found|.*python[\w.]*: No module named \w)")
_KEEPS_CHANGING = (
    " It does so each time, so it proves nothing. If those files are only its output, have git "
    "ignore them."
)

CheckOutcome = Literal["passed", "failed", "timed_out", "changed_tree", "skipped"]


class Result(msgspec.Struct, frozen=True):
    command: str
    outcome: CheckOutcome
    status: int | None = None  # A program that never ran, or was stopped, has none.
    seconds: float = 0
    fast: bool = False


@dataclass(frozen=True)
class Checked:
    results: list[Result] = field(default_factory=list)
    feedback: str = ""
    last_lines: dict[str, str] = field(default_factory=dict)  # Each failed command printed these.

    @property
    def failures(self) -> list[Result]:
        return list(filter(_is_failure, self.results))

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def summary(self) -> str:
        failures = self.failures
        if not failures:
            if any(not result.fast for result in self.results):
                return "passed"
            ran = any(result.outcome == "passed" for result in self.results)
            return "fast only" if ran else "none"
        if len(failures) > 1:
            return f"{len(failures)} failed"
        return ("fast " if failures[0].fast else "") + failures[0].outcome.replace("_", " ")


class Checks:
    def __init__(
        self,
        commands: Sequence[str],
        root: Path,
        folder: Path,
        settings: settings.Task,
        fast: bool,
        tell: Callable[[str], None],
    ) -> None:
        if fast and not settings.runners:
            raise SetupError("--fast-checks needs a runner: add [[task.runners]] to the settings")
        self.commands = [parse(command, folder, tell) for command in commands]
        self._root, self._folder = root, folder
        self._runners = settings.runners if fast else ()
        self._seconds = settings.check_seconds
        self._tell = tell
        self.affected, self._affected_for = Affected(), set[str]()

    def run(self, changed: Sequence[str], has_changed: Callable[[], bool]) -> Checked:
        """`has_changed` tells whether the work tree has changed since the latest snapshot."""
        # A test is affected by importing a changed file, so more edits to that file add none.
        if self._affected_for != set(changed):
            self.affected, self._affected_for = find_affected(self._root, changed), set(changed)
            if self.affected.capped:
                self._tell(self.affected.capped)
        checked, has_changed_the_tree = self._run_all(has_changed)
        if has_changed_the_tree:
            self._tell("The checks changed the tree, so they run once more.")
            checked, _ = self._run_all(has_changed)
        return checked

    def _run_all(self, has_changed: Callable[[], bool]) -> tuple[Checked, bool]:
        is_changed, paragraphs, last_lines = False, [], {}
        results: list[Result] = []
        for command in (*self._fast_commands(), *self.commands):
            if not command.fast and any(each.fast and _is_failure(each) for each in results):
                results.append(Result(command.text, "skipped"))
                paragraphs.append(f"The check `{command.text}` is skipped until those tests pass.")
                self._tell(f"Skipped, as a fast check did not pass: {command.text}")
                continue
            self._tell(f"Checking: {command.text}")
            result, what_happened, output = self._execute(command)
            if changes_the_tree := has_changed():
                is_changed = True
                what_happened += ", but it changed files in the work tree"
                if not _is_failure(result):
                    result, output = msgspec.structs.replace(result, outcome="changed_tree"), ""
            results.append(result)
            self._tell(f"The check {what_happened} ({result.seconds:.1f} s).")
            if _is_failure(result):
                advice = _KEEPS_CHANGING if changes_the_tree else ""
                quoted = f" Its last lines:\n\n{_fenced(output)}" if output else ""
                paragraphs.append(f"The check `{command.text}` {what_happened}.{advice}{quoted}")
                last_lines[command.text] = output or what_happened
        return Checked(results, "\n\n".join(paragraphs), last_lines), is_changed

    def _fast_commands(self) -> list[CheckCommand]:
        commands = []
        for runner in self._runners:
            tests = [test for test in self.affected.tests if matches(test, runner.patterns)]
            files = _as_arguments(tests)
            if len(files) < len(tests):
                self._tell(f"One command can take only {len(files)} of {len(tests)} tests.")
            if files:
                text = printable(shlex.join(_fill(runner.command, at_most(5, files))))
                commands.append(CheckCommand(text, _fill(runner.command, files), fast=True))
        return commands

    def _execute(self, command: CheckCommand) -> tuple[Result, str, str]:
        """Return the result, the same in words, and the end of the output."""
        folder = self._root if command.fast else self._folder
        # Where git does not ignore `__pycache__`, any Python check would change the tree.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **command.env}
        started = time.monotonic()
        outcome: CheckOutcome
        with TemporaryFile() as log:

            def too_long() -> bool:
                return os.fstat(log.fileno()).st_size > MAX_OUTPUT_BYTES

            def must_stop() -> bool:
                return time.monotonic() - started > self._seconds or too_long()

            try:
                status = supervise(command.words, folder, env, b"", log, log, must_stop)
            except (OSError, ValueError) as error:
                outcome = "skipped" if command.fast else "failed"
                result = Result(command.text, outcome, fast=command.fast)
                return result, f"could not be started: {error}", ""
            output = _last_lines(log)
            if status == 0:
                outcome, words = "passed", "passed"
            elif status is None and too_long():
                outcome, words = "failed", "was stopped, as it printed over 1 GiB"
            elif status is None:
                outcome, words = "timed_out", f"was stopped at its limit of {self._seconds:g} s"
            elif command.fast and (status in _UNTESTED_STATUSES or _UNTESTED_OUTPUT.search(output)):
                outcome, words = "skipped", f"ran no tests, and ended with status {status}"
            else:
                outcome, words = "failed", f"failed with status {status}"
        seconds = round(time.monotonic() - started, 2)
        return Result(command.text, outcome, status, seconds, command.fast), words, output


def _is_failure(result: Result) -> bool:
    # A runner is skipped if it finds no tests, and a check only if a runner has already failed.
    return result.outcome not in ("passed", "skipped")


def _as_arguments(tests: Sequence[str]) -> list[str]:
    """Return as many tests as fit on a command line, in a form that can only be a path."""
    arguments, size = [], 0
    for test in tests:
        size += len(os.fsencode(test)) + 5
        if size > MAX_FILES_BYTES:
            break
        # Windows runs a .cmd program through its shell, which would act on these characters.
        if not (WINDOWS and re.search(r"[&^%]", test)):
            arguments.append(f"./{test}" if test.startswith(("-", "@", "+")) else test)
    return arguments


def _fill(words: Sequence[str], files: Sequence[str]) -> list[str]:
    return [each for word in words for each in (files if word == "{files}" else [word])]


def _last_lines(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    text = _TERMINAL_CODE.sub("", log.read(_TAIL_BYTES).decode(errors="replace"))
    lines = []
    for line in text.rstrip().split("\n")[-_TAIL_LINES:]:
        # A progress bar redraws its line after a carriage return, and only the last state counts.
        line = line.rstrip().rpartition("\r")[2]
        half = _LINE_CHARACTERS // 2
        lines.append(f"{line[:half]}…{line[-half:]}" if len(line) > _LINE_CHARACTERS else line)
    return "\n".join(lines)[-_TAIL_CHARACTERS:]


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall(r"``+", text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}"
