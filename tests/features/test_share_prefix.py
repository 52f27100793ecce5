import pytest

from tests.harness import LONG, NOTE, Agent, Proxy, started, user

RULES = "".join(f"Rule {n}: check the order's total before step {n} is run.\n" for n in range(900))
LINES = {
    "a clock": "Current time: 2026-03-0{0} 1{0}:00",
    "a foreign date": "Aujourd'hui : {1} {0} mars 2026",
    "an id": "Session 7f3a{0}c9e",
    "git status": "Git status:\n M app.py\n?? {1}.py\n",
}
DAYS = ["", "lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche", "lundi"]


def opening(proxy, number, line=LINES["a clock"], dialect="chat", rules=RULES):
    agent = Agent(dialect, f"{line.format(number, DAYS[number])}\n{rules}", proxy)
    agent.ask(f"Question number {number} on app.py.")
    return agent


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_new_conversations_come_to_share_their_prefix(dialect, line):
    proxy = Proxy()
    sent = [opening(proxy, number, line, dialect).last for number in range(1, 9)]
    assert [one.entry.outcome.usage.miss < 500 for one in sent] == [False] * 3 + [True] * 5
    assert line.format(8, DAYS[8]).strip() in sent[-1].messages[-1].text
    assert line.format(7, DAYS[7]).strip() not in sent[-1].prompt


def test_a_prompt_that_never_differs_is_left_as_it_is():
    proxy = Proxy()
    assert not any(opening(proxy, 1).last.rewritten for _ in range(3))


@pytest.mark.parametrize(
    ("rewrites", "line", "rules"),
    [
        ({}, "a clock", RULES[:2000]),
        ({"hold": "facts"}, "an id", RULES),
        ({"hold": "off"}, "a clock", RULES),
        ({"freeze_timestamps": False}, "a clock", RULES),
        ({"never_hold": ["^Session"]}, "an id", RULES),
    ],
    ids=["short", "facts", "off", "timestamps", "marked"],
)
def test_a_line_stays_where_moving_it_gains_little_or_is_not_wanted(rewrites, line, rules):
    proxy = Proxy(rewrites=rewrites)
    assert not any(opening(proxy, n, LINES[line], rules=rules).last.rewritten for n in (1, 2, 3))


def test_the_conversation_goes_on_warm_and_is_told_of_later_changes(dialect):
    proxy = Proxy()
    agent = [opening(proxy, number, dialect=dialect) for number in (1, 2)][-1]
    agent.work(LONG)
    agent.system = agent.system.replace("03-02", "03-03")
    assert "2026-03-03" in agent.ask().messages[-1].text
    assert agent.stayed_warm


def test_an_edited_first_message_does_not_part_a_pointer_from_its_line(dialect, tmp_path):
    with started(tmp_path / "state.db") as proxy:
        agent = [opening(proxy, number, dialect=dialect) for number in (1, 2)][-1]
        agent.work()
    with started(tmp_path / "state.db") as agent.proxy:
        agent.history[1] = user("Another question.")
        prompt = agent.ask().prompt
    assert (prompt.count("2026-03-02 12:00"), prompt.count(NOTE)) == (1, 1)
