"""Read the end of a history as steps. The work is bounded, and each step's text is read once."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, not_
from typing import Any

from deepwarm.features.guard.batches import STOP_OPENING, Batch, read_batch
from deepwarm.features.guard.gists import Gist, calls_digest, gist_of, has_bad_news, words_in
from deepwarm.features.guard.speakers import sounds_automatic
from deepwarm.prompt import Call, Message, Prompt
from deepwarm.settings import Guard

_CACHED_GISTS = 16_384
_CALLS = attrgetter("calls")
# A reply in JSON that names no tool, or in one tag, may be a verdict on a message and not a call.
_VERDICT = re.compile(r"\s*(?:\{(?!.*\"(?:tool|function|command))|<\w+>[^<]*</\w+>\s*\Z)", re.S)
_STOP_REACH = 200  # An agent may put this many characters of its own before a stop.


@dataclass
class Step:
    index: int  # This is where its turn is in the history.
    turn: Message
    feedback: tuple[Message, ...]
    gist: Gist
    settings: Guard
    # If the guard's own stop follows this step, these are the messages that came after that.
    after_stop: tuple[Message, ...] | None = None

    @cached_property
    def batch(self) -> Batch | None:
        return read_batch(self.turn, self.feedback, self.settings) if self.gist.calls else None

    @property
    def last(self) -> int:
        """Return the index of the message that takes a warning."""
        return self.index + (self.batch.last if self.batch else len(self.feedback))

    @property
    def ends_in_a_message(self) -> bool:
        """Tell whether what came last may be a message to the model, and not a call's result."""
        if self.gist.words or not self.batch:
            return True
        if self.batch.failed:
            return self.may_be_a_verdict
        return self.batch.may_be_typed or (self.batch.in_text and self.turn.text.startswith("{"))

    @property
    def may_be_a_verdict(self) -> bool:
        """Tell whether the turn may be a classifier's answer, and the result its next input."""
        return bool(self.batch and self.batch.may_be_typed and _VERDICT.match(self.turn.text))

    def as_a_wait(self) -> "Step":
        return replace(self, gist=self.gist._replace(waits=True, failed=False, erred=False))

    @property
    def sounds_automatic(self) -> bool:
        """Tell whether the last words after this step read like a program's."""
        spoken = [m for m in self.after_stop or self.feedback if m.role == "user"]
        return bool(spoken) and sounds_automatic(spoken[-1])


class StepReader:
    def __init__(self, settings: Guard) -> None:
        self._settings = settings
        self._gists: dict[int, Gist | None] = {}  # The key is a hash, so that no text is kept.
        self._calls: dict[int, int] = {}

    def are_news(self, prompt: Prompt, since: int, reach: int, earlier: Iterable[int]) -> bool:
        """Tell whether each step from a message on makes new native calls, and has no bad news.

        Such a step is in no loop, unless it is a search. Most steps are like that, and this masks
        no result to find out.
        """
        messages, end = prompt.messages, len(prompt.messages)
        made = self._calls_of(islice(filter(None, map(_CALLS, reversed(messages))), reach))
        seen, on_the_trail = Counter(made), set(earlier)
        for calls, index in zip(
            chain(made, repeat(0)), islice(prompt.latest_turns(), reach), strict=False
        ):
            if not messages[index].calls or seen[calls] > 1 or calls in on_the_trail:
                return False
            batch = read_batch(messages[index], messages[index + 1 : end], self._settings)
            if batch is None or batch.searches or has_bad_news(batch):
                return False
            if (end := index) <= since:
                break
        return True

    def _calls_of(self, turns: Iterable[tuple[Call, ...]]) -> list[int]:
        batches, known = list(turns), self._calls
        if len(known) >= _CACHED_GISTS:
            known = self._calls = {}
        found = list(map(known.get, map(hash, batches), repeat(0)))
        for at in compress(count(), map(not_, found)):
            found[at] = known[hash(batches[at])] = calls_digest(batches[at], self._settings)
        return found

    def latest(self, prompt: Prompt, turns: int) -> list[Step]:
        """Return the steps among the latest `turns`. The oldest comes first."""
        messages, steps = prompt.messages, []
        end = len(messages)
        after_stop: tuple[Message, ...] | None = None
        for index in islice(prompt.latest_turns(), turns):
            turn, feedback = messages[index], messages[index + 1 : end]
            # Some agents send the text and the calls of one turn as two messages.
            is_preamble = not feedback and end < len(messages) and bool(messages[end].calls)
            end = index
            if not turn.calls and turn.text.find(STOP_OPENING, 0, _STOP_REACH) >= 0:
                after_stop = feedback + (after_stop or ())
            elif not is_preamble and (gist := self._gist(turn, feedback)):
                if after_stop and (words := words_in(after_stop, self._settings)):
                    gist = gist._replace(words=words)
                steps.append(Step(index, turn, feedback, gist, self._settings, after_stop))
                after_stop = None
        return steps[::-1]

    def _gist(self, turn: Message, feedback: tuple[Message, ...]) -> Gist | None:
        parts = [
            (m.role, m.text, m.call_id, m.flagged, m.media and _hashable(m.media)) for m in feedback
        ]
        key = hash((turn.text, turn.calls, *parts))
        try:
            return self._gists[key]
        except KeyError:
            if len(self._gists) >= _CACHED_GISTS:
                self._gists = {}
            self._gists[key] = gist = gist_of(turn, feedback, self._settings)
            return gist


@lru_cache(maxsize=1)
def reader_for(settings: Guard) -> StepReader:
    """Let the guard's two features share one cache of gists."""
    return StepReader(settings)


def _hashable(value: Any) -> Any:
    """Keep the strings themselves, because Python remembers the hash of each."""
    if isinstance(value, dict):
        return tuple(map(_hashable, value.values()))
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
