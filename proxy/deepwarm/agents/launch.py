"""Point the user's command at the proxy. The user's files are read, but never changed."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from deepwarm.agents.choices import chosen_model, is_chosen, names_a_model
from deepwarm.agents.keys import hosts_of
from deepwarm.agents.places import saved_variables
from deepwarm.agents.preparations import PREPARATIONS
from deepwarm.agents.recipes import AGENTS, Default, Environment, Given, Launch, agent_named
from deepwarm.agents.start import Start
from deepwarm.agents.system_proxy import proxy_variables
from deepwarm.providers.provider import Provider
from deepwarm.settings import Settings, SetupError

_RUNNERS = {"npx", "bunx", "pnpx", "pnpm", "yarn", "uvx", "uv", "pipx"}
_RUNNER_VERBS = {"dlx", "exec", "run", "tool"}
_RUNNER_OPTIONS_WITH_A_VALUE = {"-p", "--package", "--from", "--with", "--python", "--spec"}


@dataclass(frozen=True)
class Command:
    name: str  # This is the recipe's name.
    title: str
    recipe: Launch
    program: list[str]  # These words end with the agent's name, and may begin with `npx`.
    arguments: list[str]


def recognise(words: list[str]) -> Command:
    end = _agent_position(words) + 1
    # A package such as `@opencode/cli` is known only with its scope.
    names = {_name(words[end - 1]), re.sub(r"(?<=.)@.*", "", words[end - 1])}
    known = next((agent for agent in AGENTS if names & {*agent.commands}), None)
    agent = known or agent_named("sdk")
    if agent.launch is None:
        raise SetupError(
            f"{agent.title} takes its address only from its own files: "
            f"use `deepwarm serve` and `deepwarm connect {agent.name}`"
        )
    title = agent.title if known else words[0]
    return Command(agent.name, title, agent.launch, words[:end], words[end:])


def _name(word: str) -> str:
    """Return a program's or package's name, without its folder, scope, version or extension."""
    name = re.split(r"@|==", PureWindowsPath(word).name.lower())[0]
    return re.sub(r"\.(exe|cmd|bat|ps1)$", "", name)


def _agent_position(words: list[str]) -> int:
    if _name(words[0]) in _RUNNERS:
        for position, word in enumerate(words[1:], 1):
            is_value = words[position - 1] in _RUNNER_OPTIONS_WITH_A_VALUE
            if not (is_value or word.startswith("-") or word in _RUNNER_VERBS):
                return position
    return 0


def check_dialect(command: Command, provider: Provider) -> None:
    if command.recipe.dialect not in provider.dialects:
        raise SetupError(
            f"{command.title} needs the {command.recipe.dialect.title()} dialect, in which "
            f"{provider.title} isn't known to serve these models"
        )


def model_for(command: Command, model: str, provider: Provider) -> str:
    """Return the model that `run --model` names, if this command can be given it."""
    if not re.fullmatch(r"[\w~/][\w./:@+\[\]-]*", model):
        raise SetupError(f"{model!r} is not a model's name, such as {provider.flash or 'qwen3'}")
    if (choice := command.recipe.model) is None:
        raise SetupError(f"--model can't set the model of {command.title}: use its own setting")
    if names_a_model(choice, command.arguments):
        raise SetupError(f"give the model to deepwarm or to {command.title}, not to both")
    return model.removeprefix("deepseek/") if provider.native else model


@contextmanager
def pointed_at(
    url: str, command: Command, user: Environment, settings: Settings, model: str | None = None
) -> Iterator[Start]:
    """Yield what to start the agent with. It holds until the block ends."""
    provider, choice = Provider.of(settings), command.recipe.model
    if choice and not (model or provider.native or names_a_model(choice, command.arguments)):
        model = provider.own_id(chosen_model(choice, command.arguments, user))
    with TemporaryDirectory(prefix="deepwarm-") as scratch, ExitStack() as ending:
        arguments, env, hosts = list(command.arguments), dict(user), hosts_of(provider, settings)
        start = Start(url, Path(scratch), command.program, arguments, env, provider, hosts, ending)
        _follow_the_recipe(start, command, user, model)
        if prepare := PREPARATIONS.get(command.name):
            prepare(start)
        yield start


def _follow_the_recipe(
    start: Start, command: Command, user: Environment, model: str | None
) -> None:
    recipe, url, scratch, provider = command.recipe, start.url, start.scratch, start.provider
    file = scratch / recipe.file[0] if recipe.file else scratch

    def fill(text: str) -> str:
        values = {"url": url, "model": model or "", "file": str(file)}
        values |= {"flash": provider.flash, "pro": provider.pro or provider.flash}
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    def give(given: Given) -> None:
        start.added += map(fill, given.args)
        for name, value in given.env.items():
            if not (isinstance(given, Default) and start.env.get(name)):
                start.env[name] = fill(value)
        for name, ours in given.json_env.items():
            start.env[name] = _merge_json(name, start.env, fill(ours))

    def give_unless_chosen(defaults: tuple[Default, ...]) -> None:
        for default in defaults:
            if not is_chosen(default, command.arguments, user):
                give(default)

    if recipe.file:
        file.write_text(fill(recipe.file[1]), encoding="utf-8")
    give(recipe)
    start.env |= {vendor.url: url + vendor.path for vendor in recipe.vendors}
    start.env |= proxy_variables(user, recipe.uses_system_proxy)
    for saved in saved_variables(recipe.env_files, user):
        for name, value in saved.items():
            if name.endswith("_MODEL") and re.match(recipe.env_files_models, value):
                start.env[name] = value if provider.native else provider.own_id(value)
    give_unless_chosen(recipe.defaults)
    if recipe.elsewhere and not provider.native:
        give(recipe.elsewhere)
    if (choice := recipe.model) and model:
        give(choice)
    start.model = model or (chosen_model(choice, command.arguments, start.env) if choice else None)
    if choice and choice.suffix and start.model:
        start.model = re.sub(f"(?:{choice.suffix})$", "", start.model)
    if (known := provider.model(start.model or "", recipe.dialect)) and not known.defers_tools:
        give_unless_chosen(recipe.without_late_tools)
    if command.arguments and command.arguments[0] in recipe.no_model:
        start.added = []


def _merge_json(name: str, user: Environment, ours: str) -> str:
    try:
        theirs = json.loads(user.get(name) or "{}")
    except ValueError:
        theirs = None
    if not isinstance(theirs, dict):
        raise SetupError(f"{name} must be a plain JSON object, for the proxy's address to be added")
    return json.dumps(_merge(theirs, json.loads(ours)))


def _merge(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merge(theirs.get(key), value) for key, value in ours.items()}
    return ours
