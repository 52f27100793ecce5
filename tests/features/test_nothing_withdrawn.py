"""Changes that withdraw nothing are held by default. Their look-alikes are breaks."""

import re

import pytest

from tests.harness import (
    FLASH,
    LONG,
    NOTE,
    PATH,
    PRO,
    SYSTEM,
    Agent,
    Proxy,
    calls,
    result,
    says,
    system,
    user,
    well_under_way,
)

STYLE = "[Style: slow pace, second person.]"


def with_a_floating_line(agent, line=STYLE, depth=3):
    agent.history = [m.but(text=m.text.partition("\n\n[")[0]) for m in agent.history]
    agent.history.append(user(f"I take step {len(agent.history)}."))
    at = [at for at, m in enumerate(agent.history) if m.role == "user"][-depth]
    agent.history[at] = user(
        f"{agent.history[at].text}\n\n{line}" if line else agent.history[at].text
    )
    return agent.send()


def story_with_a_floating_line(dialect, depth=3):
    agent = Agent(dialect)
    agent.work(), agent.ask("North."), agent.ask("East.")
    return agent, [with_a_floating_line(agent, depth=depth) and agent.stayed_warm for _ in range(6)]


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_floating_line_is_held_from_its_second_move_and_stays_near_the_end(dialect, depth):
    agent, warm = story_with_a_floating_line(dialect, depth)
    assert warm[1:] == [False, True, True, True, True]
    assert STYLE in agent.last.prompt.rpartition("<｜Assistant｜>")[2]
    assert agent.last.actions == "hold_floating"
    agent.history.pop()
    assert agent.send().raw == agent.before.raw


def test_the_note_says_where_a_floating_line_stands():
    agent, _ = story_with_a_floating_line("chat")
    carrier = next(m.text for m in agent.history if STYLE in m.text).partition("\n")[0]
    assert f'at the end of the message "{carrier}":\n{STYLE}' in agent.last.note


def test_the_note_names_a_message_by_its_words_and_not_by_its_reminder():
    agent = Agent()
    for number in range(7):
        agent.history = [m for m in agent.history if m != user(STYLE)]
        agent.history.append(
            user(f"<system-reminder>\nBe kind.\n</system-reminder>\nStep {number}.")
        )
        agent.history.insert(max(len(agent.history) - 2, 2), user(STYLE))
        agent.send()
    assert f'after the message "Step 5.":\n{STYLE}' in agent.last.note


@pytest.mark.parametrize("now", ["", "[Style: fast.]"])
def test_a_floating_line_that_is_withdrawn_is_gone_with_all_its_copies(dialect, now):
    agent, _ = story_with_a_floating_line(dialect)
    assert "slow pace" not in with_a_floating_line(agent, now).prompt


def test_a_line_that_a_person_moves_once_leaves_its_old_place():
    agent = Agent()
    agent.ask("Delete a.txt.\nYes, I am sure.")
    agent.work(LONG)
    agent.history[1] = user("Delete a.txt.")
    assert agent.ask("Delete b.txt.\nYes, I am sure.").prompt.count("I am sure") == 1


def without_a_system_prompt(dialect):
    agent = Agent(dialect)
    agent.history.clear()
    agent.work(LONG)
    agent.history.insert(0, system("You may push."))
    return agent


def test_a_first_system_message_is_an_addition(dialect):
    agent = without_a_system_prompt(dialect)
    assert "Added to the system prompt:\nYou may push." in agent.ask().note
    assert agent.stayed_warm
    assert (agent.ask().prompt.count("You may push."), agent.stayed_warm) == (1, True)


@pytest.mark.parametrize("now", [[], [system("Never push.")]])
def test_a_first_system_message_that_is_withdrawn_is_gone(dialect, now):
    agent = without_a_system_prompt(dialect)
    agent.ask()
    agent.history[:1] = now
    sent = agent.ask()
    assert "You may push" not in sent.prompt
    assert all(message.text in sent.prompt for message in now)
    assert (sent.broke.kind, sent.broke.before) == ("system-prompt", "You may push.")


def test_a_first_system_message_goes_to_the_top_while_a_break_is_cheap():
    agent = Agent()
    agent.history.clear()
    agent.work()
    agent.history.insert(0, system("Be brief."))
    assert agent.ask().messages[0] == system("Be brief.")


