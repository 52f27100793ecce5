import json
import subprocess

import pytest

from deepwarm.features.bootstrap.profile import load_profile
from deepwarm.settings import SetupError
from tests import wire
from tests.features.coders import KINDS, PROFILE, Coder, edit_lines
from tests.harness import (
    FLASH,
    PRO,
    SYSTEM,
    Agent,
    Proxy,
    call,
    completion,
    says,
    started,
    system,
    user,
)

ON = {"bootstrap": {"profile": PROFILE}}
PERSONA = "You mend software."


def editor(command, path="a.py", **arguments):
    return call("str_replace_editor", command=command, path=path, **arguments)


def tools_of(sent):
    return [tool.name for tool in sent.dialect.read(sent.body).tools]


def test_request_one_is_the_profile_with_the_persons_task(dialect):
    body = json.loads(PROFILE.read_text())
    body["messages"][1]["content"] = "Fix the bug."
    coder = Coder("claude", dialect, **ON)
    coder.history += [user("Fix the bug."), system("The folder is /srv.")]
    assert coder.send().prompt == Proxy().send("chat", body, bypass=True).prompt


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tools_return_the_persona_stays_and_only_the_switch_misses(kind, dialect, stream):
    coder = Coder(kind, dialect, "text\n", **ON)
    coder.extra["stream"] = stream
    second = coder.do(call("bash", command="ls"), editor("view"))
    assert [native.name for native in coder.asked.reply.calls] == [KINDS[kind][3], coder.reader]
    assert [made.name for made in second.messages[2].calls] == ["bash", "str_replace_editor"]
    assert tools_of(second) == sorted(coder.tools)
    assert (second.entry.cache.broke.expected, second.entry.cache.churn) == ("bootstrap", ())
    switch = coder.proxy.upstream.bill.rebilled_tokens
    coder.system = SYSTEM.replace("short", "brief") + "\nToday is 2026-03-02."
    later = coder.do(editor("str_replace", old_str="text", new_str="code"))
    assert (coder.files["a.py"], later.messages[0].text) == ("code\n", PERSONA)
    assert "careful" not in later.prompt
    assert coder.proxy.upstream.bill.rebilled_tokens == switch
    assert (coder.proxy.upstream.bill.requests, coder.proxy.stats()["bootstrap"]["started"]) == (
        4,
        1,
    )


def test_a_later_instruction_comes_back_without_displacing_the_persona(dialect):
    coder = Coder(dialect=dialect, model=FLASH, bootstrap={"profile": PROFILE, "models": [FLASH]})
    coder.history += [user("Fix it."), system("The folder is /srv.")]
    coder.send()
    later = coder.ask()
    assert [m.text for m in later.messages if m.role in ("system", "developer")] == [PERSONA]
    assert "/srv" in later.prompt


def test_an_agent_without_a_system_prompt_gets_the_persona(dialect):
    coder = Coder(dialect=dialect, **ON)
    coder.history.clear()
    assert [coder.ask().messages[0].text for _ in range(3)] == [PERSONA] * 3


@pytest.mark.parametrize("partial", [None, says("I will", None)])
def test_an_error_or_an_abort_does_not_use_up_the_first_request(partial):
    coder = Coder(**ON)
    coder.history.append(user("Fix it."))
    simulator = coder.proxy.upstream
    coder.proxy.answer_with(
        completion(partial and partial.text, None, "aborted"), 200 if partial else 500
    )
    coder.fork().send()
    coder.proxy.upstream = simulator
    coder.history += [partial] if partial else []
    assert tools_of(coder.ask("Again.")) == ["str_replace_editor", "bash"]
    assert tools_of(coder.ask()) == sorted(coder.tools)


