"""The process that the manager starts, and how a command can tell what it is doing."""

import io
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

import deepwarm
from deepwarm.agents.terminal import tell
from deepwarm.cli.proxies.fetch import url_of
from deepwarm.cli.serve import serve
from deepwarm.cli.service.plan import VARIABLES, read_plan
from deepwarm.settings import SetupError

# Installed definitions hold this line, so this module and `main` must keep their names.
_START = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as runner; runner.main()"
_MAX_LOG_BYTES = 5 << 20
_PAUSE_SECONDS = 60


class LogFile(io.TextIOBase):
    """A log of bounded size. Since it has no file descriptor, `serve` prints no token to it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, text: str) -> int:
        with suppress(OSError):
            with self._path.open("ab") as file:
                file.write(text.encode(errors="replace"))
            if text.endswith("\n") and self._path.stat().st_size > _MAX_LOG_BYTES:
                self._path.replace(self._path.with_suffix(".old"))
        return len(text)


def command(folder: Path) -> list[str]:
    """Return a command that starts this very copy of deepwarm, even if it isn't installed."""
    python = Path(sys.executable)
    if (windowless := python.with_name("pythonw.exe")).exists():
        python = windowless
    return [str(python), "-P", "-c", _START, str(Path(deepwarm.__file__).parents[1]), str(folder)]


def main() -> None:
    folder = Path(sys.argv[2])
    sys.stdout = sys.stderr = LogFile(folder / "service.log")
    try:
        plan = read_plan(folder)
        # The manager's own variables must not add to those of the plan.
        for name in list(filter(VARIABLES.fullmatch, os.environ)):
            del os.environ[name]
        os.environ.update(plan.variables)
        if sys.platform != "win32":
            time.tzset()
        settings = plan.settings()
        (folder / "address").write_text(url_of(settings))
        with FileLock(folder / "lock"):
            serve(settings, None)
    except SetupError as error:
        tell(str(error))
        time.sleep(_PAUSE_SECONDS)  # The manager would try again within seconds.
        sys.exit(2)


def address(folder: Path) -> str:
    """Return the service's address, or nothing if the service isn't running.

    It holds a lock while it serves, so another proxy on the same port is not taken for it.
    """
    with suppress(OSError):
        if (folder / "lock").exists():
            try:
                with FileLock(folder / "lock", timeout=0):
                    pass
            except TimeoutError:
                return (folder / "address").read_text()
    return ""


def last_words(folder: Path) -> str:
    with suppress(OSError):
        return (folder / "service.log").read_text("utf-8", "replace").strip().rpartition("\n")[2]
    return ""
