"""Every command and its flags, as `--help` shows them.

Each imports its work when it runs, so that serving starts quickly. A flag that seems unused here is
passed on in `context.params`, most often because it is a setting.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Context, Option

from deepwarm import __version__
from deepwarm.cli.options import flags
from deepwarm.cli.options.config import settings_for, state_paths
from deepwarm.cli.options.sources import sections_of
from deepwarm.ledger.reports.groups import Grouping
from deepwarm.settings import SetupError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"deepwarm {__version__}")
        raise typer.Exit


@app.callback()
def deepwarm(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A local proxy that keeps DeepSeek's prompt cache warm."""


@app.command()
def serve(
    context: Context,
    host: flags.Host = None,
    port: flags.Port = None,
    provider: flags.Provider = None,
    upstream: flags.Upstream = None,
    observe: flags.Observe = False,
    eager: flags.Eager = False,
    state: flags.State = None,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Append the traffic to a file, for replay.")
    ] = None,
    log_format: Annotated[str | None, Option(metavar="text|json", help="[default: text]")] = None,
    config: flags.Config = None,
) -> None:
    """Run the proxy."""
    from deepwarm.cli.serve import serve

    serve(settings_for(context.params), record)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    context: Context,
    command: Annotated[
        list[str], Argument(metavar="AGENT", help="After --, the agent and its arguments.")
    ],
    model: flags.Model = None,
    budget: flags.Budget = None,
    off_peak: flags.OffPeak = False,
    provider: flags.Provider = None,
    upstream: flags.Upstream = None,
    observe: flags.Observe = False,
    eager: flags.Eager = False,
    state: flags.UsersState = None,
    no_state: flags.NoState = False,
    config: flags.Config = None,
) -> None:
    """Launch an agent through a proxy of its own, then print a receipt."""
    from deepwarm.cli.proxies.for_an_agent import RunOptions
    from deepwarm.cli.run import run

    raise typer.Exit(run(command, RunOptions.of(context.params)))


def _add_a_task_command(name: str, about: str, usage: str, words_help: str) -> None:
    """`task` and `review` have the same flags, and differ only in that a task has a text."""

    @app.command(name, help=about)
    def command(
        context: Context,
        words: Annotated[list[str], Argument(metavar=usage, help=words_help)],
        check: Annotated[
            list[str] | None, Option(metavar="COMMAND", help="Must pass. Give one for each check.")
        ] = None,
        fast_checks: Annotated[
            bool, Option("--fast-checks", help="Run the affected tests before the checks.")
        ] = False,
        protect: Annotated[
            list[str] | None, Option(metavar="GLOB", help="The agent may not change these files.")
        ] = None,
        commit: Annotated[
            bool, Option("--commit", help="Commit the agent's change, once it is delivered.")
        ] = False,
        base: Annotated[
            str | None,
            Option(metavar="REV", help="Review all since this commit.", hidden=name == "task"),
        ] = None,
        max_passes: Annotated[int | None, Option(metavar="N", help="[default: 4]")] = None,
        budget: flags.Budget = None,
        oracle: Annotated[
            bool, Option("--oracle", help="A second model decides when the work is done.")
        ] = False,
        max_rounds: Annotated[
            int | None, Option(metavar="N", help="The limit with --oracle.  [default: 5]")
        ] = None,
        pack: Annotated[
            bool, Option("--pack", help="Send the likeliest files with the first prompt.")
        ] = False,
        json: Annotated[bool, Option("--json", help="Print the receipt on stdout.")] = False,
        model: flags.Model = None,
        off_peak: flags.OffPeak = False,
        provider: flags.Provider = None,
        upstream: flags.Upstream = None,
        observe: flags.Observe = False,
        eager: flags.Eager = False,
        state: flags.UsersState = None,
        no_state: flags.NoState = False,
        config: flags.Config = None,
    ) -> None:
        from deepwarm.cli.task import task

        raise typer.Exit(task(name, context.params))


_add_a_task_command(
    "task",
    "Have an agent do a task, in passes, in your work tree.",
    "TASK -- AGENT",
    "The task in quotes, and the agent.",
)
_add_a_task_command(
    "review",
    "Have an agent look again at your work, in passes.",
    "-- AGENT",
    "The agent and its arguments.",
)


@app.command()
def service(
    context: Context,
    action: Annotated[
        Literal["install", "uninstall", "remove", "status"],
        Argument(metavar="ACTION", help="install, uninstall (or remove), or status."),
    ] = "status",
    port: Annotated[str | None, Option(metavar="N", help="[default: 8484]")] = None,
    provider: flags.Provider = None,
    upstream: flags.Upstream = None,
    observe: flags.Observe = False,
    eager: flags.Eager = False,
    config: flags.Config = None,
) -> None:
    """Keep the proxy running from login on. The flags are for install."""
    from deepwarm.cli.service.actions import install, status, uninstall

    if action == "install":
        return install(config, sections_of(context.params))
    if sections_of(context.params):
        raise SetupError(f"{action} takes no flags; they are for `deepwarm service install`")
    if action != "status":
        return uninstall()
    raise typer.Exit(0 if status() else 1)


@app.command()
def connect(
    context: Context,
    agent: Annotated[
        str | None, Argument(metavar="AGENT", help="Without one, all of them.")
    ] = None,
    shell: Annotated[
        Literal["posix", "powershell"] | None,
        Option(help="The syntax.  [default: powershell on Windows]"),
    ] = None,
    write_catalog: Annotated[
        bool, Option("--write-catalog", help="Also write Codex's model catalogue.")
    ] = False,
    host: flags.Host = None,
    port: flags.Port = None,
    config: flags.Config = None,
) -> None:
    """Print the setting that points an agent at the proxy."""
    from deepwarm.cli.connect import connect
    from deepwarm.cli.proxies.fetch import url_of

    settings = settings_for(context.params)
    connect(agent, url_of(settings), shell, write_catalog, settings.prices)


