import time

import pytest

from deepwarm.tasks.proxy_client import ChatRequest, Client, Message, NoAnswer, Thinking
from tests.sockets import dead_port, upstream
from tests.tasks.proxied import KEY, answering, client_of, error, reply

HELLO = ChatRequest("deepseek-flash", [Message("user", "Hello.")], Thinking("disabled"))


def test_the_key_goes_upstream_and_the_token_does_not():
    with answering(reply("Hi."), token="t0ken", server={"token": "t0ken"}) as (client, visits):
        assert client.complete(HELLO, 5).text == "Hi."
    assert visits[0].headers["authorization"] == f"Bearer {KEY}"
    assert "t0ken" not in repr(visits)


def test_the_users_http_proxy_is_not_used(monkeypatch):
    with upstream() as (other, seen), upstream() as (url, _):
        monkeypatch.setenv("HTTP_PROXY", other)
        with Client(url, KEY, None) as client:
            assert client.complete(HELLO, 5).text == "Hi."
    assert seen == []


def test_a_reason_is_one_short_line_without_the_key():
    refusal = error(401, f"Bad\nkey \x1b[2J {KEY}" + "!" * 5000)
    with (
        answering(refusal) as (client, _),
        pytest.raises(NoAnswer, match=r"401.*Bad key") as raised,
    ):
        client.complete(HELLO, 5)
    reason = str(raised.value)
    assert reason.isprintable() and len(reason) < 400 and KEY not in reason


def test_a_refusal_without_a_key_names_the_variable():
    with (
        answering(error(401), key=None) as (client, _),
        pytest.raises(NoAnswer, match="DEEPSEEK_API_KEY"),
    ):
        client.complete(HELLO, 5)


def test_blank_lines_from_a_queue_do_not_extend_the_time_limit():
    def queue(visit):
        visit.start(headers={"content-type": "application/json"})
        for _ in range(100):
            visit.chunk(b"\n")
            time.sleep(0.05)

    with (
        upstream(queue) as (url, _),
        client_of(url) as client,
        pytest.raises(NoAnswer, match=r"in 0\.5 seconds"),
    ):
        client.complete(HELLO, 0.5)


def test_a_proxy_that_is_gone_gives_no_answer():
    with (
        Client(f"http://127.0.0.1:{dead_port()}", KEY, None) as client,
        pytest.raises(NoAnswer, match="connection"),
    ):
        client.stats()
