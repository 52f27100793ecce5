"""The one place that requests go. Nothing in a request can choose another host."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from functools import lru_cache, partial
from urllib.parse import quote_from_bytes
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
import truststore
from httpx_aiohttp import AiohttpTransport

from proxy import settings
from proxy.server.request import Headers, Refused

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
BROKEN = (httpx.HTTPError, aiohttp.ClientError, OSError)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError)


class NoResponse(Refused):
    """Upstream gave no status. The code is the kind of fault."""


def end_to_end(headers: Headers) -> Headers:
    """Headers without those that belong to one connection."""
    listed = b",".join(value for name, value in headers if name.lower() == b"connection")
    dropped = _HOP_BY_HOP.union(listed.lower().replace(b" ", b"").split(b","))
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    """A response's body as it arrives, still encoded."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    return aiter(response.stream)


class Upstream:
    def __init__(
        self, config: settings.Upstream, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self._config = config
        base = httpx.URL(config.url)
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
                return await self._transport.handle_async_request(request)
        except BROKEN as error:
            raise self._describe(error) from None
        except ValueError:
            raise Refused(400, "bad_header", "a header of the request is not valid.") from None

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
    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise settings.SetupError("the proxy in the environment must be http:// or https://")
    return AiohttpTransport(
        verify=_trust(url),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS),
        proxy=httpx.Proxy(proxy) if proxy else None,
    )


def _trust(url: httpx.URL) -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if url.scheme == "http" or not (file or folder):
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    except OSError as error:
        raise settings.SetupError(f"SSL_CERT_FILE can't be used: {error.strerror}") from None
