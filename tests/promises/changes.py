"""What a client may change between two requests, and which of that has to be held."""

from tests.harness import FLASH, PATH, PRO, user
from tests.promises.clients import SOURCE, TESTS, tokens
from tests.promises.habits import CUTTING, HABITS

HARMLESS = ["date", "time", "git", "add rule", "add file", "shuffle tools", "swap reminders", "cut"]
HARMLESS += ["step", "session", "new key", "state", "shuffle helpers", "shuffle schema"]
HELD_IF_EAGER = ["reword rule", "remove rule", "move rule"]
HELD_IF_EAGER += ["add tool", "add tool", "change tool", "remove tool"]
DELIBERATE = [*HELD_IF_EAGER, "move file", "summary", "slide", "slide", "clear result"]
DELIBERATE += ["redact key", "redact result", "redact words"]
DELIBERATE += ["edit words", "edit result", "drop turn", "switch model", "rewind"]
BLOTS = ["[REDACTED]", "***", "<entfernt>", "nothing"]


def change(client, name, choice, eager):
    def one_of(items):
        return items[choice % len(items)] if items else None

    client.may_break |= name in DELIBERATE and not (eager and name in HELD_IF_EAGER)
    for part in (_facts, _lines, _tools, _history):
        part(client, name, one_of)


def _facts(client, name, one_of):
    match name:
        case "date":
            client.day = client.day % 28 + 1
        case "time":
            client.minute = (client.minute + 7) % 60
        case "git":
            client.changed_file = client.token("file")
        case "add file":
            client.trees[one_of([SOURCE, TESTS])].append(client.token("file"))
        case "move file":
            source, target = one_of([(SOURCE, TESTS), (TESTS, SOURCE)])
            client.trees[target] += client.trees[source][-1:]
            del client.trees[source][-1:]
        case "step":
            client.step += 1
        case "session":
            client.session = client.token("id")
        case "new key":
            client.may_break |= client.secret in BLOTS
            client.secret = client.token("key")
        case "redact key" if client.secret not in BLOTS:
            client.redacted.add(client.secret)
            client.secret = one_of(BLOTS)


def _lines(client, name, one_of):
    rules = client.rules
    match name:
        case "state":
            client.may_break |= not client.state_has_changed
            client.state = [f"Likes {client.word('state')}." for _ in range(one_of([1, 1, 2]))]
        case "shuffle helpers":
            client.helpers.append(client.helpers.pop(one_of([0, 1])))
        case "add rule":
            rules.insert(one_of(range(len(rules) + 1)), f"Obey {client.word('rule')}.")
        case "reword rule" if rules:
            rules[rules.index(one_of(rules))] = f"Heed {client.word('rule')}."
        case "remove rule" if rules:
            rules.remove(one_of(rules))
        case "move rule" if rules:
            rules.append(rules.pop(0))


def _tools(client, name, one_of):
    tools = client.tools
    optional = [tool for tool in tools if tool not in ("read", "bulky", "todo_write")]
    match name:
        case "shuffle tools":
            first, *rest = tools.items()
            client.tools = dict([*rest, first])
        case "shuffle schema":
            properties = dict(reversed(tools["read"]["properties"].items()))
            tools["read"] = dict(reversed((tools["read"] | {"properties": properties}).items()))
        case "add tool":
            fresh = f"{one_of('atz')}_{client.token('tool')[-4:]}"
            added = client.withdrawn.pop() if client.withdrawn and one_of([0, 1]) else fresh
            tools[added] = PATH | {"description": client.word("schema")}
            client.late.append(added)
        case "change tool" if tool := one_of(optional):
            tools[tool] = tools[tool] | {"description": client.word("schema")}
        case "remove tool" if tool := one_of(optional):
            del tools[tool]
            client.withdrawn.append(tool)
            client.late = [late for late in client.late if late != tool]
        case "summary":
            client.wants_summary = True


def _history(client, name, one_of):
    agent, history = client.agent, client.agent.history
    match name:
        case "swap reminders" if any(
            "<system-" in history[at].text for at in client.places("user")[-1:]
        ):
            client.reminders.reverse()
            client.remind()
        case "cut" if client.habit < len(HABITS) - 1 and agent.regroup is list:
            client.habit += 1
            client.may_break |= client.habit in CUTTING
        case "edit words" if at := one_of(client.places("user")):
            history[at] = user(client.token("words"))
        case "edit result" if at := one_of(client.places("tool")):
            rest = history[at].text[len(token := client.token("result")) :]
            history[at] = history[at].but(text=token + rest)
        case "redact words" | "redact result" if at := one_of(
            client.places("user" if name == "redact words" else "tool")
        ):
            for token in tokens(history[at].text):
                client.redacted.add(token)
                history[at] = history[at].but(text=history[at].text.replace(token, one_of(BLOTS)))
        case "clear result" if at := one_of(client.places("tool")):
            for old in (place for place in client.places("tool") if place <= at):
                client.dropped.update(tokens(history[old].text))
                history[old] = history[old].but(text=one_of(["[Output cleared]", "（已清除）"]))
        case "slide" if len(starts := client.places("user")) > 2:
            start = starts[0] + one_of([0, 0, 1])  # Some windows leave the first question in place.
            client.dropped.update(tokens(" ".join(m.text for m in history[start : starts[1]])))
            del history[start : starts[1]]
        # A run of calls with a result that is nobody's is not regrouped.
        case "drop turn" if agent.regroup is list and (at := one_of(client.places("assistant"))):
            if at == client.places("assistant")[0]:  # A window that has slid looks the same.
                client.dropped.update(tokens(history[at].text))
            del history[at]
        case "switch model":
            agent.model, client.last = FLASH if agent.model == PRO else PRO, None
        case "rewind" if at := one_of(client.places("assistant")):
            del history[at + 1 :]
            client.last = None
