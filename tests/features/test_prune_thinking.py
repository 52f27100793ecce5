import pytest

from tests.harness import FLASH, PRO, Agent, calls, says


def words(count):
    return "ponder " * count


@pytest.mark.parametrize(
    ("mode", "model", "reasoning", "answer", "pruned"),
    [
        ("auto", PRO, 255, 1, False),
        ("auto", PRO, 256, 1, True),
        # A miss costs 30 hits on Pro and 50 on Flash: 20 x 400 hits pay for 275 or 163 of them.
        ("auto", PRO, 400, 270, True),
        ("auto", PRO, 400, 280, False),
        ("auto", FLASH, 400, 160, True),
        ("auto", FLASH, 400, 170, False),
        ("always", PRO, 5, 500, True),
        ("never", PRO, 5000, 1, False),
    ],
)
def test_with_tools_a_plain_turn_is_pruned_where_that_pays(
    dialect, mode, model, reasoning, answer, pruned
):
    agent = Agent(dialect, model=model, rewrites={"prune_thinking": mode})
    agent.ask(reply=says("yes " * answer, words(reasoning)))
    back = agent.ask()
    assert ("ponder" not in back.prompt) is pruned
    assert agent.ask().extends(back)


def test_without_tools_it_is_always_pruned():
    agent = Agent()
    agent.tools = {}
    agent.ask(reply=says("yes " * 500, words(3)))
    assert agent.ask().body["messages"][2]["reasoning_content"] == ""


def test_a_turn_with_calls_is_never_pruned(dialect):
    agent = Agent(dialect, rewrites={"prune_thinking": "always"})
    agent.ask(reply=calls(reasoning=words(999)))
    agent.give("text")
    assert words(999) in agent.ask().prompt
