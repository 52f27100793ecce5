"""What the model makes of a prompt that went upstream, beside what the client meant."""

import json
import re

from tests.promises import model
from tests.promises.clients import GREETING, REMINDERS, STAMP, tokens

SUMMARY, PERSONA = "<conversation-summary>", "You mend software."


def the_model_is_not_misled(client, prompt, asked):
    messages, history = asked.messages, client.agent.history
    if PERSONA not in prompt:
        assert re.findall(r"2026-03-(\d\d)", prompt)[-1] == f"{client.day:02}"
        assert not client.new_turn or re.findall(r" 10:(\d\d)", prompt)[-1] == f"{client.minute:02}"
        assert re.findall(r"\?\? (\S+)", prompt)[-1] == client.changed_file
        assert model.known_lines(messages) == model.lines_of(client.agent.system)
        assert model.known_trees(messages) == client.trees
    if not client.busy:  # The opt-ins show the model tools of their own.
        assert model.known_tools(asked) == client.agent.tools
    spoken = "".join(m.text for m in history)
    for pattern, count in (("|".join(REMINDERS), 2), (rf"{STAMP}\d\d", 1)):
        meant = re.findall(pattern, spoken)[-count:]
        assert not meant or re.findall(pattern, prompt)[-count:] == meant


def reasoning_is_not_invented(client, messages):
    """Each turn has its own reasoning, a part of that, or none."""
    for turn in messages:
        if turn.role != "assistant" or client.dropped.intersection(tokens(turn.text)):
            continue
        ids = {call.id for call in turn.calls}
        own = "".join(
            m.reasoning
            for m in client.agent.history
            if m.role == "assistant" and (m.text in turn.text or ids & {c.id for c in m.calls})
        )
        is_a_dropped_greeting = turn.text == GREETING and not own
        lines = (turn.reasoning or "").split("\n")
        assert is_a_dropped_greeting or all(line.strip() in own for line in lines)


def words_stay(client, history, prompt, eager):
    """All that the client has, in its order. Only an eager proxy keeps what it has dropped."""
    spoken = "\n".join(m.text for m in history)
    kept = client.dropped.difference(tokens(spoken)) if eager else ()

    def sent(kinds):
        return [token for token in tokens(prompt, kinds) if token not in kept]

    if SUMMARY in prompt:
        assert sent("words") == tokens(spoken, "words")
        assert set(sent("answer|result")) <= set(tokens(spoken, "answer|result"))
    else:
        assert sent("words|answer") == tokens(spoken, "words|answer")
        assert sorted(sent("result")) == sorted(tokens(spoken, "result"))
        assert 0 <= prompt.count(GREETING) - spoken.count(GREETING) <= eager


def nothing_withdrawn_is_sent(client, prompt, state):
    """This holds by default. `state` has the rules that may have been taken for state."""
    assert set(tokens(prompt, "rule")) - state <= set(tokens(client.agent.system))
    assert set(tokens(prompt, "schema")) <= set(tokens(json.dumps(client.tools))) or (
        client.wants_summary and "No tool can be called" in prompt
    )


def nothing_redacted_is_sent(client, bodies):
    assert client.redacted.isdisjoint(tokens(b" ".join(bodies).decode().replace("\\n", " ")))


def nothing_crosses(client, prompt):
    assert {token.split("-")[1] for token in tokens(prompt)} <= {client.name}


def the_agent_gets_the_planned_reply(received, planned):
    """It has no call to a withdrawn tool, nor one through the dispatcher."""
    got, meant = (
        (reply.text, [(call.id, call.name, json.loads(call.arguments)) for call in reply.calls])
        for reply in (received, planned)
    )
    assert got == meant
