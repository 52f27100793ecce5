from tests.harness import Agent, user


def test_tools_are_sorted_by_code_point_and_their_properties_are_not(dialect):
    agent = Agent(dialect)
    schema = {"type": "object", "properties": {"zebra": {}, "apple": {}}}
    agent.tools = dict.fromkeys(["b", "a_z", "Z", "a"], schema)
    sent = agent.ask()
    assert [tool.name for tool in sent.dialect.read(sent.body).tools] == ["Z", "a", "a_z", "b"]
    assert sent.prompt.index("zebra") < sent.prompt.index("apple")


def test_a_schema_whose_keys_were_shuffled_is_replayed(dialect):
    agent = Agent(dialect)
    first = agent.ask()
    agent.tools["read"] = dict(reversed(agent.tools["read"].items()))
    assert agent.ask().extends(first)


def test_properties_and_required_names_in_another_order_go_as_they_did(dialect):
    agent = Agent(dialect)
    agent.tools["read"] = agent.tools["read"] | {"required": ["path", "limit"]}
    first = agent.ask()
    schema = agent.tools["read"] | {"required": ["limit", "path"]}
    agent.tools["read"] = schema | {"properties": dict(reversed(schema["properties"].items()))}
    assert agent.ask().extends(first)


def test_sorting_can_be_switched_off():
    agent = Agent(rewrites={"sort_tools": False})
    agent.ask()
    agent.tools = dict(reversed(agent.tools.items()))
    sent = agent.ask()
    assert (sent.rewritten, sent.entry.cache.broke.place) == (False, "tool order")


def test_the_order_that_was_sent_stays_and_a_new_tool_goes_last(dialect):
    agent = Agent(dialect)
    agent.tools = {name: {"type": "object"} for name in "xm"}
    agent.ask()
    for name in "ba":
        agent.tools[name] = {"type": "object"}
        sent = agent.ask()
    assert [tool.name for tool in sent.dialect.read(sent.body).tools] == ["m", "x", "b", "a"]


def test_two_tools_of_one_built_in_type_both_stay():
    agent, both = (
        Agent("responses"),
        [{"type": "file_search", "vector_store_ids": [n]} for n in "ab"],
    )
    for _ in range(2):
        agent.history.append(user("Go on."))
        request = agent.request()
        sent = agent.proxy.send("responses", request | {"tools": request["tools"] + both})
        agent.history.append(sent.reply)
        assert sent.body["tools"][:2] == both
