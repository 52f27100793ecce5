"""The guard's rules, as one table, and the judge that applies them to a request."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf as never
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from deepwarm.features.guard import repeats
from deepwarm.features.guard.moves import Gist, Move
from deepwarm.features.guard.repeats import Loop, Resumption, Runaways, Window
from deepwarm.features.guard.trail import Trail
from deepwarm.features.guard.waits import PAUSE_SECONDS, replied_at
from deepwarm.pipeline.feature import Request
from deepwarm.settings import Guard

_Evidence = TypeVar("_Evidence")
_LEAST_REACH = 256
_STOPS_CHECKED = 4  # An earlier stop is looked for at this many of the latest user messages.


class Rule(NamedTuple, Generic[_Evidence]):
    counts: Callable[[_Evidence], Loop | None]
    warn_at: float
    stop_at: float
    unless: Callable[[_Evidence], bool] | None = None


class Rules(NamedTuple):
    """In each part, the first rule that stops wins, or else the first rule that warns."""

    for_moves: list[Rule[Window]]
    after_a_stop: list[Rule[Resumption]]
    for_retries: list[Rule[Runaways]]


def rules(settings: Guard) -> Rules:
    warn, stop, stop_varied = settings.warn_after, settings.stop_after, settings.stop_after_varied
    warn_rounds, stop_rounds = settings.repeat_warn_after, settings.repeat_stop_after
    patience = 2 * warn_rounds  # A call that may be waiting for something gets this many tries.
    # A long cycle gets about as many moves as a short one, and so fewer rounds.
    warn_moves, stop_moves = (repeats.SHORT_CYCLE * (n - 1) for n in (warn_rounds, stop_rounds))
    stop_again, stop_rounds_again = (max(limit // 2, 2) for limit in (stop, stop_rounds))
    # Without a stream a runaway can't be ended, and is paid in full. So it gets one try less.
    stop_sooner = max(stop - 1, 1)
    # fmt: off
    return Rules([
        #    What repeats                            Warn at          Stop at          Defaults
        Rule(repeats.different_failures,             warn,            never),        # 3
        Rule(repeats.same_failure,                   warn,            stop),         # 3, 4
        Rule(repeats.same_failure_but_for_ids,       never,           stop_varied),  # 8
        Rule(repeats.compactions_among_stale_moves,  2,               3),
        Rule(repeats.failure_among_stale_moves,      warn,            stop),         # 3, 4
        Rule(repeats.rounds_of_stale_moves,          warn_rounds,     stop_rounds),  # 5, 30
        Rule(partial(repeats.long_cycle, rounds=3),  warn_moves,      never),        # 16
        Rule(partial(repeats.long_cycle, rounds=4),  never,           stop_moves),   # 116
        Rule(partial(repeats.vain_wait, alone=False), patience,       never),        # 10
        Rule(partial(repeats.vain_wait, alone=True), patience + warn, never),        # 13
        Rule(repeats.one_call_with_any_errors,       patience + warn, patience + stop_rounds,
             unless=repeats.tries_show_progress),                                    # 13, 40
        Rule(repeats.searches_with_one_result,       3 * warn_rounds, never),        # 15
    ], after_a_stop=[
        Rule(repeats.resumed_for_a_program,          never,           1),
        Rule(repeats.resumed_failure,                never,           stop_again),   # 2
        Rule(repeats.resumed_success,                never,           stop_rounds_again),  # 15
    ], for_retries=[
        Rule(repeats.runaways,                       never,           stop),         # 4
        Rule(repeats.runaways_without_a_stream,      never,           stop_sooner),  # 3
    ])
    # fmt: on


def _apply(table: list[Rule[_Evidence]], evidence: _Evidence) -> Loop | None:
    loops = [
        loop._replace(stop=loop.times >= rule.stop_at)
        for rule in table
        if (loop := rule.counts(evidence)) and loop.times >= min(rule.warn_at, rule.stop_at)
        if not (rule.unless and rule.unless(evidence))
    ]
    winner = max(loops, key=lambda loop: loop.stop, default=None)
    if winner and winner.stale:
        # The rules for stale moves all count one run, and the first describes that run best.
        return next(loop for loop in loops if loop.stale)._replace(stop=winner.stop)
    return winner


class Judge:
    def __init__(self, settings: Guard) -> None:
        self._settings, self._rules = settings, rules(settings)
        failures = settings.warn_after, settings.stop_after, settings.stop_after_varied
        rounds = settings.repeat_warn_after, settings.repeat_stop_after
        self._most_failures = max(failures)
        self.shortest_loop = min(*failures, *rounds)
        # A verdict can depend on this many of the latest moves.
        self.reach = max(_LEAST_REACH, *failures, repeats.SHORT_CYCLE * max(rounds))
        # Some clients' whole history is rewritten in every request, with all its old warnings.
        self._verdicts: LRUCache[int, Loop | None] = LRUCache(8192)

    def current(
        self, request: Request, moves: Sequence[Move], trail: Trail, stopped_at: float = 0
    ) -> Loop | None:
        """Return the loop that a request is in."""
        if not moves or _is_unhurried(request, moves[-1], stopped_at):
            return None
        loops = self._in_the_history(moves), self._on_the_trail(moves, trail)
        return max(filter(None, loops), key=lambda loop: loop.stop, default=None)

    def earlier(self, moves: Sequence[Move], start: int) -> Iterator[tuple[Move, Loop]]:
        """Yield the loops that the moves before the newest were in, from message `start` on."""
        hashes, seen = tuple(hash((move.gist, move.after_stop is None)) for move in moves), set()
        for end, move in enumerate(moves[:-1], 1):
            in_doubt = move.gist.is_suspect or move.gist.key in seen
            seen.add(move.gist.key)
            if in_doubt and move.index + len(move.feedback) >= start:
                span = slice(max(end - self.reach, 0), end)
                if (key := hash(hashes[span])) not in self._verdicts:
                    self._verdicts[key] = self._in_the_history(moves[span])
                # A history has no times, so any old message may have been a monitor's.
                if (loop := self._verdicts[key]) and not move.ends_in_a_message:
                    yield move, loop

    def among_retries(self, runaways: Runaways) -> Loop | None:
        return _apply(self._rules.for_retries, runaways)

    def _since_a_person(self, moves: Sequence[Move]) -> Loop | None:
        """Apply the rules to the moves since a person last said something new.

        A repeated prompt such as "Go on" may be a program's or a person's. So the work between two
        prompts is judged by itself, and a loop across prompts only when the next prompt comes.
        """
        spoken = [(move.gist.words, at) for at, move in enumerate(moves) if move.gist.words]
        if moves[-1].gist.words:
            first_said = dict(reversed(spoken))
            moves = moves[max(first_said.values()) :]
        elif spoken:
            moves = moves[spoken[-1][1] + 1 :]
        window = Window([move.gist for move in moves], moves, self._most_failures)
        return _apply(self._rules.for_moves, window)

    def _in_the_history(self, moves: Sequence[Move]) -> Loop | None:
        newest = moves[-1].gist
        if not newest.is_suspect and all(move.gist.key != newest.key for move in moves[-2::-1]):
            return None
        loop = self._since_a_person(moves)
        if moves[-1].after_stop is not None and newest.words:
            # Words after a stop reach the model, unless they are the prompt that drove the loop.
            return loop._replace(resumed=True) if loop and loop.stop else None
        return loop if self._settings.mode == "warn" else self._resumed(moves, loop) or loop

    def _on_the_trail(self, moves: Sequence[Move], trail: Trail) -> Loop | None:
        """Return a loop that reaches back past a compaction."""
        prints, newest = trail.footprints, moves[-1].gist
        is_longer = len(prints) > len(moves) and prints[-1].key == newest.key
        if newest.words or trail.compacted or not is_longer:
            return None
        gists = [Gist(p.key, calls=p.key, failed=p.failed, waits=p.waits) for p in prints]
        loop = _apply(self._rules.for_moves, Window(gists, compacted=[p.compacted for p in prints]))
        resumed = any(gist.key == trail.stopped for gist in repeats.stale_run(gists))
        return loop and loop._replace(resumed=resumed)

    def _resumed(self, moves: Sequence[Move], loop: Loop | None) -> Loop | None:
        """Stop sooner if a message followed a stop, and the model then went back to its loop.

        For example, `read a.py` fails four times and is stopped. After a program's "Validation
        failed", the next such failure is stopped. After a person's "Try again", the second one is.
        """
        newest = moves[-1].gist
        if newest.waits or (newest.words and all(m.gist.words != newest.words for m in moves[:-1])):
            return None
        spoken = [at for at, move in enumerate(moves[:-1]) if move.gist.words][-_STOPS_CHECKED:]
        for at in reversed(spoken):
            if not (keys := self._stopped_keys(moves[: at + 1])):
                continue
            last = moves[spoken[-1]]
            said_before = any(move.gist.words == last.gist.words for move in moves[: spoken[-1]])
            automatic = said_before or last.sounds_automatic
            if loop and loop.stop:
                return loop._replace(resumed=automatic or newest.key in keys)
            since = [move.gist.key for move in moves[at + 1 :]]
            if keys.issuperset(since) and (not newest.words or moves[-1].sounds_automatic):
                again = Resumption(since, newest.failed, automatic)
                if resumed := _apply(self._rules.after_a_stop, again):
                    return resumed
        return None

    def _stopped_keys(self, moves: Sequence[Move]) -> set[int]:
        """Return the keys of a loop that was stopped just before the newest move's user message.

        The moves are judged again, because a stop that was an error is not in the history.
        """
        last = moves[-1]
        if last.gist.calls:
            moves = [*moves[:-1], replace(last, gist=last.gist._replace(words=0))]
        elif last.after_stop is None:
            return set()
        if (loop := self._since_a_person(moves)) and loop.stop:
            return {move.gist.key for move in moves[-loop.length :]}
        return set() if last.after_stop is None else {last.gist.key}


def _is_unhurried(request: Request, newest: Move, stopped_at: float) -> bool:
    """A person or a monitor pauses before a message, but a looping program answers at once."""
    if not newest.ends_in_a_message:
        return False
    if (replied := replied_at(request)) is None:
        return newest.batch is None  # The pace is unknown, and the next request will show it.
    return request.incoming.at - max(replied, stopped_at) >= PAUSE_SECONDS
