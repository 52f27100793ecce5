import json
import os
import re
from pathlib import Path

import pytest

from deepwarm.agents.recipes import AGENTS, FRAMEWORKS, Agent, agent_named
from deepwarm.cli.doctor.bypasses import check_route
from deepwarm.cli.doctor.checking import Doubt
from deepwarm.settings import SetupError
from tests.forks import deepwarm
from tests.sockets import through

URL, DIRECT = "http://127.0.0.1:8484", "https://api.deepseek.com"
CLAUDE, OPENCODE = "~/.claude/settings.json", "~/.config/opencode/opencode.json"
FILES = {"pi": "~/.pi/agent/models.json", "opencode": OPENCODE, "codex": "~/.codex/config.toml"}


@pytest.fixture(autouse=True)
def _an_empty_home_and_a_folder_in_a_repository(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/src").mkdir()
    monkeypatch.chdir(tmp_path / "shop/src")


def write(name, text):
    (file := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", newline="")


def nested(key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    return json.dumps(value)


def connected(name):
    """Apply what `connect` prints, and return the variables that it sets."""
    setting = agent_named(name).setting_for(URL)
    if name in FILES:
        write(FILES[name], setting)
    return dict(re.findall(r"(?m)^export (\w+)=(.*)", setting))


def answer(agent, env, is_serving=True):
    agent = agent_named(agent) if isinstance(agent, str) else agent
    try:
        return "ok " + check_route(agent, env, URL, is_serving, {"api.deepseek.com"})
    except Doubt as doubt:
        return f"warn {doubt}"
    except SetupError as error:
        return f"FAIL {error}"


@pytest.mark.parametrize("name", ["pi", "opencode", "qwen", "aider", "mini", "claude", "codex"])
def test_an_agent_passes_only_once_it_is_connected_to_a_proxy_that_serves(name):
    assert re.match(f"FAIL nothing points .*deepwarm connect {name}", answer(name, {}))
    env = connected(name)
    assert answer(name, env).startswith("ok")
    assert re.match("FAIL .*deepwarm serve", answer(name, env, is_serving=False))


@pytest.mark.parametrize("name", [agent.name for agent in (*AGENTS, *FRAMEWORKS)])
def test_no_agent_passes_without_a_setting(name):
    assert answer(name, {}).startswith(("FAIL nothing points", "warn unknown"))


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude", CLAUDE, "\ufeff" + nested("env.ANTHROPIC_BASE_URL", DIRECT)),
        ("claude", "~/.claude.json", nested("env.ANTHROPIC_BASE_URL", "http://127.0.0.1:9000")),
        ("claude", "../.claude/settings.local.json", nested("env.ANTHROPIC_BASE_URL", DIRECT)),
        ("opencode", "../opencode.json", nested("providers.deepseek.settings.baseURL", DIRECT)),
        (
            "opencode",
            "opencode.jsonc",
            "// mine\r\n" + nested("provider.deepseek.options.baseURL", DIRECT)[:-1] + ",}",
        ),
        ("aider", "../.env", f'# DEEPSEEK_API_BASE={URL}\r\nexport DEEPSEEK_API_BASE="{DIRECT}"'),
        ("qwen", ".qwen/settings.json", nested("modelProviders.openai", [{"baseUrl": DIRECT}])),
        (
            "codex",
            FILES["codex"],
            f'model_provider = "old"\nmodel_providers.old.base_url = "{DIRECT}"\n'
            f'model_providers.deepseek.base_url = "{URL}"',
        ),
    ],
)
def test_an_address_that_wins_over_the_proxys_fails_and_its_file_is_named(name, file, text):
    env = connected(name)
    write(file, text)

    assert re.match(f"FAIL .*{Path(file).name} names http.* bypasses", answer(name, env))


def test_an_old_address_that_loses_or_is_not_read_is_no_fault():
    write(CLAUDE, nested("env.ANTHROPIC_BASE_URL", "http://localhost:8484/anthropic"))
    assert answer("claude", {"ANTHROPIC_BASE_URL": DIRECT}).startswith("ok")
    env = {"ANTHROPIC_BASE_URL": DIRECT, "CLAUDE_CONFIG_DIR": "another"}
    assert answer("claude", env).startswith("FAIL the variable ANTHROPIC_BASE_URL names")


def test_opencodes_inline_settings_win_over_its_files():
    inline = {"OPENCODE_CONFIG_CONTENT": nested("provider.deepseek.options.baseURL", DIRECT)}

    assert re.match("FAIL .*CONFIG_CONTENT", answer("opencode", connected("opencode") | inline))


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude", CLAUDE, "// Claude Code refuses comments.\n{}"),
        ("claude", CLAUDE, nested("env.CLAUDE_CODE_USE_BEDROCK", 1)),
        ("codex", FILES["codex"], "oops"),
        ("pi", "~/.pi/agent/settings.json", nested("defaultProvider", "another")),
        ("opencode", OPENCODE, nested("provider.deepseek.options.baseURL", "{env:MINE}")),
        ("opencode", "../../opencode.json", nested("provider.deepseek.options.baseURL", DIRECT)),
        ("opencode", "~/.local/state/opencode/service.json", nested("pid", 7)),
        ("aider", ".aider.model.settings.yml", f"- extra_params:\n    api_base: {DIRECT}"),
    ],
)
def test_what_cannot_be_known_is_a_warning_that_names_the_file(name, file, text):
    env = connected(name)
    write(file, text)

    assert re.match(f"warn .*{Path(file).name}", answer(name, env))


