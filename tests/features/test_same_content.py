"""The same content in another order or grouping, and a clock that moves to the newest message."""

import pytest

from deepwarm.prompt import Message
from tests.harness import LONG, NOTE, SYSTEM, Agent, call, calls, result, says, user, well_under_way
from tests.promises import habits


def skills(names):
    entries = (
        f"<skill>\n  <name>{name}</name>\n  <use>For {name}.</use>\n</skill>" for name in names
    )
    return "\n".join([SYSTEM, "<skills>", *entries, "</skills>"])


def bullets(names):
    return "\n".join([SYSTEM, "Helpers:", *(f"- {name}\n  It does {name} work." for name in names)])


def spaced_skills(names):
    return skills(names).replace("</skill>\n", "</skill>\n\n")


@pytest.mark.parametrize("listing", [skills, spaced_skills, bullets])
def test_a_list_in_another_order_is_held_and_its_new_order_is_told_once(dialect, listing):
    agent = well_under_way(dialect, listing(["pdf", "sql", "art"]))
    agent.system = listing(["art", "pdf", "sql"])
    note = agent.ask().note
    assert note.index("art") < note.index("pdf") < note.index("sql")
    assert agent.stayed_warm
    assert not agent.ask().note


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Before each release:\n- tag\n- test", "Before each release:\n- test\n- tag"),
        ("发布前：\n- 打包\n- 测试", "发布前：\n- 测试\n- 打包"),
        ("run:\n  - save\n  - wipe", "run:\n  - wipe\n  - save"),
    ],
)
def test_an_order_is_told_whatever_its_heading_says(old, new):
    agent = well_under_way(prompt=f"{SYSTEM}\n{old}")
    agent.system = f"{SYSTEM}\n{new}"
    heading, _, entries = new.partition("\n")
    assert f'after the line "{heading}", the order is now:\n{entries}' in agent.ask().note


def test_a_list_is_not_taken_for_shuffled_because_another_has_the_same_entries():
    form = "Form:\n- Name:\n- Town:\n- Pet:\nFilled in:\n- Name: Ann\n- Town:\n- Pet:"
    agent = well_under_way(prompt=f"{SYSTEM}\n{form}", hold="eager")
    agent.system += " a cat"
    note = agent.ask().note
    assert ("- Pet: a cat" in note, "order" in note) == (True, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1. Build\n2. Test", "1. Test\n2. Build"),
        ("Allowed:\n- read\n- push\nBanned:\n- rm", "Allowed:\n- read\nBanned:\n- rm\n- push"),
        ("- a\n  - one\n- b\n  - two", "- a\n  - two\n- b\n  - one"),
    ],
)
def test_an_entry_that_leaves_its_number_or_its_list_is_a_break(old, new):
    agent = well_under_way(prompt=f"{SYSTEM}\n{old}")
    agent.system = f"{SYSTEM}\n{new}"
    assert new in agent.ask().messages[0].text


CLOCKS = ["{}\n\nCurrent time: 2026-12-25 10:{:02}", "[Current time: 10:{1:02}] {0}"]
UNLABELLED = [
    "{}\nUhrzeit: Freitag, 25.12.2026, 10:{:02}",
    "{} （发送于 10:{:02}）",
    "[Fri 2026-12-25 10:{1:02}] {0}",
]


def warm_turns(agent, stamp, minutes):
    """Only the newest message has the stamp."""
    asked, warm = {}, []
    agent.work(LONG)
    for turn, minute in enumerate(minutes):
        for at, words in asked.items():
            agent.history[at] = user(words)
        asked[len(agent.history)] = words = f"Look at part {'abcdefg'[turn]}."
        agent.ask(stamp.format(words, minute), calls())
        warm.append(agent.stayed_warm)
        agent.give(LONG)
    return warm[1:]


@pytest.mark.parametrize("stamp", CLOCKS)
def test_a_known_clock_that_moves_to_the_newest_message_is_held_at_once(dialect, stamp):
    agent = Agent(dialect)
    assert warm_turns(agent, stamp, [0, 7, 14]) == [True, True]
    assert NOTE not in agent.last.prompt


@pytest.mark.parametrize("stamp", UNLABELLED)
def test_any_other_is_held_once_it_ticks_and_also_after_a_pause(stamp):
    warm = warm_turns(Agent(), stamp, [0, 7, 14, 21, 21, 28])
    assert warm == [False, False, True, True, True]


def test_a_clock_in_the_newest_message_is_told_as_a_tool_loop_goes_on(dialect):
    agent = Agent(dialect)
    agent.ask(CLOCKS[0].format("Stop at half past.", 0), calls())
    for minute, is_told in ((1, False), (40, True), (41, False)):
        agent.history[1] = user(CLOCKS[0].format("Stop at half past.", minute))
        assert (f"10:{minute:02}" in agent.give("text", calls()).note) is is_told
        assert agent.stayed_warm


@pytest.mark.parametrize("stamp", CLOCKS)
def test_a_clock_and_a_reminder_may_move_to_the_newest_message_together(dialect, stamp):
    reminder = "<system-reminder>\nStay in plan mode.\n</system-reminder>\n"
    agent = Agent(dialect)
    agent.ask(reminder + stamp.format("Look at app.py.", 1), calls())
    agent.give("text")
    agent.history[1] = user("Look at app.py.")
    agent.ask(reminder + stamp.format("Go on.", 2))
    assert agent.stayed_warm


