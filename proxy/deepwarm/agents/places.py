"""Read values from an agent's variables and its own files. Nothing here changes a file."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from string import Template
from typing import NamedTuple

from deepwarm.agents.recipes import NAMED_FILES, Environment, Place
from deepwarm.settings import SetupError, as_setup_error
from deepwarm.text.jsonc import plain_json

_WITH_A_DEFAULT = re.compile(r"\$\{(\w+):-(.*?)\}")
_NOT_PARSED = (".env", ".yml", ".yaml")


class Found(NamedTuple):
    value: str
    where: str  # This names the variable, or the key and its file.


def found_at(place: Place, env: Environment, strict: bool = True) -> Iterator[list[Found]]:
    """Yield what each of a place's sources holds, the one that wins first."""
    keys = place.key.split("|")
    if not place.files:
        yield [Found(env[key].strip(), f"the variable {key}") for key in keys if env.get(key)]
    for source, document in documents(place, env, strict):
        read = _in_lines if source.endswith(_NOT_PARSED) else _under
        yield [Found(value, f"{key} in {source}") for key in keys for value in read(document, key)]


def saved_values(places: Iterable[Place], env: Environment) -> list[str]:
    """Return the user's choices at these places, the one that wins first."""
    return [
        value
        for place in places
        for found in found_at(place, env, strict=False)
        for value, _ in found
        if re.match(place.only, value)
    ]


def saved_variables(files: tuple[str, ...], env: Environment) -> Iterator[dict[str, str]]:
    """Yield the `env` table of each of these JSON files, the one that wins last."""
    for _, document in reversed([*documents(Place("env", files), env, strict=False)]):
        for table in _children(document, "env"):
            if isinstance(table, dict):
                yield {name: text for name, text in table.items() if text and isinstance(text, str)}


def documents(place: Place, env: Environment, strict: bool) -> Iterator[tuple[str, object]]:
    """Yield the name and the content of each of a place's sources, the one that wins first.

    If `strict`, a source that can't be understood raises `SetupError`. Otherwise it is read as far
    as it can be, or passed over, since the agent will say what is wrong with it.
    """
    sources = [place.json_env] if env.get(place.json_env) else []
    for path in reversed(_paths_of(place.files, env)):
        sources += [f"{path}c"] * (place.comments and path.suffix == ".json") + [str(path)]
    for source in sources:
        with nullcontext() if strict else suppress(SetupError):
            text = env[source] if source == place.json_env else _text_of(Path(source), strict)
            yield source, _parsed(source, text, place.comments or not strict)


def project() -> Path:
    """Return the root of the git repository that this is run in, or else the folder."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _paths_of(files: tuple[str, ...], env: Environment) -> list[Path]:
    paths: list[Path] = []
    for file in (one for name in files for one in NAMED_FILES.get(name, [name])):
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


def _text_of(file: Path, strict: bool) -> str:
    is_missing = suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError)
    with as_setup_error(f"can't read {file}"), is_missing:
        return file.read_text("utf-8-sig", "strict" if strict else "replace")
    return ""


def _parsed(source: str, text: str, comments: bool) -> object:
    if source.endswith(_NOT_PARSED):
        return text
    try:
        if source.endswith(".toml"):
            return tomllib.loads(text)
        return json.loads((plain_json(text) if comments else text).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise SetupError(f"can't read {source}: {error}") from None


def _in_lines(text: object, key: str) -> list[str]:
    """Look for the key's last part at the start of a line. YAML's value may be on the next."""
    name = rf"^[ \t-]*(?:export +)?{re.escape(key.rpartition('.')[2])}"
    found = re.findall(rf"""(?m){name} *(?:=|:(?: *\n )?)[ \t]*["']?([^\s"']+)""", str(text))
    return found if "*" in key else found[-1:]


def _under(document: object, key: str) -> list[str]:
    nodes = [document]
    for part in key.split("."):
        name = "".join(_under(document, part[1:])) if part.startswith("$") else part
        nodes = [child for node in nodes for child in _children(node, name)]
    return [str(node) for node in nodes if node and isinstance(node, str | int)]


def _children(node: object, name: str) -> list[object]:
    if isinstance(node, dict):
        return list(node.values()) if name == "*" else [node.get(name)]
    return node if isinstance(node, list) and name == "*" else []
