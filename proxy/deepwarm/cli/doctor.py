"""`deepwarm doctor`: the checks that cost nothing."""

import asyncio
from collections.abc import Callable
from datetime import date

from deepwarm.cli.stats import fetch
from deepwarm.core import Core
from deepwarm.features import FEATURES
from deepwarm.ledger.tariffs import CHECKED
from deepwarm.ledger.text import printable
from deepwarm.server import hosting
from deepwarm.server.request import Refused
from deepwarm.server.upstream import Upstream
from deepwarm.settings import Settings, SetupError

_STALE_DAYS = 60


class Doubt(Exception):
    """Worth knowing, but no failure."""


def doctor(settings: Settings) -> set[str]:
    """Run the checks, and name those that failed."""
    checks: dict[str, Callable[[], str]] = {
        "settings": lambda: _settings(settings),
        "port": lambda: _port(settings),
        "upstream": lambda: asyncio.run(_upstream(settings)),
        "prices": lambda: prices(date.today()),
    }
    return {name for name, check in checks.items() if not run_check(name, check)}


def run_check(name: str, check: Callable[[], str]) -> bool:
    try:
        verdict, detail = "ok", check()
    except Doubt as doubt:
        verdict, detail = "warn", str(doubt)
    except SetupError as error:
        verdict, detail = "FAIL", str(error)
    print(printable(f"{verdict:<5} {name}: {detail}"))
    return verdict != "FAIL"


def _settings(settings: Settings) -> str:
    Core(settings, FEATURES).start()
    return "valid"  # or they wouldn't have loaded


def _port(settings: Settings) -> str:
    host, port = settings.server.host, settings.server.port
    try:
        hosting.listen(host, port).close()
    except SetupError as busy:
        try:
            ours = b'"deepwarm"' in fetch(hosting.url(host, port), "/healthz", settings)
        except SetupError:
            ours = False
        if not ours:
            raise busy from None
        return f"deepwarm is serving on {host}:{port}"
    return f"{host}:{port} is free"


async def _upstream(settings: Settings) -> str:
    """Asks for the list of models without a key, so a 401 is a good answer."""
    impatient = settings.upstream.model_copy(update={"idle_seconds": 15})
    upstream = Upstream(impatient)
    try:
        reply = await upstream.send("GET", b"/models", [], b"")
        reply.close()
    except Refused as error:
        raise SetupError(str(error).removeprefix("deepwarm: ")) from None
    finally:
        await upstream.close()
    if reply.status not in (200, 401):
        raise SetupError(f"{settings.upstream.url}/models answered {reply.status}")
    return f"{settings.upstream.url} answers"


def prices(today: date) -> str:
    age = (today - CHECKED).days
    found = f"last checked on {CHECKED}, {age} days ago"
    if age > _STALE_DAYS:
        raise Doubt(f"{found}; upgrade deepwarm, or set [[prices.tariffs]]")
    return found
