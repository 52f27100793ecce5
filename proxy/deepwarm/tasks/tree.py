"""The files of a work tree that may be shown to a model, and the one way to read them."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.secret_files import has_a_secret_name, secret_in

MAX_FILE_BYTES = 1 << 20
_MAX_WALKED = 200_000


class Unreadable(Exception):
    """A file may not be read, or can't be. The message says why."""


class Tree:
    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root.resolve()
        # These are relative to the root, with forward slashes.
        self.paths = sorted({path for path in paths if not has_a_secret_name(path)})
        self._listed = set(self.paths)

    @classmethod
    def tracked(cls, root: Path) -> Self:
        """The files that git tracks, without those that are also ignored."""
        git = Git(root)
        ignored = git.paths("ls-files", "--cached", "--ignored", "--exclude-standard")
        return cls(root, set(git.paths("ls-files")).difference(ignored))

    @classmethod
    def visible(cls, root: Path) -> Self:
        """The files that are not ignored. A `.gitignore` counts outside a repository too."""
        if not in_a_repository(root):
            return cls(root, _without_ignored(root, walk(root)))
        new = Git(root).paths("ls-files", "--others", "--exclude-standard")
        # A nested repository is listed as its folder.
        return cls(root, [*cls.tracked(root).paths, *(p for p in new if not p.endswith("/"))])

    def read(self, path: str) -> bytes:
        """Return a listed text file. A link is followed only to another listed file."""
        file, data = self._load(path)
        if secret := secret_in(Path(file).name, data):
            raise Unreadable(f"it holds {secret}")
        return data

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace")

    def mentions(self, path: str, words: Iterable[bytes]) -> list[bytes]:
        """Return those of some lower-case words that a file has, or none if it can't be opened.

        This is several times as fast as `read`, which may still refuse the file for a secret.
        So use it to choose which files to read, and never show its result.
        """
        try:
            data = self._load(path)[1].lower()
        except Unreadable:
            return []
        return [word for word in words if word in data]

    def _load(self, path: str) -> tuple[str, bytes]:
        if path not in self._listed:
            raise Unreadable("it is not in the work tree, or is ignored, or looks secret")
        try:
            file, status = self._locate(path)
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable("it is not a file")
            if status.st_size > MAX_FILE_BYTES:
                raise Unreadable("it is over 1 MiB")
            with open(file, "rb") as opened:  # noqa: PTH123 (A Path would double the time.)
                data = opened.read(status.st_size)
        except OSError as error:
            raise Unreadable(error.strerror or str(error)) from None
        except RuntimeError:
            raise Unreadable("it is a link that leads in a circle") from None
        if b"\0" in data:
            raise Unreadable("it is binary")
        return file, data

    def _locate(self, path: str) -> tuple[str, os.stat_result]:
        """Find where a path leads. Nothing is cached, as an agent may put a link anywhere."""
        file = str(self.root)
        for part in path.split("/"):
            file = f"{file}/{part}"
            status = os.lstat(file)
            # A junction on Windows doesn't look like a link.
            if stat.S_ISLNK(status.st_mode) or part == ".." or sys.platform == "win32":
                break
        else:
            return file, status
        target = (self.root / path).resolve()
        inside = target.is_relative_to(self.root)
        if not inside or target.relative_to(self.root).as_posix() not in self._listed:
            raise Unreadable("it is a link to a file that may not be read")
        return str(target), target.stat()


def in_a_repository(folder: Path) -> bool:
    return Git(folder).maybe("rev-parse", "--is-inside-work-tree") == "true"


def walk(root: Path) -> list[str]:
    """List the files under a folder, up to a limit. No link is followed."""
    found: list[str] = []
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name != ".git")
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [prefix + name for name in files]
        if len(found) >= _MAX_WALKED:
            break
    return found


def _without_ignored(root: Path, paths: list[str]) -> Iterable[str]:
    """Apply the `.gitignore` files of a plain folder, with an empty repository kept elsewhere."""
    if not any(path.rpartition("/")[2] == ".gitignore" for path in paths):
        return paths
    with TemporaryDirectory() as empty:
        git = Git(root, {"GIT_DIR": empty, "GIT_WORK_TREE": str(root.resolve())})
        # The dot keeps git from reading a name that starts with a colon as a pattern.
        asked = "".join(f"./{path}\0" for path in paths)
        try:
            git("init", "--quiet")
            ignored = git("check-ignore", "--no-index", "--stdin", "-z", stdin=asked)
        except GitError:  # Either nothing is ignored, or git isn't installed.
            return paths
    return set(paths).difference(path[2:] for path in ignored.split("\0"))
