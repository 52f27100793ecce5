"""Plain text reaches the model, and what can't is named."""

from base64 import b64encode

import pytest

from deepwarm.ledger.reports.sentences import entry_line
from deepwarm.ledger.selection import View
from deepwarm.pipeline.reporting import overview, report
from tests.features.test_mend import replacing
from tests.harness import FLASH, PRO, Agent, Proxy, call, calls, result, says, started, user

WORDS = "Refunds take 五 days."
ENCODED = b64encode(WORDS.encode()).decode()
TEXT_URL = f"data:text/plain;base64,{ENCODED}"
PDF = b64encode(b"%PDF-1.4 words").decode()
PDF_URL, PNG_URL = f"data:application/pdf;base64,{PDF}", "data:image/png;base64,AAAA"
CIPHERTEXT = {"type": "encrypted_content", "encrypted_content": "gAAAAABo" + "x1Y_" * 30 + "=="}
PNG = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def document(**source):
    return {"type": "document", "title": "Policy", "source": source}


def agent_message(payload):
    envelope = {"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\n"}
    return {"type": "agent_message", "author": "/root", "content": [envelope, payload]}


PLAIN = document(type="text", media_type="text/plain", data=WORDS)
TASK = {"type": "encrypted_content", "encrypted_content": WORDS}
PDFS = {
    "chat": {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}},
    "messages": document(type="base64", media_type="application/pdf", data=PDF),
    "responses": {"type": "input_file", "filename": "a.pdf", "file_data": PDF},
}
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": PNG_URL}},
    "messages": PNG,
    "responses": {"type": "input_image", "image_url": PNG_URL},
}


class Attaching(Agent):
    """Sends `part` for the text PART. In Responses, it sends `item` for the user message ITEM."""

    part = item = None

    def request(self):
        body = super().request()
        if self.dialect == "responses":
            content = [{"type": "input_text", "text": "ITEM"}]
            body = replacing(
                body, {"type": "message", "role": "user", "content": content}, self.item
            )
        text = {"type": "input_text" if self.dialect == "responses" else "text", "text": "PART"}
        for old in (text, text | {"cache_control": {"type": "ephemeral"}}):
            body = replacing(body, old, self.part)
        return replacing(body, "PART", [self.part])


def with_part(dialect, part, in_a_result=False, **options):
    agent, made = Attaching(dialect, **options), call()
    agent.part = part
    agent.history += (
        [user("Start."), calls(made), result(made, "PART")] if in_a_result else [user("PART")]
    )
    return agent


def with_item(item, *before, **options):
    agent = Attaching("responses", **options)
    agent.item = item
    agent.history += [*before, user("ITEM")]
    return agent


def assert_read(agent):
    first = agent.send()
    assert (first.prompt.count(WORDS), first.entry.lost) == (1, ())
    later = agent.work()
    assert (later.extends(first), later.broke, later.entry.lost) == (True, None, ())
    return first


@pytest.mark.parametrize("in_a_result", [False, True])
@pytest.mark.parametrize(
    "part",
    [
        PLAIN,
        TASK,
        document(type="content", content=[{"type": "text", "text": WORDS}]),
        document(type="base64", media_type="text/csv", data=ENCODED),
        {"type": "search_result", "source": "a.test", "content": [{"type": "text", "text": WORDS}]},
        {"type": "file", "file": {"filename": "a.txt", "file_data": TEXT_URL}},
        {"type": "input_file", "filename": "a.md", "file_data": ENCODED},
        {"type": "input_file", "file_url": "data:,Refunds%20take%20%E4%BA%94%20days."},
        {"type": "image_url", "image_url": {"url": TEXT_URL}},
        {"type": "resource", "resource": {"uri": "file:///a", "text": WORDS}},
        {"type": "never_seen", "text": WORDS},
    ],
)
def test_the_text_in_a_part_reaches_the_model(dialect, part, in_a_result):
    assert_read(with_part(dialect, part, in_a_result))


def test_a_document_is_named_and_keeps_its_images():
    part = document(type="content", content=[{"type": "text", "text": WORDS}, PNG])
    sent = assert_read(with_part("messages", part | {"context": "Old"}, model=FLASH))
    assert f"[document, context: Old, title: Policy]\n\n{WORDS}" in sent.prompt
    assert sent.body["messages"][0]["content"][2:] == [
        PNG,
        {"type": "text", "text": "[end of document]"},
    ]


def test_a_document_with_a_broken_image_goes_as_it_came_and_is_named():
    part = document(type="content", content=[{"type": "text", "text": WORDS}, {"type": "image"}])
    sent = with_part("messages", part, model=FLASH).send()
    assert (sent.entry.outcome.status, sent.actions, sent.entry.lost) == (
        200,
        "fallback",
        ("text",),
    )


