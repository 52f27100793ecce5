"""A workspace is where the passes work: a scratch branch, or else a plain folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

Describe = Callable[[str], str]  # Given a diff, this returns a commit message.


class CannotGoOn(Exception):
    """The agent left the workspace in a state that only a person should put right."""


class Refused(Exception):
    """A commit could not be made. The message says why, in words for the agent."""


class NotDelivered(Exception):
    """The work can't go back, and the message says why."""


class Workspace(Protocol):
    root: Path
    branch: str | None
    notes: list[str]  # The receipt tells the user these.

    def begin(self) -> None:
        """Get ready for the first pass. Until now, nothing has been changed."""

    def snapshot(self) -> str:
        """Return a name for the files as they are now. It is the same while they are."""

    def changed_since(self, snapshot: str | None = None) -> list[str]:
        """List the files that differ from a snapshot, or else all that the work has changed."""

    def diff_command(self) -> str | None:
        """Return a command that shows the work so far."""

    def save_existing(self, describe: Describe) -> None:
        """Commit the work that was there before the first pass. It may raise Refused."""

    def save(self, describe: Describe, seconds: float | None = None) -> None:
        """Commit what a pass left. It may raise Refused or CannotGoOn."""

    def deliver(self, checks_pass: Callable[[], bool]) -> bool:
        """Hand the work back, and tell whether a commit was merged. It may raise NotDelivered."""

    def leave(self, review: str) -> str | None:
        """End without delivering, and say how to go on. `review` is the command that does."""
