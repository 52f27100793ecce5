import re
import subprocess
from contextlib import contextmanager
from datetime import timedelta

import pytest

from deepwarm.cli.doctor import Doubt, prices
from deepwarm.ledger.tariffs import CHECKED
from deepwarm.server import hosting
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.cache import Cache
from deepwarm.simulator.deepseek import Simulator
from tests.harness import says
from tests.sockets import deepwarm, free_port, through


@contextmanager
def doctor(simulator):
    with hosting.in_background(simulator_app(simulator)) as url:
        yield lambda *flags: deepwarm(
            "doctor", "--upstream", url, "--port", 0, *flags, stdin=subprocess.DEVNULL
        )


def test_a_sound_setup_passes_and_costs_nothing():
    with doctor(simulator := Simulator()) as run:
        assert (run().returncode, simulator.bill.requests) == (0, 0)


def test_a_dead_upstream_fails_and_a_running_proxy_is_no_busy_port():
    with through() as (client, _):
        done = deepwarm(
            "doctor",
            "--upstream",
            f"http://127.0.0.1:{free_port()}",
            "--port",
            client.base_url.port,
        )
    assert done.returncode == 1
    assert re.search("ok +port: deepwarm is serving.*\nFAIL +upstream: .*refused", done.stdout)


def test_an_old_price_table_is_a_warning():
    assert "60 days ago" in prices(CHECKED + timedelta(60))
    with pytest.raises(Doubt):
        prices(CHECKED + timedelta(61))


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
    assert (done.returncode, len(re.findall("ok +deepseek-", done.stdout))) == (0, 8)
    assert simulator.bill.requests == int(re.search(r"sends (\d+)", done.stdout)[1])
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


def test_the_live_check_is_not_run_without_an_upstream(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy")
    dead = f"http://127.0.0.1:{free_port()}"
    done = deepwarm("doctor", "--upstream", dead, "--port", 0, "--live", "--accept-cost")
    assert (done.returncode, done.stdout.count("FAIL"), "not run" in done.stdout) == (1, 1, True)
