"""What the model makes of a prompt that went upstream, beside what the client meant."""

import re

from deepwarm.tokens import estimate
from tests.harness import NOTE
from tests.promises.clients import GREETING, REMINDERS, SOURCE, TESTS

SUMMARY, PERSONA = "<conversation-summary>", "You mend software."


def tokens(text, kinds):
    return re.findall(rf"(?:{kinds})-[a-z]+-\d{{6}}", text)


def news(messages):
    """Each thing that the notes say, in order."""
    notes = (m.text for m in messages if m.text.startswith(NOTE))
    return [item for note in notes for item in note.rpartition("\n")[0].split("\n\n")[1:]]


def known_rules(messages):
    rules = ["# Rules", *messages[0].text.partition("# Rules")[2].split("\n")[1:]]
    for item in news(messages):
        if added := re.fullmatch(
            r'Added to the system prompt after the line "(.*)":\n((?s:.*))', item
        ):
            at = rules.index(added[1]) + 1
            rules[at:at] = added[2].split("\n")
    return rules[1:]


def known_trees(messages):
    trees = {
        heading: tokens(re.search(rf"{heading}((\n├.*)*)", messages[0].text)[1], "file")
        for heading in (SOURCE, TESTS)
    }
    for item in news(messages):
        if told := re.match(r'The file list after the line "(.*)" now reads:', item):
            trees[told[1]] = tokens(item, "file")
        elif item.startswith("The file list that began"):
            trees = {h: [] if f[:1] == tokens(item, "file") else f for h, f in trees.items()}
        elif item.startswith("The file list"):
            (only,) = (heading for heading, files in trees.items() if files)
            trees[only] = tokens(item, "file")
    return trees


def the_model_is_not_misled(client, prompt, messages):
    if PERSONA not in prompt:
        assert re.findall(r"2026-03-(\d\d)", prompt)[-1] == f"{client.day:02}"
        assert not client.new_turn or re.findall(r" 10:(\d\d)", prompt)[-1] == f"{client.minute:02}"
        assert re.findall(r"\?\? (\S+)", prompt)[-1] == client.changed_file
        assert known_rules(messages) == client.rules
        assert known_trees(messages) == client.trees
    either = "|".join(REMINDERS)
    meant = re.findall(either, "".join(m.text for m in client.agent.history))[-2:]
    assert re.findall(either, prompt)[-2:] == meant
    # Reasoning is never invented or moved: each turn has its own, a part of that, or none.
    thought = {m.text: m.reasoning for m in client.agent.history if m.role == "assistant"}
    for turn in messages:
        assert turn.role != "assistant" or (turn.reasoning or "").strip() in thought[turn.text]


def words_stay(history, prompt):
    """All that the client has, nothing that it removed, and in its order."""
    spoken = "\n".join(m.text for m in history)
    if SUMMARY in prompt:
        assert tokens(prompt, "words") == tokens(spoken, "words")
        assert set(tokens(prompt, "answer|result")) <= set(tokens(spoken, "answer|result"))
    else:
        assert tokens(prompt, "words|answer") == tokens(spoken, "words|answer")
        assert sorted(tokens(prompt, "result")) == sorted(tokens(spoken, "result"))
        assert prompt.count(GREETING) == spoken.count(GREETING)


def nothing_crosses(client, prompt):
    assert {token.split("-")[1] for token in tokens(prompt, "[a-z]+")} <= {client.name}


def tokens_that_may_be_added(sent_by_client, messages):
    """Those of notes, of mends, and of reasoning where the client sent none."""
    without = {m.text for m in sent_by_client if m.role == "assistant" and m.reasoning is None}
    added = [m.text for m in messages if m.text.startswith((NOTE, "[deepwarm]"))]
    added += [m.reasoning or "" for m in messages if m.role == "assistant" and m.text in without]
    # A reminder that has moved on stays where it was too, in place of a note that it is gone.
    stale = "".join(m.text for m in messages).count("<system-reminder>") - len(REMINDERS)
    return sum(estimate(text) + 10 for text in added) + 25 * max(stale, 0)
