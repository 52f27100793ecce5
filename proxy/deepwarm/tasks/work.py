"""What a run has changed in the user's tree, and who changed it: the user, the agent or a check."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.tasks.checks.protected import Protected
from deepwarm.tasks.progress import Progress, file_of
from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.tree.snapshots import Snapshot

_SHORT = 12


@dataclass
class Work:
    root: Path
    repository: Repository | None
    take_a_snapshot: Callable[[], Snapshot]
    progress: Progress
    protected: Protected
    notes: set[str] = field(default_factory=set)  # The receipt tells the user these.

    def look(self) -> Snapshot:
        """Take a snapshot. The other methods describe the latest snapshot, not the live tree."""
        self.progress.latest = self.take_a_snapshot()
        return self.progress.latest

    def has_changed(self) -> bool:
        """Look again, and tell whether a file has changed that git does not ignore."""
        paths = set(self.differences(self.progress.latest, self.look()))
        return bool(paths - self.repository.git.ignored_among(paths) if self.repository else paths)

    def save(self) -> None:
        if self.repository:
            self.progress.save(self.repository)

    def show_a_sign_of_life(self) -> None:
        if self.repository:
            with suppress(OSError):
                os.utime(file_of(self.repository))

    def begin_a_pass(self) -> None:
        self.progress.before_the_pass = self.protected.hashes()
        self.save()

    def end_the_pass(self) -> list[str]:
        """List the files that changed since the pass began, and record them as the agent's."""
        progress, before = self.progress, self.progress.before_the_pass
        if before is None:
            return []
        changed = self.differences(progress.latest, now := self.take_a_snapshot())
        self.note_what_is_altered(before, self.protected.hashes())
        self._follow_head()
        progress.agents_files.update(changed)
        progress.latest, progress.before_the_pass = now, None
        self.save()
        return changed

    def note_what_is_altered(self, before: dict[str, str], now: dict[str, str]) -> None:
        for path, _ in before.items() ^ now.items():
            self.progress.altered.setdefault(path, before.get(path, ""))

    def differences(self, old: Snapshot, new: Snapshot) -> list[str]:
        kept = self.repository.git.differing(old.commit, new.commit) if self.repository else []
        return sorted({*kept, *old.restamped(new)})

    def changed(self) -> list[str]:
        """List the run's net change, which undoing it takes back."""
        return self.differences(self.progress.start, self.progress.latest)

    def under_review(self) -> list[str]:
        """List the run's net change. For a review, add the files that the user asked about."""
        return self.differences(self.progress.base, self.progress.latest)

    def altered(self) -> list[str]:
        """List the protected files that were changed, and not put back."""
        were = self.progress.altered.items()
        return sorted(path for path, was in were if self.protected.hash_of(path) != was)

    def left_out(self) -> list[str]:
        """List the changed files that the snapshots don't have."""
        start, latest = self.progress.start, self.progress.latest
        return sorted(start.restamped(latest)) if self.repository else []

    def diff_command(self, since: Snapshot) -> str | None:
        commits = since.commit[:_SHORT], self.progress.latest.commit[:_SHORT]
        return f"git diff {' '.join(commits)}" if self.repository else None

    def undo_command(self, folder: Path) -> str | None:
        """This reverses the patch, so it fails, and changes nothing, where later edits overlap."""
        old, new = self.progress.start.commit, self.progress.latest.commit
        if not (self.repository and self.repository.git.differing(old, new)):
            return None
        top = os.path.relpath(self.root, folder)
        git = "git" if top == "." else f"git -C {shlex.quote(Path(top).as_posix())}"
        patch = f"{git} diff-tree -p --binary {old[:_SHORT]} {new[:_SHORT]}"
        return f"{patch} | {git} apply -R --whitespace=nowarn"

    def _follow_head(self) -> None:
        if (repository := self.repository) is None:
            return
        progress, branch, head = self.progress, repository.branch(), repository.head()
        if branch != progress.branch:
            self.notes.add(f"The agent itself switched to {branch or 'a detached HEAD'}.")
        elif head != progress.head:
            self.notes.add("The agent itself made or changed commits. Undoing leaves those.")
        progress.branch, progress.head = branch, head
