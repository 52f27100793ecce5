"""Write the warning and the stop, and notice a client that goes on after a stop."""

from collections import OrderedDict
from collections.abc import Sequence

from deepwarm.features.guard.batches import STOP_OPENING
from deepwarm.features.guard.stale import Loop
from deepwarm.features.guard.steps import Step

_REMEMBERED_STOPS = 4096
WAY_ON = "To go on, send a new message: fix the cause, or say what to try instead."

# Agents retry errors whose text sounds transient, so this one quotes nothing from the conversation.
REFUSAL = (
    "[loop guard] deepwarm stopped this conversation because it was going in circles. "
    'Send a new message to go on, or set guard.mode = "warn" to turn stops off.'
)


def warning(loop: Loop) -> str:
    advice = "More waiting may not help." if loop.waits else "Doing it again will not help."
    return (
        f"[loop guard] {loop.what} {advice} "
        "Work out why, then take another approach or tell the user what blocks you."
    )


def explanation(loop: Loop, step: Step) -> str:
    paragraphs = [f"{STOP_OPENING} this turn without asking the model. {loop.what}"]
    # An agent that reads calls from text would run a quoted one, so only a native call is quoted.
    if step.batch and not step.batch.in_text:
        paragraphs.append(evidence(step))
    return "\n\n".join([*paragraphs, WAY_ON])


def evidence(step: Step) -> str:
    if step.batch is None:
        return f"The last reply was:\n\n{_quoted(step.turn.text)}"
    call, result = step.batch.pairs[0]
    named = f"`{call.name}` with " if call.name else ""
    called = f"The last call was {named}`{_clip(call.arguments, 300)}`, which gave:"
    return f"{called}\n\n{_quoted(result.text)}"


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in _clip(text.strip(), 500).splitlines()) or "> (nothing)"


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