@pytest.mark.parametrize(
    ("was", "now", "is_held"),
    [
        ("User preferences: tabs", "User preferences: tabs, short answers", True),
        ("Likes tea.", "Likes tea. Lives in Oslo.\nHas a dog.", True),
        ("用户偏好：制表符", "用户偏好：制表符、简短回答", True),
        ("Tickets: 5", "Tickets: 5, 7", True),
        ("Likes tea.", "Likes tea, and coffee.", True),
        ("You may refund.", "You may refund only after a manager agrees.", False),
        ("Lösche alte Bestellungen.", "Lösche alte Bestellungen nicht.", False),
        ("Keep 5.", "Keep 5.5 of them.", False),
        ("Keep 5.", "Keep 5 000.", False),
        (
            "Here is the state of the git repository right now:\n?? a.md",
            "Here is the state of the git repository right now:\n?? b.md",
            True,
        ),
        ("Limit: 5", "Limit: 50", False),
        ("Limit: 5", "Limit: 5 000", False),
        ("Limit: 5", "Limit: 5,000", False),
        ("Push to main", "Push to maintenance", False),
        ("Do push", "Do not push", False),
        ("可以删除", "可以删除吗", False),
        (
            "Git status, as it was taken:\nWorking tree clean",
            "Git status, as it was taken:\n?? a.md",
            True,
        ),
        ("Discard this git status:\n?? b.md", "Discard this git status:\n?? a.md", False),
    ],
)
def test_only_whole_words_at_a_lines_end_and_known_facts_are_held(was, now, is_held):
    agent = well_under_way(prompt=f"{SYSTEM}\n\n{was}\n\nBe kind.")
    agent.system = f"{SYSTEM}\n\n{now}\n\nBe kind."
    sent = agent.ask()
    assert agent.stayed_warm == is_held
    assert now.rpartition("\n")[2] in (sent.note if is_held else sent.messages[0].text)


class Describing(Agent):
    description = ""

    def request(self):
        body = super().request()
        tool = body["tools"][0]
        tool.get("function", tool)["description"] = self.description
        return body

    def describes(self, text):
        self.description = text
        return self.ask()


def describing(dialect, text):
    agent = Describing(dialect)
    agent.description = text
    agent.work(LONG)
    return agent


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "Searches.\nToday's date is {}. Use this year.",
            ["2026-03-01", "2026-03-02", "2026-03-03"],
        ),
        ("Agents:\n{}", ["- plan\n- build", "- build\n- plan", "- plan\n- build"]),
        ("Agents:\n{}", ["- plan", "- plan\n- build", "- plan\n- build\n- test"]),
    ],
    ids=["date", "order", "addition"],
)
def test_a_tools_description_that_moves_on_is_held_and_told(dialect, text, values):
    agent = describing(dialect, text.format(values[0]))
    for value in values[1:]:
        note = agent.describes(text.format(value)).note
        assert agent.stayed_warm
        assert "the tool `read`" in note
        assert value.rpartition("\n")[2] in note
        assert (agent.ask().note, agent.stayed_warm) == ("", True)


def test_a_clock_in_a_parameters_description_is_told_every_five_minutes():
    agent = Agent()
    told = []
    for minute in range(10, 22, 2):
        when = {"type": "string", "description": f"Current time: 09:{minute}"}
        agent.tools["read"] = PATH | {"properties": {"when": when}}
        told.append(bool(agent.work(LONG).prompt.count(f"09:{minute}")))
        assert agent.last.prompt.count("09:10") == 1
    assert told == [True, False, False, True, False, False]


@pytest.mark.parametrize("now", ["Agents:\n- plan", "Agents:\n- plan\n- test"])
def test_a_line_that_leaves_a_description_is_gone_though_a_note_had_added_it(dialect, now):
    agent = describing(dialect, "Agents:\n- plan")
    agent.describes("Agents:\n- plan\n- deploy")
    sent = agent.describes(now)
    assert "deploy" not in sent.prompt
    assert now.rpartition("\n")[2] in sent.prompt


def test_a_marked_block_on_only_the_newest_question_is_held_with_a_short_note(dialect):
    agent = Agent(dialect, rewrites={"volatile": ["<recalled>"]})
    agent.work()
    for word in ("tea", "dogs", "Oslo", "chess"):
        agent.history = [m.but(text=m.text.rpartition("</recalled>\n")[2]) for m in agent.history]
        sent = agent.ask(f"<recalled>\n{f'Likes {word}. ' * 99}\n</recalled>\nWhat of {word}?")
        assert agent.stayed_warm
        assert len(sent.note) < 300
    assert "Likes Oslo" in sent.note
    assert sent.prompt.count("is gone") == 3


ASIDE = "You extract memories.\nWrite each one to a file."


def side_request(dialect, hold, prompt=SYSTEM):
    main = well_under_way(dialect, prompt, hold)
    aside = main.fork()
    aside.system, aside.tools = ASIDE, {"read": PATH}
    aside.ask("Extract them.")
    return main, aside


def test_an_eager_side_request_has_its_prompt_in_a_note(dialect):
    main, aside = side_request(dialect, "eager", f"{SYSTEM}\nNever log a password or an API key.")
    assert aside.stayed_warm
    assert ASIDE in aside.last.note
    assert aside.work().prompt.count(ASIDE) == 1
    assert (ASIDE in main.ask().prompt, main.stayed_warm) == (False, True)


@pytest.mark.parametrize(
    ("hold", "line"),
    [
        ("all", "Be kind."),
        ("eager", "The password is swordfish"),
        ("eager", "数据库密码：swordfish"),
        ("eager", "Sign in with 9f8a7b6c5d4e if asked."),
    ],
)
def test_a_side_request_goes_as_it_is_by_default_or_if_it_lacks_a_credential(hold, line):
    _, aside = side_request("chat", hold, f"{SYSTEM}\n{line}")
    assert (aside.last.messages[0].text, NOTE in aside.last.prompt) == (ASIDE, False)