def test_other_requests_are_left_alone():
    under_way, flash, no_tools = Coder(**ON), Coder(model=FLASH, **ON), Coder(**ON)
    under_way.history += [user("Earlier."), says()]
    no_tools.tools = {}
    aside, stranger = Coder(**ON), Agent(**ON)
    aside.ask()
    aside.system = "Name this chat."
    compacted = Coder(**ON)
    compacted.history.append(user("<summary>We fixed half of it.</summary>"))
    for agent in (under_way, flash, no_tools, aside, stranger, compacted):
        assert agent.ask().messages[0].text == agent.system
    assert stranger.proxy.stats()["bootstrap"]["dormant"] == {"unknown-agent": 1}
    assert flash.proxy.stats()["bootstrap"]["dormant"] == {"other-model": 1}


def test_the_persona_survives_a_restart_and_hashlines_start_at_the_switch(tmp_path):
    both = ON | {"hashlines": {"enabled": True}}
    with started(tmp_path / "state.db", **both) as proxy:
        coder = Coder(text="a\n", proxy=proxy)
        second = coder.do(editor("view"))
        assert "edit_lines" not in coder.asked.prompt
    with started(tmp_path / "state.db", **both) as coder.proxy:
        assert coder.do(edit_lines("a\n", (1, 1, "b"))).extends(second)
    assert (coder.files["a.py"], "→a" in second.prompt) == ("b\n", True)


def test_create_and_a_range_are_translated():
    coder = Coder("qwen", **ON)
    sent = coder.do(editor("create", file_text="a\nb\nc\n"), editor("view", view_range=[2, 2]))
    assert sent.messages[-1].text.endswith("---\n\nb")


def run(made, folder):
    coder = Coder(**ON)
    coder.do(made)
    command = json.loads(coder.asked.reply.calls[0].arguments)["command"]
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [("a\nb", 0, "{}\na\nb"), ("a\nb\n", 1, "a\n{}\nb\n"), ("a", 1, "a\n{}\n"), ("a\n", 2, "a\n")],
)
def test_insert_takes_any_text_and_path_literally(tmp_path, text, line, expected):
    name, new = "-it's $(a) b=c", "'$HOME' `x` \\n %s\nEOF"
    (tmp_path / name).write_text(text)
    done = run(editor("insert", name, insert_line=line, new_str=new), tmp_path)
    assert (tmp_path / name).read_text() == expected.format(new)
    assert (done.returncode == 0) is ("{}" in expected)


def test_a_view_of_what_may_be_a_folder_lists_it_or_shows_it(tmp_path):
    (tmp_path / "src" / ".git").mkdir(parents=True)
    (tmp_path / "src" / "Makefile").write_text("all:")
    assert run(editor("view", "src"), tmp_path).stdout.split() == ["./src", "./src/Makefile"]
    assert run(editor("view", "src/Makefile"), tmp_path).stdout.split() == ["1", "all:"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_is_a_request_in_any_dialect(tmp_path, dialect, encoding):
    body = wire.request(dialect, PRO, [system("Sé."), user("x")], {"bash": {"type": "object"}})
    file = tmp_path / "profile"
    file.write_text(json.dumps(body, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    persona, tools = load_profile(file)
    assert (persona, [tool.name for tool in tools]) == ("Sé.", ["bash"])


def test_in_a_recording_the_first_request_with_tools_is_the_profile(tmp_path):
    title = wire.request("chat", PRO, [system("Write a title."), user("x")], {})
    bodies = [json.dumps(title), PROFILE.read_text()]
    lines = [json.dumps({"t": 0, "path": "/chat/completions", "body": body}) for body in bodies]
    (tmp_path / "r.jsonl").write_text("\n".join(lines))
    assert load_profile(tmp_path / "r.jsonl") == load_profile(PROFILE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "can't read"),
        ("", "no request with tools"),
        ("persona: x", "line 1"),
        ('{\n"tools": [],\n}', "not valid JSON.*line [23]"),
        ('{"tools": [1]}', "can be read"),
        (PROFILE.read_text().replace('"bash"', '"zsh"'), "the tool zsh"),
        (PROFILE.read_text().replace('"system"', '"user"'), "no system prompt"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "profile").write_text(text)
    with pytest.raises(SetupError, match=cause):
        load_profile(tmp_path / "profile")
