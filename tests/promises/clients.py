"""Clients in whose conversations every piece of text is unique, and names its owner."""

import copy
import json
from itertools import count

from deepwarm.prompt import Call, Message
from tests.harness import LONG, PATH, SYSTEM, result, user

GREETING = "Hello! How can I help you today? I can read, write and test your code."
SOURCE, TESTS = "Source:", "Tests:"
REMINDERS = ["Stay in plan mode.", "Answer in English."]


def respell(turn):
    def again(call):
        arguments = dict(reversed(json.loads(call.arguments).items())) | {"limit": 100}
        return Call(call.id, call.name, json.dumps(arguments, separators=(",", ":")))

    reasoning = turn.reasoning and turn.reasoning.strip()
    return turn.but(reasoning=reasoning, calls=tuple(map(again, turn.calls)))


# What a client does to the model's turns. Once it has cut something, that stays cut.
HABITS = [
    lambda turn: turn,
    respell,
    lambda turn: respell(turn).but(reasoning=turn.reasoning and turn.reasoning[:7]),
    lambda turn: respell(turn).but(reasoning=""),
    lambda turn: respell(turn).but(reasoning=None),
]
CUTTING = (2, 3)  # Taking one of these up may be a break, as it is directly.
EMPTIES_EARLIER_TURNS = len(HABITS)  # With this habit, only the tool loop at hand keeps reasoning.


class Client:
    def __init__(self, agent, name, habit, greets, busy):
        self.agent, self.name, self.greets, self.busy = agent, name, greets, busy
        self._numbers = count()
        self.habit, self.day, self.minute = habit, 1, 0
        self.changed_file, self.rules, self.reminders = self.token("file"), [], list(REMINDERS)
        self.trees = {SOURCE: [self.token("file"), self.token("file")], TESTS: [self.token("file")]}
        self.last = None  # The next request extends this one, unless something was meant to break.
        self.new_turn = False
        self.conversation = None
        # A bulky tool makes a break cost enough for an added rule to be held.
        bulky = {"type": "object", "description": "word " * 1200}
        agent.tools = {"todo_write": PATH, **agent.tools, "read": PATH, "bulky": bulky}

    def token(self, kind):
        return f"{kind}-{self.name}-{next(self._numbers):06}"

    def fork(self):
        other = copy.copy(self)
        other.agent, other.last = self.agent.fork(), None
        other.rules, other.reminders = [*self.rules], [*self.reminders]
        other.trees = copy.deepcopy(self.trees)
        return other

    def prepare(self, calls, thought):
        """Bring the history to its next request, and give the reply that the model will make."""
        history = self.agent.history
        self.new_turn = history[-1].role in ("system", "assistant") and not history[-1].calls
        greeting = self.greets and len(history) == 1
        if history[-1].calls:
            history += [result(call, self._output(call)) for call in reversed(history[-1].calls)]
        elif self.new_turn:
            # The reminders move to the newest message.
            history[:] = [m.but(text=m.text.split("</system-reminder>\n")[-1]) for m in history]
            history.append(user("hi" if greeting else self.token("words")))
        if self.new_turn:
            self.remind()
        self.agent.system, self.agent.mangle = self._system(), self._habit()
        reasoning = f"{self.token('thought')}{' and so on' * thought}\n"
        if greeting:
            return Message("assistant", GREETING, reasoning=reasoning)
        # Call ids repeat across conversations, as they do with some models.
        arguments = (json.dumps({"path": self.token("path"), "x": n}) for n in range(calls))
        made = [Call(f"call_{len(history)}_{n}", "read", text) for n, text in enumerate(arguments)]
        if self.busy and calls == 2:
            todos = [{"content": str(len(history)), "status": "completed"}, {"status": "pending"}]
            made.append(Call(f"call_{len(history)}", "todo_write", json.dumps({"todos": todos})))
        return Message("assistant", self.token("answer"), reasoning=reasoning, calls=tuple(made))

    def _habit(self):
        if self.habit < EMPTIES_EARLIER_TURNS:
            return HABITS[self.habit]
        earlier = {m.text for m in self.agent.history[: max(self.places("user"), default=0)]}
        return lambda turn: turn.but(reasoning="") if turn.text in earlier else turn

    def remind(self):
        """Put the reminders, in their present order, before the person's latest words."""
        history = self.agent.history
        for at in self.places("user")[-1:]:
            blocks = "".join(
                f"<system-reminder>\n{r}\n</system-reminder>\n" for r in self.reminders
            )
            history[at] = user(blocks + history[at].text.split("</system-reminder>\n")[-1])

    def places(self, role):
        return [at for at, message in enumerate(self.agent.history) if message.role == role]

    def _output(self, call):
        if self.busy and call.name == "read":
            return (
                LONG[:5000] if call.id.endswith("0") else f"{self.token('result')}\n{LONG[:5000]}"
            )
        return self.token("result")

    def _system(self):
        lines = [SYSTEM, f"Current date and time is: 2026-03-{self.day:02} 10:{self.minute:02}"]
        lines.append(f"Git status:\n?? {self.changed_file}\n")
        for heading, files in self.trees.items():
            lines += [heading, *(f"├── {name}" for name in files)]
        return "\n".join([*lines, "# Rules", *self.rules])
