"""Launch Codex with a profile that exists only while it runs.

Codex reads a profile only from its own folder, and layers it over `config.toml`. So the user's
settings, logins and sessions stay where they are.
"""

import json
import re
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from deepwarm.agents.choices import flag_values, project
from deepwarm.agents.codex_catalog import FILE_NAME, catalog
from deepwarm.agents.parts import Environment, Start
from deepwarm.models import PRO
from deepwarm.settings import SetupError

Values = dict[tuple[str, ...], Any]  # Each key is the path of a setting.

# With these words Codex refuses a profile or ignores it, so only `--config` can point it.
_NO_PROFILE = {
    *("agents", "app", "app-server", "apply", "cloud", "completion", "debug", "doctor"),
    *("exec-server", "features", "help", "login", "logout", "mcp-server", "migrate-rollouts"),
    *("plugin", "remote-control", "update", "--ignore-user-config"),
}
_WITH_A_PROFILE = {"e", "exec", "fork", "resume", "review"}
_MODEL, _CATALOG = ("model",), ("model_catalog_json",)


def home(env: Environment) -> Path:
    return Path(env.get("CODEX_HOME") or Path.home() / ".codex")


def provider(url: str) -> Values:
    table = {"name": "DeepSeek", "base_url": f"{url}/v1", "wire_api": "responses"}
    table["env_key"] = "DEEPSEEK_API_KEY"
    keys: Values = {("model_providers", "deepseek", key): value for key, value in table.items()}
    return {("model_provider",): "deepseek", **keys}


def dotted(values: Values) -> str:
    """Write TOML with no table header, which would swallow any settings below it."""
    return "\n".join(f"{'.'.join(map(_key, path))} = {_toml(v)}" for path, v in values.items())


@contextmanager
def temporary_profile(start: Start) -> Iterator[None]:
    folder = home(start.env)
    named = flag_values(("-p", "--profile"), start.arguments)
    name = named[-1][1] if named else ""
    if not re.fullmatch(r"[\w-]*", name):
        raise SetupError(f"{name!r} is not the name of a Codex profile")
    base = _read(folder / "config.toml")
    theirs = _read(folder / f"{name}.config.toml", must_exist=True) if name else {}
    saved_file = folder / f"deepwarm-saved{name and '-'}{name}.toml"
    saved = _read(saved_file)
    layer = {path: value for path, value in saved.items() if path not in base} | theirs
    _choose_model(start, base | layer)
    ours = provider(start.url) | _catalog(start, folder, base | layer)
    if not _takes_a_profile(start.arguments):
        ours[_MODEL] = start.model
        start.added[:0] = [f"--config={'.'.join(path)}={value}" for path, value in ours.items()]
        yield
        return
    for place, _ in reversed(named):
        del start.arguments[place]
    profile = f"deepwarm-{secrets.token_hex(4)}"
    file, layer = folder / f"{profile}.config.toml", layer | ours
    _write(file, layer)
    start.added.insert(0, f"--profile={profile}")
    try:
        yield
    finally:
        # Codex saves to the active profile, for example that the user trusts a folder.
        try:
            if new := {p: value for p, value in _read(file).items() if layer.get(p) != value}:
                _write(saved_file, _read(saved_file) | new)
            file.unlink(missing_ok=True)
        except (SetupError, OSError) as error:
            start.warnings.append(f"what Codex saved in this run is left in {file}: {error}")


def _takes_a_profile(arguments: list[str]) -> bool:
    known = (word for word in arguments if word in _NO_PROFILE | _WITH_A_PROFILE)
    return next(known, "") not in _NO_PROFILE and "--ignore-user-config" not in arguments


def _choose_model(start: Start, settings: Values) -> None:
    overrides = (value for _, value in flag_values(("-c", "--config"), start.arguments))
    given = [m[1] for text in overrides if (m := re.fullmatch(r"model\s*=\W*(.*?)['\"]?", text))]
    if start.model or given:
        start.model = start.model or given[-1]
        return
    in_project: Values = {}
    with suppress(SetupError, OSError):  # Codex itself reads this file only in a trusted project.
        in_project = _read(project() / ".codex" / "config.toml")
    # A saved model may belong to another provider, and DeepSeek would refuse it.
    names = (str(values.get(_MODEL)) for values in (in_project, settings))
    start.model = next((n for n in names if re.fullmatch(r"deepseek[\w.-]*", n)), PRO.name)
    start.added.append(f"--model={start.model}")


def _catalog(start: Start, folder: Path, settings: Values) -> Values:
    with suppress(KeyError, OSError, RuntimeError, TypeError, ValueError):
        text = (folder / Path(settings[_CATALOG]).expanduser()).read_bytes()
        if any(model["slug"] == start.model for model in json.loads(text)["models"]):
            return {}
    if (ours := catalog(start.program, start.env)) is None:
        start.warnings.append("`codex debug models` failed, so Codex ran without apply_patch.")
        return {}
    (file := start.scratch / FILE_NAME).write_text(ours, encoding="utf-8")
    return {_CATALOG: str(file)}


def _read(file: Path, must_exist: bool = False) -> Values:
    try:
        return dict(_flat(tomllib.loads(file.read_text(encoding="utf-8-sig")), ()))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not must_exist:
            return {}
        raise SetupError(f"can't read {file}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"{file} is not valid TOML in UTF-8: {error}") from None


def _write(file: Path, values: Values) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)  # The user's profile may hold a token.
        file.write_text(dotted(values) + "\n", encoding="utf-8")
    except OSError as error:
        raise SetupError(f"can't write {file}: {error.strerror}") from None


def _flat(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, key))
        else:
            yield (*path, key), value


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)} = {_toml(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return str(value)
