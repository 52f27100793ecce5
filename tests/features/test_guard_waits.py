"""A wait is known by its pace, and neither noise nor the word "wait" hides a failing call."""

import json

import pytest

from tests.features.test_guard_stale import AT_THE_30TH, MISSING, an_id, letter
from tests.features.test_guard_verdicts import looping, message_of
from tests.harness import Agent, call, calls, result, says


def repeated(name, arguments, text, seconds=0, times=45, agent=None):
    """Make one call again and again, up to the first stop. Each result takes so many seconds."""
    agent = agent or Agent()
    agent.ask("Start.", calls(call(name, **arguments)))
    letters = ""
    for n in range(times):
        agent.proxy.now += seconds(n) if callable(seconds) else seconds
        letters += letter(
            agent.give(text(n) if callable(text) else text, calls(call(name, **arguments)))
        )
        if letters[-1] == "s":
            break
    return letters


def shell(command, text, **options):
    return repeated("shell", {"command": command}, text, **options)


def failure(error):
    return lambda n: f"{error(n)}\nExit code 1"


def a_hash(n, length):
    return "a1" + an_id(n).replace("-", "")[: length - 2]


NOISY = {
    "a log's name": ("npm test", lambda n: f"_logs/2026-03-01T10_{n:02}_35_165Z-debug-0.log", 4),
    "a crash": ("./a.out", lambda n: f"bash: line 1: {31200 + 7 * n} Segmentation fault", 4),
    "a request": ("git push", lambda n: f"Internal error (request {a_hash(n, 16)})", 4),
    "a stash": ("git commit", lambda n: f"Saved in git stash ({a_hash(n, 7)})\nno-undef", 8),
    "a number": ("./deploy", lambda n: f"worker {4100 + 13 * n} gave up", 40),
    "a word": ("./deploy", lambda n: f"host {chr(97 + n % 26)}x{chr(97 + n // 26)} gave up", 40),
}


@pytest.mark.parametrize("noise", NOISY)
def test_a_failing_call_is_warned_of_and_stopped_whatever_its_noise(noise):
    command, error, stopped_at = NOISY[noise]
    letters = shell(command, failure(error))
    assert letters.endswith("ws")
    assert len(letters) == stopped_at


def test_a_setting_says_when_a_failure_with_new_ids_is_stopped():
    command, error, _ = NOISY["a stash"]
    agent = Agent(guard={"stop_after_varied": 5})
    assert shell(command, failure(error), agent=agent) == "..wws"


def test_a_rebase_goes_through_any_number_of_commits():
    conflict = failure(lambda n: f"error: could not apply {a_hash(n, 7)}... wip")
    assert set(shell("git rebase --skip", conflict, times=60)) == {"."}


@pytest.mark.parametrize(
    "error",
    [
        lambda n: f"curl: (18) transfer closed with {900_000_000 - n * 9_123_456} bytes remaining",
        lambda n: f"interrupted at {n} of 90 parts",
    ],
)
def test_a_failing_call_that_has_less_left_each_time_is_never_stopped(error):
    assert set(shell("curl -C - -O localhost/big.iso", failure(error))) == {".", "w"}


POLLS = {
    "a long poll": ("receive_message", {"timeout": 60}, "No new messages."),
    "checks": ("shell", {"command": "gh pr checks"}, "build\tpending\t0\nExit code 8"),
    "a job": ("get_job", {"id": "a"}, '{"status":"running"}'),
    "an approval": ("get_result", {"id": "a"}, '{"success":false,"status":"pending"}'),
    "an inbox in Finnish": ("hae_posti", {"kansio": "a"}, "Ei uusia viestejä."),
    "a sensor": ("read_temp", {"room": "a"}, lambda n: f"2026-03-01 10:{n:02}:00 temp=21"),
}


@pytest.mark.parametrize("poll", POLLS)
def test_a_call_whose_results_come_slowly_is_left_alone(poll):
    assert set(repeated(*POLLS[poll], seconds=30)) == {"."}


def test_a_quick_try_among_slow_ones_is_left_alone_too(dialect):
    letters = repeated(*POLLS["a job"], seconds=lambda n: 60 * (n % 4 < 3), agent=Agent(dialect))
    assert set(letters) == {"."}


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("curl -f localhost/health", "Error: 503 service is starting\nExit code 22"),
        ("kubectl rollout status deploy/web --timeout=60s", "error: timed out\nExit code 1"),
        ("sleep 30; test -f done", "Exit code 1"),
    ],
)
def test_a_slow_wait_that_keeps_failing_is_only_warned_of(command, text):
    assert shell(command, text, seconds=30) == "." * 12 + "w" * 33


