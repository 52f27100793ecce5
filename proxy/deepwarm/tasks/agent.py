"""Give the user's agent one prompt after another, and take its answers."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from deepwarm.agents.choices import is_chosen
from deepwarm.agents.launch import Command
from deepwarm.agents.programs import located
from deepwarm.agents.start import Start
from deepwarm.agents.terminal import quote
from deepwarm.settings import SetupError
from deepwarm.tasks.processes import supervise

PROMPT = "{prompt}"
Launcher = Callable[[list[str]], AbstractContextManager[Start]]
_MARGIN = "|"


class PassEnd(NamedTuple):
    answer: str = ""
    failure: str = ""  # This says why the agent failed, if it did.
    was_stopped: bool = False


class HeadlessAgent:
    def __init__(self, command: Command, folder: Path, in_repository: bool, seconds: float) -> None:
        self._seconds = seconds  # A pass may take this long.
        self._command, self._folder, self._in_repository = command, folder, in_repository
        # Users who place the prompt themselves get their own command, even for a known agent.
        self._takes_argument = any(PROMPT in word for word in command.arguments)
        self._headless = None if self._takes_argument else command.recipe.headless
        self._session: str | None = None
        self._refuse_what_cannot_work()

    def _refuse_what_cannot_work(self) -> None:
        title, program = self._command.title, ""
        with suppress(FileNotFoundError):  # The launch reports a missing program.
            program = located(self._command.program[0], self._folder)
        if self._takes_argument and program.lower().endswith((".cmd", ".bat")):
            raise SetupError(f"a shell would read {PROMPT} for {title}: let it read stdin instead")
        for word in self._command.arguments:
            if self._headless and word.partition("=")[0] in (*self._headless.reserved, "--"):
                raise SetupError(f"leave out {word}: deepwarm starts and resumes {title} itself")

    def ask(self, prompt: str, launch: Launcher, must_stop: Callable[[], bool]) -> PassEnd:
        """Run one pass. What the agent prints is shown as it comes."""
        title, session = self._command.title, self._session or str(uuid.uuid4())
        deadline = time.monotonic() + self._seconds

        def is_over() -> bool:
            return time.monotonic() > deadline or must_stop()

        try:
            os.chdir(self._folder)  # Git may have removed this folder and made it again.
            with launch(self._arguments(session)) as start:
                answer_file = start.scratch / "answer.txt"
                status, printed = self._run(start, prompt, answer_file, is_over)
                written = _text(answer_file.read_bytes()) if answer_file.exists() else None
        except OSError as error:
            return PassEnd(failure=f"{title} could not be run: {error}")
        except SetupError as error:
            return PassEnd(failure=str(error))
        answer, failure = printed, ""
        if self._headless and (key := self._headless.session_key):
            events = list(_events(printed))
            answer, failure = _last_text(events) if written is None else written, _failure(events)
            quote(answer, _MARGIN)
            session = self._session or next((str(e[key]) for e in events if e.get(key)), "")
        self._session = session
        if status is None and time.monotonic() > deadline:
            limit = f"task.pass_seconds ({self._seconds:g} s)"
            return PassEnd(answer, f"{title} was stopped at {limit}")
        if status is None:
            return PassEnd(answer, was_stopped=True)
        if status or failure:
            return PassEnd(answer, f"{title} exited with {status}{failure and ': '}{failure}")
        return PassEnd(answer, "" if session else f"{title} did not name its conversation")

    def _arguments(self, session: str) -> list[str]:
        theirs, how = self._command.arguments, self._headless
        if how is None:
            return theirs
        if theirs and theirs[0] in how.subcommand:
            theirs = theirs[1:]
        ours: list[str] = []
        if how.may_edit and not is_chosen(how.may_edit, theirs, {}):
            ours += how.may_edit.args
        if not self._in_repository:
            ours += [flag for flag in how.without_git if flag not in theirs]
        ours += how.later if self._session else how.first
        return [*how.subcommand[:1], *theirs, *(session if w == "{session}" else w for w in ours)]

    def _run(
        self, start: Start, prompt: str, answer_file: Path, must_stop: Callable[[], bool]
    ) -> tuple[int | None, str]:
        # The prompt goes in last, so that nothing takes a part of it for a flag or a placeholder.
        prompt = prompt.replace("\0", "\\0")
        words = [str(answer_file) if word == "{answer}" else word for word in start.words]
        words = [word.replace(PROMPT, prompt) for word in words]
        stdin = b"" if self._takes_argument else prompt.encode(errors="replace")
        # Where git does not ignore `__pycache__`, a mere import would count as work.
        env = {**start.env, "PYTHONDONTWRITEBYTECODE": "1"}
        out, err = start.scratch / "stdout", start.scratch / "stderr"
        with (
            out.open("ab") as stdout,
            err.open("ab") as stderr,
            out.open("rb") as new_out,
            err.open("rb") as new_err,
        ):
            prints_events = self._headless and self._headless.session_key
            shown = [new_err] if prints_events else [new_err, new_out]

            def watch() -> bool:
                _show_new_lines(shown)
                return must_stop()

            try:
                status = supervise(words, self._folder, env, stdin, stdout, stderr, watch)
            finally:
                for file in shown:
                    quote(_text(file.read()), _MARGIN)
        return status, _text(out.read_bytes())


def _show_new_lines(files: Sequence[IO[bytes]]) -> None:
    for file in files:
        lines, _, unfinished = file.read().rpartition(b"\n")
        file.seek(-len(unfinished), 1)
        quote(_text(lines), _MARGIN)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _events(printed: str) -> Iterator[dict[str, Any]]:
    """Codex and opencode print JSON lines."""
    for line in printed.split("\n"):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=dict[str, Any])


def _last_text(events: list[dict[str, Any]]) -> str:
    for event in reversed(events):
        match event:
            case {"type": "text", "part": {"text": str(text)}}:
                return text
    return ""


def _failure(events: list[dict[str, Any]]) -> str:
    """Return the error with which the pass ended. An earlier one was overcome."""
    match events[-1:]:
        case [{"error": {"message": str(message)} | {"data": {"message": str(message)}}}]:
            return message
        case [{"error": error}] if error:
            return str(error)
    return ""
