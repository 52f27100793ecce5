"""Run git. No shell is involved, and names pass as the bytes that they are."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.settings import SetupError
from deepwarm.tasks.processes import run_to_end


class GitError(SetupError):
    """Git failed, and `output` is all that it and its hooks said."""

    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"git {command} failed: {' '.join(output.split())[-400:]}")
        self.output = output


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)  # These add to the user's variables.

    def __call__(self, *arguments: str, stdin: str = "", seconds: float | None = None) -> str:
        """Return git's output, without its last line break."""
        # Hooks and signing may ask at the terminal. Other commands are kept away from its Ctrl-C.
        at_terminal = arguments[0] in ("commit", "commit-tree") and os.isatty(0)
        env = {**os.environ, **self.env}
        try:
            done = run_to_end(
                ["git", *arguments], self.folder, env, os.fsencode(stdin), seconds, at_terminal
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(arguments[0], str(error)) from None
        if done.returncode:
            raise GitError(arguments[0], (done.stdout + done.stderr).decode(errors="replace"))
        return os.fsdecode(done.stdout).removesuffix("\n")

    def maybe(self, *arguments: str) -> str | None:
        """Return git's output, or None if it fails."""
        try:
            return self(*arguments)
        except GitError:
            return None

    def paths(self, command: str, *arguments: str) -> list[str]:
        """Return the paths that a command lists."""
        return self(command, "-z", *arguments).split("\0")[:-1]

    def untracked(self) -> list[str]:
        """List the new files that are not ignored. A nested repository is listed as `folder/`."""
        return self.paths("ls-files", "--others", "--exclude-standard")
