"""A workspace outside any repository. The work is done in place, with no branch or commit."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deepwarm.tasks.tree import Tree
from deepwarm.tasks.workspace import Describe

_Listing = frozenset[tuple[str, int, int]]  # Each file has its path, size and time of change.


class Folder:
    branch: str | None = None

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self._listings: list[_Listing] = []

    def begin(self) -> None:
        self.snapshot()

    def snapshot(self) -> str:
        if (listing := self._list()) not in self._listings:
            self._listings.append(listing)
        return str(self._listings.index(listing))

    def changed_since(self, snapshot: str | None = None) -> list[str]:
        return sorted({path for path, *_ in self._listings[int(snapshot or 0)] ^ self._list()})

    def diff_command(self) -> None:
        return None

    def save_existing(self, describe: Describe) -> None:
        return None

    def save(self, describe: Describe, seconds: float | None = None) -> None:
        return None

    def deliver(self, checks_pass: Callable[[], bool]) -> bool:
        return False

    def leave(self, review: str) -> str:
        return "The files are as the agent left them. To go on, run the task again."

    def _list(self) -> _Listing:
        found = set()
        for path in Tree.visible(self.root).paths:
            with suppress(OSError):
                status = (self.root / path).lstat()
                found.add((path, status.st_size, status.st_mtime_ns))
        return frozenset(found)
