"""Checks the settings that `sources.py` reads, and finds the state file that they mean."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from deepwarm.cli.options.sources import (
    PREFIX,
    Layer,
    decoded,
    merged,
    named_or_users_file,
    read_layers,
    sections_of,
)
from deepwarm.providers.models import KNOWN
from deepwarm.providers.provider import Provider, shipped
from deepwarm.settings import Currency, Settings, SetupError, Table, expanded
from deepwarm.storage.glance import file_for, second_file


def settings_for(flags: Mapping[str, Any]) -> Settings:
    """Load the settings of a command, given all of its flags by their names."""
    return load(None if flags["config"] is None else Path(flags["config"]), **sections_of(flags))


def load(file: Path | None = None, **flags: Layer) -> Settings:
    """Each keyword is a section of the settings, as `sections_of` gives them."""
    layers = read_layers(str(expanded(file)) if file else None, flags)
    for name, value in os.environ.items():
        if name.upper().startswith(PREFIX) and value:
            _check_variable(name, value)
    variables = layers["the environment"]
    for name in variables.keys() - Settings.model_fields.keys():
        del variables[name]  # A misspelt setting was refused above, so this is another program's.
    try:
        settings = Settings.model_validate(merged(layers))
    except ValidationError as error:
        raise SetupError(_explain(error.errors()[0], layers)) from None
    _check_providers(settings)
    return settings


class StateFile(NamedTuple):
    path: Path
    keeps_prompts: bool = True  # If false, the file only serves a budget, and gets only figures.


def state_file(settings: Settings, remembers: bool) -> StateFile | None:
    """The file that a proxy uses. A budget needs one, or a restart would begin it at zero."""
    if settings.state.file or remembers:
        return StateFile(state_path(settings))
    if not (settings.budget.day or settings.budget.conversation):
        return None
    try:
        return StateFile(state_path(settings), keeps_prompts=False)
    except SetupError:  # The user has no home, which is reported when the file is opened.
        return StateFile(Path(named_or_users_file(None)), keeps_prompts=False)


def state_path(settings: Settings) -> Path:
    """The state file that the settings name, or else the user's own, for their currency."""
    return Path(file_for(_first_file(settings), settings.prices.currency))


def state_paths(settings: Settings) -> list[Path]:
    """List the state files that exist, with that of the configured currency first.

    If none exists, the list has only the path that this currency's file would have.
    """
    first, own = _first_file(settings), state_path(settings)
    others = map(Path, [first, *(second_file(first, currency) for currency in get_args(Currency))])
    return [*filter(os.path.exists, dict.fromkeys([own, *others]))] or [own]


def _first_file(settings: Settings) -> str:
    return str(expanded(Path(named_or_users_file(settings.state.file))))


def _check_providers(settings: Settings) -> None:
    provider, tariffs = Provider.of(settings), settings.prices.tariffs
    for name in {tariff.provider for tariff in tariffs} - {None, *shipped(), *settings.providers}:
        raise SetupError(f"prices.tariffs: no provider is called {name!r}")
    billable = [*KNOWN, *(tariff.model for tariff in tariffs)]
    for name, target in settings.models.items():
        if provider.native and target != name and target not in billable:
            problem = f"{target} is not a known model, this id itself, or one with a tariff"
            raise SetupError(f"models.{name}: {problem}{_suggest(target, billable)}")


def _check_variable(name: str, value: str) -> None:
    """Refuse a misspelt setting. A name that resembles no setting may be another program's."""
    rest = name[len(PREFIX) :].lower()
    section, nested, key = rest.partition("__")
    if field := Settings.model_fields.get(section):
        inner = _fields(field.annotation).get(key)
        if not nested and not isinstance(decoded(value), dict):
            raise SetupError(f'{name} must be a JSON object, such as {{"key": "value"}}')
        if inner and get_origin(inner.annotation) is tuple and not isinstance(decoded(value), list):
            raise SetupError(f'{name} must be a JSON list, such as ["one", "two"]')
    elif nested:
        raise SetupError(f"{name} is not a setting{_suggest(section, Settings.model_fields)}")
    elif not value.startswith("tcp://"):  # Kubernetes sets DEEPWARM_PORT for a service of this name
        for section, field in Settings.model_fields.items():
            key = rest.removeprefix(f"{section}_")
            if key != rest or key in _fields(field.annotation):
                meant = f"{PREFIX}{section}__{key}".upper()
                raise SetupError(f"{name} is not a setting; did you mean {meant}?")


def _explain(error: ErrorDetails, layers: dict[str, Layer]) -> str:
    path = [str(part) for part in error["loc"]]

    def has_it(layer: Layer) -> bool:
        section = layer.get(path[0])
        return path[1] in section if path[1:] and isinstance(section, dict) else section is not None

    source = next((name for name in reversed(layers) if has_it(layers[name])), "the settings")
    problem = error["msg"].removeprefix("Value error, ")
    problem = problem[0].lower() + problem[1:]
    if error["type"] == "extra_forbidden":
        owner = Settings.model_fields[path[0]].annotation if path[1:] else Settings
        problem = f"no such setting{_suggest(path[-1], _fields(owner))}"
    elif error["type"] == "tuple_type":
        problem = 'must be a list, such as ["one", "two"]'
    return f"{'.'.join(path)} (from {source}): {problem}"


def _fields(owner: Any) -> dict[str, FieldInfo]:
    is_section = get_origin(owner) is None and issubclass(owner, Table)
    return dict(owner.model_fields) if is_section else {}


def _suggest(name: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {close}?" for close in get_close_matches(name, known, n=1))
