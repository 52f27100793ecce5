"""Decide who may talk to the proxy.

A web page can send requests to localhost, directly or by pointing its own name there. The first
carries a foreign `Origin`, and the second a foreign `Host`.

Any user of the machine can send requests too, so text from prompts takes a token. Unless the
settings have one, each start makes its own. A tab that outlives its proxy goes on sending the token
to whichever program takes the port next, and by then that token opens nothing.
"""

import secrets
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import unquote_to_bytes

from deepwarm.server.client import HttpRequest, Refused
from deepwarm.settings import Server

# `deepwarm` is the service's name in the compose file.
_LOCAL_NAMES = {"localhost", "host.docker.internal", "host.containers.internal", "deepwarm"}


class Access:
    def __init__(self, settings: Server) -> None:
        self._hosts = _LOCAL_NAMES | set(map(_hostname, (settings.host, *settings.allowed_hosts)))
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        chosen = settings.token.get_secret_value() if settings.token else ""
        self.made_token = "" if chosen else secrets.token_hex(16)
        self.guards_figures = bool(chosen)
        self._token = (chosen or self.made_token).encode()
        # `run` sets this on another host. It maps each API key that may pass to the key that goes
        # upstream in its place. If it is empty, no key goes upstream.
        self.keys: dict[bytes, bytes] | None = None
        bound = _address(settings.host)
        self._exposed = not (bound.is_loopback if bound else settings.host == "localhost")

    def check(self, request: HttpRequest) -> None:
        host, origin = request.header(b"host").lower(), request.header(b"origin").lower()
        if host and not self._is_ours(_hostname(host)):
            raise Refused(403, "foreign_host", "this Host is not in server.allowed_hosts.")
        if origin and origin != f"http://{host}" and not self._origins & {origin, "*"}:
            raise Refused(403, "foreign_origin", "this Origin is not in server.allowed_origins.")

    def _is_the_token(self, offered: bytes) -> bool:
        return secrets.compare_digest(offered, self._token)

    def has_token(self, request: HttpRequest) -> bool:
        return any(map(self._is_the_token, [_bearer(request), *_in_the_query(request)]))

    def check_for_upstream(self, request: HttpRequest) -> None:
        """Keep the token from going upstream with a mistyped path, such as `/stat?token=`."""
        # A token from the settings may be the user's API key too, which has to pass.
        is_for_us = self.made_token or request.path.startswith(("/stats/", "/metrics/"))
        offered = [*_in_the_query(request), _bearer(request) if is_for_us else b""]
        if any(map(self._is_the_token, offered)):
            raise Refused(404, "no_such_page", "the token is only for /, /stats and /metrics.")
        if self.keys and not self.keys.keys() >= {*request.key.split()}:
            problem = "the agent sent a key that it has stored, which may be another host's."
            raise Refused(401, "foreign_key", f"{problem} Log it out of DeepSeek for this run.")
        if self.keys is not None:
            request.replace_keys(self.keys)

    def _is_ours(self, name: str) -> bool:
        if name in self._hosts or "*" in self._hosts:
            return True
        # A web page can point its own name at this machine, but can't do that with an IP address.
        address = _address(name)
        return address is not None and (self._exposed or address.is_loopback)


def _bearer(request: HttpRequest) -> bytes:
    return request.header(b"authorization").removeprefix("Bearer ").encode("latin-1")


def _in_the_query(request: HttpRequest) -> list[bytes]:
    """A plus may stand for a space, or be one of the token's own that was not escaped."""
    pairs = request.target.partition(b"?")[2].split(b"&")
    values = [pair.removeprefix(b"token=") for pair in pairs if pair.startswith(b"token=")]
    return [unquote_to_bytes(v) for value in values for v in (value, value.replace(b"+", b" "))]


def _hostname(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return (host if host.count(":") > 1 else host.partition(":")[0]).lower().rstrip(".")


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
