"""Values and state: a break by default, and held once they tick or are marked."""

import re

import pytest

from tests.harness import LONG, NOTE, SYSTEM, Agent, calls, says, started, user, well_under_way
from tests.promises.clients import Regrouper
from tests.promises.floating import Floating

TICKING = [
    "Iteration {} of 50.",
    "Осталось шагов: {}",
    "Balance: -{}.50",
    "Uhrzeit: 25.12.2026, 1{}:00",
    '{{\n  "message_id": "3f2a9c1e-77b0-4c55-9d0e-aa41c7e0b51{}"\n}}',
    "请求编号：9fK2aQx{}",
]


def remembering(line, prompt=SYSTEM):
    return f"{prompt}\n<memory>\n{line}\n</memory>\nAsk before you delete."


def change(agent, prompt):
    agent.system = prompt
    agent.ask()
    return agent.stayed_warm


@pytest.mark.parametrize("line", TICKING)
def test_a_value_is_held_from_its_third_change_and_told_as_it_is(dialect, line):
    agent = well_under_way(dialect, remembering(line.format(1)))
    warm = [change(agent, remembering(line.format(number))) for number in range(2, 7)]
    assert warm == [False, False, True, True, True]
    now = max(line.format(6).split("\n"), key=len)
    assert agent.last.note.endswith(f"reads:\n{now}\n</context-update>")
    assert not agent.ask().note


def test_a_value_ticks_over_the_requests_of_a_tool_loop():
    agent, warm = well_under_way(prompt=f"{SYSTEM}\nStep 1"), []
    agent.ask(reply=calls())
    for step in range(2, 6):
        agent.system = f"{SYSTEM}\nStep {step}"
        agent.give("text", calls())
        warm.append(agent.stayed_warm)
    assert warm == [False, False, True, True]
    assert agent.last.note.count("Step 5") == 1
    assert "Step 4" not in agent.last.note


def test_a_value_ticks_over_user_turns_that_have_tool_calls_between_them():
    agent, warm = well_under_way(prompt=f"{SYSTEM}\nTurn 1"), []
    for turn in range(2, 6):
        agent.system = f"{SYSTEM}\nTurn {turn}"
        agent.ask(reply=calls())
        warm.append(agent.stayed_warm)
        agent.give("text", calls())
        agent.give("text")
    assert warm == [False, False, True, True]


def test_a_message_that_floats_is_no_user_turn():
    agent, warm = Regrouper(prompt=f"{SYSTEM}\nTurn 1"), []
    agent.floating = Floating("user", 0, "[Answer in verse.]")
    agent.work(LONG)
    for turn in range(2, 6):
        agent.system = f"{SYSTEM}\nTurn {turn}"
        agent.ask(reply=calls())
        warm.append(agent.stayed_warm)
        agent.give("text")
    assert warm == [False, False, True, True]


def test_a_value_that_ticked_only_in_another_fork_is_withdrawn():
    agent = well_under_way(prompt=f"{SYSTEM}\nLimit: 1")
    agent.ask()
    fork = agent.fork()
    fork.history[-2:] = [user("Another question."), says("An answer from a cache.")]
    for limit in range(2, 20):
        change(agent, f"{SYSTEM}\nLimit: {limit}")
    for limit in (19, 80):
        change(fork, f"{SYSTEM}\nLimit: {limit}")
    assert not re.search(r"Limit: (?!80)", fork.last.prompt)


def test_a_line_that_a_note_added_is_withdrawn_at_that_note_though_a_value_has_ticked():
    agent = well_under_way(prompt=f"{SYSTEM}\nStep 1")
    for step in range(2, 7):
        change(agent, f"{SYSTEM}\nStep {step}")
    before = agent.ask()
    change(agent, f"{SYSTEM}\nStep 6\nYou may push.")
    change(agent, f"Be kind.\n{SYSTEM}\nStep 6")
    assert agent.last.extends(before)
    assert "You may push" not in agent.last.prompt


@pytest.mark.parametrize("between", ["a user turn", "a tool call"])
def test_a_value_that_changes_now_and_then_never_ticks(between):
    agent = well_under_way(prompt=f"{SYSTEM}\nRefund limit: $9000")
    agent.ask(reply=calls() if between == "a tool call" else None)
    for limit in (5000, 2000, 500, 100, 50):
        agent.system = f"{SYSTEM}\nRefund limit: ${limit}"
        for step in range(2):
            agent.give(
                f"Order {limit + step}.", calls()
            ) if between == "a tool call" else agent.ask()
            assert agent.last.messages[0].text == agent.system


@pytest.mark.parametrize(
    "then",
    [
        "Step 5 of 20.\nLimit: 50",
        "Step 5 of 50!\nLimit: 50",
        "Step 5 of 50.\nLimit: 5",
        "Limit: 50",
    ],
    ids=["another value in its line", "its words", "another line", "its removal"],
)
def test_a_ticking_value_lets_nothing_else_change(then):
    agent = well_under_way(prompt=remembering("Step 1 of 50.\nLimit: 50"))
    assert [change(agent, remembering(f"Step {n} of 50.\nLimit: 50")) for n in (2, 3, 4)][-1]
    assert not change(agent, remembering(then))
    assert NOTE not in agent.last.prompt


