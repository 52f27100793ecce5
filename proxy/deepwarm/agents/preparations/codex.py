"""Launch Codex with a profile that exists only while it runs.

Codex reads a profile only from its own folder, and layers it over `config.toml`. So the user's
settings, logins and sessions stay where they are.
"""

import json
import re
import sys
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from deepwarm.agents.choices import flag_values, remove_flags
from deepwarm.agents.keys import host_of
from deepwarm.agents.places import project
from deepwarm.agents.preparations.codex_catalog import FILE_NAME, catalog
from deepwarm.agents.preparations.codex_files import Values, profile, read, recover_profiles
from deepwarm.agents.recipes import Environment
from deepwarm.agents.start import Start
from deepwarm.providers.models import FLASH
from deepwarm.settings import SetupError

# With these subcommands Codex refuses a profile or ignores it, so only `--config` can point it.
_NO_PROFILE = {
    *("agents", "app", "app-server", "apply", "cloud", "completion", "debug", "doctor"),
    *("exec-server", "features", "help", "login", "logout", "mcp-server", "migrate-rollouts"),
    *("plugin", "remote-control", "update"),
}
_WITH_A_VALUE = {
    *("-a", "--ask-for-approval", "-c", "--config", "-C", "--cd", "-m", "--model", "-p"),
    *("--profile", "-s", "--sandbox", "--add-dir", "--disable", "--enable", "--env"),
    *("--local-provider", "--remote", "--remote-auth-token-env"),
}
_WITH_VALUES = {"-i", "--image"}  # These take every word up to the next option.
_PROFILE_FLAGS = ("-p", "--profile")
_LOGINS = {"auth", "aws", "gateway_oauth"}  # With these tables a provider logs in by itself.
_PRINT_THE_KEY = "import os; print(os.environ['DEEPSEEK_API_KEY'])"
_TABLE = ("model_providers", "deepseek")
_MODEL, _CATALOG = ("model",), ("model_catalog_json",)


def home(env: Environment) -> Path:
    return Path(env.get("CODEX_HOME") or Path.home() / ".codex")


def _provider(url: str, name: str = "deepseek") -> Values:
    table = {"name": "DeepSeek", "base_url": f"{url}/v1", "wire_api": "responses"}
    table["env_key"] = "DEEPSEEK_API_KEY"
    keys: Values = {("model_providers", name, key): value for key, value in table.items()}
    return {("model_provider",): name, **keys}


def use_a_temporary_profile(start: Start) -> None:
    folder = home(start.env)
    named = flag_values(_PROFILE_FLAGS, start.arguments)
    name = named[-1][1] if named else ""
    if not re.fullmatch(r"[\w-]*", name):
        raise SetupError(f"{name!r} is not the name of a Codex profile")
    recover_profiles(folder, start.warnings)
    options = list(takewhile("--".__ne__, start.arguments))
    ignores_config = "--ignore-user-config" in options
    base = read(folder / "config.toml")
    theirs = read(folder / f"{name}.config.toml", must_exist=True) if name else {}
    saved_file = folder / f"deepwarm-saved{name and '-'}{name}.toml"
    saved = read(saved_file)
    # What Codex saved in earlier runs counts only where the user's own files say nothing.
    layer = {path: value for path, value in saved.items() if path not in base} | theirs
    _choose_model(start, theirs, base, saved)
    ours = _provider_over(start, {} if ignores_config else base | layer)
    ours |= _catalog(start, folder, base | layer)
    if ignores_config or _subcommand(options) in _NO_PROFILE:
        ours[_MODEL] = start.model
        start.added[:0] = [f"--config={'.'.join(path)}={value}" for path, value in ours.items()]
        return
    remove_flags(_PROFILE_FLAGS, start.arguments)
    temporary = start.ending.enter_context(profile(layer | ours, saved_file, start.warnings))
    start.added.insert(0, f"--profile={temporary}")


def _provider_over(start: Start, settings: Values) -> Values:
    """Return a provider that Codex accepts once it has merged it with the user's own."""
    theirs = {path[2]: v for path, v in settings.items() if path[:2] == _TABLE and path[2:]}
    logins = theirs.keys() & _LOGINS
    # Codex resumes a session only under its provider's name, and refuses `env_key` beside `auth`.
    keyless = {path: v for path, v in _provider(start.url).items() if path[-1] != "env_key"}
    if logins == {"auth"} and host_of(str(theirs.get("base_url"))) in start.hosts:
        return keyless
    if not start.env.get("DEEPSEEK_API_KEY"):
        raise SetupError("set DEEPSEEK_API_KEY: Codex's own login must not be sent to DeepSeek")
    if logins == {"auth"}:  # The user's login command may print another vendor's key.
        command = {"command": sys.executable, "args": ["-I", "-c", _PRINT_THE_KEY]}
        return keyless | {(*_TABLE, "auth", key): value for key, value in command.items()}
    # A profile can't remove the tables of the user's other logins, so the provider gets a new name.
    return _provider(start.url, "deepwarm" if logins else "deepseek")


def _subcommand(arguments: list[str]) -> str:
    """Return the first word that is neither an option nor an option's value."""
    option = ""
    for word in arguments:
        if word.startswith("-"):
            option = word
        elif option in _WITH_A_VALUE:
            option = ""
        elif option not in _WITH_VALUES:
            return word
    return ""


def _choose_model(start: Start, *settings: Values) -> None:
    overrides = (value for _, value in flag_values(("-c", "--config"), start.arguments))
    given = [m[1] for text in overrides if (m := re.fullmatch(r"model\s*=\W*(.*?)['\"]?", text))]
    if start.model or given:
        start.model = start.model or given[-1]
        return
    in_project: Values = {}
    with suppress(SetupError, OSError):  # Codex itself reads this file only in a trusted project.
        in_project = read(project() / ".codex" / "config.toml")
    # A saved model may belong to another provider, and DeepSeek would refuse it.
    names = (str(values.get(_MODEL)) for values in (in_project, *settings))
    start.model = next((n for n in names if re.fullmatch(r"deepseek[\w.-]*", n)), FLASH.name)
    start.added.append(f"--model={start.model}")


def _catalog(start: Start, folder: Path, settings: Values) -> Values:
    if not start.provider.native:  # The catalogue describes what DeepSeek's own API can do.
        return {}
    with suppress(KeyError, OSError, RuntimeError, TypeError, ValueError):
        text = (folder / Path(settings[_CATALOG]).expanduser()).read_bytes()
        if any(model["slug"] == start.model for model in json.loads(text)["models"]):
            return {}
    if (ours := catalog(start.program, start.env)) is None:
        start.warnings.append("`codex debug models` failed, so Codex ran without apply_patch.")
        return {}
    (file := start.scratch / FILE_NAME).write_text(ours, encoding="utf-8")
    return {_CATALOG: str(file)}
