"""Run the user's checks, and say what the agent needs to know about them.

The checks pass only if every command passed and none of them changed the tree. A runner, which
runs the affected tests first, can fail the checks early, but it can never make them pass.
"""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Literal

import msgspec

from deepwarm import settings
from deepwarm.ledger.text import printable
from deepwarm.settings import SetupError
from deepwarm.tasks.affected import Affected, find_affected
from deepwarm.tasks.processes import supervise

WINDOWS = sys.platform == "win32"
MAX_OUTPUT_BYTES = 1 << 30  # A check that prints in an endless loop must not fill the disk.
MAX_FILES_BYTES = 6000 if WINDOWS else 100_000  # A command line has room for this many.
_MAX_NAMED_TESTS = 30
_TAIL_BYTES, _TAIL_LINES, _TAIL_CHARACTERS, _LINE_CHARACTERS = 1 << 16, 60, 4000, 400
_TERMINAL_CODE = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[ -/]*[0-~])|[\0-\b\v\f\x0e-\x1f\x7f]"
)
# These mean that a runner tested nothing. Pytest exits with 5, and shells with 126 or 127.
_UNTESTED_STATUSES = (5, 126, 127)
_UNTESTED_OUTPUT = re.compile(r"(?m)^(No test(s| files) found|.*python[\w.]*: No module named \w)")

Outcome = Literal["passed", "failed", "timed_out", "changed_tree", "skipped"]


class Result(msgspec.Struct, frozen=True):
    command: str
    outcome: Outcome
    status: int | None = None  # A program that never ran, or was stopped, has none.
    seconds: float = 0
    fast: bool = False


@dataclass(frozen=True)
class Checked:
    results: list[Result]
    tests: list[str]
    feedback: str

    @property
    def passed(self) -> bool:
        return not any(map(_is_failure, self.results))

    @property
    def summary(self) -> str:
        failures = list(filter(_is_failure, self.results))
        if not failures:
            if any(not result.fast for result in self.results):
                return "passed"
            ran = any(result.outcome == "passed" for result in self.results)
            return "fast only" if ran else "none"
        if len(failures) > 1:
            return f"{len(failures)} failed"
        return ("fast " if failures[0].fast else "") + failures[0].outcome.replace("_", " ")


@dataclass(frozen=True)
class Command:
    text: str  # This is how it is shown.
    words: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    fast: bool = False


class Checks:
    def __init__(
        self,
        commands: Sequence[str],
        settings: settings.Task,
        fast: bool,
        tell: Callable[[str], None],
    ) -> None:
        if fast and not settings.runners:
            raise SetupError("--fast-checks needs a runner: add [[task.runners]] to the settings")
        self._commands = [_parse(command, tell) for command in commands]
        self._runners = settings.runners if fast else ()
        self._seconds = settings.check_seconds
        self._tell = tell
        self._affected = Affected()
        self._affected_for: tuple[str, set[str]] | None = None

    def run(
        self, root: Path, folder: Path, changed: Sequence[str], fingerprint: Callable[[], str]
    ) -> Checked:
        """Run the runners in `root`, then the checks in `folder`. `fingerprint` names the tree."""
        tree = fingerprint()
        if self._affected_for != (tree, set(changed)):
            self._affected = find_affected(root, changed)
            self._affected_for = (tree, set(changed))
            if self._affected.capped:
                self._tell(self._affected.capped)
        results: list[Result] = []
        paragraphs = []
        for command in [*self._fast_commands(), *self._commands]:
            if not command.fast and any(each.fast and _is_failure(each) for each in results):
                results.append(Result(command.text, "skipped"))
                paragraphs.append(f"The check `{command.text}` is skipped until those tests pass.")
                self._tell(f"Skipped, as a fast check did not pass: {command.text}")
                continue
            self._tell(f"Checking: {command.text}")
            result, what_happened, output = self._execute(command, root if command.fast else folder)
            before, tree = tree, fingerprint()
            if tree != before:
                what_happened += ", but it changed files in the work tree, so it proves nothing"
                if not _is_failure(result):
                    result = msgspec.structs.replace(result, outcome="changed_tree")
            results.append(result)
            self._tell(f"The check {what_happened} ({result.seconds:.1f} s).")
            if _is_failure(result):
                paragraph = f"The check `{command.text}` {what_happened}."
                if tree != before:
                    paragraph += " If those files are only its output, have git ignore them."
                if output and result.outcome != "changed_tree":
                    paragraph += f" Its last lines:\n\n{_fenced(output)}"
                paragraphs.append(paragraph)
        paragraphs += [_name_tests(self._affected.tests), self._affected.capped]
        return Checked(results, self._affected.tests, "\n\n".join(filter(None, paragraphs)))

    def _fast_commands(self) -> list[Command]:
        commands = []
        for runner in self._runners:
            tests = [test for test in self._affected.tests if _matches(test, runner.patterns)]
            files = _as_arguments(tests)
            if len(files) < len(tests):
                self._tell(f"One command can take only {len(files)} of {len(tests)} tests.")
            if files:
                shown = files if len(files) <= 6 else [*files[:5], f"and {len(files) - 5} more"]
                text = printable(shlex.join(_fill(runner.command, shown)))
                commands.append(Command(text, _fill(runner.command, files), fast=True))
        return commands

    def _execute(self, command: Command, folder: Path) -> tuple[Result, str, str]:
        """Return the result, the same in words, and the end of the output."""
        # Where git does not ignore `__pycache__`, any Python check would change the tree.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **command.env}
        started = time.monotonic()
        outcome: Outcome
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
    # A check is skipped only after a runner's failure, which is then the one that counts.
    return result.outcome not in ("passed", "skipped")


def _parse(text: str, tell: Callable[[str], None]) -> Command:
    """Split a command as a shell would. On Windows, a backslash is part of a path."""
    text = text.strip()
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if WINDOWS else "\\"
    try:
        words = list(lexer)
    except ValueError as error:
        raise SetupError(f"--check {text!r} can't be split into words: {error}") from None
    quoted = r"""'[^']*'|"[^"]*["]""" if WINDOWS else r"""(?s)\\.|'[^']*'|"(\\.|[^"\\])*["]"""
    unquoted = re.sub(quoted, "-", text)
    if operator := re.search(r"[|&;<>`\n]+|\$\(", unquoted):
        raise SetupError(
            f"--check {text!r} has {operator[0]!r}, but checks run without a shell: "
            "use several --check flags, or sh -c '...'"
        )
    if pattern := re.search(r"\*|\$\{?[A-Za-z_]\w*\}?|(?<!\S)~", unquoted):
        tell(f"Checks run without a shell, so the program gets {pattern[0]} as it stands.")
    env = {}
    while words and (variable := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", words[0])):
        env[variable[1]] = variable[2]
        del words[0]
    if not words or not words[0]:
        raise SetupError(f"--check {text!r} names no program")
    return Command(printable(text), words, env)


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may match the whole path or the file's name, and `*` also matches slashes."""
    names = (path, PurePosixPath(path).name)
    return any(fnmatchcase(name, each.replace("**/", "*")) for each in patterns for name in names)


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


def _name_tests(tests: Sequence[str]) -> str:
    if not tests:
        return ""
    lines = [f"- {printable(test)}" for test in tests[:_MAX_NAMED_TESTS]]
    if len(tests) > len(lines):
        lines.append(f"- and {len(tests) - len(lines)} more")
    heading = "By imports and names, the changes may affect these tests (closest first):"
    return "\n".join([heading, *lines])
