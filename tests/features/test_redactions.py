"""What is hidden, or marked as never to be held, is not sent again. Plain state still is held."""

import json

import pytest

from tests.harness import LONG, SYSTEM, Agent, well_under_way

KEY = "sk-abc123def456ghi789"


def through(lines, ending="\n", **settings):
    """An agent whose system prompt has had each of these lines in turn."""
    prompts = [f"{SYSTEM}\n# Data\n{line}\n# End".replace("\n", ending) for line in lines]
    agent = well_under_way(prompt=prompts[0], **settings)
    for agent.system in prompts[1:]:
        agent.ask()
    return agent


@pytest.mark.parametrize("hold", ["all", "eager"])
@pytest.mark.parametrize(
    ("old", "new", "secret"),
    [
        ("SSN: 123-45-6789", "SSN: XXX-XX-6789", "123-45"),
        ("SSN: 123-45-6789", "SSN: 000-00-0000", "123-45"),
        (f"Key: {KEY}", "Key: SECRET_1", KEY),
        (f"Key: {KEY}", "Key: sk-abc123...ghi789", KEY),
        (f"Key: {KEY}", "Key: [taken out by the filter for lost data, see policy 7]", KEY),
        ("客户：张三丰", "客户：张**", "三丰"),
        ("Name: [Joan]", "Name: [PERSON]", "Joan"),
        ("Pet: rex\nArea: north", "Pet: [NAME]\nArea: all of the far south east", "rex"),
        ("Git status:\n?? payroll.txt", "Git status:\n?? [FILE].txt", "payroll"),
    ],
)
def test_a_redacted_line_is_not_sent_again(old, new, secret, hold):
    assert secret not in through([old, new], hold=hold).last.prompt


@pytest.mark.parametrize(
    "lines",
    [
        ["Mode: [plan]", "Mode: [build]", "Mode: [ship]"],
        [f"Done: {'█' * n}{'░' * (9 - n)} {n}0%" for n in range(2, 5)],
        [json.dumps({"step": n, "rules": LONG[:8000], "left": 9 - n}) for n in range(3)],
    ],
)
def test_state_that_looks_like_a_redaction_is_held(lines):
    assert through(lines).stayed_warm


def test_of_a_long_line_the_note_quotes_each_value_that_changed():
    lines = [json.dumps({"step": n, "rules": LONG[:8000], "left": 9 - n}) for n in (3, 4)]
    note = through(lines).last.messages[-1].text
    assert ('"step": 4' in note, '"left": 5' in note, len(note) < 1000) == (True, True, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (KEY, "[gone]"),
        (f"{KEY}\n{LONG[:900]}", "[It had a secret]"),
        (f"a\n{KEY * 50}\nb", "a\n[KEY]\nb"),
    ],
)
def test_a_redacted_result_is_not_taken_for_a_cleared_one(old, new):
    agent = Agent(rewrites={"hold": "eager"})
    agent.work(old)
    agent.work(LONG)
    agent.history[3] = agent.history[3].but(text=new)
    assert KEY not in agent.ask().prompt


def test_a_redacted_tool_is_not_sent_again():
    agent = Agent(rewrites={"hold": "eager"})
    agent.tools["pay"] = {"type": "object", "description": f"Use {KEY}."}
    agent.work(LONG)
    agent.tools["pay"] = {"type": "object", "description": "Use [TOKEN]."}
    assert KEY not in agent.ask().prompt


@pytest.mark.parametrize("loss", ["cleared", "slid", "withdrawn"])
def test_marked_text_goes_with_its_result_its_turn_or_its_tool(loss):
    marked = "<own>horse</own>"
    agent = Agent(rewrites={"hold": "eager", "never_hold": ["<own>"]})
    agent.tools["pay"] = {"type": "object", "description": marked * (loss == "withdrawn")}
    agent.work(marked * (loss != "withdrawn") + LONG[:900])
    agent.work(LONG)
    if loss == "cleared":
        agent.history[3] = agent.history[3].but(text="[cleared]")
    elif loss == "slid":
        del agent.history[1:5]
    else:
        del agent.tools["pay"]
    assert "horse" not in agent.ask().prompt


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_pattern_marks_a_line_with_either_ending(ending):
    agent = through(["Limit: 100", "Limit: 5"], ending, rewrites={"never_hold": [r"^Limit: \d+$"]})
    assert "Limit: 100" not in agent.last.prompt
