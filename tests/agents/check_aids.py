"""Real agents carry out translated calls. Only `scripts/agents` runs this."""

import re
from pathlib import Path

import pytest
from bench import ANSWER, only

from deepwarm.prompt import Message

PROFILE = Path(__file__).parents[1] / "features" / "profile.json"
LINES = ["def f():", "\tx = 1", "\treturn x", "", "def g():", "\tx = 1", "\treturn 'é'"]
EXACT = ["pi", "claude", "qwen"]


def play(bench, *turns):
    """Each turn gives the model's calls, from the prompt. Returns /stats and the prompts."""
    prompts = []

    def script(prompt):
        if not any(tool.name in ("bash", bench.driver.tool) for tool in prompt.tools):
            return Message("assistant", "A side answer.", reasoning="No tool is needed.")
        prompts.append(prompt)
        if len(prompts) > len(turns):
            return Message("assistant", ANSWER, reasoning="That is all.")
        made = [bench.call(*call) for call in turns[len(prompts) - 1](prompt)]
        return Message("assistant", reasoning="The next step.", calls=tuple(made))

    bench.simulator.script = script
    bench.task += f" {bench.driver.may_write}"
    done, stats = bench.through_serve()
    print(*(m.text for m in prompts[-1].messages if m.role == "tool"), sep="\n---\n")
    assert (done.returncode, bench.simulator.bill.refused) == (0, 0)
    assert ANSWER in done.stdout
    return stats, prompts


def edit_lines(*ranges):
    def turn(prompt):
        results = "\n".join(m.text for m in prompt.messages if m.role == "tool")
        hashes = {int(n): found for n, found in re.findall(r"(?m)^(\d+):(\w{8})→", results)}
        edits = [
            {"from": a, "from_hash": hashes[a], "to": b, "to_hash": hashes[b], "new_text": new}
            for a, b, new in ranges
        ]
        return [("edit_lines", {"path": "{path}", "edits": edits})]

    return turn


def with_hashlines(bench, text):
    bench.env["DEEPWARM_HASHLINES__ENABLED"] = "true"
    (file := bench.project / bench.wanted).write_bytes(text.encode())
    return file, lambda _: [(bench.driver.tool, bench.driver.arguments)]


@only(EXACT)
@pytest.mark.parametrize(("ending", "final"), [("\n", "\n"), ("\r\n", "")], ids=["lf", "crlf"])
def test_edit_lines_changes_a_file(bench, ending, final):
    file, read = with_hashlines(bench, ending.join(LINES) + final)

    first = edit_lines((2, 2, "\tx = '$&'\n\ty = 2"), (4, 4, ""), (7, 7, "\treturn 0"))
    stats, _ = play(bench, read, first, edit_lines((3, 3, "\ty = 3")))

    expected = [LINES[0], "\tx = '$&'", "\ty = 3", LINES[2], *LINES[4:6], "\treturn 0"]
    assert file.read_bytes().decode() == ending.join(expected) + final
    assert (stats["hashlines"]["attempts"], stats["hashlines"]["successes"]) == (2, 2)
    assert bench.simulator.bill.rebilled_tokens == 0


@only(["pi", "claude"])
def test_white_space_between_two_edits_is_never_lost(bench):
    file, read = with_hashlines(bench, "a\nkept  \nb\n")

    play(bench, read, edit_lines((1, 1, "x"), (3, 3, "y")), edit_lines((3, 3, "z \t")))

    assert file.read_text() == ("a\nkept  \nz\n" if bench.name == "claude" else "x\nkept  \nz \t\n")
    assert bench.simulator.bill.rebilled_tokens == 0


@only(EXACT)
def test_a_stale_file_is_left_untouched(bench):
    file, read = with_hashlines(bench, "\n".join(LINES))
    changed = "\n".join(LINES).replace("return x", "return x + 1")

    def too_late(prompt):
        file.write_text(changed)
        return edit_lines((1, 5, "def h():"))(prompt)

    wrong = {"from": 1, "from_hash": "00000000", "to": 1, "to_hash": "00000000", "new_text": ""}
    stats, prompts = play(
        bench, read, too_late, lambda _: [("edit_lines", {"path": "{path}", "edits": [wrong]})]
    )

    assert file.read_text() == changed
    assert "Line 1 differs" in [m.text for m in prompts[-1].messages if m.role == "tool"][-1]
    assert (stats["hashlines"]["mismatches"], stats["hashlines"]["successes"]) == (1, 0)
    assert bench.simulator.bill.rebilled_tokens == 0


@only([*EXACT, "opencode"])
def test_a_bootstrapped_conversation_misses_only_at_the_switch(bench):
    bench.env["DEEPWARM_BOOTSTRAP__PROFILE"] = str(PROFILE)
    bench.env["DEEPWARM_BOOTSTRAP__MODELS"] = '["deepseek-v4-pro", "deepseek-flash"]'
    new, at_the_switch = bench.project / "new.txt", []

    def editor(command, path="{path}", **arguments):
        return "str_replace_editor", {"command": command, "path": path, **arguments}

    def second(_):
        return [editor("str_replace", old_str="marmalade", new_str="jam")]

    def third(_):
        at_the_switch.append(bench.simulator.bill.rebilled_tokens)
        return [editor("insert", str(new), insert_line=1, new_str="two")]

    first = [("bash", {"command": "echo ran > ran.txt"}), editor("view")]
    first.append(editor("create", str(new), file_text="one\nthree\n"))
    stats, prompts = play(bench, lambda _: first, second, third)

    assert [tool.name for tool in prompts[0].tools] == ["str_replace_editor", "bash"]
    assert bench.driver.tool in [tool.name for tool in prompts[1].tools]
    assert {prompt.messages[0].text for prompt in prompts} == {"You mend software."}
    texts = [(bench.project / name).read_text() for name in ("ran.txt", "note.txt", "new.txt")]
    assert texts == ["ran\n", "jam-7\n", "one\ntwo\nthree\n"]
    assert at_the_switch == [bench.simulator.bill.rebilled_tokens]
    assert (stats["breaks"]["waste"], stats["breaks"]["expected"]["bootstrap"]["count"]) == ({}, 1)
