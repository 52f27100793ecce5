"""A client that regroups turns, in a conversation that has also gone upstream in its grouping."""

import json

import pytest

from deepwarm.prompt import Call
from tests.harness import Agent, Proxy, call, calls, result, says
from tests.promises.habits import merged, split


class Regrouper(Agent):
    regroup = staticmethod(merged)

    def request(self):
        sent = self.fork()
        sent.history = self.regroup(self.history)
        return Agent.request(sent)


def with_a_merged_branch(dialect):
    """One branch went upstream as the client grouped it, so it fits that grouping best."""
    agent = Regrouper(dialect)
    agent.ask("What is in app.py?", says())
    agent.ask("Look around.", calls())
    agent.give("a.py", calls())
    branch = agent.fork()
    agent.give("b.py", says())
    agent.ask("Read on.", calls())
    branch.history.append(result(branch.history[-1].calls[0], "c.py"))
    branch.send(bypass=True)
    agent.give("d.py", says())
    return agent


def test_a_retry_goes_as_the_same_bytes_though_another_branch_fits_its_grouping(dialect):
    agent = with_a_merged_branch(dialect)
    first = agent.ask("Thanks.")
    agent.history.pop()
    assert agent.send(first.reply).raw == first.raw


def test_another_question_in_place_of_the_last_keeps_the_turns_as_the_model_wrote_them(dialect):
    agent = with_a_merged_branch(dialect)
    answered = agent.last
    agent.ask("Thanks.")
    del agent.history[-2:]
    assert agent.ask("Go on.").extends(answered)


@pytest.mark.parametrize("aside", [{"system": "Write a title."}, {"tools": {}}])
def test_a_side_request_in_the_clients_grouping_leaves_the_conversation_warm(dialect, aside):
    agent = Regrouper(dialect)
    agent.regroup = split
    agent.ask("Look around.", calls(call(), call()))
    agent.give("a.py", says())
    other = agent.fork()
    for name, value in aside.items():
        setattr(other, name, value)
    other.ask("Go on.", bypass=True)
    agent.ask("Go on.")
    assert agent.stayed_warm


def test_other_conversations_with_the_same_call_ids_are_passed_over(dialect):
    def read(number, path):
        return calls(Call(f"call_{number}", "read", json.dumps({"path": path}))).but(text=path)

    proxy = Proxy()
    first, *others = (Regrouper(dialect, proxy=proxy) for _ in range(6))
    for number, agent in enumerate([first, *others]):
        agent.ask(f"Look at part {number}.", read(0, f"{number}.py"))
        agent.give("text", read(1, f"{number}.md"))
    first.give("text")
    assert first.stayed_warm


def test_a_fallback_in_a_twin_with_the_same_call_ids_turns_nothing_off(dialect):
    def opened(proxy, name, *made):
        agent = Regrouper(dialect, proxy=proxy)
        agent.regroup = split
        agent.ask("hi", says("Hello!"))
        agent.ask(
            f"Read {name}.", calls(*(Call(id, "read", f'{{"path":"{name}"}}') for id in made))
        )
        return agent

    proxy = Proxy()
    twin, complete = opened(proxy, "a.py", "call_8", "call_9"), proxy.upstream.complete
    bodies = iter([b"{}"])  # Upstream refuses the next try, which has regrouped turns.
    proxy.upstream.complete = lambda form, body, *rest: complete(form, next(bodies, body), *rest)
    assert twin.give("Text.", calls(Call("call_1", "read", "{}"))).actions == "fallback"
    agent = opened(proxy, "b.py", "call_0", "call_1")
    assert "regroup_turns" in agent.give("Text.").actions
