"""Read a value from an agent's environment or its own files."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deepwarm.agents.choices import paths_of
from deepwarm.agents.recipes import Environment, Place
from deepwarm.settings import SetupError
from deepwarm.text.jsonc import plain_json


class Found(NamedTuple):
    value: str
    where: str  # This names the variable, or the key and its file.


def layers(place: Place, env: Environment) -> Iterator[list[Found]]:
    """Yield what each of a place's sources holds, the one that wins first.

    A source that can't be understood raises `SetupError`.
    """
    keys = place.key.split("|")
    if not place.files:
        yield [Found(env[key].strip(), f"the variable {key}") for key in keys if env.get(key)]
    for source, text in _sources(place, env):
        try:
            found = [(key, _values(source, text, key, place.comments)) for key in keys]
        except (ValueError, RecursionError) as error:
            raise SetupError(f"can't read {source}: {error}") from None
        yield [Found(value, f"{key} in {source}") for key, values in found for value in values]


def _sources(place: Place, env: Environment) -> Iterator[tuple[str, str]]:
    if text := env.get(place.json_env):
        yield place.json_env, text
    for path in reversed(paths_of(place.files, env)):
        for file in [f"{path}c"] * (place.comments and path.suffix == ".json") + [str(path)]:
            try:
                yield file, Path(file).read_text(encoding="utf-8-sig")
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except OSError as error:
                raise SetupError(f"can't read {file}: {error.strerror}") from None
            except ValueError:
                raise SetupError(f"can't read {file}: it isn't UTF-8") from None


def _values(source: str, text: str, key: str, comments: bool) -> list[str]:
    if source.endswith((".env", ".yml", ".yaml")):
        # These are not parsed. The key's last part is looked for at the start of a line.
        name = re.escape(key.rpartition(".")[2])
        found = re.findall(rf"""(?m)^[ \t-]*(?:export +)?{name} *[:=] *["']?([^\s"']+)""", text)
        return found if "*" in key else found[-1:]
    if source.endswith(".toml"):
        return _under(tomllib.loads(text), key)
    text = plain_json(text) if comments else text
    return _under(json.loads(text.strip() or "{}"), key)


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
