"""The paths that the proxy answers itself."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from deepwarm.core import Core
from deepwarm.ledger.report import View
from deepwarm.ledger.schema import Report
from deepwarm.reporting import overview, report, report_type
from deepwarm.server.access import Access
from deepwarm.server.dashboard import page

PATHS = ("/", "/healthz", "/metrics", "/stats", "/stats/schema")
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def pages(core: Core, access: Access, clock: Callable[[], float]) -> APIRouter:
    async def check_token(token: str = "", authorization: Annotated[str, Header()] = "") -> None:
        if not access.admits(token, authorization.removeprefix("Bearer ")):
            advice = "This page needs server.token: as a Bearer token, or as ?token=."
            raise HTTPException(401, advice, {"www-authenticate": "Bearer"})

    def current(view: View) -> Report:
        return report(core, core.ledger.select(view), clock())

    router, guarded, features = APIRouter(), [Depends(check_token)], core.runner.features

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> dict[str, str]:
        return {"status": "ok", "service": "deepwarm"}

    # FastAPI runs the two that are not `async` in threads, as they may read the state file.
    @router.get("/stats", dependencies=guarded)
    def stats(
        format: Literal["json", "text"] = "json",
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Response:
        found = current(View(conversation, _seconds(since), _seconds(until), access.shows_excerpts))
        if format == "text":
            return PlainTextResponse(overview(found, features), headers=_HEADERS)
        return _json(found)

    @router.get("/stats/schema", dependencies=guarded)
    async def schema() -> Response:
        return _json(msgspec.json.schema(report_type(features)))

    @router.get("/metrics", dependencies=guarded)
    def metrics() -> Response:
        from deepwarm.server.metrics import exposition

        return Response(exposition(core), media_type="text/plain; version=0.0.4")

    @router.api_route("/", methods=["GET", "HEAD"], dependencies=guarded)
    async def dashboard() -> Response:
        html, policy = page(tuple(features))
        extra = {"content-security-policy": policy, "referrer-policy": "no-referrer"}
        return HTMLResponse(html, headers=_HEADERS | extra)

    return router


def _json(value: object) -> Response:
    body = msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"
    return Response(body, media_type="application/json", headers=_HEADERS)


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
