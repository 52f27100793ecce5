import pytest

from deepwarm.simulator.deepseek import Simulator
from deepwarm.tasks.meter import Reading, read_the_meter
from deepwarm.tasks.proxy_client import ChatRequest, Client, Message, NoAnswer, Thinking
from tests.sockets import upstream
from tests.tasks.proxied import answering, reply, simulated

LONG = "".join(f"Shelf {n} holds {n % 7} boxes.\n" for n in range(300))


def ask(client, *messages, model="deepseek-flash"):
    request = ChatRequest(model, messages or [Message("user", "Hello.")], Thinking("disabled"))
    return client.complete(request, 20).message


def test_before_any_request_the_cost_is_zero_and_the_hit_rate_unknown():
    with answering(reply("Hi.")) as (client, _):
        reading = read_the_meter(client)
    assert (reading, reading.cost, reading.hit_rate) == (Reading(), 0, None)


def test_readings_match_the_bill_and_their_difference_is_one_pass():
    with simulated(simulator := Simulator()) as client:
        question = Message("user", LONG)
        answer = ask(client, question)
        before = read_the_meter(client)
        ask(client, question, answer, Message("user", "Again."))
        after = read_the_meter(client)
    bill, second = simulator.bill, after - before
    assert (after.hit_tokens, after.miss_tokens) == (bill.hit_tokens, bill.miss_tokens)
    assert after.cost == pytest.approx(bill.cost)
    assert second.requests == 1 and second.hit_rate > 0.95 and 0 < second.cost < before.cost


def test_a_break_shows_as_rebilled_tokens():
    with simulated(Simulator()) as client:
        answer = ask(client, question := Message("user", LONG))
        ask(client, question, answer, Message("user", "Again."), model="deepseek-v4-pro")
        assert read_the_meter(client).rebilled_tokens > 1000


def test_a_pass_whose_cost_is_unknown_does_not_show_zero():
    without_usage = {"choices": reply("Hi.")["choices"]}
    with answering(reply("Hi."), without_usage) as (client, _):
        ask(client)
        before = read_the_meter(client)
        ask(client)
        after = read_the_meter(client)
    assert (after - before).cost is None and (after - before).known_cost == 0
    assert after.cost == before.cost > 0 and after.unpriced_requests == 1


def test_the_figures_need_the_proxys_token():
    server = {"token": "ä b+c&d"}
    with answering(reply("Hi."), server=server, token=server["token"]) as (client, _):
        assert read_the_meter(client) == Reading()
    with (
        answering(reply("Hi."), server=server) as (client, _),
        pytest.raises(NoAnswer, match="401"),
    ):
        read_the_meter(client)


def test_a_page_that_is_no_report_gives_no_answer():
    with upstream() as (url, _), Client(url, None, None) as client, pytest.raises(NoAnswer):
        read_the_meter(client)
