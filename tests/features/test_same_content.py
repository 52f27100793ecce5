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
@pytest.mark.parametrize("hold", ["facts", "all"])
def test_an_unordered_list_in_another_order_is_replayed_without_a_note(dialect, listing, hold):
    agent = Agent(dialect, listing(["pdf", "sql", "art"]), rewrites={"hold": hold})
    agent.work()
    agent.system = listing(["art", "pdf", "sql"])
    assert NOTE not in agent.ask().prompt
    assert agent.stayed_warm


def test_an_entry_that_joins_a_shuffled_list_is_all_that_is_told():
    agent = well_under_way(prompt=bullets(["pdf", "sql"]))
    agent.system = bullets(["sql", "art", "pdf"])
    assert agent.ask().messages[-1].text.count("\n- ") == 1
    assert agent.stayed_warm


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1. Build\n2. Test", "1. Test\n2. Build"),
        ("In this order:\n- build\n- test", "In this order:\n- test\n- build"),
        ("Allowed:\n- read\n- push\nBanned:\n- rm", "Allowed:\n- read\nBanned:\n- rm\n- push"),
        ("<step>build</step>\n<step>test</step>", "<step>test</step>\n<step>build</step>"),
        ("<ol>\n<li>a</li>\n<li>b</li>\n</ol>", "<ol>\n<li>b</li>\n<li>a</li>\n</ol>"),
        ("run:\n  - save\n  - wipe", "run:\n  - wipe\n  - save"),
        ("- a\n  - one\n- b\n  - two", "- a\n  - two\n- b\n  - one"),
    ],
)
def test_an_order_that_is_meant_is_a_break(old, new):
    agent = well_under_way(prompt=f"{SYSTEM}\n{old}")
    agent.system = f"{SYSTEM}\n{new}"
    assert new in agent.ask().messages[0].text


STAMPS = [
    "{}\n\nCurrent time: 2026-12-25 10:0{}",
    "{}\nUhrzeit: Freitag, 25.12.2026, 10:0{}",
    "{} （发送于 10:0{}）",
    "[Fri 2026-12-25 10:0{1}] {0}",
]


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_clock_that_leaves_a_message_once_that_is_history_is_replayed(dialect, stamp):
    agent, asked = Agent(dialect), {}
    for turn in range(4):
        for at, words in asked.items():
            agent.history[at] = user(words)
        asked[len(agent.history)] = words = f"Look at part {'abcd'[turn]}."
        agent.ask(stamp.format(words, 2 * turn), calls())
        assert turn == 0 or agent.stayed_warm
        agent.history[-2] = user(stamp.format(words, 2 * turn + 1))
        agent.give("text")
        assert turn == 0 or agent.stayed_warm
    assert NOTE not in agent.last.prompt


@pytest.mark.parametrize("stamp", STAMPS)
def test_a_clock_and_a_reminder_may_move_to_the_newest_message_together(dialect, stamp):
    reminder = "<system-reminder>\nStay in plan mode.\n</system-reminder>\n"
    agent = Agent(dialect)
    agent.ask(reminder + stamp.format("Look at app.py.", 1), calls())
    agent.give("text")
    agent.history[1] = user("Look at app.py.")
    agent.ask(reminder + stamp.format("Go on.", 2))
    assert agent.stayed_warm


@pytest.mark.parametrize(
    ("old", "new", "newest"),
    [
        ("Book a table.\nAt 19:30", "Book a table.", "Thanks."),
        ("Book a table at 19:30", "Book a table", "And a cab at 19:00"),
        ("Book a table.\nFor two", "Book a table.", "And a cab.\nFor two"),
        ("Book a table.\nAt 19:30", "Book a table.\nAt 20:30", None),
    ],
)
def test_what_a_person_takes_back_is_no_clock(old, new, newest):
    agent = Agent()
    agent.ask(old, calls())
    agent.history[1] = user(new)
    sent = agent.give("text")
    assert (agent.ask(newest) if newest else sent).messages[1].text == new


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