def test_an_http_proxy_is_a_warning_unless_loopback_is_exempt(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://office.example")
    env = connected("aider") | {"HTTP_PROXY": "http://office.example"}
    assert re.match("warn .*NO_PROXY", answer("aider", env))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    assert answer("aider", env).startswith("ok")


def test_without_data_the_variable_of_the_setting_can_fail_but_never_pass():
    agent = Agent("new", "New", "In the shell", "export NEW_URL={url}/v1")

    assert answer(agent, {"NEW_URL": DIRECT}).startswith("FAIL the variable NEW_URL")
    assert answer(agent, {"NEW_URL": URL}).startswith("warn unknown")


@pytest.mark.parametrize(
    "value",
    [
        "secret",
        "https://me:secret@a.example/v1",
        "https://secret/x@a.example",
        "https://a.example/secret?key=secret",
    ],
)
def test_a_key_in_an_address_is_not_shown(value):
    shown = answer("claude", {"ANTHROPIC_BASE_URL": value})

    assert shown.startswith("FAIL") and "secret" not in shown


def test_the_command_gives_the_answer_as_a_line_and_a_status(monkeypatch):
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    with through() as (client, _):
        url = f"http://127.0.0.1:{client.base_url.port}"
        flags = ("--upstream", url, "--port", client.base_url.port)
        write(CLAUDE, nested("env.ANTHROPIC_BASE_URL", f"{url}/anthropic"))
        right = deepwarm("doctor", "claude", *flags)
        write(CLAUDE, nested("env.ANTHROPIC_BASE_URL", DIRECT))
        wrong, unknown = (deepwarm("doctor", name, *flags) for name in ("claude", "emacs"))

    assert (right.returncode, "ok    claude: " in right.stdout) == (0, True)
    assert (wrong.returncode, "FAIL  claude: " in wrong.stdout) == (1, True)
    assert (unknown.returncode, "no agent is called" in unknown.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "variable", "path", "verdict"),
    [
        ("claude", "ANTHROPIC_BASE_URL", "/v1", "FAIL"),
        ("claude", "ANTHROPIC_BASE_URL", "/anthropic/", "ok"),
        ("copilot", "COPILOT_PROVIDER_BASE_URL", "/anthropic", "FAIL"),
        ("copilot", "COPILOT_PROVIDER_BASE_URL", "", "ok"),
    ],
)
def test_the_path_must_be_one_that_the_agent_can_use(name, variable, path, verdict):
    assert answer(name, {variable: URL + path}).startswith(verdict)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("kilo", "~/.config/kilo/kilo.json"),
        ("continue", "~/.continue/config.yaml"),
        ("crush", "~/.config/crush/crush.json"),
    ],
)
def test_where_other_settings_could_win_the_right_address_is_only_a_warning(name, file):
    write(file, agent_named(name).setting_for(URL))
    assert re.match("warn .* names the proxy, but", answer(name, {}))
