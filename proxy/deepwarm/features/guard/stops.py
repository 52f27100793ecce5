"""Write the warning and the stop, and notice a client that goes on after a stop."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from deepwarm.features.guard.batches import STOP_OPENING
from deepwarm.features.guard.stale import Loop
from deepwarm.features.guard.steps import Step
from deepwarm.reading.noise import without_envelope
from deepwarm.reading.wrappers import split

_REMEMBERED_STOPS = 4096
WAY_ON = "To go on, send a new message: fix the cause, or say what to try instead."


def warning(loop: Loop) -> str:
    return f"[loop guard] {loop.what} {loop.advice}"


def refusal(loop: Loop, step: Step) -> str:
    """Write the error as one line, because some agents show only the first, or show it as JSON."""
    said = " ".join(evidence(step, quoted=lambda text: f" “{_clip(text.strip(), 200)}”").split())
    return (
        f"{STOP_OPENING} this turn without asking the model. {loop.what} {said} {WAY_ON} "
        "To turn stops off, set guard.mode to warn."
    )


def explanation(loop: Loop, step: Step) -> str:
    paragraphs = [f"{STOP_OPENING} this turn without asking the model. {loop.what}"]
    # An agent that reads calls from text would run a quoted one, so only a native call is quoted.
    if step.batch and not step.batch.in_text:
        paragraphs.append(evidence(step))
    return "\n\n".join([*paragraphs, WAY_ON])


def _quoted(text: str) -> str:
    lines = "\n".join(f"> {line}" for line in _clip(text.strip(), 500).splitlines())
    return f"\n\n{lines or '> (nothing)'}"


def evidence(step: Step, quoted: Callable[[str], str] = _quoted) -> str:
    if step.batch is None:
        return f"The last reply was:{quoted(step.turn.text)}"
    call, result = step.batch.pairs[0]
    named = f"`{call.name}` with " if call.name else ""
    called = f" was {named}`{_clip(call.arguments, 200)}`, which" if named or call.arguments else ""
    return f"The last call{called} gave:{quoted(without_envelope(split(result).words))}"


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


class Stops:
    """This remembers earlier stops, because some agents leave them out of the history."""

    def __init__(self) -> None:
        self._lengths: OrderedDict[int, int] = OrderedDict()

    def ignored(self, scope: str, steps: Sequence[Step], length: int) -> bool:
        """Record a stop, and tell whether the client went on after an earlier one in this loop."""
        keys = [hash((scope, s.index, s.turn.text, s.turn.calls, s.mark.key)) for s in steps]
        earlier = any(self._lengths.get(key, length) < length for key in keys)
        self._lengths.setdefault(keys[-1], length)
        if len(self._lengths) > _REMEMBERED_STOPS:
            self._lengths.popitem(last=False)
        return earlier or any(step.after_stop is not None for step in steps)
