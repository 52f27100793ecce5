"""What is particular to some hosts: their money, their counts, their fields and their faults."""

import json

import pytest

from deepwarm.cli.proxies.assembly import assembled_app
from deepwarm.dialects.reasoning import with_reasoning
from deepwarm.ledger.savings.cache_model import Sketcher
from deepwarm.prompt import Message, Prompt
from deepwarm.providers.provider import Provider
from deepwarm.settings import Settings, SetupError
from tests.harness import LONG, SYSTEM, Agent, calls, completion, started, well_under_way
from tests.providers.hosts import HOSTS, OUTPUT, Chat, Mock, hosted

ROUTED = HOSTS["openrouter"].model
VLLM = {"provider": "vllm"}


def test_a_reported_cost_spends_the_budget_also_after_a_restart(tmp_path):
    settings = {"upstream": {"provider": "openrouter"}, "budget": {"day": 1}}
    reply = completion(usage=(0, 10, 1))
    reply["usage"] |= {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}
    with started(tmp_path / "state.db", **settings) as proxy:
        proxy.answer_with(reply)
        Agent(proxy=proxy, model=ROUTED).ask()
    with started(tmp_path / "state.db", **settings) as proxy:
        assert Agent(proxy=proxy, model=ROUTED).ask().actions == "budget_stop"
        stats = proxy.stats(model=ROUTED)
    totals, (first, _) = stats["totals"], stats["history"]
    assert (totals["cost"], totals["input_cost"], totals["cache_savings"]) == (2.1, None, None)
    assert (first["provider"], first["cost"]) == ("openrouter", 2.1)


def test_a_cost_in_dollars_is_not_booked_as_yuan_and_no_budget_pretends_to_count_it():
    with hosted("openrouter", prices={"currency": "CNY"}) as (client, _, _):
        Chat(client, ROUTED).step()
        assert client.get("/stats").json()["totals"]["cost"] is None
    settings = Settings(
        upstream={"provider": "openrouter", "url": "http://127.0.0.1:9"},
        prices={"currency": "CNY"},
        budget={"day": 5},
    )
    with pytest.raises(SetupError, match="a budget can't"), assembled_app(settings, print, None):
        pass


@pytest.mark.parametrize(
    ("name", "flag"),
    [("vllm", "--enable-prompt-tokens-details"), ("sglang", "--enable-cache-report")],
)
def test_without_cache_counts_the_hit_rate_is_unknown_and_the_flag_is_named(name, flag):
    with hosted(name, Mock(HOSTS[name], counts_hits=False)) as (client, _, _):
        chat = Chat(client, "any")
        chat.step(), chat.step()
        stats = client.get("/stats?model=any").json()
        assert flag in client.get("/stats?format=text").text
    totals, usage = stats["totals"], stats["history"][1]["usage"]
    assert (totals["hit_rate"], totals["proxy_saved_tokens"], usage["hit"]) == (None, None, None)
    assert (totals["output_tokens"], totals["miss_tokens"]) == (2 * OUTPUT, 0)
    assert flag in stats["cache_counts_advice"]


def test_once_an_engine_has_counted_a_hit_a_missing_count_is_a_whole_miss():
    with hosted("vllm", Mock(HOSTS["vllm"], omits_zero=True)) as (client, _, mock):
        chat = Chat(client, "any")
        chat.step(), chat.step()
        mock.prompts = [""]
        chat.step()
        stats = client.get("/stats").json()
        text = client.get("/stats?format=text").text
    assert stats["totals"]["miss_tokens"] == mock.counts[1][1] + mock.counts[2][1]
    assert (stats["breaks"]["recent"][0]["cause"], stats["cache_counts_advice"]) == (
        "unexplained",
        None,
    )
    assert f"{mock.counts[1][0]:,} tokens not read again" in text


def test_a_client_that_asks_for_usage_gets_it():
    with hosted("vllm") as (client, _, _):
        hello = [{"role": "user", "content": "Hello."}]
        body = {"model": "any", "messages": hello, "stream": True}
        asked = body | {"stream_options": {"include_usage": True}}
        replies = [client.post("/v1/chat/completions", json=one).text for one in (asked, body)]
    assert ['"usage"' in text for text in replies] == [True, False]


@pytest.mark.parametrize("own", ["header", "session_id", "prompt_cache_key"])
def test_a_clients_own_session_key_is_left_alone(own):
    with hosted("openrouter") as (client, visits, _):
        chat = Chat(client, ROUTED, **({} if own == "header" else {own: "mine"}))
        chat.headers |= {"X-Session-Id": "mine"} if own == "header" else {}
        chat.step()
    assert visits[0].headers.get("x-session-id") == ("mine" if own == "header" else None)


@pytest.mark.parametrize(("name", "status"), [("llamacpp", 500), ("opencode-go", 400)])
def test_a_host_that_refuses_a_note_gets_the_clients_request_with_all_that_it_needs(name, status):
    mock = Mock(HOSTS[name])

    def strict(visit):
        if b"context-update" in visit.body:
            return visit.answer({"error": {"message": "Roles must alternate."}}, status)
        mock(visit)

    with hosted(name, strict) as (client, visits, _):
        chat = Chat(client, HOSTS[name].model, stream=True)
        chat.step()
        chat.system = chat.system.replace("03-01", "03-02")
        assert chat.step().headers["x-deepwarm"] == "fallback"
        chat.step()
        assert client.get("/stats?model=" + HOSTS[name].model).json()["history"][-1]["usage"]
    assert len({visit.headers.get("x-opencode-session") for visit in visits}) == 1


