"""The ASGI application."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from deepwarm.core import Core
from deepwarm.features import FEATURES
from deepwarm.server.access import Access
from deepwarm.server.pages import PATHS, pages
from deepwarm.server.relay import Relay
from deepwarm.server.request import HttpRequest, Refused
from deepwarm.server.upstream import Upstream
from deepwarm.settings import Settings


class App:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.core = Core(settings, FEATURES)
        self.core.start()
        self._upstream = Upstream(settings.upstream)
        self.relay = Relay(self.core, self._upstream, clock)
        self._access = Access(settings.server)
        self._pages = FastAPI(lifespan=self._lifespan, openapi_url=None)
        self._pages.include_router(pages(self.core, self._access, clock))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        request = HttpRequest(scope, receive, send)
        try:
            self._access.check(request)
            if request.path in PATHS:
                await self._pages(scope, receive, send)
            else:
                await self.relay.serve(request)
        except Refused as refusal:
            await request.refuse(refusal)
        except asyncio.CancelledError:  # by shutdown; a response that has begun is cut
            if not request.started and request.path not in PATHS:
                await request.refuse(Refused(503, "shutdown", "the proxy is shutting down."))

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.sleep(0)  # lets the streams that shutdown has cut settle
        await self._upstream.close()
