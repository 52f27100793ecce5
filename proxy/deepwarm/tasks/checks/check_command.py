"""Read a check's command line: its words, its variables, and the files that it names."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepwarm.agents.programs import WINDOWS, located
from deepwarm.settings import SetupError
from deepwarm.text.display import printable

_BETWEEN_NAMES = re.compile(r"""[\s;&|()<>=,'"]+|::""")


@dataclass(frozen=True)
class CheckCommand:
    text: str  # This is how it is shown.
    words: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    fast: bool = False

    def named_files(self, root: Path, folder: Path) -> Iterator[str]:
        """Yield the existing files that it names, also inside `sh -c '...'`, from the root."""
        for word in (*self.words, *self.env.values()):
            folders = (folder, *(folder / name for name in re.findall(r"\bcd ([^\s;&]+)", word)))
            names = (word, *_BETWEEN_NAMES.split(word))
            for file in filter(os.path.isfile, (one / name for one in folders for name in names)):
                on_this_drive = file.anchor == root.anchor
                yield Path(os.path.relpath(file, root) if on_this_drive else file).as_posix()


def parse(text: str, folder: Path, tell: Callable[[str], None]) -> CheckCommand:
    """Split a command as a shell would. On Windows, a backslash is part of a path."""
    text = text.strip()
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if WINDOWS else "\\"
    try:
        words = list(lexer)
    except ValueError as error:
        raise SetupError(f"--check {text!r} can't be split into words: {error}") from None
    quoted = r"""'[^']*'|"[^"]*["]""" if WINDOWS else r"""(?s)\\.|'[^']*'|"(\\.|[^"\\])*["]"""
    unquoted = re.sub(quoted, "-", text)
    if operator := re.search(r"[|&;<>`\n]+|\$\(", unquoted):
        raise SetupError(
            f"--check {text!r} has {operator[0]!r}, but checks run without a shell: "
            "use several --check flags, or sh -c '...'"
        )
    if pattern := re.search(r"\*|\$\{?[A-Za-z_]\w*\}?|(?<!\S)~", unquoted):
        tell(f"Checks run without a shell, so the program gets {pattern[0]} as it stands.")
    env = {}
    while words and (variable := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", words[0])):
        env[variable[1]] = variable[2]
        del words[0]
    if not words or not words[0]:
        raise SetupError(f"--check {text!r} names no program")
    if not _can_be_started(words[0], folder, env.get("PATH")):
        raise SetupError(f"--check {text!r}: there is no program {words[0]}")
    return CheckCommand(printable(text), words, env)


def _can_be_started(name: str, folder: Path, search_path: str | None) -> bool:
    try:
        program = located(name, folder)
    except FileNotFoundError:
        return False
    has_a_folder = Path(program).name != program
    return bool(shutil.which(folder / program if has_a_folder else program, path=search_path))