@pytest.mark.parametrize(
    ("name", "sent", "arrives"),
    [
        ("openrouter", "reasoning_details", "reasoning_details"),
        ("openrouter", "reasoning_content", "reasoning_content"),
        ("vllm", "reasoning_details", "reasoning"),
        ("bailian", "reasoning", "reasoning_content"),
        ("deepseek", "reasoning", "reasoning_content"),
    ],
)
def test_reasoning_that_a_client_sends_back_arrives_once_under_a_name_that_is_read(
    name, sent, arrives
):
    with hosted(name) as (client, visits, _):
        chat = Chat(client, HOSTS[name].model)
        chat.step()
        details = [{"type": "reasoning.text", "text": "Thought 1."}]
        chat.history[1][sent] = details if sent == "reasoning_details" else "Thought 1."
        chat.step(), chat.step()
    for visit in visits[1:]:
        assert [key for key in json.loads(visit.body)["messages"][2] if "reas" in key] == [arrives]


@pytest.mark.parametrize(
    "other", [{}, {"provider": "sglang"}, VLLM | {"url": "http://127.0.0.1:8001"}, VLLM]
)
def test_one_hosts_steps_and_cache_beliefs_serve_no_other(tmp_path, other):
    def host(proxy):
        proxy.answer_with(completion("The file app.py has 12 lines.", (0, 9000, 5)))
        return proxy

    with started(tmp_path / "state.db", upstream=VLLM) as proxy:
        agent = Agent(prompt=f"{SYSTEM}\nToday's date: 2026-03-01", proxy=host(proxy))
        agent.ask(LONG)
    with started(tmp_path / "state.db", upstream=other) as proxy:
        agent.proxy, agent.system = host(proxy), agent.system.replace("03-01", "03-02")
        sent = agent.ask()
    assert (sent.has_parent, sent.entry.continues, b"03-01" in sent.raw) == (other == VLLM,) * 3


@pytest.mark.parametrize(("miss", "is_held"), [(30, True), (2, False), (1, False)])
def test_a_long_note_is_worth_it_only_where_a_miss_costs_many_hits(miss, is_held):
    tariff = {"model": "deepseek-v4-pro", "hit": 1, "miss": miss, "output": 1}
    agent = well_under_way(prices={"tariffs": [tariff]})
    agent.system += "".join(f"\nAlso mind rule {number}." for number in range(60))
    assert bool(agent.ask().note) == is_held


def test_a_late_tool_is_loaded_only_at_deepseek():
    for upstream, is_loaded in (({}, True), ({"provider": "bailian"}, False)):
        agent = Agent("messages", model="deepseek-v4-flash", upstream=upstream)
        agent.ask(reply=calls())
        agent.give(LONG)
        agent.tools["deploy"] = {"type": "object"}
        assert (b"tool_addition" in agent.ask().raw) == is_loaded


def test_input_without_cache_counts_spends_a_budget_on_a_paid_host():
    mock = Mock(HOSTS["siliconflow"], counts_hits=False)
    with hosted("siliconflow", mock, budget={"day": 1e-6}) as (client, visits, _):
        chat = Chat(client, HOSTS["siliconflow"].model)
        chat.step()
        again = client.post("/v1/chat/completions", content=visits[0].body)
        assert client.get("/stats").json()["totals"]["hit_rate"] is None
    assert again.headers["x-deepwarm"] == "budget_stop"


def test_a_budget_is_refused_where_observing_would_get_no_usage():
    upstream = {"provider": "bailian", "url": "http://127.0.0.1:9"}
    settings = Settings(upstream=upstream, server={"observe": True}, budget={"day": 5})
    with pytest.raises(SetupError, match="--observe"), assembled_app(settings, print, None):
        pass


def test_an_engines_passing_fault_turns_no_hold_off():
    mock, statuses = Mock(HOSTS["llamacpp"]), [500]

    def fails_once(visit):
        if b"context-update" in visit.body and statuses:
            return visit.answer({"error": {"message": "Out of memory."}}, statuses.pop())
        mock(visit)

    with hosted("llamacpp", fails_once) as (client, _, _):
        chat, actions = Chat(client, "any"), []
        for day in (1, 2, 3):
            chat.system = chat.system.replace(f"03-0{day - 1}", f"03-0{day}")
            actions.append(chat.step().headers["x-deepwarm"].partition(",")[0])
    assert actions[1:] == ["fallback", "freeze_timestamps"]


def test_reasoning_that_is_unchanged_keeps_its_signature():
    turn = {"reasoning_details": [{"text": "Hm.", "signature": "c2ln"}, {"data": "c2VjcmV0"}]}
    fields = "reasoning", "reasoning_details"
    assert with_reasoning(turn, "Hm.", fields) == turn
    assert with_reasoning(turn, "Hm, yes.", fields) == {"reasoning": "Hm, yes."}


@pytest.mark.parametrize(("name", "hits"), [("smol", True), ("deepseek-v4-pro", False)])
def test_an_answer_without_reasoning_is_expected_to_hit_unless_the_model_is_deepseeks(name, hits):
    model, answer = Provider.of(Settings(upstream=VLLM)).model(name), Message("assistant", "Yes.")
    first = Prompt(model=name, messages=(Message("user", "Well?"),))
    second = Prompt(model=name, messages=(*first.messages, answer, Message("user", "Why?")))
    before, after = (Sketcher().sketch(prompt, answer, model) for prompt in (first, second))
    assert after.checksums.startswith(before.checksums + before.output) == hits
