"""What each key of a recipe means, and the recipes of all known agents and frameworks.

In each text, `{url}` stands for the proxy's address, `{file}` for the scratch file's path, and
`{model}` for the model that `run` sets. `{flash}` and `{pro}` are the provider's ids for those two.

In a list of files, a later one wins. `$NAME` and `${NAME:-default}` are variables. `$REPOSITORY` is
the git repository's root. `$PARENTS` is each folder from that root, or else from the top, down to
the current one, and `$ABOVE` is each folder above those. `@claude.settings` stands for the list
`settings` in the table `claude.files`.
"""

import tomllib
from collections.abc import Mapping
from importlib.resources import files

import msgspec

from deepwarm.settings import SetupError

Environment = Mapping[str, str]


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    """A table of a TOML file. A misspelt key is an error."""


class Vendor(_Table):
    """Another vendor's variables. Their key counts as the provider's only if `url` points there."""

    url: str
    path: str
    keys: tuple[str, ...]  # These variables are given the provider's key.
    other_keys: tuple[str, ...] = ()  # The agent could also send a key from these.

    @property
    def all_keys(self) -> tuple[str, ...]:
        return self.keys + self.other_keys


class Place(_Table):
    """A place is a variable, or a key in JSON, TOML, YAML or `.env` files."""

    # In a dotted key, `*` is any entry of a table or list, and `$name` is that top key's value.
    # Several keys are joined with `|`.
    key: str
    files: tuple[str, ...] = ()
    json_env: str = ""  # This variable holds JSON that wins over the files.
    comments: bool = False  # The JSON may have comments, and its file may end in `.jsonc`.
    only: str = ""  # A value counts as the user's choice only if it begins with this pattern.


class Detour(Place):
    """A value here may lead an agent past the proxy, although its address is right."""

    unless: str = ""  # A value that matches this pattern is harmless, as is the proxy's address.
    says: str = "may send it elsewhere"


class Given(_Table, kw_only=True):
    """These are arguments and variables that the agent is given."""

    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    json_env: dict[str, str] = {}  # Each of these is merged into the JSON that its variable has.


class Default(Given):
    """A default applies only if the user has not made the choice, and replaces no variable."""

    unless_arg: str = ""  # The user has chosen if an argument matches this pattern.
    unless_saved: tuple[Place, ...] = ()  # The user has also chosen if one of these has a value.


class ModelChoice(Given):
    """Where an agent takes its model from, and how to give it one."""

    flags: tuple[str, ...] = ("-m", "--model")
    sources: tuple[Place, ...] = ()  # After the flags, the first of these wins.
    aliases: dict[str, str] = {}  # A value may be a `$VARIABLE`.
    # Each of these flags stands for a model, which is taken if nothing else names one.
    shortcuts: dict[str, str] = {}
    prefix: str = ""  # The agent puts this before an id, to say whose model it is.
    suffix: str = ""  # This pattern may follow a model's name, and is no part of it.


class Headless(_Table):
    """How an agent does one pass of a task. The prompt goes on stdin.

    `{session}` stands for the conversation's id, and `{answer}` for a file to write its answer to.
    """

    first: tuple[str, ...]  # These are the arguments of the first pass.
    later: tuple[str, ...]  # These resume the conversation of the first pass.
    reserved: tuple[str, ...]  # With one of these flags from the user, passes would not work.
    subcommand: tuple[str, ...] = ()  # The agent needs this word, or one of its aliases after it.
    # This lets the agent edit the work tree, and no more. Every pass has it, as another mode
    # would bring other tools, and so break the cache.
    may_edit: Default | None = None
    without_git: tuple[str, ...] = ()  # The agent needs these to start outside a repository.
    # If this is set, the agent prints JSON events, and gives its conversation's id under this key.
    session_key: str = ""


class Launch(Given):
    if_silent: str  # This tells the user the likely reason why no request came.
    dialect: str = "chat"
    elsewhere: Given | None = None  # The agent also gets this if the host is not DeepSeek.
    file: tuple[str, str] | None = None  # These are a scratch file's name and text.
    vendors: tuple[Vendor, ...] = ()
    needs_key: bool = False  # Without the provider's key, the agent could use another login.
    # The agent usually takes variables from `env` in these JSON files, but won't in this launch. So
    # deepwarm passes on an API key from these files, if the key is meant for the provider.
    env_files: tuple[str, ...] = ()
    # It also passes on each of their `_MODEL` variables whose value begins with this pattern.
    env_files_models: str = ""
    defaults: tuple[Default, ...] = ()
    # These defaults apply only if a tool that is loaded late would break the model's cache.
    without_late_tools: tuple[Default, ...] = ()
    model: ModelChoice | None = None
    headless: Headless | None = None  # Without it, a task can't resume the agent's conversation.
    no_model: tuple[str, ...] = ()  # These subcommands call no model, and get no added flags.
    uses_system_proxy: bool = False  # The agent sends even loopback requests to an HTTP proxy.


class Agent(_Table):
    name: str
    title: str
    where: str  # This tells the user where to put the permanent setting.
    setting: str = ""
    commands: tuple[str, ...] = ()  # `run` knows the agent by these programs and packages.
    launch: Launch | None = None  # It is None if only the agent's own files can set the address.
    in_shell: bool = False  # The setting is shell commands, and not a file's or a program's text.
    files: dict[str, tuple[str, ...]] = {}  # These are lists of files that several keys need.
    address: tuple[Place, ...] = ()  # The agent takes its address from the first of these.
    detours: tuple[Detour, ...] = ()
    unread: str = ""  # `doctor` gives this as the reason why it can't be sure of this agent.

    def setting_for(self, url: str) -> str:
        return self.setting.replace("{url}", url)


def _load(file: str) -> tuple[Agent, ...]:
    tables = tomllib.loads(files(__package__).joinpath(file).read_text("utf-8"))
    return tuple(msgspec.convert({"name": name} | keys, Agent) for name, keys in tables.items())


AGENTS, FRAMEWORKS = _load("agents.toml"), _load("frameworks.toml")
NAMED_FILES = {f"@{one.name}.{name}": paths for one in AGENTS for name, paths in one.files.items()}
_ALIASES = {"openai": "sdk"}


def agent_named(name: str) -> Agent:
    everything, wanted = (*AGENTS, *FRAMEWORKS), _ALIASES.get(name.lower(), name.lower())
    for agent in everything:
        if wanted in (agent.name, agent.title.lower(), *agent.commands):
            return agent
    names = ", ".join(agent.name for agent in everything)
    raise SetupError(f"no agent is called {name!r}; the names are {names}")
