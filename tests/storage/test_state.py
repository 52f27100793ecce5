import json
import os
import secrets
import sqlite3
import time
from contextlib import closing

import pytest

from deepwarm.ledger.entries import Entry
from deepwarm.settings import SetupError
from deepwarm.storage import mirror as mirror_module
from deepwarm.storage.file import MIGRATIONS, open_state
from deepwarm.storage.mirror import Mirror
from tests.harness import LONG, SYSTEM, Agent, Proxy, completion, started
from tests.sockets import CHAT, HELLO, deepwarm, eventually, served, upstream

DAY = 86_400


@pytest.fixture
def file(tmp_path):
    return tmp_path / "folder" / "state.db"


def begin(proxy, dialect):
    """A conversation with a hold, a note and restored reasoning in it."""
    agent = Agent(dialect, f"{SYSTEM}\nDate: 2026-03-01", proxy)
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.work()
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    return agent, agent.ask()


def test_a_restart_neither_breaks_a_held_prefix_nor_forgets_the_spend(file, dialect):
    with started(file) as first:
        agent, before = begin(first, dialect)
    for _ in range(2):
        with started(file) as second:
            second.now = first.now
            assert second.stats() == first.stats()
            agent.proxy, second.upstream = second, first.upstream
            after = agent.ask()
        assert after.extends(before)
        assert (after.entry.conversation, after.entry.handling.note) == (
            before.entry.conversation,
            "",
        )
        first, before = second, after
    assert file.stat().st_mode & 0o777 == 0o600


def test_an_earlier_turn_is_still_found_after_a_restart(file):
    with started(file) as proxy:
        agent, _ = begin(proxy, "chat")
    with started(file) as agent.proxy:
        del agent.history[5:]
        assert "I need a tool." in agent.ask().prompt


def rows(file, table):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_conversation_that_quotes_the_key_is_not_written_or_quoted(file):
    with started(file) as proxy:
        agent = Agent(proxy=proxy)
        agent.key = b"sk-0123456789abcdef"
        agent.ask("My key is sk-0123456789abcdef.")
        agent.history[1] = agent.history[1].but(text="My key is secret.")
        agent.ask()
    assert (rows(file, "entries"), rows(file, "pieces")) == (2, 0)
    assert "sk-0" not in str(proxy.stats())


def test_the_file_keeps_to_its_size_by_dropping_the_oldest_conversations(file):
    warnings = []
    with started(file, {"max_mb": 0.5}, warnings.append) as proxy:
        agents = [Agent(proxy=proxy) for _ in range(20)]
        for agent in agents:
            agent.work(secrets.token_hex(50_000))
    assert file.stat().st_size < 0.55 * 2**20
    assert ["state.max_mb" in warning for warning in warnings] == [True]
    with started(file) as proxy:
        agents[0].proxy = agents[-1].proxy = proxy
        assert [agents[n].ask().entry.continues for n in (0, -1)] == [False, True]


def test_the_ledgers_entries_keep_to_that_size_too(file):
    with started(file, {"max_mb": 0.2}, print) as proxy, proxy.core.lock:
        for _ in range(2000):
            proxy.core.ledger.record(Entry(proxy.now, "m", "chat", title=secrets.token_hex(300)))
    assert file.stat().st_size < 0.22 * 2**20
    with started(file) as later:
        assert later.stats()["totals"]["requests"] == 2000
        assert later.core.ledger.entries[-1].title == proxy.core.ledger.entries[-1].title


def test_a_branch_too_deep_to_load_is_dropped_and_the_rest_is_kept(file):
    with started(file) as proxy:
        agent, _ = begin(proxy, "chat")
        tool = {"type": "function", "function": {"name": "deep", "parameters": {"a": "HERE"}}}
        body = json.dumps(HELLO | {"tools": [tool]}).replace('"HERE"', "[" * 800 + "]" * 800)
        proxy.answer_with(completion())
        proxy.send("chat", body.encode())
    assert rows(file, "branches") == 2
    with started(file) as agent.proxy:
        assert agent.ask().entry.continues
    with closing(open_state(file)) as database:
        mirror = Mirror(database, (later := Proxy().core), later.settings.state)
        mirror.load(proxy.now)
        mirror.save(proxy.now + 99 * DAY)
    assert (rows(file, "branches"), rows(file, "pieces")) == (0, 0)


