import json
import re
import tomllib

import pytest

from deepwarm.agents.recipes import AGENTS, Agent
from deepwarm.cli.connect import connect
from deepwarm.settings import SetupError
from tests.forks import deepwarm

URL = "http://127.0.0.1:8484"


def test_without_a_name_every_agent_is_shown_with_the_given_port():
    done = deepwarm("connect", "--port", 9000)

    assert done.stdout.count("http://127.0.0.1:9000") == len(AGENTS)
    assert all(f"# {agent.title}." in done.stdout for agent in AGENTS)


@pytest.mark.parametrize("name", ["claude", "claude-code", "Claude Code"])
def test_one_agent_is_found_by_name_package_or_title(name, capsys):
    connect(name, URL, "posix")

    shown = capsys.readouterr().out
    assert f"export ANTHROPIC_BASE_URL={URL}/anthropic\n" in shown
    assert shown.count(URL) == 1


@pytest.mark.parametrize(
    ("name", "parse"), [("pi", json.loads), ("opencode", json.loads), ("codex", tomllib.loads)]
)
def test_a_setting_is_valid_in_the_file_that_it_is_for(name, parse, capsys):
    connect(name, URL)

    assert URL in str(parse(re.sub(r"(?m)^#.*", "", capsys.readouterr().out)))


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(SetupError, match=r"no agent is called 'emacs'; the names are pi, .*codex"):
        connect("emacs", URL)


def test_the_codex_setting_leaves_the_settings_below_it_as_they_were(capsys):
    connect("codex", URL)

    below = 'sandbox_mode = "read-only"\n[model_providers.other]\nname = "Other"'
    pasted = tomllib.loads(capsys.readouterr().out + below)
    assert pasted["sandbox_mode"] == "read-only"
    assert list(pasted["model_providers"]) == ["deepseek", "other"]


@pytest.mark.parametrize("name", [agent.name for agent in AGENTS])
def test_every_setting_says_what_flash_saves(name, capsys):
    connect(name, URL)

    assert re.search(r"# .*lead with deepseek-flash.* \d\d% less", "".join(capsys.readouterr()))


@pytest.mark.parametrize("name", ["pi", "opencode", "nanobot"])
def test_all_after_the_first_line_of_a_json_setting_is_json(name, capsys):
    connect(name, URL)

    assert URL in str(json.loads(capsys.readouterr().out.partition("\n")[2]))


def test_powershell_is_the_syntax_on_windows_or_on_request(capsys, monkeypatch):
    connect(None, URL, "powershell")
    asked = capsys.readouterr().out
    monkeypatch.setattr("sys.platform", "win32")
    connect(None, URL)

    assert capsys.readouterr().out == asked
    assert not re.search(r'(?m)^export |^unset |"\$', asked)
    assert {
        f"$env:ANTHROPIC_BASE_URL = '{URL}/anthropic'",
        "$env:ANTHROPIC_AUTH_TOKEN = $env:DEEPSEEK_API_KEY",
        "$env:ANTHROPIC_API_KEY = $null",
        "if (-not $env:ENABLE_TOOL_SEARCH) { $env:ENABLE_TOOL_SEARCH = 'false' }",
    } <= set(asked.splitlines())


@pytest.mark.parametrize(("name", "reason"), [("pi", "only for"), ("codex", "which failed")])
def test_a_catalogue_needs_codex(name, reason, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(SetupError, match=reason):
        connect(name, URL, write_catalog=True)


@pytest.mark.parametrize(("name", "words"), [("langchain", "api_base="), ("agno", "base_url=")])
def test_a_framework_has_a_setting_of_its_own(name, words):
    assert words in deepwarm("connect", name).stdout


def test_only_shell_settings_are_turned_into_powershell(capsys, monkeypatch):
    in_a_file = Agent("other", "Other", "In its file", '{"key": "$DEEPSEEK_API_KEY"}')
    monkeypatch.setattr("deepwarm.agents.recipes.FRAMEWORKS", (in_a_file,))

    connect("other", URL, "powershell")

    assert in_a_file.setting in capsys.readouterr().out
