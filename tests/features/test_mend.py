import pytest

from tests.harness import Agent, Proxy, call, calls, result, says, user

A, B = call(), call()
BROKEN_HISTORIES = {
    "a call with no result": [calls(A, B), result(A, "kept-1"), user("kept-2")],
    "a call at the very end": [calls(A)],
    "a result with no call": [says(), result(A, "kept-1"), user("kept-2")],
    "a result given twice": [calls(A), result(A, "kept-1"), result(A, "kept-2")],
    "words before the results": [calls(A, B), user("kept-1"), result(B, "kept-2"), result(A, "x")],
    "a turn in two messages": [calls(A), calls(B), result(A, "kept-1"), result(B, "kept-2")],
    "a lone surrogate": [says(), user("kept-1 \ud83d kept-2 😀")],
}


@pytest.mark.parametrize("fault", BROKEN_HISTORIES)
def test_a_history_that_would_be_refused_for_good_is_mended_the_same_each_time(dialect, fault):
    agent = Agent(dialect)
    agent.history += [user("Start."), *BROKEN_HISTORIES[fault]]
    assert agent.fork().send(bypass=True).entry.outcome.status in (400, 422)
    mended = agent.send()
    assert mended.entry.outcome.status == 200
    assert ("kept-2" in mended.prompt) is (fault != "a call at the very end")
    assert ("no result" in mended.prompt) is fault.startswith("a call")
    assert agent.ask().extends(mended)


def test_a_result_that_was_moved_to_its_call_can_still_be_cleared(dialect):
    agent = Agent(dialect)
    agent.history += [user("Start."), *BROKEN_HISTORIES["a turn in two messages"]]
    agent.send()
    agent.history[4] = result(A, "cleared")
    prompt = agent.ask().prompt
    assert "kept-1" not in prompt
    assert "[deepwarm]" not in prompt


def test_results_scattered_over_messages_are_joined():
    agent = Agent("messages")
    agent.history += [user("Start."), calls(A, B), result(A, "a"), result(B, "b")]
    body = agent.request()
    body["messages"][2:] = [
        {"role": "user", "content": [b]} for b in body["messages"][2]["content"]
    ]
    assert Proxy().send("messages", body, bypass=True).entry.outcome.status == 400
    assert Proxy().send("messages", body).entry.outcome.status == 200


def test_a_history_left_upstream_is_not_papered_over():
    output = {"type": "function_call_output", "call_id": "c", "output": "text"}
    body = {"model": "deepseek-v4-pro", "previous_response_id": "resp_1", "input": [output]}
    sent = Proxy().send("responses", body)
    assert (sent.rewritten, sent.entry.outcome.status) == (False, 400)
    assert "stores no history" in sent.entry.outcome.explanation


def test_a_schema_without_a_type_gets_one(dialect):
    agent = Agent(dialect)
    agent.tools = {"a": {}, "b": {"properties": {"z": {}, "y": {}}}}
    first = agent.ask()
    assert '{"type": "object", "properties": {"z": {}, "y": {}}}' in first.prompt
    assert agent.ask().extends(first)


def chat(*messages, **fields):
    hello = {"role": "user", "content": "Hello."}
    return {"model": "deepseek-v4-pro", "messages": [hello, *messages, hello], **fields}


TOOL = {"type": "function", "function": {"name": "t", "parameters": {"type": "object"}}}
USE = {"id": "c", "type": "function", "function": {"name": "t", "arguments": {"a": 1}}}


@pytest.mark.parametrize(
    "body",
    [
        chat({"role": "assistant", "content": "Hi.", "tool_calls": []}),
        chat({"role": "assistant", "content": None}),
        chat({"role": "user", "content": None}),
        chat({"role": "developer", "content": "Be brief."}),
        chat(
            {"role": "assistant", "tool_calls": [USE]},
            {"role": "tool", "tool_call_id": "c", "content": None},
        ),
        chat(tools=[TOOL, TOOL]),
        chat(stream_options={"include_usage": True}),
    ],
)
def test_a_spelling_that_chat_refuses_is_mended(body):
    assert Proxy().send("chat", body, bypass=True).entry.outcome.status in (400, 422)
    assert Proxy().send("chat", body).entry.outcome.status == 200


def test_a_forced_tool_while_thinking_goes_through_and_is_explained():
    sent = Proxy().send("chat", chat(tools=[TOOL], tool_choice="required"))
    assert (sent.rewritten, sent.entry.outcome.status) == (False, 400)
    assert "can't force a tool call while thinking" in sent.entry.outcome.explanation


