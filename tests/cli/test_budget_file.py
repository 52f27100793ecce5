"""A budget implies the user's state file, which then gets no prompts."""

import sys
from contextlib import contextmanager

import pytest

from deepwarm.cli.options.config import load, state_file
from deepwarm.cli.proxies.assembly import assembled_app
from deepwarm.ledger.reports.stats import spending_report
from tests.forks import deepwarm
from tests.harness import LONG, PATH, Agent, Proxy, call, calls, says
from tests.sockets import CHAT, HELLO, served, upstream
from tests.storage.files import rows

ASK = (
    "import httpx, os; print(httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', "
    f"json={HELLO}, trust_env=False).status_code)"
)


@pytest.fixture
def file(_a_clean_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-dummy")
    return tmp_path / "state" / "deepwarm" / "state.db"


def status_under_run(url):
    return int(deepwarm("run", "--upstream", url, "--", sys.executable, "-c", ASK).stdout)


@contextmanager
def plain_serve(**budget):
    settings, proxy = load(budget=budget, upstream={"url": "http://127.0.0.1:9"}), Proxy()
    with assembled_app(settings, pytest.fail, state_file(settings, remembers=False)) as app:
        proxy.core = app.core
        yield proxy


@pytest.mark.parametrize("remember", [True, False])
def test_a_day_that_is_spent_under_run_is_spent_for_run_and_serve(file, remember, monkeypatch):
    monkeypatch.setenv("DEEPWARM_BUDGET__DAY", "0.000001")
    monkeypatch.setenv("DEEPWARM_STATE__REMEMBER", str(remember))
    with upstream() as (url, visits):
        assert [status_under_run(url) for _ in range(2)] == [200, 400]
        with served(url) as (process, client):
            assert "budget.day" in client.post(CHAT, json=HELLO).text
            assert client.get("/stats/spending").json()["days"].popitem()[1]["cost"] > 0
            assert str(file) in process.stdout.readline()
    assert (len(visits), b"Hello." in file.read_bytes()) == (1, remember)


def test_a_conversations_budget_holds_over_a_restart_and_no_prompt_is_stored(file, dialect):
    with plain_serve(conversation=0.02) as proxy:
        agent = Agent(dialect, "The canary rule.\nDate: 2026-03-01", proxy)
        agent.ask("Find the canary.", calls(call(path="canary.py")))
        agent.give(f"canary\n{LONG}", says("The canary is in the long file."))
        agent.tools["canary_tool"], agent.system = PATH, agent.system.replace("03-01", "03-02")
        assert "canary_tool" in agent.ask("Go on, canary.").broke.place
        shown = proxy.stats()
        assert shown["conversations"][0]["title"] == "Find the canary."
        spent = spending_report(proxy.core.ledger.spending(0), proxy.core.settings, proxy.now, True)
        assert "canary" in spent.costliest_breaks[0].after
    with plain_serve(conversation=0.02) as agent.proxy:
        assert agent.ask().answer.by == "budget"
        assert Agent(dialect, proxy=agent.proxy).ask().answer is None
    assert (rows(file, "texts"), rows(file, "steps"), rows(file, "titles")) == (0, 0, 0)
    assert b"canary" not in file.read_bytes()


def test_without_a_budget_serve_has_no_file(file):
    with plain_serve() as proxy:
        Agent(proxy=proxy).ask()
    assert not file.exists()


def test_a_file_that_cannot_be_used_does_not_keep_serve_from_starting(file, monkeypatch):
    monkeypatch.setenv("DEEPWARM_BUDGET__DAY", "0.000001")
    file.parent.mkdir(parents=True)
    file.write_text("My notes. " * 50)
    with upstream() as (url, _), served(url) as (process, client):
        assert "counts only from this start" in process.stdout.readline()
        assert [client.post(CHAT, json=HELLO).status_code for _ in range(2)] == [200, 400]