def test_a_branch_too_deep_to_write_holds_up_no_other(file, monkeypatch):
    def pack(value, pack=mirror_module._pack):
        if getattr(value, "text", "") == "Too deep.":
            raise RecursionError
        return pack(value)

    monkeypatch.setattr(mirror_module, "_pack", pack)
    with started(file) as proxy:
        Agent(proxy=proxy).ask("Too deep.")
        agent, _ = begin(proxy, "chat")
    assert rows(file, "branches") == 1
    with started(file) as agent.proxy:
        assert agent.ask().entry.continues


def test_saving_new_entries_does_not_tidy_the_ledger_each_time(file, monkeypatch):
    proxy = Proxy(state={"file": file})
    with closing(open_state(file)) as database:
        mirror = Mirror(database, proxy.core, proxy.core.settings.state)
        mirror.save(proxy.now)
        monkeypatch.setattr(proxy.core.ledger, "forget_before", pytest.fail)
        for _ in range(2):
            Agent(proxy=proxy).work()
            mirror.save(proxy.now)
    assert rows(file, "entries") == 4


def test_what_is_past_its_age_goes_and_the_totals_stay(file):
    with started(file) as proxy:
        proxy.now -= 3 * DAY
        Agent(proxy=proxy).work(LONG)
    with started(file, {"max_days": 2}) as later:
        assert later.stats()["totals"] == proxy.stats()["totals"]
        assert later.stats()["conversations"] == []
    assert [rows(file, table) for table in ("entries", "branches", "pieces")] == [0, 0, 0]


def newer(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")


def foreign(file):
    file.unlink()
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE recipes (name)")


def rotten(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE pieces SET data = substr(data, 1, 20)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer deepwarm"),
        (foreign, "not a deepwarm state file"),
        (rotten, "damaged"),
        (lambda file: file.write_text("My notes. " * 50), "damaged or no state file"),
        (lambda file: file.write_text("x"), "no state file|not a deepwarm"),
        (lambda file: os.truncate(file, 9000), "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_as_it_is(file, spoil, message):
    with started(file) as proxy:
        begin(proxy, "chat")
    spoil(file)
    content = file.read_bytes()
    with pytest.raises(SetupError, match=message), started(file):
        pass
    assert file.read_bytes() == content


def test_figures_in_two_currencies_are_never_added(file):
    with started(file) as proxy:
        begin(proxy, "chat")
    with (
        pytest.raises(SetupError, match="in USD, not in CNY"),
        started(file, prices={"currency": "CNY"}),
    ):
        pass


def test_a_full_disk_loses_nothing_that_a_later_write_can_save(file):
    proxy = Proxy(state={"file": file})
    proxy.now = time.time()
    with closing(open_state(file)) as database:
        mirror = Mirror(database, proxy.core, proxy.core.settings.state)
        database.execute("PRAGMA max_page_count = 12")
        agent = Agent(proxy=proxy)
        agent.work(secrets.token_hex(100_000))
        with pytest.raises(sqlite3.OperationalError, match="full"):
            mirror.save(proxy.now)
        database.execute("PRAGMA max_page_count = 100000")
        mirror.save(proxy.now)
    with started(file) as agent.proxy:
        assert agent.ask().entry.continues


def test_a_write_that_fails_is_said_and_fails_no_request(file, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(Mirror, "save", full)
    warnings = []
    with started(file, warn=warnings.append) as proxy:
        assert Agent(proxy=proxy).ask().entry.outcome.status == 200
    assert "disk is full" in warnings[0]


def test_a_second_process_is_turned_away_and_a_killed_one_has_lost_nothing(file):
    with upstream() as (url, _):
        with served(url, "--state", str(file)) as (_, client):
            second = deepwarm("serve", "--port", 0, "--upstream", url, "--state", file)
            client.get("/healthz")
            time.sleep(0.5)
            written = file.read_bytes()
            client.post(CHAT, json=HELLO)
            eventually(lambda: file.read_bytes() != written)
            time.sleep(0.5)
        with served(url, "--state", str(file)) as (_, client):
            assert client.get("/stats").json()["totals"]["hit_tokens"] == 80
    assert (second.returncode, second.stderr.count("\n")) == (2, 1)
    assert "in use by another deepwarm" in second.stderr
