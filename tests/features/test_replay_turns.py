import pytest

from deepwarm.prompt import Call
from tests.harness import Agent, call, calls, result, says, user

WROTE = '{"path": "a.py", "depth": 1.0}'


def returns(dialect, arguments=WROTE, reasoning="Deep thought.\n", **settings):
    """The model makes one call, and the client sends it back like this."""
    agent = Agent(dialect, **settings)
    agent.ask(reply=calls(Call("call_1", "read", WROTE), reasoning="Deep thought.\n"))
    agent.mangle = lambda t: t.but(reasoning=reasoning, calls=(Call("call_1", "read", arguments),))
    return agent.give("text")


@pytest.mark.parametrize("reasoning", [None, "", "Deep thought.", "Deep"])
def test_reasoning_that_was_dropped_or_trimmed_is_restored(dialect, reasoning):
    assert "<think>Deep thought.\n</think>" in returns(dialect, reasoning=reasoning).prompt


@pytest.mark.parametrize(
    "arguments",
    [
        '{"depth":1.0,"path":"a.py"}',
        '{"path":"a.py","depth":1}',
        '{"limit":100,"path":"a.py","depth":1}',
    ],
)
def test_respelled_arguments_go_back_as_the_model_wrote_them(dialect, arguments):
    assert returns(dialect, arguments).prompt == returns(dialect).prompt


@pytest.mark.parametrize(
    "arguments",
    [
        '{"path":"b.py","depth":1}',
        '{"path":"a.py","depth":1,"limit":5}',
        '{"path":"a.py"}',
        '{"path":"a.py","depth":true}',
    ],
)
def test_any_other_change_to_a_call_stands_and_gets_no_reasoning(dialect, arguments):
    turn = returns(dialect, arguments, reasoning=None).messages[2]
    assert (turn.calls[0].arguments, turn.reasoning.strip()) == (arguments, "")


def test_reasoning_that_the_client_rewrote_stands(dialect):
    assert returns(dialect, reasoning="Other.").messages[2].reasoning == "Other."


def test_unknown_reasoning_goes_as_empty_so_that_the_request_passes(dialect):
    agent, made = Agent(dialect), call()
    agent.history += [user("Look."), calls(made, reasoning=None), result(made, "text")]
    sent = agent.send()
    assert sent.entry.outcome.status == 200
    assert sent.messages[2].reasoning == (" " if dialect == "responses" else "")


def test_reasoning_is_not_restored_after_an_edited_message(dialect):
    agent = Agent(dialect)
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.ask("My password is hunter2.", calls(reasoning="They said hunter2."))
    assert "They said hunter2." in agent.give("text").prompt
    agent.history[1] = user("Hello.")
    assert "hunter2" not in agent.ask().prompt


def test_reasoning_outlives_a_change_of_tools(dialect):
    agent = Agent(dialect)
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.work()
    agent.tools["write"] = {"type": "object"}
    assert "I need a tool." in agent.ask().prompt


def test_reasoning_that_is_dropped_only_later_is_replayed(dialect):
    agent = Agent(dialect)
    before = agent.work()
    agent.mangle = lambda turn: turn.but(reasoning=None)
    assert agent.ask().extends(before)


def test_nothing_is_added_when_thinking_is_off():
    agent = Agent()
    agent.extra["thinking"] = {"type": "disabled"}
    agent.ask(reply=calls(reasoning=None))
    assert not agent.give("text", says(reasoning=None)).rewritten


def test_replay_can_be_switched_off():
    sent = returns("chat", reasoning=None, rewrites={"replay_turns": False})
    assert (sent.rewritten, sent.entry.outcome.status) == (False, 400)
    assert "replay_turns" in sent.entry.outcome.explanation


@pytest.mark.parametrize("kept", ["", "Let me"])
def test_reasoning_that_is_cut_on_purpose_costs_no_more_than_going_direct(kept):
    proxied, direct = Agent(), Agent(server={"observe": True})
    for agent in (proxied, direct):
        agent.mangle = lambda turn: turn.but(reasoning=kept)
        agent.ask(reply=calls(reasoning="Let me think. " * 300))
        for _ in range(50):
            agent.give("text", calls(reasoning="Let me think. " * 300))
    assert proxied.proxy.upstream.bill.input_cost <= direct.proxy.upstream.bill.input_cost


def test_reasoning_that_is_emptied_at_each_new_user_turn_is_not_carried_on():
    proxied, direct = Agent(), Agent(server={"observe": True})
    for agent in (proxied, direct):
        for _ in range(8):
            agent.history = [m.but(reasoning="") if m.reasoning else m for m in agent.history]
            agent.ask(reply=calls(reasoning="Let me think. " * 300))
            for step in range(4):
                agent.give("text", calls(reasoning="Let me think. " * 300) if step < 3 else None)
    assert proxied.proxy.upstream.bill.input_cost <= 1.01 * direct.proxy.upstream.bill.input_cost
