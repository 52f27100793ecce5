"""Histories that go back and forth cost no more than they do directly."""

import pytest

from tests.harness import FLASH, LONG, PATH, PRO, SYSTEM, Agent, Proxy, calls, started, system, user

DATED = f"{SYSTEM}\nToday's date: 2026-03-01"
PLAN = "You only plan.\nToday's date: 2026-03-02\nNever edit a file."


def misses(story, dialect="chat", model=PRO, prompt=DATED):
    """The misses of a story's last request, and of all of them: through deepwarm, and directly."""
    agents = [Agent(dialect, prompt, proxy, model) for proxy in (Proxy(), Proxy(features=[]))]
    for agent in agents:
        agent.proxy.upstream.is_loose = True
        agent.work(LONG)
        story(agent)
    last = [agent.last.entry.outcome.usage.miss for agent in agents]
    return last, [agent.proxy.upstream.bill.miss_tokens for agent in agents]


def next_day(agent):
    agent.system = agent.system.replace("03-01", "03-02")
    agent.work(LONG[:9000])


def with_fewer_tools(agent):
    tools, agent.tools = agent.tools, {"shell": agent.tools["shell"]}
    agent.ask()
    agent.tools = tools


def with_another_prompt(agent):
    prompt, agent.system = agent.system, PLAN
    agent.ask()
    agent.system = prompt


def with_one_more_rule(agent):
    prompt = agent.system
    agent.system += "\nYou may push."
    agent.ask()
    agent.system = prompt


def with_another_model(agent):
    model, agent.model = agent.model, FLASH if agent.model == PRO else PRO
    agent.ask()
    agent.model = model


EXCURSIONS = [with_fewer_tools, with_another_prompt, with_one_more_rule, with_another_model]


@pytest.mark.parametrize("model", [PRO, FLASH])
@pytest.mark.parametrize("excursion", EXCURSIONS)
def test_a_return_takes_up_the_form_that_the_cache_has(dialect, model, excursion):
    def story(agent):
        next_day(agent)
        for _ in range(2):
            excursion(agent)
            agent.ask()

    (ours, direct), _ = misses(story, dialect, model)
    assert ours <= direct + 50 < 200  # A tool that comes back may be loaded in a note.


def test_a_return_is_warm_though_a_fork_has_broken_since():
    def story(agent):
        next_day(agent)
        agent.work()
        fork, prompt = agent.fork(), agent.system
        agent.system = PLAN
        agent.ask()
        fork.history[1] = user("Read another file.")
        fork.system = fork.system.replace("03-02", "03-03")
        fork.ask()
        agent.system = prompt
        agent.ask()

    (ours, direct), _ = misses(story)
    assert ours <= direct + 50 < 200


@pytest.mark.parametrize("excursion", EXCURSIONS)
def test_a_return_is_warm_after_a_restart(tmp_path, excursion):
    with started(tmp_path / "state.db") as proxy:
        agent = Agent(prompt=DATED, proxy=proxy)
        agent.work(LONG)
        next_day(agent)
        before = agent.last
        excursion(agent)
    with started(tmp_path / "state.db") as agent.proxy:
        assert agent.ask().extends(before)


@pytest.mark.parametrize("excursion", [with_another_prompt, with_one_more_rule])
def test_a_return_brings_back_nothing_that_was_withdrawn(excursion):
    agent = Agent(prompt=DATED)
    agent.mangle = lambda turn: turn.but(reasoning=None)
    agent.work(LONG)
    next_day(agent)
    excursion(agent)
    sent = agent.ask()
    assert "Never edit" not in sent.prompt
    assert "You may push" not in sent.prompt
    assert not sent.messages[-2].reasoning  # It was written under the text that is gone.


def test_a_new_conversation_has_its_tools_in_the_order_that_they_had_before():
    first = Agent()
    first.work()
    first.tools["append"] = PATH
    second = Agent(proxy=first.proxy)
    second.tools = first.tools
    assert first.ask().body["tools"] == second.ask().body["tools"]


def at_a_depth(agent, message, depth):
    """Ask, with a message that stands so far from the end."""
    agent.history = [m for m in agent.history if m != message] + [user(f"{len(agent.history)}?")]
    agent.history.insert(len(agent.history) - depth, message)
    return agent.send()


@pytest.mark.parametrize("depth", range(6))
def test_a_system_message_at_a_fixed_depth_costs_pro_no_more(depth):
    note = system("Answer in verse. " * 40)

    def story(agent):
        agent.ask(), agent.ask(), agent.ask()
        for _ in range(8):
            sent = at_a_depth(agent, note, depth)
            assert sent.prompt.count(note.text) == 1

    (ours, direct), (all_ours, all_direct) = misses(story)
    assert ours <= direct
    assert all_ours <= all_direct


