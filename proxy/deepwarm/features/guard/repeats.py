"""Count what repeats at the end of a history. The table in `rules.py` sets each count's limits."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from deepwarm.features.guard.moves import Batch, Gist, Move
from deepwarm.features.guard.noise import (
    advances,
    amounts,
    same_error,
    without_likely_ids,
    without_numbers,
)

_T = TypeVar("_T", bound=Hashable)
SHORT_CYCLE = 4  # A cycle of more different moves than this is a long one.
_TREND = 8  # A number that has fallen over this many tries shows progress.

_WHY = "out why, then take another approach or tell the user what blocks you."
_GIVE_UP = f"Doing it again will not help. Work {_WHY}"
# A check for flaky tests repeats on purpose, and a warning must not talk the model out of it.
_ON_PURPOSE = f"If the task calls for that, carry on. If not, work {_WHY}"


class Loop(NamedTuple):
    times: int  # A rule compares this count with its limits.
    length: int  # The loop is made of this many of the latest moves.
    what: str
    advice: str = _GIVE_UP
    stale: bool = False  # It was found by counting stale moves.
    stop: bool = False
    resumed: bool = False  # It was stopped before.


@dataclass
class Window:
    """The moves that are judged, oldest first, and the runs that several rules look at."""

    gists: Sequence[Gist]
    moves: Sequence[Move] = ()  # The trail has only gists.
    most_failures: int = 0  # No rule needs more failures in a row, and errors are slow to compare.
    compacted: Sequence[bool] = ()  # On the trail, this tells which gists follow a compaction.

    @cached_property
    def failures(self) -> list[Move]:
        """Return the latest failed moves in a row, newest first."""
        latest = () if self.gists[-1].words else self.moves[::-1][: self.most_failures]
        return list(takewhile(lambda move: move.gist.failed, latest))

    @cached_property
    def alike(self) -> int:
        """Count the latest failures that have the same calls and errors."""
        return _in_a_row(self.failures, _fails_alike)

    @cached_property
    def fruitless(self) -> int:
        """Count those failures, and the ones before them that showed no progress."""
        before = self.failures[self.alike - 1 :]
        return self.alike and self.alike - 1 + _in_a_row(before, _shows_no_progress)

    @cached_property
    def active(self) -> list[Gist]:
        """Return the gists since the last wait, because a cycle with a wait in it is no loop."""
        return list(takewhile(lambda gist: not gist.waits, reversed(self.gists)))[::-1]

    @cached_property
    def stale(self) -> Sequence[Gist]:
        return stale_run(self.active)

    @cached_property
    def cycle(self) -> set[Gist]:
        return set(self.stale)

    @cached_property
    def tries(self) -> list[Move]:
        """Return the failed tries of the newest call, with only old news between, newest first."""
        return [move for move in self.old_news if move.gist.calls == self.gists[-1].calls]

    @cached_property
    def old_news(self) -> list[Move]:
        # An error may have noise that no mask knows, so a failure is known by its calls alone.
        seen = Counter(gist.calls if gist.erred else gist.key for gist in self.gists)

        def is_old_news(move: Move) -> bool:
            gist = move.gist
            if gist.calls == self.gists[-1].calls:
                return gist.erred
            return seen[gist.calls if gist.erred else gist.key] > 1

        return list(takewhile(is_old_news, reversed(self.moves)))

    def stale_loop(self, count: int, what: str) -> Loop:
        length = min(len(self.stale) + len(self.cycle), len(self.active))
        advice = _GIVE_UP if self.gists[-1].failed else _ON_PURPOSE
        return Loop(count, length, what, advice, stale=True)


class Resumption(NamedTuple):
    """The moves since a stop, which all belong to the loop that was stopped."""

    keys: list[int]
    has_failed: bool  # The newest move has failed.
    is_automatic: bool  # A program, and not a person, seems to have told the model to go on.

    @property
    def loop(self) -> Loop:
        what = "The loop that was stopped has resumed."
        return Loop(self.keys.count(self.keys[-1]), len(self.keys), what, resumed=True)


class Runaways(NamedTuple):
    """The replies to one request that have run away in a row."""

    times: int
    is_streamed: bool


def different_failures(window: Window) -> Loop | None:
    count = window.fruitless
    what = f"The last {count} rounds of tool calls all failed."
    return Loop(count, count, what, _ON_PURPOSE) if count > window.alike else None


def same_failure(window: Window) -> Loop:
    what = f"The same tool call failed {window.alike} times in a row, with the same error."
    return Loop(window.alike, window.fruitless, what)


def same_failure_but_for_ids(window: Window) -> Loop | None:
    count = _in_a_row(window.failures, _fails_alike_but_for_ids)
    what = f"The same tool call failed {count} times in a row, with only ids changing."
    return Loop(count, count, what) if count > window.alike else None


def compactions_among_stale_moves(window: Window) -> Loop | None:
    """Each round of such a loop fills the model's whole context, so its limits are low."""
    run = stale_run(window.gists) if window.compacted else ()
    if not run or any(gist.waits for gist in run):
        return None
    what = "After each summary of the history, only the same steps followed again."
    return Loop(sum(window.compacted[-len(run) :]), len(run), what, stale=True)


def failure_among_stale_moves(window: Window) -> Loop | None:
    # A plain reply in the run means that someone asked again, who gets the longer limits.
    if not window.gists[-1].failed or not all(gist.calls for gist in window.stale):
        return None
    count = window.stale.count(window.gists[-1])
    what = f"The same tool call failed {count + 1} times, with nothing new in between."
    return window.stale_loop(count, what)


