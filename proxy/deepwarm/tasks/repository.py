"""Questions to a git work tree, and the few small changes that a run makes to it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from deepwarm.settings import SetupError
from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.tree import in_a_repository
from deepwarm.terminal import tell

_OLDEST_GIT = (2, 38)  # This brought `merge-tree --write-tree`.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_STAND_IN = {"name": "deepwarm", "email": "deepwarm@localhost"}


class Content(NamedTuple):
    """All that is in a work tree and not ignored, whether or not it is committed."""

    tree: str
    submodules: frozenset[tuple[str, str]]  # These have uncommitted changes, which the text names.


class Repository:
    def __init__(self, root: Path) -> None:
        self.root, self.git = root, Git(root)

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """Return the repository that would keep this folder's files, if there is one."""
        try:
            root = Path(Git(folder)("rev-parse", "--show-toplevel"))
        except GitError:
            # A repository that git refuses must not be taken for a plain folder.
            if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
                raise
            return None
        return cls(root) if in_a_repository(folder) else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of this work tree. The lock ends with the process."""
        lock = FileLock(self.git_path("deepwarm.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise SetupError("another task or review is running in this work tree") from None
        except OSError as error:
            raise SetupError(f"can't write to {error.filename}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def check_git(self) -> None:
        version = self.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
            raise SetupError(f"tasks need git 2.38 or later, and this is {version}")

    def stand_in_for_a_missing_author(self) -> None:
        if self.git.maybe("var", "GIT_AUTHOR_IDENT") and self.git.maybe(
            "var", "GIT_COMMITTER_IDENT"
        ):
            return
        env = {}
        for field, stand_in in _STAND_IN.items():
            value = self.git.maybe("config", f"user.{field}") or stand_in
            for name in (f"GIT_AUTHOR_{field.upper()}", f"GIT_COMMITTER_{field.upper()}"):
                env[name] = os.environ.get(name) or value
        self.git = Git(self.root, env)
        author = f"{env['GIT_AUTHOR_NAME']} <{env['GIT_AUTHOR_EMAIL']}>"
        tell(f"git lacks user.name or user.email, so this run's commits are by {author}.")

    def git_path(self, name: str) -> Path:
        return self.root / self.git("rev-parse", "--git-path", name)

    def unfinished_operation(self) -> str | None:
        folder = self.git_path(".")
        found = next((name for file, name in _OPERATIONS.items() if (folder / file).exists()), None)
        return found or ("merge" if self.git("ls-files", "--unmerged") else None)

    def branch(self) -> str | None:
        """Return the branch that is checked out, or None if HEAD is detached."""
        return self.git("branch", "--show-current") or None

    def head(self) -> str | None:
        """Return the commit that is checked out, or None before the first."""
        return self.git.maybe("rev-parse", "--verify", "--quiet", "HEAD")

    def tip(self, branch: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")

    def tree_of(self, commit: str | None) -> str:
        if commit is None:
            return self.git("hash-object", "-t", "tree", "--stdin")
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def is_ancestor(self, old: str | None, new: str | None) -> bool:
        """None stands for the time before the first commit."""
        if old is None or new is None:
            return old is None
        return self.git.maybe("merge-base", "--is-ancestor", old, new) is not None

    def commits(self, tip: str | None, *without: str | None) -> list[str]:
        """List the commits that lead to `tip` and to none of the others, newest first."""
        if tip is None:
            return []
        wanted = [tip, *(f"^{commit}" for commit in without if commit)]
        return self.git("rev-list", "--topo-order", "--stdin", stdin="\n".join(wanted)).split()

    def uncommitted(self) -> list[str]:
        everything = ("--untracked-files=all", "--ignore-submodules=none", "--no-renames")
        return [line[3:] for line in self.git.paths("status", "--porcelain", *everything)]

    def nested_repositories(self) -> list[str]:
        """List the repositories inside this one that are neither submodules nor ignored."""
        return [path for path in self.git.untracked() if path.endswith("/")]

    def would_commit(self, file: Path) -> bool:
        file = file.resolve()
        if not file.is_relative_to(self.root) or ".git" in file.parts:
            return False
        # SQLite keeps its journal beside the file.
        return any(self.git.maybe("check-ignore", f"{file}{end}") is None for end in ("", "-wal"))

    def content(self) -> Content:
        """Read the work tree through a copy of the index, so that nothing gets staged."""
        with TemporaryDirectory(prefix="deepwarm-") as folder:
            index = Path(folder, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(self.git_path("index"), index)
            git = Git(self.root, {"GIT_INDEX_FILE": str(index)})
            git.maybe("add", "--all", "--sparse", "--ignore-errors")  # A commit will tell of them.
            tree = git("write-tree")
            left = git.paths("diff-files", "--name-only", "--ignore-submodules=none")
            left += git.untracked()
        inner = (path for path in left if (self.root / path / ".git").exists())
        return Content(
            tree, frozenset((p, repr(Repository(self.root / p).content())) for p in inner)
        )

    def differences(self, old: Content, new: Content) -> list[str]:
        paths = self.git.paths("diff-tree", "-r", "--name-only", old.tree, new.tree)
        return sorted({*paths, *(path for path, _ in old.submodules ^ new.submodules)})

    def free_branch_name(self, wanted: str) -> str:
        taken = self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
        if wanted.partition("/")[0] in taken:  # A branch can't also be a folder of branches.
            wanted = wanted.replace("/", "-")
        used = {name.lower() for name in taken} | {name.rpartition("/")[0] for name in taken}
        names = (wanted, *(f"{wanted}-{number}" for number in range(2, len(used) + 3)))
        return next(name for name in names if name not in used)

    def start_branch(self, name: str) -> None:
        """Put a branch at HEAD and make it the current one. No file changes."""
        if head := self.head():
            self.git("update-ref", "-m", "deepwarm", f"refs/heads/{name}", head)
        self.attach_head(name)

    def attach_head(self, branch: str) -> None:
        """Make a branch the current one. It must be at HEAD's commit, as no file changes."""
        note = f"checkout: moving from {self.branch() or self.head()} to {branch}"
        self.git("symbolic-ref", "-m", note, "HEAD", f"refs/heads/{branch}")

    def switch(self, *arguments: str) -> None:
        """Git refuses this rather than overwrite a file that is changed, untracked or ignored."""
        self.git("switch", "--no-overwrite-ignore", "--no-recurse-submodules", *arguments)