@pytest.mark.parametrize(
    ("command", "text", "expected"),
    [
        ("pytest", "connection refused\n1 failed\nExit code 1", "..ws"),
        ("./ci.sh", "boom\nExit code 1", "..ws"),
        ("npm test", "ok", AT_THE_30TH),
        ("./ci.sh", "12 passed", AT_THE_30TH),
    ],
)
def test_slow_tests_are_no_wait(command, text, expected):
    assert shell(command, text, seconds=90) == expected


def test_a_pause_after_a_stop_is_no_wait():
    agent = Agent()
    assert repeated(*POLLS["a job"], agent=agent) == AT_THE_30TH
    agent.proxy.now += 60
    assert letter(agent.send()) == "s"


def test_a_written_call_that_fails_slowly_is_no_monitor():
    agent, written = Agent(), says("Action: read\nAction Input: a.txt")
    agent.ask("Start.", written)
    letters = ""
    for _ in range(4):
        agent.proxy.now += 12
        letters += letter(agent.ask("Error: invalid JSON", written))
    assert letters == "..ws"


def test_a_monitor_of_errors_that_gets_a_verdict_in_json_is_one():
    agent = Agent()
    for _ in range(45):
        agent.proxy.now += 60
        assert letter(agent.ask("Error: disk full", says('{"action": "none", "args": {}}'))) == "."


def test_a_tool_that_takes_another_order_each_time_is_left_alone():
    letters = repeated("process_order", {"shop": 1}, lambda n: f"Processed order {an_id(n)}")
    assert set(letters) == {"."}


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("shell", {"command": ""}, "Error: command must not be empty"),
        ("create_poll", {"question": "Tea?"}, "Error: missing required argument options"),
        ("get_flight_delay", {"flight": "X1"}, "Error: unknown flight"),
        ("notion_append", {"block": "abc"}, "Error: invalid block id"),
        ("type_text", {"selector": "#a", "delay": 50}, "Error: invalid selector"),
    ],
)
def test_a_hint_of_waiting_excuses_no_failure(name, arguments, text):
    assert repeated(name, arguments, text) == "..ws"


@pytest.mark.parametrize("seconds", [0, 30])
def test_a_sleep_before_a_crash_only_delays_the_stop(seconds):
    crash = "ModuleNotFoundError: No module named 'shop'\nExit code 1"
    letters = shell("sleep 1 && python app.py", crash, seconds=seconds)
    assert letters == "." * 12 + "w" * 27 + "s"


def test_so_does_a_sleep_in_a_call_of_its_own():
    agent = Agent()
    agent.ask("Start.", calls())
    for _ in range(39):
        assert letter(agent.give(MISSING, calls(call("shell", command="sleep 1")))) != "s"
        agent.give("", calls())
    assert letter(agent.give(MISSING)) == "s"


def test_a_stop_of_parallel_calls_quotes_the_one_that_failed():
    agent = Agent()
    agent.ask("Start.")
    for _ in range(30):
        good, bad = call("list", path="."), call("read", path="gone.md")
        agent.history += [calls(good, bad), result(good, "a.py"), result(bad, MISSING)]
    assert f"`read` with `{json.dumps({'path': 'gone.md'})}`" in message_of(agent.send())


def test_a_stop_quotes_the_exception_and_not_its_frames():
    frames = '  File "/srv/shop/orders.py", line 10, in total\n    add()\n' * 9
    stop = looping(Agent(), f"Traceback (most recent call last):\n{frames}KeyError: 'tax'")
    assert "KeyError: 'tax'" in message_of(stop)


@pytest.mark.parametrize("mode", ["error", "stop"])
@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Loop detected, so try the other file", 0),
        ("[system] skip it", 0),
        ("Tool call error: never mind, skip it", 15),
    ],
)
def test_a_person_goes_on_in_words_that_an_agent_uses_too(dialect, mode, words, seconds):
    agent = Agent(dialect, guard={"mode": mode})
    looping(agent)
    agent.proxy.now += seconds
    assert letter(agent.ask(words, calls(call(path="other.md")))) == "."
    assert letter(agent.give("The text.")) == "."


def test_an_agent_that_repeats_such_words_is_still_stopped():
    agent = Agent()
    looping(agent)
    assert letter(agent.ask("[system] That was failure 4.", calls(call(path="plan.md")))) == "."
    agent.history.append(result(agent.history[-1].calls[0], MISSING))
    assert letter(agent.ask("[system] That was failure 5.")) == "s"
