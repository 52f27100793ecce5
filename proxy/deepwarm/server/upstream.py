"""The one place that requests go. Nothing in a request can choose another host."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote_from_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
import truststore
from aiohttp.http import HttpProcessingError
from httpx_aiohttp import AiohttpTransport

from deepwarm import settings
from deepwarm.server.request import Headers, Refused

# A request that fails on a pooled connection may have been billed, so it is never sent again.
# Instead, a connection is dropped before any common server or NAT would give up on it.
_KEEP_ALIVE_SECONDS = 4
_HOP_BY_HOP = {
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}
_NOT_FORWARDED = {b"host", b"content-length", b"expect", b"x-deepwarm-bypass"}
_PRINTABLE = bytes(range(0x21, 0x7F)).replace(b"#", b"")
_TOKEN = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_WATCH_SECONDS = 1
BROKEN = (httpx.HTTPError, aiohttp.ClientError, HttpProcessingError, OSError)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError)


class NoResponse(Refused):
    """Upstream gave no status that can be relayed. The code is the kind of fault."""


def end_to_end(headers: Headers) -> Headers:
    """Headers without those that belong to one connection."""
    listed = b",".join(value for name, value in headers if name.lower() == b"connection")
    dropped = _HOP_BY_HOP.union(listed.lower().replace(b" ", b"").split(b","))
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    """A response's body as it arrives, still encoded."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    return aiter(response.stream)


class _WatchedBody(httpx.AsyncByteStream):
    """On broken chunk framing, aiohttp closes the connection and leaves the reader waiting."""

    def __init__(self, response: httpx.Response, source: aiohttp.ClientResponse) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream, self._chunks, self._source = response.stream, chunks(response), source
        self._waiting = False
        self._timer = self._later()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        self._waiting = True
        chunk = await anext(self._chunks)
        self._waiting = False
        return chunk

    async def aclose(self) -> None:
        self._timer.cancel()
        await self._stream.aclose()

    def _watch(self) -> None:
        connection, content = self._source.connection, self._source.content
        if content.is_eof() or content.exception():
            return
        if self._waiting and (connection is None or connection.closed):
            content.set_exception(aiohttp.ClientPayloadError("the reply's framing is broken"))
        else:
            self._timer = self._later()

    def _later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)


class Upstream:
    def __init__(
        self, config: settings.Upstream, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self._config = config
        try:
            base = httpx.URL(config.url)
        except (httpx.InvalidURL, ValueError):
            raise settings.SetupError(f"upstream.url is not a valid URL: {config.url}") from None
        self._url_of = lru_cache(maxsize=32)(partial(_join, base))
        self._transport = transport or _transport(base)
        self._extensions = {
            "timeout": {"connect": config.connect_seconds, "read": config.idle_seconds}
        }

    async def send(
        self, method: str, target: bytes, headers: Headers, body: bytes
    ) -> httpx.Response:
        """Send once, and return when the reply's headers are in."""
        try:
            url = self._url_of(target)
        except httpx.InvalidURL:
            raise Refused(400, "bad_path", "the request's path is not valid.") from None
        headers = [pair for pair in end_to_end(headers) if pair[0] not in _NOT_FORWARDED]
        request = httpx.Request(method, url, headers=headers, content=body)
        request.extensions = self._extensions
        try:
            # The idle deadline starts once the body is sent; this one covers a stalled upload.
            async with asyncio.timeout(self._config.connect_seconds + self._config.idle_seconds):
                response = await self._transport.handle_async_request(request)
        except BROKEN as error:
            raise self._describe(error) from None
        except ValueError:
            raise Refused(400, "bad_header", "a header of the request is not valid.") from None
        if flaw := _flaw(response):
            await response.aclose()
            raise NoResponse(502, "no_answer", f"{self._config.url} answered with {flaw}.")
        if source := getattr(response.stream, "_aiohttp_response", None):
            response.stream = _WatchedBody(response, source)
        return response

    async def close(self) -> None:
        await self._transport.aclose()

    def _describe(self, error: BaseException) -> NoResponse:
        cause, where = error.__cause__ or error, self._config.url
        if isinstance(error, httpx.ConnectTimeout):
            seconds = self._config.connect_seconds
            return NoResponse(502, "unreachable", f"no connection to {where} in {seconds:g} s.")
        if isinstance(cause, _NEVER_SENT):
            return NoResponse(502, "unreachable", f"can't connect to {where}: {_reason(cause)}.")
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            seconds = self._config.idle_seconds
            return NoResponse(504, "no_answer", f"{where} sent nothing for {seconds:g} s.")
        return NoResponse(502, "no_answer", f"{where} gave no answer: {type(cause).__name__}.")


def _flaw(response: httpx.Response) -> str | None:
    """What keeps a response from being sent on."""
    if not 200 <= response.status_code < 600:
        return f"the status {response.status_code}"
    for name, value in response.headers.raw:
        bad_length = name.lower() == b"content-length" and not value.strip().isdigit()
        if bad_length or not _TOKEN.fullmatch(name) or _CONTROL.search(value):
            return "a header that is not valid"
    return None


def _join(base: httpx.URL, target: bytes) -> httpx.URL:
    path = base.raw_path.rstrip(b"/") + quote_from_bytes(target, _PRINTABLE).encode()
    return base.copy_with(raw_path=path)


def _reason(cause: aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError) -> str:
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        return f"the HTTP proxy answered {cause.status}"
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return f"{cause.certificate_error} (SSL_CERT_FILE can name the CA to trust)"
    error = cause.os_error
    plain = isinstance(error, ConnectionError) and error.errno
    reason = os.strerror(error.errno or 0) if plain else str(error)
    proxied = isinstance(cause, aiohttp.ClientProxyConnectionError)
    return f"the HTTP proxy at {cause.host}:{cause.port}: {reason}" if proxied else reason


def _transport(url: httpx.URL) -> httpx.AsyncBaseTransport:
    return AiohttpTransport(
        verify=_trust(url),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
        proxy=_http_proxy(url),
    )


def _http_proxy(url: httpx.URL) -> httpx.Proxy | None:
    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    if not (proxy := proxies.get(scheme)):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(httpx.InvalidURL, ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return httpx.Proxy(proxy)
    # Its value may hold a password.
    raise settings.SetupError(f"{scheme.upper()}_PROXY must be an http:// or https:// URL")


def _trust(url: httpx.URL) -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if url.scheme == "http" or not (file or folder):
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise settings.SetupError(f"SSL_CERT_FILE can't be used: {error.strerror}") from None
