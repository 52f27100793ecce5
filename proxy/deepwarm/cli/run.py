"""`deepwarm run`: one agent, with a proxy of its own for as long as it runs."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from deepwarm.agents.launch import pointed_at, recognise, with_keys
from deepwarm.cli.receipt import Receipt
from deepwarm.cli.running import running
from deepwarm.ledger.entries import Origin
from deepwarm.ledger.text import printable
from deepwarm.server import hosting
from deepwarm.settings import Settings

# The terminal sends these to the agent too, so passing them on would deliver them twice.
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP")
_CANNOT_START, _NOT_FOUND = 126, 127


def run(command: list[str], settings: Settings, state: Path | None) -> int:
    # Unlike Popen, `which` finds the .cmd files that npm installs on Windows.
    program = shutil.which(command[0]) or command[0]
    if not (os.path.dirname(program) and os.path.exists(program)):  # noqa: PTH110, PTH120
        _say(printable(f"deepwarm: can't run {program}: no such program"))
        return _NOT_FOUND
    agent = recognise(command)
    env = with_keys(agent, os.environ, settings)
    logging.getLogger().addHandler(logging.NullHandler())  # the terminal is the agent's
    warnings: list[str] = []
    is_new = state is not None and not os.path.exists(state)  # noqa: PTH110

    def forget_state(problem: str) -> None:
        nonlocal is_new
        is_new = False
        _say(printable(f"deepwarm: {problem}. This run works from memory, and remembers nothing."))

    with (
        running(settings, warnings.append, state, if_state_fails=forget_state) as app,
        hosting.in_background(app) as url,
        TemporaryDirectory(prefix="deepwarm-") as scratch,
    ):
        if is_new:
            _say(printable(f"deepwarm: prompts and figures are kept in {state}; see --no-state."))
        app.relay.origin = Origin(_project(), printable(Path(agent.title).name))
        receipt = Receipt(app.core)
        app.relay.listeners.append(receipt.add)
        words, env = pointed_at(url, agent, env, Path(scratch))
        _say(f"deepwarm: the dashboard is at {url}/")
        try:
            status = _attend([program, *words[1:]], env)
        except OSError as error:
            _say(printable(f"deepwarm: can't run {command[0]}: {error.strerror}"))
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_START
    _say("\n" + receipt.text(agent, status))
    for warning in dict.fromkeys(warnings):
        _say(printable(f"deepwarm: {warning}"))
    return status


def _project() -> str:
    """The root of the git repository that this is run in, or else the folder."""
    try:
        here = Path.cwd()
        return printable(
            str(next((p for p in (here, *here.parents) if (p / ".git").exists()), here))
        )
    except OSError:
        return ""


def _attend(words: list[str], env: dict[str, str]) -> int:
    """Run the agent to its end, and give its status as a shell would."""
    early: list[int] = []
    deliver: Callable[[int], None] = early.append
    with (
        _handling(_FROM_THE_KEYBOARD, lambda _: None),
        _handling(_PASSED_ON, lambda number: deliver(number)),
        subprocess.Popen(words, env=env, close_fds=False) as child,
    ):
        deliver = child.send_signal
        for number in early:
            deliver(number)
        status = child.wait()
    return 128 - status if status < 0 else status


@contextmanager
def _handling(names: tuple[str, ...], handle: Callable[[int], None]) -> Iterator[None]:
    numbers = (getattr(signal, name) for name in names if hasattr(signal, name))
    # One that is ignored, as under nohup, stays so for the agent to inherit.
    before = {
        number: signal.signal(number, lambda received, _: handle(received))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _say(text: str) -> None:
    with suppress(OSError):  # after a hang-up there is no terminal
        print(text, file=sys.stderr)
