"""Give Continue's CLI a copy of the user's config.yaml in which DeepSeek has the proxy's address.

It reads only one such file, so the recipe's own would hide the user's rules, servers and models.
"""

import re
from pathlib import Path

from deepwarm.agents.choices import flag_values, remove_flags
from deepwarm.agents.keys import host_of
from deepwarm.agents.start import Start
from deepwarm.providers.provider import DEEPSEEK
from deepwarm.settings import SetupError, as_setup_error

# The list of models runs to the next key at the margin, and an entry to the next at its own depth.
_MODELS = re.compile(r"^models:.*\n(?:[ #-].*\n|\n)*", re.MULTILINE)
_ENTRY = re.compile(r"^( *)-\s.*\n(?:\1 .*\n| *(?:#.*)?\n)*", re.MULTILINE)
_ADDRESS = re.compile(r"""^[^#\n]*\bapiBase["']?: *["']?([^\s"',}]*)""", re.MULTILINE)
_PROVIDER = re.compile(r"""^([ -]+)provider: *["']?deepseek["']? *(?:#.*)?\n""", re.MULTILINE)


def copy_the_config(start: Start) -> None:
    home = start.env.get("CONTINUE_GLOBAL_DIR") or Path.home() / ".continue"
    named = flag_values(("--config",), start.arguments)
    file = Path(named[-1][1] if named else Path(home, "config.yaml"))
    # The recipe's own file names Flash, so it is no use on a host whose ids aren't known.
    if named or file.exists() or not start.provider.flash:
        (start.scratch / "config.yaml").write_text(_pointed(file, start), encoding="utf-8")
    remove_flags(("--config",), start.arguments)


def _pointed(file: Path, start: Start) -> str:
    with as_setup_error(f"can't read {file}"):
        text = file.read_text(encoding="utf-8-sig") + "\n"

    def point(models: re.Match[str]) -> str:
        return _ENTRY.sub(lambda entry: _pointed_entry(entry[0], start), models[0])

    if (pointed := _MODELS.sub(point, text)) == text:
        raise SetupError(
            f"{file} spells out no model on {start.provider.title}: add one, with its provider "
            "and any apiBase on lines of their own"
        )
    return pointed


def _pointed_entry(entry: str, start: Start) -> str:
    """Point a model's entry at the proxy. Another host's entry stays, so its key is safe."""
    if address := _ADDRESS.search(entry):
        if host_of(address[1]) not in start.hosts:
            return entry
        path = "".join(address[1].partition("/anthropic")[1:]) or "/v1"
        return entry[: address.start(1)] + start.url + path + entry[address.end(1) :]
    # With `<<`, an entry could inherit another host's address.
    if "<<" in entry or host_of(DEEPSEEK.usual_url) not in start.hosts:
        return entry
    return _PROVIDER.sub(lambda at: f"{at[0]}{' ' * len(at[1])}apiBase: {start.url}/v1\n", entry)
