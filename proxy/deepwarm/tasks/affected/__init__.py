"""Find the tests that a change can reach. The answer is advice, so trouble only shortens it.

A test is *affected* if it changed, if it is named after a changed file (`by_name.py`), or if a
chain of imports leads from it to a changed file (`python.py`, `javascript.py`). Imports are found
by patterns: that is far faster than parsing, and works despite syntax errors. No code is run.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.tasks.affected import by_name, javascript, python
from deepwarm.tasks.tree.readable_files import MAX_FILE_BYTES, WorkTree

MAX_SOURCES = 100_000
_INSTALLED = re.compile(r"/(node_modules|site-packages)/")


@dataclass(frozen=True)
class Affected:
    tests: list[str] = field(default_factory=list)  # The closest to the change come first.
    capped: str = ""  # This sentence says what the search left out, if it left out anything.
    of: int = field(default=0, compare=False)  # The tree has this many tests in all.


def find_affected(root: Path, changed: Sequence[str]) -> Affected:
    if not changed:
        return Affected()
    try:
        return _search(WorkTree.visible(root), sorted(set(changed)))
    except Exception as error:
        return Affected(capped=f"The search for affected tests failed: {error!r}.")


def _search(tree: WorkTree, changed: list[str]) -> Affected:
    paths = [path for path in tree.paths if not _INSTALLED.search(f"/{path}")]
    importers, gaps = _read_imports(tree, paths, changed)
    tests = set(filter(by_name.is_test, paths))
    closest_first = [*changed, *by_name.named_after(changed, tests), *_reach(changed, importers)]
    found = [path for path in dict.fromkeys(closest_first) if path in tests]
    # Git still lists a deleted file until the deletion is staged.
    found = [path for path in found if os.access(f"{tree.root}/{path}", os.F_OK)]
    capped = f"The search for affected tests was capped: {'; '.join(gaps)}." if gaps else ""
    return Affected(found, capped, len(tests))


def _read_imports(
    tree: WorkTree, paths: list[str], changed: list[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the files that import each file, and what was left unread."""
    known = {*paths, *changed}  # An import of a deleted file still has to lead to it.
    languages: dict[str, python.Imports | javascript.Imports] = {}
    if any(path.endswith(python.SUFFIXES) for path in changed):
        languages |= dict.fromkeys(python.SUFFIXES, python.Imports(known))
    # JavaScript also imports styles, data and pictures.
    if not all(path.endswith(python.SUFFIXES) for path in changed):
        languages |= dict.fromkeys(javascript.SUFFIXES, javascript.Imports(known, tree))
    suffixes = tuple(languages)
    sources = [path for path in paths if path.endswith(suffixes)]
    gaps = []
    if len(sources) > MAX_SOURCES:
        changed_folders = {path.partition("/")[0] for path in changed}
        sources.sort(key=lambda path: path.partition("/")[0] not in changed_folders)
        gaps.append(
            f"it read {MAX_SOURCES:,} of {len(sources):,} source files, "
            f"and stopped at {sources[MAX_SOURCES]!r}"
        )
    importers = defaultdict(list)
    unread = []
    for path in sources[:MAX_SOURCES]:
        if (text := _source(f"{tree.root}/{path}")) is None:
            unread.append(path)
        for imported in languages[path[path.rindex(".") :]].of(path, text or ""):
            importers[imported].append(path)
    if unread:
        others = f" and {len(unread) - 1} more" if unread[1:] else ""
        gaps.append(f"it could not read the imports of {unread[0]!r}{others}")
    return importers, gaps


def _source(file: str) -> str | None:
    """Return a file's text, or None if it is too large or unreadable. Links count as empty.

    `WorkTree.read` takes several times as long, because it checks text that a model will see. No
    model sees this text.
    """
    try:
        status = os.lstat(file)
        if not stat.S_ISREG(status.st_mode):
            return ""
        if status.st_size > MAX_FILE_BYTES:
            return None
        with open(file, "rb", buffering=0) as opened:  # noqa: PTH123
            return opened.read(status.st_size).decode(errors="replace").removeprefix("\ufeff")
    except FileNotFoundError:
        return ""
    except OSError:
        return None


def _reach(changed: Iterable[str], importers: Mapping[str, list[str]]) -> list[str]:
    """List all that imports the changed files, with the shortest chains first."""
    reached: list[str] = []
    seen = set(changed)
    latest = sorted(seen)
    while latest:
        latest = sorted({each for path in latest for each in importers.get(path, ())} - seen)
        seen.update(latest)
        reached += latest
    return reached
