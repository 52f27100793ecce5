"""Answers `/stats?format=line`. A status bar can't wait for FastAPI to load, so it isn't used."""

import asyncio
import secrets
import time
from collections.abc import Callable
from urllib.parse import parse_qsl

from deepwarm.ledger.days import day_of
from deepwarm.ledger.line import status_line
from deepwarm.pipeline.core import Core
from deepwarm.server.access import Access
from deepwarm.server.client import HttpRequest, Refused

_TEXT = "text/plain; charset=utf-8"


class Line:
    def __init__(self, core: Core, access: Access, clock: Callable[[], float]) -> None:
        self._core, self._access, self._clock = core, access, clock
        self._started = clock()
        # With this id, the agent gets its run's line without the token. A later proxy on the same
        # port has another id, and so can't answer for a run that has ended.
        self._run = secrets.token_hex(8)
        self.target_for_the_run = f"/stats?format=line&run={self._run}"

    @staticmethod
    def is_asked_for(request: HttpRequest) -> bool:
        return request.path == "/stats" and _query(request).get("format") == "line"

    async def serve(self, request: HttpRequest) -> None:
        """The header `x-deepwarm` tells `stats --line` that a proxy has answered."""
        run = _query(request).get("run")
        if run not in (None, "current", self._run):
            raise Refused(404, "no_such_run", "that run has ended.")
        if run != self._run and self._access.guards_figures and not self._access.has_token(request):
            return await request.respond(401, _TEXT, b"This needs server.token.\n", "line_refused")
        text, is_idle = await asyncio.to_thread(self._line, bool(run))
        await request.respond(200, _TEXT, f"{text}\n".encode(), "idle_line" if is_idle else "line")

    def _line(self, of_the_run: bool) -> tuple[str, bool]:
        core, now = self._core, self._clock()
        ledger, budget = core.ledger, core.settings.budget
        glance = ledger.run_at_a_glance() if of_the_run else ledger.day_at_a_glance(now)
        if of_the_run or glance.is_stored:
            span = "run" if of_the_run else "today"
        elif day_of(self._started) == day_of(now):
            span = time.strftime("proxy since %H:%M", time.localtime(self._started))
        else:
            span = "proxy today"
        text = status_line(
            span,
            glance,
            core.settings.prices.currency,
            core.tariffs.is_peak(now) if core.provider.peak else None,
            budget.day and budget.day - ledger.spent_on_the_day_of(now),
            budget.run and budget.run - ledger.spent_in_this_run(),
        )
        return text, not glance.totals["requests"]


def _query(request: HttpRequest) -> dict[str, str]:
    return dict(parse_qsl(request.target.partition(b"?")[2].decode("latin-1")))
