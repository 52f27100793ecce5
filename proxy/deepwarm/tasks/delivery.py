"""Take the work on a scratch branch back to where it came from.

Commits are combined in git's object store, and not in the work tree. So no rebase or merge can be
left half done, even by `kill -9`. The original branch moves once, at the end, and only forwards.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from deepwarm.tasks.git import Git, GitError
from deepwarm.tasks.interrupts import uninterrupted
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.starting import Origin, few
from deepwarm.tasks.workspace import NotDelivered
from deepwarm.terminal import tell


def deliver(
    repository: Repository, scratch: str, origin: Origin, checks_pass: Callable[[], bool]
) -> bool:
    """Tell whether there was a commit to deliver. HEAD must be on `scratch`, in a clean tree."""
    work = repository.head()
    if work == origin.commit or work is None:
        with uninterrupted():
            return_to_origin(repository, scratch, origin)
        return False
    target = repository.tip(origin.branch) if origin.branch else origin.commit
    if not repository.is_ancestor(origin.commit, target):
        raise NotDelivered(f"{origin.name} was rewritten or deleted meanwhile")
    if not repository.is_ancestor(origin.commit, work):
        raise NotDelivered(f"the agent rewrote commits that {origin.name} has")
    result = _combined(repository, scratch, origin, target, work)
    if repository.tree_of(result) != repository.tree_of(work):
        tell(
            f"{origin.name} moved meanwhile, so the checks must pass on the work with its changes."
        )
        with uninterrupted():
            repository.switch("--force-create", scratch, result)
        if not checks_pass():
            raise NotDelivered(f"the checks fail with the new commits of {origin.name}")
        work = result
    with uninterrupted():
        _advance(repository, origin, target, result)
        if result != work:
            repository.git("update-ref", f"refs/heads/{scratch}", result, work)
        return_to_origin(repository, scratch, origin)
    return True


def return_to_origin(repository: Repository, scratch: str, origin: Origin) -> None:
    """Leave a scratch branch that holds nothing which the origin lacks, and delete it."""
    git, head = repository.git, repository.head()
    if origin.branch is None:
        git("update-ref", "--no-deref", "HEAD", str(head))
    elif repository.tip(origin.branch) == head and not _checked_out_at(repository, origin.branch):
        repository.attach_head(origin.branch)
    else:
        repository.switch(origin.branch)
    git.maybe("config", "--remove-section", f"branch.{scratch}")
    if origin.branch is None and head != origin.commit:
        tell(f"HEAD is detached, so {scratch} stays, to keep the new commits from being lost.")
    elif head:
        git("update-ref", "-d", f"refs/heads/{scratch}", head)


def _combined(
    repository: Repository, scratch: str, origin: Origin, target: str | None, work: str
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
    tree = _merged_tree(repository, origin, target, work)
    if len(commits) == 1:
        return _rebased(repository, work, target, tree)
    return _merge_commit(repository, scratch, origin, [target, work], tree)


def _merged_tree(repository: Repository, origin: Origin, target: str, work: str) -> str:
    try:
        return repository.git(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", target, work
        )
    except GitError as error:
        conflicts = few(error.output.strip().split("\n")[1:]) or error.output.strip()
        raise NotDelivered(
            f"{origin.name} moved meanwhile, and conflicts with the work in {conflicts}; "
            f"run `git merge {origin.name}` here and resolve that"
        ) from None


def _rebased(repository: Repository, commit: str, onto: str, tree: str) -> str:
    _run_hook(repository, "pre-rebase", onto)
    fields = ("--no-commit-header", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B")
    *author, message = repository.git("rev-list", "-1", *fields, commit, "--").split("\0")
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    git = Git(repository.root, {**repository.git.env, **dict(zip(names, author, strict=True))})
    return _commit(git, tree, [onto], message)


def _merge_commit(
    repository: Repository, scratch: str, origin: Origin, parents: list[str], tree: str
) -> str:
    _run_hook(repository, "pre-merge-commit")
    with TemporaryDirectory(prefix="deepwarm-") as folder:
        file = Path(folder, "MERGE_MSG")
        text = f"Merge branch '{scratch}'\n\n{origin.task}".strip() + "\n"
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


def _advance(repository: Repository, origin: Origin, old: str | None, new: str) -> None:
    if origin.branch is None:
        return
    if place := _checked_out_at(repository, origin.branch):
        raise NotDelivered(f"{origin.name} is now checked out at {place}")
    # Given the old value, git refuses if the branch has moved once more.
    repository.git("update-ref", "-m", "deepwarm", f"refs/heads/{origin.branch}", new, old or "")


def _checked_out_at(repository: Repository, branch: str) -> str:
    return repository.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
