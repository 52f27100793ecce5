import json
import os
import re
import secrets
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import pytest

from deepwarm.ledger.days import day_bounds
from deepwarm.ledger.entries import Entry
from deepwarm.settings import SetupError
from deepwarm.storage import writer
from deepwarm.storage.file import VERSION
from tests.harness import LONG, SYSTEM, Agent, Proxy, restart_numbering, says, started
from tests.sockets import eventually
from tests.storage.files import rows, same_figures, sql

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
        figures = first.stats()
    for _ in range(2):
        with started(file) as second:
            second.now = first.now
            assert same_figures(second.stats(), figures)
            agent.proxy, second.upstream = second, first.upstream
            after, figures = agent.ask(), second.stats()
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


def test_the_files_figures_are_those_that_memory_would_give(file):
    def work(proxy):
        restart_numbering()
        proxy.now = now
        for _ in range(3):
            agent, _ = begin(proxy, "chat")
            agent.system = "You are a careful programmer.\nKeep answers long."
            proxy.now += 400
            agent.ask("Again.", says("Done."))
            proxy.send("chat", b"{")

    def views(proxy):
        spans = [{}, {"since": now + 3}, {"since": now + 100, "until": now + 1100}, {"until": now}]
        found = json.dumps([proxy.stats(**span) for span in spans])
        return json.loads(re.sub(r'"(id|conversation|title)": "[^"]*"', r'"\1": ""', found))

    now, in_memory = time.time() // 900 * 900 - 1000, Proxy()
    work(in_memory)
    with started(file) as proxy:
        work(proxy)
        assert same_figures(proxy.stats()["totals"], in_memory.stats()["totals"])
    with started(file) as later:
        later.now = in_memory.now
        assert same_figures(views(later), views(in_memory))


def test_a_conversation_moves_between_two_proxies_and_stays_warm(file, dialect):
    with started(file) as one, started(file) as other:
        other.upstream = one.upstream
        agent, before = begin(one, dialect)
        for written, agent.proxy in enumerate([other, one, other], start=3):
            eventually(lambda steps=written: rows(file, "steps") == steps)
            agent.proxy.now = before.entry.at
            after = agent.ask()
            assert (after.extends(before), after.entry.cache.broke) == (True, None)
            before = after
        assert len(other.core.store.tree(after.entry.conversation).tips) == 1


def test_a_twin_in_the_file_is_not_taken_for_the_one_in_memory(file):
    with started(file) as proxy:
        bob = Agent(prompt=f"{SYSTEM}\nGit branch: bob", proxy=proxy)
        bob.ask("Hi.", says("Hello!"))
    with started(file) as bob.proxy:
        Agent(prompt=f"{SYSTEM}\nGit branch: private", proxy=bob.proxy).ask("Hi.", says("Hello!"))
        assert "private" not in bob.ask().prompt


def test_a_twin_in_the_file_is_known_although_another_fits_exactly(file):
    with started(file) as proxy:
        other, mine = (Agent(prompt=f"Git branch: {name}", proxy=proxy) for name in "ab")
        other.ask("hi", says("Hello!", "private"))
        mine.ask("hi", says("Hello!"))
    with started(file) as mine.proxy:
        mine.system, mine.mangle = other.system, lambda turn: turn.but(reasoning=None)
        assert "private" not in mine.ask().prompt


def test_a_miss_after_a_fork_and_a_restart_is_reported(file):
    with started(file) as proxy:
        agent = Agent(proxy=proxy)
        agent.work(LONG)
        agent.fork().ask("Title?")
    with started(file) as agent.proxy:
        assert agent.ask().entry.cache.broke.kind == "unexplained"


def test_a_step_comes_back_from_the_file_however_many_forks_are_newer(file):
    with started(file) as proxy:
        agent, before = begin(proxy, "chat")
        for number in range(40):
            fork = agent.fork()
            fork.system = agent.system.replace("short", f"under {number} lines")
            fork.ask()
        agent.system = agent.system.replace("03-02", "03-03")
        assert agent.ask("Something else.").extends(before)


def test_a_days_budget_counts_every_proxy(file):
    budget = {"budget": {"day": 0.0005}}
    with started(file, **budget) as one, started(file, **budget) as other:
        one.now = other.now = day_bounds(one.now)[0]
        agent = Agent(proxy=one)
        assert agent.ask(LONG).answer is None
        assert agent.ask().answer.by == "budget"
        eventually(lambda: rows(file, "requests"))
        assert Agent(proxy=other).ask().answer.by == "budget"


