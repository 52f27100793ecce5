"""`deepwarm task` and `deepwarm review`: put a run together, around a proxy of its own."""

import os
import signal
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from deepwarm.agents.choices import host_of
from deepwarm.agents.launch import recognise
from deepwarm.cli.config import state_path
from deepwarm.cli.run import CannotStart, RunOptions, proxy_for
from deepwarm.settings import Settings, SetupError, Upstream
from deepwarm.tasks import prompts
from deepwarm.tasks.agent import Agent
from deepwarm.tasks.checks import Checks
from deepwarm.tasks.client import Client
from deepwarm.tasks.commit_message import commit_message
from deepwarm.tasks.folder import Folder
from deepwarm.tasks.interrupts import cancellable, uninterrupted
from deepwarm.tasks.meter import Meter
from deepwarm.tasks.oracle import Oracle
from deepwarm.tasks.pack import build_pack
from deepwarm.tasks.passes import Run
from deepwarm.tasks.receipt import Receipt
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.scratch import ScratchBranch
from deepwarm.tasks.spending import Spending
from deepwarm.tasks.starting import find_start
from deepwarm.tasks.workspace import Workspace
from deepwarm.terminal import quote, say, tell

_NOT_DELIVERED = 1


@dataclass(frozen=True)
class TaskOptions:
    """What the flags of `task` and `review` ask for, beyond the settings."""

    task: str | None  # A review has none.
    checks: list[str]
    fast_checks: bool
    budget: float | None
    oracle: bool
    pack: bool
    json: bool
    review_command: str  # This would go on with the run, with the same flags.


def task(words: list[str], flags: TaskOptions, options: RunOptions) -> int:
    try:
        with cancellable():
            receipt = _run(words, flags, options)
    except CannotStart as error:
        tell(str(error))
        return error.status
    except KeyboardInterrupt:
        tell("interrupted before the first pass, so nothing was changed.")
        receipt = Receipt(options.settings.prices.currency)
    else:
        say(f"\n{receipt.text()}")
    if flags.json:
        print(receipt.json())
    if receipt.delivered:
        return 0
    return 128 + signal.SIGINT if receipt.stop == "cancelled" else _NOT_DELIVERED


def _run(words: list[str], flags: TaskOptions, options: RunOptions) -> Receipt:
    settings, here, key = options.settings, Path.cwd(), os.environ.get("DEEPSEEK_API_KEY")
    repository = Repository.around(here)
    # All that can be refused is refused now, before any wait and before any money is spent.
    agent = Agent(recognise(words), here, in_repository=repository is not None)
    checks = Checks(flags.checks, settings.task, flags.fast_checks, tell)
    if flags.oracle and not key and host_of(settings.upstream.url) == host_of(Upstream().url):
        raise SetupError("set DEEPSEEK_API_KEY: the oracle needs it")
    if repository is None and not (flags.oracle and flags.task):
        raise SetupError("this is not a git repository, and only `task --oracle` works outside one")
    with ExitStack() as ending, ExitStack() as stack:
        if repository:
            repository.check_git()
            if options.state and repository.would_commit(file := options.state.path):
                raise SetupError(f"{file} would be committed: name another with --state")
            stack.enter_context(repository.locked())
            find_start(repository, flags.task)
        proxy = stack.enter_context(proxy_for(words, options))
        token = settings.server.token and settings.server.token.get_secret_value()
        client = stack.enter_context(Client(proxy.url, key, token or None))
        with proxy.launch(proxy.command.arguments):
            pass  # A launch that would be refused must say so before there is a branch.
        workspace, text = _workspace(repository, flags.task, here)
        spending = Spending(Meter(client), flags.budget)
        run = Run(
            task=text,
            workspace=workspace,
            folder=here,
            ask_agent=lambda prompt: agent.ask(prompt, proxy.launch, spending.is_overspending),
            write_message=partial(commit_message, client),
            checks=checks,
            spending=spending,
            receipt=Receipt(settings.prices.currency, branch=workspace.branch),
            template=settings.task.review_prompt or prompts.LOOK_AGAIN,
            limit=settings.oracle.max_rounds if flags.oracle else settings.task.max_passes,
            review_command=flags.review_command,
            is_review=flags.task is None,
        )
        if flags.oracle:
            run.oracle = Oracle(client, workspace.root, settings.oracle, text, spending.is_spent)
        if flags.pack:
            remembers = options.state and options.state.keeps_prompts
            store = state_path(Settings()).with_name("pack-budgets.json") if remembers else None
            run.make_pack = lambda changed: build_pack(
                workspace.root,
                text,
                "task" if flags.task else "review",
                changed,
                settings.pack,
                store,
            )
        receipt = run.to_the_end()
        ending.enter_context(uninterrupted())  # The receipt is due, however the proxy stops.
    proxy.print_warnings()
    if receipt.passes and not any(done.usage.requests for done in receipt.passes):
        command = proxy.command
        tell(f"no request to a model came from {command.title}. {command.recipe.if_silent}")
    return receipt


def _workspace(
    repository: Repository | None, task: str | None, here: Path
) -> tuple[Workspace, str]:
    """Return the workspace and the task. The tree may have changed while the run waited."""
    if repository is None:
        return Folder(here), task or ""
    start = find_start(repository, task)
    if start.existing:
        tell("this work is there already:")
        quote(start.existing, " ")
    return ScratchBranch(repository, start), start.original.task or prompts.REVIEW_TASK
