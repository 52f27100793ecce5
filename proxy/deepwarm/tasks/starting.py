"""Decide what a run starts from: a clean tree, existing work, or a run that did not finish."""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Self

from deepwarm.ledger.text import first_few
from deepwarm.settings import SetupError
from deepwarm.tasks.repository import Repository

PREFIX = "deepwarm/"
_TASK_KEPT = 10_000  # So many characters of a task are remembered, for a later run to go on with.
_SLUG_LENGTH = 40
_LISTED = 20


@dataclass(frozen=True)
class OriginalBranch:
    """Where a scratch branch came from. Git keeps this with the branch, and deletes it with it."""

    branch: str | None  # It is None for a detached HEAD.
    commit: str | None  # It is None in a repository with no commit.
    base: str | None  # The work is all that differs from this commit. For a review it is older.
    task: str = ""

    @property
    def name(self) -> str:
        return self.branch or "the detached HEAD"

    def store(self, repository: Repository, scratch: str) -> None:
        stored = json.dumps({scratch: asdict(replace(self, task=self.task[:_TASK_KEPT]))})
        repository.git("config", f"branch.{scratch}.deepwarm", stored)

    @classmethod
    def of(cls, repository: Repository, scratch: str | None) -> Self | None:
        """A branch that was renamed has taken this along, but is now the user's own."""
        with suppress(KeyError, TypeError, ValueError):
            stored = repository.git.maybe("config", f"branch.{scratch}.deepwarm")
            return cls(**json.loads(stored or "{}")[scratch])
        return None


@dataclass(frozen=True)
class StartingPoint:
    original: OriginalBranch
    scratch: str
    existing: str = ""  # This lists the work that is already there.


def find_start(repository: Repository, task: str | None) -> StartingPoint:
    """Work out where a task starts, or without one a review. Nothing is changed."""
    if operation := repository.unfinished_operation():
        raise SetupError(f"a {operation} is under way in this work tree: finish or abort it first")
    if (lock := repository.git_path("index.lock")).exists():
        raise SetupError(f"{lock} exists: if no git command is running, remove it")
    if nested := repository.nested_repositories():
        raise SetupError(f"{first_few(nested)} is a repository of its own: have git ignore it")
    branch, head, dirty = repository.branch(), repository.head(), repository.uncommitted()
    if branch and (earlier := OriginalBranch.of(repository, branch)):
        return _going_on(repository, branch, earlier, task, dirty)
    if task is None:
        base = head if dirty else _before_own_commits(repository, branch, head)
        scratch = repository.free_branch_name(PREFIX + _slug(f"review {branch or ''}"))
        return StartingPoint(
            OriginalBranch(branch, head, base), scratch, _existing(repository, base, dirty)
        )
    if dirty:
        raise SetupError(
            f"a task needs a clean work tree, and these are uncommitted ({first_few(dirty)}): "
            "commit them, or have them looked at with `deepwarm review`"
        )
    return StartingPoint(
        OriginalBranch(branch, head, head, task), repository.free_branch_name(PREFIX + _slug(task))
    )


def _going_on(
    repository: Repository,
    scratch: str,
    original: OriginalBranch,
    task: str | None,
    dirty: list[str],
) -> StartingPoint:
    head = repository.head()
    tip = repository.tip(original.branch) if original.branch else None
    if tip and repository.is_ancestor(tip, head):  # The user may have merged or rebased by hand.
        original = replace(
            original, commit=tip, base=tip if original.base == original.commit else original.base
        )
    has_work = bool(dirty) or head != original.base
    way_back = original.branch or f"--detach {original.commit}"
    if task is not None and task[:_TASK_KEPT] != original.task and has_work:
        raise SetupError(
            f"{scratch} holds the work of a run that did not finish: "
            f"go on with `deepwarm review`, or commit it and leave it with `git switch {way_back}`"
        )
    if task is None and not has_work:
        raise SetupError(f"there is nothing to review on {scratch}: run `git switch {way_back}`")
    existing = _existing(repository, original.base, dirty) if has_work else ""
    return StartingPoint(replace(original, task=task or original.task), scratch, existing)


def _before_own_commits(repository: Repository, branch: str | None, head: str | None) -> str | None:
    """Return the commit after which this branch's own work begins."""
    git = repository.git
    shared = git.maybe("merge-base", "HEAD", "@{upstream}")
    if head is None or shared not in (None, head):
        return shared
    listed = git("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
    tips = (line.partition(" ") for line in listed.split("\n") if line)
    others = [tip for tip, _, name in tips if name != branch and not name.startswith(PREFIX)]
    own = repository.commits(head, *others)
    if not own:
        return head
    if parent := git.maybe("rev-parse", "--verify", "--quiet", f"{own[-1]}^"):
        # If another branch was merged in, its changes are no part of the work.
        return git.maybe("merge-base", head, *others) or parent
    # The history reaches back to the repository's first commit, which is only a starting point.
    return shared or own[-1]


def _existing(repository: Repository, base: str | None, dirty: list[str]) -> str:
    commits = repository.commits(repository.head(), base)
    if not commits and not dirty:
        raise SetupError(
            "there is nothing to review: no uncommitted change, and no commit of this branch's own"
        )
    lines = [f"uncommitted: {path}" for path in dirty[:_LISTED]]
    if commits:
        plain = ("--no-walk=unsorted", "--no-commit-header", "--format=%h %s")
        lines += repository.git("rev-list", *plain, *commits[:_LISTED], "--").split("\n")
    if more := len(dirty) + len(commits) - len(lines):
        lines.append(f"and {more:,} more")
    return "\n".join(lines)


def _slug(text: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text[:1000]).lower())
    return "-".join(words)[:_SLUG_LENGTH].rstrip("-") or "task"
