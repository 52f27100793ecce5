"""`deepwarm task` and `deepwarm review`: put a run together, around a proxy of its own."""

import os
import shlex
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from deepwarm.agents.launch import recognise
from deepwarm.agents.terminal import cancellable, say, tell, uninterrupted
from deepwarm.cli.options.config import state_path
from deepwarm.cli.proxies.for_an_agent import RunOptions, proxy_for
from deepwarm.providers.provider import Provider
from deepwarm.settings import Settings, SetupError
from deepwarm.tasks import prompts
from deepwarm.tasks.agent import HeadlessAgent
from deepwarm.tasks.checks import Checks
from deepwarm.tasks.checks.protected import Protected
from deepwarm.tasks.commit import commit_message, refuse_what_cannot_be_committed
from deepwarm.tasks.meter import Meter
from deepwarm.tasks.oracle import Oracle
from deepwarm.tasks.pack import Kind, build_pack
from deepwarm.tasks.passes import TaskRun
from deepwarm.tasks.progress import Order
from deepwarm.tasks.proxy_client import Client
from deepwarm.tasks.receipt import Receipt
from deepwarm.tasks.starting import StartingPoint, begin, starting_point
from deepwarm.tasks.tree.git import Git
from deepwarm.tasks.tree.repository import Repository

_NOT_DELIVERED = 1


class _Flags(msgspec.Struct):
    """The flags that only `task` and `review` have, and that don't stand for a setting."""

    task: str | None  # A review has none.
    check: list[str] | None
    protect: list[str] | None
    base: str | None
    commit: bool
    fast_checks: bool
    oracle: bool
    pack: bool
    json: bool


def task(name: str, given: dict[str, Any]) -> int:
    text, words = _task_and_agent(name, list(given["words"]))
    flags = msgspec.convert(given | {"task": text}, _Flags)
    if flags.base is not None and text is not None:
        raise SetupError("--base is for review. A task starts from the tree as it is")
    if given["max_rounds"] is not None and not flags.oracle:
        raise SetupError("--max-rounds is the limit with --oracle; without it, use --max-passes")
    # A round is a pass, so either flag limits a run that has an oracle.
    limits = [given[flag] for flag in ("max_rounds", "max_passes") if given[flag] is not None]
    options = RunOptions.of(given | {"max_rounds": min(limits, default=None)})
    try:
        with cancellable():
            receipt = _run(words, flags, options)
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


def _task_and_agent(command: str, words: list[str]) -> tuple[str | None, list[str]]:
    text, agent = (words[0], words[1:]) if command == "task" else (None, words)
    example = 'task "Fix the login"' if command == "task" else "review"
    # A stray word before the dashes would be taken for the program to run.
    after_dashes = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else len(agent)
    if not agent or len(agent) > after_dashes or (text is not None and not text.strip()):
        raise SetupError(f"the command has this form: deepwarm {example} -- claude")
    return text, agent


def _as_a_review(text: str | None, base: str | None) -> str:
    """Return the `review` command that resumes this run. It drops --base, which starts afresh."""
    arguments = sys.argv[2:]
    if text in arguments:
        arguments.remove(text)
    if f"--base={base}" in arguments:
        arguments.remove(f"--base={base}")
    elif base is not None:
        del arguments[(at := arguments.index("--base")) : at + 2]
    return shlex.join(["deepwarm", "review", *arguments])


