"""Take the work on a scratch branch back to where it came from.

Commits are combined in git's object store, and not in the work tree. So no rebase or merge can be
left half done, even by `kill -9`. The original branch moves once, at the end, and only forwards.
"""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from deepwarm.ledger.text import first_few
from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.interrupts import uninterrupted
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.starting import OriginalBranch
from deepwarm.tasks.workspace import NotDelivered
from deepwarm.terminal import tell

_SUBMODULE_CHANGE = r"(?m)^:(\d+ )?160000 "


def deliver(
    repository: Repository, scratch: str, original: OriginalBranch, checks_pass: Callable[[], bool]
) -> bool:
    """Tell whether there was a commit to deliver. HEAD must be on `scratch`, in a clean tree."""
    work = repository.head()
    if work == original.commit or work is None:
        with uninterrupted():
            go_back(repository, scratch, original)
        return False
    target = repository.tip(original.branch) if original.branch else original.commit
    if not repository.is_ancestor(original.commit, target):
        raise NotDelivered(f"{original.name} was rewritten or deleted meanwhile")
    if not repository.is_ancestor(original.commit, work):
        raise NotDelivered(f"{scratch} lacks commits of {original.name}: merge them into it")
    result = _combined(repository, scratch, original, target, work)
    if gained := repository.git("diff-tree", "-r", "--ignore-submodules=none", work, result):
        if re.search(_SUBMODULE_CHANGE, gained):  # A switch would leave its files as they are.
            raise NotDelivered(
                f"{original.name} changed a submodule meanwhile; "
                f"run `git merge {original.name}` and `git submodule update` here"
            )
        tell(f"{original.name} moved meanwhile, so the checks run again, with its changes.")
        with uninterrupted():
            repository.switch("--force-create", scratch, result)
        if not checks_pass():
            raise NotDelivered(f"the checks fail with the new commits of {original.name}")
        work = result
    with uninterrupted():
        _advance(repository, original, target, result)
        if result != work:
            repository.git("update-ref", f"refs/heads/{scratch}", result, work)
        go_back(repository, scratch, original)
    return True


def go_back(repository: Repository, scratch: str, original: OriginalBranch) -> None:
    """Leave a scratch branch that holds nothing which the original lacks, and delete it."""
    git, head = repository.git, repository.head()
    if original.branch is None:
        git("update-ref", "--no-deref", "HEAD", str(head))
    elif repository.tip(original.branch) == head and not _checked_out_at(
        repository, original.branch
    ):
        repository.attach_head(original.branch)
    else:
        repository.switch(original.branch)
    git.maybe("config", "--remove-section", f"branch.{scratch}")
    if original.branch is None and head != original.commit:
        tell(f"HEAD is detached, so {scratch} stays, to keep the new commits from being lost.")
    elif head:
        git("update-ref", "-d", f"refs/heads/{scratch}", head)


def _combined(
    repository: Repository, scratch: str, original: OriginalBranch, target: str | None, work: str
) -> str:
    """Return the commit that the original branch should move to."""
    if target is None:
        return work
    commits = repository.commits(work, target)
    if not commits:
        return target
    has_moved = not repository.is_ancestor(target, work)
    if len(commits) == 1 and not has_moved:
        return work
    tree = _merged_tree(repository, original, target, work)
    if len(commits) == 1:
        return _rebased(repository, work, target, tree)
    return _merge_commit(repository, scratch, original, [target, work], tree)


def _merged_tree(repository: Repository, original: OriginalBranch, target: str, work: str) -> str:
    try:
        return repository.git(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", target, work
        )
    except GitError as error:
        conflicts = first_few(error.output.strip().split("\n")[1:]) or error.output.strip()
        raise NotDelivered(
            f"{original.name} moved meanwhile, and conflicts with the work in {conflicts}; "
            f"run `git merge {original.name}` here and resolve that"
        ) from None


def _rebased(repository: Repository, commit: str, onto: str, tree: str) -> str:
    _run_hook(repository, "pre-rebase", onto)
    fields = ("--no-commit-header", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B")
    *author, message = repository.git("rev-list", "-1", *fields, commit, "--").split("\0")
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    git = Git(repository.root, {**repository.git.env, **dict(zip(names, author, strict=True))})
    return _commit(git, tree, [onto], message)


def _merge_commit(
    repository: Repository, scratch: str, original: OriginalBranch, parents: list[str], tree: str
) -> str:
    _run_hook(repository, "pre-merge-commit")
    with TemporaryDirectory(prefix="deepwarm-") as folder:
        file = Path(folder, "MERGE_MSG")
        text = f"Merge branch '{scratch}'\n\n{original.task}".strip() + "\n"
        file.write_bytes(text.encode(errors="replace"))
        _run_hook(repository, "commit-msg", str(file))
        return _commit(repository.git, tree, parents, file.read_bytes().decode(errors="replace"))


def _commit(git: Git, tree: str, parents: list[str], message: str) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    if git.maybe("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("-S")
    return git("commit-tree", *options, tree, stdin=message)


def _run_hook(repository: Repository, name: str, *arguments: str) -> None:
    try:
        repository.git("hook", "run", "--ignore-missing", name, "--", *arguments)
    except GitError as error:
        raise NotDelivered(f"the {name} hook refused: {error.output.strip()[-400:]}") from None


def _advance(repository: Repository, original: OriginalBranch, old: str | None, new: str) -> None:
    if original.branch is None:
        return
    if place := _checked_out_at(repository, original.branch):
        raise NotDelivered(f"{original.name} is now checked out at {place}")
    # Given the old value, git refuses if the branch has moved once more.
    repository.git("update-ref", "-m", "deepwarm", f"refs/heads/{original.branch}", new, old or "")


def _checked_out_at(repository: Repository, branch: str) -> str:
    return repository.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
