"""Decide what a run starts from: the tree as it is, work to review, or an unfinished run."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.settings import SetupError
from deepwarm.tasks.checks.protected import Protected
from deepwarm.tasks.progress import Order, Progress, file_of
from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.tree.secret_files import has_a_secret_name
from deepwarm.tasks.tree.snapshots import Snapshot, Snapshots, expire, new_ref, of_a_folder, stamp
from deepwarm.tasks.work import Work

_DYING_SECONDS = 1  # An agent may still write for this long after deepwarm is killed.


class StartingPoint(NamedTuple):
    order: Order
    base: str | None = None  # A new review looks at all that differs from this commit.
    earlier: Progress | None = None  # This is the unfinished run that is resumed, if any.


def starting_point(repository: Repository, order: Order, base: str | None) -> StartingPoint:
    """Raise `SetupError` if no run can start from this tree. No file is changed."""
    expire(repository)
    if base is not None:
        if not (commit := repository.commit_of(base)):
            raise SetupError(f"--base {base} names no commit")
        return StartingPoint(order, repository.git.maybe("merge-base", commit, "HEAD") or commit)
    earlier, given = Progress.load(repository), order.protect
    if earlier and order.task in (None, earlier.order.task) and _is_open(repository, earlier):
        # Checks that are given now take the place of the earlier ones.
        order = replace(order, task=earlier.order.task) if order.checks else earlier.order
        protect = sorted({*earlier.order.protect, *given})
        return StartingPoint(replace(order, protect=protect), None, earlier)
    return StartingPoint(order, None if order.task else _base_of_a_review(repository))


def begin(
    root: Path, repository: Repository | None, point: StartingPoint, protected: Protected
) -> Work:
    """Take the first snapshot."""
    if repository is None:
        start = (take := partial(of_a_folder, root))()
        return Work(root, None, take, Progress(point.order, start, start, start), protected)
    if point.earlier:
        return _go_on(repository, replace(point.earlier, order=point.order), protected)
    git, ref, ignored = repository.git, new_ref(), _ignored(repository)
    snapshots = Snapshots(repository, ref, ignored, None)
    start, head = snapshots.take(), repository.head()
    base = Snapshot(point.base, start.left_out) if point.base else start
    progress = Progress(point.order, start, base, start, ref, repository.branch(), head)
    progress.ignored_at_first, progress.ever_ignored = [*ignored], ignored
    progress.users_files = {*repository.uncommitted(), *git.differing(head, start.commit)}
    return Work(root, repository, snapshots.take, progress, protected)


def _ignored(repository: Repository) -> dict[str, str]:
    return {path: stamp(repository.root / path) for path in repository.ignored()}


def _go_on(repository: Repository, progress: Progress, protected: Protected) -> Work:
    """Resume a run. The user's edits since then are kept out of its undo and its commit."""
    root, ended_at = repository.root, file_of(repository).stat().st_mtime
    progress.ever_ignored |= _ignored(repository)
    progress.branch = repository.branch()
    snapshots = Snapshots(repository, progress.ref, progress.ever_ignored, progress.start)
    work = Work(root, repository, snapshots.take, progress, protected)
    # A killed pass is ended now. Any file that changed after the kill is the user's.
    theirs = {path for path in work.end_the_pass() if _changed_after(ended_at, root / path)}
    theirs.update(work.differences(progress.latest, work.look()))
    progress.users_files |= theirs
    progress.start = snapshots.move_the_start(progress.start, progress.latest, theirs)
    # A file is no longer protected if the check that named it has been replaced.
    freed = set(filter(protected.hash_of, progress.altered)).difference(protected.hashes()) | theirs
    progress.altered = {path: was for path, was in progress.altered.items() if path not in freed}
    return work


def _changed_after(the_kill: float, file: Path) -> bool:
    """A move changes only the ctime. A deleted file has no time, so it counts as the agent's."""
    times = (file.lstat().st_ctime, file.lstat().st_mtime) if stamp(file) else (0,)
    return max(times) > the_kill + _DYING_SECONDS


def _is_open(repository: Repository, earlier: Progress) -> bool:
    """Whether the user has neither committed since that run, nor undone or replaced its work."""
    is_at_the_same_commit = repository.head() == earlier.head
    if earlier.before_the_pass is not None:  # It was killed, perhaps after the agent had committed.
        ended_at, reflog = file_of(repository).stat().st_mtime, repository.git_folder / "logs/HEAD"
        return is_at_the_same_commit or (reflog.exists() and not _changed_after(ended_at, reflog))
    if not is_at_the_same_commit:
        return False

    def work_in(snapshot: Snapshot) -> set[str]:
        differing = partial(repository.git.differing, new=snapshot.commit)
        return set(differing(earlier.start.commit)).intersection(differing(earlier.head))

    if not (left := work_in(earlier.latest)):
        return earlier.users_files.issuperset(repository.uncommitted())
    now = Snapshots(repository, earlier.ref, earlier.ever_ignored, earlier.start).take()
    return bool(left & work_in(now))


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
