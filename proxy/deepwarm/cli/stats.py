"""`deepwarm stats`: a running proxy's report, in a terminal."""

import json
import sys
import time
from contextlib import suppress
from http.client import HTTPException
from typing import Literal
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import msgspec

from deepwarm.features import FEATURES
from deepwarm.ledger.text import status_line
from deepwarm.reporting import overview, report_type
from deepwarm.settings import Settings, SetupError

Form = Literal["text", "json", "line"]
_WATCH_SECONDS = 2
_CLEAR = "\x1b[H\x1b[2J"


def stats(url: str, settings: Settings, form: Form, watch: bool) -> None:
    if not watch:
        return print(_render(fetch(url, "/stats", settings), form, url))
    with suppress(KeyboardInterrupt):
        while True:
            try:
                text = _render(fetch(url, "/stats", settings), form, url, one_line=True)
            except SetupError as error:
                text = json.dumps({"error": str(error)}) if form == "json" else str(error)
            clear = _CLEAR if form == "text" and sys.stdout.isatty() else ""
            print(clear + text, flush=True)
            time.sleep(_WATCH_SECONDS)


def fetch(url: str, path: str, settings: Settings) -> bytes:
    token = settings.server.token
    headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        request = Request(url + path, headers=headers)
        with build_opener(ProxyHandler({})).open(request, timeout=5) as reply:
            return bytes(reply.read())
    except HTTPError as error:
        hint = "; set DEEPWARM_SERVER__TOKEN" if error.code == 401 else ""
        raise SetupError(f"{url}{path} answered {error.code}{hint}") from None
    except (OSError, ValueError, HTTPException):
        raise SetupError(f"no proxy answers at {url}; start one with `deepwarm serve`") from None


def _render(body: bytes, form: Form, url: str, one_line: bool = False) -> str:
    try:
        report = msgspec.json.decode(body, type=report_type(FEATURES))
    except msgspec.MsgspecError:
        raise SetupError(f"what answers at {url} is not this version of deepwarm") from None
    if form == "json":
        return msgspec.json.format(body, indent=-1 if one_line else 2).decode()
    return status_line(report) if form == "line" else overview(report, FEATURES).rstrip()
