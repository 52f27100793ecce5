"""`deepwarm report` and `deepwarm forget`."""

import csv
import json
from datetime import UTC, datetime

import pytest

from deepwarm.ledger.entries import Origin
from tests.cli.daily import begin_the_day
from tests.forks import deepwarm
from tests.harness import FLASH, LONG, PEAK, PRO, Agent, started
from tests.sockets import CHAT, HELLO, PATIENCE, served, upstream
from tests.storage.files import rows

FORMULA = '=HYPERLINK("x"), [red]\x1b[2J'
SUNDAY_NIGHT = datetime(2026, 12, 20, 23, 30, tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """A state file: a clean task off-peak, and two days later one with a break, at peak time."""
    file = tmp_path_factory.mktemp("report") / "state.db"
    with started(file, {"max_days": 36_500}) as proxy:
        proxy.now, proxy.origin = SUNDAY_NIGHT, Origin(FORMULA, "Pi")
        Agent(proxy=proxy, model=FLASH).work()
        off_peak = proxy.upstream.bill.cost
        proxy.now, proxy.origin = PEAK, Origin("/srv/shop", "Codex")
        agent = Agent(proxy=proxy)
        agent.work(LONG)
        agent.system = agent.system.replace("short", "long")
        broke = agent.ask().entry.cache.broke
    return file, proxy.upstream.bill.cost - off_peak, broke


@pytest.fixture
def report(week, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    return lambda *flags: deepwarm("report", "--state", week[0], *flags)


def groups(report, by, *flags):
    return {
        row[by]: row for row in json.loads(report("--by", by, "--format", "json", *flags).stdout)
    }


@pytest.mark.parametrize(
    ("by", "requests"),
    [
        ("day", {"2026-12-20": 2, "2026-12-22": 3}),
        ("week", {"2026-W51": 2, "2026-W52": 3}),
        ("month", {"2026-12": 5}),
        ("agent", {"Codex": 3, "Pi": 2}),
        ("model", {PRO: 3, FLASH: 2}),
        ("cause", {"system-prompt": 1, "none": 2, "new-conversation": 2}),
    ],
)
def test_each_grouping_has_every_request_once(report, by, requests):
    assert {name: row["requests"] for name, row in groups(report, by).items()} == requests


def test_a_row_has_the_bill_the_waste_and_what_peak_hours_added(report, week):
    _, cost, broke = week
    shop, other = groups(report, "project").values()
    assert shop["project"] == "/srv/shop"
    found = shop["cost"], shop["wasted_cost"], shop["peak_extra_cost"]
    assert found == pytest.approx((cost, broke.cost, cost / 2))
    assert (other["wasted_cost"], other["peak_extra_cost"]) == (0, 0)


def test_days_are_those_of_the_machine_that_asks(report, monkeypatch):
    monkeypatch.setenv("TZ", "NPT-5:45")
    assert list(groups(report, "day")) == ["2026-12-21", "2026-12-22"]


@pytest.mark.parametrize(
    ("flags", "requests"),
    [
        (["--since", "2026-12-21"], 3),
        (["--until", "2026-12-20"], 2),
        (["--since", "2026-12-22T02:00:02", "--until", "2026-12-22T02:00:03"], 1),
        (["--since", "2026-W52", "--until", "2026-W52"], 3),
        (["--since", "2026-12", "--until", "2026-12"], 5),
        (["--since", "36500d"], 5),
        (["--since", "2030-01-01"], 0),
    ],
)
def test_a_span_is_exact_to_the_request(report, flags, requests):
    assert sum(row["requests"] for row in groups(report, "month", *flags).values()) == requests


def test_a_name_stays_text_in_csv_and_in_the_table(report):
    names = [
        row["project"]
        for row in csv.DictReader(report("--by", "project", "--format", "csv").stdout.splitlines())
    ]
    shown = FORMULA.replace("\x1b", r"\x1b")
    assert names == ["/srv/shop", f"'{shown}"]
    assert shown in report("--by", "project").stdout


def test_the_table_ends_with_what_would_have_saved_most(report):
    titles = report().stdout.partition("What would have saved most")[2].splitlines()[1::2]
    expected = ("on Flash", "Results of read cut", "off-peak", "A mark")
    assert [words in title for title, words in zip(titles, expected, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--since", "soon"], "--since must be like"),
        (["--since", "2026-12-22", "--until", "2026-12-20"], "earlier"),
        (["--state", "missing.db"], "no state file at"),
        (["--state", __file__], "no state file"),
    ],
)
def test_bad_input_is_one_line(report, flags, cause):
    done = report(*flags)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)


def test_under_serve_headers_name_the_project_and_the_agent(tmp_path):
    file, headers = (
        tmp_path / "state.db",
        {"x-deepwarm-project": "café".encode(), "user-agent": "pi/1.1"},
    )
    with upstream() as (url, visits), served(url, "--state", str(file)) as (process, client):
        client.post(CHAT, json=HELLO, headers=headers)
        process.terminate()
        process.wait(PATIENCE)
    assert "x-deepwarm-project" not in visits[0].headers
    named = [
        list(groups(lambda *flags: deepwarm("report", "--state", file, *flags), by))
        for by in ("project", "agent")
    ]
    assert named == [["café"], ["pi"]]


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_forget_leaves_no_prompt_on_disk_even_beside_a_running_proxy(tmp_path, flags):
    file = tmp_path / "state.db"
    with started(file) as proxy:
        agent = Agent(prompt="A secret rule.", proxy=proxy)
        agent.ask("A secret task.")
        agent.system = "A secret rule?"
        agent.ask()
    assert b"secret" in file.read_bytes()
    with started(file) as agent.proxy:
        assert "1 conversation " in deepwarm("forget", "--state", file, *flags).stdout
        assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("state.db*"))
        assert (rows(file, "texts"), agent.proxy.stats()["totals"]["requests"]) == (
            0,
            0 if flags else 2,
        )
        assert not agent.ask().has_parent


def test_today_and_yesterday_are_whole_local_days(monkeypatch):
    file = begin_the_day(monkeypatch)
    with started(file) as proxy:
        now = proxy.now
        for days_ago in (2, 1, 1, 0, 0, 0):
            proxy.now = now - days_ago * 86_400
            Agent(proxy=proxy).ask()

    def requests(*flags):
        found = json.loads(deepwarm("report", "--format", "json", *flags).stdout)
        return [row["requests"] for row in found]

    assert requests("--since", "today") == [3]
    assert requests("--since", "yesterday", "--until", "yesterday") == [2]
    assert requests("--until", "today") == [1, 2, 3]
