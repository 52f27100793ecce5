"""Give Crush a copy of the user's settings that has the proxy's address.

Crush takes no address from a flag or a variable. It saves the user's choices in another folder than
the one that is copied, so they outlast the run.
"""

import json
import shutil
from itertools import chain
from pathlib import Path

from deepwarm.agents.keys import host_of
from deepwarm.agents.places import found_at
from deepwarm.agents.recipes import Environment, Place
from deepwarm.agents.start import Start
from deepwarm.settings import SetupError, as_setup_error

# Crush looks for these files beside its settings, so they are copied too.
_NEIGHBOURS = ("crushrc", "CRUSH.md", "../AGENTS.md")
_OVER_THE_COPY = Place("providers.deepseek.base_url", ("@crush.overrides",))


def copy_the_settings(start: Start) -> None:
    for _, where in chain.from_iterable(found_at(_OVER_THE_COPY, start.env)):
        raise SetupError(f"{where} would lead Crush past the proxy. Remove it from that file")
    theirs, ours = _folder(start.env), start.scratch / "crush"
    ours.mkdir()
    with as_setup_error(f"can't copy Crush's settings from {theirs}"):
        (ours / "crush.json").write_text(_pointed(theirs / "crush.json", start), encoding="utf-8")
        for name in _NEIGHBOURS:
            if (theirs / name).is_file():
                shutil.copyfile(theirs / name, ours / name)
    start.env["CRUSH_GLOBAL_CONFIG"] = str(ours)


def _folder(env: Environment) -> Path:
    if folder := env.get("CRUSH_GLOBAL_CONFIG"):
        return Path(folder)
    return Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "crush")


def _pointed(file: Path, start: Start) -> str:
    try:
        settings = json.loads((file.read_bytes() if file.exists() else b"") or b"{}")
        provider = settings.setdefault("providers", {}).setdefault("deepseek", {})
        address = str(provider.get("base_url") or "")
    except (ValueError, AttributeError):
        raise SetupError(
            f"{file} must be a JSON object without comments, and so must its providers"
        ) from None
    if address and host_of(address) not in start.hosts:
        raise SetupError(
            f"the deepseek provider in {file} has another host's base_url, "
            f"so its key must not be sent to {start.provider.title}"
        )
    provider["base_url"] = f"{start.url}/v1"
    return json.dumps(settings)
