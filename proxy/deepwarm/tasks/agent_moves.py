"""Get back to the scratch branch after an agent that commits, switches or resets by itself."""

from collections.abc import Callable
from contextlib import suppress

from deepwarm.tasks.git import GitError
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.workspace import CannotGoOn


class AgentMoves:
    def __init__(
        self,
        repository: Repository,
        scratch: str,
        original: str | None,
        note: Callable[[str], None],
    ) -> None:
        self._repository, self._scratch, self._original = repository, scratch, original
        self._note = note
        self.tip = repository.head()  # This is where the scratch branch was last seen.
        branches = ("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes")
        self._tips_at_first = repository.git(*branches).split()
        self._stashes = self._list_stashes()

    def follow(self) -> None:
        """Afterwards HEAD is on the scratch branch, which has all the commits that it had."""
        repository = self._repository
        if self.tip and repository.tip(self._scratch) is None:
            self._put_back(self.tip)
        if self._list_stashes() - self._stashes:
            self._note("Something was stashed during the run, and is no part of the work.")
        if operation := repository.unfinished_operation():
            raise CannotGoOn(f"the agent left a {operation} half done")
        if repository.branch() != self._scratch:
            self._come_back(repository.branch())
        head = repository.head()
        if self.tip and not repository.is_ancestor(self.tip, head):
            # The files stay as the agent left them, and become a new commit on the old ones.
            self._put_back(self.tip)
            self._note(f"The agent rewrote commits (as {str(head)[:12]}). The old ones were kept.")
        self.tip = repository.head()

    def _come_back(self, branch: str | None) -> None:
        repository, scratch = self._repository, self._scratch
        head, tip = repository.head(), repository.tip(scratch)
        place = branch or "a detached HEAD"
        agents_own = repository.commits(head, tip, *self._tips_at_first)
        if agents_own and branch and branch == self._original:
            self._note(f"The agent itself committed to {branch}, which has that work unchecked.")
        # The commits of some other branch must not be taken along because the agent went there.
        if repository.is_ancestor(tip, head) and agents_own == repository.commits(head, tip):
            repository.start_branch(scratch)
        elif not agents_own:
            with suppress(GitError):
                repository.switch(scratch)
        if repository.branch() != scratch:
            raise CannotGoOn(f"the agent's work on {place} does not fit {scratch}, and stays there")
        self._note(f"The agent went to {place}. The work went on from {scratch}.")

    def _put_back(self, commit: str) -> None:
        self._repository.git("update-ref", "-m", "deepwarm", f"refs/heads/{self._scratch}", commit)

    def _list_stashes(self) -> set[str]:
        return set((self._repository.git.maybe("rev-list", "-g", "refs/stash", "--") or "").split())
