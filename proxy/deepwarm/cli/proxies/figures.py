"""Whose figures `stats` and `open` show: the running proxy's, or the state file's.

The proxy's are shown, unless no proxy answers, or it has served nothing while the file has figures.
The status line keeps the same rule for today's figures, in code that is quick to import.
"""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from deepwarm.agents.terminal import tell
from deepwarm.cli.options.config import state_path, state_paths
from deepwarm.cli.proxies.fetch import NoProxy, Page, fetch, url_of
from deepwarm.features import FEATURES
from deepwarm.ledger.reports.schema import Report
from deepwarm.ledger.selection import View
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.reporting import report, report_type
from deepwarm.server.file_id import file_id
from deepwarm.settings import Settings, SetupError
from deepwarm.storage.viewing import ViewedLedger


class Chosen(NamedTuple):
    page: Page | None  # This is the proxy's `/stats`, or None if the file is shown.
    file: Path
    remark: str  # This tells the user whose figures these are, where that isn't obvious.


def choose(settings: Settings, only_the_file: bool) -> Chosen:
    url, file = url_of(settings), state_path(settings)
    if only_the_file:
        return Chosen(None, file, "")
    try:
        page = fetch(url, "/stats", settings.server.token)
        served = report_of_a_proxy(page).totals.requests
    except NoProxy as absent:
        return Chosen(None, file, f"{absent}, so these are the figures in {file}.")
    # `run` writes the user's file, of which a plain `serve` knows nothing.
    if page.state_file == file_id(file) or not _has_requests(file, settings):
        return Chosen(page, file, "")
    if not served:
        idle = f"the proxy at {url} has served nothing"
        return Chosen(None, file, f"{idle}, so these are the figures in {file}.")
    others = f"for those of `deepwarm run`, add --state {shlex.quote(str(file))}"
    return Chosen(page, file, f"these are only the figures of the proxy at {url}; {others}")


def tell_of_other_currencies(settings: Settings) -> None:
    if set(state_paths(settings)) - {state_path(settings)}:
        currency = settings.prices.currency
        tell(f"this is only what was spent in {currency}; `deepwarm report` has all.")


def report_of_a_proxy(page: Page) -> Report:
    try:
        return msgspec.json.decode(page.body, type=report_type(FEATURES))
    except msgspec.MsgspecError:
        raise NoProxy(f"what answers at {page.address} is not this version of deepwarm") from None


def report_of_a_file(file: Path, settings: Settings) -> Report:
    everything = ViewedLedger(file, settings).select(View())
    return report(Core(settings, FEATURES), everything, time.time())


def _has_requests(file: Path, settings: Settings) -> bool:
    with suppress(SetupError):
        return ViewedLedger(file, settings).select(View()).accounts.totals.requests > 0
    return False
