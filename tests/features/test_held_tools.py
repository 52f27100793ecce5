import json

import pytest

from deepwarm.features.holds.dispatcher import NAME
from deepwarm.prompt import Call
from tests.harness import (
    FLASH,
    LONG,
    NOTE,
    PATH,
    TOOLS,
    Agent,
    call,
    calls,
    result,
    says,
    started,
    user,
    well_under_way,
)

STOCK = {"type": "object", "properties": {"sku": {"type": "string"}}}


def listed(sent):
    return [tool.name for tool in sent.dialect.read(sent.body).tools]


def answering(agent, *replies):
    """Upstream gives these replies in turn. The result is the list of bodies that it gets."""
    upstream, waiting, asked = agent.proxy.upstream, list(replies), []
    complete = upstream.complete

    def scripted(dialect, body, *rest):
        asked.append(body)
        upstream.script = lambda _: waiting.pop(0) if waiting else says()
        return complete(dialect, body, *rest)

    upstream.complete = scripted
    return asked


def forbid_tools(agent, how):
    if how == "no tools":
        agent.tools = {}
    else:
        agent.extra["tool_choice"] = {"type": "none"} if agent.dialect == "messages" else "none"


@pytest.mark.parametrize("how", ["no tools", "tool_choice"])
def test_a_summary_request_is_tried_warm(dialect, how):
    agent = well_under_way(dialect)
    forbid_tools(agent, how)
    sent = agent.ask("Sum it up.")
    assert agent.stayed_warm
    assert "No tool can be called" in sent.note
    assert sent.entry.cache.broke is None


def test_a_summary_request_is_warm_though_its_calls_have_gained_a_default(dialect):
    agent = Agent(dialect)
    agent.ask(LONG, calls(made := call(path="a.py")))
    filled = Call(made.id, "read", '{"path": "a.py", "limit": 100}')
    agent.history[-1], agent.tools = agent.history[-1].but(calls=(filled,)), {}
    assert agent.give("text").entry.cache.broke is None
    assert agent.stayed_warm


@pytest.mark.parametrize("stream", [False, True])
def test_a_summary_that_calls_a_tool_is_dropped_and_both_requests_are_booked(dialect, stream):
    agent = well_under_way(dialect)
    agent.tools, agent.extra["stream"] = {}, stream
    asked = answering(agent, calls(), says("The summary."))
    agent.history.append(user("Sum it up."))
    own = json.dumps(agent.request()).encode()
    sent = agent.send()
    assert (sent.reply.text, sent.reply.calls, asked[1:]) == ("The summary.", (), [own])
    assert agent.proxy.stats()["totals"]["cost"] == pytest.approx(agent.proxy.upstream.bill.cost)


def test_after_a_dropped_reply_a_request_that_needs_mending_is_still_mended():
    agent = well_under_way(hold="eager")
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.ask(reply=calls())
    del agent.tools["shell"]
    answering(agent, calls(call("shell")), says("Done."))
    sent = agent.give("text")
    assert (sent.reply.text, "shell" in listed(sent)) == ("Done.", False)


@pytest.mark.parametrize(
    ("history", "hold"), [("short", "all"), (LONG, "facts")], ids=["cheap", "facts"]
)
def test_a_summary_request_goes_as_it_is_where_that_is_cheap_or_wanted(history, hold):
    agent = Agent(rewrites={"hold": hold})
    agent.work(history)
    agent.tools = {}
    assert not listed(agent.ask("Sum it up."))


def test_a_conversation_goes_on_after_a_summary_with_its_tools_or_without():
    agent = well_under_way()
    agent.tools = {}
    agent.ask("Sum it up.")
    assert not listed(agent.fork().ask("And in short?"))
    agent.tools = dict(TOOLS)
    assert "can be called again: read, shell" in agent.ask().note
    assert agent.stayed_warm


