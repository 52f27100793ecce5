"""Read the end of a history as moves, and reduce each move to a gist that is cheap to compare."""

import json
import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress, count, islice, repeat
from operator import attrgetter, not_
from typing import Any, NamedTuple
from zlib import crc32

from cachetools import FIFOCache

from deepwarm.context.wrappers import split
from deepwarm.features.guard import noise, speakers, waits
from deepwarm.features.guard.text_calls import may_be_a_verdict, without_thinking, written_call
from deepwarm.prompt import Call, Message, Prompt
from deepwarm.settings import Guard
from deepwarm.tools.calls import pair_calls, parse_arguments
from deepwarm.tools.failures import (
    command_of,
    failed,
    failed_in_text,
    is_a_search,
    is_pending,
    reports_an_end,
)

STOP_OPENING = "[loop guard] deepwarm stopped"
_STOP_REACH = 200  # An agent may put this many characters of its own before a stop.
_CACHED = 16_384
# These arguments only explain a shell command to the user.
_EXPLANATIONS = ("explanation", "description", "justification", "reason", "summary", "thought")
_EDIT_COMMAND = re.compile(r"\b(?:sed -i|perl -\w*i|cat ?>|tee |git apply|patch )")


class Gist(NamedTuple):
    """Hashes and flags of a move. Two moves are the same if their gists are equal."""

    key: int  # The hash of what the model said or called, and of what came back.
    words: int = 0  # The hash of what a person may have said afterwards, or 0 if nobody spoke.
    calls: int = 0  # The hash of the calls alone, or 0 for a plain reply.
    skeleton: int = 0  # The hash of the calls and any bad news, without anything like an id.
    failed: bool = False  # The batch failed, and was no wait.
    waits: bool = False
    erred: bool = False  # The batch failed, even if its calls say that they wait.
    bad_news: bool = False  # The batch failed, or a result reports that a job did.
    found: int = 0  # The hash of what searches gave, without their queries.

    @property
    def is_suspect(self) -> bool:
        """Tell whether the move can be part of a loop without being stale."""
        return self.bad_news or bool(self.found)


@dataclass
class Batch:
    pairs: list[tuple[Call, Message]]  # A call that was written as text has no name.
    last: int  # The last result comes this many messages after the turn.
    settings: Guard
    may_be_typed: bool = False  # The result is a user message that a person may have typed.

    @property
    def in_text(self) -> bool:
        return not self.pairs[0][0].name

    @property
    def is_unseen(self) -> bool:
        """Tell whether the client stored an empty turn in place of the call."""
        return self.in_text and not self.pairs[0][0].arguments

    def has_failed(self, pair: tuple[Call, Message]) -> bool:
        return (failed_in_text if self.in_text else failed)(*pair, self.settings)

    @cached_property
    def failed(self) -> bool:
        polls = ((self.in_text or command_of(c)) and is_pending(r.text) for c, r in self.pairs)
        return all(map(self.has_failed, self.pairs)) and not any(polls)

    @property
    def bad_news(self) -> bool:
        return self.failed or any(reports_an_end(result.text) for _, result in self.pairs)

    @property
    def searches(self) -> bool:
        return all(is_a_search(call) for call, _ in self.pairs)

    @cached_property
    def edits(self) -> bool:
        """Tell whether a command changes a file and then runs something, such as a test."""
        commands = (command_of(call) for call, _ in self.pairs)
        edits = filter(None, map(_EDIT_COMMAND.search, commands))
        return any(
            sign in edit.string[edit.end() :] for edit in edits for sign in ("&&", ";", "\n")
        )

    @cached_property
    def errors(self) -> str:
        """Return the results without their ids, times and line numbers."""
        return "\n".join(noise.steady_error(split(result).words) for _, result in self.pairs)


