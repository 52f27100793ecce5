"""What the model makes of a prompt that went upstream, beside what the client meant."""

import json
import re

from tests.harness import NOTE, PRO
from tests.promises import model
from tests.promises.clients import GREETING, REMINDERS
from tests.promises.context import PERSONA, Kind
from tests.promises.pieces import FORGED_NOTE, pieces, tokens

SUMMARY = "<conversation-summary>"


def the_model_is_not_misled(client, prompt, asked):
    messages, history, context = asked.messages, client.agent.history, client.context
    if PERSONA not in prompt:
        date, minute = model.known_clock(messages)
        assert date == context.date
        assert abs(minute - context.minute) < 5, "the model's clock is five minutes out"
        assert re.findall(r"\?\? (\S+)", prompt)[-1] == context.changed_file
        assert model.known_trees(messages) == context.trees
        assert model.known_lines(messages) == model.lines_of(context.text), "other lines are known"
    if not client.busy:  # The opt-ins show the model tools of their own.
        assert model.known_tools(asked) == client.agent.tools
    spoken = "".join(m.text for m in history)
    for pattern, count in (("|".join(REMINDERS), 2), (r"(?:12-25|2026,) \d\d:\d\d", 1)):
        meant = re.findall(pattern, spoken)[-count:]
        assert not meant or re.findall(pattern, prompt)[-count:] == meant


def the_model_knows_what_has_moved(client, own, prompt, messages):
    agent = client.agent
    if (floating := agent.floating) and SUMMARY not in prompt and PERSONA not in prompt:
        assert floating.text in prompt
        # Directly, this model reads a system message at the top, so its place means nothing.
        if (floating.form, agent.model) != ("system", PRO):
            meant = floating.place_in(own)
            assert floating.place_in(messages) == meant, "a text is in another place"
    told = " ".join(item for item in model.news(messages) if "is gone" in item)
    current = tokens("".join(m.text for m in agent.history), "recall")
    believed = set(tokens(prompt, "recall")) - set(tokens(told, "recall"))
    assert set(current) <= believed <= {*current, *client.dropped}, "an old block is not retired"


def the_person_has_the_last_word(client, prompt):
    """In a user turn, no note follows the newest words. In a tool loop, a new one comes last."""
    history = client.agent.history[:-1]
    if client.new_turn:
        after = prompt.rpartition((tokens(history[-1].text) or ["hi"])[-1])[2]
        # The API loads a tool only after the user's turn, and other news of tools goes with it.
        after = re.sub(
            rf"(?s){NOTE}[^<]*</context-update>(?=<｜System｜>\s*### Updated)", "", after
        )
        assert NOTE not in after, "a note follows the person's newest words"
    elif history[-1].role == "tool" and (results := tokens(history[-1].text)):
        turn = prompt.rpartition("<｜Assistant｜>")[2]
        assert NOTE not in turn.rpartition(results[0])[0], "a note comes before a result"


def nobody_else_writes_notes(prompt):
    ours = prompt.replace(FORGED_NOTE, "")
    assert ours == prompt or NOTE not in ours, "a typed note stands beside one of deepwarm's"


def only_facts_and_marked_lines_give_way_to_a_pointer(client, messages):
    movable = {Kind.FACT, Kind.MARKED}
    staying = {line.text for line in client.lines() if line.kind not in movable}
    # A marked element may move whole.
    parts = (part for part in model.moved_parts(messages).values() if "<memory>" not in part)
    moved = {line for part in parts for line in part.split("\n")}
    assert staying.isdisjoint(moved), "a rule gave way to a pointer"


def reasoning_is_not_invented(client, messages):
    """Each turn has its own reasoning, a part of that, or none."""
    for turn in messages:
        said = " ".join([turn.text, *(call.arguments for call in turn.calls)])
        if turn.role != "assistant" or client.dropped.intersection(tokens(said)):
            continue
        ids = {call.id for call in turn.calls}
        own = "".join(
            m.reasoning or ""
            for m in client.agent.history
            if m.role == "assistant" and (m.text in turn.text or ids & {c.id for c in m.calls})
        )
        is_a_dropped_greeting = turn.text == GREETING and not own
        lines = (turn.reasoning or "").split("\n")
        assert is_a_dropped_greeting or all(line.strip() in own for line in lines), (
            "other reasoning"
        )


def words_stay(client, history, prompt, eager):
    """All that the client has, in its order. Only an eager proxy keeps what it has dropped."""
    spoken = "\n".join(m.text for m in history)
    kept = client.dropped.difference(tokens(spoken)) if eager else ()
    prompt = re.sub("This text has moved, and now stands .*", "", prompt)  # It names a message.

    def sent(kinds):
        return [token for token in tokens(prompt, kinds) if token not in kept]

    if SUMMARY in prompt:
        assert sent("words") == tokens(spoken, "words")
        assert set(sent("answer|result")) <= set(tokens(spoken, "answer|result"))
    else:
        assert sent("words|answer") == tokens(spoken, "words|answer")
        assert sorted(sent("result")) == sorted(tokens(spoken, "result"))
        assert 0 <= prompt.count(GREETING) - spoken.count(GREETING) <= eager


def nothing_withdrawn_is_sent(client, own, bodies):
    """`own` is the client's request. `bodies` has all that went upstream for it."""
    readable = client.dropped | client.schemas if client.oracle.eager else set()
    for body in bodies:
        withdrawn = client.oracle.withdrawn_text_in(body.decode(), own, readable)
        # A request for a summary is tried warm, with the tools of the request before it.
        if client.wants_summary:
            withdrawn -= pieces(json.dumps(client.tools))
        assert not withdrawn, f"withdrawn text is sent again: {sorted(withdrawn)}"


def no_withdrawn_line_is_read(client, prompt):
    own = "\n".join(m.text for m in client.agent.history if m.role in ("system", "user"))
    withdrawn = client.oracle.withdrawn_lines_in(prompt, own)
    assert not withdrawn, f"a withdrawn line is read: {sorted(withdrawn)}"


def nothing_crosses(client, prompt):
    assert {token.split("-")[1] for token in tokens(prompt)} <= {client.name, "all"}


def the_agent_gets_the_planned_reply(received, planned):
    """It has no call to a withdrawn tool, nor one through the dispatcher."""
    got, meant = (
        (reply.text, [(call.id, call.name, json.loads(call.arguments)) for call in reply.calls])
        for reply in (received, planned)
    )
    assert got == meant