@pytest.mark.parametrize("hold", ["all", "eager"])
@pytest.mark.parametrize(
    ("old", "new", "newest"),
    [
        ("Book a table.\nAt 19:30", "Book a table.", "Thanks."),
        ("Book a table at 19:30", "Book a table", "And a cab at 19:00"),
        ("Book a table.\nFor two", "Book a table.", "And a cab.\nFor two"),
        ("Book a table.\nAt 19:30", "Book a table.\nAt 20:30", None),
        ("Book a table.\n2026-03-09", "Book a table.", "And a cab.\n2026-03-12"),
        ("Book a table.\nDate: 2026-03-09", "Book a table.", "And a cab.\nDate: 2026-03-10"),
        ("Book a table.\nToday is March 3", "Book a table.", "And a cab.\nToday is March 4"),
        ("订一张桌子。\n2026年3月9日", "订一张桌子。", "再叫一辆车。\n2026年3月12日"),
    ],
)
def test_what_a_person_takes_back_is_no_clock(old, new, newest, hold):
    agent = Agent(rewrites={"hold": hold})
    agent.ask(old, calls())
    agent.give(LONG, calls() if newest is None else None)
    agent.history[1] = user(new)
    sent = agent.ask(newest) if newest else agent.give("text")
    assert sent.messages[1].text == new


def test_a_persons_date_goes_though_a_note_has_told_of_its_message():
    reminder = "<system-reminder>\nToday is 2026-03-0{}.\n</system-reminder>\n".format
    agent = Agent()
    agent.ask(f"{reminder(1)}Book a table.\nDue 2031-01-05", calls())
    agent.history[1] = user(f"{reminder(2)}Book a table.\nDue 2031-01-05")
    assert agent.give("text").note
    agent.history[1] = user(f"{reminder(2)}Book a table.")
    assert "2031-01-05" not in agent.ask("And a cab.\nDue 2031-02-07").prompt


def merged(history):
    """All the calls of a loop are in its first turn, with all that was said and thought."""
    turns = [message for message in history if message.calls]
    one = Message(
        "assistant",
        "\n".join(turn.text for turn in turns),
        reasoning="".join(turn.reasoning for turn in turns),
        calls=tuple(made for turn in turns for made in turn.calls),
    )
    rest = [message for message in history[2:] if not message.calls]
    return [*history[:2], *([one] if turns else []), *rest]


def merged_with_its_first_reasoning(history):
    regrouped = merged(history)
    return [m.but(reasoning=history[2].reasoning) if m.calls else m for m in regrouped]


def split(history):
    """Each call is a turn of its own, with its result after it."""
    results = {message.call_id: message for message in history if message.role == "tool"}
    regrouped = []
    for message in history:
        for at, made in enumerate(message.calls):
            regrouped += [
                message.but(calls=(made,), text="" if at else message.text),
                results[made.id],
            ]
        regrouped += [] if message.calls or message.role == "tool" else [message]
    return regrouped


@pytest.mark.parametrize("regroup", [merged, merged_with_its_first_reasoning, split])
def test_turns_that_the_agent_regroups_go_as_the_model_wrote_them(dialect, regroup):
    agent, true_history, sent = Agent(dialect), None, []
    true_history = [*agent.history, user("Look around.")]
    for step in range(5):
        made = (call(path=f"{step}.py"), call(path=f"{step}.md"))
        turn = calls(*made, reasoning=f"Thought {step}.").but(text=f"Reading {step}.")
        agent.history = regroup(true_history)
        sent.append(agent.send(turn if step != 3 else says()))
        assert step == 0 or agent.stayed_warm
        true_history += (
            [turn, *(result(c, c.id) for c in made)]
            if step != 3
            else [sent[-1].reply, user("Thanks.")]
        )
    assert [m.reasoning for m in sent[-1].messages if m.calls] == [
        f"Thought {n}." for n in range(3)
    ]
    assert len({one.entry.conversation for one in sent}) == 1


def test_text_that_the_agent_adds_to_a_merged_turn_is_not_lost():
    agent = Agent()
    agent.ask(reply=calls())
    agent.give(LONG, calls())
    agent.history.append(result(agent.history[-1].calls[0], "text"))
    agent.history = merged(agent.history)
    agent.history[2] = agent.history[2].but(text="The user said no.")
    assert "The user said no." in agent.send().prompt


def test_merged_turns_are_put_back_though_a_fork_has_gone_on_since():
    def go_on(agent, reply):
        last = agent.history[-1]
        agent.history += [result(made, "text") for made in last.calls] or [user("Go on.")]
        whole, agent.history = agent.history, habits.merged(agent.history)
        agent.history = [*whole, agent.send(reply).reply]

    agent = Agent()
    for reply in (calls(), calls(), says(), calls()):
        go_on(agent, reply)
    fork = agent.fork()
    for who in (agent, fork, agent):
        go_on(who, calls())
    assert agent.stayed_warm
