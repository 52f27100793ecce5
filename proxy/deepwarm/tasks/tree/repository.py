"""Questions to the user's git work tree. None of them changes it."""

import shutil
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from deepwarm.settings import SetupError, as_setup_error
from deepwarm.tasks.tree.git import Git, GitError
from deepwarm.tasks.tree.readable_files import in_a_repository

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Repository:
    def __init__(self, root: Path) -> None:
        # Without this variable, even `git status` writes to the index.
        self.root, self.git = root, Git(root, {"GIT_OPTIONAL_LOCKS": "0"})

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

    @cached_property
    def git_folder(self) -> Path:
        """Each linked work tree has its own."""
        return Path(self.git("rev-parse", "--absolute-git-dir"))

    def locked(self) -> AbstractContextManager[object]:
        """Keep other runs out of this work tree. The lock ends with the process."""
        with as_setup_error(f"can't write to {self.git_folder}"):
            try:
                return FileLock(self.git_folder / "deepwarm.lock", timeout=0).acquire()
            except Timeout:
                raise SetupError("another task or review is running in this work tree") from None

    def own_index(self, name: str) -> dict[str, str]:
        """Return the variables for a copy of the index, which knows the unchanged files' times."""
        copy = self.git_folder / f"deepwarm-{name}.index"
        for stale in (copy, copy.with_suffix(".index.lock")):
            stale.unlink(missing_ok=True)
        if (index := self.git_folder / "index").exists():
            shutil.copy2(index, copy)
        return {"GIT_INDEX_FILE": str(copy)}

    def unfinished_operation(self) -> str | None:
        folder = self.git_folder
        return next((name for file, name in _OPERATIONS.items() if (folder / file).exists()), None)

    def branch(self) -> str | None:
        """Return the branch that is checked out, or None if HEAD is detached."""
        return self.git("branch", "--show-current") or None

    def commit_of(self, name: str) -> str | None:
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        return self.git.maybe(*verify, f"{name}^{{commit}}")

    def head(self) -> str:
        """Return the commit that is checked out. Before the first, this is the empty tree."""
        return self.commit_of("HEAD") or self.git("hash-object", "-t", "tree", "--stdin")

    def uncommitted(self) -> list[str]:
        """List the files that are staged, changed or new."""
        return [path for _, path in self.git.status("-uall")]

    def ignored(self) -> list[str]:
        """List the ignored files. An ignored folder stands for all that is in it."""
        status = self.git.status("--ignored=matching", "-unormal")
        return [path.rstrip("/") for code, path in status if code == "!!"]

    def has_in_its_tree(self, file: Path) -> bool:
        file = file.resolve()
        if not file.is_relative_to(self.root) or ".git" in file.parts:
            return False
        # SQLite keeps its journal beside the file.
        return any(self.git.maybe("check-ignore", f"{file}{end}") is None for end in ("", "-wal"))
