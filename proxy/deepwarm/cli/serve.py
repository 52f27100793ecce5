"""`deepwarm serve`."""

import logging
import sys
from contextlib import closing, suppress
from pathlib import Path

from deepwarm import __version__
from deepwarm.cli.options.config import state_file
from deepwarm.cli.proxies.assembly import assembled_app
from deepwarm.cli.proxies.dashboard_link import link_for, sharing_token
from deepwarm.providers.provider import Provider
from deepwarm.server import hosting
from deepwarm.server.log import Log
from deepwarm.server.tuning import tune
from deepwarm.settings import Settings
from deepwarm.text.display import printable


def serve(settings: Settings, record: Path | None) -> None:
    # `budget.run` limits one run of an agent, and would stop a lasting proxy for good.
    budget = settings.budget.model_copy(update={"run": None})
    settings = settings.model_copy(update={"budget": budget})
    state, notices = state_file(settings, remembers=False), list[str]()
    is_for_a_budget = state is not None and not state.keeps_prompts
    if state and is_for_a_budget:
        notices.append(f"the budget's figures, and no prompts, are kept in {state.path}.")

    def forget_state(problem: str) -> None:
        notices[:] = [f"{problem}. The budget counts only from this start; see --state."]

    with (
        hosting.listen(settings.server.host, settings.server.port) as listener,
        closing(Log(settings, sys.stdout)) as log,
        assembled_app(
            settings, log.say, state, record, forget_state if is_for_a_budget else None
        ) as app,
        sharing_token(
            url := hosting.url(*listener.getsockname()[:2]), app.access.made_token, notices.append
        ),
    ):
        app.forwarder.listeners.append(log.request)
        logging.getLogger().addHandler(log)
        server = hosting.server(app, settings.server.shutdown_seconds)
        server.stop_on_signals()
        _announce(settings, app.core.provider, url, app.access.made_token, log)
        for notice in notices:
            log.say(printable(notice))
        _allow_many_connections()
        tune()
        server.run([listener])


def _announce(settings: Settings, provider: Provider, url: str, token: str, log: Log) -> None:
    doing = "observing" if settings.server.observe else "forwarding to"
    title = f"deepwarm {__version__}, {doing} {provider.url}, as {provider.title}"
    if settings.server.log_format == "json":
        return log.say(title, base_url=f"{url}/v1")
    print(f"{title}\n  Base URL     {url}/v1\n  Claude Code  {url}/anthropic")
    print(f"  Dashboard    {link_for(sys.stdout, url, token)}\n")


def _allow_many_connections() -> None:
    """Each stream takes two file descriptors, and the usual limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
