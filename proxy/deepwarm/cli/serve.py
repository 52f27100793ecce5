"""`deepwarm serve`."""

import logging
import sys
from contextlib import closing, suppress
from pathlib import Path

from deepwarm import __version__
from deepwarm.cli.running import running
from deepwarm.server import hosting
from deepwarm.server.log import Log
from deepwarm.server.tuning import tune
from deepwarm.settings import Settings, expanded


def serve(settings: Settings, record: Path | None) -> None:
    state = settings.state.file and expanded(settings.state.file)
    with (
        hosting.listen(settings.server.host, settings.server.port) as listener,
        closing(Log(settings, sys.stdout)) as log,
        running(settings, log.say, state, record) as app,
    ):
        app.relay.listeners.append(log.request)
        logging.getLogger().addHandler(log)
        server = hosting.server(app, settings.server.shutdown_seconds)
        server.stop_on_signals()
        _announce(settings, hosting.url(settings.server.host, listener.getsockname()[1]), log)
        _allow_many_connections()
        tune()
        server.run([listener])


def _announce(settings: Settings, url: str, log: Log) -> None:
    doing = "observing" if settings.server.observe else "forwarding to"
    title = f"deepwarm {__version__}, {doing} {settings.upstream.url}"
    if settings.server.log_format == "json":
        return log.say(title, base_url=f"{url}/v1")
    print(f"{title}\n  Base URL     {url}/v1\n  Claude Code  {url}/anthropic")
    print(f"  Dashboard    {url}/\n")


def _allow_many_connections() -> None:
    """Each stream takes two file descriptors, and the usual limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
