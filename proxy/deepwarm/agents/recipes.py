"""These recipes point each known agent at the proxy. `run`, `connect` and the docs use them.

In each text, `{url}` stands for the proxy's address, and `{file}` for the scratch file's path.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vendor:
    """Another vendor's variables hold a DeepSeek key only if its URL variable says so."""

    url: str
    path: str
    keys: tuple[str, ...]  # These variables are given the DeepSeek key.
    other_keys: tuple[str, ...] = ()  # The agent could also send a key from these.


@dataclass(frozen=True)
class Default:
    """A default applies only if the user has not made the choice."""

    env: dict[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    unless_arg: str = ""  # The user has chosen if an argument matches this pattern.
    unless_line: str = ""  # The user has also chosen if a line in `files` matches this one.
    files: tuple[str, ...] = ()  # In a path, `$NAME` is an environment variable.


@dataclass(frozen=True)
class FileVariables:
    """The agent needs these variables from the user's files, but won't read them in this launch."""

    pattern: str  # Its two groups are a name and a value.
    files: tuple[str, ...]  # A later file wins.


@dataclass(frozen=True)
class Launch:
    if_silent: str  # This tells the user the likely reason why no request came.
    env: dict[str, str] = field(default_factory=dict)
    json_env: dict[str, str] = field(default_factory=dict)  # This is merged into the current value.
    args: tuple[str, ...] = ()
    file: tuple[str, str] | None = None  # These are a scratch file's name and text.
    vendors: tuple[Vendor, ...] = ()
    needs_key: bool = False  # Without a DeepSeek key, the agent could use another login.
    file_variables: FileVariables | None = None
    defaults: tuple[Default, ...] = ()
    no_model: tuple[str, ...] = ()  # These subcommands call no model, and get no added flags.


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    where: str  # This tells the user where to put the permanent setting.
    setting: str
    commands: tuple[str, ...] = ()  # `run` knows the agent by these programs and packages.
    launch: Launch | None = None  # It is None if only the agent's own files can set the address.

    def setting_for(self, url: str) -> str:
        return self.setting.replace("{url}", url)


_OPENAI = Vendor("OPENAI_BASE_URL", "/v1", ("OPENAI_API_KEY",))
_OPENCODE = '{"provider": {"deepseek": {"options": {"baseURL": "{url}/v1"}}}}'
_IN_THE_SHELL = "In the shell, with DEEPSEEK_API_KEY set"
_CHOOSE_IT = "set DEEPSEEK_API_KEY and pass --model deepseek/deepseek-v4-pro."
_ONE_PROVIDER = f"Only its deepseek provider is proxied: {_CHOOSE_IT}"
_ONE_PREFIX = f"Only deepseek/ models are proxied: {_CHOOSE_IT}"

ANY_PROGRAM = Launch(
    if_silent="It was given OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL, "
    "DEEPSEEK_BASE_URL and DEEPSEEK_API_BASE, and may read none of them.",
    env={
        "OPENAI_API_BASE": "{url}/v1",
        "DEEPSEEK_BASE_URL": "{url}",
        "DEEPSEEK_API_BASE": "{url}/v1",
    },
    vendors=(
        _OPENAI,
        Vendor("ANTHROPIC_BASE_URL", "/anthropic", ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")),
    ),
)

AGENTS = (
    Agent(
        name="pi",
        title="Pi",
        where="In ~/.pi/agent/models.json",
        setting='{"providers": {"deepseek": {"baseUrl": "{url}"}}}',
        commands=("pi", "pi-coding-agent"),
        launch=Launch(
            if_silent=_ONE_PROVIDER,
            args=("--extension", "{file}"),
            file=(
                "deepwarm.js",
                'export default (pi) => { pi.registerProvider("deepseek", {baseUrl: "{url}"}); };',
            ),
            no_model=("auth", "config", "install", "list", "mcp", "remove", "uninstall", "update"),
        ),
    ),
    Agent(
        name="opencode",
        title="opencode",
        where="In opencode.json",
        setting=_OPENCODE,
        commands=("opencode", "opencode-ai"),
        launch=Launch(
            if_silent=_ONE_PROVIDER,
            json_env={"OPENCODE_CONFIG_CONTENT": _OPENCODE},
        ),
    ),
    Agent(
        name="qwen",
        title="Qwen Code",
        where=f"{_IN_THE_SHELL} (if it has another login, pass --auth-type openai)",
        setting='export OPENAI_BASE_URL={url}/v1\nexport OPENAI_API_KEY="$DEEPSEEK_API_KEY"\n'
        "export OPENAI_MODEL=deepseek-v4-pro",
        commands=("qwen", "qwen-code"),
        launch=Launch(
            if_silent="A model under modelProviders in its settings.json keeps its own baseUrl, "
            "and only --auth-type openai is proxied.",
            vendors=(_OPENAI,),
            needs_key=True,
            defaults=(
                Default(env={"OPENAI_MODEL": "deepseek-v4-pro"}),
                Default(args=("--auth-type=openai",), unless_arg="--auth-type"),
            ),
            no_model=("auth", "channel", "extensions", "hooks", "mcp"),
        ),
    ),
    Agent(
        name="dsh",
        title="DeepSeek Harness",
        where=_IN_THE_SHELL,
        setting="export DEEPSEEK_BASE_URL={url}",
        commands=("dsh",),
        launch=Launch(
            if_silent="It needs DEEPSEEK_API_KEY, and a base URL in its own settings may win.",
            env={"DEEPSEEK_BASE_URL": "{url}"},
        ),
    ),
    Agent(
        name="cline",
        title="Cline",
        where="Once, in the shell, with DEEPSEEK_API_KEY set",
        setting='cline auth -p openai-compatible -k "$DEEPSEEK_API_KEY" '
        "-m deepseek-v4-pro -b {url}/v1",
        commands=("cline",),
    ),
    Agent(
        name="aider",
        title="aider",
        where=_IN_THE_SHELL,
        setting="export DEEPSEEK_API_BASE={url}/v1\nexport AIDER_MODEL=deepseek/deepseek-v4-pro",
        commands=("aider", "aider-chat"),
        launch=Launch(
            if_silent=f"{_ONE_PREFIX} DEEPSEEK_API_BASE in a .env file also wins.",
            env={"DEEPSEEK_API_BASE": "{url}/v1"},
            defaults=(
                Default(
                    env={"AIDER_MODEL": "deepseek/deepseek-v4-pro"},
                    unless_line=r"model\s*:",
                    files=(".aider.conf.yml", "~/.aider.conf.yml"),
                ),
            ),
        ),
    ),
    Agent(
        name="mini",
        title="mini-swe-agent",
        where=_IN_THE_SHELL,
        setting="export DEEPSEEK_API_BASE={url}/v1\n"
        "export MSWEA_MODEL_NAME=deepseek/deepseek-v4-pro\n"
        "export MSWEA_COST_TRACKING=ignore_errors",
        commands=("mini", "mini-swe-agent"),
        launch=Launch(
            if_silent=_ONE_PREFIX,
            env={"DEEPSEEK_API_BASE": "{url}/v1"},
            defaults=(
                # Without this, it gives up on a reply whose price it does not know.
                Default(env={"MSWEA_COST_TRACKING": "ignore_errors"}),
                Default(
                    env={"MSWEA_MODEL_NAME": "deepseek/deepseek-v4-pro"},
                    unless_line=r"MSWEA_MODEL_NAME\s*=",
                    files=(
                        "$MSWEA_GLOBAL_CONFIG_DIR/.env",
                        "~/.config/mini-swe-agent/.env",
                        "~/Library/Application Support/mini-swe-agent/.env",
                    ),
                ),
            ),
        ),
    ),
    Agent(
        name="claude",
        title="Claude Code",
        where=f"{_IN_THE_SHELL} (first take any other key or address out of its settings.json)",
        setting="export ANTHROPIC_BASE_URL={url}/anthropic\n"
        'export ANTHROPIC_AUTH_TOKEN="$DEEPSEEK_API_KEY"\n'
        "export ANTHROPIC_MODEL=deepseek-v4-pro\nunset ANTHROPIC_API_KEY",
        commands=("claude", "claude-code"),
        launch=Launch(
            if_silent="A CLAUDE_CODE_USE_ variable sends it to a cloud provider instead.",
            # Without this, it prefers the address in its settings.json and sends the keys there.
            env={"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"},
            file_variables=FileVariables(
                r'"(\w+_MODEL)"\s*:\s*"(deepseek[^"]*)"',
                files=(
                    "~/.claude/settings.json",
                    "$CLAUDE_CONFIG_DIR/settings.json",
                    ".claude/settings.json",
                    ".claude/settings.local.json",
                ),
            ),
            vendors=(
                Vendor(
                    "ANTHROPIC_BASE_URL",
                    "/anthropic",
                    keys=("ANTHROPIC_AUTH_TOKEN",),
                    other_keys=("ANTHROPIC_API_KEY",),
                ),
            ),
            needs_key=True,
            # These say what its aliases mean, so a model that the user picked still wins.
            defaults=(
                Default(
                    env={
                        "ANTHROPIC_DEFAULT_OPUS_MODEL": "deepseek-v4-pro",
                        "ANTHROPIC_DEFAULT_SONNET_MODEL": "deepseek-v4-pro",
                        "ANTHROPIC_DEFAULT_HAIKU_MODEL": "deepseek-flash",
                    }
                ),
            ),
        ),
    ),
    Agent(
        name="codex",
        title="Codex",
        where="At the top of ~/.codex/config.toml",
        setting='model = "deepseek-v4-pro"\nmodel_provider = "deepseek"\n\n'
        '[model_providers.deepseek]\nname = "DeepSeek"\nbase_url = "{url}/v1"\n'
        'wire_api = "responses"\nenv_key = "DEEPSEEK_API_KEY"',
        commands=("codex",),
        launch=Launch(
            if_silent="--oss, or a model_provider given with -c, wins over the proxy.",
            args=(
                "--config=model_provider=deepseek",
                "--config=model_providers.deepseek.name=DeepSeek",
                "--config=model_providers.deepseek.base_url={url}/v1",
                "--config=model_providers.deepseek.wire_api=responses",
                "--config=model_providers.deepseek.env_key=DEEPSEEK_API_KEY",
            ),
            needs_key=True,
            # A saved model may belong to another provider, and DeepSeek would refuse it.
            defaults=(
                Default(
                    args=("--config=model=deepseek-v4-pro",),
                    unless_arg="-m|--model|-p|--profile",
                    unless_line=r"model\s*=\s*.deepseek",
                    files=("$CODEX_HOME/config.toml", "~/.codex/config.toml"),
                ),
            ),
        ),
    ),
    Agent(
        name="sdk",
        title="OpenAI SDKs, LangChain",
        where="In your program, as an argument of the client",
        setting='base_url="{url}/v1"',
        launch=ANY_PROGRAM,
    ),
)