@dataclass
class Move:
    index: int  # This is where the model's turn is in the history.
    turn: Message
    feedback: tuple[Message, ...]
    gist: Gist
    settings: Guard
    # If the guard's own stop follows this move, these are the messages after the stop.
    after_stop: tuple[Message, ...] | None = None

    @cached_property
    def batch(self) -> Batch | None:
        return _read_batch(self.turn, self.feedback, self.settings) if self.gist.calls else None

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
        return bool(self.batch and self.batch.may_be_typed and may_be_a_verdict(self.turn.text))

    def as_a_wait(self) -> "Move":
        return replace(self, gist=self.gist._replace(waits=True, failed=False, erred=False))

    @property
    def sounds_automatic(self) -> bool:
        """Tell whether the last words after this move read like a program's."""
        spoken = [m for m in self.after_stop or self.feedback if m.role == "user"]
        return bool(spoken) and speakers.sounds_automatic(spoken[-1])


class MoveReader:
    """The caches' keys are hashes, so no text is kept. A FIFO is quicker to read than an LRU."""

    def __init__(self, settings: Guard) -> None:
        self._settings = settings
        self._gists: FIFOCache[int, Gist | None] = FIFOCache(_CACHED)
        self._calls: dict[int, int] = {}

    def are_news(self, prompt: Prompt, since: int, reach: int, on_the_trail: Set[int]) -> bool:
        """Tell whether each move from message `since` on makes new native calls that succeed.

        Such a move is in no loop, unless it is a search. Most moves are like that, and this check
        runs before each request goes upstream, so it masks no result.
        """
        messages, end = prompt.messages, len(prompt.messages)
        calls = filter(None, map(attrgetter("calls"), reversed(messages)))
        made = self._checksums(list(islice(calls, reach)))
        for at, index in enumerate(islice(prompt.latest_turns(), reach)):
            if not messages[index].calls or made.count(made[at]) > 1 or made[at] in on_the_trail:
                return False
            batch = _read_batch(messages[index], messages[index + 1 : end], self._settings)
            if batch is None or batch.searches or batch.bad_news:
                return False
            if (end := index) <= since:
                break
        return True

    def _checksums(self, turns: list[tuple[Call, ...]]) -> list[int]:
        """Nearly all are known from the last request, and those are looked up in C."""
        found = list(map(self._calls.get, map(hash, turns), repeat(0)))
        if len(self._calls) > _CACHED:
            self._calls = {}
        for at in compress(count(), map(not_, found)):
            found[at] = checksum(map(_spelled, _counted(turns[at], self._settings)))
            self._calls[hash(turns[at])] = found[at]
        return found

    def latest(self, prompt: Prompt, turns: int) -> list[Move]:
        """Return the moves among the latest `turns`. The oldest comes first."""
        messages, moves = prompt.messages, []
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
                if after_stop and (words := _words_in(after_stop, self._settings)):
                    gist = gist._replace(words=words)
                moves.append(Move(index, turn, feedback, gist, self._settings, after_stop))
                after_stop = None
        return moves[::-1]

    def _gist(self, turn: Message, feedback: tuple[Message, ...]) -> Gist | None:
        parts = [
            (m.role, m.text, m.call_id, m.flagged, m.media and _hashable(m.media)) for m in feedback
        ]
        key = hash((turn.text, turn.calls, *parts))
        try:
            return self._gists[key]
        except KeyError:
            self._gists[key] = gist = gist_of(turn, feedback, self._settings)
            return gist


@lru_cache(maxsize=1)
def reader_for(settings: Guard) -> MoveReader:
    """Let the guard's two features share one cache of gists."""
    return MoveReader(settings)


def checksum(texts: Iterable[str]) -> int:
    """Return a hash that is never 0, and is the same in every process."""
    value = 0
    for text in texts:
        value = crc32(text.encode(errors="replace") + b"\0", value)
    return value or 1


