"""The general rule: a run of steps that have all been seen before is a loop."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeVar

from deepwarm.features.guard.gists import Gist
from deepwarm.settings import Guard

_T = TypeVar("_T", bound=Hashable)
_SHORT_CYCLE = 4  # A longer cycle gets about as many steps as this one, and so fewer rounds.
# However long a cycle is, its second round may be a check of the first.
FEWEST_ROUNDS_TO_WARN, FEWEST_ROUNDS_TO_STOP = 3, 4


_WHY = "out why, then take another approach or tell the user what blocks you."
# Work such as a check for flaky tests repeats on purpose, and a warning must not talk it down.
ON_PURPOSE = f"If the task calls for that, carry on. If not, work {_WHY}"


class Loop(NamedTuple):
    length: int  # It is made of this many of the latest steps.
    what: str
    stop: bool
    resumed: bool = False  # It was stopped before.
    advice: str = f"Doing it again will not help. Work {_WHY}"


def stale_loop(gists: Sequence[Gist], settings: Guard) -> Loop | None:
    """Judge the gists since a person last said something new. The oldest comes first."""
    active = list(takewhile(lambda gist: not gist.waits, reversed(gists)))[::-1]
    loop = _repeating(active, settings)
    return loop or (_waiting_in_vain(gists, settings) if len(active) < len(gists) else None)


def stale_run(items: Sequence[_T]) -> Sequence[_T]:
    """Return the latest items that each have an equal one somewhere before them."""
    earlier, start = Counter(items), len(items)
    while start and earlier[items[start - 1]] > 1:
        start -= 1
        earlier[items[start]] -= 1
    return items[start:]


def tries_to_warn(settings: Guard, in_one_call: bool) -> int:
    """To sleep and try in one call is the usual way to wait for a server, so that gets longer."""
    return 2 * settings.repeat_warn_after + (settings.warn_after if in_one_call else 0)


def _repeating(gists: Sequence[Gist], settings: Guard) -> Loop | None:
    if not (run := stale_run(gists)):
        return None
    newest, size, rounds = run[-1], len(set(run)), _rounds(gists, set(run))
    # A person who asks again after each answer gets the longer limits, even for a failure.
    failures = run.count(newest) if newest.failed and all(gist.calls for gist in run) else 0

    def reaches(limit: int, fewest_rounds: int) -> bool:
        steps = max(_SHORT_CYCLE * (limit - 1), size * (fewest_rounds - 1))
        return rounds >= limit or (size > _SHORT_CYCLE and len(run) >= steps)

    stop = failures >= settings.stop_after
    stop = stop or reaches(settings.repeat_stop_after, FEWEST_ROUNDS_TO_STOP)
    if failures >= min(settings.warn_after, settings.stop_after):
        what = f"The same tool call failed {failures + 1} times, with nothing new in between."
    elif not (stop or reaches(settings.repeat_warn_after, FEWEST_ROUNDS_TO_WARN)):
        return None
    elif rounds < min(settings.repeat_warn_after, settings.repeat_stop_after):
        what = f"The last {len(run)} steps only repeated earlier ones, with the same results."
    elif any(gist.calls for gist in run):
        what = f"The same tool calls gave the same results {rounds} times in a row."
    else:
        what = f"The same message got the same reply {rounds} times in a row."
    loop = Loop(min(len(run) + size, len(gists)), what, stop)
    return loop if newest.failed else loop._replace(advice=ON_PURPOSE)


def _waiting_in_vain(gists: Sequence[Gist], settings: Guard) -> Loop | None:
    """Each try may start a task with another id, or sleep for longer, so outlines are compared."""
    if not gists[-1].bad_news:
        return None
    outlines = [gist.outline for gist in gists]
    run = stale_run(outlines)
    tries = run.count(outlines[-1]) + 1
    limit = tries_to_warn(settings, in_one_call=len(set(run)) == 1)
    if tries < limit or not any(gist.waits for gist in gists[-len(run) :]):
        return None
    what = f"What you are waiting for has failed in the same way {tries} times."
    return Loop(len(run), what, stop=False, advice=f"More waiting may not help. Work {_WHY}")


def _rounds(gists: Sequence[Gist], cycle: set[Gist]) -> int:
    """Return the largest n for which some ending of the gists has each of its gists n times."""
    counts: Counter[Gist] = Counter()
    rounds = 0
    for gist in takewhile(cycle.__contains__, reversed(gists)):
        counts[gist] += 1
        if counts[gist] > rounds:
            rounds = max(rounds, min(counts.values()))
    return rounds
