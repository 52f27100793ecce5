"""What `run` and `connect` say about prices, and the wait for the cheaper hours."""

import time
from collections.abc import Callable
from datetime import datetime

from deepwarm.agents.launch import Command
from deepwarm.providers.models import FLASH, PRO
from deepwarm.providers.provider import Provider
from deepwarm.providers.tariffs import Tariffs
from deepwarm.settings import Prices, Rates, Settings

# A sleep doesn't count the time for which a laptop is suspended, so the clock is read this often.
_NAP_SECONDS = 1


def model_line(command: Command, model: str | None, settings: Settings, now: float) -> str:
    provider = Provider.of(settings)
    tariffs = Tariffs(settings.prices, provider)
    unit = f"{settings.prices.currency} per million hit / miss / output tokens"
    if change := tariffs.next_change(now):
        unit += f", {'peak' if tariffs.is_peak(now) else 'off-peak'} until {_local(change)}"
    if model is None:
        ids = dict.fromkeys(filter(None, (provider.flash, provider.pro)))
        priced = [f"{one} {_figures(rates)}" for one in ids if (rates := tariffs.rates(one, now))]
        prices = f": {', '.join(priced)} {unit}" if priced else f", on {provider.title}"
        return f"{command.title} chooses the model{prices}."
    billed = provider.model(model, command.recipe.dialect)
    if billed is None or (rates := tariffs.rates(billed.name, now)) is None:
        if billed and (provider.self_hosted or provider.reports_cost_in):
            return f"the model is {model}, on {provider.title}."
        return f"the model is {model}, whose price is unknown; see --model."
    name = model if billed.name == model else f"{model}, billed as {billed.name}"
    return f"the model is {name}: {_figures(rates)} {unit}."


def flash_saving(prices: Prices, now: float) -> str:
    flash, pro = (Tariffs(prices).rates(model.name, now) for model in (FLASH, PRO))
    advice = f"DeepSeek's own guides lead with {FLASH.name}, and not with {PRO.name}."
    if not (flash and pro and 0 < flash.miss < pro.miss and 0 < flash.output < pro.output):
        return advice
    miss, output = 1 - flash.miss / pro.miss, 1 - flash.output / pro.output
    return f"{advice} Its new input costs {miss:.0%} less, and its output {output:.0%} less."


def wait_for_off_peak(
    tariffs: Tariffs,
    tell: Callable[[str], None],
    clock: Callable[[], float] = time.time,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    announced = None
    while tariffs.is_peak(now := clock()):
        # A laptop may wake in a later peak than the one in which it fell asleep.
        if (until := tariffs.next_change(now)) and until != announced:
            announced = until
            tell(f"waiting until {_local(until)}, when off-peak prices begin. Ctrl-C gives up.")
        sleep(_NAP_SECONDS)


def _figures(rates: Rates) -> str:
    return f"{rates.hit:g} / {rates.miss:g} / {rates.output:g}"


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%a %H:%M %Z}"
