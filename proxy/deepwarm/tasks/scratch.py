"""A workspace on a scratch branch. Whatever happens, no commit and no file is thrown away."""

from collections.abc import Callable
from contextlib import suppress

from deepwarm.tasks.delivery import deliver, return_to_origin
from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.repository import Content, Repository
from deepwarm.tasks.starting import Outset, few
from deepwarm.tasks.tree import Tree, Unreadable
from deepwarm.tasks.workspace import Derailed, Describe, NotDelivered
from deepwarm.terminal import tell

_FILES_DESCRIBED = 50


class ScratchBranch:
    def __init__(self, repository: Repository, outset: Outset) -> None:
        self._repository, self._origin, self._name = repository, outset.origin, outset.scratch
        self.root = repository.root
        self.branch: str | None = outset.scratch
        self._contents: dict[str, Content] = {}
        self._tip = repository.head()  # This is where the branch was last seen.
        everyones = ("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes")
        self._tips_at_first = repository.git(*everyones).split()

    def begin(self) -> None:
        self._repository.stand_in_for_a_missing_author()
        self._origin.store(self._repository, self._name)
        if self._repository.branch() != self._name:
            self._repository.start_branch(self._name)
        tell(f"working on {self._name}, which goes back to {self._origin.name} when it is done.")

    def snapshot(self) -> str:
        content = self._repository.content()
        self._contents[name := repr(content)] = content
        return name

    def changed_since(self, snapshot: str | None = None) -> list[str]:
        repository = self._repository
        base = Content(repository.tree_of(self._origin.base), frozenset())
        old = self._contents[snapshot] if snapshot else base
        return repository.differences(old, repository.content())

    def diff_command(self) -> str:
        base = self._origin.base or self._repository.tree_of(None)
        return f"git diff {base[:12] if self._origin.base else base}"

    def save(self, describe: Describe, seconds: float | None = None) -> str | None:
        repository, git = self._repository, self._repository.git
        self._follow_the_agent()
        try:
            git("add", "--all")
            if staged := git.paths("diff", "--cached", "--name-only", "--ignore-submodules=dirty"):
                message = describe(self._staged_diff(staged))
                plainly = ("--quiet", "--cleanup=whitespace", "--file=-")
                git("commit", *plainly, stdin=message, seconds=seconds)
        except GitError as error:
            return error.output.strip() or "A hook refused it, and gave no reason."
        self._tip = repository.head()
        if left := repository.uncommitted():
            return f"These are inside a submodule, or a hook changed them afterwards: {few(left)}"
        return None

    def deliver(self, checks_pass: Callable[[], bool]) -> bool:
        if self._repository.branch() != self._name or self._repository.uncommitted():
            raise NotDelivered("not all of the work could be committed")
        return deliver(self._repository, self._name, self._origin, checks_pass)

    def leave(self, review: str) -> str:
        repository, origin = self._repository, self._origin
        if operation := repository.unfinished_operation():
            return f"Finish or abort the {operation}. Then, on {self._name}, run `{review}`."
        if repository.branch() != self._name:
            if repository.tip(self._name) is None:
                return f"{origin.name} is as it was."
            return f"To go on, run `git switch {self._name}`, and then `{review}`."
        dirty = repository.uncommitted()
        if not dirty and repository.head() == origin.commit:
            with suppress(GitError):
                return_to_origin(repository, self._name, origin)
                return f"Nothing was changed, and you are back on {origin.name}."
        state = ", partly uncommitted" if dirty else ""
        return f"You are on {self._name}, which has the work{state}. To go on, run `{review}`."

    def _staged_diff(self, paths: list[str]) -> str:
        """A model sees this, so a file that it may not read is only named."""
        tree, readable = Tree(self.root, paths), []
        for path in paths[:_FILES_DESCRIBED]:
            with suppress(Unreadable):
                tree.read(path)
                readable.append(path)
        git = Git(self.root, {"GIT_LITERAL_PATHSPECS": "1"})
        diff = ("diff", "--cached", "--no-color", "--no-ext-diff", "--no-textconv")
        summary = git(*diff, f"--stat-count={_FILES_DESCRIBED}", "--stat")
        return f"{summary}\n\n{git(*diff, '--', *readable) if readable else ''}"

    def _follow_the_agent(self) -> None:
        """An agent may commit, switch or reset by itself. Get back to the scratch branch."""
        repository = self._repository
        if operation := repository.unfinished_operation():
            raise Derailed(f"the agent left a {operation} half done")
        if repository.branch() != self._name:
            self._come_back(repository.branch() or "a detached HEAD")
        if self._tip != self._origin.commit and not repository.is_ancestor(
            self._tip, repository.head()
        ):
            kept = repository.free_branch_name(f"{self._name}-before")
            repository.git("branch", kept, str(self._tip))
            tell(f"the agent rewrote earlier commits. They are kept on {kept}.")
        self._tip = repository.head()

    def _come_back(self, place: str) -> None:
        repository, head = self._repository, self._repository.head()
        tip = repository.tip(self._name) or self._tip
        agents_own = repository.commits(head, tip, *self._tips_at_first)
        if repository.is_ancestor(tip, head) and agents_own == repository.commits(head, tip):
            repository.start_branch(self._name)
        elif not agents_own:
            with suppress(GitError):
                repository.switch(self._name)
        if repository.branch() != self._name:
            raise Derailed(
                f"the agent went to {place}, and its work there does not fit {self._name}; "
                "it is left as it is"
            )
        moved = ", and committed there" if agents_own else ""
        tell(f"the agent went to {place}{moved}. The work goes on from {self._name}.")
