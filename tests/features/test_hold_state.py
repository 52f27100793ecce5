import time

import pytest

from tests.harness import LONG, NOTE, SYSTEM, Agent, Proxy, calls, started, user, well_under_way

VALUES = [
    ("Iteration 3 of 50.", "Iteration 4 of 50."),
    ("2. Date: 12/25/2026", "2. Date: 12/26/2026"),
    (
        '{\n  "message_id": "3f2a9c1e-77b0-4c55-9d0e-aa41c7e0b512"\n}',
        '{\n  "message_id": "b9d04e67-1c3a-4f08-8e21-5f6d7c8b9a00"\n}',
    ),
    ("Heute ist Donnerstag, der 31. Dezember 2026.", "Heute ist Freitag, der 1. Januar 2027."),
    ("Hoy es viernes, 25 de diciembre de 2026", "Hoy es sábado, 26 de diciembre de 2026"),
    ("本日は2026年12月25日（金曜日）です。", "本日は2026年12月26日（土曜日）です。"),
    ("Осталось шагов: 9", "Осталось шагов: 10"),
    ("Balance: -3.50", "Balance: 1,204.00"),
    ("会话编号：sess_9fK2aQx7", "会话编号：sess_Zp01LmN4"),
]


def remembering(line, prompt=SYSTEM):
    return f"{prompt}\n<memory>\n{line}\n</memory>\nAsk before you delete."


def change(agent, prompt):
    agent.system = prompt
    agent.ask()
    return agent.stayed_warm


@pytest.mark.parametrize(("old", "new"), VALUES)
def test_a_value_is_held_from_its_first_change_and_told_as_it_is(dialect, old, new):
    agent = well_under_way(dialect, f"{old}\n{SYSTEM}")
    assert change(agent, f"{new}\n{SYSTEM}")
    was, now = (max(text.split("\n"), key=len) for text in (old, new))
    assert f"read:\n{was}\nIt now reads:\n{now}" in agent.last.messages[-1].text
    assert "The date" not in agent.last.messages[-1].text
    assert agent.ask().prompt.count(NOTE) == 1


def test_a_value_is_told_in_the_middle_of_a_tool_loop():
    agent = well_under_way(prompt=f"{SYSTEM}\nStep 1")
    agent.ask(reply=calls())
    agent.system = f"{SYSTEM}\nStep 2"
    assert "Step 2" in agent.give("text").messages[-1].text


@pytest.mark.parametrize(
    ("history", "hold"), [("short", "all"), (LONG, "facts")], ids=["cheap", "facts"]
)
def test_a_value_is_not_held_where_a_break_is_cheap_or_only_facts_are_wanted(history, hold):
    agent = Agent(prompt=f"{SYSTEM}\nStep 1", rewrites={"hold": hold})
    agent.work(history)
    assert not change(agent, f"{SYSTEM}\nStep 2")
    assert NOTE not in agent.last.prompt


def test_state_breaks_once_and_is_held_from_then_on(dialect):
    agent = well_under_way(dialect, remembering("Likes tea."))
    lines = ["Mag keinen Regen.", "住在上海。\n养了一只猫。", "Aime le jazz."]
    assert [change(agent, remembering(line)) for line in lines] == [False, True, True]
    assert 'after the line "<memory>"' in agent.last.messages[-1].text
    assert "instructions" not in agent.last.messages[-1].text


def test_a_line_whose_value_has_changed_is_state():
    agent = well_under_way(prompt=remembering("Found 3 bugs."))
    assert change(agent, remembering("Found 2 bugs."))
    assert change(agent, remembering("All fixed."))


def test_a_run_that_slides_is_state():
    agent = well_under_way(prompt=remembering("- tea\n- rain"))
    runs = ["- rain\n- jazz", "- jazz\n- cats", "- maps\n- owls"]
    assert [change(agent, remembering(run)) for run in runs] == [False, True, True]


def test_what_one_conversation_taught_serves_only_the_same_prompt_and_key():
    first = well_under_way(prompt=remembering("Likes tea."))
    change(first, remembering("Likes rain."))

    def held_at_once(prompt, key=b"key"):
        agent = Agent(prompt=remembering("Has a cat.", prompt), proxy=first.proxy)
        agent.key = key
        agent.work(LONG)
        held = change(agent, remembering(f"Has a dog of {key}.", prompt))
        assert "Likes" not in agent.last.prompt
        return held

    assert held_at_once(SYSTEM)
    assert not held_at_once(SYSTEM, key=b"another")
    assert not held_at_once(
        "You plan trips.\nBe cheerful.\nName prices.\nSuggest trains.\nNo flights."
    )


