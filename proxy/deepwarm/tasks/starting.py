"""Decide what a run starts from: the tree as it is, work to review, or an unfinished run."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.settings import SetupError
from deepwarm.tasks.progress import Order, Progress, file_of
from deepwarm.tasks.protected import Protected
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.secret_files import has_a_secret_name
from deepwarm.tasks.snapshots import Snapshot, Snapshots, expire, new_ref, of_a_folder
from deepwarm.tasks.work import Work

_DYING_SECONDS = 1  # An agent may still write for this long after deepwarm is killed.


class Plan(NamedTuple):
    order: Order
    base: str | None = None  # A new review looks at all that differs from this commit.
    earlier: Progress | None = None  # The run goes on with this one's work.


def plan(repository: Repository, order: Order, base: str | None) -> Plan:
    """All that can be refused about the tree is refused here. No file is changed."""
    expire(repository)
    if base is not None:
        if not (commit := repository.commit_of(base)):
            raise SetupError(f"--base {base} names no commit")
        return Plan(order, repository.git.maybe("merge-base", commit, "HEAD") or commit)
    earlier, given = Progress.load(repository), order.protect
    if earlier and order.task in (None, earlier.order.task) and _is_open(repository, earlier):
        # Checks that are given now take the place of the earlier ones.
        order = (
            replace(order, task=earlier.order.task) if order.checks or order.task else earlier.order
        )
        protect = sorted({*earlier.order.protect, *given})
        return Plan(replace(order, protect=protect), None, earlier)
    return Plan(order, None if order.task else _base_of_a_review(repository))


def begin(root: Path, repository: Repository | None, plan: Plan, protected: Protected) -> Work:
    """Take the first snapshot."""
    if repository is None:
        start = (take := partial(of_a_folder, root))()
        return Work(root, None, take, Progress(plan.order, start, start, start), protected)
    if plan.earlier:
        return _go_on(repository, replace(plan.earlier, order=plan.order), protected)
    ref, ignored = new_ref(), repository.ignored()
    snapshots = Snapshots(repository, ref, ignored)
    start = snapshots.start = snapshots.take()
    base = Snapshot(plan.base, start.left_out) if plan.base else start
    head = repository.head()
    progress = Progress(plan.order, start, base, start, ref, repository.branch(), head, ignored)
    progress.users_files = {
        *repository.uncommitted(),
        *repository.git.differing(head, start.commit),
    }
    return Work(root, repository, snapshots.take, progress, protected)


def _go_on(repository: Repository, progress: Progress, protected: Protected) -> Work:
    """What the user has changed since the last run is neither undone nor committed."""
    root, ended_at = repository.root, file_of(repository).stat().st_mtime + _DYING_SECONDS
    snapshots = Snapshots(repository, progress.ref, progress.ignored_at_first)
    snapshots.start, progress.branch = progress.start, repository.branch()
    work = Work(root, repository, snapshots.take, progress, protected)
    in_the_killed_pass = (path for path in work.end_the_pass() if (root / path).exists())
    theirs = {path for path in in_the_killed_pass if (root / path).stat().st_mtime > ended_at}
    theirs.update(work.differences(progress.latest, work.look()))
    progress.users_files |= theirs
    progress.start = snapshots.start = snapshots.updated(progress.start, progress.latest, theirs)
    return work


def _is_open(repository: Repository, earlier: Progress) -> bool:
    """Whether the user has neither committed since that run, nor undone or replaced its work."""
    if repository.head() != earlier.head:
        return False
    if earlier.before_the_pass is not None:
        return True
    differing, latest = repository.git.differing, earlier.latest.commit
    left = set(differing(earlier.start.commit, latest)).intersection(
        differing(earlier.head, latest)
    )
    uncommitted = set(repository.uncommitted())
    return bool(left & uncommitted) if left else uncommitted <= earlier.users_files


def _base_of_a_review(repository: Repository) -> str:
    head = repository.head()
    if any(not has_a_secret_name(path) for path in repository.uncommitted()):
        return head
    default = next(filter(None, map(repository.commit_of, _default_branches(repository))), None)
    base = default and repository.git.maybe("merge-base", default, "HEAD")
    if not base or base == head:
        raise SetupError(
            "there is nothing to review: no uncommitted change, and no commit that the default "
            "branch lacks. Name an earlier commit with --base"
        )
    return base


def _default_branches(repository: Repository) -> list[str]:
    """The remote's default branch comes first, and a local one serves where there is no remote."""
    git = repository.git
    remotes = sorted(git("remote").split(), key=lambda name: name != "origin")
    usual = [*filter(None, [git.maybe("config", "init.defaultBranch")]), "main", "master", "trunk"]
    names = [f"refs/remotes/{remote}/{name}" for remote in remotes for name in ("HEAD", *usual)]
    return names + [f"refs/heads/{name}" for name in usual]
