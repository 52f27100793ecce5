"""What particular agents send, which differs from the usual spelling."""

import pytest

from deepwarm.prompt import Call
from tests.harness import FLASH, LONG, PATH, Agent, Proxy, calls, says
from tests.sockets import CHAT, HELLO, eventually, through

SEARCH = {"type": "tool_search", "execution": "client", "description": "", "parameters": PATH}
READ = {"type": "function", "name": "read", "parameters": PATH}


def searched(items, n, tools=()):
    ids = {"call_id": f"search_{n}", "execution": "client"}
    return [
        *items,
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "I need a tool.\n"}]},
        {"type": "tool_search_call", "arguments": {"query": "mail"}, **ids},
        {"type": "tool_search_output", "status": "completed", "tools": list(tools), **ids},
    ]


def search(proxy, items, n):
    reply = calls(Call(f"search_{n}", "tool_search", '{"query": "mail"}'))
    return proxy.send("responses", {"model": FLASH, "tools": [READ, SEARCH], "input": items}, reply)


@pytest.mark.parametrize("keeps_reasoning", [True, False])
def test_a_tool_search_is_a_call_and_its_result(keeps_reasoning):
    proxy, items = Proxy(), [{"role": "user", "content": LONG}]
    sent = [search(proxy, items, 0)]
    for n in range(2):
        items = searched(items, n, [{"type": "function", "name": f"late_{n}", "parameters": PATH}])
        kept = [item for item in items if keeps_reasoning or item.get("type") != "reasoning"]
        sent.append(search(proxy, kept, n + 1))
        assert sent[-1].extends(sent[-2])
    assert sent[-1].prompt.count("I need a tool.") == 2
    assert sent[-1].rewritten != keeps_reasoning
    assert len({one.entry.conversation for one in sent}) == 1
    assert not any(one.broke for one in sent)


def test_a_search_that_repeats_is_warned_after_its_result():
    proxy, items = Proxy(), [{"role": "user", "content": "Send the mail."}]
    for n in range(6):
        sent, items = search(proxy, items, n), searched(items, n)
    assert sent.entry.outcome.accepted
    assert "[loop guard]" in sent.prompt.rpartition("</tool_result>")[2]


def test_a_search_with_no_result_is_mended():
    question = {"role": "user", "content": "Send the mail."}
    sent = search(Proxy(), [*searched([question], 0)[:-1], question], 1)
    assert (sent.entry.outcome.status, sent.actions) == (200, "mend")


@pytest.mark.parametrize(
    ("extra", "effort"),
    [
        ({"reasoning": {"effort": "low"}}, "low"),
        ({"reasoning": {"enabled": False}}, "none"),
        ({"reasoning": {"effort": "low"}, "reasoning_effort": "max"}, "max"),
        ({"reasoning": {"effort": "extreme"}}, None),
        ({"reasoning": {"effort": {}}}, None),
    ],
)
def test_an_effort_in_a_reasoning_object_reaches_the_model(extra, effort):
    agent = Agent()
    agent.extra = extra
    assert agent.work().body.get("reasoning_effort") == effort
    assert agent.stayed_warm


def test_a_discontinued_model_name_is_flash():
    sent = Agent(model="deepseek-chat").ask("Hi.", says())
    assert (sent.entry.model, sent.entry.outcome.cost.total > 0) == (FLASH, True)


def test_a_key_in_the_header_of_deepseek_harness_is_kept_secret():
    key = "sk-0123456789abcdef0123"
    body = HELLO | {"messages": [{"role": "user", "content": f"Is {key} my key?"}]}
    with through() as (client, visits):
        client.post(CHAT, json=body, headers={"x-dsh-auth-token": key})
        assert eventually(lambda: client.get("/stats").json()["conversations"])
        assert key not in client.get("/stats").text
    assert visits[0].headers["x-dsh-auth-token"] == key


def test_an_old_deepseek_harness_is_served_at_the_new_ones_address():
    with through() as (client, visits):
        assert client.post("/anthropic/chat/completions", json=HELLO).status_code == 200
        assert eventually(lambda: client.get("/stats").json()["conversations"])
    assert visits[0].line.split()[1] == "/chat/completions"
