"""Hand a proxy's random token to the user who started the proxy, and to nobody else.

While the proxy runs, its token is in a private file that is named for its address. A command sends
a token only to that address. If a killed proxy left its file behind, another program on that port
could receive the token, but no running proxy accepts it any more.
"""

import html
import os
import re
import socket
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp
from typing import TextIO

from deepwarm.cli.options.sources import users_folder
from deepwarm.settings import SetupError, expanded

_PAGE = ".html"
_NOT_SHARED = (
    "there is no folder for the dashboard's token, so `deepwarm stats` will give figures only. "
    "Set XDG_STATE_HOME or TMPDIR to a folder that can be written, or set server.token."
)


def link(url: str, token: str) -> str:
    return f"{url}/?token={token}" if token else f"{url}/"


def link_for(stream: TextIO, url: str, token: str) -> str:
    """The link to print. A pipe may end in a log that others read, so it doesn't get the token."""
    if not token or _is_private(stream):
        return link(url, token)
    host, _, port = url.removeprefix("http://").rpartition(":")
    flags = f"--port {port}" if host == "127.0.0.1" else f"--host {host.strip('[]')} --port {port}"
    return f"{url}/ (figures only; `deepwarm stats --link {flags}` prints the full link)"


@contextmanager
def sharing_token(url: str, token: str, warn: Callable[[str], None]) -> Iterator[None]:
    """Keep the token of the proxy at an address where the same user's commands find it."""
    # This proxy has the port now, so any such file is from a proxy that has stopped.
    _remove(_own_files(url))
    if token and not _write(url, token):
        warn(_NOT_SHARED)
    try:
        yield
    finally:
        _remove(_own_files(url))


def shared_token(url: str) -> str:
    for file in _own_files(url):
        with suppress(OSError, ValueError):
            if file.suffix != _PAGE:
                return file.read_text("ascii")
    return ""


def page_leading_to(url: str, token: str) -> str | None:
    """Return the URL of a private page that leads to the link. It is deleted with the token."""
    _remove([file for file in _own_files(url) if file.suffix == _PAGE])
    target = html.escape(link(url, token))
    page = f'<meta http-equiv="refresh" content="0; url={target}"><a href="{target}">deepwarm</a>'
    file = _write(url, f"<!doctype html>{page}", _PAGE)
    return file.absolute().as_uri() if file else None


def make_private_folder(folder: Path) -> None:
    for made in (folder.parent, folder):  # `mkdir` sets no mode on the parents.
        made.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A home can be a repository, in which `deepwarm task` would commit the folder's files.
    (folder / ".gitignore").write_text("*\n")


def _write(url: str, text: str, suffix: str = "") -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            if not folder.is_dir():
                make_private_folder(folder)
            # The name's random end keeps anyone from putting a file or a link there first.
            descriptor, name = mkstemp(suffix, _prefix(url), folder)
            with os.fdopen(descriptor, "w") as file:
                file.write(text)
            return Path(name)
    return None


def _remove(files: list[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()


def _own_files(url: str) -> list[Path]:
    found = []
    for folder in _folders():
        with suppress(OSError):
            found += [file for file in folder.glob(f"{_prefix(url)}*") if _is_own(file)]
    return found


def _is_own(file: Path) -> bool:
    """Anyone can put a link into /tmp, and it could lead to any secret of the user's."""
    status = file.lstat()
    is_plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    return is_plain and (sys.platform == "win32" or status.st_uid == os.geteuid())


def _folders() -> Iterator[Path]:
    """The second folder serves a user whose home is missing or can't be written."""
    with suppress(SetupError):
        yield expanded(Path(users_folder(), "tokens"))
    if sys.platform != "win32":
        yield Path(os.environ.get("TMPDIR") or "/tmp")


def _prefix(url: str) -> str:
    # Machines may share a home. A Mac's name changes with its network, so it is left out.
    machine = "" if sys.platform == "darwin" else socket.gethostname()
    return re.sub(r"[^\w.]", "-", f"deepwarm {machine} {url.removeprefix('http://')}.token.")


def _is_private(stream: TextIO) -> bool:
    with suppress(OSError, ValueError):
        if stream.isatty():
            return True
        mode = os.fstat(stream.fileno()).st_mode
        return stat.S_ISREG(mode) and not mode & (stat.S_IRGRP | stat.S_IROTH)
    return False
