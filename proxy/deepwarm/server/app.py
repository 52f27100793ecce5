"""The ASGI application."""

import asyncio
import time
from collections.abc import Callable
from functools import cached_property

from starlette.types import ASGIApp, Receive, Scope, Send

from deepwarm.features import FEATURES
from deepwarm.pipeline.core import Core
from deepwarm.server.access import Access
from deepwarm.server.client import HttpRequest, Refused
from deepwarm.server.forwarder import Forwarder
from deepwarm.server.line_route import Line
from deepwarm.server.upstream import Upstream
from deepwarm.settings import Settings

_PAGES = ("/", "/metrics", "/stats", "/stats/schema", "/stats/spending")
_HEALTHY = b'{"status":"ok","service":"deepwarm"}'
_WARM_UP_SECONDS = 0.1


class App:
    def __init__(
        self, settings: Settings, clock: Callable[[], float] = time.time, forwards: bool = True
    ) -> None:
        self.core, self._clock = Core(settings, FEATURES), clock
        self._upstream = Upstream(settings.upstream, self.core.provider)
        self.forwarder = Forwarder(self.core, self._upstream, clock)
        self.access = Access(settings.server)
        self.line, self._forwards = Line(self.core, self.access, clock), forwards

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        request = HttpRequest(scope, receive, send)
        try:
            self.access.check(request)
            if request.path == "/healthz":
                await request.respond(200, "application/json", _HEALTHY)
            elif self.line.is_asked_for(request):
                await self.forwarder.booked()
                await self.line.serve(request)
            elif request.path in _PAGES:
                await self.forwarder.booked()
                pages = await asyncio.to_thread(lambda: self._pages)
                await pages({**scope, "has_token": self.access.has_token(request)}, receive, send)
            elif not self._forwards:
                problem = "this is only the dashboard. For a proxy, use `deepwarm serve`."
                raise Refused(404, "no_proxy", problem)
            else:
                self.access.check_for_upstream(request)
                if request.header(b"sec-websocket-key"):  # After a 426, Codex uses HTTP at once.
                    raise Refused(426, "no_websocket", "there is no WebSocket here. Use HTTP.")
                await self.forwarder.serve(request)
        except Refused as refusal:
            await request.refuse(refusal)
        except asyncio.CancelledError:  # Shutdown cancels requests, and cuts begun responses.
            if not request.started and request.path not in _PAGES:
                await request.refuse(Refused(503, "shutdown", "the proxy is shutting down."))

    @cached_property
    def _pages(self) -> ASGIApp:
        """Import FastAPI on first use, since that import would be a third of the start-up time."""
        from deepwarm.server.pages import pages

        return pages(self.core, self.forwarder.current_run, self.access, self._clock)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        warming = asyncio.create_task(self._warm_up())
        await receive()
        warming.cancel()
        await asyncio.sleep(0)  # The streams that shutdown has cut are booked now.
        await self.forwarder.booked()
        await self._upstream.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _warm_up(self) -> None:
        """While the agent starts, load what its first request would have to wait for."""
        await asyncio.sleep(_WARM_UP_SECONDS)
        await asyncio.to_thread(self.core.warm_up, self._clock())