def _run(words: list[str], flags: _Flags, options: RunOptions) -> Receipt:
    settings, here, provider = options.settings, Path.cwd(), Provider.of(options.settings)
    key = os.environ.get(provider.key_variable)
    repository = Repository.around(here)
    # Mistakes in the command are reported now, before any wait and before any money is spent.
    agent = HeadlessAgent(
        recognise(words), here, repository is not None, settings.task.pass_seconds
    )
    needs_a_key = provider.url == provider.usual_url and not provider.self_hosted
    if flags.oracle and needs_a_key and provider.key_variable and not key:
        raise SetupError(f"set {provider.key_variable}: the oracle needs it")
    if repository is None and (flags.commit or not (flags.oracle and flags.task)):
        raise SetupError("this is not a git repository, and only `task --oracle` works outside one")
    root = repository.root if repository else here
    with ExitStack() as ending, ExitStack() as stack:
        if repository:
            stack.enter_context(repository.locked())
        patterns = [_from_the_top(pattern, root) for pattern in flags.protect or ()]
        asked = Order(flags.task, flags.check or [], patterns, os.path.relpath(here, root))
        point = _starting_point(repository, asked, flags, options)
        order, folder = point.order, root / point.order.folder
        checks = Checks(order.checks, root, folder, settings.task, flags.fast_checks, tell)
        proxy = stack.enter_context(proxy_for(words, options))
        provider = proxy.app.core.provider  # By now a self-hosted upstream has named its model.
        token = settings.server.token and settings.server.token.get_secret_value()
        client = stack.enter_context(Client(proxy.url, key, token or None, provider.key_variable))
        with proxy.launch(proxy.command.arguments):
            pass  # A trial launch reports any bad setting before a snapshot is made.
        protected = _protected(checks, root, folder, order.protect, flags.commit)
        work = begin(root, repository, point, protected)
        text = order.task or prompts.REVIEW_TASK
        if repository:
            so_far = f"git diff {work.progress.start.commit[:12]} {work.progress.ref}"
            tell(f"`{so_far}` shows the passes so far. If this run is killed, `review` goes on.")
        spending = Meter(client, settings.budget.run)

        def must_stop() -> bool:
            work.show_a_sign_of_life()
            return spending.must_stop()

        run = TaskRun(
            task=text,
            work=work,
            here=here,
            ask_agent=lambda prompt: agent.ask(prompt, proxy.launch, must_stop),
            checks=checks,
            spending=spending,
            receipt=Receipt(settings.prices.currency, branch=work.progress.branch),
            template=settings.task.review_prompt or prompts.LOOK_AGAIN,
            limit=settings.oracle.max_rounds if flags.oracle else settings.task.max_passes,
            review_command=_as_a_review(flags.task, flags.base),
        )
        if flags.commit:
            run.write_message = partial(commit_message, client, provider.flash)
        if flags.oracle:
            model = settings.oracle.model or provider.pro or provider.flash
            oracle = settings.oracle.model_copy(update={"model": model})
            run.oracle = Oracle(client, root, oracle, text, spending.is_spent)
        if flags.pack:
            remembers = options.state and options.state.keeps_prompts
            store = state_path(Settings()).with_name("pack-budgets.json") if remembers else None
            kind: Kind = "task" if order.task else "review"
            run.make_pack = partial(
                build_pack, root, text, kind, settings=settings.pack, store=store
            )
        receipt = run.to_the_end()
        ending.enter_context(uninterrupted())  # Ctrl-C must not lose the receipt now.
    proxy.print_warnings()
    if receipt.passes and not any(done.usage.requests for done in receipt.passes):
        command = proxy.command
        tell(f"no request to a model came from {command.title}. {command.recipe.if_silent}")
    return receipt


def _starting_point(
    repository: Repository | None, order: Order, flags: _Flags, options: RunOptions
) -> StartingPoint:
    if repository is None:
        return StartingPoint(order)
    if options.state and repository.has_in_its_tree(file := options.state.path):
        raise SetupError(f"{file} is in the work tree: name another with --state")
    if flags.commit:
        refuse_what_cannot_be_committed(repository)
    point = starting_point(repository, order, flags.base)
    if point.earlier:
        tell("going on with the last run, which was not delivered. `review --base` starts afresh.")
    return point


def _from_the_top(pattern: str, root: Path) -> str:
    """Rebase a pattern with a slash from the current folder. A folder means all its files."""
    if Path(pattern).is_dir():
        pattern = f"{pattern}/*"
    return Path(os.path.relpath(pattern, root)).as_posix() if "/" in pattern else pattern


def _protected(
    checks: Checks, root: Path, folder: Path, patterns: list[str], with_hooks: bool
) -> Protected:
    named = {file for command in checks.commands for file in command.named_files(root, folder)}
    for hook in ("pre-commit", "commit-msg") if with_hooks else ():
        path = Git(root)("rev-parse", "--git-path", f"hooks/{hook}")
        named |= {script for script in (path, f".husky/{hook}") if (root / script).exists()}
    for pattern in patterns:
        if not Protected(root, [], [pattern]).hashes():
            tell(f"--protect {pattern} matches no file yet.")
    return Protected(root, named, patterns)
