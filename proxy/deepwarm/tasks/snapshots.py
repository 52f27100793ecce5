"""Record the files of a work tree as commits under `refs/deepwarm/`, on no branch.

They are made with git's plumbing and an index of their own, so no hook runs, nothing is signed, and
the user's index stays as it is. A new file is *left out* if it looks secret, is huge, or was
ignored at the start. Only its size and time are kept, which is enough to see that it has changed.
"""

import os
import secrets
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.secret_files import has_a_secret_name, secret_in
from deepwarm.tasks.tree import Tree

KEPT_DAYS = 14
_PREFIX = "refs/deepwarm/task-"
_HUGE_BYTES = 10 << 20
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_PLAIN = (*_NO_HOOKS, "-c", "core.safecrlf=false", "-c", "core.splitIndex=false")
_AUTHOR = {
    f"GIT_{who}_{field}": value
    for who in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "deepwarm"), ("EMAIL", "deepwarm@localhost"))
}


class Snapshot(Struct, frozen=True):
    commit: str
    left_out: dict[str, str] = {}  # By its path, each such file has a `stamp`.

    def restamped(self, other: "Snapshot") -> set[str]:
        return {path for path, _ in self.left_out.items() ^ other.left_out.items()}


def stamp(file: Path) -> str:
    with suppress(OSError):
        status = file.lstat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""


def of_a_folder(root: Path) -> Snapshot:
    """Outside a repository, a snapshot only shows which files have changed."""
    return Snapshot("", {path: stamp(root / path) for path in Tree.visible(root).paths})


def new_ref() -> str:
    return f"{_PREFIX}{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def expire(repository: Repository) -> None:
    """Delete the refs of old runs. Git's own garbage collection then frees their files."""
    git = Git(repository.root, options=_NO_HOOKS)
    listed = git("for-each-ref", "--format=%(committerdate:unix) %(refname)", f"{_PREFIX}*")
    for made, ref in map(str.split, listed.splitlines()):
        if int(made) < time.time() - KEPT_DAYS * 86_400:
            git.maybe("update-ref", "-d", ref)


class Snapshots:
    """All of one run's snapshots are a chain of commits, whose newest is at its ref."""

    def __init__(self, repository: Repository, ref: str, ignored: Collection[str]) -> None:
        self._repository, self._ref, self._ignored_at_first = repository, ref, set(ignored)
        self._git = self._with_an_index("snapshot", repository.head())
        # The agent's edit of a file that git is told to assume unchanged must still be seen.
        listed = self._git.paths("ls-files", "-v")
        self._update("--no-assume-unchanged", [line[2:] for line in listed if line[0].islower()])
        self._tree, self._newest = "", repository.commit_of(ref) or ""
        self._new: set[str] = set()
        self._new_at_first: set[str] | None = None

    def take(self) -> Snapshot:
        everything = ("-uall", "--no-renames", "--ignore-submodules=none")
        status = self._git.paths("status", "--porcelain", *everything)
        in_head = {line[3:] for line in status if line[0] == "D"}
        self._new |= {line[3:] for line in status if line[0] == "?"} - in_head
        if self._new_at_first is None:
            self._new_at_first = set(self._new)
        # What the agent has told git to ignore, such as a check's output, counts no more.
        ignored = self._git.ignored_among(self._new)
        gone = {line[3:] for line in status if line[1] == "D"} | (ignored - self._new_at_first)
        changed = {line[3:] for line in status if line[1] not in " D"} - ignored
        left_out = {path: found for path in changed if (found := self._stamp_if_left_out(path))}
        self._update("--force-remove", gone)
        self._update("--remove", changed - (left_out.keys() & self._new))
        return Snapshot(self._commit(self._git("write-tree")), left_out)

    def updated(self, old: Snapshot, new: Snapshot, paths: Collection[str]) -> Snapshot:
        """Return the old snapshot, but with these files as they are in the new one."""
        git = self._with_an_index("scratch", old.commit)
        git.stage_from(old.commit, new.commit, paths)
        left_out = {path: found for path, found in old.left_out.items() if path not in paths}
        left_out |= {path: found for path, found in new.left_out.items() if path in paths}
        return Snapshot(self._commit(git("write-tree")), left_out)

    def _with_an_index(self, name: str, commit: str) -> Git:
        git = Git(self._repository.root, self._repository.own_index(name) | _AUTHOR, _PLAIN)
        git("read-tree", "--reset", commit)
        return git

    def _update(self, how: str, paths: Collection[str]) -> None:
        if paths:
            listed = "".join(f"{path}\0" for path in paths)
            self._git("update-index", "--add", "--replace", how, "-z", "--stdin", stdin=listed)

    def _commit(self, tree: str) -> str:
        if tree != self._tree:
            parents = ["-p", self._newest] if self._newest else []
            commit = self._git("commit-tree", "--no-gpg-sign", "-m", "Snapshot", *parents, tree)
            self._git("update-ref", self._ref, commit)
            self._tree, self._newest = tree, commit
        return self._newest

    def _stamp_if_left_out(self, path: str) -> str:
        file = self._repository.root / path
        if not file.is_symlink() and (file / ".git").exists():
            return _stamp_of_a_repository(file, is_a_submodule=path not in self._new)
        return stamp(file) if path in self._new and self._is_left_out(path, file) else ""

    def _is_left_out(self, path: str, file: Path) -> bool:
        places = (path, *map(str, PurePosixPath(path).parents))
        if has_a_secret_name(path) or not self._ignored_at_first.isdisjoint(places):
            return True
        try:
            status = file.lstat()
            if not stat.S_ISREG(status.st_mode):
                return False
            return status.st_size > _HUGE_BYTES or bool(secret_in(file.name, file.read_bytes()))
        except OSError:
            return True


def _stamp_of_a_repository(folder: Path, is_a_submodule: bool) -> str:
    """A snapshot has a submodule's commit, but not its uncommitted files."""
    inner = Repository(folder)
    try:
        stamps = [stamp(folder / path) or path for path in inner.uncommitted()]
        return " ".join(stamps if is_a_submodule else [inner.head(), *stamps])
    except GitError:
        return stamp(folder)
