"""A workspace is where the passes work: a scratch branch, or else a plain folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

Describe = Callable[[str], str]  # Given a diff, this returns a commit message.


class Derailed(Exception):
    """The agent left the workspace in a state that only a person should put right."""


class NotDelivered(Exception):
    """The work can't go back, and the message says why."""


class Workspace(Protocol):
    root: Path
    branch: str | None

    def begin(self) -> None:
        """Get ready for the first pass. Until now, nothing has been changed."""

    def snapshot(self) -> str:
        """Return a name for the files as they are now. It is the same while they are."""

    def changed_since(self, snapshot: str | None = None) -> list[str]:
        """List the files that differ from a snapshot, or else all that the work has changed."""

    def diff_command(self) -> str | None:
        """Return a command that shows the work so far."""

    def save(self, describe: Describe, seconds: float | None = None) -> str | None:
        """Commit all that is uncommitted. If that is refused, return what was said."""

    def deliver(self, checks_pass: Callable[[], bool]) -> bool:
        """Hand the work back, and tell whether a commit was merged. It may raise NotDelivered."""

    def leave(self, review: str) -> str:
        """End without delivering, and say how to go on. `review` is the command that does."""
