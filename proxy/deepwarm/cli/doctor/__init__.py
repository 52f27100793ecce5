"""`deepwarm doctor`: the checks that cost nothing."""

import os
import sys
from collections.abc import Callable
from datetime import date

import msgspec

from deepwarm.agents.keys import hosts_of
from deepwarm.agents.recipes import Agent, agent_named
from deepwarm.cli.doctor.bypasses import check_route
from deepwarm.cli.doctor.checking import Doubt, run_check
from deepwarm.cli.proxies.ask_upstream import get
from deepwarm.cli.proxies.fetch import health, url_of
from deepwarm.features import FEATURES
from deepwarm.pipeline.core import Core
from deepwarm.providers.provider import Provider
from deepwarm.providers.tariffs import CHECKED, Tariffs
from deepwarm.server import hosting
from deepwarm.settings import Settings, SetupError

_STALE_DAYS = 60


class _Amount(msgspec.Struct):
    currency: str
    total_balance: str


class _Balance(msgspec.Struct):
    is_available: bool
    balance_infos: list[_Amount]


def doctor(settings: Settings, agent_name: str | None) -> set[str]:
    """Run the checks, and name those that failed."""
    provider = Provider.of(settings)
    agent = None if agent_name is None else agent_named(agent_name)
    checks: dict[str, Callable[[], str]] = {
        "settings": lambda: _settings(settings),
        "port": lambda: _port(settings),
        "upstream": lambda: _upstream(settings, provider),
        "prices": lambda: _prices(settings, provider),
    }
    if agent:
        checks[agent.name] = lambda: _agent(agent, settings, provider)
    failed = {name for name, check in checks.items() if not run_check(name, check)}
    key = os.environ.get(provider.key_variable, "").strip()
    if key and provider.native and "upstream" not in failed:
        run_check("balance", lambda: _balance(settings, key))
    return failed


def _settings(settings: Settings) -> str:
    Core(settings, FEATURES)
    return "valid"  # Invalid settings would have raised a `SetupError` by now.


def _port(settings: Settings) -> str:
    host, port = settings.server.host, settings.server.port
    try:
        hosting.listen(host, port).close()
    except SetupError:
        if (page := health(url_of(settings))) is None:
            raise
        dashboard = page.link_for(sys.stdout)
        return f"deepwarm is serving on {host}:{port}, with its dashboard at {dashboard}"
    return f"{host}:{port} is free"


def _agent(agent: Agent, settings: Settings, provider: Provider) -> str:
    is_serving = health(url := url_of(settings)) is not None
    return check_route(agent, os.environ, url, is_serving, hosts_of(provider, settings))


def _upstream(settings: Settings, provider: Provider) -> str:
    """Asks for the list of models without a key, so a 401 is a good answer."""
    status, _ = get(settings, b"/models")
    if status not in (200, 401):
        # Not every other host lists its models.
        problem = SetupError if provider.native or provider.self_hosted else Doubt
        raise problem(f"{provider.origin}{provider.path_for('/models')} answered {status}")
    return f"{provider.url} answers, and is taken for {provider.title}"


def _balance(settings: Settings, key: str) -> str:
    """A problem with this key is only a warning, since the agents may use another key."""
    try:
        status, body = get(settings, b"/user/balance", key)
    except SetupError as error:
        raise Doubt(f"unknown: {error}") from None
    if status == 401:
        raise Doubt(f"the key in {Provider.of(settings).key_variable} was refused")
    try:
        balance = msgspec.json.decode(body, type=_Balance)
    except msgspec.DecodeError:
        raise Doubt(f"unknown: /user/balance answered {status}, with no balance") from None
    amounts = ", ".join(f"{one.total_balance} {one.currency}" for one in balance.balance_infos)
    if not balance.is_available:
        raise Doubt(f"{amounts or 'none'}; requests will be refused until you top up")
    return amounts


def _prices(settings: Settings, provider: Provider) -> str:
    currency = settings.prices.currency
    if provider.reports_cost_in == currency:
        return f"{provider.title} reports the cost of each request"
    if Tariffs(settings.prices, provider).has_prices:
        return age_of_prices(date.today())
    if provider.self_hosted:
        return "none, so the figures are tokens"
    raise Doubt(f"none in {currency} are known for this address; set [[prices.tariffs]]")


def age_of_prices(today: date) -> str:
    age = (today - CHECKED).days
    found = f"last checked on {CHECKED}, {age} days ago"
    if age > _STALE_DAYS:
        raise Doubt(f"{found}; upgrade deepwarm, or set [[prices.tariffs]]")
    return found
