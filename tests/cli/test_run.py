import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from deepwarm.agents.launch import pointed_at, recognise, with_keys
from deepwarm.cli.receipt import Receipt
from deepwarm.core import Core
from deepwarm.effects import Booked
from deepwarm.features import FEATURES
from deepwarm.ledger.breaks import Break
from deepwarm.ledger.entries import CacheEffect, Entry, Outcome
from deepwarm.ledger.ledger import MAX_ENTRIES
from deepwarm.server.driver import Served
from deepwarm.settings import Settings, SetupError
from tests.sockets import HELLO, PATIENCE, deepwarm, upstream

URL = "http://127.0.0.1:9"
KEY = {"DEEPSEEK_API_KEY": "sk-deepseek"}
PRELUDE = f"""
import os, signal, sys, urllib.request as http
def ask():
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    http.urlopen(http.Request(url, {json.dumps(HELLO).encode()}, headers)).read()
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and shebangs")


@pytest.fixture(autouse=True)
def _only_a_deepseek_key(_a_clean_environment, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY["DEEPSEEK_API_KEY"])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


@pytest.fixture
def launch(tmp_path):
    def launch(command, **user):
        agent = recognise(command.split())
        return pointed_at(URL, agent, with_keys(agent, user, Settings()), tmp_path)

    return launch


def fake(code):
    return [sys.executable, "-c", PRELUDE + code]


def run(*command, url=URL, flags=(), **options):
    return deepwarm("run", "--upstream", url, *flags, "--", *command, **options)


@contextmanager
def started(code, url=URL):
    """Yields `deepwarm run` in a process group of its own, once the agent has printed a line."""
    command = [sys.executable, "-m", "deepwarm", "run", "--upstream", url, "--", *fake(code)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_the_agent_keeps_the_terminal_and_its_status_and_a_receipt_follows():
    agent = fake("ask(); print(input()); print('working', file=sys.stderr); sys.exit(3)")
    with upstream() as (url, visits):
        done = run(*agent, url=url, input="typed\n")

    assert (done.returncode, done.stdout) == (3, "typed\n")
    assert visits[0].headers["authorization"] == "Bearer sk-deepseek"
    _, before, during, _, after, receipt = done.stderr.split("\n", 5)
    assert before.startswith("deepwarm: the dashboard is at http://127.0.0.1:")
    assert (during, after) == ("working", "deepwarm: receipt for this run")
    assert all(row in receipt for row in ("Cost", "80% (80 hit", "Saved by the proxy"))


def test_it_remembers_by_default_and_says_where_once(tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    (folder := tmp_path / "shop" / "src").mkdir()
    with upstream() as (url, _):
        first, second = (run(*fake("ask()"), url=url, cwd=folder) for _ in range(2))

    file = tmp_path / "state" / "deepwarm" / "state.db"
    assert (str(file) in first.stderr, str(file) in second.stderr) == (True, False)
    assert file.stat().st_mode & 0o777 == 0o600
    (row,) = json.loads(deepwarm("report", "--by", "project", "--format", "json").stdout)
    assert (row["project"], row["requests"]) == (str(tmp_path / "shop"), 2)


@pytest.mark.parametrize("how", ["flag", "setting"])
def test_remembering_can_be_turned_off(how, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPWARM_STATE__REMEMBER", str(how != "setting"))
    with upstream() as (url, _):
        done = run(*fake("ask()"), url=url, flags=["--no-state"] if how == "flag" else [])

    assert ("(80 hit" in done.stderr, (tmp_path / "state").exists()) == (True, False)


def test_with_a_state_file_that_cannot_be_used_it_says_so_and_works_from_memory(tmp_path):
    (file := tmp_path / "notes.txt").write_text("My notes. " * 50)
    with upstream() as (url, _):
        done = run(*fake("ask()"), url=url, flags=("--state", file))

    assert (done.returncode, file.read_text()) == (0, "My notes. " * 50)
    assert "works from memory" in done.stderr and "(80 hit" in done.stderr


def test_with_a_state_file_the_receipt_leaves_out_earlier_runs(tmp_path):
    flags = ("--state", tmp_path / "state.db")
    with upstream() as (url, _):
        run(*fake("ask(); ask()"), url=url, flags=flags)
        done = run(*fake("ask()"), url=url, flags=flags)

    assert "(80 hit, 20 miss" in done.stderr


def test_the_receipt_of_a_long_run_counts_it_all_and_keeps_an_early_dear_break():
    def broken(place, cost):
        blank = dict.fromkeys(Break.__struct_fields__, "")
        broke = Break(**blank | {"place": place, "cost": cost, "rebilled_tokens": 1})
        entry = Entry(
            0, "deepseek-flash", "chat", outcome=Outcome(200), cache=CacheEffect(broke=broke)
        )
        return Served(None, 200, Booked(None, None, entry))

    receipt = Receipt(Core(Settings(), FEATURES))
    for exchange in [broken("the start", 2.0), *[broken("the end", 0.01)] * MAX_ENTRIES]:
        receipt.add(exchange)

    text = receipt.text(recognise(["pi"]), 0)
    assert "5,001" in text
    assert "at the start" in text and "at the end" not in text


@posix
def test_when_no_request_came_the_reason_is_the_agents_own_and_no_file_is_left(tmp_path):
    pi = tmp_path / "pi"
    pi.write_text('#!/bin/sh\necho "$2"; cat "$2"\n')
    pi.chmod(0o755)

    done = run(pi)

    scratch, text = done.stdout.splitlines()
    assert "http://127.0.0.1:" in text and not Path(scratch).parent.exists()
    assert "no request to a model came from Pi. Only its deepseek provider" in done.stderr


@posix
def test_ctrl_c_reaches_the_agent_and_the_proxy_serves_on():
    code = "import time\ntry: print(flush=True); time.sleep(20)\nexcept KeyboardInterrupt: ask()"
    with upstream() as (url, visits), started(code, url) as process:
        os.killpg(process.pid, signal.SIGINT)

        assert process.wait(PATIENCE) == 0
    assert len(visits) == 1


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_is_passed_on_and_shows_in_the_status(name):
    with started("print(flush=True); input()") as process:
        process.send_signal(number := getattr(signal, name))

        assert process.wait(PATIENCE) == 128 + number
        assert "no request" in process.stderr.read()


@pytest.mark.parametrize("program", ["no-such-agent", "./no-such-agent"])
def test_a_missing_program_is_one_line_and_127(program):
    done = run(program)

    assert done.returncode == 127
    assert done.stderr == f"deepwarm: can't run {program}: no such program\n"


@posix
def test_a_file_that_is_no_program_is_126(tmp_path):
    (file := tmp_path / "notes").write_text("")

    done = run(file)

    assert done.returncode == 126
    assert done.stderr.endswith("Permission denied\n")


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("/opt/bin/claude -p hello", "Claude Code"),
        (r"C:\npm\Codex.CMD", "Codex"),
        ("opencode.exe", "opencode"),
        ("npx -y @qwen-code/qwen-code@latest", "Qwen Code"),
        ("pnpm dlx opencode-ai", "opencode"),
        ("uvx --python 3.12 --from aider-chat aider", "aider"),
        ("uvx mini-swe-agent==2.4", "mini-swe-agent"),
        ("python claude", "python"),
    ],
)
def test_an_agent_is_recognised_however_it_is_started(command, title):
    assert recognise(command.split()).title == title


def test_flags_go_to_the_agent_and_not_to_its_runner(launch, tmp_path):
    words, _ = launch("npx -y pi -p hello")

    assert words == ["npx", "-y", "pi", "--extension", str(tmp_path / "deepwarm.js"), "-p", "hello"]


def test_a_subcommand_that_calls_no_model_is_left_as_typed(launch):
    assert launch("pi install thing")[0] == ["pi", "install", "thing"]


def test_an_agent_that_only_its_files_can_point_is_sent_to_connect():
    with pytest.raises(SetupError, match="deepwarm connect cline"):
        recognise(["cline"])


@pytest.mark.parametrize(
    ("command", "user"),
    [
        ("claude", {}),
        ("claude", {"ANTHROPIC_API_KEY": "other"}),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "other", "ANTHROPIC_BASE_URL": "https://a.example"}),
        ("qwen", {"OPENAI_API_KEY": "other"}),
        ("codex", {"OPENAI_API_KEY": "other"}),
        ("script", {"OPENAI_API_KEY": "other"}),
    ],
)
def test_a_launch_that_could_send_another_vendors_login_is_refused(launch, command, user):
    with pytest.raises(SetupError, match="set DEEPSEEK_API_KEY"):
        launch(command, **user)


@pytest.mark.parametrize(
    ("command", "name"),
    [("claude", "ANTHROPIC_API_KEY"), ("qwen", "OPENAI_API_KEY"), ("script", "ANTHROPIC_API_KEY")],
)
def test_the_deepseek_key_takes_the_place_of_another_vendors(launch, command, name):
    _, env = launch(command, **KEY, **{name: "other"})

    assert "other" not in env.values()
    assert "sk-deepseek" in (env.get("ANTHROPIC_AUTH_TOKEN"), env.get("OPENAI_API_KEY"))


def test_a_key_that_was_already_meant_for_deepseek_is_kept(launch):
    base = "https://api.deepseek.com/anthropic"

    _, env = launch("claude", **KEY, ANTHROPIC_BASE_URL=base, ANTHROPIC_AUTH_TOKEN="chosen")

    assert env["ANTHROPIC_AUTH_TOKEN"] == "chosen"
    assert env["ANTHROPIC_BASE_URL"] == f"{URL}/anthropic"


def test_an_unknown_program_with_no_key_cannot_fall_back_on_a_stored_one(launch):
    _, env = launch("script")

    assert env["OPENAI_API_KEY"] == env["ANTHROPIC_AUTH_TOKEN"] == "DEEPSEEK_API_KEY-is-not-set"


def test_a_model_in_a_variable_is_kept(launch):
    assert launch("qwen", **KEY)[1]["OPENAI_MODEL"] == "deepseek-v4-pro"
    assert launch("qwen", **KEY, OPENAI_MODEL="chosen")[1]["OPENAI_MODEL"] == "chosen"


@pytest.mark.parametrize(
    ("command", "saved", "defaulted"),
    [
        ("codex", "", True),
        ("codex", 'model = "another-vendors"', True),
        ("codex", 'model = "deepseek-flash"', False),
        ("codex --model=deepseek-flash", "", False),
    ],
)
def test_codex_gets_a_model_unless_one_was_chosen(launch, tmp_path, command, saved, defaulted):
    (tmp_path / "config.toml").write_text(saved)

    words, _ = launch(command, **KEY, CODEX_HOME=str(tmp_path))

    assert ("--config=model=deepseek-v4-pro" in words) == defaulted


def test_claude_codes_saved_deepseek_model_is_kept_but_not_its_saved_key(launch, tmp_path):
    saved = {"ANTHROPIC_DEFAULT_OPUS_MODEL": "deepseek-flash", "ANTHROPIC_AUTH_TOKEN": "other"}
    (tmp_path / "settings.json").write_text(json.dumps({"env": saved}))

    _, env = launch("claude", **KEY, CLAUDE_CONFIG_DIR=str(tmp_path))

    assert env["ANTHROPIC_DEFAULT_OPUS_MODEL"] == "deepseek-flash"
    assert env["ANTHROPIC_AUTH_TOKEN"] == "sk-deepseek"


def test_opencodes_inline_settings_are_merged(launch):
    theirs = {"theme": "dark", "provider": {"deepseek": {"options": {"apiKey": "chosen"}}}}

    _, env = launch("opencode", OPENCODE_CONFIG_CONTENT=json.dumps(theirs))

    theirs["provider"]["deepseek"]["options"]["baseURL"] = f"{URL}/v1"
    assert json.loads(env["OPENCODE_CONFIG_CONTENT"]) == theirs


def test_inline_settings_that_cannot_be_merged_are_not_dropped(launch):
    with pytest.raises(SetupError, match="OPENCODE_CONFIG_CONTENT must be"):
        launch("opencode", OPENCODE_CONFIG_CONTENT="{oops")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("", "127.0.0.1,localhost"), ("a.example", "a.example,127.0.0.1,localhost"), ("*", "*")],
)
def test_loopback_is_exempt_from_the_users_http_proxy(launch, theirs, ours):
    _, env = launch("script", no_proxy=theirs)

    assert env["NO_PROXY"] == env["no_proxy"] == ours