def test_an_image_in_a_file_part_reaches_flash():
    part = {"type": "file", "file": {"file_data": PNG_URL}}
    sent = with_part("chat", part, model=FLASH).send()
    assert (sent.body["messages"][1]["content"], sent.entry.lost) == ([IMAGES["chat"]], ())


def test_a_refusal_beside_no_content_reaches_the_model():
    turn = {"role": "assistant", "content": None, "refusal": WORDS}
    hello = {"role": "user", "content": "Hello."}
    assert WORDS in Proxy().send("chat", {"model": PRO, "messages": [hello, turn, hello]}).prompt


@pytest.mark.parametrize("model", [PRO, FLASH])
@pytest.mark.parametrize("before", [[], [user("Start.")], [user("Start."), says()]])
@pytest.mark.parametrize(
    "item",
    [
        agent_message(TASK),
        agent_message({"type": "input_text", "text": WORDS}) | {"role": "assistant"},
        {"type": "compaction", "encrypted_content": WORDS},
        {"type": "mcp_call", "name": "find", "arguments": "{}", "output": WORDS},
        {"type": "input_text", "text": WORDS},
    ],
)
def test_the_text_in_an_unknown_item_reaches_the_model(item, before, model):
    assert_read(with_item(item, *before, model=model))
    observed = with_item(item, *before, model=model, server={"observe": True}).send()
    assert (WORDS in observed.prompt, observed.entry.lost) == (False, ("text",))


def test_a_message_from_an_agent_waits_for_the_result_of_a_call():
    agent = with_item(agent_message(TASK), user("Start."), calls(made := call()))
    agent.history.append(result(made, "The result."))
    prompt = assert_read(agent).prompt
    assert prompt.index("The result.") < prompt.index(WORDS)


def assert_named_once(agent, kind):
    first = agent.send()
    assert (first.entry.outcome.status, first.entry.lost) == (200, (kind,))
    assert agent.work().entry.lost == ()
    assert [(one["kind"], one["conversations"]) for one in agent.proxy.stats()["lost"]] == [
        (kind, 1)
    ]
    return first


@pytest.mark.parametrize("observe", [False, True])
def test_what_the_model_cannot_read_is_named_once(dialect, observe):
    server = {"observe": observe}
    for in_a_result in (False, True):
        assert_named_once(with_part(dialect, PDFS[dialect], in_a_result, server=server), "file")
        assert_named_once(with_part(dialect, IMAGES[dialect], in_a_result, server=server), "image")


def test_real_ciphertext_is_named_and_the_model_is_told_of_it():
    for agent in (with_item(agent_message(CIPHERTEXT)), with_part("responses", CIPHERTEXT)):
        prompt = assert_named_once(agent, "encrypted").prompt
        assert ("can't be shown" in prompt, "gAAAA" in prompt) == (True, False)


@pytest.mark.parametrize("before", [[], [user("Start.")]])
@pytest.mark.parametrize(
    ("item", "kind"),
    [
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, "item"),
        ({"type": "additional_tools", "role": "developer", "tools": [{"name": "a"}]}, "tool"),
    ],
)
def test_an_item_without_text_is_named_and_goes_as_it_came(item, kind, before):
    agent = with_item(item, *before)
    agent.part = TASK
    agent.history.append(user("PART"))
    assert assert_named_once(agent, kind).body["input"][len(before)] == item


def test_an_ignored_tool_and_a_search_on_pro_are_named():
    ids = {"call_id": "s", "execution": "client"}
    items = [
        {"role": "user", "content": "Hello."},
        {"type": "tool_search_call", "arguments": {}, **ids},
        {"type": "tool_search_output", "tools": [], **ids},
    ]
    body = {"input": items, "tools": [{"type": "file_search"}]}
    assert Proxy().send("responses", body | {"model": PRO}).entry.lost == ("tool", "tool_search")
    assert Proxy().send("responses", body | {"model": FLASH}).entry.lost == ("tool",)


def test_what_deepseek_reads_by_itself_is_neither_named_nor_changed():
    uploaded = document(type="file", file_id="file-api-1")
    searched = {"type": "web_search_call", "action": {"type": "search"}}
    agents = [with_part(dialect, image, model=FLASH) for dialect, image in IMAGES.items()]
    agents += [with_part("messages", uploaded, model=FLASH), with_item(searched, user("Start."))]
    for sent in (agent.send() for agent in agents):
        assert (sent.entry.outcome.status, sent.rewritten, sent.entry.lost) == (200, False, ())


def test_a_result_that_is_data_with_a_type_is_no_loss(dialect):
    agent = with_part(dialect, {"rows": [{"type": "image"}]}, in_a_result=True)
    sent = agent.send()
    assert ('"rows"' in sent.prompt, sent.entry.lost) == (True, ())


def test_an_image_is_named_when_the_conversation_moves_to_pro(dialect):
    agent = with_part(dialect, IMAGES[dialect], model=FLASH)
    agent.send()
    agent.model = PRO
    assert agent.ask().entry.lost == ("image",)


