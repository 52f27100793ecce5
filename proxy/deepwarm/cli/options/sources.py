"""Where settings come from: flags, then `DEEPWARM_SECTION__KEY` variables, then a TOML file.

This reads and merges them, and `config.py` checks them. The status line uses this too, so it
imports nothing heavy, not even pathlib.
"""

# ruff: noqa: PTH111, PTH113, PTH118, PTH123

import codecs
import os
import sys
from collections.abc import Mapping
from typing import Any

from deepwarm.settings import SetupError, as_setup_error

PREFIX = "DEEPWARM_"
_MAX_FILE = 1 << 20
Layer = dict[str, Any]
# Each of these flags stands for a setting, in whichever command has it.
_SETTING_OF = {
    "host": ("server", "host"),
    "port": ("server", "port"),
    "observe": ("server", "observe"),
    "log_format": ("server", "log_format"),
    "provider": ("upstream", "provider"),
    "upstream": ("upstream", "url"),
    "eager": ("rewrites", "hold"),
    "state": ("state", "file"),
    "budget": ("budget", "run"),
    "max_passes": ("task", "max_passes"),
    "max_rounds": ("oracle", "max_rounds"),
}


def sections_of(flags: Mapping[str, Any]) -> dict[str, Layer]:
    """Return the settings that a command's flags give. Its other flags are passed over."""
    sections: dict[str, Layer] = {}
    for flag, (section, key) in _SETTING_OF.items():
        if (value := flags.get(flag)) is not None and value is not False:
            sections.setdefault(section, {})[key] = "eager" if flag == "eager" else value
    return sections


def read_layers(file: str | None, flags: dict[str, Layer]) -> dict[str, Layer]:
    """Return each source by its name, the weakest first."""
    file = file or os.environ.get(f"{PREFIX}CONFIG") or _default_file()
    return {
        str(file): _read_file(file) if file else {},
        "the environment": _read_environment(),
        "the command line": flags,
    }


def merged(layers: dict[str, Layer]) -> Layer:
    whole: Layer = {}
    for layer in layers.values():
        _drop_another_providers_url(whole.get("upstream"), layer.get("upstream"))
        for name, section in layer.items():
            earlier = whole.get(name, {})
            if isinstance(section, dict):
                whole[name] = earlier | section if isinstance(earlier, dict) else earlier
            else:
                whole[name] = section
    return whole


def users_folder() -> str:
    """If the user has no home, this begins with a `~`."""
    variable, usual = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_STATE_HOME", "~/Library/Application Support"),
    }.get(sys.platform, ("XDG_STATE_HOME", "~/.local/state"))
    places = (os.environ.get(variable, ""), os.path.expanduser(usual))
    return os.path.join(next(filter(os.path.isabs, places), usual), "deepwarm")


def named_or_users_file(named: object) -> str:
    return str(named or os.path.join(users_folder(), "state.db"))


def _drop_another_providers_url(earlier: object, later: object) -> None:
    """A URL belongs to the provider that was named with it, and must not get another's key."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        was, now = earlier.get("provider"), later.get("provider")
        if was and now and was != now:
            earlier.pop("url", None)


def _default_file() -> str | None:
    # Never a file in the working directory: a cloned project could redirect the user's key.
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    file = os.path.join(home, "deepwarm", "deepwarm.toml")
    return file if os.path.isfile(file) else None


def _read_file(path: str) -> Layer:
    import re
    import tomllib

    with as_setup_error(f"can't read {path}"), open(os.path.expanduser(path), "rb") as file:
        data = file.read(_MAX_FILE + 1)
    if len(data) > _MAX_FILE:
        raise SetupError(f"{path} is over 1 MiB, which no settings file is")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return tomllib.loads(
            re.sub(r"\r+\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path} is not UTF-8 (line {line}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None


def _read_environment() -> Layer:
    """A whole table is given as JSON, and a variable for one of its keys wins over that."""
    layer: Layer = {}
    for name, text in sorted((name.lower(), text) for name, text in os.environ.items()):
        if name.startswith(PREFIX.lower()) and text:
            *tables, key = name[len(PREFIX) :].split("__")
            owner = layer
            for table in tables:
                if not isinstance(owner.get(table), dict):
                    owner[table] = {}
                owner = owner[table]
            owner[key] = decoded(text)
    return layer


def decoded(text: str) -> object:
    """A variable's value is text, unless it is a JSON list or object."""
    if not text.lstrip().startswith(("[", "{")):
        return text
    import json

    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
