import gc
import json
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from deepwarm import dialects
from deepwarm.context.marks import Marks
from deepwarm.features.guard.moves import reader_for
from deepwarm.history import store, trees
from deepwarm.prompt import Call
from deepwarm.simulator.deepseek import Simulator
from tests.harness import LONG, NOTE, SYSTEM, Agent, Proxy, calls, result, says, user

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
    assert not sent.has_parent


def test_a_first_request_is_never_given_another_conversations_context():
    proxy = Proxy()
    Agent(prompt="Date: 2026-03-01", proxy=proxy).ask("Hello.")
    assert not Agent(prompt="Date: 2026-03-02", proxy=proxy).ask("Hello.").rewritten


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
    assert aside.ask("Title?").entry.cache.broke.expected == "side-request"
    agent.system = f"{SYSTEM}\nDate: 2026-03-02"
    sent = agent.ask()
    assert sent.extends(before)
    assert sent.entry.cache.broke is None


def test_the_least_recently_used_conversation_is_forgotten_at_the_cost_of_a_miss():
    proxy = Proxy(memory={"max_mb": 0.2})
    old, busy = forgetful(proxy), forgetful(proxy)
    old.work()
    busy.work()
    for _ in range(8):
        Agent(proxy=proxy).work(LONG)
        assert busy.ask().has_parent
    sent = old.ask()
    assert (sent.has_parent, sent.entry.outcome.status) == (False, 200)


@pytest.mark.parametrize(
    "text", ["ok", "line\n\n" * 400, "行" * 2000], ids=["tiny", "code", "wide"]
)
def test_the_store_holds_no_more_memory_than_it_counts(dialect, text):
    proxy, requests = Proxy(), []
    for _ in range(10):
        agent = Agent(dialect)
        agent.history.append(user(text))
        for _ in range(12):
            reply, body = calls(), json.dumps(agent.request()).encode()
            response = Simulator(lambda _, r=reply: r).complete(
                getattr(dialects, dialect), body, b"", 0
            )
            requests.append((body, response))
            agent.history += [reply, result(reply.calls[0], text + reply.calls[0].id)]
    for body, response in requests[:3]:
        proxy.upstream.complete = lambda *_, r=response: r
        proxy.send(dialect, body, key=b"loads what is only loaded once")
    store = proxy.core.store
    counted = store.size
    tracemalloc.start()
    for body, response in requests:
        proxy.upstream.complete = lambda *_, r=response: r
        proxy.send(dialect, body)
    proxy = agent = None
    reader_for.cache_clear()  # The guard's cache has a bound of its own.
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # A table that the whole process shares may happen to grow meanwhile.
    assert 0.95 * held <= store.size - counted <= 3 * held


@pytest.mark.parametrize("prompt", [SYSTEM, "Name this chat."], ids=["the same prompt", "another"])
def test_a_side_request_each_turn_costs_only_its_own_tail(dialect, prompt):
    proxy = Proxy(memory={"max_mb": 16})
    other, agent = Agent(dialect, proxy=proxy), Agent(dialect, proxy=proxy)
    other.work()
    for number in range(36):
        agent.work(f"file {number}\n{LONG[:16_000]}")
        aside = agent.fork()
        aside.system = prompt
        aside.ask("Title?")
    assert proxy.core.store.size < 3 * 2**20
    assert other.ask().has_parent


@pytest.mark.parametrize("length", [1, 70], ids=["a side request", "a sub-agent"])
def test_a_miss_after_a_fork_is_reported(dialect, length):
    agent = Agent(dialect)
    agent.work(LONG)
    fork = agent.fork()
    for _ in range(length):
        fork.ask("What else?")
    agent.proxy.upstream = Simulator()  # Its cache is cold.
    broke = agent.ask("Go on.").entry.cache.broke
    assert (broke.kind, broke.rebilled_tokens > 10_000) == ("unexplained", True)


def test_fields_that_the_proxy_does_not_know_are_counted():
    proxy = Proxy()
    message = {"role": "user", "content": "Hi.", "x_trace": ["x" * 1_000_000, *range(1000, 50_000)]}
    proxy.send("chat", {"model": "deepseek-flash", "messages": [message]})
    assert proxy.core.store.size > 2_300_000


def test_a_held_clock_costs_no_more_memory_as_the_steps_go_by():
    agent = Agent()
    for minute in range(40):
        agent.system = f"{LONG}\nCurrent date and time is: 2026-03-01 10:{minute:02}"
        agent.give("text", calls()) if minute else agent.ask(reply=calls())
    assert agent.proxy.core.store.size < 12 * len(LONG)


def test_a_lookup_aligns_one_branch_however_many_are_stored(monkeypatch):
    proxy = Proxy()
    agents = [Agent(proxy=proxy) for _ in range(100)]
    for number, agent in enumerate(agents):
        agent.ask(f"Task {number}.", says("Done."))
    aligned, align = [], store.align
    monkeypatch.setattr(store, "align", lambda *args: aligned.append(1) or align(*args))
    assert agents[0].ask().has_parent
    assert len(aligned) == 1


def test_a_fork_that_breaks_its_own_prefix_leaves_its_parents_warm():
    agent = Agent(prompt=f"{SYSTEM}\nGit branch: a")
    agent.work()
    agent.system = f"{SYSTEM}\nGit branch: b"
    before, fork = agent.ask(), agent.fork()
    fork.ask()
    fork.system = fork.system.replace("branch: b", "branch: c")
    fork.ask(bypass=True)
    agent.system = f"{SYSTEM}\nGit branch: d"
    assert agent.ask("Something else.").extends(before)


def test_a_conversation_goes_on_while_a_large_step_is_being_weighed_in_a_thread(monkeypatch):
    weighing, other_is_booked, was_in_time, weigh = Event(), Event(), [], trees._weigh

    def slow_to_weigh(part):
        if part == "A huge question.":
            weighing.set()
            was_in_time.append(other_is_booked.wait(20))
        return weigh(part)

    monkeypatch.setattr(trees, "_weigh", slow_to_weigh)
    small = Agent()
    small.work()
    large = Agent(proxy=small.proxy)
    with ThreadPoolExecutor() as pool:
        booking = pool.submit(large.ask, "A huge question.")
        assert weighing.wait(20)
        assert small.ask().entry.continues
        other_is_booked.set()
    assert booking.result() and all(was_in_time)
    assert large.ask().entry.continues


def test_a_tree_that_is_forgotten_and_made_anew_while_it_grows_leaves_no_copy(monkeypatch):
    proxy, steps = Proxy(), []
    proxy.core.archive.keep = lambda step, *_: steps.append(step)
    agent = Agent(proxy=proxy)
    agent.work()
    agent.fork().ask("A sibling."), agent.ask("A huge question."), Agent(proxy=proxy).ask()
    *_, sibling, huge, stranger = steps
    tiny, add, grown = store.Store(1, Marks()), trees.Tree.add, weakref.WeakSet()

    def interrupted(tree, step):
        grown.add(tree)
        if step is huge:
            tiny.add(stranger), tiny.add(sibling)
        add(tree, step)

    monkeypatch.setattr(trees.Tree, "add", interrupted)
    tiny.add(huge)
    gc.collect()
    assert list(grown) == [tiny.tree(huge.lineage.tree)]
