"""Names, locates and prices a break."""

from itertools import takewhile

from msgspec import Struct, structs

from deepwarm.history.branch import assemble
from deepwarm.history.match import ANOTHER_PROMPT, Match
from deepwarm.ledger.churn import Change, changes
from deepwarm.ledger.layout import lay_out
from deepwarm.ledger.tariffs import MILLION
from deepwarm.models import Model
from deepwarm.prompt import Prompt, Usage
from deepwarm.settings import Rates

EXPECTED = ("new-conversation", "side-request", "compaction", "bootstrap")
CACHE_BLOCK = 256  # tokens; the cache may round a hit down by this much
_COMPACTED = 0.7  # a history that shrank below this share was compacted

_ADVICE = {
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
    kind: str  # a class of change, or "unexplained"
    expected: str | None  # why it is no waste
    place: str
    before: str
    after: str
    advice: str
    idle_seconds: float
    rebilled_tokens: int | None = None
    cost: float | None = None  # beyond what those tokens cost as hits


def changes_since(match: Match, sent: Prompt, model: Model, system_edited: bool) -> list[Change]:
    branch, before = match.branch, match.branch.sent
    if match.unedited and not match.whole:  # what follows was rewound, not edited
        messages = assemble(branch.slots[: len(match.current)], branch.summary)
        before = structs.replace(before, messages=messages)
    found = list(changes(before, branch.model, sent, model))
    # A break releases the holds behind it, and what that changes is not the client's doing.
    caused = {"system-prompt": system_edited, "conversation-history": not match.unedited}
    return [change for change in found if caused.get(change.kind, True)] or found[:1]


def blame(
    match: Match,
    found: list[Change],
    sent: Prompt,
    model: Model,
    usage: Usage | None,
    rates: Rates | None,
    at: float,
    own_bytes: bool,
) -> Break | None:
    """The break that a request suffered, if any."""
    branch = match.branch
    idle = round(max(at - branch.at, 0.0), 1)
    if branch.sent.options.rendered == sent.options.rendered:
        found = [change for change in found if change.kind != "settings"]
    if found:
        first, expected = found[0], _why_expected(match, sent, model)
        lost_rewrites = own_bytes and branch.sent != branch.said
        advice = _ADVICE["own-bytes" if lost_rewrites else expected or first.kind]
        result = Break(first.kind, expected, first.place, first.before, first.after, advice, idle)
        rebilled = _rebilled(sent, model, usage) if usage else None
    elif usage and match.whole and (branch.input_tokens or 0) - usage.hit > CACHE_BLOCK:
        result = Break("unexplained", None, "", "", "", _ADVICE["unexplained"], idle)
        rebilled = min((branch.input_tokens or 0) - usage.hit, usage.miss)
    else:
        return None
    priced = (
        None if rebilled is None or not rates else rebilled * (rates.miss - rates.hit) / MILLION
    )
    return structs.replace(result, rebilled_tokens=rebilled, cost=priced)


def as_compaction(broke: Break) -> Break:
    """A break that the proxy made on purpose."""
    advice = "deepwarm replaced older turns with a summary, or took one back near the window's end."
    plain = {"kind": "conversation-history", "place": "the summary", "before": "", "after": ""}
    return structs.replace(broke, **plain, expected="compaction", advice=advice)


def as_bootstrap(broke: Break) -> Break:
    advice = "The agent's own tools came back after the minimal first request."
    plain = {"kind": "tool-schema", "place": "the tools", "before": "", "after": ""}
    return structs.replace(broke, **plain, expected="bootstrap", advice=advice)


def _why_expected(match: Match, sent: Prompt, model: Model) -> str | None:
    before = match.branch.sent
    lost_tools = bool(before.tools) and (not sent.tools or sent.options.tool_choice == "none")
    if match.likeness < ANOTHER_PROMPT or lost_tools:
        return "side-request"
    shorter = not match.unedited and len(sent.messages) < len(before.messages)
    if shorter and lay_out(sent, model).total() < _COMPACTED * lay_out(before, model).total():
        return "compaction"
    return None


def _rebilled(sent: Prompt, model: Model, usage: Usage) -> int:
    """The misses up to the end of the last assistant turn: all but the new tail's share."""
    layout = lay_out(sent, model)
    tail = layout.size(list(takewhile(lambda m: m.role != "assistant", reversed(layout.history))))
    return max(usage.miss - round(usage.input * tail / layout.total()), 0)