def test_a_step_that_memory_lets_go_of_before_it_is_written_is_still_found(file, monkeypatch):
    monkeypatch.setattr(writer, "_INTERVAL_SECONDS", 600)
    with started(file, memory={"max_mb": 0.001}) as proxy:
        (agent, before), _ = begin(proxy, "chat"), begin(proxy, "chat")
        assert agent.ask().extends(before)


def test_too_little_memory_loses_nothing_in_the_file(file):
    with started(file) as proxy:
        begun = [begin(proxy, "chat") for _ in range(3)]
    with started(file, memory={"max_mb": 0.001}) as proxy:
        for agent, before in begun:
            agent.proxy = proxy
            assert agent.ask().extends(before)
    assert rows(file, "histories") == 3


@pytest.mark.parametrize("observe", [False, True])
def test_a_request_writes_only_its_new_part(file, dialect, observe):
    def stored():
        return sql(file, "SELECT sum(bytes) FROM histories")[0][0]

    with started(file, server={"observe": observe}) as proxy:
        agent = Agent(dialect, proxy=proxy)
        for _ in range(30):
            agent.work(secrets.token_hex(1000))
    before = stored()
    with started(file, server={"observe": observe}) as agent.proxy:
        agent.ask()
    assert stored() - before < before / 50


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE texts SET data = substr(data, 1, 20) WHERE conversation = ?",
        "UPDATE steps SET data = 'text' WHERE conversation = ? AND parent IS NULL",
        "UPDATE steps SET parent = id WHERE conversation = ?",
        "DELETE FROM steps WHERE conversation = ?",
    ],
)
def test_a_damaged_row_costs_its_own_conversation_one_miss(file, damage):
    with started(file) as proxy:
        (hurt, last), (sound, before) = begin(proxy, "chat"), begin(proxy, "chat")
    sql(file, damage, last.entry.conversation)
    sql(file, "UPDATE requests SET more = x'ff' WHERE conversation = ?", last.entry.conversation)
    with started(file) as proxy:
        hurt.proxy = sound.proxy = proxy
        assert [hurt.ask().has_parent for _ in range(2)] == [False, True]
        assert sound.ask().extends(before)
        assert proxy.stats()["totals"]["requests"] == 9
        assert len(proxy.stats(conversation=last.entry.conversation)["history"]) == 2


def test_a_conversation_that_quotes_the_key_is_not_written_or_quoted(file):
    warnings = []
    with started(file, warn=warnings.append) as proxy:
        agent = Agent(proxy=proxy)
        agent.key = b"sk-0123456789abcdef"
        agent.ask("My key is sk-0123456789abcdef.")
        agent.history[1] = agent.history[1].but(text="My key is secret.")
        agent.ask()
    assert (rows(file, "requests"), rows(file, "texts")) == (2, 0)
    assert "sk-0" not in str(proxy.stats())
    assert ["quotes the API key" in warning for warning in warnings] == [True]


def test_the_file_keeps_to_its_size_by_dropping_the_oldest_conversations(file):
    warnings = []
    with started(file, {"max_mb": 0.6}, warnings.append) as proxy:
        agents = [Agent(proxy=proxy) for _ in range(20)]
        for agent in agents:
            agent.work(secrets.token_hex(50_000))
    assert file.stat().st_size < 0.65 * 2**20
    assert ["state.max_mb" in warning for warning in warnings] == [True]
    with started(file) as proxy:
        agents[0].proxy = agents[-1].proxy = proxy
        assert [agents[n].ask().has_parent for n in (0, -1)] == [False, True]


def test_the_ledgers_rows_keep_to_that_size_too_and_its_sums_stay(file):
    with started(file, {"max_mb": 0.3}, print) as proxy:
        for age in range(4000, 0, -1):
            proxy.core.ledger.record(
                Entry(proxy.now - age, "m", "chat", title=secrets.token_hex(9))
            )
    assert file.stat().st_size < 0.32 * 2**20
    with started(file) as later:
        everything, cut = later.stats(since=0), later.stats(since=proxy.now - 3999.5)
    assert (everything["totals"]["requests"], everything["complete"]) == (4000, True)
    assert not cut["complete"]


