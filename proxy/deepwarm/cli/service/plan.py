"""What the service keeps of the command that installed it, and of that command's shell."""

import json
import os
import re
from pathlib import Path

import msgspec

from deepwarm.cli.options.config import load, state_path
from deepwarm.cli.options.sources import Layer, users_folder
from deepwarm.settings import Settings, SetupError, expanded

# These are all the variables that change what `serve` does.
VARIABLES = re.compile(
    rf"DEEPWARM_({'|'.join(Settings.model_fields)})(__.+)?|(HTTPS?|ALL|NO)_PROXY"
    r"|SSL_CERT_(FILE|DIR)|XDG_(CONFIG|STATE)_HOME|TZ",
    re.IGNORECASE,
)
# This finds the dashboard's token, a proxy's login, a URL's login or query, and a usual API key.
_SECRET = re.compile(
    r'^DEEPWARM_SERVER(__TOKEN=|=.*"token")|^\w+_PROXY=.*[@?]|://[^\s"]*[@?]|\bsk-[\w-]{16}',
    re.IGNORECASE | re.DOTALL,
)
_NAME_OF_A_KEY = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class Plan(msgspec.Struct):
    config: str | None
    flags: dict[str, Layer]
    variables: dict[str, str]

    def settings(self) -> Settings:
        """Unlike `serve`, the service uses the user's own state file, as `run` does."""
        settings = load(Path(self.config) if self.config else None, **self.flags)
        if not settings.state.remember:
            return settings
        state = settings.state.model_copy(update={"file": state_path(settings)})
        return settings.model_copy(update={"state": state})

    def write(self, folder: Path) -> None:
        (folder / "plan.json").write_text(json.dumps(msgspec.to_builtins(self), indent=2))


def service_folder() -> Path:
    return expanded(Path(users_folder(), "service")).absolute()


def read_plan(folder: Path) -> Plan:
    try:
        return msgspec.convert(json.loads((folder / "plan.json").read_bytes()), Plan)
    except (OSError, ValueError, msgspec.ValidationError):
        problem = f"{folder / 'plan.json'} is missing or damaged"
        raise SetupError(f"{problem}; run `deepwarm service install` again") from None


def plan_from_this_shell(config: Path | None, flags: dict[str, Layer]) -> Plan:
    settings = load(config, **flags)
    variables = {k: v for k, v in sorted(os.environ.items()) if v and VARIABLES.fullmatch(k)}
    _refuse_secrets({"--upstream": flags.get("upstream", {}).get("url", ""), **variables})
    # The service starts in another folder, so no path may be relative.
    for name, value in variables.items():
        if name.startswith(("SSL_", "XDG_")):
            paths = value.split(os.pathsep) if name == "SSL_CERT_DIR" else [value]
            variables[name] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    for section, key in (("state", "file"), ("bootstrap", "profile")):
        path = getattr(getattr(settings, section), key)
        if path and not expanded(path).is_absolute():
            flags = flags | {section: {key: str(path.absolute())}}
    return Plan(str(expanded(config).absolute()) if config else None, flags, variables)


def _refuse_secrets(values: dict[str, str]) -> None:
    """The plan may hold no secret, and leaving a value out would change what the service does."""
    keys = [v for k, v in os.environ.items() if _NAME_OF_A_KEY.search(k) and len(v) >= 16]
    for name, value in values.items():
        if _SECRET.search(f"{name}={value}") or any(key in value for key in keys):
            is_proxy = name.upper().endswith("_PROXY")
            advice = "Use `deepwarm serve`" if is_proxy else "Put the setting in your settings file"
            problem = f"{name} seems to hold a key, token or password, and the service stores none"
            raise SetupError(f"{problem}. {advice}, or install without {name}")
