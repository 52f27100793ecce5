import gc
import json
import tracemalloc

import pytest

from deepwarm import dialects
from deepwarm.history import store
from deepwarm.prompt import Call, Reply, Usage
from tests.harness import LONG, NOTE, PEAK, SYSTEM, Agent, Proxy, calls, result, says, user

SAME_CALL = Call("call_0", "read", '{"path": "a.py"}')


def forgetful(proxy, prompt=SYSTEM):
    agent = Agent(prompt=prompt, proxy=proxy)
    agent.mangle = lambda turn: turn.but(reasoning=None)
    return agent


def test_conversations_with_the_same_opening_and_call_ids_keep_their_own_reasoning():
    proxy = Proxy()
    agents = [forgetful(proxy, f"{SYSTEM}\nWorking directory: /srv/{n}") for n in range(30)]
    for number, agent in enumerate(agents):
        agent.ask("Hello.", calls(SAME_CALL, reasoning=f"thought {number}"))
    restored = [agent.give("text").messages[2].reasoning for agent in agents]
    assert restored == [f"thought {number}" for number in range(30)]


def test_nothing_crosses_between_keys():
    agent = forgetful(Proxy())
    agent.ask("Hello.", calls(SAME_CALL, reasoning="private"))
    agent.key = b"another"
    sent = agent.give("text")
    assert "private" not in sent.prompt
    assert not sent.entry.continues


def test_a_first_request_is_never_given_another_conversations_context():
    proxy = Proxy()
    Agent(prompt="Date: 2026-03-01", proxy=proxy).ask("Hello.")
    assert not Agent(prompt="Date: 2026-03-02", proxy=proxy).ask("Hello.").plan.rewritten


def test_a_stranger_with_the_same_reply_gets_neither_context_nor_reasoning():
    proxy = Proxy()
    forgetful(proxy, "Date: 2026-03-01").ask("Hello.", calls(SAME_CALL, reasoning="private"))
    stranger = forgetful(proxy, "Date: 2026-03-02")
    stranger.history += [user("Other words."), calls(SAME_CALL), result(SAME_CALL, "text")]
    prompt = stranger.send().prompt
    assert not any(text in prompt for text in ("2026-03-01", "private", NOTE))


def test_twins_that_fit_equally_well_get_nothing_of_each_other():
    proxy = Proxy()
    bob, ann = (forgetful(proxy, f"{SYSTEM}\nGit branch: {name}") for name in ("bob", "private"))
    bob.ask("Hi.", says("Hello!"))
    ann.ask("Hi.", says("Hello!", "private"))
    bob.system += "-2"
    assert "private" not in bob.ask().prompt


def test_reasoning_is_not_restored_for_another_user_id():
    agent = forgetful(Proxy())
    agent.ask("Hi.", says("Hello!", "private"))
    agent.extra["user_id"] = "someone else"
    assert "private" not in agent.ask().prompt


def test_a_side_request_does_not_disturb_the_conversation(dialect):
    agent = Agent(dialect, f"{SYSTEM}\nDate: 2026-03-01")
    before = agent.work()
    aside = agent.fork()
    aside.system = "Name this chat."
    assert aside.ask("Title?").entry.broke.expected == "side-request"
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    sent = agent.ask()
    assert sent.extends(before)
    assert sent.entry.broke is None


def test_the_least_recently_used_conversation_is_forgotten_at_the_cost_of_a_miss():
    proxy = Proxy(memory={"max_mb": 0.2})
    old, busy = forgetful(proxy), forgetful(proxy)
    old.work()
    busy.work()
    for _ in range(8):
        Agent(proxy=proxy).work(LONG)
        assert busy.ask().entry.continues
    sent = old.ask()
    assert (sent.entry.continues, sent.entry.status) == (False, 200)


@pytest.mark.parametrize(
    "text", ["ok", "line\n\n" * 400, "行" * 2000], ids=["tiny", "code", "wide"]
)
def test_the_store_holds_no_more_memory_than_it_counts(dialect, text):
    pipeline = Proxy().pipeline
    requests = []
    for _ in range(10):
        agent = Agent(dialect)
        agent.history.append(user(text))
        for _ in range(12):
            reply = calls()
            requests.append((json.dumps(agent.request()).encode(), reply))
            agent.history += [reply, result(reply.calls[0], text + reply.calls[0].id)]
    tracemalloc.start()
    for body, reply in requests:
        plan = pipeline.plan(getattr(dialects, dialect), body, b"", False, PEAK)
        pipeline.settle(plan, 200, Reply(reply, Usage(1, 1, 1)))
    pipeline.ledger = pipeline._memo = plan = None
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held <= pipeline.store.size <= 3 * held


def test_a_lookup_aligns_one_branch_however_many_are_stored(monkeypatch):
    proxy = Proxy()
    agents = [Agent(proxy=proxy) for _ in range(100)]
    for number, agent in enumerate(agents):
        agent.ask(f"Task {number}.", says("Done."))
    aligned, align = [], store.align
    monkeypatch.setattr(store, "align", lambda *args: aligned.append(1) or align(*args))
    assert agents[0].ask().entry.continues
    assert len(aligned) == 1