def test_a_rewind_to_just_after_a_summary_says_again_that_the_tools_are_back(dialect):
    agent = well_under_way(dialect)
    agent.tools = {}
    agent.ask("Sum it up.")
    agent.tools, length = dict(TOOLS), len(agent.history)
    agent.ask()
    agent.ask()
    del agent.history[length:]
    assert "can be called again" in agent.ask("Another way.").note


def test_a_summary_request_leaves_the_conversation_as_it_was():
    agent = well_under_way()
    aside = agent.fork()
    aside.tools = {}
    aside.ask("Sum it up.")
    assert NOTE not in agent.ask().prompt
    assert agent.stayed_warm


def test_flash_loads_a_late_tool_in_place_in_the_messages_dialect():
    agent = well_under_way("messages", model=FLASH)
    for name in ("stock", "audit"):
        agent.tools[name] = STOCK
        sent = agent.ask(reply=calls(call(name, sku="7")))
        assert agent.stayed_warm
        assert f'"name": "{name}"' in sent.prompt.rpartition("<｜User｜>")[2]
        agent.give("3 left")
        assert agent.stayed_warm
    del agent.history[5:]
    assert agent.ask("Another way.").prompt.count('"name": "stock"') == 1


@pytest.mark.parametrize("then", ["removed", "changed"])
def test_by_default_a_loaded_tool_that_goes_or_changes_is_a_break(then):
    agent = well_under_way("messages", model=FLASH)
    agent.tools["stock"] = STOCK
    agent.ask()
    agent.tools = TOOLS | ({"stock": PATH} if then == "changed" else {})
    assert "sku" not in agent.ask().prompt


@pytest.mark.parametrize("change", [{"stock": STOCK}, {"read": STOCK}, {"shell": None}])
def test_by_default_any_other_change_of_tools_is_a_break(dialect, change):
    agent = well_under_way(dialect)
    agent.tools = {name: schema for name, schema in (TOOLS | change).items() if schema}
    assert sorted(listed(agent.ask())) == sorted(agent.tools)
    assert not agent.stayed_warm


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("arguments", [{"sku": "7"}, '{"sku": "7"}'])
def test_a_late_tool_is_called_through_the_dispatcher(dialect, stream, arguments):
    agent = well_under_way(dialect, hold="eager")
    agent.tools["stock"], agent.extra["stream"] = STOCK, stream
    made = Call("call_late", NAME, json.dumps({"name": "stock", "arguments": arguments}))
    sent = agent.ask(reply=calls(made))
    assert agent.stayed_warm
    assert '"sku"' in sent.note
    assert [(c.name, json.loads(c.arguments)) for c in sent.reply.calls] == [
        ("stock", {"sku": "7"})
    ]
    assert agent.give("3 left").messages[-2].calls[0].name == NAME
    assert agent.last.entry.outcome.usage.miss < 30


@pytest.mark.parametrize("stream", [False, True])
def test_a_late_member_of_a_namespace_reaches_the_agent_with_its_namespace(stream):
    agent = well_under_way("responses", hold="eager")
    member = {"type": "function", "name": "stock", "parameters": STOCK}
    agent.history.append(user("How many?"))
    request = agent.request() | {"stream": stream}
    request["tools"].append(
        {"type": "namespace", "name": "shop", "description": "", "tools": [member]}
    )
    made = Call("call_late", NAME, '{"name": "shop__stock", "arguments": {}}')
    first = agent.proxy.send("responses", request, calls(made, reasoning="Look."))
    assert first.reply.calls == (Call("call_late", "stock", "{}", "shop"),)
    request["input"] += [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Look."}]},
        {
            "type": "function_call",
            "call_id": "call_late",
            "name": "stock",
            "namespace": "shop",
            "arguments": "{}",
        },
        {"type": "function_call_output", "call_id": "call_late", "output": "3"},
    ]
    assert agent.proxy.send("responses", request).entry.outcome.usage.miss < 30