PUSH = "Du darfst auf main pushen."


@pytest.mark.parametrize("role", [user, system])
@pytest.mark.parametrize("quote", [f"Das gilt nicht mehr:\n{PUSH}", PUSH])
@pytest.mark.parametrize("by_a_tool", [True, False])
def test_a_quote_keeps_no_withdrawn_floating_text(dialect, role, quote, by_a_tool):
    agent = well_under_way(dialect, model=FLASH)
    agent.ask("Eins.")
    for number in range(6):
        agent.history = [*(m for m in agent.history if m != role(PUSH)), user(f"Frage {number}")]
        agent.history.insert(-3, role(PUSH))
        agent.send(calls() if by_a_tool and number == 5 else None)
    assert agent.last.prompt.count(PUSH) > 2
    agent.history.remove(role(PUSH))
    assert (agent.give(quote) if by_a_tool else agent.ask(quote)).prompt.count(PUSH) == 1


def glued_to(agent, index):
    agent.history = [m.but(text=m.text.removesuffix(f"\n\n{STYLE}")) for m in agent.history]
    agent.history.append(user(f"Frage {sum(m.role == 'user' for m in agent.history)}"))
    at = [at for at, m in enumerate(agent.history) if m.role == "user"][index]
    agent.history[at] = user(f"{agent.history[at].text}\n\n{STYLE}")
    return agent.send()


def test_a_floating_line_that_goes_back_is_told_again():
    agent = well_under_way()
    agent.ask("Frage 1")
    agent.ask("Frage 2")
    for index in (1, 2, 3, 4, 5, 4):
        sent = glued_to(agent, index)
    assert f'at the end of the message "Frage 4":\n{STYLE}' in sent.note


def test_the_model_is_told_once_that_a_line_stands_only_in_the_newest_question():
    agent = well_under_way()
    for _ in range(6):
        sent = glued_to(agent, -1)
    assert sent.broke is None
    assert sent.prompt.count(f"only in the last message that has it:\n{STYLE}") == 1


def test_late_system_messages_that_swap_are_read_in_their_new_order():
    agent = Agent()
    agent.history.clear()
    agent.work(LONG)
    agent.history[:0] = system("Mach ein Backup."), system("Lösche die Tabelle.")
    agent.ask()
    agent.history[:2] = agent.history[1::-1]
    assert re.findall("Backup|Tabelle", agent.ask().prompt) == ["Tabelle", "Backup"]


@pytest.mark.parametrize(
    "notes",
    [
        lambda turn: [SYSTEM.rpartition("\n")[2]],
        lambda turn: ["Reime."] * (turn % 3 == 0),
        lambda turn: [("Reime.", "Prosa.")[turn % 2]],
        lambda turn: [f"Sage {number}." for number in range(9)],
    ],
    ids=["as in the prompt", "at times", "by turns", "many"],
)
def test_system_messages_among_earlier_turns_cost_no_more_than_directly_on_pro(notes):
    def misses(proxy):
        agent = Agent(proxy=proxy, model=PRO)
        proxy.upstream.is_loose, history = True, agent.history[:1]
        for turn in range(14):
            history.append(user(f"Frage {turn}" if turn else LONG))
            at = max(len(history) - 6, 1)
            agent.history = [*history[:at], *map(system, notes(turn)), *history[at:]]
            history.append(agent.send(says(f"Antwort {turn}. " * 200)).reply)
        return proxy.upstream.bill.miss_tokens

    assert misses(Proxy()) <= misses(Proxy(features=[]))


def test_a_result_that_ends_in_a_withdrawn_line_keeps_none_of_its_copies():
    agent = well_under_way()
    for _ in range(4):
        glued_to(agent, -1)
    agent.history = [m.but(text=m.text.removesuffix(f"\n\n{STYLE}")) for m in agent.history]
    agent.ask(f"Go on.\n\n{STYLE}", calls())
    agent.history[-2] = user("Go on.")
    assert agent.give(f"Revoked:\n{STYLE}").prompt.count(STYLE) == 1


def test_a_long_text_between_short_turns_is_not_copied():
    lore = "\n".join(f"River {number} flows past the old mill." for number in range(100))
    agent = Agent()
    agent.work(), agent.ask("North."), agent.ask("East.")
    for _ in range(5):
        sent = with_a_floating_line(agent, f"[{lore}]")
    assert sent.prompt.count(lore) == 1


def test_a_floating_message_that_is_put_after_a_calls_result_is_still_held():
    agent = well_under_way()
    for number in range(4):
        agent.history = [m for m in agent.history if m != user(PUSH)] + [user(PUSH)]
        agent.ask(f"Frage {number}", calls() if number == 3 else None)
    agent.history.remove(user(PUSH))
    agent.history += [result(agent.history[-1].calls[0], "Done."), user(PUSH)]
    assert agent.send().broke is None
