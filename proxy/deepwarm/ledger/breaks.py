"""Names, locates and prices a break."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct, structs

from deepwarm.history.differences import LOSSES, Difference
from deepwarm.history.match import ANOTHER_PROMPT, Match
from deepwarm.history.step import assemble
from deepwarm.ledger.churn import CLASSES, Change, changes
from deepwarm.ledger.layout import Comparison, Layout, compare
from deepwarm.ledger.tariffs import MILLION
from deepwarm.models import Model
from deepwarm.prompt import Usage
from deepwarm.settings import Rates

WASTE = (*CLASSES, "unexplained")  # A break is counted under one of these, unless it is expected.
CACHE_BLOCK = 256  # The cache may round a hit down by this many tokens.
_COMPACTED = 0.7  # A history that shrank below this share was compacted.

ADVICE = {
    "model": "Each model has its own cache. Switch models between conversations, not within one.",
    "settings": "Effort, thinking, format, tool choice and user id are part of the prefix. "
    "Keep them the same through a conversation.",
    "tool-schema": "Tools come before the history. Load MCP servers and tools before you start.",
    "system-prompt": "The system prompt comes first. Reword or remove instructions between "
    "conversations; within one, add a line or say it in a message.",
    "conversation-history": "The agent changed an earlier message. If it clears old results to "
    "save tokens, turn that off: a hit costs far less than the miss that clearing causes.",
    "side-request": "The agent reused this history under another prompt. If it can, turn that "
    "feature off or give it the cheaper model.",
    "compaction": "The agent shortened its history, which costs one miss.",
    "unexplained": "The prompt only grew. DeepSeek's cache is best effort: it takes seconds to "
    "build, and drops idle entries after hours.",
    "own-bytes": "The request went upstream without the rewrites that earlier ones had.",
}


class Break(Struct, frozen=True, omit_defaults=True):
    kind: str  # One of `WASTE`.
    expected: str | None  # Why it is no waste after all.
    place: str
    before: str
    after: str
    advice: str
    idle_seconds: float
    rebilled_tokens: int | None = None
    cost: float | None = None  # What those tokens cost beyond their price as hits.


class Expected(NamedTuple):
    """A break that a feature made on purpose."""

    reason: str
    kind: str
    place: str
    advice: str
    prefix_changed: bool  # Whether it counts against the prefix's stability.

    def instead_of(self, broke: Break) -> Break:
        named = {"kind": self.kind, "place": self.place, "advice": self.advice}
        return structs.replace(broke, expected=self.reason, before="", after="", **named)


def changes_since(
    match: Match, compared: Comparison, model: Model, unclaimed: Sequence[Difference] | None
) -> list[Change]:
    """The changes that the client caused. `unclaimed` is None if no holds were tried."""
    parent = match.parent
    if match.unedited and not match.whole:  # What follows was rewound, and not edited.
        messages = assemble(parent.slots[: len(match.current)], parent.state.summary)
        compared = compare(structs.replace(parent.upstream, messages=messages), compared.new, model)
    found = list(changes(compared, parent.model, model.name))
    # A break releases the holds behind it, and what that changes is not the client's doing.
    lead = parent.client.lead
    edited = (d.slot for d in unclaimed or () if d.kind in ("context", *LOSSES))
    caused = {
        "system-prompt": unclaimed is None or any(slot < lead for slot in edited),
        "conversation-history": not match.unedited or match.intact < len(match.current),
    }
    return [change for change in found if caused.get(change.kind, True)] or found[:1]


def find_break(
    match: Match,
    found: list[Change],
    compared: Comparison,
    usage: Usage | None,
    rates: Rates | None,
    at: float,
    client_bytes: bool,
) -> Break | None:
    """The break that a request suffered, if any."""
    parent = match.parent
    idle = round(max(at - match.latest.at, 0.0), 1)
    if compared.old.options.rendered == compared.new.options.rendered:
        found = [change for change in found if change.kind != "settings"]
    if found:
        first, expected = found[0], _why_expected(match, compared)
        lost_rewrites = client_bytes and match.latest.upstream != match.latest.client
        advice = ADVICE["own-bytes" if lost_rewrites else expected or first.kind]
        result = Break(first.kind, expected, first.place, first.before, first.after, advice, idle)
        rebilled = _rebilled(compared.now, usage) if usage else None
    elif usage and match.whole and parent.input_tokens - usage.hit > CACHE_BLOCK:
        result = Break("unexplained", None, "", "", "", ADVICE["unexplained"], idle)
        rebilled = min(parent.input_tokens - usage.hit, usage.miss)
    else:
        return None
    if rebilled is None or rates is None:
        return structs.replace(result, rebilled_tokens=rebilled)
    cost = rebilled * (rates.miss - rates.hit) / MILLION
    return structs.replace(result, rebilled_tokens=rebilled, cost=cost)


def _why_expected(match: Match, compared: Comparison) -> str | None:
    old, new, was, now, *_ = compared
    lost_tools = bool(old.tools) and (not new.tools or new.options.tool_choice == "none")
    if match.likeness < ANOTHER_PROMPT or lost_tools:
        return "side-request"
    shorter = not match.unedited and len(new.messages) < len(old.messages)
    return "compaction" if shorter and now.total() < _COMPACTED * was.total() else None


def _rebilled(layout: Layout, usage: Usage) -> int:
    """The misses up to the end of the last assistant turn: all but the new tail's share."""
    tail = layout.size(list(takewhile(lambda m: m.role != "assistant", reversed(layout.history))))
    return max(usage.miss - round(usage.input * tail / layout.total()), 0)
