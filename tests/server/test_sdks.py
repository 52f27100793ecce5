"""The official SDKs, through the proxy, against the simulator."""

import anthropic
import openai
import pytest

from deepwarm.server import hosting
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.deepseek import Simulator
from tests.harness import PATH, PEAK, PRO, calls, says
from tests.sockets import FIRST, proxy, through


def with_chat(url, stream, output):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).chat.completions
    request = {"model": PRO, "messages": [{"role": "user", "content": "Read it."}]}
    request["tools"] = [{"type": "function", "function": {"name": "read", "parameters": PATH}}]
    while True:
        if stream:
            with client.stream(**request) as events:
                turn = events.get_final_completion().choices[0].message
        else:
            turn = client.create(**request).choices[0].message
        if not turn.tool_calls:
            return turn.content
        # Like most programs on this SDK, it doesn't send the reasoning back.
        request["messages"].append(turn.model_dump(include={"role", "content", "tool_calls"}))
        request["messages"].append(
            {"role": "tool", "tool_call_id": turn.tool_calls[0].id, "content": output}
        )


def with_messages(url, stream, output):
    client = anthropic.Anthropic(
        base_url=f"{url}/anthropic", api_key="dummy", max_retries=0
    ).messages
    request = {
        "model": PRO,
        "max_tokens": 999,
        "messages": [{"role": "user", "content": "Read it."}],
    }
    request["tools"] = [{"name": "read", "input_schema": PATH}]
    while True:
        if stream:
            with client.stream(**request) as events:
                turn = events.get_final_message()
        else:
            turn = client.create(**request)
        if turn.stop_reason == "end_turn":
            return turn.content[-1].text
        answer = {"type": "tool_result", "tool_use_id": turn.content[-1].id, "content": output}
        request["messages"] += [
            {"role": "assistant", "content": turn.content},
            {"role": "user", "content": [answer]},
        ]


def with_responses(url, stream, output):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).responses
    request = {"model": PRO, "input": [{"role": "user", "content": "Read it."}]}
    request["tools"] = [{"type": "function", "name": "read", "parameters": PATH}]
    while True:
        if stream:
            with client.stream(**request) as events:
                turn = events.get_final_response()
        else:
            turn = client.create(**request)
        if turn.output[-1].type == "message":
            return turn.output_text
        answer = {
            "type": "function_call_output",
            "call_id": turn.output[-1].call_id,
            "output": output,
        }
        request["input"] += [*turn.output, answer]


SDKS = pytest.mark.parametrize("converse", [with_chat, with_messages, with_responses])


def script(prompt):
    reads = sum(message.text.startswith("The file") for message in prompt.messages)
    return says("All read.") if reads == 2 else calls()


@SDKS
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", ["error", "stop"])
def test_an_sdk_finishes_a_conversation_and_is_stopped_in_a_loop(converse, stream, mode):
    simulator = Simulator(script)
    with (
        hosting.in_background(simulator_app(simulator, lambda: PEAK)) as url,
        proxy(url, guard={"mode": mode}) as client,
    ):
        assert converse(client.base_url, stream, "The file's text.") == "All read."
        if mode == "stop":
            assert converse(client.base_url, stream, "Error: not found").startswith("[loop guard]")
        else:
            with pytest.raises(
                (openai.APIStatusError, anthropic.APIStatusError), match="loop guard"
            ):
                converse(client.base_url, stream, "Error: not found")
        stats = client.get("/stats").json()
    bill = simulator.bill
    assert (bill.requests, bill.refused, bill.rebilled_tokens) == (7, 0, 0)
    for key in (
        "requests",
        "hit_tokens",
        "miss_tokens",
        "output_tokens",
        "input_cost",
        "output_cost",
    ):
        assert stats["totals"][key] == pytest.approx(getattr(bill, key))
    assert (stats["guard"], sum(stats["churn"].values())) == ({"warned": 1, "stopped": 1}, 0)


@SDKS
def test_an_sdk_sees_a_stream_that_ends_early_as_an_error(converse):
    with (
        through(lambda visit: visit.stream(b": " + FIRST)) as (client, _),
        pytest.raises((openai.APIError, anthropic.APIError), match="cut short"),
    ):
        converse(client.base_url, True, "")
