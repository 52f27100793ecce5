import json

import pytest

from deepwarm import dialects
from deepwarm.rewrites import REWRITES
from tests.harness import FLASH, PEAK, PRO, Agent, Proxy, calls


def unsorted_agent(dialect="chat", **options):
    agent = Agent(dialect, **options)
    agent.tools = dict(reversed(agent.tools.items()))
    return agent


def test_a_request_that_needs_nothing_goes_as_the_clients_own_bytes(dialect):
    sent = Agent(dialect).ask()
    assert sent.plan.body is sent.plan.own
    assert sent.plan.actions == "none"


@pytest.mark.parametrize(
    "model", ["gpt-5", "deepseek-v4.1-flash", "DeepSeek-Flash", "claude-opus-4"]
)
def test_another_model_passes_byte_for_byte(model):
    assert not unsorted_agent(model=model).ask().plan.rewritten


@pytest.mark.parametrize(
    ("dialect", "model", "billed"),
    [
        ("chat", "deepseek-v4-flash", FLASH),
        ("responses", "deepseek-v4-flash-vision-exp", FLASH),
        ("messages", "claude-opus-4-6", PRO),
        ("messages", "claude-haiku-4-5", FLASH),
        ("messages", "deepseek-v4-pro[1m]", PRO),
    ],
)
def test_an_alias_is_rewritten_and_billed_as_its_model(dialect, model, billed):
    sent = unsorted_agent(dialect, model=model).ask()
    assert (sent.plan.actions, sent.entry.model) == ("sort_tools", billed)
    assert sent.body["model"] == model


def test_settings_extend_the_model_table():
    assert unsorted_agent(model="my-model", models={"my-model": PRO}).ask().plan.rewritten


def test_observing_rewrites_nothing_and_still_names_the_break(dialect):
    agent = unsorted_agent(dialect, prompt="Be brief.\nDate: 2026-03-01", server={"observe": True})
    agent.ask()
    agent.system = "Be brief.\nDate: 2026-03-02"
    sent = agent.ask()
    assert not sent.plan.rewritten
    assert (sent.plan.actions, sent.entry.churn) == ("observe", ("system-prompt",))


def test_a_bypass_is_for_one_request_and_the_next_builds_on_it():
    agent = unsorted_agent()
    agent.ask()
    bypassed = agent.ask(bypass=True)
    assert not bypassed.plan.rewritten
    assert "without the rewrites" in bypassed.entry.broke.advice
    assert agent.ask().extends(bypassed)


def test_a_rewrite_that_raises_sends_the_clients_bytes_and_is_counted(monkeypatch):
    def broken(draft):
        raise RuntimeError

    monkeypatch.setattr("deepwarm.rewrites.stabilise.REWRITES", [*REWRITES, broken])
    agent = unsorted_agent()
    agent.proxy.expects_errors = True
    sent = agent.ask()
    assert (sent.plan.rewritten, sent.entry.status) == (False, 200)
    assert agent.proxy.stats()["rewrites"]["errors"] == 1


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{",
        b"\xff\xfe",
        b'{"model": 3}',
        b'{"model": "deepseek-flash", "messages": [7]}',
    ],
)
def test_a_body_that_cannot_be_understood_goes_as_it_is(dialect, body):
    plan = Proxy().pipeline.plan(getattr(dialects, dialect), body, b"", False, PEAK)
    assert (plan.body, plan.answer, plan.passive) == (body, None, "")


def test_unknown_fields_and_huge_integers_survive_a_rewrite(dialect):
    agent = unsorted_agent(dialect)
    agent.mangle = lambda turn: turn.but(reasoning=turn.reasoning.strip())
    agent.ask(reply=calls())
    agent.give("text")
    agent.history.pop()
    request = agent.request() | {"x_trace": 2**70 + 1}
    for item in request.get("messages") or request["input"]:
        item["x_mark"] = "kept"
    plan = agent.proxy.pipeline.plan(
        getattr(dialects, dialect), json.dumps(request).encode(), b"other", False, PEAK
    )
    sent = json.loads(plan.body)
    assert plan.rewritten
    assert sent["x_trace"] == 2**70 + 1
    assert sent.get("messages", sent.get("input"))[0]["x_mark"] == "kept"


def test_a_byte_order_mark_is_dropped():
    agent = Agent()
    agent.ask()
    agent.history.pop()
    sent = agent.proxy.send("chat", b"\xef\xbb\xbf" + json.dumps(agent.request()).encode())
    assert sent.plan.body.startswith(b"{")
    assert sent.entry.status == 200
