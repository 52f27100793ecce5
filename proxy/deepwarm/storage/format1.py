"""The rows of state file format 1. They are released, so none of these types may ever change.

Each row is the JSON of one of them, compressed with zstd. A branch is a step with all its slots.
Its row holds numbers in place of its messages and tool lists, which are *pieces*.
"""

from typing import Any

from msgspec import Struct

Wire = tuple[Any, int, bool]  # The value as it came, its position, and whether it is intact.
Call = tuple[str, str, str]  # An id, a name and arguments.
Plain = dict[str, Any]


class Message(Struct, omit_defaults=True):
    role: Any
    text: str = ""
    wire: Wire = (None, -1, False)
    media: tuple[Any, ...] = ()
    reasoning: str | None = None
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    flagged: bool | None = None
    malformed: bool = False
    originals: tuple[tuple[Call, str, str], ...] = ()


class Tool(Struct):
    name: str
    definition: str
    schema: Any = None
    deferred: bool = False
    wire: Wire = (None, -1, False)
    strict: bool = False


class Prompt(Struct):
    model: str
    messages: list[int]
    tools: int
    options: Plain  # Its keys are effort, response_format, tool_choice and user_id.


class Slot(Struct, array_like=True):
    said: int | None
    sent: list[int]
    wrote: int | None
    tells: dict[int, tuple[str, ...]] | None
    spared: int
    duplicate: bool


class Aided(Struct):
    persona: str = ""
    minimal: bool = False
    hashlines: bool = False


class Branch(Struct):
    conversation: str
    scope: str
    model: str
    said: Prompt
    sent: Prompt
    slots: list[Slot]
    reply: int | None
    input_tokens: int | None
    units: dict[str, tuple[int, ...]]  # Its keys are sent and direct.
    disabled: frozenset[str]
    summary: Plain | None  # Its keys are text, turns, kept, removed_tokens and turns_seen.
    gate: Plain  # Its keys are failures, shrink, last_at and rewrites.
    aided: Aided
    interrupted: bool


class Entry(Struct, omit_defaults=True):
    at: float
    model: str
    dialect: str
    status: int | None = None
    conversation: str | None = None
    title: str = ""
    continues: bool = False
    usage: Plain | None = None  # Its keys are hit, miss and output.
    cost: Plain | None = None  # Its keys are input, output and cache_savings.
    fault: str | None = None
    explanation: str = ""
    stopped: str | None = None
    warned: bool = False
    rewrites: tuple[str, ...] = ()
    rewrite_error: bool = False
    fallback: bool = False
    note: str = ""
    churn: tuple[str, ...] = ()
    broke: Plain | None = None
    saved_tokens: int | None = None
    saved: float | None = None
    is_summary: bool = False
    decision: Plain | None = None
    trims: dict[str, float] | None = None
    aids: tuple[str, ...] = ()


class Accounts(Struct):
    totals: Plain
    models: dict[str, Plain]
    conversations: dict[str, Plain]
    breaks: dict[str, Plain]
    churn: dict[str, int]
    rewrites: dict[str, int]
    faults: dict[str, int]
    events: dict[str, int]
    spend_by_day: dict[str, float]
    trims: dict[str, float]
    verdicts: dict[str, int]