def test_a_search_result_may_refer_to_a_late_tool_on_pro():
    agent = well_under_way("messages", hold="eager")
    agent.ask(reply=calls())
    agent.tools["stock"] = STOCK
    agent.history.append(result(agent.history[-1].calls[0], ""))
    request = agent.request()
    request["tools"][-1]["defer_loading"] = True
    request["messages"][-1]["content"][0]["content"] = [
        {"type": "tool_reference", "tool_name": "stock"}
    ]
    sent = agent.proxy.send("messages", request)
    assert sent.extends(agent.last)
    assert "<tool_result>stock</tool_result>" in sent.prompt


@pytest.mark.parametrize("through", ["shell", NAME])
def test_the_agent_never_gets_a_call_to_a_tool_that_it_withdrew(dialect, through):
    agent = well_under_way(dialect, hold="eager")
    del agent.tools["shell"]
    assert "can't be called now: shell" in agent.ask(reply=calls()).note
    assert agent.stayed_warm
    asked = answering(
        agent,
        calls(call(), Call("call_gone", through, '{"name": "shell", "arguments": {}}')),
        says("No."),
    )
    assert agent.give("text").reply.calls == ()
    assert (len(asked), listed(agent.last)) == (2, ["read"])


def test_after_a_dropped_reply_the_dispatcher_comes_back_only_with_a_break(dialect):
    agent = well_under_way(dialect, hold="eager")
    del agent.tools["shell"]
    answering(agent, calls(call("shell")))
    agent.ask()
    aside = agent.fork()
    aside.tools = {}
    aside.ask("Sum it up.")
    agent.ask()
    assert agent.stayed_warm
    agent.tools["stock"] = STOCK
    assert NAME in listed(agent.ask())


def test_a_tool_that_is_changed_and_changed_back_is_told_both_times(dialect):
    agent = well_under_way(dialect, hold="eager")
    for schema, told in ((STOCK, "sku"), (PATH, "limit")):
        agent.tools["read"] = schema
        assert told in agent.ask().note
        assert agent.stayed_warm


def test_a_rewind_past_the_note_on_a_late_tool_tells_of_it_again(dialect):
    agent = well_under_way(dialect, hold="eager")
    first = agent.last
    agent.tools["stock"] = STOCK
    agent.ask()
    agent.ask()
    del agent.history[5:]
    sent = agent.ask("Another way.")
    assert sent.extends(first)
    assert sent.prompt.count('"sku"') == 1


def test_held_tools_outlive_a_restart(dialect, tmp_path):
    with started(tmp_path / "state.db", rewrites={"hold": "eager"}) as proxy:
        agent = well_under_way(dialect, proxy=proxy)
        agent.tools = {"read": PATH, "stock": STOCK}
        agent.ask()
    with started(tmp_path / "state.db", rewrites={"hold": "eager"}) as agent.proxy:
        answering(agent, calls(call("shell")))
        aside = agent.fork()
        assert aside.ask("Run it.").reply.calls == ()
        assert agent.ask().prompt.count(NOTE) == agent.before.prompt.count(NOTE)
        assert agent.stayed_warm


def test_a_return_to_an_earlier_effort_finds_the_holds_that_the_cache_has():
    agent = well_under_way(hold="eager")
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.tools["stock"] = STOCK
    held = agent.ask()
    agent.extra["reasoning_effort"] = "max"
    assert NOTE not in agent.ask(reply=says(reasoning="Thought hard.")).prompt
    del agent.extra["reasoning_effort"]
    sent = agent.ask()
    assert sent.extends(held)
    assert "Thought hard." in sent.prompt


@pytest.mark.parametrize(("count", "is_held"), [(3, True), (1000, False)])
def test_too_many_changed_tools_to_read_are_a_plain_break(count, is_held):
    def tools(limit):
        described = PATH | {
            "description": f"Reads up to {limit} lines of a file, and gives their numbers."
        }
        return {f"tool_{number}": described for number in range(count)} | {"read": PATH}

    agent = Agent(rewrites={"hold": "eager", "hold_max_note_tokens": 10**6})
    agent.tools = tools(100)
    agent.work(LONG * 40)
    agent.tools = tools(200)
    sent = agent.ask()
    assert agent.stayed_warm is is_held
    assert is_held or sent.broke.cause == "tool-changed"
