"""Commit all that a pass left, with the user's hooks, unless that would do harm."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

from deepwarm.ledger.text import first_few
from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.secret_files import has_a_secret_name, secret_in
from deepwarm.tasks.tree import Tree, Unreadable
from deepwarm.tasks.workspace import Describe, Refused

_FILES_DESCRIBED = 50


class Committer:
    def __init__(self, repository: Repository, note: Callable[[str], None]) -> None:
        self._repository, self._note = repository, note
        status = repository.git.paths("status", "--porcelain", "--ignored=matching", "-unormal")
        self._ignored_at_first = {x[3:].rstrip("/") for x in status if x.startswith("!! ")}

    def commit_all(self, describe: Describe, seconds: float | None) -> None:
        repository = self._repository
        before = repository.content()
        try:
            self._commit_all(describe, seconds)
        except Refused:
            if repository.content() == before:
                raise
            # A hook that formats files asks for a second try with its changes.
            self._commit_all(describe, seconds)

    def _commit_all(self, describe: Describe, seconds: float | None) -> None:
        git = self._repository.git
        self._check_new_files(git.untracked())
        try:
            git("add", "--all", "--sparse")
            if staged := git.paths("diff", "--cached", "--name-only", "--ignore-submodules=dirty"):
                message = describe(self._staged_diff(staged))
                options = ("--quiet", "--cleanup=whitespace", "--file=-")
                git("commit", *options, stdin=message, seconds=seconds)
        except GitError as error:
            raise Refused(error.output.strip() or "A hook refused it, with no reason.") from None
        if left := self._repository.uncommitted():
            raise Refused(f"These are in a submodule, or a hook changed them: {first_few(left)}")

    def _check_new_files(self, paths: list[str]) -> None:
        if private := [path for path in paths if self._was_ignored(path)]:
            raise Refused(
                f"Git ignored these when the run began, and no longer does: {first_few(private)}. "
                "Keep the files, and restore the rules that ignored them."
            )
        if nested := self._repository.nested_repositories():
            raise Refused(
                f"A commit can't hold the files of another repository: {first_few(nested)}. "
                "If you created it, remove its .git folder."
            )
        if secrets := [path for path in paths if has_a_secret_name(path)]:
            self._note(f"These look secret, and git does not ignore them: {first_few(secrets)}")

    def _was_ignored(self, path: str) -> bool:
        places = (path.rstrip("/"), *map(str, PurePosixPath(path).parents))
        return not self._ignored_at_first.isdisjoint(places)

    def _staged_diff(self, paths: list[str]) -> str:
        """A model sees this, so a file that it may not read is only named."""
        root = self._repository.root
        tree, git = Tree(root, paths), Git(root, {"GIT_LITERAL_PATHSPECS": "1"})
        diff = ("diff", "--cached", "--no-color", "--no-ext-diff", "--no-textconv")
        parts = [git(*diff, f"--stat-count={_FILES_DESCRIBED}", "--stat")]
        for path in paths[:_FILES_DESCRIBED]:
            with suppress(Unreadable):
                tree.read(path)
                patch = git(*diff, "--", path)
                lines = patch.replace("\n-", "\n")  # Those that were removed may hold a secret.
                if not secret_in(PurePosixPath(path).name, os.fsencode(lines)):
                    parts.append(patch)
        return "\n\n".join(parts)
