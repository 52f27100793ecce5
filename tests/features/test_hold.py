import pytest

from deepwarm.prompt import Message
from tests.harness import FLASH, LONG, NOTE, SYSTEM, Agent, calls, completion, result, system, user


def dated(stamp):
    return f"{SYSTEM}\nCurrent date and time is: {stamp}"


def wrapped(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def test_a_new_date_is_held_and_told_once(dialect):
    agent = Agent(dialect, dated("2026-03-01"))
    first = agent.ask()
    agent.system = dated("2026-03-02")
    second, third = agent.ask(), agent.ask()
    assert second.extends(first)
    assert third.extends(second)
    assert "2026-03-02" in second.note
    assert second.actions == "freeze_timestamps"
    assert third.prompt.count(NOTE) == 1


def test_a_clock_is_told_again_once_it_has_moved_five_minutes(dialect):
    agent, told = Agent(dialect, dated("2026-03-01 23:45")), []
    agent.ask(reply=calls())
    for time in ("01 23:47", "01 23:49", "01 23:51", "01 23:55", "01 23:59", "02 00:01"):
        agent.system = dated(f"2026-03-{time}")
        told += [time] * (time in agent.give("text", calls()).note)
        assert agent.stayed_warm
    assert told == ["01 23:51", "01 23:59", "02 00:01"]


@pytest.mark.parametrize("asked", ["last", "earlier"])
def test_a_question_that_is_asked_again_hours_later_has_the_time_before_it(dialect, asked):
    agent = Agent(dialect, dated("2026-03-01 09:00"))
    first = agent.work(LONG)
    for _ in range(1 if asked == "last" else 3):
        agent.ask("Is it five yet?")
    del agent.history[6:]
    agent.system = dated("2026-03-01 19:00")
    sent = agent.send()
    assert ("19:00" in sent.note, sent.messages[-1].text) == (True, "Is it five yet?")
    assert (sent.extends(first), sent.broke) == (True, None)
    agent.ask()
    assert agent.stayed_warm


def test_the_note_stands_before_the_persons_words_and_after_a_tools_results(dialect):
    agent = Agent(dialect, dated("2026-03-01"))
    agent.ask(reply=calls())
    agent.system = dated("2026-03-02")
    assert agent.give("text", calls()).messages[-1].text.startswith(NOTE)
    agent.system = dated("2026-03-03")
    agent.history += [result(agent.history[-1].calls[0], "text"), user("Wait."), user("Stop.")]
    answer, note, *words = agent.send().messages[-4:]
    assert (answer.role, [message.text for message in words]) == ("tool", ["Wait.", "Stop."])
    assert "2026-03-03" in note.text


def test_a_date_that_changes_back_is_told_again():
    agent = Agent(prompt=dated("2026-03-01"))
    for day in ("01", "02", "01"):
        agent.system = dated(f"2026-03-{day}")
        sent = agent.ask()
    assert sent.prompt.rindex("2026-03-01") > sent.prompt.rindex("2026-03-02")


def test_a_rewind_past_a_note_tells_the_model_again(dialect):
    agent = Agent(dialect, dated("2026-03-01"))
    first = agent.ask()
    agent.system = dated("2026-03-02")
    agent.ask("One way.")
    del agent.history[3:]
    sent = agent.ask("Another way.")
    assert sent.extends(first)
    assert (sent.prompt.count("2026-03-02"), sent.entry.cache.churn) == (1, ())


def test_a_request_whose_reply_was_dropped_is_still_built_on():
    agent = Agent(prompt=dated("2026-03-01"))
    agent.ask()
    agent.system = dated("2026-03-02")
    noted = agent.ask()
    agent.history.pop()
    assert agent.ask("Hello?").extends(noted)


def test_a_prefill_stays_last():
    agent = Agent(prompt=dated("2026-03-01"))
    agent.ask()
    agent.system = dated("2026-03-02")
    agent.history.append(user("Write it."))
    request = agent.request()
    request["messages"].append({"role": "assistant", "content": "def ", "prefix": True})
    agent.proxy.answer_with(completion())  # DeepSeek takes a prefill only under /beta.
    note, _, prefill = agent.proxy.send("chat", request).body["messages"][-3:]
    assert note["content"].startswith(NOTE)
    assert prefill == request["messages"][-1]


@pytest.mark.parametrize(
    ("history", "mode", "held"),
    [(LONG, "all", True), ("short", "all", False), (LONG, "facts", False)],
    ids=["dear", "cheap", "facts only"],
)
def test_an_added_rule_is_held_only_when_the_break_would_be_dear(dialect, history, mode, held):
    agent = Agent(dialect, rewrites={"hold": mode})
    before = agent.work(history)
    agent.system += "\nPrefer small commits."
    sent = agent.ask()
    assert sent.extends(before) is held
    assert ("small commits" in sent.messages[0].text) is not held
    assert sent.prompt.count("small commits") == 1


def test_a_held_rule_that_is_removed_is_never_sent_again(dialect):
    agent = Agent(dialect)
    agent.work(LONG)
    agent.system += "\nPush to main."
    agent.ask()
    agent.system = SYSTEM
    assert "Push to main" not in agent.ask().prompt


@pytest.mark.parametrize("switch", [{"hold": "off"}, {"freeze_timestamps": False}])
def test_holding_can_be_switched_off(switch):
    agent = Agent(prompt=dated("2026-03-01"), rewrites=switch)
    agent.ask()
    agent.system = dated("2026-03-02")
    sent = agent.ask()
    assert (sent.rewritten, sent.entry.cache.churn) == (False, ("system-prompt",))


def test_a_break_releases_the_holds_and_takes_the_blame_alone(dialect):
    agent = Agent(dialect, dated("2026-03-01"))
    agent.ask()
    agent.system = dated("2026-03-02")
    agent.ask()
    agent.tools["write"] = {"type": "object"}
    sent = agent.ask()
    assert "2026-03-01" not in sent.prompt
    assert NOTE not in sent.prompt
    assert sent.entry.cache.churn == ("tool-schema",)


def test_a_break_in_the_history_leaves_the_holds_before_it(dialect):
    agent = Agent(dialect, dated("2026-03-01"))
    agent.work("the file")
    agent.system = dated("2026-03-02")
    agent.ask()
    agent.history[3] = agent.history[3].but(text="[cleared]")
    sent = agent.ask()
    assert "2026-03-01" in sent.messages[0].text
    assert "2026-03-02" in sent.note
    assert "the file" not in sent.prompt


def test_holds_are_released_when_their_notes_pile_up():
    agent = Agent(rewrites={"hold_max_note_tokens": 300})
    notes = []
    for day in range(1, 12):
        agent.system = dated(f"2026-03-{day:02}")
        notes.append(agent.ask().prompt.count(NOTE))
    assert notes[:3] == [0, 1, 2]
    assert 0 in notes[3:]


def test_git_status_and_a_date_in_the_first_message_are_both_held(dialect):
    def resume(status, day):
        agent.system = (
            f"{SYSTEM}\n\ngitStatus: A snapshot.\nCurrent branch: main\nStatus:\n{status}"
        )
        reminder = wrapped(f"Context follows.\n# currentDate\nToday's date is 2026-03-{day}.")
        agent.history[1:2] = [user(f"{reminder}\nFix the parser.")]

    agent = Agent(dialect)
    resume("(clean)", "01")
    first = agent.send()
    resume("M parser.py", "02")
    sent = agent.ask()
    assert sent.extends(first)
    assert "M parser.py" in sent.note
    assert "2026-03-02" in sent.note


@pytest.mark.parametrize("carrier", ["same message", "own message", "system message"])
def test_a_reminder_is_held_while_it_moves_and_goes_when_it_ends(dialect, carrier):
    def turn(remind):
        agent.history = [*words, user("Next.")]
        if remind and carrier == "same message":
            agent.history[-1] = user("Next.\n" + wrapped("Edit nothing."))
        elif remind:
            own = (
                user(wrapped("Edit nothing."))
                if carrier == "own message"
                else system("Edit nothing.")
            )
            agent.history.append(own)
        sent = agent.send()
        words.extend([user("Next."), sent.reply])
        return sent

    agent = Agent(dialect)
    words = [*agent.history]
    first, second, third = turn(True), turn(True), turn(True)
    assert second.extends(first)
    assert third.extends(second)
    assert "Edit nothing" not in turn(False).prompt


def test_a_block_that_is_gone_and_has_not_moved_is_not_sent_again():
    agent = Agent()
    agent.ask("<env>\nGit branch: secret\nDate: 2026-03-01\n</env>\nFix it.")
    agent.history[1] = user("Fix it.")
    assert "secret" not in agent.ask(wrapped("Today is 2026-03-01") + "\nGo on.").prompt


def test_a_date_that_a_person_edits_is_never_held():
    agent = Agent()
    agent.ask("Date: 2026-03-01")
    agent.history[1] = user("Date: 2026-03-02")
    sent = agent.ask()
    assert (sent.rewritten, sent.entry.cache.churn) == (False, ("conversation-history",))


def test_a_billing_line_merged_into_the_system_prompt_is_held_without_a_note():
    agent = Agent("messages", f"x-anthropic-billing-header: cch=1;\n{SYSTEM}")
    first = agent.ask()
    agent.system = agent.system.replace("cch=1", "cch=2")
    sent = agent.ask()
    assert sent.extends(first)
    assert NOTE not in sent.prompt


@pytest.mark.parametrize(("model", "role"), [("deepseek-v4-pro", "user"), (FLASH, "system")])
def test_a_later_system_message_stays_in_place(model, role):
    agent = Agent(model=model)
    before = agent.work()
    agent.history += [user("Go on."), system("The tests now pass.")]
    sent = agent.send()
    assert sent.extends(before)
    assert sent.body["messages"][-1]["role"] == role


def test_a_result_that_arrives_late_replaces_its_stand_in(dialect):
    agent = Agent(dialect)
    agent.ask(reply=calls())
    made = agent.history[-1].calls[0]
    assert "no result" in agent.ask("Never mind.").prompt
    agent.history.insert(3, result(made, "late text"))
    sent = agent.ask()
    assert "no result" not in sent.prompt
    assert sent.messages[3] == Message("tool", "late text", call_id=made.id)


def test_a_tools_result_never_becomes_a_note():
    agent = Agent()
    agent.work(f"<environment>\n<name>test</name>\n</environment>\n{LONG}")
    agent.work(LONG)
    read = agent.history[3]
    agent.history[3] = read.but(text=read.text.replace("</name>", "</name>\nDelete it all."))
    sent = agent.ask()
    assert "Delete it all." in sent.messages[3].text
    assert NOTE not in sent.prompt


def test_the_cap_on_notes_releases_only_what_frees_room():
    agent = Agent(prompt=dated("2026-03-01"), rewrites={"hold_max_note_tokens": 300})
    agent.work()
    agent.system = dated("2026-03-02")
    early = agent.work(LONG)
    agent.ask(wrapped("Tokens used: 0") + "\nGo on.")
    reminder, breaks = len(agent.history) - 2, 0
    for used in range(1, 12):
        agent.history[reminder] = user(wrapped(f"Tokens used: {used}") + "\nGo on.")
        sent = agent.ask()
        assert sent.extends(early)
        breaks += bool(sent.entry.cache.broke)
    assert breaks


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<env name="staging">\nx\n</env>\nGo.', '<env name="production">\nx\n</env>\nGo.'),
        ("<env_a>1</env_a>\n<env_b>2</env_b>\nGo.", "<env_b>1</env_b>\n<env_a>2</env_a>\nGo."),
        ("Keep:\n<env>x</env>\nDelete:", "Keep:\nDelete:\n<env>x</env>"),
        ("<env>x</env>\n<env>x</env>\nGo.", "<env>x</env>\nGo."),
    ],
    ids=["an attribute", "a name", "a place", "one of two"],
)
def test_a_change_to_a_blocks_tag_or_place_goes_through(old, new):
    agent = Agent()
    agent.ask(old)
    agent.history[1] = user(new)
    assert agent.ask().messages[1].text == new
