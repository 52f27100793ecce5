import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from deepwarm.agents.launch import recognise
from deepwarm.cli.proxies.for_an_agent import RunOptions, proxy_for
from deepwarm.cli.run import print_receipt, receipt_text, run_agent
from deepwarm.features import FEATURES
from deepwarm.ledger.breaks import Break
from deepwarm.ledger.entries import CacheEffect, Entry, Outcome
from deepwarm.ledger.ledger import MAX_ENTRIES, CurrentRun
from deepwarm.pipeline.core import Core
from deepwarm.settings import Settings
from tests.forks import deepwarm
from tests.sockets import HELLO, PATIENCE, upstream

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
    _, before, model, during, _, after, receipt = done.stderr.split("\n", 6)
    assert "chooses the model: deepseek-flash 0." in model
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

    assert ("(80 hit" in done.stderr, list(tmp_path.rglob("state.db*"))) == (True, [])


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
        return Entry(
            0, "deepseek-flash", "chat", outcome=Outcome(200), cache=CacheEffect(broke=broke)
        )

    run, core = CurrentRun(), Core(Settings(), FEATURES)
    for entry in [broken("the start", 2.0), *[broken("the end", 0.01)] * MAX_ENTRIES]:
        core.ledger.record(entry)
        run.add(entry)

    text = receipt_text(core, run, recognise(["pi"]), 0)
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
    # Python misses a signal that comes just before a sleep until that sleep ends.
    naps = "[time.sleep(0.1) for _ in range(200)]"
    code = f"import time\ntry: print(flush=True); {naps}\nexcept KeyboardInterrupt: ask()"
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


def test_one_proxy_serves_several_runs_of_the_agent_and_gives_one_receipt(capfd, tmp_path):
    mark = repr(str(tmp_path / "has-run"))
    agent = fake(f"ask(); sys.exit(4) if os.path.exists({mark}) else os.mkdir({mark})")
    with upstream() as (url, visits):
        options = RunOptions(Settings(upstream={"url": url}), state=None)
        with proxy_for(agent, options) as proxy:
            statuses = [run_agent(proxy), run_agent(proxy)]
    print_receipt(proxy, statuses[-1])

    said = capfd.readouterr().err
    assert (statuses, len(visits)) == ([0, 4], 2)
    assert said.count("chooses the model") == 1 and "(160 hit" in said


@posix
def test_ctrl_c_during_the_wait_for_off_peak_ends_cleanly_and_starts_nothing():
    at_peak = "import time; time.time = lambda: 1796695200.0; from deepwarm.cli import main; main()"
    words = ["run", "--upstream", URL, "--off-peak", "--no-state", "--", *fake("print('started')")]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", at_peak, *words], text=True, **pipes) as process:
        try:
            assert any("waiting until" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)

            assert process.wait(PATIENCE) == 130
            assert (process.stdout.read(), process.stderr.read()) == (
                "",
                "deepwarm: interrupted.\n",
            )
        finally:
            process.kill()
