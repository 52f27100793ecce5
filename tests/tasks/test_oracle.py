import json
import signal
import sys
import threading
import time
from itertools import count

import pytest

from deepwarm import settings
from deepwarm.prompt import Call, Message
from deepwarm.simulator.deepseek import Simulator
from deepwarm.tasks.meter import read_the_meter
from deepwarm.tasks.oracle import MAX_REQUESTS, Oracle, Stopped, Verdict
from deepwarm.tasks.proxy_client import NoAnswer
from tests.sockets import upstream
from tests.tasks.proxied import answering, client_of, error, reply, simulated

ids = count()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr("deepwarm.tasks.oracle._RETRY_SECONDS", (0, 0, 0))
    (root := tmp_path / "tree").mkdir()
    for number in range(MAX_REQUESTS + 5):
        (root / f"{number}.txt").write_text(f"This is the text of chapter {number}.\n" * 20)
    return root


def says(text):
    return Message("assistant", text, reasoning="I have seen enough.")


def calls(name, **arguments):
    call = Call(f"call_{next(ids)}", name, json.dumps(arguments))
    return Message("assistant", reasoning=f"I will use {name}.", calls=(call,))


def reads(files):
    return [calls("read", path=f"{number}.txt") for number in range(files)]


def scripted(*replies):
    """A simulator that gives these replies in turn, and keeps the prompts."""

    def script(prompt):
        simulator.prompts.append(prompt)
        return replies[len(simulator.prompts) - 1]

    simulator = Simulator(script)
    simulator.prompts = []
    return simulator


def oracle(client, root, must_stop=lambda: False, **options):
    return Oracle(
        client,
        root,
        settings.Oracle(**{"model": "deepseek-v4-pro"} | options),
        "Tidy the notes.",
        must_stop,
    )


@pytest.mark.parametrize("effort", ["none", "low", "high", "max"])
@pytest.mark.parametrize("model", ["deepseek-flash", "deepseek-v4-pro"])
def test_later_rounds_hit_the_cache_for_all_that_came_before(root, model, effort):
    simulator = scripted(
        *(*reads(2), says("Add a title.")),
        *(calls("search", text="chapter 1"), says(""), calls("accept")),
        *(calls("list"), calls("accept")),
    )
    with simulated(simulator) as client:
        judge = oracle(client, root, model=model, effort=effort).judge
        verdicts = [judge(f"Answer {n}.", "One file changed.") for n in range(3)]
        reading, report = read_the_meter(client), json.loads(client.stats())
    assert verdicts == [Verdict(False, "Add a title."), Verdict(True, ""), Verdict(True, "")]
    assert (simulator.bill.rebilled_tokens, simulator.bill.refused) == (0, 0)
    assert reading.rebilled_tokens == 0 and reading.hit_rate > 0.5
    assert report["conversation_count"] == 1 and "mend" not in report["rewrites"]


def test_it_is_told_the_task_the_answer_the_news_and_the_users_prompt(root):
    with answering(reply("More.")) as (client, visits):
        oracle(client, root, prompt="Be strict.", effort="max").judge("Done \udcff.", "It passed.")
    body = json.loads(visits[0].body)
    system, question = (message["content"] for message in body["messages"])
    assert (system, body["reasoning_effort"]) == ("Be strict.", "max")
    assert all(part in question for part in ("Tidy the notes.", "Done", "It passed.", "accept"))


def test_words_of_acceptance_are_only_feedback(root):
    with simulated(scripted(says("ACCEPT. I accept."))) as client:
        assert oracle(client, root).judge("Done.", "") == Verdict(False, "ACCEPT. I accept.")


def test_each_round_sees_the_files_as_they_are_then(root):
    simulator = scripted(says("Add a file."), calls("read", path="new.txt"), calls("accept"))
    with simulated(simulator) as client:
        judge = oracle(client, root).judge
        judge("Done.", "")
        (root / "new.txt").write_text("Fresh.\n")
        judge("Done.", "")
    assert simulator.prompts[-1].messages[-1].text == "1\tFresh."


def test_the_loop_guard_lets_identical_rounds_read_the_same_files(root):
    rounds = [[*reads(12), says("Add a title.")] for _ in range(6)]
    with simulated(scripted(*(step for steps in rounds for step in steps))) as client:
        judge = oracle(client, root).judge
        assert {judge("Done.", "Nothing changed.") for _ in rounds} == {
            Verdict(False, "Add a title.")
        }
        assert json.loads(client.stats())["guard"] == {"warned": 0, "stopped": 0}


