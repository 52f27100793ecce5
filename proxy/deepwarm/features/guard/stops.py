"""Write the warning and the stop, and notice a client that goes on after a stop."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from deepwarm.context.wrappers import split
from deepwarm.dialects import wire
from deepwarm.features.guard.moves import STOP_OPENING, Move
from deepwarm.features.guard.noise import without_envelope
from deepwarm.features.guard.repeats import Loop
from deepwarm.pipeline.feature import Answer, Request

_FRAMES = re.compile(r"(?<=Traceback \(most recent call last\):)(?:\r?\n[ \t].*)+")
_WAY_ON = "To go on, send a new message: fix the cause, or say what to try instead."


def warning(loop: Loop) -> str:
    return f"[loop guard] {loop.what} {loop.advice}"


def answer(by: str, request: Request, loop: Loop, move: Move, as_error: bool) -> Answer:
    """Write a stop, as an error or as an assistant message."""
    prompt, dialect = request.prompt, request.incoming.dialect
    assert prompt
    opening = f"{STOP_OPENING} this turn without asking the model. {loop.what}"
    explanation, evidence = f"{loop.what} {_WAY_ON}", _evidence(move, _as_a_block)
    if as_error:
        # An error is one line, because some agents show only the first, or show it as JSON.
        said = " ".join(_evidence(move, lambda text: f" “{_clip(text.strip(), 200)}”").split())
        text = f"{opening} {said} {_WAY_ON} To turn stops off, set guard.mode to warn."
        return Answer.error(by, request, text)._replace(explanation=explanation, evidence=evidence)
    # An agent that reads calls from text would run a quoted one, so only a native call is quoted.
    quoted = [evidence] if move.batch and not move.batch.in_text else []
    text = "\n\n".join([opening, *quoted, _WAY_ON])
    reply = dialect.answer(text, prompt.model, request.incoming.at)
    body = dialect.answer_stream(reply) if prompt.stream else wire.encode(reply)
    content_type = "text/event-stream" if prompt.stream else "application/json"
    return Answer(by, 200, content_type, body, explanation, evidence)


def answer_to_runaways(by: str, request: Request, loop: Loop) -> Answer:
    way_on = "To go on, send a new message, or choose another model or effort."
    text = f"{STOP_OPENING} this turn without asking the model. {loop.what} {way_on}"
    return Answer.error(by, request, text)._replace(explanation=f"{loop.what} {way_on}")


def _as_a_block(text: str) -> str:
    lines = "\n".join(f"> {line}" for line in _clip(text.strip(), 500).splitlines())
    return f"\n\n{lines or '> (nothing)'}"


def _evidence(move: Move, quoted: Callable[[str], str]) -> str:
    if move.batch is None:
        return f"The last reply was:{quoted(move.turn.text)}"
    call, result = next(filter(move.batch.has_failed, move.batch.pairs), move.batch.pairs[0])
    named = f"`{call.name}` with " if call.name else ""
    called = f" was {named}`{_clip(call.arguments, 200)}`, which" if named or call.arguments else ""
    text = without_envelope(_FRAMES.sub(" …", split(result).words))
    return f"The last call{called} gave:{quoted(text)}"


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


class _Stop(NamedTuple):
    messages: int  # The request had this many messages when the move was first stopped.
    at: float  # This is when the move was last stopped.


class Stops:
    """This remembers earlier stops, because some agents leave them out of the history."""

    def __init__(self) -> None:
        self._stops: LRUCache[int, _Stop] = LRUCache(4096)

    def time_of(self, request: Request, move: Move) -> float:
        """Return when a move was last stopped, or 0 if it never was."""
        stop = self._stops.get(_key(request, move))
        return stop.at if stop else 0

    def record(self, request: Request, moves: Sequence[Move], messages: int) -> bool:
        """Record a stop, and tell whether the client went on after an earlier one in this loop."""
        keys, stop = [_key(request, move) for move in moves], _Stop(messages, request.incoming.at)
        earlier = any(self._stops.get(key, stop).messages < messages for key in keys)
        self._stops[keys[-1]] = self._stops.get(keys[-1], stop)._replace(at=stop.at)
        return earlier or any(move.after_stop is not None for move in moves)


def _key(request: Request, move: Move) -> int:
    # The key names a move and not a session, because a stopped request may have no session yet.
    return hash((request.scope, move.index, move.turn.text, move.turn.calls, move.gist.key))
