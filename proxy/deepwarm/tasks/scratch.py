"""A workspace on a scratch branch. Whatever happens, no commit and no file is thrown away."""

from collections.abc import Callable
from contextlib import suppress

from deepwarm.tasks.agent_moves import AgentMoves
from deepwarm.tasks.committing import Committer
from deepwarm.tasks.delivery import deliver, go_back
from deepwarm.tasks.git import GitError
from deepwarm.tasks.repository import Content, Repository
from deepwarm.tasks.starting import StartingPoint
from deepwarm.tasks.workspace import Describe, NotDelivered, Refused
from deepwarm.terminal import tell


class ScratchBranch:
    def __init__(self, repository: Repository, start: StartingPoint) -> None:
        self._repository, self._original, self._name = repository, start.original, start.scratch
        self.root = repository.root
        self.branch: str | None = start.scratch
        self.notes: list[str] = []
        self._contents: dict[str, Content] = {}
        self._moves = AgentMoves(repository, self._name, self._original.branch, self._note)
        self._committer = Committer(repository, self._note)
        self._has_backup = False

    def begin(self) -> None:
        self._repository.stand_in_for_a_missing_author()
        self._original.store(self._repository, self._name)
        if self._repository.branch() != self._name:
            self._repository.start_branch(self._name)
        tell(f"working on {self._name}, which goes back to {self._original.name} when it is done.")

    def snapshot(self) -> str:
        content = self._repository.content()
        self._contents[name := repr(content)] = content
        return name

    def changed_since(self, snapshot: str | None = None) -> list[str]:
        repository = self._repository
        base = Content(repository.tree_of(self._original.base), frozenset())
        old = self._contents[snapshot] if snapshot else base
        return repository.differences(old, repository.content())

    def diff_command(self) -> str:
        base = self._original.base
        return f"git diff {base[:12] if base else self._repository.tree_of(None)}"

    def save_existing(self, describe: Describe) -> None:
        """What this commit does not keep of the user's work, a backup must: the agent is next."""
        git = self._repository.git
        staged, unstaged = (git.paths("diff", "--name-only", *only) for only in (["--cached"], []))
        if set(staged) & set(unstaged):
            self._back_up()
        try:
            self.save(describe)
        except Refused:
            self._back_up()
            raise

    def save(self, describe: Describe, seconds: float | None = None) -> None:
        self._moves.follow()
        try:
            self._committer.commit_all(describe, seconds)
        finally:
            self._moves.tip = self._repository.head()

    def deliver(self, checks_pass: Callable[[], bool]) -> bool:
        repository = self._repository
        if repository.branch() != self._name or repository.uncommitted():
            raise NotDelivered("not all of the work could be committed")
        if self._has_backup and repository.head() == self._original.commit:
            raise NotDelivered("the agent discarded the changes that it was to review")
        return deliver(repository, self._name, self._original, checks_pass)

    def leave(self, review: str) -> str | None:
        repository, original = self._repository, self._original
        if repository.branch() != self._name and repository.tip(self._name) is None:
            return None  # The run was cancelled before it had a branch.
        if operation := repository.unfinished_operation():
            return f"Finish or abort the {operation}. Then, on {self._name}, run `{review}`."
        dirty = repository.uncommitted()
        if repository.branch() == self._name and not dirty and repository.head() == original.commit:
            with suppress(GitError):
                go_back(repository, self._name, original)
                return f"There was no commit to keep, and you are back on {original.name}."
        original.store(
            repository, self._name
        )  # It went with the branch, if the agent deleted that.
        if repository.branch() != self._name:
            return f"To go on, run `git switch {self._name}`, and then `{review}`."
        state = ", partly uncommitted" if dirty else ""
        return f"You are on {self._name}, which has the work{state}. To go on, run `{review}`."

    def _back_up(self) -> None:
        """Keep the index and the files as two commits. They are on no branch, so no hook is due."""
        if self._has_backup:
            return
        repository, commit = self._repository, self._repository.head()
        trees = {"Staged": repository.git("write-tree"), "Files": repository.content().tree}
        for name, tree in trees.items():
            options = ["--no-gpg-sign", "-m", f"{name} before {self._name}"]
            commit = repository.git(
                "commit-tree", *options, *(["-p", commit] if commit else []), tree
            )
        ref = f"refs/deepwarm/backup-{str(commit)[:12]}"
        repository.git("update-ref", ref, str(commit))
        self._has_backup = True
        self._note(f"Your uncommitted files are backed up as {ref}, and the index as its parent.")

    def _note(self, news: str) -> None:
        if news not in self.notes:
            self.notes.append(news)
