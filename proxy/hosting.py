"""Runs an ASGI application on a socket: the proxy, or the simulator."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from proxy.settings import SetupError

_BACKLOG = 4096
# Longer than clients keep an idle connection, so that it is never the proxy that drops one.
_KEEP_ALIVE_SECONDS = 650


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise SetupError(f"can't listen on {host}: no such host") from None
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise SetupError(
            f"can't listen on {host}:{port}: {reason}; see --host and --port"
        ) from None


def url(host: str, port: int) -> str:
    """The address at which a program on this machine reaches a listener."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server(app: ASGIApp, shutdown_seconds: int) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=shutdown_seconds,
    )
    return uvicorn.Server(config)


@contextmanager
def in_background(app: ASGIApp, shutdown_seconds: int = 1) -> Iterator[str]:
    """Serve on a free loopback port for the length of the block, and give the address."""
    with listen("127.0.0.1", 0) as listener:
        address = url(*listener.getsockname())
        running = server(app, shutdown_seconds)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not running.started:
            time.sleep(0.002)
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join()
