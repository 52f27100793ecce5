"""The files of a work tree that may be shown to a model, and the one way to read them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from deepwarm.tasks.git import Git

MAX_FILE_BYTES = 1 << 20
_MAX_WALKED = 200_000
_SECRET_NAME = re.compile(
    r"(?i)(^|/)(\.env(\.[^/]*)?|[^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)"
    r"|(secrets?|credentials?)(\.(json|ya?ml|toml|ini|txt))?|\.(ssh|aws|gnupg)/.*)$"
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")


class Unreadable(Exception):
    """A file may not be read, or can't be. The message says why."""


class Tree:
    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root.resolve()
        # These are relative to the root, with forward slashes.
        self.paths = sorted({path for path in paths if not _SECRET_NAME.search(path)})
        self._listed = set(self.paths)

    @classmethod
    def tracked(cls, root: Path) -> Self:
        """The files that git tracks, without those that are also ignored."""
        git = Git(root)
        ignored = git.paths("ls-files", "--cached", "--ignored", "--exclude-standard")
        return cls(root, set(git.paths("ls-files")).difference(ignored))

    @classmethod
    def visible(cls, root: Path) -> Self:
        """The files that are not ignored. Outside a repository, these are all of them."""
        git = Git(root)
        if git.maybe("rev-parse", "--is-inside-work-tree") != "true":
            return cls(root, walk(root))
        new = git.paths("ls-files", "--others", "--exclude-standard")
        return cls(root, [*cls.tracked(root).paths, *new])

    def read(self, path: str) -> bytes:
        """Return a listed text file. A link is followed only to another listed file."""
        if path not in self._listed:
            raise Unreadable("it is not in the work tree, or is ignored, or looks secret")
        try:
            file = (self.root / path).resolve()
            inside = file.is_relative_to(self.root)
            if not inside or file.relative_to(self.root).as_posix() not in self._listed:
                raise Unreadable("it is a link to a file that may not be read")
            if not file.is_file():
                raise Unreadable("it is not a file")
            with file.open("rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
        except (OSError, RuntimeError) as error:
            raise Unreadable(str(error)) from None
        if len(data) > MAX_FILE_BYTES:
            raise Unreadable("it is over 1 MiB")
        if b"\0" in data:
            raise Unreadable("it is binary")
        if _PRIVATE_KEY.search(data):
            raise Unreadable("it holds a private key")
        return data

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace")


def walk(root: Path) -> list[str]:
    """List the files under a folder, up to a limit. No link is followed."""
    found: list[str] = []
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name != ".git")
        found += [Path(folder, name).relative_to(root).as_posix() for name in files]
        if len(found) >= _MAX_WALKED:
            break
    return found
