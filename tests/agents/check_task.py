"""Each real agent does a task in three passes, which resume one conversation."""

import json
import shlex

import pytest
from bench import only

from deepwarm.prompt import Message

TASK = 'Write a "greeting" in two passes.\n$(touch pwned) Keep it short.'
PASS_OPENING = "Keep it short."
PATCH = "*** Begin Patch\n*** Add File: {name}\n+hello\n*** End Patch\n"
WRITES = {
    "claude": ("Write", {"file_path": "{path}", "content": "hello\n"}),
    "codex": ("apply_patch", {"input": PATCH}),
    "opencode": ("write", {"filePath": "{path}", "content": "hello\n"}),
    "pi": ("write", {"path": "{path}", "content": "hello\n"}),
    "qwen": ("write_file", {"file_path": "{path}", "content": "hello\n"}),
}


def writer(bench):
    """A model that writes one file in each of its first two passes, and reads in the third."""
    tool, arguments = WRITES[bench.name]

    def script(prompt):
        bench.prompts.append(prompt)
        if any(offered.name == "accept" for offered in prompt.tools):
            if "Pass 2 is done." in prompt.messages[-1].text:
                return Message("assistant", reasoning="Good.", calls=(bench.call("accept", {}),))
            return Message("assistant", "Write one more.", reasoning="One is missing.")
        if all(offered.name != tool for offered in prompt.tools):
            return Message("assistant", "A side answer", reasoning="No tool is needed.")
        number = sum(m.role == "user" and PASS_OPENING in m.text for m in prompt.messages)
        if sum(len(m.calls) for m in prompt.messages) == number:
            return Message("assistant", f"Pass {number} is done.", reasoning="That is all.")
        if number > 2:
            read = bench.call(bench.driver.tool, bench.driver.arguments)
            return Message("assistant", reasoning="I should look again.", calls=(read,))
        bench.wanted = f"{number}.txt"
        filled = {key: text.replace("{name}", bench.wanted) for key, text in arguments.items()}
        return Message("assistant", reasoning="I should write.", calls=(bench.call(tool, filled),))

    return script


def task(bench, flags=""):
    command = f"deepwarm task {shlex.quote(TASK)} --json --upstream {bench.upstream} {flags}"
    done = bench.shell(f"{command} -- {bench.name}")
    return done, json.loads(done.stdout)


def with_a_repository(bench):
    bench.write("~/.gitconfig", "[user]\nname = Test\nemail = test@localhost\n")
    bench.shell("git init -q -b main && git add . && git commit -qm Start")


@only(WRITES)
@pytest.mark.parametrize("model", ["deepseek-v4-pro", "deepseek-flash"])
def test_later_passes_of_a_task_hit_the_cache(bench, model):
    bench.simulator.script = writer(bench)
    with_a_repository(bench)

    done, receipt = task(bench, f"--model {model} --pack --commit --check 'test -f 2.txt'")

    assert done.returncode == 0
    assert [p["files_changed"] for p in receipt["passes"]] == [["1.txt"], ["2.txt"], []]
    assert (receipt["stop"], receipt["merged"]) == ("unchanged", True)
    assert bench.shell("git ls-files; git status -s").stdout == "1.txt\n2.txt\nnote.txt\n"
    assert "Pass 3 is done." in done.stderr
    assert any(TASK in message.text for prompt in bench.prompts for message in prompt.messages)
    bill = bench.simulator.bill
    print("re-billed in all passes:", bill.rebilled_tokens)
    assert bill.rebilled_tokens < 300 and not bill.refused
    assert all(p["usage"]["hit_rate"] > 0.7 for p in receipt["passes"][1:])
    assert receipt["total"]["cost"] == pytest.approx(bill.cost)


@only(WRITES)
def test_the_oracle_gets_the_agents_answer_outside_a_repository(bench):
    bench.simulator.script = writer(bench)

    done, receipt = task(bench, "--model deepseek-flash --oracle")

    assert (done.returncode, receipt["stop"], len(receipt["passes"])) == (0, "accepted", 2)
    assert sorted(file.name for file in bench.project.iterdir()) == ["1.txt", "2.txt", "note.txt"]


@only(WRITES)
def test_an_agent_whose_requests_are_refused_has_failed(bench):
    with_a_repository(bench)

    done, receipt = task(
        bench, "--model deepseek-v4-pro --upstream " + bench.upstream + "/nowhere/x"
    )

    assert (done.returncode, receipt["stop"]) == (1, "agent_failed")
