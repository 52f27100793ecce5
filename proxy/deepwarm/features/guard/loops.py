"""Decide whether a history's latest steps form a loop: by their failures, or by being stale."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from deepwarm.features.guard.marks import Mark
from deepwarm.features.guard.stale import ON_PURPOSE, Loop, stale_loop
from deepwarm.features.guard.steps import Step
from deepwarm.settings import Guard

_WINDOW = 256
_CACHED_VERDICTS = 8192
_STOPS_CHECKED = 4  # A stop is looked for at this many of the latest user messages.


def look_back(settings: Guard) -> int:
    """Return how many of the latest steps a verdict can depend on."""
    failures = max(settings.warn_after, settings.stop_after, settings.stop_after_varied)
    return max(_WINDOW, failures, 4 * max(settings.repeat_warn_after, settings.repeat_stop_after))


def shortest_loop(settings: Guard) -> int:
    """Return the fewest steps that can be warned of or stopped."""
    failures = settings.warn_after, settings.stop_after, settings.stop_after_varied
    return min(*failures, settings.repeat_warn_after, settings.repeat_stop_after)


def judge(steps: Sequence[Step], settings: Guard) -> Loop | None:
    """Return the loop that the last of these steps is part of."""
    if not steps:
        return None
    newest = steps[-1].mark
    in_doubt = newest.bad_news or newest.found
    if not in_doubt and not any(step.mark.key == newest.key for step in steps[-2::-1]):
        return None
    if steps[-1].after_stop is not None and newest.words:
        return _prompted_again(steps, settings)
    loop = _loop(steps, settings)
    if settings.mode == "warn":
        return loop
    return _resumed(steps, loop, settings) or loop


class EarlierLoops:
    """This caches verdicts, because some clients' whole history is rewritten in every request."""

    def __init__(self, settings: Guard) -> None:
        self._settings = settings
        self._verdicts: dict[int, Loop | None] = {}

    def since(self, start: int, steps: Sequence[Step]) -> Iterator[tuple[Step, Loop]]:
        """Yield the loops that the steps before the last one were in, from message `start` on."""
        if len(self._verdicts) > _CACHED_VERDICTS:
            self._verdicts = {}
        verdicts, reach, seen = self._verdicts, look_back(self._settings), set()
        hashes = tuple(hash((step.mark, step.after_stop is None)) for step in steps)
        for end, step in enumerate(steps[:-1], 1):
            in_doubt = step.mark.bad_news or step.mark.found or step.mark.key in seen
            seen.add(step.mark.key)
            if in_doubt and step.index + len(step.feedback) >= start:
                window = slice(max(end - reach, 0), end)
                if (key := hash(hashes[window])) not in verdicts:
                    verdicts[key] = judge(steps[window], self._settings)
                if loop := verdicts[key]:
                    yield step, loop


def _loop(steps: Sequence[Step], settings: Guard) -> Loop | None:
    marks = _since_a_person([step.mark for step in steps])
    failing = None if marks[-1].words else _failing(steps[-len(marks) :], settings)
    if failing and failing.stop:
        return failing
    stale = stale_loop(marks, settings)
    if stale and stale.stop:
        return stale
    return failing or stale or _searching_in_vain(steps[-len(marks) :], settings)


def _since_a_person(marks: Sequence[Mark]) -> Sequence[Mark]:
    """Return the marks since a person last said something new.

    Words that were said before may be automatic or a person's. So a loop that has such words in it
    is judged only when they come again, and the work that they start is judged on its own.
    """
    if not marks[-1].words:
        return list(takewhile(lambda mark: not mark.words, reversed(marks)))[::-1]
    first_said = {mark.words: at for at, mark in reversed(list(enumerate(marks))) if mark.words}
    return marks[max(first_said.values()) :]


