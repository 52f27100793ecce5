"""Run an ASGI application, which is the proxy or the simulator, on a socket."""

import asyncio
import signal
import socket
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from deepwarm.settings import SetupError

_BACKLOG = 4096
# Clients drop an idle connection sooner than this, so the proxy is never the one to drop it.
_KEEP_ALIVE_SECONDS = 650


class _NeverUpgrading(HttpToolsProtocol):
    """httptools skips the body of a request with `Upgrade`, so parse it again without that."""

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self.send_400_response("CONNECT is not supported.")
                data = self._plain_head() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _plain_head(self) -> bytes:
        version = self.parser.get_http_version().encode()
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        headers = (b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade")
        return b"\r\n".join((start, *headers, b"\r\n"))


class Server(uvicorn.Server):
    """This server stops cleanly on a signal. uvicorn would raise it again and skip the clean-up."""

    def stop_on_signals(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            under_nohup = number and name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if number and not under_nohup:
                signal.signal(number, self.handle_exit)

    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            with suppress(RuntimeError):  # The event loop may have ended already.
                asyncio.get_running_loop().call_soon_threadsafe(self._cut_streams)
        self.should_exit = True

    def _cut_streams(self) -> None:
        for task in self.server_state.tasks:
            task.cancel()
        for connection in self.server_state.connections:
            asyncio.get_running_loop().call_soon(connection.transport.abort)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise SetupError(f"can't listen on {host}: no such host") from None
    except OSError as error:
        # On Windows, `os.strerror` doesn't know the numbers of socket errors.
        reason = (error.strerror or "").partition(" (while")[0].rstrip(".").lower()
        raise SetupError(
            f"can't listen on {host}:{port}: {reason}; see --host and --port"
        ) from None


def url(host: str, port: int) -> str:
    """Return the address at which a program on this machine reaches a listener."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server(app: ASGIApp, shutdown_seconds: int) -> Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_NeverUpgrading,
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
    return Server(config)


@contextmanager
def in_background(app: ASGIApp, shutdown_seconds: int = 1) -> Iterator[str]:
    """Serve on a free loopback port while the block runs, and yield the address."""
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