def test_many_small_conversations_crowd_out_neither_the_ledger_nor_a_budget(file):
    with started(file, {"max_mb": 1}, print, budget={"conversation": 0.001}) as proxy:
        spender = Agent(proxy=proxy)
        spender.work(LONG)
        for number in range(600):
            step = Agent(proxy=proxy).ask(f"Task {number}.").entry.step
            # One large burst would leave the indexes half empty, so the writer has to keep up.
            if number % 15 == 0:
                eventually(partial(sql, file, "SELECT 1 FROM steps WHERE id = ?", step))
            assert number % 100 or spender.fork().ask().answer.by == "budget"
    # About 210 and 295 stay.
    assert rows(file, "histories") < 300
    assert rows(file, "requests") > 265


def test_a_damaged_message_is_written_anew_and_not_pointed_at_again(file):
    with started(file) as proxy:
        agent, _ = begin(proxy, "chat")
    sql(file, "UPDATE texts SET data = x'00' WHERE rowid = (SELECT max(rowid) - 1 FROM texts)")
    sent = []
    for _ in range(3):
        with started(file) as agent.proxy:
            sent.append(agent.ask())
    assert sent[2].entry.conversation == sent[0].entry.conversation
    assert sent[2].extends(sent[0])


def test_a_file_that_is_deleted_while_in_use_is_said_to_be_and_harms_no_new_one(file):
    warnings = []
    with started(file, warn=warnings.append) as old:
        begin(old, "chat")
        eventually(lambda: rows(file, "steps") == 3)
        file.unlink()
        with started(file) as new:
            agent, before = begin(new, "chat")
            Agent(proxy=old).ask()
            eventually(lambda: warnings)
    with started(file) as agent.proxy:
        assert (agent.ask().extends(before), agent.proxy.stats()["totals"]["requests"]) == (True, 4)


def test_a_step_too_deep_to_write_holds_up_no_other(file, monkeypatch):
    def write_step(database, step, *rest, write=writer.write_step):
        if step.client.messages[-1].text == "Too deep.":
            raise RecursionError
        return write(database, step, *rest)

    monkeypatch.setattr(writer, "write_step", write_step)
    with started(file) as proxy:
        Agent(proxy=proxy).ask("Too deep.")
        agent, _ = begin(proxy, "chat")
    with started(file) as agent.proxy:
        assert (rows(file, "histories"), agent.ask().has_parent) == (1, True)


def test_what_is_past_its_age_goes_and_its_figures_roll_up_by_day(file):
    with started(file) as proxy:
        proxy.now = start = day_bounds(proxy.now - 5 * DAY)[0]
        for _ in range(3):
            Agent(proxy=proxy).work(LONG)
            proxy.now += 3600
        totals = proxy.stats()["totals"]
    with started(file, {"max_days": 2}) as later:
        eventually(lambda: not rows(file, "steps"))
        assert same_figures(later.stats(since=start)["totals"], totals)
        assert [later.stats(since=start + late)["complete"] for late in (0, 3600)] == [True, False]
        assert later.stats()["conversations"] == []
    assert [rows(file, table) for table in ("requests", "texts", "titles", "anchors")] == [0] * 4
    assert sql(file, "SELECT DISTINCT start FROM periods") == [(start,)]


def newer(file):
    with closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {VERSION + 1}")


def foreign(file):
    file.unlink()
    with closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer deepwarm"),
        (foreign, "not a deepwarm state file"),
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


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
@pytest.mark.parametrize("room", [0, 2000, 5000, 30_000])
def test_a_disk_that_is_full_at_the_first_start_leaves_no_file_that_is_refused(file, room):
    code = (
        "import resource, sys, pathlib; from deepwarm.storage.file import open_state;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "open_state(pathlib.Path(sys.argv[1]), 'USD')"
    )
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True)
    assert "can't keep state" in done.stderr
    with started(file) as proxy:
        begin(proxy, "chat")
    assert rows(file, "steps") == 3


def test_a_write_that_fails_is_said_fails_no_request_and_is_made_later(file, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    warnings = []
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.01)
    with started(file, warn=warnings.append) as proxy, monkeypatch.context() as failing:
        failing.setattr(writer, "write_entries", full)
        agent, before = begin(proxy, "chat")
        eventually(lambda: warnings)
        assert (proxy.stats()["totals"]["requests"], rows(file, "requests")) == (3, 0)
    assert "disk is full" in warnings[0] and "up to date again" in warnings[1]
    with started(file) as agent.proxy:
        assert (agent.ask().extends(before), agent.proxy.stats()["totals"]["requests"]) == (True, 4)
