"""A proxy of its own for one agent, for as long as `run`, `task` or `review` takes."""

import errno
import logging
import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from deepwarm.agents.choices import chosen_model, names_a_model
from deepwarm.agents.keys import keys_given, with_keys
from deepwarm.agents.launch import Command, check_dialect, model_for, pointed_at, recognise
from deepwarm.agents.places import project
from deepwarm.agents.programs import located, searching_only_path
from deepwarm.agents.start import Start
from deepwarm.agents.terminal import tell
from deepwarm.cli.options.config import StateFile, settings_for, state_file
from deepwarm.cli.proxies.ask_upstream import served_model, serving
from deepwarm.cli.proxies.assembly import assembled_app
from deepwarm.cli.proxies.dashboard_link import link_for, sharing_token
from deepwarm.cli.proxies.prices import model_line, wait_for_off_peak
from deepwarm.cli.stats_line import RUN_VARIABLE
from deepwarm.ledger.entries import Origin
from deepwarm.providers.provider import DEFAULT, Provider
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.server.log import Collector
from deepwarm.server.tuning import tune
from deepwarm.settings import Settings, SetupError
from deepwarm.text.display import printable

_CANNOT_START, _NOT_FOUND = 126, 127  # A shell exits with these too.


@dataclass(frozen=True)
class RunOptions:
    """What the flags that `run`, `task` and `review` share ask for."""

    settings: Settings
    state: StateFile | None
    model: str | None = None
    off_peak: bool = False

    @classmethod
    def of(cls, flags: dict[str, Any]) -> Self:
        if flags["budget"] is not None and not 0 < flags["budget"] < math.inf:
            raise SetupError("--budget must be an amount above zero, such as 0.50")
        if flags["state"] is not None and flags["no_state"]:
            raise SetupError("give --state or --no-state, not both")
        settings = settings_for(flags | {"host": "127.0.0.1"})
        state = None if flags["no_state"] else state_file(settings, settings.state.remember)
        return cls(settings, state, flags["model"], flags["off_peak"])


class CannotStart(SetupError):
    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"can't run {program}: {error.strerror}")
        self.status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_START


@dataclass
class AgentProxy:
    """A running proxy for one agent, which may be run through it any number of times."""

    command: Command
    options: RunOptions
    url: str
    app: App
    env: dict[str, str]
    warnings: list[str]
    said_of_the_model: str = ""

    @contextmanager
    def launch(self, arguments: list[str]) -> Iterator[Start]:
        """Yield what starts the agent once, with these arguments in place of its own."""
        command, settings = replace(self.command, arguments=arguments), self.options.settings
        with pointed_at(self.url, command, self.env, settings, self.options.model) as start:
            line = model_line(command, start.model, settings, time.time())
            if line != self.said_of_the_model:
                self.said_of_the_model = line
                tell(line)
            yield start
        self.warnings += start.warnings

    def print_warnings(self) -> None:
        for warning in dict.fromkeys(self.warnings):
            tell(warning)


@contextmanager
def proxy_for(words: list[str], options: RunOptions) -> Iterator[AgentProxy]:
    """Check the command, start a proxy for it, and wait for off-peak hours if that was asked."""
    program_named(words[0])
    command, provider = recognise(words), Provider.of(options.settings)
    check_dialect(command, provider)
    if options.off_peak and not provider.peak:
        raise SetupError(f"{provider.title} has no off-peak hours to wait for")
    env = with_keys(command.title, command.recipe, os.environ, options.settings)
    env, options = searching_only_path(env), _with_a_model(command, options, provider)
    settings, state = options.settings, options.state
    warnings: list[str] = []
    # The terminal is the agent's, so whatever is logged waits until the agent has ended.
    logging.getLogger().addHandler(Collector(warnings))
    is_new = state is not None and not os.path.exists(state.path)  # noqa: PTH110

    def forget_state(problem: str) -> None:
        nonlocal is_new
        is_new = False
        tell(f"{problem}. This run works from memory, and remembers nothing.")

    with (
        assembled_app(settings, warnings.append, state, if_state_fails=forget_state) as app,
        hosting.in_background(app) as url,
        sharing_token(url, app.access.made_token, tell),
    ):
        tune()
        env = {**env, RUN_VARIABLE: url + app.line.target_for_the_run}
        if provider.name != DEFAULT:
            app.access.keys = keys_given(command.recipe, env, provider)
        if state and is_new:
            kept = "prompts and figures" if state.keeps_prompts else "for the budget, figures"
            tell(f"{kept} are kept in {state.path}; see --no-state.")
        app.forwarder.origin = Origin(_project(), printable(Path(command.title).name))
        tell(f"the dashboard is at {link_for(sys.stderr, url, app.access.made_token)}")
        if options.off_peak:
            with pointed_at(url, command, env, settings, options.model):
                pass  # A trial launch reports any bad setting now, and not after hours of waiting.
            wait_for_off_peak(app.core.tariffs, tell)
        yield AgentProxy(command, options, url, app, env, warnings)


def _with_a_model(command: Command, options: RunOptions, provider: Provider) -> RunOptions:
    """Check `--model`. On a host whose ids aren't known, find one for the agent to use."""
    settings, choice = options.settings, command.recipe.model
    model = None if options.model is None else model_for(command, options.model, provider)
    if choice and not provider.flash:
        is_named = names_a_model(choice, command.arguments)
        name = chosen_model(choice, command.arguments, os.environ) if is_named else model
        name = name or served_model(settings, os.environ.get(provider.key_variable, ""))
        settings = serving(settings, model_for(replace(command, arguments=[]), name, provider))
    return replace(options, settings=settings, model=model)


def program_named(name: str) -> str:
    with suppress(FileNotFoundError):
        program = located(name)
        # A file that can't be run is let through, so that the system says what is wrong with it.
        is_a_file = os.path.dirname(program) and os.path.exists(program)  # noqa: PTH110, PTH120
        if is_a_file or shutil.which(program):
            return program
    raise CannotStart(name, FileNotFoundError(errno.ENOENT, "no such program"))


def _project() -> str:
    try:
        return printable(str(project()))
    except OSError:
        return ""
