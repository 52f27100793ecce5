"""The general rule: moves that teach nothing new are a loop, and any progress is left alone."""

import json
import random
import uuid
from itertools import cycle, zip_longest

import pytest
from msgspec.structs import replace

from deepwarm.features.guard import moves as reading
from tests.harness import Agent, call, calls, result, says, system, user

AT_THE_30TH = "...." + "w" * 25 + "s"
MISSING = "Error: file not found"
CODE = "".join(f"def rule_{n}(order):\n    return order.total\n" for n in range(200))


def letter(sent):
    """Tell whether a request was passed, warned, answered by the guard, or stopped."""
    if sent.answer:
        return "as"[sent.answer.status != 200]
    return ".w"[bool(sent.entry.handling.warned_by)]


def played(moves, dialect="chat", unsent=0, **guard):
    """Give one letter for the request after each move past the unsent, up to the first stop."""
    agent = Agent(dialect, guard=guard)
    agent.history.append(user("Start."))
    agent.history += [message for move in moves[:unsent] for message in move]
    letters = ""
    for move, following in zip_longest(moves[unsent:], moves[unsent + 1 :]):
        agent.history += move
        # The model replies with the next move's turn, so the proxy reads only each request's tail.
        letters += letter(agent.fork().send(following and following[0]))
        if letters[-1] in "as":
            break
    return letters


def spread(cases):
    """Give each case one dialect in turn. These cases differ in text, which no dialect alters."""
    return list(zip(cases, cycle(["chat", "messages", "responses"])))


def tool(name, text, /, **arguments):
    made = call(name, **arguments)
    return [calls(made), result(made, text)]


def talk(reply, feedback):
    return [says(reply), user(feedback)]


def an_id(n):
    return str(uuid.UUID(int=random.Random(n).getrandbits(128)))


def each(make, count=34):
    """Make the moves of so many rounds. A round is one move, or a tuple of them."""
    rounds = map(make, range(1, count + 1))
    return [move for made in rounds for move in (made if isinstance(made, tuple) else [made])]