def gist_of(turn: Message, feedback: Sequence[Message], settings: Guard) -> Gist | None:
    """Return None for a move that the guard doesn't count."""
    batch = _read_batch(turn, feedback, settings)
    if batch and not _is_exempt(batch, settings):
        after_the_results = feedback[batch.last :] if batch.in_text else feedback
        return _batch_gist(batch, _words_in(after_the_results, settings))
    words = _words_in(feedback, settings)
    if batch or turn.calls:
        # The calls are exempt or unanswered. The move is kept only to show that a person spoke.
        key = checksum([repr(turn.calls), turn.text, *(message.text for message in feedback)])
        return Gist(key, words, skeleton=key) if words else None
    # If only wrappers and reminders follow a plain reply, any news must be in those.
    prompts = [] if words else [split(m).words or m.text for m in feedback]
    key = checksum([without_thinking(turn.text), str(words), *map(noise.steady_prompt, prompts)])
    return Gist(key, words, skeleton=key)


def _batch_gist(batch: Batch, words: int) -> Gist:
    calls = [call for call, _ in batch.pairs]
    spelled, bad_news = list(map(_spelled, calls)), batch.bad_news
    results = [noise.steady_outcome(*pair, batch.may_be_typed) for pair in batch.pairs]
    is_a_wait = any(waits.says_it_waits(c, result.text, batch.failed) for c, result in batch.pairs)
    errors = results if bad_news else [""] * len(calls)
    return Gist(
        key=checksum(spelled + results),
        words=words,
        calls=checksum(spelled),
        skeleton=checksum(map(noise.skeleton, calls, spelled, errors)),
        failed=batch.failed and not is_a_wait,
        waits=is_a_wait,
        erred=batch.failed,
        bad_news=bad_news,
        found=checksum(map(noise.without_the_query, calls, results)) if batch.searches else 0,
    )


def _words_in(messages: Iterable[Message], settings: Guard) -> int:
    spoken = [m for m in messages if m.role == "user" and speakers.may_be_a_person(m, settings)]
    texts = (noise.steady_prompt(split(m).words.strip()) + noise.pictures(m) for m in spoken)
    return checksum(dict.fromkeys(texts)) if spoken else 0


def _read_batch(turn: Message, feedback: Sequence[Message], settings: Guard) -> Batch | None:
    """Return None if the turn made no call that counts, or if a result is missing."""
    if not turn.calls:
        if (written := written_call(turn, feedback)) is None:
            return None
        batch = Batch([written.pair], written.last, settings, written.may_be_typed)
        # After an empty turn, only an error shows that there was a call.
        return None if written.is_empty and not batch.failed else batch
    pairs = pair_calls([turn, *feedback])
    results = {pair.call.id: pair.result for pair in pairs.values()}
    calls = _counted(turn.calls, settings)
    if not calls or any(call.id not in results for call in calls):
        return None
    return Batch([(call, results[call.id]) for call in calls], max(pairs), settings)


def _counted(calls: Iterable[Call], settings: Guard) -> list[Call]:
    """Return the calls that aren't exempt, sorted so that their order doesn't matter."""
    kept = (call for call in calls if call.name not in settings.exempt_tools)
    return sorted(kept, key=lambda call: (call.name, call.arguments))


def _spelled(call: Call) -> str:
    arguments = parse_arguments(call)
    if isinstance(arguments, dict) and len(arguments) > 1:
        ignored = _EXPLANATIONS if command_of(call) else ("explanation",)
        arguments = {name: value for name, value in arguments.items() if name not in ignored}
    return call.name + json.dumps(arguments, sort_keys=True)


def _is_exempt(batch: Batch, settings: Guard) -> bool:
    if not (batch.in_text and settings.exempt_tools):
        return False
    names = re.findall(r"[\w-]+", batch.pairs[0][0].arguments)
    return not set(names).isdisjoint(settings.exempt_tools)


def _hashable(value: Any) -> Any:
    """Turn pictures into tuples. That is quicker than `repr`, as Python caches a string's hash."""
    if isinstance(value, dict):
        return tuple(map(_hashable, value.values()))
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
