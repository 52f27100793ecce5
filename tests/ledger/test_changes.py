"""What `/stats` says that the proxy changed, and what needs attention."""

from contextlib import nullcontext

import pytest

from deepwarm.ledger.advice import _table
from deepwarm.ledger.entries import Origin
from deepwarm.ledger.totals import day_bounds
from tests.harness import LONG, SYSTEM, Agent, Proxy, calls, started, well_under_way


@pytest.fixture(params=["memory", "file"])
def proxy(request, tmp_path):
    """With a file, `written()` waits until the entries are there, by starting again."""
    if request.param == "memory":
        proxy = Proxy()
        proxy.written = lambda: nullcontext(proxy)
        yield proxy
        return
    running = started(tmp_path / "state.db")
    proxy = running.__enter__()
    proxy.written = lambda: (running.__exit__(None, None, None), started(tmp_path / "state.db"))[1]
    yield proxy


def last_row(agent, proxy=None, **view):
    found = (proxy or agent.proxy).stats(conversation=agent.last.entry.conversation, **view)
    return found["history"][-1]


def test_an_invented_result_is_listed_with_its_place_and_text(proxy, dialect):
    agent = Agent(dialect, proxy=proxy)
    agent.ask(reply=calls())
    agent.ask()
    with proxy.written() as reader:
        (change,) = last_row(agent, reader)["changes"]
        (hidden,) = last_row(agent, reader, excerpts=False)["changes"]
    assert (change["rewrite"], change["text"] in agent.last.prompt) == ("mend", True)
    assert change["text"].startswith("[deepwarm] The agent sent no result")
    assert change["place"].startswith("a new tool message after message")
    assert hidden == change | {"text": None}


def test_a_long_note_is_whole_and_its_hold_stays_listed_until_a_break():
    agent, rule = well_under_way(), "Always " + "think hard and " * 200 + "stop."
    agent.system += f"\n{rule}"
    agent.ask()
    row = last_row(agent)
    assert (rule in row["changes"][0]["text"], row["note"][-16:]) == (True, "more characters]")
    agent.ask()
    row = last_row(agent)
    assert (row["changes"], [hold["rewrite"] for hold in row["holds"]]) == ([], ["hold"])
    agent.system = agent.system.replace("Keep answers short.\n", "")
    agent.ask()
    assert last_row(agent)["holds"] == []


def test_a_fallback_is_told():
    agent = Agent()
    agent.tools = dict(reversed(agent.tools.items()))
    complete = agent.proxy.upstream.complete
    bodies = iter([b"{}"])
    agent.proxy.upstream.complete = lambda d, body, *rest: complete(d, next(bodies, body), *rest)
    agent.ask()
    (row,) = agent.proxy.stats()["trouble"]
    assert (row["skipped"], "sort_tools" in row["changes"][0]["text"]) == ("fallback", True)


def test_a_stop_that_quotes_the_key_keeps_no_text():
    agent = Agent()
    agent.key = b"sk-0123456789abcdef0123"
    agent.ask(reply=calls())
    for _ in range(4):
        agent.give(f"Error: bad key {agent.key.decode()}", calls())
    assert last_row(agent)["stopped"] == "guard"
    assert "sk-0123" not in str(agent.proxy.stats(conversation=agent.last.entry.conversation))


def test_marks_search_and_spending_are_the_same_from_memory_and_from_the_file(proxy):
    for project, question in (("shop", "Größe ändern"), ("blog", "Fix the feed")):
        proxy.origin = Origin(project)
        agent = Agent(prompt=f"{project}\n{SYSTEM}", proxy=proxy)
        agent.ask(question, calls())
        agent.give(LONG, calls())
    agent.system = agent.system.replace("short", "long")
    wasted = agent.give("Error: no", calls()).broke.cost
    for _ in range(3):
        agent.give("Error: no", calls())
    with proxy.written() as reader:
        stats, core = reader.stats(), reader.core
        spending = core.ledger.spending(day_bounds(proxy.now - 86_400)[0])
        found = reader.stats(search="GRÖSSE")
        assert reader.stats(search="feed", excerpts=False)["conversations"] == []
        assert reader.stats(offset=1)["conversations"] == found["conversations"]
    row = stats["conversations"][0]
    assert (row["stopped"], row["warned"]) == ({"guard": 1}, 1)
    assert [request["stopped"] for request in stats["trouble"]] == ["guard"]
    assert (stats["conversation_count"], found["conversation_count"]) == (2, 1)
    report = spending.report(core.settings, proxy.now, True)
    assert [row["wasted_cost"], report.costliest_breaks[0].cost] == pytest.approx([wasted] * 2)
    assert report.projects["blog"].cost == pytest.approx(row["cost"])
    assert sum(day.cost for day in report.days.values()) == pytest.approx(stats["totals"]["cost"])


def test_each_cause_has_a_heading():
    assert _table()["headings"].keys() == _table()["causes"].keys()
