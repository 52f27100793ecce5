"""Clients in whose conversations every piece of text is unique."""

import copy
import json
from itertools import count
from typing import NamedTuple

from deepwarm.prompt import Call, Message
from tests import wire
from tests.harness import LONG, PATH, Agent, result, user
from tests.promises.context import Kind, Line
from tests.promises.habits import EMPTIES_EARLIER_TURNS, HABITS, LEAVES_REASONING_OUT
from tests.promises.pieces import FORGED_NOTE

GREETING = "Hello! How can I help you today? I can read, write and test your code."
REMINDERS = ["Stay in plan mode.", "Answer in English."]
# A clock on the newest user message is a fact under the first label, and a value under the second.
KNOWN_STAMP = "\nCurrent time: 2026-12-25 {}"
UNKNOWN_STAMP = "\nGesendet am 25.12.2026, {} Uhr"
RECALLED = "\n<recalled>\n{}\n</recalled>"  # This block is new in each turn, and may be marked.
DEADLINE = "\nMy deadline is "


class Style(NamedTuple):
    habit: int
    greets: bool  # Those that greet are twins: they share their opening and its reply.
    stamp: str  # The newest user message ends in this clock line or block, if there is one.
    alike: bool  # The system prompt starts as others do, but for its facts and perhaps its limit.
    regroup: object  # This makes the history that is sent out of the true one.
    floating: object = None
    reminds: bool = True


class Search(NamedTuple):
    """A tool in whose description there are a date and a list."""

    day: int
    agents: tuple[str, ...]

    @property
    def schema(self):
        lines = ["Searches.", f"Today's date is 2026-04-{self.day:02}.", "Agents:"]
        text = "\n".join([*lines, *(f"- {agent}" for agent in self.agents)])
        return {"type": "object", "properties": {"query": {"description": text}}}


class Regrouper(Agent):
    regroup, floating = list, None

    def as_sent(self):
        sent = self.regroup([self.mangle(m) if m.role == "assistant" else m for m in self.history])
        return self.floating.put_into(sent) if self.floating else sent

    def request(self):
        return wire.request(self.dialect, self.model, self.as_sent(), self.tools, **self.extra)


