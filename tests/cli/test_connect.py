import json
import tomllib
from pathlib import Path

import pytest

from deepwarm.agents.recipes import AGENTS
from deepwarm.cli.connect import connect
from deepwarm.settings import SetupError
from tests.sockets import deepwarm

URL = "http://127.0.0.1:8484"
MANUAL = Path(__file__).parents[2] / "docs" / "agents.md"


def test_without_a_name_every_agent_is_shown_with_the_given_port():
    done = deepwarm("connect", "--port", 9000)

    assert done.stdout.count("http://127.0.0.1:9000") == len(AGENTS)
    assert all(f"# {agent.title}." in done.stdout for agent in AGENTS)


@pytest.mark.parametrize("name", ["claude", "claude-code", "Claude Code"])
def test_one_agent_is_found_by_name_package_or_title(name, capsys):
    connect(name, URL)

    shown = capsys.readouterr().out
    assert f"export ANTHROPIC_BASE_URL={URL}/anthropic\n" in shown
    assert shown.count(URL) == 1


@pytest.mark.parametrize(
    ("name", "parse"), [("pi", json.loads), ("opencode", json.loads), ("codex", tomllib.loads)]
)
def test_a_setting_is_valid_in_the_file_that_it_is_for(name, parse, capsys):
    connect(name, URL)

    assert URL in str(parse(capsys.readouterr().out.split("\n", 1)[1]))


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(SetupError, match=r"no agent is called 'emacs'; the names are pi, .*codex"):
        connect("emacs", URL)


def test_the_manual_has_exactly_the_settings_that_connect_prints():
    sections = "".join(
        f"### {agent.title}\n\n{agent.where}:\n\n```\n{agent.setting_for(URL)}\n```\n\n"
        for agent in AGENTS
    )

    manual = MANUAL.read_text(encoding="utf-8")
    assert manual[manual.index("### ") : manual.index("## What was run")] == sections
