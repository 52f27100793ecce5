"""Clients in whose conversations every piece of text is unique, and names its owner."""

import copy
import json
import re
from itertools import count
from typing import NamedTuple

from deepwarm.prompt import Call, Message
from tests import wire
from tests.harness import LONG, PATH, SYSTEM, Agent, result, user
from tests.promises.habits import EMPTIES_EARLIER_TURNS, HABITS

GREETING = "Hello! How can I help you today? I can read, write and test your code."
SOURCE, TESTS = "Source:", "Tests:"
REMINDERS = ["Stay in plan mode.", "Answer in English."]
STAMP = "\nUhrzeit: 25.12.2026, 11:"
# A bulky tool makes a break cost enough for a note, and gives new conversations much to share.
FILLER = "word " * 2400
BULKY = {"type": "object", "description": FILLER}


def tokens(text, kinds=""):
    found = re.findall(r"\b[a-z]++-[a-z]{3}-[0-9A-J]{6}", text.replace(FILLER, ""))
    return [token for token in found if not kinds or token.partition("-")[0] in kinds.split("|")]


class Style(NamedTuple):
    habit: int
    greets: bool  # Those that greet are twins: they share their opening and its reply.
    stamps: bool  # The newest user message has a clock line.
    alike: bool  # The system prompt starts as others do, but for its facts and values.
    regroup: object  # This makes the history that is sent out of the true one.


class Regrouper(Agent):
    regroup = list

    def as_sent(self):
        return self.regroup([self.mangle(m) if m.role == "assistant" else m for m in self.history])

    def request(self):
        return wire.request(self.dialect, self.model, self.as_sent(), self.tools, **self.extra)


class Client:
    def __init__(self, agent, name, style, busy):
        self.agent, self.name, self.busy = agent, name, busy
        self.habit, self.greets, self.stamps, alike, agent.regroup = style
        self._numbers, self._turns = count(), count()
        self.day, self.minute, self.step = 1, 0, 1
        self.session, self.secret = self.token("id"), self.token("key")
        self.changed_file, self.rules, self.reminders = self.token("file"), [], list(REMINDERS)
        self.trees = {SOURCE: [self.token("file"), self.token("file")], TESTS: [self.token("file")]}
        self.state = ["Nothing is known yet." if alike else f"Likes {self.word('state')}."]
        self.helpers = ["- pdf", "- sql", "- art"]
        self.tools = {"todo_write": PATH, **agent.tools, "read": PATH, "bulky": BULKY}
        self.withdrawn, self.late = [], []  # These are the names of tools.
        self.wants_summary = False  # The next request has no tools.
        # These are tokens: what may never be sent again, and what has left the history unedited.
        self.redacted, self.dropped = set(), set()
        self.sent_rules, self.sent_state, self.state_has_changed = [], None, False
        self.last = None  # This is the last prompt, if the next request continues it.
        self.may_break = False  # Since then, something has changed that need not be held.
        self.new_turn = self.is_keeping = self.was_held = False
        self.sent_secret = self.secret

    @property
    def greeted(self):
        return any(message.text == GREETING for message in self.agent.history)

    def token(self, kind):
        return f"{kind}-{self.name}-{next(self._numbers):06}"

    def word(self, kind):
        """A token without a digit, which can't be taken for a value."""
        return self.token(kind).translate(str.maketrans("0123456789", "ABCDEFGHIJ"))

    def fork(self):
        other = copy.copy(self)
        owned = {k: v for k, v in vars(self).items() if isinstance(v, list | dict | set)}
        vars(other).update(copy.deepcopy(owned))
        other.agent, other.last = self.agent.fork(), None
        return other

    def prepare(self, calls, thought):
        """Bring the history to its next request, and give the reply that the model will make."""
        history = self.agent.history
        self.new_turn = history[-1].role in ("system", "assistant") and not history[-1].calls
        greeting = self.greets and len(history) == 1
        if history[-1].calls:
            history += [result(call, self._output(call)) for call in reversed(history[-1].calls)]
        elif self.new_turn:
            # The reminders and the clock move to the newest message.
            history[:] = [m.but(text=_bare(m.text).partition(STAMP)[0]) for m in history]
            stamp = f"{STAMP}{self.minute:02}" if self.stamps else ""
            history.append(user(("hi" if greeting else self.token("words")) + stamp))
        if self.new_turn:
            self.remind()
        self.agent.system, self.agent.mangle = self._system(), self._habit()
        self.agent.tools = {} if self.wants_summary else dict(self.tools)
        reasoning = f"{self.token('thought')}{' and so on' * thought}\n"
        if greeting:
            return Message("assistant", GREETING, reasoning=reasoning)
        made = () if self.wants_summary else self._calls(calls)
        return Message("assistant", self.token("answer"), reasoning=reasoning, calls=made)

    def _calls(self, number):
        # Call ids repeat across conversations, as they do with some models.
        turn, names = f"call_{next(self._turns)}", ["read", *self.late[-1:], "read"][:number]
        made = [
            Call(f"{turn}_{n}", name, json.dumps({"path": self.token("path"), "x": n}))
            for n, name in enumerate(names)
        ]
        if self.busy and number == 2:
            todos = [{"content": turn, "status": "completed"}, {"status": "pending"}]
            made.append(Call(f"{turn}_t", "todo_write", json.dumps({"todos": todos})))
        return tuple(made)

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
            history[at] = user(blocks + _bare(history[at].text))

    def places(self, role):
        return [at for at, message in enumerate(self.agent.history) if message.role == role]

    def _output(self, call):
        if self.busy and call.name == "read":
            return (
                LONG[:5000] if call.id.endswith("0") else f"{self.token('result')}\n{LONG[:5000]}"
            )
        return f"{self.token('result')} was found, and there is no more to say."

    def _system(self):
        lines = [SYSTEM, f"Session: {self.session}", "Work alone."]
        lines.append(f"Current date and time is: 2026-03-{self.day:02} 10:{self.minute:02}")
        lines.append(f"Git status:\n?? {self.changed_file}\n")
        for heading, files in self.trees.items():
            lines += [heading, *(f"├── {name}" for name in files)]
        lines += ["# Progress", f"Schritt {self.step} von 50.", "# Memory", *self.state]
        lines += ["# Access", f"Sign in with {self.secret} if asked.", "# Helpers", *self.helpers]
        return "\n".join([*lines, "# Rules", *self.rules])


def _bare(text):
    return text.split("</system-reminder>\n")[-1]