@pytest.mark.parametrize("mode", ["stop", "error"])
def test_a_stop_by_the_loop_guard_is_no_review(root, mode):
    simulator = Simulator(lambda _: calls("read", path="missing.txt"))
    with (
        simulated(simulator, guard={"mode": mode}) as client,
        pytest.raises(NoAnswer, match="loop guard"),
    ):
        oracle(client, root).judge("Done.", "")


@pytest.mark.parametrize("model", ["deepseek-flash", "deepseek-v4-pro"])
def test_after_too_many_steps_it_is_asked_for_a_verdict_with_the_cache_kept(root, model):
    simulator = scripted(*reads(MAX_REQUESTS + 1), says("Add a title."), *reads(1), calls("accept"))
    with simulated(simulator) as client:
        judge = oracle(client, root, model=model).judge
        assert judge("Done.", "").feedback == "Add a title."
        assert "no more can be read" in simulator.prompts[-1].messages[-1].text
        assert judge("Done.", "").accepted
        assert "chapter 0" in simulator.prompts[-1].messages[-1].text
    assert simulator.bill.rebilled_tokens == 0


def test_a_round_that_never_comes_to_a_verdict_ends(root):
    with (
        simulated(scripted(*reads(MAX_REQUESTS + 5))) as client,
        pytest.raises(NoAnswer, match="no verdict"),
    ):
        oracle(client, root).judge("Done.", "")


ACCEPTING = [{"id": "call_1", "type": "function", "function": {"name": "accept", "arguments": "{"}}]


@pytest.mark.parametrize(
    "unusable",
    [
        reply(None, reasoning_content="Hmm."),
        reply(" \n", tool_calls=[]),
        reply("You should", "length"),
        reply("You should", "insufficient_system_resource"),
        reply("", "length", tool_calls=ACCEPTING),
        reply('<｜DSML｜tool_calls><｜DSML｜invoke name="accept">'),
    ],
)
def test_an_empty_or_cut_reply_is_asked_for_again_and_is_never_a_review(root, unusable):
    with answering(unusable, reply("Add a title."), unusable) as (client, visits):
        judge = oracle(client, root).judge
        assert judge("Done.", "") == Verdict(False, "Add a title.")
        with pytest.raises(NoAnswer, match="empty or cut"):
            judge("Done.", "")
    assert len(visits) == 5


def test_a_busy_upstream_is_sent_the_same_request_again(root):
    with answering(error(429), error(503), error(200), reply("More.")) as (client, visits):
        assert oracle(client, root).judge("Done.", "").feedback == "More."
    assert len(visits) == 4 and len({visit.body for visit in visits}) == 1


@pytest.mark.parametrize(("status", "tries"), [(500, 4), (402, 1)])
def test_a_lasting_failure_gives_no_answer(root, status, tries):
    with (
        answering(error(status, "Not today.")) as (client, visits),
        pytest.raises(NoAnswer, match=f"{status}.*Not today"),
    ):
        oracle(client, root).judge("Done.", "")
    assert len(visits) == tries


def test_the_budget_is_asked_before_each_request(root):
    with simulated(simulator := scripted(*reads(5))) as client, pytest.raises(Stopped):
        oracle(client, root, lambda: read_the_meter(client).requests >= 2).judge("Done.", "")
    assert simulator.bill.requests == 2


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal.")
def test_an_interruption_ends_the_wait_for_a_reply(root):
    def interrupt(visit):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        visit.wait_for_hang_up()

    with upstream(interrupt) as (url, _), client_of(url) as client:
        began = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            oracle(client, root).judge("Done.", "")
        assert time.monotonic() - began < 10


def test_the_proxys_optional_aids_leave_the_oracle_working(root):
    simulator = scripted(*reads(2), says("Add a title."), *reads(2), calls("accept"))
    aids = {"hashlines": {"enabled": True}, "rereads": {"mode": "on"}, "compaction": {"mode": "on"}}
    with simulated(simulator, **aids) as client:
        judge = oracle(client, root).judge
        assert [judge("Done.", "").accepted for _ in range(2)] == [False, True]
    assert {tool.name for tool in simulator.prompts[-1].tools} == {
        "read",
        "list",
        "search",
        "accept",
    }
    assert simulator.bill.rebilled_tokens == 0
