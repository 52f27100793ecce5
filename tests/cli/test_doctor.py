import re
from contextlib import contextmanager
from datetime import timedelta

import pytest

from deepwarm.cli.doctor import age_of_prices
from deepwarm.cli.doctor.checking import Doubt
from deepwarm.prompt import Call
from deepwarm.providers.tariffs import CHECKED
from deepwarm.server import hosting
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.cache import Cache
from deepwarm.simulator.deepseek import Simulator, small_talk
from tests.forks import deepwarm
from tests.harness import NOTE, call, calls, says
from tests.sockets import dead_port, through, upstream


@contextmanager
def doctor(simulator):
    with hosting.in_background(simulator_app(simulator)) as url:
        yield lambda *flags: deepwarm("doctor", "--upstream", url, "--port", 0, *flags)


def test_a_sound_setup_passes_and_costs_nothing():
    with doctor(simulator := Simulator()) as run:
        assert (run().returncode, simulator.bill.requests) == (0, 0)


def test_a_dead_upstream_fails_and_a_running_proxy_is_no_busy_port():
    with through() as (client, _):
        done = deepwarm(
            "doctor",
            "--upstream",
            f"http://127.0.0.1:{dead_port()}",
            "--port",
            client.base_url.port,
        )
    assert done.returncode == 1
    assert re.search("ok +port: deepwarm is serving.*\nFAIL +upstream: .*refused", done.stdout)


def balance(is_available, total):
    amount = {"currency": "CNY", "total_balance": total, "granted_balance": "0.00"}
    return {"is_available": is_available, "balance_infos": [amount]}


@pytest.mark.parametrize(
    ("answer", "status", "line"),
    [
        (balance(True, "110.50"), 200, "ok    balance: 110.50 CNY"),
        (balance(False, "0.00"), 200, "warn  balance: 0.00 CNY; requests will be refused"),
        ({}, 401, "warn  balance: the key in DEEPSEEK_API_KEY was refused"),
        ({}, 404, "warn  balance: unknown"),
    ],
)
def test_the_balance_is_shown_if_there_is_a_key(answer, status, line, monkeypatch):
    def handle(visit):
        visit.answer(*((answer, status) if "/user/balance" in visit.line else ({}, 401)))

    with upstream(handle) as (url, visits):
        assert "balance" not in deepwarm("doctor", "--upstream", url, "--port", 0).stdout
        monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-dummy")
        done = deepwarm("doctor", "--upstream", url, "--port", 0)
    assert (done.returncode, line in done.stdout) == (0, True)
    assert visits[-1].headers["authorization"] == "Bearer sk-dummy"


def test_an_old_price_table_is_a_warning():
    assert "60 days ago" in age_of_prices(CHECKED + timedelta(60))
    with pytest.raises(Doubt):
        age_of_prices(CHECKED + timedelta(61))


def test_the_live_check_needs_a_key_and_a_yes(monkeypatch):
    with doctor(simulator := Simulator()) as run:
        assert "DEEPSEEK_API_KEY" in run("--live", "--accept-cost").stderr
        monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
        done = run("--live")
    assert "costs at most $0." in done.stdout
    assert (done.returncode, simulator.bill.requests) == (2, 0)


def test_the_live_check_passes_on_the_simulator_within_its_maximum(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
    with doctor(simulator := Simulator()) as run:
        done = run("--live", "--accept-cost")
    assert (done.returncode, done.stdout.count("tokens hit")) == (0, 6)
    assert "not tried" not in done.stdout
    assert simulator.bill.requests <= int(re.search(r"sends up to (\d+)", done.stdout)[1])
    assert simulator.bill.cost < float(re.search(r"at most \$([\d.]+)\.", done.stdout)[1])
    assert "all of this is simulated" in done.stdout


def test_the_live_check_fails_without_a_cache_or_without_understanding(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
    with doctor(Simulator(lambda _: says("It is 2031-05-17."))) as run:
        assert (
            len(re.findall("FAIL.*the model answered", run("--live", "--accept-cost").stdout)) == 2
        )
        monkeypatch.setattr(Cache, "serve", lambda *_: 0)
        done = run("--live", "--accept-cost")
    assert (done.returncode, done.stdout.count("FAIL")) == (1, 6)


def model(reads_notes):
    """It goes by its system prompt and its tools, and perhaps by the notes too."""

    def reply(prompt):
        texts = [message.text for message in prompt.messages]
        notes = "\n".join(text for text in texts if NOTE in text and reads_notes)
        question = [text for text in texts if NOTE not in text][-1]
        listed = {tool.name for tool in prompt.tools}
        if "next delivery" in question:
            return says(re.findall(r"delivery has (\d+)", texts[0] + notes)[-1])
        if "Weigh" in question and "weigh_box" in listed:
            return calls(call("weigh_box"))
        if "Weigh" in question and "weigh_box" in notes:
            return calls(Call("late", "call_added_tool", '{"name":"weigh_box","arguments":{}}'))
        if ("Lock" in question or "Sum up" in question) and "lock_door" in listed and not notes:
            return calls(call("lock_door"))
        if "KUMQUAT" in texts[0] and "KUMQUAT" not in notes:
            return says("It holds 22 boxes. KUMQUAT")
        return small_talk(prompt)

    return reply


@pytest.mark.parametrize(("reads_notes", "verdict", "held"), [(True, "ok", 3), (False, "FAIL", 0)])
def test_the_live_check_gives_rates_with_and_without_holds(reads_notes, verdict, held, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
    with doctor(simulator := Simulator(model(reads_notes))) as run:
        done = run("--live", "--accept-cost", "--tries", 3)
    rates = re.findall(r"(\w+) +deepseek-.*: (\d) of 3 with the hold, 3 of 3 without", done.stdout)
    assert rates == [(verdict, str(held))] * 10
    assert done.returncode == (0 if reads_notes else 1)
    assert simulator.bill.requests <= int(re.search(r"sends up to (\d+)", done.stdout)[1])


def test_the_live_check_is_not_run_without_an_upstream(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
    dead = f"http://127.0.0.1:{dead_port()}"
    done = deepwarm("doctor", "--upstream", dead, "--port", 0, "--live", "--accept-cost")
    assert (done.returncode, done.stdout.count("FAIL"), "not run" in done.stdout) == (1, 1, True)
