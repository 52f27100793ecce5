"""`deepwarm run`: one agent at the user's terminal, and then a receipt."""

import signal
import subprocess
import time
from collections.abc import Callable

from deepwarm.agents.launch import Command
from deepwarm.agents.terminal import handling, say, shell_status, tell
from deepwarm.cli.proxies.for_an_agent import (
    AgentProxy,
    CannotStart,
    RunOptions,
    program_named,
    proxy_for,
)
from deepwarm.ledger.ledger import CurrentRun
from deepwarm.ledger.selection import Selection, View
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.reporting import overview, report
from deepwarm.text.display import printable

# The terminal sends these to the agent too, so passing them on would deliver them twice.
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP")


def run(words: list[str], options: RunOptions) -> int:
    try:
        with proxy_for(words, options) as proxy:
            status = run_agent(proxy)
    except KeyboardInterrupt:
        tell("interrupted.")
        return 128 + signal.SIGINT
    print_receipt(proxy, status)
    return status


def run_agent(proxy: AgentProxy) -> int:
    with proxy.launch(proxy.command.arguments) as start:
        program, *rest = start.words
        try:
            return _attend([program_named(program), *rest], start.env)
        except OSError as error:
            raise CannotStart(program, error) from None


def print_receipt(proxy: AgentProxy, status: int) -> None:
    """Call this once the proxy has stopped, when the last request has been booked."""
    say("\n" + receipt_text(proxy.app.core, proxy.app.forwarder.current_run, proxy.command, status))
    proxy.print_warnings()


def _attend(words: list[str], env: dict[str, str]) -> int:
    """Run the agent to its end, and give its status as a shell would."""
    early: list[int] = []
    deliver: Callable[[int], None] = early.append
    with (
        handling(_FROM_THE_KEYBOARD, lambda _: None),
        handling(_PASSED_ON, lambda number: deliver(number)),
        subprocess.Popen(words, env=env, close_fds=False) as child,
    ):
        deliver = child.send_signal
        for number in early:
            deliver(number)
        status = child.wait()
    return shell_status(status)


def receipt_text(core: Core, served: CurrentRun, command: Command, status: int) -> str:
    """Say what a run cost, or else why its agent may have sent no request."""
    if not served.booked:
        opening = f"deepwarm: no request to a model came from {command.title}"
        if served.passed_through:
            return printable(f"{opening}, though it did reach the proxy.")
        ending = f", which exited with {status}" if status else ""
        return printable(f"{opening}{ending}. {command.recipe.if_silent}")
    costliest, marked = served.costliest_break, served.costliest_with_a_mark
    breaks = [*filter(None, [costliest, None if marked is costliest else marked])]
    selection = Selection(View(), core.ledger.this_run(), breaks)
    figures = overview(report(core, selection, time.time()), core.runner.features)
    return f"deepwarm: receipt for this run\n{figures.rstrip()}"
