"""The model: what it takes a prompt and its notes to mean, and how it calls tools."""

import json
import re

from deepwarm.prompt import Call
from tests.harness import NOTE
from tests.promises.clients import SOURCE, TESTS, tokens

DISPATCHER = "call_added_tool"
_PLACE = r'The system prompt after the line "(.*)" read:\n((?s:.*))\n'
_FACT = re.compile(r"Current date and time|Git status:|\?\? |├── |$")


def notes(messages):
    """For each note, the things that it says."""
    texts = (m.text for m in messages if m.role == "user")
    found = (note for text in texts for note in re.findall(rf"(?s){NOTE}(.*?)\n</context-", text))
    return [[item.strip("\n") for item in note.split("\n\n")[1:]] for note in found]


def news(messages):
    return [item for note in notes(messages) for item in note]


def system_prompt(messages):
    """The first message, with each pointer followed."""
    told = (re.fullmatch(r"(?s)Part (\d+) of .*? reads:\n(.*)", item) for item in news(messages))
    parts = dict(part.groups() for part in told if part)
    text = re.sub(r"\[Part (\d+) of this .*\]", lambda at: parts.pop(at[1]), messages[0].text)
    assert not parts, "a part has no pointer"
    return text


def lines_of(text):
    """Those that are no facts. The helpers are in no order."""
    lines = [line for line in text.split("\n") if not _FACT.match(line)]
    helpers = iter(sorted(line for line in lines if line.startswith("- ")))
    return [next(helpers) if line.startswith("- ") else line for line in lines]


def known_lines(messages):
    lines = lines_of(system_prompt(messages))
    for note in notes(messages):
        edited, places = [[line] for line in lines], []
        for item in note:
            if told := re.fullmatch(rf"{_PLACE}(?:It now reads:\n((?s:.*))|That is gone.*)", item):
                was, now = told[2].split("\n"), told[3].split("\n") if told[3] else []
                at = lines.index(was[0])
                assert lines[at : at + len(was)] == was, "a note misquotes what the model has read"
                edited[at : at + len(was)] = [now] + [[]] * (len(was) - 1)
                assert now or lines[at - 1] == told[1], "a note names the wrong place"
                places += [(told[1], line) for line in now[:1]]
        lines = [line for run in edited for line in run]
        for item in note:
            if told := re.fullmatch(r'Added to the system .* line "(.*)":\n((?s:.*))', item):
                at = lines.index(told[1]) + 1
                lines[at:at] = told[2].split("\n")
        for above, line in places:
            assert lines[lines.index(line) - 1] == above, "a note names the wrong place"
    return lines


def known_trees(messages):
    trees = {
        heading: tokens(re.search(rf"{heading}((\n├.*)*)", system_prompt(messages))[1], "file")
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


def known_tools(prompt):
    """The schema of each tool that the model takes to be callable, by its name."""
    schemas = {tool.name: tool.schema for tool in prompt.tools if tool.name != DISPATCHER}
    names = {tool.name for tool in prompt.tools if not tool.deferred} - {DISPATCHER}
    for message in prompt.messages:
        names |= {part["tool"]["name"] for part in message.media if "tool" in part}
        for item in news([message]):
            heading, *definitions = item.split("\n")
            if heading.startswith("No tool can be called"):
                names = set()
            elif told := re.fullmatch(r"These tools (can't|can) be called \w+: (.*)\.", heading):
                listed = set(told[2].split(", "))
                names = names | listed if told[1] == "can" else names - listed
            elif heading.startswith(("These tools have been added", "The tool `")):
                defined = {spec["name"]: spec["schema"] for spec in map(json.loads, definitions)}
                schemas |= defined
                names |= defined.keys() if heading.startswith("These") else set()
    return {name: schemas[name] for name in names}


def reply_to(prompt, reply, forbidden):
    """The planned reply. But the model calls one of the `forbidden` tools if it has seen it."""
    declared = {tool.name for tool in prompt.tools}
    told = "\n".join(news(prompt.messages))
    seen = [name for name in forbidden if name in declared or f'"name":"{name}"' in told]
    calls = (*reply.calls, *(Call("call_forbidden", name, "{}") for name in seen[:1]))

    def as_it_can(call):
        if call.name in declared or DISPATCHER not in declared:
            return call
        arguments = {"name": call.name, "arguments": json.loads(call.arguments)}
        return Call(call.id, DISPATCHER, json.dumps(arguments))

    return reply.but(calls=tuple(map(as_it_can, calls)))