@app.command()
def stats(
    context: Context,
    watch: Annotated[bool, Option("--watch", help="Refresh every two seconds.")] = False,
    json: Annotated[bool, Option("--json", help="Print /stats as it is.")] = False,
    line: Annotated[bool, Option("--line", help="Print one line, for a status bar.")] = False,
    link: Annotated[
        bool, Option("--link", help="Print the dashboard's link, with its token.")
    ] = False,
    host: flags.Host = None,
    port: flags.Port = None,
    state: flags.OnlyState = None,
    config: flags.Config = None,
) -> None:
    """Show the running proxy's figures, or else the state file's."""
    from deepwarm.cli.stats import print_link, stats, watch_stats
    from deepwarm.cli.stats import watch as keep_printing
    from deepwarm.cli.stats_line import line as one_line

    if json and line:
        raise SetupError("give --json or --line, not both")
    if link and (json or line or watch or state):
        raise SetupError("give --link without --json, --line, --watch or --state")
    if line:
        given = {"host": host, "port": port, "state": state, "config": config}
        text = partial(one_line, {name: str(value) for name, value in given.items() if value})
        return keep_printing(text) if watch else print(text())
    settings = settings_for(context.params)
    if link:
        return print_link(settings)
    (watch_stats if watch else stats)(settings, state is not None, json)


@app.command("open")
def open_dashboard(
    context: Context,
    host: flags.Host = None,
    port: flags.Port = None,
    state: flags.OnlyState = None,
    config: flags.Config = None,
) -> None:
    """Open the dashboard in a browser, with or without a running proxy."""
    from deepwarm.cli.open import open_dashboard

    open_dashboard(settings_for(context.params), state is not None)


@app.command()
def report(
    context: Context,
    by: Annotated[Grouping, Option(help="One row for each of these.")] = "day",
    since: flags.Moment = None,
    until: flags.Moment = None,
    format: Annotated[Literal["table", "json", "csv"], Option()] = "table",
    state: flags.UsersState = None,
    config: flags.Config = None,
) -> None:
    """Show where the money went, from the state file."""
    from deepwarm.cli.report import report

    report(state_paths(settings_for(context.params)), by, since, until, format)


@app.command()
def forget(
    context: Context,
    all: Annotated[bool, Option("--all", help="Remove the figures too.")] = False,
    state: flags.UsersState = None,
    config: flags.Config = None,
) -> None:
    """Remove the stored prompts from the state file."""
    from deepwarm.cli.forget import forget

    for path in state_paths(settings_for(context.params)):
        forget(path, figures_too=all)


@app.command()
def replay(
    context: Context,
    files: Annotated[list[Path], Argument(metavar="FILE", help="From serve --record.")],
    max_rebilled: Annotated[
        int | None, Option(min=0, metavar="N", help="Fail if, sent directly, a file re-bills more.")
    ] = None,
    max_waste: Annotated[
        int | None, Option(min=0, metavar="N", help="The same, without compaction and the like.")
    ] = None,
    proxied: Annotated[
        bool, Option("--proxied", help="Hold the proxied run to those limits instead.")
    ] = False,
    provider: flags.Provider = None,
    eager: flags.Eager = False,
    tokenizer: flags.Tokenizer = None,
    config: flags.Config = None,
) -> None:
    """Play recordings on the simulator, direct and proxied. Offline."""
    from deepwarm.cli.replay import Limits, replay

    settings = settings_for(context.params)
    raise typer.Exit(replay(files, settings, tokenizer, Limits(max_rebilled, max_waste, proxied)))


@app.command()
def doctor(
    context: Context,
    agent: Annotated[
        str | None, Argument(metavar="AGENT", help="Also check that it goes through the proxy.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Also run the paid checks; asks first.")] = False,
    accept_cost: Annotated[bool, Option("--accept-cost", help="Don't ask.")] = False,
    tries: Annotated[int, Option(min=1, max=100, metavar="N", help="For each live rate.")] = 5,
    host: flags.Host = None,
    port: flags.Port = None,
    provider: flags.Provider = None,
    upstream: flags.Upstream = None,
    config: flags.Config = None,
) -> None:
    """Check the settings, the port, the upstream and the prices."""
    from deepwarm.cli.doctor import doctor

    settings = settings_for(context.params)
    failed = doctor(settings, agent)
    passed = not failed
    if live and "upstream" in failed:
        print("The live check needs the upstream, so it was not run.")
    elif live:
        from deepwarm.cli.doctor.live import live as live_checks

        passed &= live_checks(settings, accept_cost, tries)
    raise typer.Exit(0 if passed else 1)


@app.command()
def demo(
    what: Annotated[
        Literal["task"] | None, Argument(metavar="[task]", help="Show a whole task instead.")
    ] = None,
    tokenizer: flags.Tokenizer = None,
) -> None:
    """Compare a scripted agent's bills, direct and proxied. Offline."""
    from deepwarm.cli.demo import demo, demo_task

    if what:
        raise typer.Exit(demo_task(tokenizer))
    demo(tokenizer)


@app.command()
def simulate(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8485,
    tokenizer: flags.Tokenizer = None,
) -> None:
    """Serve an offline DeepSeek, to use as --upstream."""
    from deepwarm.cli.simulate import simulate

    simulate(port, tokenizer)
