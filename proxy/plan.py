"""What is to be done with one request."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from proxy.compaction.gate import Proposal
from proxy.conversations.match import Match
from proxy.dialects import Dialect
from proxy.models import Model
from proxy.prompt import Prompt
from proxy.rewrites.stabilise import Stable, verbatim
from proxy.settings import Rates

MIN_KEY = 16  # bytes; a shorter key is a placeholder, and may well be a word of the prompt


class Answer(NamedTuple):
    """A reply of the proxy's own."""

    by: str
    status: int
    content_type: str
    body: bytes


class Plan(Struct, frozen=True, dict=True):
    dialect: Dialect
    at: float
    own: bytes  # the client's bytes
    body: bytes  # the bytes for upstream
    requested: str = ""
    model: Model | None = None  # None: a request to leave alone
    rates: Rates | None = None
    scope: str = ""
    key: bytes = b""
    said: Prompt | None = None
    match: Match | None = None
    stable: Stable | None = None
    answer: Answer | None = None  # given instead of going upstream
    passive: str = ""  # why nothing was rewritten: "observe", "bypass", "error" or "fallback"
    refused: frozenset[str] = frozenset()
    proposal: Proposal | None = None  # the compaction gate's, if this request completed a step
    summary_request: bytes | None = None  # to be sent first, and given to `Pipeline.compact`

    @property
    def rewritten(self) -> bool:
        return self.body is not self.own

    @cached_property
    def has_key(self) -> bool:
        """Whether the key is or was in the prompt, as when an agent prints its environment."""
        quoted = len(self.key) >= MIN_KEY and self.key in self.own
        return quoted or bool(self.match and self.match.branch.has_key)

    @property
    def actions(self) -> str:
        """What was done, for the response header."""
        if self.answer:
            return f"{self.answer.by}_stop"
        applied = ", ".join(self.stable.applied) if self.stable else ""
        return self.passive or (applied or "replay_sent" if self.rewritten else "none")

    def with_own_bytes(self) -> "Plan":
        """The plan for a second try, after upstream refused the rewritten request."""
        assert self.said and self.stable
        stable, refused = verbatim(self.said, self.match), frozenset(self.stable.applied)
        return replace(self, body=self.own, stable=stable, passive="fallback", refused=refused)