def test_a_lesson_outlives_a_restart_and_has_no_text(tmp_path):
    file = tmp_path / "state.db"
    with started(file) as proxy:
        change(well_under_way(prompt=remembering("Likes tea."), proxy=proxy), remembering("Sails."))
        assert not any(b"Sails" in lesson for lesson in proxy.core.lessons._known.values())
    with started(file) as proxy:
        proxy.now = time.time()
        agent = well_under_way(prompt=remembering("Has a cat."), proxy=proxy)
        assert change(agent, remembering("Has a dog."))


def test_one_rewording_that_reaches_two_conversations_breaks_both():
    proxy = Proxy()
    both = [well_under_way(prompt=remembering("Use tabs."), proxy=proxy) for _ in range(2)]
    assert [change(agent, remembering("Use spaces.")) for agent in both] == [False, False]


def test_a_rule_is_not_state_because_another_one_was_reworded():
    agent = well_under_way(prompt=remembering("- Use tabs.\n- Be kind.\n- Push often."))
    change(agent, remembering("- Use spaces.\n- Be kind.\n- Push often."))
    assert not change(agent, remembering("- Use spaces.\n- Be kind.\n- Never push."))


@pytest.mark.parametrize("then", ["", "Sails."], ids=["all of it", "a line of it"])
def test_a_pure_removal_is_never_state(then):
    agent = well_under_way(prompt=remembering("Likes tea."))
    change(agent, remembering("Likes rain."))
    assert change(agent, remembering("Sails.\nMay spend freely."))
    assert not change(agent, remembering(then))
    assert "freely" not in agent.last.prompt


def test_a_rule_that_goes_as_state_changes_beside_it_is_a_break():
    agent = well_under_way(prompt=f"{SYSTEM}\nMood: calm\nPush to main.\nBe brief.")
    change(agent, f"{SYSTEM}\nMood: busy\nPush to main.\nBe brief.")
    assert not change(agent, f"{SYSTEM}\nMood: tired\nBe brief.")


@pytest.mark.parametrize("hold", ["all", "eager"])
@pytest.mark.parametrize(
    "hidden",
    ["[REDACTED]", "***", "sk-****c3d4", "xxxxxxxx", "<entfernt>", "[已删除]", "████", "none", ""],
)
def test_a_value_that_turns_into_a_redaction_is_never_sent_again(hold, hidden):
    agent = well_under_way(prompt=remembering("Token: sk-11112222aaaa"), hold=hold)
    assert change(agent, remembering("Token: sk-9f8e7d6cc3d4"))
    assert not change(agent, remembering(f"Token: {hidden}"))
    assert "11112222" not in agent.last.prompt
    assert "9f8e7d6c" not in agent.last.prompt


def test_a_rewind_to_before_a_redaction_does_not_bring_back_the_value():
    agent = well_under_way(prompt=remembering("Token: sk-11112222aaaa"))
    agent.ask()
    change(agent, remembering("Token: [REDACTED]"))
    del agent.history[-4:]
    change(agent, remembering("Token: sk-33334444bbbb"))
    assert "11112222" not in agent.last.prompt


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


@pytest.mark.parametrize("mark", ["<lage>", "Wetter:"])
def test_a_mark_makes_context_of_a_part_of_a_user_message(dialect, mark):
    agent = Agent(dialect, rewrites={"volatile": [mark]})
    agent.ask("<lage>\nWetter: Regen\n</lage>\nPlan my day.")
    agent.work(LONG)
    agent.history[1] = user("<lage>\nWetter: Sonne\n</lage>\nPlan my day.")
    assert "Sonne" in agent.ask().messages[-1].text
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
        prompt=f"Step 1\n{remembering(old)}", hold=hold, rewrites={"never_hold": [mark]}
    )
    assert change(agent, f"Step 2\n{remembering(old)}")
    assert not change(agent, f"Step 2\n{remembering(new)}")
