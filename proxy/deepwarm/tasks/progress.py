"""All that a later run needs to go on with work that was not delivered, even after `kill -9`.

It is a private file in git's own folder, and no git object, since a task's text may hold a secret.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.tree.snapshots import Snapshot


class Order(Struct, frozen=True):
    """What the user asked for."""

    task: str | None  # A review has none.
    checks: list[str]
    protect: list[str]
    folder: str  # The checks run here. It is relative to the top of the tree.


class Progress(Struct):
    order: Order
    start: Snapshot  # Undoing the work leads back to this.
    base: Snapshot  # The agent reviews all that differs from this. For a task it is the start.
    latest: Snapshot
    ref: str = ""
    branch: str | None = None  # The run last saw this branch checked out.
    head: str = ""  # The run last saw this commit as HEAD.
    ignored_at_first: list[str] = []
    ever_ignored: dict[str, str] = {}  # The stamps of files ignored at the start of any run.
    users_files: set[str] = set()  # These have uncommitted changes that are not the task's.
    agents_files: set[str] = set()
    altered: dict[str, str] = {}  # The original hashes of protected files that were changed.
    # These are the protected files' hashes when the current pass began. Between passes it is None.
    before_the_pass: dict[str, str] | None = None

    @classmethod
    def load(cls, repository: Repository) -> Self | None:
        with suppress(OSError, ValueError):
            found = msgspec.convert(json.loads(file_of(repository).read_bytes()), cls)
            return found if repository.commit_of(found.ref) else None
        return None

    def save(self, repository: Repository) -> None:
        unfinished = file_of(repository).with_suffix(".tmp")
        unfinished.touch(mode=0o600)
        # Unlike msgspec, this escapes a file's name that is not valid Unicode.
        unfinished.write_text(json.dumps(msgspec.to_builtins(self)), encoding="ascii")
        unfinished.replace(file_of(repository))


def file_of(repository: Repository) -> Path:
    """The file is touched all through a pass, so its mtime tells when a run was killed."""
    return repository.git_folder / "deepwarm-task.json"
