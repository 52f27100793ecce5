"""What the machine says about the way to upstream: its HTTP proxy, and the authorities to trust."""

import os
import ssl
import sys
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore
from yarl import URL

from deepwarm.settings import SetupError, as_setup_error

_SYSTEM_AUTHORITIES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
)


def http_proxy(url: URL) -> URL | None:
    is_direct = _is_loopback(url.host or "") or proxy_bypass(url.host_port_subcomponent or "")
    proxies = {} if is_direct else getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    if not (proxy := proxies.get(scheme)):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return URL(proxy)
    # The message doesn't quote the value, which may hold a password.
    raise SetupError(f"{scheme.upper()}_PROXY must be an http:// or https:// URL")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def login(proxy: URL) -> dict[str, str]:
    """aiohttp would encode the URL's credentials as Latin-1."""
    credentials = f"{proxy.user or ''}:{proxy.password or ''}".encode()
    header = {"Proxy-Authorization": f"Basic {b64encode(credentials).decode()}"}
    return header if proxy.user or proxy.password else {}


def trust(url: URL) -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if url.scheme == "https" and sys.platform == "linux" and not (file or folder):
        # Here truststore would load the system's file of authorities again for each connection.
        default = ssl.get_default_verify_paths()
        file = default.cafile or next(filter(os.path.isfile, _SYSTEM_AUTHORITIES), None)
        folder = default.capath
    if url.scheme == "http" or not (file or folder):
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with as_setup_error("SSL_CERT_FILE can't be used"):
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
