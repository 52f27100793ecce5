"""Find out what the user has installed and chosen. Nothing here changes a file."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from deepwarm.agents.programs import located
from deepwarm.agents.recipes import Default, Environment, ModelChoice, Saved

_PATIENCE = 120  # A runner such as npx may first have to download the agent.
_WITH_A_DEFAULT = re.compile(r"\$\{(\w+):-(.*?)\}")


def project() -> Path:
    """Return the root of the git repository that this is run in, or else the folder."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def host_of(url: str) -> str:
    """Return an address's host and port, or nothing if it is malformed."""
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return ""


def output_of(words: list[str], env: Environment) -> str:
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


def flag_values(flags: tuple[str, ...], arguments: list[str]) -> list[tuple[slice, str]]:
    """Return the place and the value of each use of these flags."""
    found = []
    for at, word in enumerate(takewhile("--".__ne__, arguments)):
        name, equals, value = word.partition("=")
        if name in flags and equals:
            found.append((slice(at, at + 1), value))
        elif name in flags and arguments[at + 1 :]:
            found.append((slice(at, at + 2), arguments[at + 1]))
        elif word[:2] in flags and word[2:]:  # A short flag's value may be attached to it.
            found.append((slice(at, at + 1), word[2:]))
    return found


def remove_flags(flags: tuple[str, ...], arguments: list[str]) -> None:
    for place, _ in reversed(flag_values(flags, arguments)):
        del arguments[place]


def paths_of(files: tuple[str, ...], env: Environment) -> list[Path]:
    """Return the paths that a recipe's names for files stand for."""
    paths: list[Path] = []
    for file in files:
        name = _WITH_A_DEFAULT.sub(lambda m: f"${m[1]}" if env.get(m[1]) else m[2], file)
        with suppress(KeyError, OSError, RuntimeError):  # The variable, folder or home is missing.
            first, _, rest = name.partition("/")
            if first in ("$PARENTS", "$ABOVE"):
                paths += [folder / rest for folder in _folders()[first]]
            else:
                path = Template(name).substitute(env, REPOSITORY=project())
                paths.append(Path(path).expanduser().absolute())
    return paths


def _folders() -> dict[str, list[Path]]:
    here, root = Path.cwd(), project()
    above = [*reversed(root.parents)] if (root / ".git").exists() else []
    return {"$ABOVE": above, "$PARENTS": [*reversed(here.parents), here][len(above) :]}


def saved_values(saved: Saved, env: Environment) -> Iterator[re.Match[str]]:
    for path in paths_of(saved.files, env):
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            yield from re.finditer(saved.pattern, text, re.MULTILINE)


def is_chosen(default: Default, arguments: list[str], env: Environment) -> bool:
    flags = (argument.partition("=")[0] for argument in arguments)
    if default.unless_arg and any(re.fullmatch(default.unless_arg, flag) for flag in flags):
        return True
    return any(saved_values(Saved(default.unless_line, default.files), env))


def names_a_model(choice: ModelChoice, arguments: list[str]) -> bool:
    return bool(flag_values(choice.flags, arguments) or choice.shortcuts.keys() & arguments)


def chosen_model(choice: ModelChoice, arguments: list[str], env: Environment) -> str | None:
    """Return the model that the agent will start with, by the host's name for it."""
    names = [value for _, value in reversed(flag_values(choice.flags, arguments))]
    for source in choice.sources:
        if isinstance(source, Saved):
            names += reversed([found[1] for found in saved_values(source, env)])
        else:
            names.append(env.get(source, ""))
    names += [choice.shortcuts.get(word, "") for word in arguments]
    name = next(filter(None, names), "")
    if alias := choice.aliases.get(name.removesuffix("[1m]")):
        name = Template(alias).safe_substitute(env)
    return name.removeprefix(choice.prefix) or None
