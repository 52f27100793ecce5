"""`deepwarm stats --line`, which status bars call every few seconds.

It may take five times a bare Python start, so it is reached before Typer, and nothing that it
imports may be heavy. `benchmarks/line.py` measures that. It takes its settings unchecked. Whatever
happens, it prints one line soon, and reads no input.
"""

import io
import os
import socket
import sys
import time
from contextlib import suppress
from threading import Thread
from typing import get_args

from deepwarm.cli.options.sources import (
    Layer,
    merged,
    named_or_users_file,
    read_layers,
    sections_of,
)
from deepwarm.settings import DEFAULT_CURRENCY, DEFAULT_HOST, DEFAULT_PORT, Currency, SetupError
from deepwarm.text.display import printable

RUN_VARIABLE = "DEEPWARM_RUN_URL"
_FLAGS = ("--host", "--port", "--state", "--config")
_PROXY_SECONDS, _ALL_SECONDS = 1, 3
_MAX_REPLY = 2048


def flags_of_a_line(words: list[str]) -> dict[str, str] | None:
    """Return the flags if these words plainly ask for one line. Typer reads all others."""
    if words[:1] != ["stats"] or "--line" not in words:
        return None
    flags, rest = {}, (word for word in words[1:] if word != "--line")
    for word in rest:
        flag, equals, value = word.partition("=")
        value = value if equals else next(rest, "")
        if flag not in _FLAGS or not value:
            return None
        flags[flag.removeprefix("--")] = value
    return flags


def print_line(flags: dict[str, str]) -> None:
    """Print the line and end the process, since a thread may be stuck or the reader gone."""
    with suppress(OSError, KeyboardInterrupt):
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # Bars expect it everywhere.
        print(line(flags), flush=True)
    os._exit(0)


def line(flags: dict[str, str]) -> str:
    said = ["deepwarm: no figures came in time"]

    def look() -> None:
        try:
            said.append(_line(flags))
        except SetupError as error:
            said.append(f"deepwarm: {error}")
        except Exception:
            said.append("deepwarm: no figures; `deepwarm stats` says why")

    # A name lookup or a network drive can block with no time limit of its own.
    (thread := Thread(target=look, daemon=True)).start()
    thread.join(_ALL_SECONDS)
    return printable(said[-1])


def _line(flags: dict[str, str]) -> str:
    if (url := os.environ.get(RUN_VARIABLE)) and flags.keys() <= {"config"}:
        address, _, target = url.removeprefix("http://").partition("/")
        host, _, port = address.rpartition(":")
        if port.isdigit() and (of_the_run := _ask(host, int(port), f"/{target}")[0]):
            return of_the_run
    settings = merged(read_layers(flags.get("config"), sections_of(flags)))
    server = settings.get("server", {})
    of_the_proxy, is_idle = ("", True) if "state" in flags else _from_the_proxy(server)
    if not is_idle:
        return of_the_proxy
    try:
        of_the_file, is_idle = _from_the_file(settings)
    except Exception:
        if not of_the_proxy:
            raise
    # A proxy that has served nothing today must not hide what `run` has stored.
    return of_the_proxy if of_the_proxy and is_idle else of_the_file


def _from_the_proxy(server: Layer) -> tuple[str, bool]:
    host, port = server.get("host", DEFAULT_HOST), int(server.get("port", DEFAULT_PORT))
    reached = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host) or host
    return _ask(reached, port, "/stats?format=line", server.get("token", ""))


def _ask(host: str, port: int, target: str, token: str = "") -> tuple[str, bool]:
    """Return a proxy's line, or nothing if no proxy answers, and whether it is without requests."""
    bearer = f"Authorization: Bearer {token}\r\n" if token else ""
    reply, deadline = b"", time.monotonic() + _PROXY_SECONDS
    # With a name in bytes, the codec for international names is not loaded.
    with (
        suppress(OSError),
        socket.create_connection((host.encode(), port), _PROXY_SECONDS) as proxy,  # type: ignore[arg-type]
    ):
        proxy.sendall(f"GET {target} HTTP/1.0\r\n{bearer}\r\n".encode())
        while len(reply) < _MAX_REPLY and time.monotonic() < deadline:
            reply += (more := proxy.recv(_MAX_REPLY))
            if not more:
                break
    head, _, body = reply.decode(errors="replace").partition("\r\n\r\n")
    headers = head.split("\r\n")
    if "x-deepwarm: line_refused" in headers:
        raise SetupError("the proxy wants its token; set DEEPWARM_SERVER__TOKEN")
    is_idle = "x-deepwarm: line" not in headers
    is_a_line = body.endswith("\n") and (not is_idle or "x-deepwarm: idle_line" in headers)
    return (body.strip(), is_idle) if is_a_line else ("", True)


def _from_the_file(settings: Layer) -> tuple[str, bool]:
    from deepwarm.ledger.line import NOTHING, status_line
    from deepwarm.storage import glance

    currency = settings.get("prices", {}).get("currency", DEFAULT_CURRENCY)
    if currency not in get_args(Currency):
        raise SetupError("prices.currency is not valid; `deepwarm stats` says why")
    named = named_or_users_file(settings.get("state", {}).get("file"))
    path = glance.file_for(os.path.expanduser(named), currency)  # noqa: PTH111
    now, today, peak = time.time(), NOTHING, None
    if os.path.exists(path):  # noqa: PTH110
        with glance.snapshot(path) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            stored_in = glance.meta(database, "currency") or currency
            if (version, stored_in) != (glance.VERSION, currency):
                raise SetupError("the state file is not this version's; see `deepwarm stats`")
            today, peak = glance.day_at_a_glance(database, now), glance.stored_peak(database, now)
    limit = settings.get("budget", {}).get("day")
    left = None if limit is None else float(limit) - today.cost
    return status_line("today", today, currency, peak, left), not today.totals["requests"]