def rounds_of_stale_moves(window: Window) -> Loop:
    """Find the largest n for which some ending of the moves has each of its gists n times.

    `A B A B A B` has 3 rounds. So has `A B A B B B`, since it ends in `B B B`.
    """
    counts: Counter[Gist] = Counter()
    rounds = 0
    for gist in takewhile(window.cycle.__contains__, reversed(window.active)):
        counts[gist] += 1
        if counts[gist] > rounds:
            rounds = max(rounds, min(counts.values()))
    has_calls = any(gist.calls for gist in window.stale)
    same = "tool calls gave the same results" if has_calls else "message got the same reply"
    return window.stale_loop(rounds, f"The same {same} {rounds} times in a row.")


def long_cycle(window: Window, rounds: int) -> Loop | None:
    """Count a long cycle's stale moves, after some rounds: a second round may check the first."""
    count, size = len(window.stale), len(window.cycle)
    what = f"The last {count} steps only repeated earlier ones, with the same results."
    is_long = size > SHORT_CYCLE and count >= size * (rounds - 1)
    return window.stale_loop(count, what) if is_long else None


def vain_wait(window: Window, alone: bool) -> Loop | None:
    """Count the tries of a wait that keeps getting bad news, in one call `alone` or in several.

    One call such as `sleep 5; curl localhost` is the usual way to wait for a server, so the table
    gives it longer. Skeletons are compared, because each try may start a task with another id.
    """
    if not window.gists[-1].bad_news:
        return None
    run = stale_run([gist.skeleton for gist in window.gists])
    has_a_wait = run and any(gist.waits for gist in window.gists[-len(run) :])
    if not has_a_wait or alone != (len(set(run)) == 1):
        return None
    tries = run.count(run[-1]) + 1
    what = f"What you are waiting for has failed in the same way {tries} times."
    return Loop(tries, len(run), what, f"More waiting may not help. Work {_WHY}")


def one_call_with_any_errors(window: Window) -> Loop | None:
    """No list of masks knows every kind of noise, so this count ignores what the errors say."""
    if not window.gists[-1].erred or window.moves[-1].may_be_a_verdict:
        return None
    count = len(window.tries)
    what = f"The same tool call failed {count} times, with no other new step in between."
    return Loop(count, len(window.old_news), what, _ON_PURPOSE)


def tries_show_progress(window: Window) -> bool:
    new, old, *_ = batches = [move.batch for move in window.tries[:_TREND] if move.batch]
    # A call that was stored as an empty turn may have been another call each time.
    if (_advances(new) or new.is_unseen) and _error_is_new(new, old):
        return True
    # A number that only falls must come to an end, unlike a process id or a time.
    numbers = zip(*(amounts(batch.errors) for batch in batches), strict=False)
    return any(row[0] < row[-1] and list(row) == sorted(row) for row in numbers)


def searches_with_one_result(window: Window) -> Loop | None:
    if not (found := window.gists[-1].found) or window.gists[-1].words:
        return None
    seen = Counter(gist.key for gist in window.gists)
    run = [*takewhile(lambda g: g.found == found or seen[g.key] > 1, reversed(window.gists))]
    count = len({gist.calls for gist in run if gist.found == found})
    what = f"The last {count} searches all gave the same result."
    return Loop(count, len(run), what, _ON_PURPOSE)


def resumed_for_a_program(again: Resumption) -> Loop | None:
    return again.loop if again.is_automatic else None


def resumed_failure(again: Resumption) -> Loop | None:
    return again.loop if again.has_failed else None


def resumed_success(again: Resumption) -> Loop | None:
    return None if again.has_failed else again.loop


def runaways(found: Runaways) -> Loop:
    what = f"The model's reasoning ran away {found.times} times in a row on this request."
    return Loop(found.times, 0, what)


def runaways_without_a_stream(found: Runaways) -> Loop | None:
    return None if found.is_streamed else runaways(found)


def stale_run(items: Sequence[_T]) -> Sequence[_T]:
    """Return the latest items that each repeat an earlier item: `B A` of `A B C B A`."""
    earlier, start = Counter(items), len(items)
    while start and earlier[items[start - 1]] > 1:
        start -= 1
        earlier[items[start]] -= 1
    return items[start:]


def _in_a_row(moves: Sequence[Move], are_linked: Callable[[Move, Move], bool]) -> int:
    return bool(moves) + sum(takewhile(bool, (are_linked(*pair) for pair in pairwise(moves))))


def _fails_alike(new: Move, old: Move) -> bool:
    if new.gist.calls != old.gist.calls or not (new.batch and old.batch):
        return False
    return new.gist.key == old.gist.key or _same_errors(new.batch, old.batch)


def _fails_alike_but_for_ids(new: Move, old: Move) -> bool:
    if new.gist.calls != old.gist.calls or not (new.batch and old.batch) or new.may_be_a_verdict:
        return False
    now, before = (
        (without_likely_ids(batch.errors), [result.media for _, result in batch.pairs])
        for batch in (new.batch, old.batch)
    )
    return now == before and not _advances(new.batch)


def _shows_no_progress(new: Move, old: Move) -> bool:
    # Different errors after blocks of code may come from a person who tries each block by hand.
    if not (new.batch and old.batch) or new.batch.in_text or old.batch.in_text or old.batch.edits:
        return False
    return new.gist.calls != old.gist.calls or not _error_is_new(new.batch, old.batch)


def _error_is_new(new: Batch, old: Batch) -> bool:
    """Tell whether the errors differ in more than their ids and numbers."""
    is_news = _advances(new) or without_numbers(new.errors) != without_numbers(old.errors)
    return is_news and not _same_errors(new, old)


def _same_errors(new: Batch, old: Batch) -> bool:
    return not new.may_be_typed and all(map(same_error, new.pairs, old.pairs))


def _advances(batch: Batch) -> bool:
    return any(advances(call) for call, _ in batch.pairs)
