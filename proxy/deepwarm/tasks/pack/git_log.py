"""What the commits up to HEAD say about files. Without a history, they say nothing."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deepwarm.tasks.tree.git import Git, GitError

_COMMITS = 1500
_MAX_PATHS = 20  # A larger commit is a sweep, which says little about any one file.
_SECONDS = 3


class Commit(NamedTuple):
    subject: str  # This is in lower case.
    paths: list[str]


def recent_commits(root: Path) -> list[Commit]:
    """Return the latest commits, newest first."""
    log = _log(root, f"-{_COMMITS}", "-z", "--name-only", "--format=%x00%s")
    entries = (entry.strip("\0").partition("\0\n") for entry in log.split("\0\0"))
    commits = (Commit(subject.lower(), paths.split("\0")) for subject, _, paths in entries if paths)
    return [commit for commit in commits if len(commit.paths) <= _MAX_PATHS]


def last_changed_lines(root: Path, path: str) -> list[int]:
    """Return the first line of each uncommitted change to a file, or else of its last commit."""
    git, plain = Git(root, {"GIT_LITERAL_PATHSPECS": "1"}), ("--no-ext-diff", "--no-textconv")
    patch = git.maybe("diff-index", "-U0", *plain, "HEAD", "--", path)
    patch = patch or _log(root, "-1", "-U0", "--format=", *plain, "--", path)
    return [int(line) for line in re.findall(r"(?m)^@@ \S+ \+(\d+)", patch)]


def _log(root: Path, *arguments: str) -> str:
    # A partial clone must not go to the network for this.
    git = Git(root, {"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1"})
    plain = ("--no-merges", "--no-renames", "--no-show-signature", "--no-color", "--relative")
    with suppress(GitError):
        return git("log", *plain, *arguments, seconds=_SECONDS)
    return ""
