"""Find a program by its name, and never in the project's folder.

Windows looks in the current folder before it looks on PATH, and so does `shutil.which` there. A
cloned project could then supply its own `git.bat` or `claude.cmd`.
"""

import errno
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

WINDOWS = sys.platform == "win32"
_USUAL_EXTENSIONS = ".COM;.EXE;.BAT;.CMD"
_PATIENCE = 120  # A runner such as npx may first have to download the agent.


def located(name: str, folder: Path | None = None) -> str:
    """Return the first word of the command that starts a program, or raise `FileNotFoundError`.

    A name with a folder in it, such as `./gradlew`, is the user's own choice. It is taken from
    `folder`, where the program will run.
    """
    if not WINDOWS:
        return name  # Other systems search only PATH.
    if Path(name).name != name:
        places = [folder or Path.cwd()]
    else:
        listed = (Path(entry.strip('"')) for entry in os.environ.get("PATH", "").split(os.pathsep))
        places = [place for place in listed if place.is_absolute()]
    extensions = (os.environ.get("PATHEXT") or _USUAL_EXTENSIONS).lower().strip(";").split(";")
    # npm installs a shell script with no extension beside each .cmd file, which Windows can't run.
    names = [name] if Path(name).suffix.lower() in extensions else [name + e for e in extensions]
    for file in (place / one for place in places for one in names):
        if os.path.isfile(file):  # noqa: PTH113
            return str(file)
    raise FileNotFoundError(errno.ENOENT, "no such program", name)


def output_of(words: list[str], env: Mapping[str, str]) -> str:
    """Return what a command prints, or nothing if it fails."""
    try:
        return subprocess.run(
            [located(words[0]), *words[1:]],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=True,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return ""


def searching_only_path(env: Mapping[str, str]) -> dict[str, str]:
    """Return an agent's variables. npm's `claude.cmd` starts `node` by its name in turn."""
    return {**env, "NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"} if WINDOWS else dict(env)
