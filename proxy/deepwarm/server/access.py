"""Decide who may talk to the proxy.

A web page can send requests to localhost, directly or by pointing its own name there. The first
carries a foreign `Origin`, and the second a foreign `Host`.
"""

import secrets
from ipaddress import IPv4Address, IPv6Address, ip_address

from deepwarm.server.request import HttpRequest, Refused
from deepwarm.settings import Server

# `deepwarm` is the service's name in the compose file.
_LOCAL_NAMES = {"localhost", "host.docker.internal", "host.containers.internal", "deepwarm"}


class Access:
    def __init__(self, settings: Server) -> None:
        self._hosts = _LOCAL_NAMES | set(map(_hostname, (settings.host, *settings.allowed_hosts)))
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        self._token = settings.token.get_secret_value().encode() if settings.token else b""
        bound = _address(settings.host)
        self._exposed = not (bound.is_loopback if bound else settings.host == "localhost")
        self.shows_excerpts = bool(self._token) or not self._exposed

    def check(self, request: HttpRequest) -> None:
        host, origin = request.header(b"host").lower(), request.header(b"origin").lower()
        if host and not self._is_ours(_hostname(host)):
            raise Refused(403, "foreign_host", "this Host is not in server.allowed_hosts.")
        if origin and origin != f"http://{host}" and not self._origins & {origin, "*"}:
            raise Refused(403, "foreign_origin", "this Origin is not in server.allowed_origins.")

    def admits(self, *offered: str) -> bool:
        """Tell whether one of these is the token for the proxy's own pages, or none is needed."""
        matches = (secrets.compare_digest(token.encode(), self._token) for token in offered)
        return not self._token or any(matches)

    def _is_ours(self, name: str) -> bool:
        if name in self._hosts or "*" in self._hosts:
            return True
        # A web page can point its own name at this machine, but can't do that with an IP address.
        address = _address(name)
        return address is not None and (self._exposed or address.is_loopback)


def _hostname(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return (host if host.count(":") > 1 else host.partition(":")[0]).lower().rstrip(".")


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