def test_mending_can_be_switched_off():
    assert not Proxy(rewrites={"mend": False}).send("chat", chat(tools=[TOOL, TOOL])).rewritten


def assert_mended(dialect, body):
    assert Proxy().send(dialect, body, bypass=True).entry.outcome.status in (400, 422)
    sent = Proxy().send(dialect, body)
    assert sent.entry.outcome.status == 200
    return sent


def replacing(value, old, new):
    """Return JSON in which `new` stands for each `old`."""
    if value == old:
        return new
    if isinstance(value, dict):
        return {key: replacing(inner, old, new) for key, inner in value.items()}
    return [replacing(inner, old, new) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize(
    "content",
    [
        ["kept"],
        {"type": "text", "text": "kept"},
        [{"type": "text", "text": "kept"}, {"type": "input_text", "text": "too"}],
        [{"type": "refusal", "refusal": "kept"}],
        [{"type": "text", "text": None}, {"type": "text", "text": "kept"}],
    ],
)
def test_text_in_another_spelling_is_kept(dialect, role, content):
    body = chat({"role": role, "content": content, "extra": 1})
    body["input" if dialect == "responses" else "messages"] = body.pop("messages")
    sent = assert_mended(dialect, body)
    assert "kept" in sent.prompt
    assert b'"extra":1' in sent.raw


@pytest.mark.parametrize(
    ("data", "text"), [({"a": 1}, '{"a":1}'), ([{"a": 1}], '[{"a":1}]'), (4711, "4711")]
)
def test_a_result_that_is_data_goes_as_its_json(dialect, data, text):
    agent = Agent(dialect)
    agent.history += [user("Start."), calls(A), result(A, "DATA")]
    assert text in assert_mended(dialect, replacing(agent.request(), "DATA", data)).prompt


def test_a_result_in_a_part_that_is_not_for_results_is_kept(dialect):
    agent = Agent(dialect)
    agent.history += [user("Start."), calls(A), result(A, "DATA")]
    body = replacing(agent.request(), "DATA", [{"type": "output_text", "text": "kept"}])
    assert "kept" in assert_mended(dialect, body).prompt


def test_arguments_as_an_object_are_mended_in_responses():
    agent = Agent("responses")
    agent.history += [user("Start."), calls(A), result(A, "x")]
    body = replacing(agent.request(), A.arguments, {"path": "kept"})
    assert "kept" in assert_mended("responses", body).prompt


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": "Hi.", "prefix": True},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "t"}}]},
        {"role": "user", "content": [{"type": "image_url", "image_url": "https://a.test/b.png"}]},
    ],
)
def test_a_message_that_chat_refuses_is_respelled(message):
    assert_mended("chat", chat(message, model="deepseek-flash"))


@pytest.mark.parametrize(
    ("dialect", "name", "wrong", "right"),
    [
        ("chat", "stop", "", None),
        ("chat", "stop", ["", "end"], ["end"]),
        ("messages", "stop_sequences", "end", ["end"]),
        ("chat", "max_tokens", 100.0, 100),
        ("messages", "max_tokens", 100.0, 100),
        ("responses", "max_output_tokens", 100.0, 100),
        ("chat", "tool_choice", {"type": "auto"}, "auto"),
        ("messages", "tool_choice", "none", {"type": "none"}),
        ("responses", "tool_choice", {"type": "none"}, "none"),
    ],
)
def test_a_setting_in_another_spelling_keeps_its_meaning(dialect, name, wrong, right):
    agent = Agent(dialect)
    agent.history.append(user("Start."))
    assert assert_mended(dialect, agent.request() | {name: wrong}).body.get(name) == right


def function(**spec):
    return {"tools": [{"type": "function", "function": {"name": "t", **spec}}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (function(name="a.b"), "name"),
        (function(parameters={"type": "array"}), "schema"),
        ({"max_tokens": 10**6}, "output limit"),
        ({"temperature": 3}, "sampling"),
        ({"n": 2}, "one reply"),
        ({"stop": list("abcdefghijklmnopqrst")}, "stop sequences"),
    ],
)
def test_what_cannot_be_mended_goes_through_and_is_explained(fields, words):
    sent = Proxy().send("chat", chat(**fields))
    assert (sent.rewritten, sent.entry.outcome.status) == (False, 400)
    assert words in sent.entry.outcome.explanation
