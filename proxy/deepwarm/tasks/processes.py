"""Run other programs, and leave none of them running after an interruption."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from deepwarm.agents.programs import located
from deepwarm.agents.terminal import shell_status

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 5  # A program has this long to end by itself, once it has been asked to.


def run_to_end(
    words: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: bytes = b"",
    seconds: float | None = None,
    at_terminal: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program and return all of its output. What it leaves running is left alone."""
    with TemporaryFile() as out, TemporaryFile() as err:
        child = _start(words, folder, env, stdin, out, err, at_terminal)
        try:
            status = child.wait(seconds)
        except BaseException:
            _let_hooks_tidy_up(child)
            _end(child)
            raise
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, status, out.read(), err.read())


def supervise(
    words: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: bytes,
    stdout: IO[bytes],
    stderr: IO[bytes],
    must_stop: Callable[[], bool],
) -> int | None:
    """Run a program with its output in files, and end it and all that it started.

    `must_stop` is asked ten times a second. The result is the status as a shell would give it, or
    None if the program was stopped. Unlike pipes, files let no forgotten child block the end.
    """
    child = _start(words, folder, env, stdin, stdout, stderr, at_terminal=False)
    try:
        with _guarded(child):
            while not must_stop():
                with suppress(subprocess.TimeoutExpired):
                    return shell_status(child.wait(_POLL_SECONDS))
            return None
    finally:
        _end(child)


@contextmanager
def _guarded(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """If deepwarm is killed outright, a pipe closes, and a small guard then ends the program."""
    if sys.platform == "win32":
        yield
        return
    script = f'read _; kill -s TERM -- "-$1" && sleep {_GRACE_SECONDS} && kill -s KILL -- "-$1"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, "deepwarm-guard", str(child.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def _start(
    words: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: bytes,
    stdout: IO[bytes],
    stderr: IO[bytes],
    at_terminal: bool,
) -> subprocess.Popen[bytes]:
    with TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        return subprocess.Popen(
            [located(words[0], folder), *words[1:]],
            cwd=folder,
            env=env,
            stdin=given,
            stdout=stdout,
            stderr=stderr,
            start_new_session=not at_terminal,
        )


def _let_hooks_tidy_up(child: subprocess.Popen[bytes]) -> None:
    """A hook may have put the user's changes aside. It puts them back only after a Ctrl-C."""
    deadline, number = time.monotonic() + _GRACE_SECONDS, int(signal.SIGINT)
    while sys.platform != "win32" and _signal_group(child, number) and time.monotonic() < deadline:
        number = 0  # From here on, this only asks whether any process of the group is left.
        child.poll()
        time.sleep(0.01)


def _end(child: subprocess.Popen[bytes]) -> None:
    """End a program and its process group. It is asked first, so that git removes its locks."""
    if sys.platform == "win32":
        if child.poll() is None:
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            subprocess.run([taskkill, "/T", "/F", "/PID", str(child.pid)], capture_output=True)
        child.wait()
        return
    try:
        if not _signal_group(child, signal.SIGTERM):
            child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
    finally:
        _signal_group(child, signal.SIGKILL)
        child.kill()
        child.wait()


def _signal_group(child: subprocess.Popen[bytes], number: int) -> bool:
    try:
        os.killpg(child.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
