"""`deepwarm open`: the dashboard in a browser, from the running proxy or from the state file."""

import os
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from deepwarm.agents.terminal import cancellable, tell
from deepwarm.cli.proxies.dashboard_link import link, link_for, page_leading_to, sharing_token
from deepwarm.cli.proxies.fetch import NO_TOKEN
from deepwarm.cli.proxies.figures import choose, tell_of_other_currencies
from deepwarm.ledger.selection import View
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Server, Settings
from deepwarm.storage.viewing import ViewedLedger

_SIGNS_OF_A_BROWSER = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


def open_dashboard(settings: Settings, only_the_file: bool) -> None:
    page, file, remark = choose(settings, only_the_file)
    if remark:
        tell(remark)
    if page is None:
        return _serve(file, settings)
    if page.hides_excerpts:
        tell(f"the dashboard will have figures only, because {NO_TOKEN}")
    _show(page.address, page.made_token)


def _serve(file: Path, settings: Settings) -> None:
    tell_of_other_currencies(settings)
    app = App(settings.model_copy(update={"server": Server()}), forwards=False)
    app.access.guards_figures = True
    app.core.ledger = ViewedLedger(file, settings)
    app.core.ledger.select(View())  # A file that can't be read is reported here, in one line.
    with (
        suppress(KeyboardInterrupt),
        cancellable(),
        hosting.in_background(app) as url,
        sharing_token(url, app.access.made_token, tell),
    ):
        tell("serving the dashboard until Ctrl-C. This is no proxy, and forwards nothing.")
        _show(url, app.access.made_token)
        while True:
            time.sleep(3600)


def _show(url: str, token: str) -> None:
    # Without a screen, `webbrowser` would start a text browser, which can't draw the page.
    has_a_screen = sys.platform in ("win32", "darwin")
    if has_a_screen or any(map(os.environ.get, _SIGNS_OF_A_BROWSER)):
        # Other users can read a browser's command line, so the token goes through a private file.
        target = page_leading_to(url, token) if token else link(url, "")
        with suppress(webbrowser.Error, OSError, ValueError):
            if target and webbrowser.open(target):
                return print(f"If no page opens, go to {link_for(sys.stdout, url, token)}")
    print(link(url, token))
