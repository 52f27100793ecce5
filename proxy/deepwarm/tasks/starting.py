"""Decide what a run starts from: the tree as it is, work to review, or an unfinished run."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.settings import SetupError
from deepwarm.tasks.progress import Order, Progress
from deepwarm.tasks.protected import Protected
from deepwarm.tasks.repository import Repository
from deepwarm.tasks.secret_files import has_a_secret_name
from deepwarm.tasks.snapshots import Snapshot, Snapshots, expire, new_ref, of_a_folder
from deepwarm.tasks.work import Work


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
    earlier = Progress.load(repository)
    if earlier and order.task in (None, earlier.order.task) and _is_open(repository, earlier):
        first = earlier.order
        checks = list(dict.fromkeys(first.checks + order.checks))
        protect = list(dict.fromkeys(first.protect + order.protect))
        # A task that is given again has the checks that come with it now.
        return Plan(
            order if order.task else replace(first, checks=checks, protect=protect), None, earlier
        )
    return Plan(order, None if order.task else _base_of_a_review(repository))


def begin(root: Path, repository: Repository | None, plan: Plan, protected: Protected) -> Work:
    """Take the first snapshot."""
    if repository is None:
        start = (take := partial(of_a_folder, root))()
        return Work(root, None, take, Progress(plan.order, start, start, start), protected)
    if plan.earlier:
        return _go_on(repository, replace(plan.earlier, order=plan.order), protected)
    ref, ignored = new_ref(), repository.ignored()
    start = (snapshots := Snapshots(repository, ref, ignored)).take()
    base = Snapshot(plan.base, start.left_out) if plan.base else start
    head = repository.head()
    progress = Progress(plan.order, start, base, start, ref, repository.branch(), head, ignored)
    progress.users_files = {
        *repository.uncommitted(),
        *repository.git.differing(head, start.commit),
    }
    return Work(root, repository, snapshots.take, progress, protected)


def _go_on(repository: Repository, progress: Progress, protected: Protected) -> Work:
    snapshots = Snapshots(repository, progress.ref, progress.ignored_at_first)
    work = Work(repository.root, repository, snapshots.take, progress, protected)
    work.end_the_pass()  # The last run may have been killed in one.
    ours, before = set(work.changed()), progress.latest
    # What the user has done since then is not the task's, and must not be undone with it.
    theirs = set(work.differences(before, now := work.look()))
    progress.users_files |= theirs.intersection(repository.uncommitted())
    start = snapshots.updated(progress.start, now, theirs - ours)
    progress.base = start if progress.base == progress.start else progress.base
    progress.start, progress.branch, progress.head = start, repository.branch(), repository.head()
    return work


def _is_open(repository: Repository, earlier: Progress) -> bool:
    """Whether the user has neither committed that run's work, nor undone it, nor left it."""
    was_killed_in_a_pass = earlier.before_the_pass is not None
    if was_killed_in_a_pass or repository.branch() != earlier.branch:
        return was_killed_in_a_pass
    ours = set(repository.git.differing(earlier.start.commit, earlier.latest.commit))
    left_uncommitted = ours.intersection(
        repository.git.differing(earlier.head, earlier.latest.commit)
    )
    if left_uncommitted:
        return not left_uncommitted.isdisjoint(repository.uncommitted())
    return repository.head() == earlier.head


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
