"""`--provider` with `run`, `doctor` and `replay`."""

import json
import os
import sys

import pytest

from deepwarm.agents.keys import keys_given, with_keys
from deepwarm.agents.launch import recognise
from deepwarm.cli.options.config import load
from deepwarm.cli.proxies.for_an_agent import RunOptions, proxy_for
from deepwarm.providers.provider import Provider
from deepwarm.settings import Settings, SetupError
from tests.forks import deepwarm
from tests.providers.hosts import HOSTS, Chat, Mock
from tests.sockets import served, upstream

ASK = """
import json, os, sys, urllib.request as http
body = {"model": "deepseek/deepseek-v4-pro", "messages": [{"role": "user", "content": "Hi."}]}
headers = {"Authorization": "Bearer " + (sys.argv[1] or os.environ["DEEPSEEK_API_KEY"])}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
http.urlopen(http.Request(url, json.dumps(body).encode(), headers)).read()
"""


@pytest.fixture(autouse=True)
def _two_hosts_keys(_a_clean_environment, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-deepseek")
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-router")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


@pytest.fixture
def started(monkeypatch):
    """Give what an agent would be started with. It needn't be installed."""
    monkeypatch.setattr("deepwarm.cli.proxies.for_an_agent.program_named", str)
    monkeypatch.setattr("deepwarm.cli.proxies.for_an_agent.tune", lambda: None)

    def start(name, *words, **options):
        with upstream(Mock(HOSTS[name])) as (url, _):
            settings = Settings(upstream={"provider": name, "url": url})
            with (
                proxy_for([*words], RunOptions(settings, None, **options)) as proxy,
                proxy.launch(proxy.command.arguments) as found,
            ):
                return found

    return start


@pytest.mark.parametrize(("stored", "arrives"), [("", ["Bearer sk-router"]), ("sk-deepseek", [])])
def test_a_run_sends_the_hosts_key_and_no_other(stored, arrives):
    with upstream(Mock(HOSTS["openrouter"])) as (url, visits):
        flags = "--provider", "openrouter", "--upstream", url, "--no-state"
        done = deepwarm("run", *flags, "--", sys.executable, "-c", ASK, stored)
    assert [visit.headers["authorization"] for visit in visits] == arrives
    assert ("$0.0125" in done.stderr) == bool(arrives)


@pytest.mark.parametrize("agent", ["claude", "pi", "codex", "python"])
def test_deepseeks_key_is_given_to_no_agent_on_another_host(agent):
    recipe = recognise([agent]).recipe
    user = {"DEEPSEEK_API_KEY": "sk-deepseek", "OPENAI_BASE_URL": "http://127.0.0.1:8484/v1"}
    on_an_engine = with_keys(agent, recipe, user, Settings(upstream={"provider": "vllm"}))
    assert "sk-deepseek" not in on_an_engine.values()
    with pytest.raises(SetupError, match="set DASHSCOPE_API_KEY"):
        with_keys(agent, recipe, user, Settings(upstream={"provider": "bailian"}))


@pytest.mark.parametrize(
    ("saved", "given", "model"),
    [
        ("", None, "deepseek/deepseek-v4.1-flash"),
        ("claude-opus-5", None, "deepseek/deepseek-v4.1-flash"),
        ("deepseek-v4-pro", None, "deepseek/deepseek-v4-pro-0813"),
        ("deepseek/deepseek-v4-flash", None, "deepseek/deepseek-v4-flash"),
        ("", "deepseek/deepseek-v4-pro", "deepseek/deepseek-v4-pro"),
    ],
)
def test_an_agent_gets_the_hosts_model_ids(started, monkeypatch, saved, given, model):
    monkeypatch.setenv("ANTHROPIC_MODEL", saved)
    env = started("openrouter", "claude", model=given).env
    assert (env["ANTHROPIC_MODEL"], env["ANTHROPIC_AUTH_TOKEN"]) == (model, "sk-router")
    assert env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == "deepseek/deepseek-v4.1-flash"


def test_an_engine_is_asked_which_model_it_serves(started):
    served = HOSTS["vllm"].model
    assert started("vllm", "claude").env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == served
    assert started("vllm", "aider").added == [f"--model=deepseek/{served}"]
    config = json.loads(started("vllm", "opencode").env["OPENCODE_CONFIG_CONTENT"])
    assert list(config["provider"]["deepseek"]["models"]) == [served]


def test_an_engine_is_asked_for_its_model_with_a_key_from_a_crlf_file(started, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sk-engine\r")
    assert started("vllm", "aider").model == HOSTS["vllm"].model


def test_what_a_host_cannot_do_is_said_before_the_agent_starts(started):
    with pytest.raises(SetupError, match="Claude Code needs the Messages dialect"):
        started("opencode", "claude")
    with pytest.raises(SetupError, match="OpenRouter has no off-peak hours"):
        started("openrouter", "pi", off_peak=True)


def test_the_doctor_asks_another_host_only_for_its_models():
    with upstream(Mock(HOSTS["openrouter"])) as (url, visits):
        done = deepwarm("doctor", "--provider", "openrouter", "--upstream", url, "--port", "0")
    assert (done.returncode, "OpenRouter reports the cost" in done.stdout) == (0, True)
    assert [(v.line.split()[1], "authorization" in v.headers) for v in visits] == [
        ("/api/v1/models", False)
    ]


def test_a_recording_from_another_host_replays_without_deepseeks_prices(tmp_path):
    file = str(tmp_path / "day.jsonl")
    with (
        upstream(Mock(HOSTS["vllm"])) as (url, _),
        served(url, "--provider", "vllm", "--record", file) as (process, client),
    ):
        chat = Chat(client, "qwen3")
        chat.step(), chat.step()
        chat.system = chat.system.replace("03-01", "03-02")
        chat.step()
        process.terminate()
        process.wait()
    done = deepwarm("replay", "--provider", "vllm", file)
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines() if line.strip()}
    assert (rows["Refused"], rows["Cost"]) == (["0", "0"], ["unknown", "unknown"])
    assert "(fact-changed)" in done.stdout and "Through deepwarm: no breaks" in done.stdout


def test_an_engine_without_a_key_gets_none_that_the_agent_has_stored():
    with upstream(Mock(HOSTS["vllm"])) as (url, visits):
        flags = "--provider", "vllm", "--upstream", url, "--no-state"
        deepwarm("run", *flags, "--", sys.executable, "-c", ASK, "sk-deepseek")
    assert [visit.headers.get("authorization") for visit in visits] == [None]


def test_deepseeks_variable_never_has_another_hosts_key():
    settings, user = Settings(upstream={"provider": "openrouter"}), {"OPENROUTER_API_KEY": "sk-or"}
    recipe = recognise(["pi"]).recipe
    env = with_keys("pi", recipe, user, settings)
    assert env["DEEPSEEK_API_KEY"] != "sk-or"
    assert (
        keys_given(recipe, env, Provider.of(settings))[env["DEEPSEEK_API_KEY"].encode()] == b"sk-or"
    )


def test_another_provider_does_not_inherit_the_address_in_the_settings(tmp_path):
    file = tmp_path / "deepwarm.toml"
    file.write_text('[upstream]\nprovider = "vllm"\nurl = "http://127.0.0.1:9"\n')
    assert load(file, upstream={"provider": "vllm"}).upstream.url == "http://127.0.0.1:9"
    assert load(file, upstream={"provider": "deepseek"}).upstream.url is None