def test_each_conversation_is_told_once_however_many_images_it_has():
    proxy = Proxy()
    for question in ("One.", "Another."):
        agent = with_part("messages", PNG, proxy=proxy, prompt=question)
        assert (agent.send().entry.lost, agent.ask("PART").entry.lost) == (("image",), ())
    assert proxy.stats()["lost"][0]["conversations"] == 2


@pytest.mark.parametrize("settings", [{"server": {"observe": True}}, {"rewrites": {"mend": False}}])
def test_text_that_goes_unmended_is_named(settings):
    assert not assert_named_once(with_part("messages", PLAIN, **settings), "text").rewritten


def test_text_that_a_bypass_leaves_unmended_is_named():
    agent = with_part("messages", PLAIN)
    agent.send()
    assert agent.ask(bypass=True).entry.lost == ("text",)


def test_a_loss_is_in_the_log_the_receipt_and_the_public_figures_after_a_restart(tmp_path):
    advice = "Use deepseek-flash for images."
    with started(tmp_path / "state.db") as proxy:
        agent = with_part("messages", PNG, proxy=proxy)
        assert advice in entry_line(agent.send().entry, "USD")
        agent.ask("PART")
    with started(tmp_path / "state.db") as agent.proxy:
        core, stats = agent.proxy.core, agent.proxy.stats(excerpts=False)
        found = report(core, core.ledger.select(View()), agent.proxy.now)
        assert "Lost in 1 conversation: The model didn't see" in overview(
            found, core.runner.features
        )
        assert advice in stats["lost"][0]["advice"]
        assert [(one["lost"], advice in one["explanation"]) for one in stats["trouble"]] == [
            (["image"], True)
        ]
        assert agent.ask("PART").entry.lost == ()


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (PDFS["chat"], "Send the file's text"),
        ({"type": "file", "file_data": PDF_URL}, "Send the file's text"),
        ({"type": "image_url", "image_url": {"url": PDF_URL}}, "only PNG"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA"}}, "such as audio"),
    ],
)
def test_a_part_that_is_refused_is_explained(part, words):
    sent = with_part("chat", part, model=FLASH).send()
    assert not sent.rewritten
    assert words in sent.entry.outcome.explanation


def test_the_content_filter_and_an_unknown_model_are_explained(dialect):
    unknown = Agent(dialect, model="deepseek-v9").ask()
    assert "set the agent's model to deepseek-flash" in unknown.entry.outcome.explanation
    agent = Agent(dialect)
    agent.proxy.answer_with({"error": {"message": "Content Exists Risk (request_id: 1)"}}, 400)
    assert "content filter" in agent.ask().entry.outcome.explanation


@pytest.mark.parametrize(
    "item",
    [
        {"type": "tool_result", "call_id": "c", "output": WORDS},
        {"type": "file_search_call", "queries": ["q"], "results": [{"text": WORDS}]},
        {"type": "code_interpreter_call", "outputs": [{"type": "logs", "logs": WORDS}]},
        {"type": "mcp_call", "name": "f", "arguments": "{}", "error": WORDS},
    ],
)
def test_what_another_providers_tool_gave_is_read(item):
    assert_read(with_item(item, user("Hello.")))


QUESTION = {"role": "user", "content": "And then?"}
READ = {"name": "read", "input_schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("dialect", "fields", "kind"),
    [
        ("responses", {"input": [QUESTION], "previous_response_id": "resp_1"}, "history"),
        ("responses", {"input": [QUESTION], "conversation": "conv_1"}, "history"),
        ("responses", {"input": [QUESTION], "prompt": {"id": "pmpt_1"}}, "history"),
        ("responses", {"input": [{"type": "item_reference", "id": "m"}, QUESTION]}, "history"),
        ("chat", {"messages": [QUESTION], "functions": [{"name": "read"}]}, "tool"),
        ("chat", {"messages": [QUESTION | {"name": "Ann"}]}, "name"),
        (
            "messages",
            {"messages": [QUESTION], "max_tokens": 9, "tools": [READ | {"input_examples": [{}]}]},
            "examples",
        ),
    ],
)
def test_a_field_that_deepseek_skips_is_named(dialect, fields, kind):
    entry = Proxy().send(dialect, {"model": PRO, **fields}).entry
    assert (entry.outcome.status, entry.lost) == (200, (kind,))
    assert entry.outcome.explanation.startswith("The model")


def test_a_system_prompt_in_one_block_with_the_billing_header_reaches_the_model():
    blocks = [{"type": "text", "text": f"x-anthropic-billing-header: cc=1;\n{WORDS}"}]
    request = {"model": PRO, "max_tokens": 9, "system": blocks, "messages": [QUESTION]}
    prompt = Proxy().send("messages", request).prompt
    assert (WORDS in prompt, "billing" in prompt) == (True, False)
