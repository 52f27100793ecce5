"""The files of a work tree that may be shown to a model, and the way to read them or their diff."""

import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Self

from deepwarm.tasks.tree.git import Git
from deepwarm.tasks.tree.secret_files import has_a_secret_name, secret_in
from deepwarm.text.display import clipped, printable

MAX_FILE_BYTES = 1 << 20
_MAX_WALKED = 200_000
_MAX_DIFFED_FILES, _MAX_PATCH = 50, 20_000
_NO_FILTER = ("unspecified", "unset")


class UnreadableFile(Exception):
    """A file may not be read, or can't be. The message says why."""


class WorkTree:
    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root.resolve()
        # These are relative to the root, with forward slashes.
        self.paths = sorted({path for path in paths if not has_a_secret_name(path)})
        self._listed = set(self.paths)

    @classmethod
    def tracked(cls, root: Path) -> Self:
        """The files that git tracks, without those that are also ignored."""
        return cls(root, _without_filtered(root, _tracked(root)))

    @classmethod
    def visible(cls, root: Path) -> Self:
        """The files that are not ignored. A `.gitignore` counts outside a repository too."""
        return cls(root, _without_filtered(root, unignored(root)))

    def read(self, path: str) -> bytes:
        """Return a listed text file. A link is followed only to another listed file."""
        file, data = self._load(path, self._is_plain_folder)
        if secret := secret_in(Path(file).name, data):
            raise UnreadableFile(f"it holds {secret}")
        return data

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace")

    def mentions(self, words: Sequence[bytes]) -> Iterator[tuple[str, list[bytes]]]:
        """Yield each text file's path, with those of some lower-case words that it has.

        This is several times as fast as `read`, which may still refuse a file for a secret.
        So use it to choose which files to read, and never show its result.
        """
        is_plain = cache(self._is_plain_folder)
        for path in self.paths:
            try:
                data = self._load(path, is_plain)[1].lower()
            except UnreadableFile:
                continue
            yield path, [word for word in words if word in data]

    def _load(self, path: str, is_plain: Callable[[str], bool]) -> tuple[str, bytes]:
        if path not in self._listed:
            raise UnreadableFile("it is not in the work tree, or is ignored, or looks secret")
        try:
            file = f"{self.root}/{path}"
            status = os.lstat(file)
            if stat.S_ISLNK(status.st_mode) or not is_plain(path.rpartition("/")[0]):
                file = self._follow(path)
                status = os.lstat(file)
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableFile("it is not a file")
            if status.st_size > MAX_FILE_BYTES:
                raise UnreadableFile("it is over 1 MiB")
            # Without a Path and a buffer, a small file takes half the time.
            with io.FileIO(file) as opened:
                data = opened.readall()
        except OSError as error:
            raise UnreadableFile(error.strerror or str(error)) from None
        except RuntimeError:
            raise UnreadableFile("it is a link that leads in a circle") from None
        if b"\0" in data:
            raise UnreadableFile("it is binary")
        return file, data

    def _is_plain_folder(self, folder: str) -> bool:
        """Whether no link leads to a folder. An agent may put one anywhere, at any time."""
        while folder:
            status = os.lstat(f"{self.root}/{folder}")
            folder, _, name = folder.rpartition("/")
            # A junction on Windows is a link that only has this tag.
            is_a_link = stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", False)
            if is_a_link or name == "..":
                return False
        return True

    def _follow(self, path: str) -> str:
        target = (self.root / path).resolve()
        inside = target.is_relative_to(self.root)
        if not inside or target.relative_to(self.root).as_posix() not in self._listed:
            raise UnreadableFile("it is a link to a file that may not be read")
        return str(target)


def unignored(root: Path) -> list[str]:
    if not in_a_repository(root):
        return _without_ignored(root, walk(root))
    new = Git(root).paths("ls-files", "--others", "--exclude-standard")
    return [*_tracked(root), *(path for path in new if not path.endswith("/"))]


def matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may match the whole path or the file's name, and `*` also matches slashes."""
    names = (path, path.rpartition("/")[2])
    return any(fnmatchcase(name, each.replace("**/", "*")) for each in patterns for name in names)


def _tracked(root: Path) -> list[str]:
    ignored = set(Git(root).paths("ls-files", "--cached", "--ignored", "--exclude-standard"))
    return [path for path in Git(root).paths("ls-files") if path not in ignored]


def _without_filtered(root: Path, paths: list[str]) -> list[str]:
    """Leave out files with a git filter: git-crypt, for one, decrypts secrets in the work tree."""
    if not in_a_repository(root):
        return paths
    asked = "".join(f"{path}\0" for path in paths)
    filters = Git(root)("check-attr", "-z", "--stdin", "filter", stdin=asked).split("\0")[2::3]
    return [path for path, name in zip(paths, filters, strict=True) if name in _NO_FILTER]


def in_a_repository(folder: Path) -> bool:
    """A folder that git ignores counts as outside the repository."""
    git = Git(folder)
    if (prefix := git.maybe("rev-parse", "--show-prefix")) is None:
        return False
    return not (prefix and git.maybe("check-ignore", str(folder.resolve())))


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


def _without_ignored(root: Path, paths: list[str]) -> list[str]:
    """Apply the `.gitignore` files of a plain folder, with an empty repository kept elsewhere."""
    if not any(path.rpartition("/")[2] == ".gitignore" for path in paths):
        return paths
    with TemporaryDirectory() as empty:
        git = Git(root, {"GIT_DIR": empty, "GIT_WORK_TREE": str(root.resolve())})
        git.maybe("init", "--quiet")  # Without git, nothing is ignored.
        ignored = git.ignored_among(paths)
    return [path for path in paths if path not in ignored]


def readable_diff(root: Path, old: str, new: str, paths: Sequence[str]) -> str:
    """Return a diff for deepwarm's own models. A file that they may not read is only named."""
    tree, git = WorkTree.visible(root), Git(root, {"GIT_LITERAL_PATHSPECS": "1"})
    patches = {}
    for path in paths[:_MAX_DIFFED_FILES]:
        with suppress(UnreadableFile):
            tree.read(path)
            patch = git("diff-tree", "-p", old, new, "--", path)
            lines = patch.replace("\n-", "\n")  # A removed line may hold a secret too.
            if patch and not secret_in(PurePosixPath(path).name, os.fsencode(lines)):
                patches[path] = clipped(patch, _MAX_PATCH)
    named = [
        f"{'Changed, and not shown' if (root / path).exists() else 'Deleted'}: {printable(path)}"
        for path in paths
        if path not in patches
    ]
    return "\n".join([*named[:_MAX_DIFFED_FILES], *patches.values()])