def test_a_line_does_not_tick_because_its_like_does_elsewhere():
    prompt = "Searches\nLeft: {}\nRefunds\nLeft: {}".format
    agent = well_under_way(prompt=prompt(9, 9))
    assert [change(agent, prompt(left, 9)) for left in (8, 7, 6)][-1]
    assert not change(agent, prompt(6, 0))


def test_what_ticks_in_one_conversation_teaches_no_other():
    first = well_under_way(prompt=remembering("Step 1"))
    assert [change(first, remembering(f"Step {n}")) for n in (2, 3, 4)][-1]
    second = Agent(prompt=remembering("Step 1"), proxy=first.proxy)
    second.work(LONG)
    assert not change(second, remembering("Step 2"))


def test_a_value_goes_on_ticking_after_a_restart(tmp_path):
    with started(tmp_path / "state.db") as proxy:
        agent = well_under_way(prompt=remembering("Step 1"), proxy=proxy)
        assert not any(change(agent, remembering(f"Step {n}")) for n in (2, 3))
    with started(tmp_path / "state.db") as agent.proxy:
        assert change(agent, remembering("Step 4"))


@pytest.mark.parametrize(
    ("history", "hold"), [("short", "all"), (LONG, "facts")], ids=["cheap", "facts"]
)
def test_a_value_is_not_held_where_a_break_is_cheap_or_only_facts_are_wanted(history, hold):
    agent = Agent(prompt=f"{SYSTEM}\nStep 1", rewrites={"hold": hold})
    agent.work(history)
    assert not any(change(agent, f"{SYSTEM}\nStep {step}") for step in range(2, 7))


def test_a_rewind_to_before_a_redaction_does_not_bring_back_the_value():
    agent = well_under_way(prompt=remembering("Name: Joan Doe"), hold="eager")
    agent.ask()
    change(agent, remembering("Name: [REDACTED]"))
    del agent.history[-4:]
    change(agent, remembering("Name: Bob"))
    assert "Joan" not in agent.last.prompt


def test_a_value_in_a_persons_words_is_an_edit():
    agent = Agent(rewrites={"hold": "eager"})
    agent.ask("Order 3 boxes.")
    agent.work(LONG)
    agent.history[1] = user("Order 4 boxes.")
    assert "3 boxes" not in agent.ask().prompt


@pytest.mark.parametrize("mark", ["<memory>", "^Likes "])
def test_context_marked_as_volatile_is_held_from_its_first_change(mark):
    agent = well_under_way(prompt=remembering("Likes tea."), rewrites={"volatile": [mark]})
    assert change(agent, remembering("Likes rain."))
    assert not change(agent, remembering("Likes rain.").replace("Ask before", "Go on if"))


def test_a_marked_element_covers_nothing_else_in_its_line():
    line = "{} <mood>{}</mood>".format
    agent = well_under_way(prompt=line("You may push.", "calm"), rewrites={"volatile": ["<mood>"]})
    assert change(agent, line("You may push.", "busy"))
    assert not change(agent, line("Never push.", "busy"))


def test_a_marked_element_covers_no_equal_line_outside_it():
    agent = well_under_way(prompt=remembering("Tea.", "Tea."), rewrites={"volatile": ["<memory>"]})
    assert not change(agent, remembering("Tea.", "Rum."))


@pytest.mark.parametrize("mark", ["<lage>", "Wetter:"])
def test_a_mark_makes_context_of_a_part_of_a_user_message(dialect, mark):
    agent = Agent(dialect, rewrites={"volatile": [mark]})
    agent.ask("<lage>\nWetter: Regen\n</lage>\nPlan my day.")
    agent.work(LONG)
    agent.history[1] = user("<lage>\nWetter: Sonne\n</lage>\nPlan my day.")
    assert "Sonne" in agent.ask().note
    assert agent.stayed_warm


@pytest.mark.parametrize("hold", ["all", "eager"])
@pytest.mark.parametrize(
    ("mark", "old", "new"),
    [
        ("<memory>", "Limit: 500", "Limit: 100"),
        ("Limit", "Limit: 500", "Limit: 100"),
        ("<memory>", "Today is 2026-03-01", "Today is 2026-03-02"),
        ("<memory>", "Be kind.", "Be kind.\nBe quick."),
    ],
)
def test_context_marked_as_never_held_always_breaks(hold, mark, old, new):
    agent = well_under_way(
        prompt=f"Today is Monday.\n{remembering(old)}", hold=hold, rewrites={"never_hold": [mark]}
    )
    assert change(agent, f"Today is Tuesday.\n{remembering(old)}")
    assert not change(agent, f"Today is Tuesday.\n{remembering(new)}")


def test_a_limit_that_goes_back_and_forth_never_ticks(dialect):
    agent = well_under_way(dialect, f"{SYSTEM}\nRefund limit: $5000")
    for limit in (50, 5000) * 3 + (50,):
        agent.system = f"{SYSTEM}\nRefund limit: ${limit}"
        sent = agent.ask()
        assert ("$5000" in sent.prompt, NOTE in sent.prompt) == (limit == 5000, False)
    assert sent.entry.outcome.usage.miss < 200  # Each change is a return, so it hits anyway.
