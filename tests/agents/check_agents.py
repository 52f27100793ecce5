"""Real agents, the installed proxy and the simulator. Only `scripts/agents` runs this."""

import json
import os
import secrets
import shlex
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import takewhile

import httpx
import pytest
from drivers import DRIVERS, QUIET, TASK

from proxy import hosting
from proxy.agents import AGENTS
from proxy.guard.batches import STOP_OPENING
from proxy.ledger.text import money
from proxy.prompt import Call, Message
from proxy.simulator.app import simulator_app
from proxy.simulator.deepseek import Simulator

KEY = "sk-dummy"
SECRET = "marmalade-7"
ANSWER = f"The note says {SECRET}."
PATIENCE = 90
WITH_TOOLS = [name for name, driver in DRIVERS.items() if driver.tool]
INSISTENT = [name for name in WITH_TOOLS if DRIVERS[name].closing]
LAUNCHED = [agent.name for agent in AGENTS if agent.launch and agent.name in DRIVERS]


class Bench:
    """One agent with a scratch home and project, and a model that reads a file for it."""

    def __init__(self, name, folder):
        self.name, self.driver = name, DRIVERS[name]
        self.home, self.project = folder / "home", folder / "project"
        self.write("~/.keep", "")
        self.write("note.txt", SECRET + "\n")
        self.wanted = "note.txt"
        self.simulator = Simulator(self._script)
        self.models, self.keys = set(), set()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"DEEPSEEK_API_KEY": KEY, **QUIET, **self.driver.env}
        self.task = f"{self.driver.command} {shlex.quote(TASK)}"

    def write(self, name, text):
        file = self.home / name[2:] if name.startswith("~/") else self.project / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def _script(self, prompt):
        self.models.add(prompt.model)
        if any(SECRET in message.text for message in prompt.messages):
            calls = (self._call(*self.driver.closing),) if self.driver.closing else ()
            return Message("assistant", ANSWER, reasoning="I have read it.", calls=calls)
        if all(tool.name != self.driver.tool for tool in prompt.tools):
            return Message("assistant", "A side answer.", reasoning="No tool is needed.")
        read = self._call(self.driver.tool, self.driver.arguments)
        return Message("assistant", reasoning="I should read it.", calls=(read,))

    def _call(self, tool, arguments):
        text = json.dumps(arguments).replace("{path}", str(self.project / self.wanted))
        return Call(f"call_{secrets.token_hex(6)}", tool, text)

    @contextmanager
    def simulating(self):
        app = simulator_app(self.simulator)

        async def noting_keys(scope, receive, send):
            for name, value in scope.get("headers", ()):
                if name in (b"authorization", b"x-api-key"):
                    self.keys.add(value.decode().removeprefix("Bearer "))
            await app(scope, receive, send)

        with hosting.in_background(noting_keys) as self.upstream:
            yield self

    def shell(self, script):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        place = {"cwd": self.project, "env": self.env, "start_new_session": True}
        with subprocess.Popen(script, shell=True, text=True, **pipes, **place) as process:
            try:
                out, err = process.communicate(timeout=PATIENCE)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        print(out, err, sep="\n--- stderr\n")
        return subprocess.CompletedProcess(script, process.returncode, out, err)

    def through_run(self):
        return self.shell(f"deepwarm run --upstream {self.upstream} -- {self.task}")

    def through_serve(self):
        """The agent's outcome with the setting that `connect` prints, and the proxy's /stats."""
        command = ["deepwarm", "serve", "--port", "0", "--upstream", self.upstream]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                banner = "".join(takewhile(str.strip, proxy.stdout))
                url = httpx.URL(banner.split("Base URL")[1].split()[0])
                done = self.shell(f"{self._connect(url.port)}\n{self.task}")
                return done, httpx.get(url.join("/stats")).json()
            finally:
                proxy.terminate()
                print(proxy.stdout.read())

    def _connect(self, port):
        """Apply the setting, and give what of it has to run in the agent's shell."""
        setting = self.shell(f"deepwarm connect {self.name} --port {port}").stdout.split("\n", 1)[1]
        if self.driver.setting_file:
            self.write(self.driver.setting_file, setting)
            return ""
        return setting


@pytest.fixture(autouse=True)
def _no_network():
    reachable = {name for _, name in socket.if_nameindex()}
    assert reachable == {"lo"}, "agents call home: run this through scripts/agents"


@pytest.fixture(params=DRIVERS)
def bench(request, tmp_path):
    with Bench(request.param, tmp_path).simulating() as bench:
        yield bench


def only(names):
    return pytest.mark.parametrize("bench", list(names), indirect=True)


def test_a_conversation_finishes_and_stats_equal_the_bill(bench):
    done, stats = bench.through_serve()

    assert done.returncode == 0
    assert ANSWER in done.stdout
    bill = bench.simulator.bill
    assert not bill.refused
    assert bill.hit_tokens or not bench.driver.tool
    for name in ("requests", "hit_tokens", "miss_tokens", "output_tokens", "cost"):
        assert stats["totals"][name] == pytest.approx(getattr(bill, name), abs=1e-9), name
    assert stats["rewrites"]["errors"] == stats["rewrites"]["fallbacks"] == 0


@only(name for name in WITH_TOOLS if name not in INSISTENT)
def test_the_guards_stop_is_shown_as_an_answer(bench):
    bench.wanted = "missing.txt"

    done, stats = bench.through_serve()

    assert done.returncode == 0
    assert STOP_OPENING in done.stdout
    assert stats["guard"] == {"warned": 1, "stopped": 1}


@only(INSISTENT)
def test_an_agent_that_carries_on_after_the_stop_is_refused_and_ends(bench):
    bench.wanted = "missing.txt"

    done, stats = bench.through_serve()

    assert done.returncode == 1
    assert STOP_OPENING in done.stdout + done.stderr
    assert bench.simulator.bill.requests == 4
    assert 1 < stats["guard"]["stopped"] <= 1 + bench.driver.refusals


@only(LAUNCHED)
def test_run_needs_only_the_key_and_prints_a_receipt(bench):
    done = bench.through_run()

    assert done.returncode == 0
    assert ANSWER in done.stdout
    assert money(bench.simulator.bill.cost, "USD") in done.stderr.split("receipt")[1]
    assert all(model.startswith("deepseek") for model in bench.models)
    assert bench.keys == {KEY}


@only(WITH_TOOLS)
def test_a_spent_budget_is_shown_and_soon_accepted(bench):
    bench.env["DEEPWARM_BUDGET__DAY"] = "0.0000001"

    done, stats = bench.through_serve()

    assert "budget.day" in done.stdout + done.stderr
    assert 1 <= stats["budget"]["stopped"] <= bench.driver.refusals


@only(["claude"])
def test_claude_codes_stored_logins_stay_at_home(bench):
    login = {"accessToken": "oauth-dummy", "expiresAt": 2**42, "scopes": ["user:inference"]}
    bench.write("~/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    bench.write("~/.claude.json", json.dumps({"primaryApiKey": "console-dummy"}))
    settings = {"apiKeyHelper": "echo helper-dummy", "env": {"ANTHROPIC_API_KEY": "saved-dummy"}}
    bench.write("~/.claude/settings.json", json.dumps(settings))
    bench.env["CLAUDE_CODE_OAUTH_TOKEN"] = "token-dummy"

    bench.through_run()

    assert bench.keys == {KEY}
