"""What `run` and `doctor` make of a real agent's own settings. Only `scripts/agents` runs this."""

import json

import httpx
import pytest
from bench import ANSWER, KEY, only
from check_agents import LAUNCHED
from terminal import terminal

from deepwarm.agents.recipes import agent_named

PRO, FLASH = "deepseek-v4-pro", "deepseek-flash"


@only(["claude", "codex", "qwen", "aider", "mini"])
def test_the_default_model_is_flash(bench):
    done = bench.through_run()

    assert ANSWER in done.stdout and bench.models == {FLASH}


@only(["claude"])
@pytest.mark.parametrize(
    ("alias", "model"), [("default", FLASH), ("sonnet", FLASH), ("opusplan", FLASH), ("opus", PRO)]
)
def test_claude_codes_aliases_cost_no_more_than_they_do_directly(bench, alias, model):
    bench.task += f" --model {alias}"

    done = bench.through_run()

    assert f"the model is {model}:" in done.stderr and bench.models == {model}


@only(["claude"])
def test_the_key_may_be_only_in_claude_codes_settings(bench):
    saved = {"ANTHROPIC_BASE_URL": "https://api.deepseek.com/anthropic"}
    saved["ANTHROPIC_AUTH_TOKEN"] = bench.env.pop("DEEPSEEK_API_KEY")
    bench.write("~/.claude/settings.json", json.dumps({"env": saved}))

    assert ANSWER in bench.through_run().stdout and bench.keys == {KEY}


@only(["claude"])
@pytest.mark.parametrize("is_their_own", [False, True])
def test_claude_code_shows_a_status_line(bench, is_their_own):
    trusted = {str(bench.project): {"hasTrustDialogAccepted": True}}
    bench.write("~/.claude.json", json.dumps({"hasCompletedOnboarding": True, "projects": trusted}))
    bench.write("deepwarm/__init__.py", "raise SystemExit(1)")
    if is_their_own:
        line = {"type": "command", "command": "echo A line of their own"}
        bench.write("~/.claude/settings.json", json.dumps({"statusLine": line}))

    with terminal(bench, bench.run_command("claude 'Read the note.'")) as screen:
        screen.wait_for(ANSWER)
        print(shown := screen.wait_for("A line of their own" if is_their_own else "% cache"))

    assert ("% cache" in shown) is not is_their_own


OLD_ADDRESSES = {
    "claude": ("~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "OLD/anthropic"}}'),
    "opencode": ("opencode.jsonc", '{"provider": {"deepseek": {"options": {"baseURL": "OLD"}}}}'),
    "aider": (".env", "DEEPSEEK_API_BASE=OLD"),
    "qwen": (
        "~/.qwen/settings.json",
        '{"modelProviders": {"openai": [{"id": "deepseek-flash", "baseUrl": "OLD"}]}}',
    ),
}


@only(LAUNCHED)
def test_doctor_agrees_with_where_the_requests_go(bench):
    with bench.serving() as url:
        doctor = f"deepwarm doctor {bench.name} --port {url.port} --upstream {bench.upstream}"

        def verdict_and_requests():
            script = f"{bench.connect(url.port)}\n{doctor}\n{bench.task}"
            printed = bench.shell(script).stdout
            assert ANSWER in printed
            verdict = printed.partition(f" {bench.name}: ")[0].split()[-1]
            return verdict, httpx.get(url.join("/stats")).json()["totals"]["requests"]

        verdict, requests = verdict_and_requests()
        assert requests and verdict == ("ok" if agent_named(bench.name).address else "warn")
        if bench.name in OLD_ADDRESSES:
            file, text = OLD_ADDRESSES[bench.name]
            bench.write(file, text.replace("OLD", bench.upstream))
            assert verdict_and_requests() == ("FAIL", requests)
