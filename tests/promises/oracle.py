"""What the model may still read, and which changes have to be held. It uses no code of deepwarm's.

The generator says what kind each line is. From that and the requests so far, these rules follow:

| The client withdraws | The model may still read it | It has to be held |
|---|---|---|
| A fact | always | always |
| A value | once it has changed twice in succession | from its third change in succession |
| A marked line | always | always |
| Any other line | only with eager holds | only with eager holds |
| A credential | never | never |

A line that gains words at its end is not withdrawn. Anything but a fact has to be held
only where a break would cost enough.
"""

from itertools import pairwise
from typing import NamedTuple

from tests.promises.context import PERSONA, Kind, Line
from tests.promises.pieces import pieces, tokens


class Visit(NamedTuple):
    """One request of a branch, as the generator made it."""

    lines: list[Line]
    opens_a_turn: bool  # The request ends in the person's words.
    reply: str
    prompt: str | None = None  # This went upstream. It is None once deepwarm may have lost it.
    is_deliberate: bool = False  # Its tools or its history changed in a way that needn't be held.
    was_a_break: bool = False
    is_a_fork: bool = False  # It takes a reply back, so it may be another person's.
    setup: object = None  # This is its model and its tools.

    @property
    def rules(self):
        return [line for line in self.lines if line.kind != Kind.FACT]


def _grown(line, lines):
    return next((now for now in lines if now.text.startswith(f"{line.text} and ")), line)


class Oracle:
    """Follows one branch of a conversation."""

    def __init__(self, eager, is_worth_holding):
        self.eager, self.is_worth_holding = eager, is_worth_holding
        self.visits = []
        self._readable = set()  # These pieces may still be read once they are withdrawn.
        self._rules = set()  # These whole lines may not.

    def fork(self):
        other = Oracle(self.eager, self.is_worth_holding)
        other.visits, other._readable, other._rules = (
            [*self.visits],
            {*self._readable},
            {*self._rules},
        )
        return other

    def go_back_to(self, history):
        """Forget the last requests, if the client has taken their replies back. Returns those."""
        replies, undone = {m.text for m in history if m.role == "assistant"}, []
        while self.visits and self.visits[-1].reply not in replies:
            undone.append(self.visits.pop())
        return undone

    def forget_the_prompts(self):
        self.visits = [visit._replace(prompt=None) for visit in self.visits]

    def record(self, visit):
        self.visits.append(visit)
        for line in visit.lines:
            if self._is_always_held(line) or (line.site and self._ticked(line.site)):
                self._readable |= pieces(line.text)
            elif line.kind == Kind.RULE:
                self._rules.add(line.text)

    @property
    def has_seen_the_last_request(self):
        return all(visit.prompt for visit in self.visits[-2:-1])

    def saw(self, prompt):
        """The latest request went upstream as this prompt, or as None if it proves nothing."""
        earlier = [visit.prompt for visit in self.visits[-2:-1]]
        extends = prompt and all(one and prompt.startswith(one) for one in earlier)
        self.visits[-1] = self.visits[-1]._replace(prompt=prompt, was_a_break=not extends)

    def withdrawn_text_in(self, sent, own, also_readable):
        """What an upstream body has, and neither the client's own request nor a rule accounts for.

        Reasoning that the client has left out is not withdrawn, and has a check of its own.
        """
        extra = pieces(sent) - pieces(own) - self._readable - also_readable
        return extra.difference(tokens(" ".join(extra), "thought"))

    def withdrawn_lines_in(self, prompt, own):
        """A line can be turned round by one more word, and then has lost no piece."""
        return {line for line in self._rules if line not in own and line in prompt}

    def has_to_be_held(self):
        """Whether each change to the lines, since the request before, is one that is held."""
        before, now = (visit.rules for visit in self.visits[-2:])
        if before == now:
            return True
        before = [_grown(line, now) for line in before]
        staying = [line for line in before if line in now and line.kind != Kind.BULLET]
        has_moved = staying != [line for line in now if line in staying]
        gone = [line for line in before if line not in now and not self._is_always_held(line)]
        # Only the last turn stands behind a stamp, so a break there is always cheap.
        only_ticks = all(line.site not in ("", "stamp") and self._ticks(line.site) for line in gone)
        return self.is_worth_holding and only_ticks and (self.eager or not has_moved)

    def returns(self, prompt):
        """Whether a prompt goes on from one that had the same model, tools and system prompt."""

        def setup(visit):
            return visit.setup, [line for line in visit.rules if line.site != "stamp"]

        *earlier, left, now = self.visits
        same = (visit.prompt for visit in earlier if setup(visit) == setup(now) != setup(left))
        return any(one and prompt.startswith(one) for one in same)

    def _is_always_held(self, line):
        """Eager holds are for context. An unknown stamp may be the person's own words."""
        is_context = line.kind != Kind.CREDENTIAL and line.site != "stamp"
        return line.kind in (Kind.FACT, Kind.MARKED) or (self.eager and is_context)

    def _changes(self, site):
        """For each change of a value, the number of its request and that of its user turn."""
        turn, changes = 0, []
        values = ([line for line in visit.lines if line.site == site] for visit in self.visits)
        for number, (was, now) in enumerate(pairwise(values), 1):
            turn += self.visits[number].opens_a_turn
            changes += [(number, turn)] if was and now and was != now else []
        return changes

    def _ticked(self, site):
        """Whether a value has ever changed twice, in successive requests or user turns."""
        pairs = pairwise(self._changes(site))
        return any(1 in (later[0] - first[0], later[1] - first[1]) for first, later in pairs)

    def _ticks(self, site):
        """Whether this request has a value's third change in a run that deepwarm saw whole."""
        changes = self._changes(site)[-3:]
        if len(changes) < 3 or changes[-1][0] != len(self.visits) - 1:
            return False
        requests, turns = zip(*changes, strict=True)
        at_turns = all(self.visits[number].opens_a_turn for number in requests)
        in_a_row = requests[2] - requests[0] == 2 or (at_turns and turns[2] - turns[0] == 2)
        run = self.visits[requests[0] - 1 :]
        is_seen = all(visit.prompt and PERSONA not in visit.prompt for visit in run[:-1])
        is_straight = not any(visit.is_deliberate or visit.is_a_fork for visit in run[1:])
        values = [[line for line in visit.lines if line.site == site] for visit in run]
        goes_back = len({*map(tuple, values)}) < 4
        return in_a_row and is_seen and is_straight and not goes_back
