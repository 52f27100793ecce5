"""A check proves nothing if the agent has changed it, so the files that make it up are watched."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_IXUSR

from deepwarm.tasks.tree.readable_files import matches, unignored

# A check such as `make test` may depend on these, but ordinary work changes them too.
USUAL_SETTINGS = ("Makefile", "justfile", "package.json", "conftest.py", "pytest.ini", "tox.ini")


class Protected:
    """Files are compared by their hashes, since snapshots lack the ignored and the secret ones."""

    def __init__(self, root: Path, named: Iterable[str], patterns: Sequence[str]) -> None:
        self._root, self.named, self.patterns = root, sorted(named), patterns

    def hashes(self, with_the_named: bool = True) -> dict[str, str]:
        listed = unignored(self._root) if self.patterns else []
        matching = (path for path in listed if matches(path, self.patterns))
        # A pattern may be the plain path of an ignored file.
        paths = {*(self.named if with_the_named else ()), *matching, *self.patterns}
        return {path: found for path in paths if (found := self.hash_of(path))}

    def hash_of(self, path: str) -> str:
        """Hash a file's content and its executable bit. A missing file gives an empty string."""
        with suppress(OSError, ValueError):
            if (file := self._root / path).is_file():
                with file.open("rb") as opened:
                    digest = hashlib.file_digest(opened, "sha256").hexdigest()
                return f"{digest} {file.stat().st_mode & S_IXUSR}"
        return ""
