"""Record the files of a work tree as commits under `refs/deepwarm/`, on no branch.

They are made with git's plumbing and an index of their own, so no hook runs, nothing is signed, and
the user's index stays as it is. A new file is *left out* if it looks secret, is huge, or was
ignored at the start. Only a `stamp` of it is kept, which is enough to see that it has changed.
"""

import os
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from deepwarm.tasks.tree.git import Git, GitError
from deepwarm.tasks.tree.readable_files import WorkTree
from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.tree.secret_files import has_a_secret_name, secret_in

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
    left_out: dict[str, str] = {}  # This maps the path of each left-out file to its `stamp`.

    def restamped(self, other: "Snapshot") -> set[str]:
        return {path for path, _ in self.left_out.items() ^ other.left_out.items()}


def stamp(file: Path) -> str:
    with suppress(OSError):
        status = file.lstat()
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    return ""


def of_a_folder(root: Path) -> Snapshot:
    """Outside a repository, a snapshot only shows which files have changed."""
    return Snapshot("", {path: stamp(root / path) for path in WorkTree.visible(root).paths})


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

    def __init__(
        self, repository: Repository, ref: str, ignored: dict[str, str], start: Snapshot | None
    ) -> None:
        self._repository, self._ref, self._head = repository, ref, repository.head()
        self._start = start  # Later snapshots take their left-out files from this first one.
        self._tree, self._newest = "", repository.commit_of(ref) or ""
        self._git = self._with_an_index("snapshot", self._newest or self._head)
        self._new = set(self._git.differing(self._head, self._newest or self._head, "A"))
        self._ignored = {*ignored, *ignored.values()} - {""}  # A moved file is known by its stamp.
        # Git is told not to look at these files, which often hold a user's local passwords.
        listed = (line[2:] for line in self._git.paths("ls-files", "-v") if line[0] != "H")
        self._unwatched = [path for path in listed if stamp(repository.root / path)]

    def take(self) -> Snapshot:
        status = self._git.status("-uall", "--ignore-submodules=none")
        in_head = {path for code, path in status if code[0] == "D"}
        self._new |= {path for code, path in status if code == "??"} - in_head
        # A new file that the agent has since told git to ignore is dropped from the snapshot. An
        # untracked file that the user had at the start is kept.
        users = self._git.differing(self._head, self._start.commit, "A") if self._start else []
        ignored = self._git.ignored_among(self._new.difference(users), "--no-index")
        changed = {path for code, path in status if code[1] not in " D"} - ignored
        left_out = set(filter(self._is_left_out, changed))
        self._update("--force-remove", [path for code, path in status if code[1] == "D"])
        self._update("--remove", changed - left_out)
        if self._start and (left_out or ignored):
            self._git.stage_from(self._newest, self._start.commit, left_out | ignored)
        stamps = {path: self._stamp(path, path in left_out) for path in changed}
        stamps |= {path: self._stamp(path, True) for path in self._unwatched}
        found = {path: one for path, one in stamps.items() if one}
        snapshot = Snapshot(self._commit(self._git("write-tree")), found)
        self._start = self._start or snapshot
        return snapshot

    def move_the_start(self, old: Snapshot, new: Snapshot, paths: Collection[str]) -> Snapshot:
        """The start becomes the old snapshot, but with these files as they are in the new one."""
        git = self._with_an_index("scratch", old.commit)
        git.stage_from(old.commit, new.commit, paths)
        left_out = {path: found for path, found in old.left_out.items() if path not in paths}
        left_out |= {path: found for path, found in new.left_out.items() if path in paths}
        self._start = Snapshot(self._commit(git("write-tree")), left_out)
        return self._start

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

    def _is_left_out(self, path: str) -> bool:
        root, places = self._repository.root, (path, *map(str, PurePosixPath(path).parents))
        if any(self._ignored & {place, stamp(root / place)} for place in places):
            return True
        if path not in self._new:
            return False
        # A file that the first snapshot left out stays out. Otherwise it would look like the
        # agent's new file, and undoing the work would delete it.
        if has_a_secret_name(path) or (self._start and path in self._start.left_out):
            return True
        file = root / path
        try:
            if file.is_symlink() or not file.is_file():
                return not file.is_symlink()
            if file.stat().st_size <= _HUGE_BYTES and not secret_in(file.name, file.read_bytes()):
                return False
        except OSError:
            return True
        # A file that was only renamed is in git already.
        return self._git("hash-object", "--", path) not in self._git("ls-tree", "-r", self._head)

    def _stamp(self, path: str, is_left_out: bool) -> str:
        """A snapshot has a submodule's commit, but not its uncommitted files."""
        file = self._repository.root / path
        if not file.is_symlink() and (file / ".git").exists():
            with suppress(GitError):
                inner = Repository(file)
                stamps = [stamp(file / name) or name for name in inner.uncommitted()]
                return " ".join([inner.head(), *stamps] if is_left_out else stamps)
        return stamp(file) if is_left_out else ""
