"""The floor: a FastAPI and httpx relay that only parses, hashes and dumps each body."""

import hashlib
import os
import ssl
import sys

import httpx
import orjson
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

app = FastAPI()
transport = None
if sys.argv[3:] == ["aiohttp"]:
    from httpx_aiohttp import AiohttpTransport

    transport = AiohttpTransport(limits=httpx.Limits(max_connections=None))
authorities = os.environ.get("AUTHORITIES")
verify = ssl.create_default_context(cafile=authorities) if authorities else True
client = httpx.AsyncClient(timeout=None, trust_env=False, transport=transport, verify=verify)


@app.get("/healthz")
async def healthz() -> str:
    return "ok"


@app.post("/{path:path}")
async def relay(request: Request) -> StreamingResponse:
    body = orjson.dumps(orjson.loads(await request.body()))
    hashlib.sha256(body).digest()
    outgoing = client.build_request("POST", sys.argv[2] + request.url.path, content=body)
    reply = await client.send(outgoing, stream=True)
    return StreamingResponse(
        reply.aiter_raw(), media_type="text/event-stream", background=BackgroundTask(reply.aclose)
    )


if __name__ == "__main__":
    uvicorn.run(
        app, port=int(sys.argv[1]), log_level="warning", backlog=4096, timeout_keep_alive=600
    )
