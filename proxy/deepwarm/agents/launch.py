"""Point the user's command at the proxy. The user's files are read, but never changed."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from string import Template
from urllib.parse import urlsplit

from deepwarm.agents.recipes import AGENTS, ANY_PROGRAM, Default, Launch, Vendor
from deepwarm.settings import Settings, SetupError

_RUNNERS = {"npx", "bunx", "pnpx", "pnpm", "yarn", "uvx", "uv", "pipx"}
_RUNNER_VERBS = {"dlx", "exec", "run", "tool"}
_RUNNER_OPTIONS_WITH_A_VALUE = {"-p", "--package", "--from", "--with", "--python", "--spec"}
_LOOPBACK = ("127.0.0.1", "localhost")
# An unset variable would let a program fall back on a login that it has stored.
_NO_KEY = "DEEPSEEK_API_KEY-is-not-set"

Environment = Mapping[str, str]


@dataclass(frozen=True)
class Command:
    title: str
    recipe: Launch
    program: list[str]  # These words end with the agent's name, and may begin with `npx`.
    arguments: list[str]


def recognise(words: list[str]) -> Command:
    end = _agent_position(words) + 1
    name = _name(words[end - 1])
    agent = next((agent for agent in AGENTS if name in agent.commands), None)
    if agent is None:
        return Command(words[0], ANY_PROGRAM, words[:end], words[end:])
    if agent.launch is None:
        raise SetupError(
            f"{agent.title} takes its address only from its own files: "
            f"use `deepwarm serve` and `deepwarm connect {agent.name}`"
        )
    return Command(agent.title, agent.launch, words[:end], words[end:])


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


def with_keys(command: Command, user: Environment, settings: Settings) -> dict[str, str]:
    """Return the user's environment, without another vendor's key that would reach DeepSeek."""
    env, key = dict(user), user.get("DEEPSEEK_API_KEY")
    has_key = bool(key)
    for vendor in command.recipe.vendors:
        held = [name for name in (*vendor.keys, *vendor.other_keys) if user.get(name)]
        if held and _is_for_deepseek(vendor, user, settings):
            has_key = True
            env |= {name: user[held[0]] for name in vendor.keys if name not in held}
            continue
        if held and not key:
            raise SetupError(
                f"{held[0]} may be another vendor's key, and would be sent to DeepSeek: "
                "set DEEPSEEK_API_KEY"
            )
        for name in held:
            del env[name]
        env |= dict.fromkeys(vendor.keys, key or _NO_KEY)
    if command.recipe.needs_key and not has_key:
        raise SetupError(
            f"set DEEPSEEK_API_KEY: {command.title}'s own login must not be sent to DeepSeek"
        )
    return env


def _is_for_deepseek(vendor: Vendor, user: Environment, settings: Settings) -> bool:
    ours = {f"{host}:{settings.server.port}" for host in _LOOPBACK}
    ours |= {"api.deepseek.com", urlsplit(settings.upstream.url).netloc.lower()}
    try:
        return urlsplit(user.get(vendor.url, "")).netloc.lower() in ours
    except ValueError:
        return False


def pointed_at(
    url: str, command: Command, user: Environment, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """Return the command line and the environment to start the agent with."""
    recipe, env = command.recipe, dict(user)
    file = scratch / recipe.file[0] if recipe.file else scratch

    def fill(text: str) -> str:
        return text.replace("{url}", url).replace("{file}", str(file))

    if recipe.file:
        file.write_text(fill(recipe.file[1]), encoding="utf-8")
    env |= {name: fill(value) for name, value in recipe.env.items()}
    env |= {vendor.url: url + vendor.path for vendor in recipe.vendors}
    env |= {name: _merge_json(name, user, fill(ours)) for name, ours in recipe.json_env.items()}
    env["NO_PROXY"] = env["no_proxy"] = _no_proxy(user)
    if file_variables := recipe.file_variables:
        for line in _lines(file_variables.files, user):
            env |= dict(re.findall(file_variables.pattern, line))
    added = list(map(fill, recipe.args))
    for default in recipe.defaults:
        if not _is_chosen(default, command.arguments, user):
            env |= {name: value for name, value in default.env.items() if not env.get(name)}
            added += default.args
    if command.arguments and command.arguments[0] in recipe.no_model:
        added = []
    return [*command.program, *added, *command.arguments], env


def _is_chosen(default: Default, arguments: list[str], user: Environment) -> bool:
    flags = (argument.partition("=")[0] for argument in arguments)
    if default.unless_arg and any(re.fullmatch(default.unless_arg, flag) for flag in flags):
        return True
    return any(re.match(default.unless_line, line) for line in _lines(default.files, user))


def _lines(files: tuple[str, ...], user: Environment) -> Iterator[str]:
    for file in files:
        with suppress(KeyError, OSError, RuntimeError):  # The variable, file or home is missing.
            path = Path(Template(file).substitute(user)).expanduser()
            yield from path.read_text(encoding="utf-8-sig", errors="replace").splitlines()


def _no_proxy(user: Environment) -> str:
    listed = f"{user.get('NO_PROXY', '')},{user.get('no_proxy', '')}".split(",")
    hosts = dict.fromkeys(filter(None, map(str.strip, [*listed, *_LOOPBACK])))
    # Many clients take `*` for a wildcard only if it stands alone.
    return "*" if "*" in hosts else ",".join(hosts)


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
