"""Run git. No shell is involved, and names pass as the bytes that they are."""

import os
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.settings import SetupError
from deepwarm.tasks.processes import run_to_end


class GitError(SetupError):
    """Git failed, and `output` is all that it and its hooks said."""

    def __init__(self, command: str, output: str, returncode: int | None = None) -> None:
        super().__init__(f"git {command} failed: {' '.join(output.split())[-400:]}")
        self.output, self.returncode = output, returncode


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)  # These add to the user's variables.
    options: tuple[str, ...] = ()  # These go before the command.

    def __call__(self, *arguments: str, stdin: str = "", seconds: float | None = None) -> str:
        """Return git's output, without its last line break."""
        # Hooks and signing may ask at the terminal. Other commands are kept away from its Ctrl-C.
        at_terminal = arguments[0] == "commit" and os.isatty(0)
        words, env = ["git", *self.options, *arguments], {**os.environ, **self.env}
        try:
            done = run_to_end(words, self.folder, env, os.fsencode(stdin), seconds, at_terminal)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(arguments[0], str(error)) from None
        if done.returncode:
            output = (done.stdout + done.stderr).decode(errors="replace")
            raise GitError(arguments[0], output, done.returncode)
        return os.fsdecode(done.stdout).removesuffix("\n")

    def maybe(self, *arguments: str, stdin: str = "") -> str | None:
        """Return git's output, or None if it fails."""
        try:
            return self(*arguments, stdin=stdin)
        except GitError:
            return None

    def paths(self, command: str, *arguments: str) -> list[str]:
        """Return the paths that a command lists."""
        return self(command, "-z", *arguments).split("\0")[:-1]

    def status(self, *options: str) -> list[tuple[str, str]]:
        """List the files that are not as in HEAD, each after git's two letters for it."""
        lines = self.paths("status", "--porcelain", "--no-renames", *options)
        return [(line[:2], line[3:]) for line in lines]

    def ignored_among(self, paths: Collection[str], *options: str) -> set[str]:
        """Return those paths that git ignores. With `--no-index`, tracked ones count too."""
        # The dot keeps git from reading a name that starts with a colon as a pattern.
        asked = "".join(f"./{path}\0" for path in paths)
        found = asked and self.maybe("check-ignore", *options, "--stdin", "-z", stdin=asked)
        return {path[2:] for path in (found or "").split("\0")[:-1]}

    def differing(self, old: str, new: str, kinds: str = "ADMT") -> list[str]:
        """List the files that differ between two commits: added, deleted, modified or retyped."""
        options = ("--ignore-submodules=none", "--name-only", f"--diff-filter={kinds}")
        return self.paths("diff-tree", "-r", *options, old, new)

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Return each renamed file's new path, by its old one."""
        fields = self.paths("diff-tree", "-r", "-M", "--diff-filter=R", old, new)
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def stage_from(self, old: str, new: str, paths: Collection[str]) -> None:
        """Put into the index the new version of each of these that differs between two commits."""
        fields = self.paths("diff-tree", "-r", "--ignore-submodules=none", old, new)
        entries = ""
        for change, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, blob, _ = change.split()
            entries += f"{mode} {blob}\t{path}\0" if path in paths else ""
        if entries:
            self("update-index", "--replace", "-z", "--index-info", stdin=entries)
