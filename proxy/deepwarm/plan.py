"""What is to be done with one request."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.aids.translator import Translator
from deepwarm.compaction.gate import Proposal
from deepwarm.dialects import Dialect
from deepwarm.history.match import Match
from deepwarm.models import Model
from deepwarm.prompt import Prompt, Reply
from deepwarm.rewrites.stabilise import Stable, verbatim
from deepwarm.settings import Rates

MIN_KEY = 16  # bytes; a shorter key is a placeholder, and may well be a word of the prompt


def secrets_of(key: bytes) -> list[bytes]:
    """Each of a request's credentials that is to be kept secret, the longest first."""
    return sorted((word for word in key.split() if len(word) >= MIN_KEY), key=len, reverse=True)


def without_key(name: str, key: bytes) -> str:
    """A name or a path, up to where a key begins in it. Its end may have been cut off already."""
    for secret in secrets_of(key):
        before, found, _ = name.partition(secret[:MIN_KEY].decode("latin-1"))
        name = f"{before}REDACTED" if found else name
    return name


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
    key_in_reply: bool = False
    said: Prompt | None = None
    match: Match | None = None
    stable: Stable | None = None
    answer: Answer | None = None  # given instead of going upstream
    passive: str = ""  # why nothing was rewritten: "observe", "bypass", "error" or "fallback"
    refused: frozenset[str] = frozenset()
    proposal: Proposal | None = None  # the compaction gate's, if this request completed a step
    summary_request: bytes | None = None  # to be sent first, and given to `Pipeline.compact`
    translator: Translator | None = None  # for the reply, if the model was offered tools

    @property
    def rewritten(self) -> bool:
        return self.body is not self.own

    @cached_property
    def has_key(self) -> bool:
        """Whether the key is or was in the conversation, as when an agent prints its variables."""
        quoted = self.key_in_reply or any(secret in self.own for secret in secrets_of(self.key))
        return quoted or bool(self.match and self.match.branch.has_key)

    @property
    def actions(self) -> str:
        """What was done, for the response header."""
        if self.answer:
            return f"{self.answer.by}_stop"
        applied = ", ".join(self.stable.applied) if self.stable else ""
        return self.passive or (applied or "replay_sent" if self.rewritten else "none")

    def delivered(self, reply: Reply) -> Reply:
        """Upstream's reply as the client gets it."""
        return self.translator.delivered(reply) if self.translator else reply

    def after(self, reply: Reply) -> "Plan":
        """This plan, marked if the reply quotes the key."""
        if (message := reply.message) is None:
            return self
        texts = [message.text, message.reasoning or ""]
        texts += [text for call in message.calls for text in (call.id, call.name, call.arguments)]
        secrets = [secret.decode("latin-1") for secret in secrets_of(self.key)]
        quoted = any(secret in str(text) for secret in secrets for text in texts)
        return replace(self, key_in_reply=True) if quoted else self

    def with_own_bytes(self) -> "Plan":
        """The plan for a second try, after upstream refused the rewritten request."""
        assert self.said and self.stable
        stable, refused = verbatim(self.said, self.match), frozenset(self.stable.applied)
        plan = replace(self, body=self.own, stable=stable, translator=None)
        return replace(plan, passive="fallback", refused=refused)