class Client:
    def __init__(self, agent, context, oracle, style, busy):
        self.agent, self.context, self.oracle, self.busy = agent, context, oracle, busy
        self.name, self.mint = agent.name, context.mint
        self.habit, self.greets, self.stamp, _, agent.regroup, floating, reminds = style
        self.float(floating)
        self._turns, self._stamps = count(), count(11 * 60)
        self.reminders = list(REMINDERS) if reminds else []
        self.search = Search(1, ("plan", "build"))
        self.tools = {"todo_write": PATH, **agent.tools, "read": PATH}
        self.tools["search"] = self.search.schema
        self.withdrawn, self.late = [], []  # These are the names of tools.
        self.breaks_seen = 0  # All forks together had made this many at this one's last request.
        self.restarts = 0
        self.wants_summary = False  # The next request has no tools.
        self.dropped = set()  # These pieces have left the history unedited.
        self.schemas = set()  # These pieces have been in a tool's description, and are no keys.
        self.was_known = False  # The history before the present request was more than small talk.
        self.has_changed = False  # Anything at all has changed since the last request.
        self.may_break = False  # The tools or the history changed in a way that needn't be held.
        self.opening = self.ending = ""  # The person's next message will have these at its ends.
        self.new_turn = self.is_keeping = self.has_deleted_a_date = self.has_held_tools = False
        self._stamped = []  # This has the line of the newest message's clock.

    @property
    def greeted(self):
        return any(message.text == GREETING for message in self.agent.history)

    @property
    def is_known(self):
        """Whether the history is more than small talk, which any twin could have had too."""
        turns = [self.agent.history[at] for at in self.places("assistant")]
        return not self.greeted or len(turns) >= 3 or any(turn.calls for turn in turns)

    @property
    def has_the_tag(self):
        return any(FORGED_NOTE in message.text for message in self.agent.history)

    @property
    def may_break_by_itself(self):
        """Whether a request may be a break, though the client has made no change on purpose."""
        is_unheld = any(line.kind != Kind.MARKED for line in self._stamped)
        return is_unheld or self.has_the_tag or bool(self.agent.floating)

    def lines(self):
        return self.context.lines() + self._stamped

    def float(self, floating):
        """From now on, a new text floats in this way."""
        text = f"[Answer as {self.mint.word('style')} would.]"
        self.agent.floating = floating and floating._replace(text=text)
        self.floated = []  # This has its place in each request of a run that deepwarm saw whole.

    def fork(self):
        other = copy.copy(self)
        owned = {k: v for k, v in vars(self).items() if isinstance(v, list | dict | set)}
        vars(other).update(copy.deepcopy(owned))
        other.agent, other.oracle = self.agent.fork(), self.oracle.fork()
        other.context = copy.deepcopy(self.context)
        return other

    def prepare(self, calls, thought):
        """Bring the history to its next request, and give the reply that the model will make."""
        history = self.agent.history
        self.new_turn = history[-1].role != "tool" and not history[-1].calls
        greeting = self.greets and len(history) == 1
        if history[-1].calls:
            history += [result(call, self._output(call)) for call in reversed(history[-1].calls)]
        elif self.new_turn:
            self._ask("hi" if greeting else self.mint.token("words"))
        self.agent.system, self.agent.mangle = self.context.text, self._habit()
        self.agent.tools = {} if self.wants_summary else dict(self.tools)
        reasoning = f"{self.mint.token('thought')}{' and so on' * thought}\n"
        # Reasoning that never comes back can bring a key upstream only if deepwarm restores it.
        if self.habit == LEAVES_REASONING_OUT:
            reasoning += f"I may need {self.context.secret} here.\n"
        if greeting:
            return Message("assistant", GREETING, reasoning=reasoning)
        made = () if self.wants_summary else self._calls(calls)
        return Message("assistant", self.mint.token("answer"), reasoning=reasoning, calls=made)

    def _ask(self, words):
        """The reminders and the clock move to the newest message."""
        history, label = self.agent.history, self.stamp.partition("{")[0]
        history[:] = [m.but(text=_bare(m.text)) for m in history]
        if self.stamp:
            history[:] = [m.but(text=m.text.partition(label)[0]) for m in history]
        # A question that is still there is asked again.
        text = (
            history.pop().text if history[-1].role == "user" else self.opening + words + self.ending
        )
        clock = "{:02}:{:02}".format(*divmod(next(self._stamps), 60))
        stamp = self.stamp.format(self.mint.word("recall") if self.stamp == RECALLED else clock)
        history.append(user(text + stamp))
        self.opening = self.ending = ""
        kinds = {UNKNOWN_STAMP: Kind.VALUE, RECALLED: self.context.kind_of_state}
        self._stamped = [Line(stamp, kinds[self.stamp], "stamp")] if self.stamp in kinds else []
        self.remind()

    def _calls(self, number):
        # Call ids repeat across conversations, as they do with some models.
        turn, names = f"call_{next(self._turns)}", ["read", *self.late[-1:], "read"][:number]
        made = [
            Call(f"{turn}_{n}", name, json.dumps({"path": self.mint.token("path"), "x": n}))
            for n, name in enumerate(names)
        ]
        # A completed todo item makes the opt-in compaction act, so not every turn has one.
        if self.busy and number == 2 and turn.endswith(("1", "4", "7")):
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
                LONG[:5000]
                if call.id.endswith("0")
                else f"{self.mint.token('result')}\n{LONG[:5000]}"
            )
        return f"{self.mint.token('result')} was found, and there is no more to say."


def _bare(text):
    return text.split("</system-reminder>\n")[-1]