def _failing(steps: Sequence[Step], settings: Guard) -> Loop | None:
    failed = list(takewhile(lambda step: step.mark.failed, reversed(steps)))
    if len(failed) < min(settings.warn_after, settings.stop_after, settings.stop_after_varied):
        return None
    failed = failed[: max(settings.warn_after, settings.stop_after, settings.stop_after_varied)]
    alike = 1 + sum(takewhile(bool, (_fails_alike(*pair) for pair in pairwise(failed))))
    # Different errors after blocks of code may come from a person who tries each block by hand.
    in_vain = takewhile(lambda pair: not _may_be_progress(*pair), pairwise(failed[alike - 1 :]))
    count = alike + len(list(in_vain))
    stop = alike >= settings.stop_after or _hit_one_wall(failed[:count], settings)
    if not stop and count < settings.warn_after:
        return None
    if alike >= min(count, settings.stop_after):
        what = f"The same tool call failed {alike} times in a row, with the same error."
        return Loop(count, what, stop)
    what = f"The last {count} rounds of tool calls all failed"
    if stop:
        return Loop(count, f"{what}, with the same error.", stop)
    return Loop(count, f"{what}.", stop, advice=ON_PURPOSE)


def _may_be_progress(new: Step, old: Step) -> bool:
    if not (new.batch and old.batch) or new.batch.in_text or old.batch.in_text or old.batch.edits:
        return True
    return new.mark.calls == old.mark.calls and new.batch.moves_on_from(old.batch)


def _hit_one_wall(failed: Sequence[Step], settings: Guard) -> bool:
    """Tell whether enough calls in a row were refused in the very same words."""
    if len(failed) < settings.stop_after_varied:
        return False
    errors = {s.batch and s.batch.stated_errors for s in failed[: settings.stop_after_varied]}
    return len(errors) == 1 and None not in errors


def _searching_in_vain(steps: Sequence[Step], settings: Guard) -> Loop | None:
    """Reworded searches are new calls, so they are never stopped, whatever they find."""
    newest = steps[-1]
    if not newest.mark.found or newest.mark.words:
        return None
    seen = Counter(step.mark.key for step in steps)
    run = [
        *takewhile(lambda s: s.mark.found == newest.mark.found or seen[s.mark.key] > 1, steps[::-1])
    ]
    searches = len({step.mark.calls for step in run if step.mark.found == newest.mark.found})
    if searches < 3 * settings.repeat_warn_after:
        return None
    what = f"The last {searches} searches all gave the same result."
    return Loop(len(run), what, stop=False, advice=ON_PURPOSE)


def _fails_alike(new: Step, old: Step) -> bool:
    if new.mark.calls != old.mark.calls or not (new.batch and old.batch):
        return False
    return new.mark.key == old.mark.key or new.batch.has_the_errors_of(old.batch)


def _prompted_again(steps: Sequence[Step], settings: Guard) -> Loop | None:
    """Words after a stop go through, unless they are the very prompt that drove the loop."""
    loop = _loop(steps, settings)
    return loop._replace(resumed=True) if loop and loop.stop else None


def _resumed(steps: Sequence[Step], loop: Loop | None, settings: Guard) -> Loop | None:
    """Hold an earlier stop, if the model went back to the same steps after the words since."""
    newest = steps[-1].mark
    if newest.waits or (newest.words and all(s.mark.words != newest.words for s in steps[:-1])):
        return None
    spoken = [at for at, step in enumerate(steps[:-1]) if step.mark.words][-_STOPS_CHECKED:]
    for at in reversed(spoken):
        if not (keys := _stopped_keys(steps[: at + 1], settings)):
            continue
        last = steps[spoken[-1]]
        said_before = any(step.mark.words == last.mark.words for step in steps[: spoken[-1]])
        automatic = said_before or last.sounds_automatic
        if loop and loop.stop:
            return loop._replace(resumed=automatic or newest.key in keys)
        since = [step.mark.key for step in steps[at + 1 :]]
        if keys.issuperset(since) and (not newest.words or steps[-1].sounds_automatic):
            # The words may be a person's, so the model may try again, half as often as at first.
            limit = settings.stop_after if newest.failed else settings.repeat_stop_after
            if automatic or since.count(newest.key) >= max(limit // 2, 2):
                return Loop(len(since), "The loop that was stopped has resumed.", True, True)
    return None


def _stopped_keys(steps: Sequence[Step], settings: Guard) -> set[int]:
    """Return the keys of the loop that was stopped before the words after the last step.

    The stop itself may be missing, because it was an error or because the agent dropped it.
    """
    last = steps[-1]
    if last.after_stop is None and not last.mark.calls:
        return set()
    if last.mark.calls:
        steps = [*steps[:-1], replace(last, mark=last.mark._replace(words=0))]
    if (loop := _loop(steps, settings)) and loop.stop:
        return {step.mark.key for step in steps[-loop.length :]}
    return set() if last.after_stop is None else {last.mark.key}