@pytest.mark.parametrize("model", [PRO, FLASH])
@pytest.mark.parametrize("message", [system("Answer in verse."), user("Answer in verse.")])
@pytest.mark.parametrize("depth", range(5))
def test_a_message_at_a_fixed_depth_breaks_twice_at_most(dialect, model, message, depth):
    agent = Agent(dialect, model=model)
    agent.work(LONG), agent.ask(), agent.ask(), agent.ask()
    warm = [at_a_depth(agent, message, depth) and agent.stayed_warm for _ in range(8)]
    assert warm[2:] == [True] * 6
    assert message.text in agent.last.prompt


def test_a_return_is_warm_after_a_rewind_to_a_result_that_was_sent_twice(dialect):
    def story(agent):
        agent.ask("Read on.", calls())
        place = len(agent.history)
        agent.fork().give("A line.")
        agent.system = agent.system.replace("03-01", "03-02")
        agent.give("A line.")
        tools, agent.tools = agent.tools, {"read": PATH}
        agent.ask()
        del agent.history[place:]
        agent.give("A line.")
        agent.tools = tools
        agent.ask()

    (ours, direct), _ = misses(story, dialect)
    assert ours < direct + 100


def test_a_rewind_past_a_break_lets_go_of_held_facts_and_is_no_dearer_in_all(dialect):
    def story(agent):
        agent.ask("One.")
        place, agent.tools = len(agent.history) - 2, {"read": PATH}
        agent.history.pop()
        agent.send()
        agent.system = agent.system.replace("a.py", "b.py")
        agent.ask("Two.")
        for question in ("Three.", "Four."):
            del agent.history[place:]
            agent.ask(question)

    _, (ours, direct) = misses(story, dialect, prompt=f"{SYSTEM}\nGit status:\n?? a.py")
    assert ours < direct + 100


def test_a_clock_is_held_when_the_reply_to_a_break_is_made_again(dialect):
    agent = Agent(dialect, f"{SYSTEM}\nCurrent time: 2026-03-01 09:00")
    agent.work(LONG)
    agent.system = agent.system.replace("short", "long")
    agent.ask()
    agent.history.pop()
    agent.system = agent.system.replace("09:00", "09:30")
    sent = agent.send()
    assert ("freeze_timestamps" in sent.actions, sent.broke) == (True, None)


def test_a_floating_message_that_is_reworded_misses_once(dialect):
    def story(agent):
        for turn in range(10):
            agent.history.append(user(f"Turn {turn}. {'I walk on. ' * 400}"))
            agent.ask("Write darkly." if turn < 8 else "The inn is on fire.")
            del agent.history[-2]

    (last, _), (ours, direct) = misses(story, dialect)
    assert (last < 2000, ours < direct) == (True, True)


def test_a_line_that_a_person_moves_is_not_taken_for_the_agents_floating_one(dialect):
    agent, line, address = Agent(dialect), "\n[Answer briefly.]", "\nShip it to Elm Street."
    for turn in range(8):
        agent.history[1:] = [m.but(text=m.text.removesuffix(line)) for m in agent.history[1:]]
        if turn == 7:
            agent.history[:] = [m.but(text=m.text.removesuffix(address)) for m in agent.history]
        sent = agent.ask(f"Order {turn}. {LONG[:4000]}End.{address * (turn in (4, 7))}{line}")
    assert sent.prompt.count(address) == 1


def test_a_note_stays_where_it_is_though_the_client_alters_each_reply(dialect):
    def story(agent):
        agent.mangle = lambda turn: turn if turn.calls else turn.but(text=f"{turn.text} (edited)")
        agent.system = agent.system.replace("03-01", "03-02")
        for turn in range(6):
            agent.ask(f"Turn {turn}. {LONG[:6000]}")

    _, (ours, direct) = misses(story, dialect)
    assert ours < direct - 10_000


def test_a_moving_reminder_stays_held_when_its_count_goes_back(dialect):
    agent, closing = Agent(dialect), "</system-reminder>\n"
    for turn, count in enumerate([1, 2, 3, 4, 5, 6, 5]):
        agent.history[1:] = [m.but(text=m.text.split(closing)[-1]) for m in agent.history[1:]]
        sent = agent.ask(f"<system-reminder>\nOpen tickets: {count}\n{closing}Turn {turn}.\n{LONG}")
    assert (agent.stayed_warm, sent.broke) == (True, None)
