"""Decide whether batches form a loop, and write the warning or the stop message."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from deepwarm.features.guard.batches import STOP_OPENING, Batch, is_stop, runs
from deepwarm.prompt import Prompt
from deepwarm.settings import Guard

_MAX_CYCLE = 4  # One round of a loop has at most this many batches.
_QUICK_CHECK = _MAX_CYCLE + 1
_REMEMBERED_STOPS = 4096

# Agents retry errors whose text sounds transient, so this one quotes nothing from the conversation.
REFUSAL = (
    "[loop guard] deepwarm stopped this conversation because its tool calls were going in circles. "
    'Send a new message to go on, or set guard.mode = "warn" to turn stops off.'
)


@dataclass(frozen=True)
class Loop:
    batches: Sequence[Batch]  # The newest comes first.
    what: str
    stop: bool

    def warning(self) -> str:
        return (
            f"[loop guard] {self.what} Doing it again will not help. "
            "Work out why, then take another approach or tell the user what blocks you."
        )

    def explanation(self) -> str:
        call, result = self.batches[0].pairs[0]
        quoted = "\n".join(f"> {line}" for line in _clip(result.text.strip(), 500).splitlines())
        return (
            f"{STOP_OPENING} this turn without asking the model. {self.what}\n\n"
            f"The last call was `{call.name}` with `{_clip(call.arguments, 300)}`, which gave:\n\n"
            f"{quoted or '> (nothing)'}\n\n"
            "To go on, send a new message: fix the cause, or say what to try instead."
        )


def current_loop(prompt: Prompt, settings: Guard) -> Loop | None:
    end = len(prompt.messages)
    if not _may_loop(runs(prompt, end, settings, _QUICK_CHECK)[0]):
        return None
    return _judge(runs(prompt, end, settings, _look_back(settings))[0], settings)


def warnings(prompt: Prompt, start: int, settings: Guard) -> dict[int, str]:
    """Return the warnings for the results from message `start` on, by the result's index."""

    def stretches(length: int) -> Iterator[list[Batch]]:
        for run in runs(prompt, start, settings, length):
            yield from (run[age : age + length] for age, b in enumerate(run) if b.last >= start)

    if not any(map(_may_loop, stretches(_QUICK_CHECK))):
        return {}
    loops = (_judge(run, settings) for run in stretches(_look_back(settings)) if _may_loop(run))
    return {
        loop.batches[0].last: loop.warning()
        for loop in loops
        if loop and (not loop.stop or settings.mode == "warn")
    }


def _may_loop(run: Sequence[Batch]) -> bool:
    """Check only the latest few batches, so that most requests skip the longer check."""
    return bool(run) and (run[0].failed or any(map(run[0].repeats, run[1:_QUICK_CHECK])))


def _look_back(settings: Guard) -> int:
    """Return how many of the latest batches a verdict can depend on."""
    failures = max(settings.warn_after, settings.stop_after, settings.stop_after_varied)
    return max(failures, _MAX_CYCLE * max(settings.repeat_warn_after, settings.repeat_stop_after))


def _judge(run: Sequence[Batch], settings: Guard) -> Loop | None:
    fewest = min(settings.warn_after, settings.stop_after, settings.stop_after_varied)
    if len(run) < min(fewest, settings.repeat_warn_after, settings.repeat_stop_after):
        return None
    failures = list(takewhile(lambda b: b.failed and (not b.edits or b.fails_like(run[0])), run))
    alike = _streak(batch.fails_like(run[0]) for batch in failures)
    stop = alike >= settings.stop_after or len(failures) >= settings.stop_after_varied
    if stop or len(failures) >= settings.warn_after:
        what = f"The last {len(failures)} rounds of tool calls all failed."
        if alike >= min(len(failures), settings.stop_after):
            what = f"The same tool call failed {alike} times in a row, with the same error."
        return Loop(failures, what, stop)
    for size in range(1, _MAX_CYCLE + 1):
        length = size + _streak(new.repeats(old) for new, old in zip(run, run[size:], strict=False))
        rounds, extra = divmod(length, size)
        stop = rounds >= settings.repeat_stop_after
        if stop or (rounds >= settings.repeat_warn_after and not extra):
            what = f"The same tool calls gave the same results {rounds} times in a row."
            return Loop(run[:length], what, stop)
    return None


def _streak(tests: Iterable[bool]) -> int:
    return sum(takewhile(bool, tests))


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


class Stops:
    """This remembers earlier stops, because some agents leave them out of the history."""

    def __init__(self) -> None:
        self._lengths: OrderedDict[int, int] = OrderedDict()

    def ignored(self, scope: str, prompt: Prompt, loop: Loop) -> bool:
        """Record a stop, and tell whether the client went on after an earlier one in this loop."""
        keys = [
            hash((scope, batch.last, tuple((call, result.text) for call, result in batch.pairs)))
            for batch in loop.batches
        ]
        length = len(prompt.messages)
        earlier = any(self._lengths.get(key, length) < length for key in keys)
        self._lengths.setdefault(keys[0], length)
        if len(self._lengths) > _REMEMBERED_STOPS:
            self._lengths.popitem(last=False)
        return earlier or any(map(is_stop, prompt.messages[loop.batches[-1].last :]))
