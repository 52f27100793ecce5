"""Ask a running proxy for one of its own pages."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple, TextIO

from pydantic import SecretStr

from deepwarm.cli.proxies.dashboard_link import link_for, shared_token
from deepwarm.server import hosting
from deepwarm.settings import Settings, SetupError

NO_TOKEN = (
    "the proxy's token was not found. Only the user who started it has that, and in a container "
    "only a command inside it; otherwise set server.token."
)


class NoProxy(SetupError):
    """Nothing answers at an address, or another program does."""


class Page(NamedTuple):
    body: bytes
    address: str  # This is the URL that was reached, with an IP address for its host.
    made_token: str  # It is empty unless this user's proxy made one for that address.
    hides_excerpts: bool
    state_file: str  # This is the `file_id` of the state file that the figures cover.

    def link_for(self, stream: TextIO) -> str:
        return link_for(stream, self.address, self.made_token)


def url_of(settings: Settings) -> str:
    return hosting.url(settings.server.host, settings.server.port)


def health(url: str) -> Page | None:
    """Return the answer to a health check, if it is deepwarm that serves there."""
    try:
        page = fetch(url, "/healthz")
    except SetupError:
        return None
    return page if b'"deepwarm"' in page.body else None


def fetch(url: str, path: str, chosen_token: SecretStr | None = None) -> Page:
    """No redirect is followed and no HTTP proxy is used, so a token goes only to this address."""
    try:
        with closing(HTTPConnection(url.removeprefix("http://"), timeout=5)) as connection:
            connection.connect()
            # `localhost` has two addresses, and another user's program may listen on the other.
            address = hosting.url(*connection.sock.getpeername()[:2])
            made = shared_token(address)
            token = made or (chosen_token and chosen_token.get_secret_value())
            headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
            connection.request("GET", path, headers=headers)
            reply = connection.getresponse()
            body = reply.read()
    except (OSError, ValueError, HTTPException):
        raise NoProxy(f"no proxy answers at {url}") from None
    if reply.status == 401:
        raise SetupError(f"{url}{path} answered 401; set DEEPWARM_SERVER__TOKEN")
    if reply.status != 200:
        raise NoProxy(f"{url}{path} answered {reply.status}")
    hides_excerpts = reply.getheader("x-deepwarm-excerpts") == "hidden"
    return Page(body, address, made, hides_excerpts, reply.getheader("x-deepwarm-state", ""))
