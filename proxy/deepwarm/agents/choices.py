"""Find out what the user has chosen, in an agent's arguments or in its places."""

import re
from itertools import takewhile
from string import Template

from deepwarm.agents.places import saved_values
from deepwarm.agents.recipes import Default, Environment, ModelChoice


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


def is_chosen(default: Default, arguments: list[str], env: Environment) -> bool:
    flags = (argument.partition("=")[0] for argument in arguments)
    if default.unless_arg and any(re.fullmatch(default.unless_arg, flag) for flag in flags):
        return True
    return bool(saved_values(default.unless_saved, env))


def names_a_model(choice: ModelChoice, arguments: list[str]) -> bool:
    return bool(flag_values(choice.flags, arguments) or choice.shortcuts.keys() & arguments)


def chosen_model(choice: ModelChoice, arguments: list[str], env: Environment) -> str | None:
    """Return the model that the agent will start with, by the host's name for it."""
    names = [value for _, value in reversed(flag_values(choice.flags, arguments))]
    names += saved_values(choice.sources, env)
    names += [choice.shortcuts.get(word, "") for word in arguments]
    name = next(filter(None, names), "")
    if alias := choice.aliases.get(name.removesuffix("[1m]")):
        name = Template(alias).safe_substitute(env)
    return name.removeprefix(choice.prefix) or None
