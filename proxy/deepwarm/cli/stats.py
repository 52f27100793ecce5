"""`deepwarm stats`: the report of a running proxy or of the state file, in a terminal."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from deepwarm.agents.terminal import tell
from deepwarm.cli.proxies.dashboard_link import link
from deepwarm.cli.proxies.fetch import NO_TOKEN, fetch, url_of
from deepwarm.cli.proxies.figures import (
    Chosen,
    choose,
    report_of_a_file,
    report_of_a_proxy,
    tell_of_other_currencies,
)
from deepwarm.features import FEATURES
from deepwarm.pipeline.reporting import overview
from deepwarm.settings import Settings, SetupError
from deepwarm.text.display import printable

_WATCH_SECONDS = 2
_CLEAR = "\x1b[H\x1b[2J"


def stats(settings: Settings, only_the_file: bool, as_json: bool) -> None:
    chosen = choose(settings, only_the_file)
    if not chosen.page:
        tell_of_other_currencies(settings)
    print(_render(chosen, settings, as_json))
    if chosen.remark:
        tell(chosen.remark)
    if as_json or not (page := chosen.page):
        return
    if page.hides_excerpts:
        tell(f"these are figures only, because {NO_TOKEN}")
    else:
        tell(f"the dashboard is at {page.link_for(sys.stderr)}")


def watch_stats(settings: Settings, only_the_file: bool, as_json: bool) -> None:
    told = ""

    def text() -> str:
        nonlocal told
        try:
            chosen = choose(settings, only_the_file)
            shown = _render(chosen, settings, as_json, indent=-1)
        except SetupError as error:
            return json.dumps({"error": str(error)}) if as_json else printable(str(error))
        if chosen.remark and not as_json:
            return f"{shown}\n\ndeepwarm: {printable(chosen.remark)}"
        if chosen.remark != told:
            told = chosen.remark
            tell(told or f"these are the figures of the proxy at {url_of(settings)}.")
        return shown

    watch(text, clears=not as_json and sys.stdout.isatty())


def watch(text: Callable[[], str], clears: bool = False) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            print(_CLEAR * clears + text(), flush=True)
            time.sleep(_WATCH_SECONDS)


def print_link(settings: Settings) -> None:
    page = fetch(url_of(settings), "/stats?run=current", settings.server.token)
    report_of_a_proxy(page)  # This refuses any other program that has the port.
    if page.hides_excerpts:
        raise SetupError(NO_TOKEN)
    print(link(page.address, page.made_token))


def _render(chosen: Chosen, settings: Settings, as_json: bool, indent: int = 2) -> str:
    page, file, remark = chosen
    if not (page or file.exists()):
        no_proxy = "no proxy answers, and " if remark else ""
        problem = f"{no_proxy}there is no state file at {file}"
        raise SetupError(f"{problem}; start with `deepwarm run` or `deepwarm serve`")
    report = report_of_a_proxy(page) if page else report_of_a_file(file, settings)
    if as_json:
        body = page.body if page else msgspec.json.encode(report)
        return msgspec.json.format(body, indent=indent).decode()
    return overview(report, FEATURES).rstrip()