NOISE = {
    "a message id": lambda n: json.dumps({"ok": True, "messageId": an_id(n)}),
    "a numeric id and time": lambda n: json.dumps({"message_id": 90 + n, "date": 1790000000 + n}),
    "an id of letters": lambda n: json.dumps(
        {"sent": True, "id": "wamid" + chr(65 + n % 26) * (9 + n // 26)}
    ),
    "an id in a sentence": lambda n: f"Mail accepted as {an_id(n)} by the relay.",
    "a time": lambda n: f"Zugestellt am 2026-03-02T10:15:{n:02}.120Z nach {n * 7} ms",
    "a budget": lambda n: f"Delivered.\n\n[Budget: {90 - n} tool calls left]",
    "a step counter": lambda n: f"Delivered.\n\n(step {n}/90)",
    "a note in Chinese": lambda n: f"已发送\n\n【这是第{n}次调用该工具】",
    "a note in German": lambda n: f"Gesendet.\n\n[Hinweis: Du hast das schon {n} Mal versucht.]",
    "an id in escaped JSON": lambda n: json.dumps({"text": json.dumps({"messageId": f"m{n}"})}),
    "a link": lambda n: f"https://example.com/pull/7#issuecomment-{2400000000 + n}",
    "nested ids": lambda n: json.dumps({"id": an_id(n), "author": {"id": "U77"}}),
    "a queued mail": lambda n: json.dumps({"status": "queued", "created": 1790000000 + n}),
    "a count of steps left": lambda n: f"Delivered.\n\nRemaining steps: {90 - n}",
    "a header on a long text": lambda n: f"run {an_id(n)}, took {n**3} ms\n{CODE}",
    "a field of long JSON": lambda n: json.dumps({"rows": CODE.split(), "took": n**3}),
}


@pytest.mark.parametrize(("noise", "dialect"), spread(NOISE))
def test_noise_hides_no_loop(noise, dialect):
    moves = each(lambda n: tool("send", NOISE[noise](n), to="ana", text="Hello"))
    assert played(moves, dialect) == AT_THE_30TH


PROGRESS = {
    "a page that turns": lambda n: f"Page {n} of 90",
    "a page in brackets": lambda n: f"Results follow.\n\n[page {n} of 90]",
    "a queue that empties": lambda n: f"Archived one mail.\n\n({90 - n} remaining)",
    "a test count that falls": lambda n: f"{90 - n} failed, {n} passed in 1.{n}s",
    "a log that grows": lambda n: "".join(f"10:00:{s:02} tick\n" for s in range(n)),
    "the end of a log": lambda n: "".join(f"10:00:{s:02} tick\n" for s in range(n, n + 3)),
    "a long log that grows": lambda n: CODE + "10:00:00 tick\n" * n,
    "a change in the middle": lambda n: f"{CODE}LIMIT = {n}\n{CODE}",
    "a list of other ids": lambda n: json.dumps([{"id": an_id(2 * n + k)} for k in (0, 1)]),
    "a file that grows": lambda n: f"-rw-r--r-- 1 ana {10_000_000 + n * 4096} dump.sql",
    "a calendar": lambda n: f"2026-03-{n:02}: no events",
    "a job's clock": lambda n: f"Status: running, elapsed {n * 10}s",
    "training": lambda n: f"Model small\n\nstep {n}/90, iteration {n * 100}",
    "a percentage": lambda n: (
        f"Fortschritt\n\n[Der Export der Daten ist jetzt erst zu {n}% fertig]"
    ),
    "a hint to go on": lambda n: f"Moved.\n\n[There are {900 - n} rows left, so run this again]",
    "a cursor": lambda n: json.dumps({"deleted": 100, "last_id": n * 100}),
    "a last id": lambda n: f"Migrated 500 rows, up to id {n * 500}",
    "a day with a time": lambda n: f"It is now 2026-03-{n:02} 09:00. Nothing happens.",
    "a time that is left": lambda n: f"The export will finish in {900 - n * 20} seconds",
    "a measurement": lambda n: f"mean {100 - n} ms",
    "a place in a video": lambda n: f"Now at 00:{n:02}:00",
    "an age": lambda n: f"NAME STATUS AGE\nweb Init {5 * n}s",
    "a game's turn": lambda n: f"Nothing happens.\n(turn {n})",
    "nothing but an id": an_id,
    "a value": lambda n: json.dumps({"id": an_id(n), "temperature": 20 + n / 10}),
}


@pytest.mark.parametrize(("progress", "dialect"), spread(PROGRESS))
def test_masking_hides_no_progress(progress, dialect):
    assert set(played(each(lambda n: tool("look", PROGRESS[progress](n), at="it")), dialect)) == {
        "."
    }


def written(n, code="print(load('a.csv'))"):
    return f"Thought: {'Once more. ' * (n % 3)}This is try {n}.\n<code>\n{code}\n</code>"


WRITTEN = {
    "code": lambda n, text: talk(written(n), f"Call id: call_{n}\nObservation:\n{text}"),
    "labelled lines": lambda n, text: talk(
        f'Thought: idea {n}\nAction: load\nAction Input: {{"path": "a"}}', f"Observation: {text}"
    ),
    "labels in Chinese": lambda n, text: talk(
        f'思考：想法{n}\n行动：load\n行动输入：{{"path": "a"}}', f"观察：{text}"
    ),
    "tags": lambda n, text: talk(
        f"Idea {n}.\n<load>\n<path>a.csv</path>\n</load>",
        f"[load for 'a.csv'] Result:\n{text}\n<environment_details>{n}</environment_details>",
    ),
    "JSON": lambda n, text: talk(json.dumps({"thought": f"Idea {n}", "tool": "load"}), text),
    "a result as a system message": lambda n, text: [
        says(f"<think>Idea {n}</think>\n```shell\ncat a.csv\n```"),
        system(text),
    ],
    "a result in the turn": lambda n, text: [
        says(f"Thought: idea {n}\nAction: load\nAction Input: a.csv\nObservation: {text}")
    ],
}


@pytest.mark.parametrize("form", WRITTEN)
@pytest.mark.parametrize(("text", "expected"), [(MISSING, "..ws"), ("3 rows", AT_THE_30TH)])
def test_a_call_written_as_text_has_the_same_limits(form, text, expected):
    assert played(each(lambda n: WRITTEN[form](n, text))) == expected


@pytest.mark.parametrize("form", WRITTEN)
def test_a_call_written_as_text_may_make_progress(form):
    assert set(played(each(lambda n: WRITTEN[form](n, f"{n} rows")))) == {"."}


def test_a_call_written_as_text_is_seen_in_every_dialect(dialect):
    assert played(each(lambda n: WRITTEN["code"](n, MISSING)), dialect) == "..ws"


def test_a_tool_is_exempt_in_text_too():
    assert set(played(each(lambda n: WRITTEN["code"](n, MISSING)), exempt_tools=["load"])) == {"."}


GO_ON = [
    "Go on with the goal.",
    "继续",
    "Iteration {}: go on.",
    "[10:{:02}:00] Go on.",
    "[SYSTEM] Go on.",
]


@pytest.mark.parametrize(("prompt", "dialect"), spread(GO_ON))
def test_the_same_reply_to_the_same_prompt_is_a_loop(prompt, dialect):
    moves = each(lambda n: talk("All is done.", prompt.format(n)))
    assert played(moves, dialect) == AT_THE_30TH


def test_a_task_that_is_sent_again_after_each_answer_is_a_loop(dialect):
    moves = each(lambda n: (tool("read", "text"), talk("Nothing is left.", "Check again.")))
    assert len(played(moves, dialect)) <= 62


def test_an_unknown_reminder_after_each_result_hides_no_loop(dialect):
    moves = each(lambda n: [*tool("read", MISSING), user("Decide what comes next.")])
    assert played(moves, dialect) == "...ws"


def reads(size):
    return tuple(tool("read", f"Text {n}", path=f"{n}.py") for n in range(size))


@pytest.mark.parametrize(
    ("size", "warned", "stopped"), [(5, 21, 121), (9, 27, 125), (50, 150, 200)]
)
def test_a_long_cycle_gets_fewer_rounds(size, warned, stopped):
    moves = each(lambda n: reads(size))
    assert played(moves[:warned], unsent=warned - 3) == "..w"
    assert played(moves, unsent=stopped - 3) == "wws"


def test_a_loop_needs_no_order():
    choose = random.Random(1).randrange
    assert played(each(lambda n: reads(7)[choose(7)], 160), unsent=110).endswith("s")


def test_the_same_failing_patch_is_stopped_whatever_is_read_between(dialect):
    def attempt(n):
        patch = tool("patch", "Error: no such line", old="time.sleep(1)", new="pass")
        return *random.Random(n).sample(reads(3), 3 if n == 1 else 1 + n % 3), patch

    letters = played(each(attempt), dialect)
    assert letters.endswith("s")
    assert len(letters) <= 20


@pytest.mark.parametrize("ending", ["[Fehlversuch Nr. {}]", "[Warning: repeated; count={}]"])
def test_an_agents_counter_does_not_make_a_failure_different(ending, dialect):
    failure = '{"error": "gone"}'
    moves = each(lambda n: tool("read", failure + f"\n\n{ending.format(n)}" * (n > 1)))
    assert played(moves, dialect) == "..ws"


def test_nor_does_its_refusal_to_make_the_call_again():
    def failure(n):
        error = "Error: gone" if n < 4 else f"Error: denied, you asked for this {n} times"
        return tool("read", f"{error}\n\n[Repeated failure, count={n}]")

    assert played(each(failure)) == "..ws"


@pytest.mark.parametrize(
    "text", ["Error: {0} tests fail\n\n[Repeated failure, count={1}]", '{{"ok":false,"left":{0}}}']
)
def test_a_failure_whose_count_falls_is_not_the_same(text):
    assert played(each(lambda n: tool("test", text.format(8 - n, n)), 6)) == "..wwww"


def test_a_new_explanation_does_not_make_a_command_new():
    moves = each(lambda n: tool("shell", MISSING, command="cat a", description=f"Try {n}"))
    assert played(moves) == "..ws"


@pytest.mark.parametrize("reply", ['{"action": "approve"}', "<label>not spam</label>"])
def test_new_messages_are_no_results_though_the_replies_look_like_calls(reply):
    assert set(played(each(lambda n: talk(reply, f"Review request ID: {100 + n}")))) == {"."}


def test_a_command_that_fails_less_each_time_is_never_stopped():
    moves = each(lambda n: tool("shell", f"{90 - n} problems\nExit code: 1", command="lint --fix"))
    assert set(played(moves)) == {".", "w"}


@pytest.mark.parametrize("name", [str, an_id, lambda n: f"bq{chr(97 + n)}xkzw"])
def test_a_dead_task_is_warned_of_whatever_its_id_is_like(name):
    def one_round(n):
        return (
            tool("start", f"Its output is in /tmp/{name(n)}.log", command="npm test"),
            tool("shell", "", command="sleep 30"),
            tool("ask", f"Error: task {name(n)} not found", task_id=name(n)),
        )

    assert set(played(each(lambda n: one_round(n + 10), 15))) == {".", "w"}


WAITS = [
    ("terminal", {"input": "sleep 30; cat status"}),
    ("run", {"argv": ["bash", "-c", "sleep 30 && cat status"]}),
    ("run", {"job": {"script": "import time\ntime.sleep(30)\nprint(status())"}}),
    ("browser", {"action": "wait"}),
    ("browser", {"actions": [{"wait": {"seconds": 5}}]}),
    ("get_research_status", {"maxWaitMs": "30000"}),
    ("write_to_terminal", {"text": "sleep 30; cat status"}),
    ("pause", {"seconds": 30}),
    ("execute_bash", {"command": ""}),
    ("job_status", {"job": 7, "wait_seconds": 30}),
]


@pytest.mark.parametrize(("wait", "dialect"), spread(WAITS))
def test_waiting_is_left_alone_whatever_the_argument_is_called(wait, dialect):
    name, arguments = wait
    assert set(played(each(lambda n: tool(name, "no change", **arguments)), dialect)) == {"."}


def test_a_message_that_says_wait_is_not_waiting():
    assert played(each(lambda n: tool("send", "Sent.", text="Wait for me."))) == AT_THE_30TH


@pytest.mark.parametrize(
    ("status", "dialect"), spread(["No task found with ID: job{}", "The task has crashed."])
)
def test_waiting_on_what_keeps_failing_is_warned_and_never_stopped(status, dialect):
    def attempt(n):
        return (
            tool("shell", f"Started with ID: job{n}", command="make &"),
            tool("shell", "", command=f"sleep {n}"),
            tool("task_output", status.format(n), task=f"job{n}"),
            tool("shell", "+ one line", command="git diff"),
        )

    assert played(each(attempt, 15), dialect) == "...." * 9 + "..w." * 6


def test_so_is_a_command_that_sleeps_and_fails():
    moves = each(lambda n: tool("shell", "Exit code 7", command="sleep 5; curl localhost"))
    assert played(moves) == "." * 12 + "w" * 22


HEALTHY = {
    "a second look at many files": [*reads(40), *reads(40)],
    "one status after each edit": each(
        lambda n: (tool("edit", "ok", line=n), tool("shell", "M a.py", command="git status"))
    ),
    "one failure after each edit": each(
        lambda n: (tool("edit", "ok", line=n), tool("shell", "Exit code 1", command="test"))
    ),
    "the same result for other ids": each(lambda n: tool("delete", "ok", id=an_id(n))),
    "the last line of a log": each(
        lambda n: tool("shell", f"10:00:{n:02} flushed", command="tail -1 app.log")
    ),
    "a walk through commits": each(
        lambda n: tool("shell", f"HEAD is at {an_id(n)[:8]}", command="git checkout HEAD~")
    ),
    "a prompt on the hour": each(lambda n: talk("All quiet.", f"It is {n}:00:00. Any news?")),
    "the same JSON for other inputs": each(
        lambda n: talk('{"label": "bug"}', f"Error: timeout at line {n}")
    ),
    "a queue of ids": each(lambda n: tool("process_next", f"Done, id: {n}", queue="mail")),
    "new work after each 'continue'": each(lambda n: talk(f"Step {n} is done.", "continue")),
    "the same label for other inputs": each(lambda n: talk("normal", f"10:00:{n:02} id={n} login")),
    "the same word for other news": each(
        lambda n: talk("Noted.", f"<system-reminder>Job {n} ended.</system-reminder>")
    ),
    "a text that ends in a status": each(
        lambda n: talk(f"Verse {n}.\n<status>more</status>", "continue")
    ),
    "the same block for other files": each(
        lambda n: talk(f"m{n}/init.py\n```\npass\n```", "Saved")
    ),
    "a person who pastes other errors": each(
        lambda n: talk(f"Try this:\n```\npip install v{n}\n```", f"Error: no v{n}")
    ),
    "a person who asks other things": each(
        lambda n: (tool("read", "text"), talk("No.", f"Does it use rule {n}?"))
    ),
    "a person who asks again after a failure": each(
        lambda n: (tool("read", MISSING), talk("It is not there.", "Try again.")), 4
    ),
    "waiting in code": each(lambda n: talk(written(n, "time.sleep(9); check()"), "no change")),
    "waiting on a job with no failures": each(
        lambda n: tool("shell", "3 running, 0 failed", command="sleep 9; jobs")
    ),
    "waiting while failures fall": each(
        lambda n: tool("shell", f"{90 - n} down\nExit code 1", command="sleep 9; check")
    ),
}


@pytest.mark.parametrize(("work", "dialect"), spread(HEALTHY))
def test_healthy_work_is_left_alone(work, dialect):
    assert set(played(HEALTHY[work], dialect)) == {"."}


@pytest.mark.parametrize(("pictures", "stopped"), [(34, False), (1, True)])
def test_a_new_picture_is_progress(pictures, stopped):
    agent = Agent("messages")
    agent.history += [user("Scroll."), *(m for _ in range(34) for m in tool("scroll", "Done."))]
    body = agent.request()
    for n, message in enumerate(body["messages"][2::2]):
        source = {"type": "base64", "media_type": "image/png", "data": f"AA{n % pictures:02}"}
        message["content"][0]["content"] = [{"type": "image", "source": source}]
    assert bool(agent.proxy.send("messages", body).answer) == stopped


def test_a_prompt_that_comes_on_a_schedule_is_left_alone():
    agent = Agent()
    for _ in range(14):
        agent.proxy.now += 1800
        assert letter(agent.ask("Is there mail?", calls())) == "."
        assert letter(agent.give("No mail.", says("Nothing new."))) == "."


def test_a_warning_stays_for_a_client_that_alters_each_reply():
    agent = Agent()
    agent.history.append(user("Start."))
    sent = []
    for move in each(lambda n: WRITTEN["code"](n, "3 rows"), 7):
        agent.history += move
        sent.append(agent.fork().send())
    assert not sent[-1].has_parent
    assert sent[-1].prompt.count("[loop guard]") == 3
    assert sent[-1].extends(sent[-2])


def test_only_the_new_move_of_a_long_history_is_read(monkeypatch):
    agent = Agent()
    agent.history += [user("Start."), *(m for move in reads(1500) for m in move)]
    agent.send(calls(call(path="new.py")))
    read, gist_of = [], reading.gist_of
    monkeypatch.setattr(reading, "gist_of", lambda *move: read.append(move) or gist_of(*move))
    agent.give("New text")
    assert len(read) == 1


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
@pytest.mark.parametrize(("limit", "returned"), [({}, 100), ({"limit": 30.0}, 30)])
def test_a_loop_is_stopped_though_the_agent_respells_each_call(dialect, limit, returned):
    written, arguments = {"path": "a.py"} | limit, json.dumps({"path": "a.py", "limit": returned})
    agent = Agent(dialect)
    agent.mangle = lambda turn: turn.but(calls=(replace(turn.calls[0], arguments=arguments),))
    agent.ask("Fix it.", calls(call("read", **written)))
    letters = [letter(agent.give("x = 1", calls(call("read", **written)))) for _ in range(30)]
    assert "".join(letters) == AT_THE_30TH
