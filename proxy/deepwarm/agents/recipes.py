"""How each known agent is pointed at the proxy: the data behind `run`, `connect` and the docs.

In each text, `{url}` stands for the proxy's address, and `{file}` for the scratch file's path.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Borrowed:
    """Another vendor's variables. What they hold is a DeepSeek key only if the URL says so."""

    url: str
    path: str
    keys: tuple[str, ...]  # the ones that are given the DeepSeek key
    rivals: tuple[str, ...] = ()  # further ones that could be sent as well


@dataclass(frozen=True)
class Default:
    """A choice that is made only if the user has not made it."""

    env: dict[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    unless_arg: str = ""  # a pattern for the argument that makes the choice
    unless_line: str = ""  # a pattern for the line that makes it, in one of `files`
    files: tuple[str, ...] = ()  # `$NAME` is a variable


@dataclass(frozen=True)
class Carried:
    """Variables in the user's files that the agent won't read in this launch, but should have."""

    pattern: str  # its groups are a name and a value
    files: tuple[str, ...]  # a later one wins


@dataclass(frozen=True)
class Launch:
    if_silent: str  # the likely reason why no request came
    env: dict[str, str] = field(default_factory=dict)
    json_env: dict[str, str] = field(default_factory=dict)  # merged into what the variable holds
    args: tuple[str, ...] = ()
    file: tuple[str, str] | None = None  # a scratch file's name and text
    borrowed: tuple[Borrowed, ...] = ()
    needs_key: bool = False  # without a DeepSeek key, it could fall back on another login
    carried: Carried | None = None
    defaults: tuple[Default, ...] = ()
    chores: tuple[str, ...] = ()  # subcommands that call no model, and take no added flags


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    where: str  # where the lasting setting goes
    setting: str
    commands: tuple[str, ...] = ()  # the programs and packages that `run` knows it by
    launch: Launch | None = None  # None: only its own files can point it at the proxy

    def setting_for(self, url: str) -> str:
        return self.setting.replace("{url}", url)


_OPENAI = Borrowed("OPENAI_BASE_URL", "/v1", ("OPENAI_API_KEY",))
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
    borrowed=(
        _OPENAI,
        Borrowed("ANTHROPIC_BASE_URL", "/anthropic", ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")),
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
            chores=("auth", "config", "install", "list", "mcp", "remove", "uninstall", "update"),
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
            borrowed=(_OPENAI,),
            needs_key=True,
            defaults=(
                Default(env={"OPENAI_MODEL": "deepseek-v4-pro"}),
                Default(args=("--auth-type=openai",), unless_arg="--auth-type"),
            ),
            chores=("auth", "channel", "extensions", "hooks", "mcp"),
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
                # It gives up on a reply that it fails to price.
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
            carried=Carried(
                r'"(\w+_MODEL)"\s*:\s*"(deepseek[^"]*)"',
                files=(
                    "~/.claude/settings.json",
                    "$CLAUDE_CONFIG_DIR/settings.json",
                    ".claude/settings.json",
                    ".claude/settings.local.json",
                ),
            ),
            borrowed=(
                Borrowed(
                    "ANTHROPIC_BASE_URL",
                    "/anthropic",
                    keys=("ANTHROPIC_AUTH_TOKEN",),
                    rivals=("ANTHROPIC_API_KEY",),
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
            # A saved model of another provider's was not chosen for this one, which refuses it.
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
