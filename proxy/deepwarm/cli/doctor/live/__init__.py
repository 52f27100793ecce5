"""`deepwarm doctor --live`: pays a little to test what can otherwise only be simulated.

A *cache check* tests that a request hits as the simulator says it would. A *trial* tests that the
model follows a note. The *caller* sends both kinds of request, and keeps them small.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import httpx

from deepwarm.cli.doctor.checking import run_check
from deepwarm.cli.doctor.live import cache_checks, trials
from deepwarm.cli.doctor.live.caller import MAX_OUTPUT, Caller
from deepwarm.prompt import Usage
from deepwarm.providers.models import FLASH, PRO
from deepwarm.providers.provider import Provider
from deepwarm.providers.tariffs import Tariffs, cost
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Rewrites, Settings, SetupError
from deepwarm.text.display import money

_MODELS = (FLASH.name, PRO.name)


def live(settings: Settings, accepted: bool, tries: int) -> bool:
    if not (provider := Provider.of(settings)).native:
        raise SetupError(f"--live tests DeepSeek's own API, and not {provider.title}")
    key = os.environ.get(provider.key_variable, "").strip()
    if not key or not (key.isascii() and key.isprintable()):
        raise SetupError(f"--live needs a key in {provider.key_variable}")
    currency = settings.prices.currency
    requests = len(_MODELS) * (cache_checks.REQUESTS + trials.most_requests(tries))
    print(f"\nThe live check sends up to {requests} small requests to {provider.url}.")
    print(f"It costs at most {money(_maximum_spend(settings, tries), currency)}.")
    if not accepted and not _agrees():
        raise SetupError("nothing was sent; --accept-cost agrees without being asked")
    passed = []
    # The trials' prompts are short, so their proxy must hold even where a break would be cheap.
    eager = Rewrites(hold="eager", hold_min_tokens=1)
    with _proxy(settings, Rewrites(), key) as plain, _proxy(settings, eager, key) as holding:
        for model in _MODELS:
            caller = Caller(plain, model, cache_checks.MAX_BYTES)
            checks = cache_checks.CacheChecks(caller).by_name()
            for trial in trials.TRIALS:
                asker = Caller(holding, model, trials.MAX_BYTES)
                checks[trial.name] = partial(trials.run, trial, asker, tries)
            passed += [run_check(f"{model}: {name}", check) for name, check in checks.items()]
        costs = [client.get("/stats").json()["totals"]["cost"] for client in (plain, holding)]
    print(f"It cost {money(None if None in costs else sum(costs), currency)}.")
    if caller.simulated:
        print("That upstream is the simulator, so all of this is simulated.")
    return all(passed)


@contextmanager
def _proxy(settings: Settings, rewrites: Rewrites, key: str) -> Iterator[httpx.Client]:
    app = App(
        Settings(
            upstream=settings.upstream,
            providers=settings.providers,
            prices=settings.prices,
            rewrites=rewrites,
        )
    )
    headers = {"authorization": f"Bearer {key}"}
    with (
        hosting.in_background(app) as url,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=None) as client,
    ):
        yield client


def _maximum_spend(settings: Settings, tries: int) -> float:
    """Assume the worst: peak prices, no cache hit, and one token for each byte."""
    tariffs, now = Tariffs(settings.prices), time.time()
    checks, asked = cache_checks.REQUESTS, trials.most_requests(tries)
    sent = checks * cache_checks.MAX_BYTES + asked * trials.MAX_BYTES
    most = Usage(0, sent, (checks + asked) * MAX_OUTPUT)
    change = tariffs.next_change(now)
    peak = change.timestamp() if change and not tariffs.is_peak(now) else now
    rates = (tariffs.rates(model, peak) for model in _MODELS)
    return sum(cost(most, found).total for found in rates if found)


def _agrees() -> bool:
    try:
        return sys.stdin.isatty() and input("Go on? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
