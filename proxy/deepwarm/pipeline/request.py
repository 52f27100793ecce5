"""A client's request: as it came in, and as the proxy has read it."""

from collections.abc import Container
from hashlib import blake2b
from secrets import token_hex
from typing import Any, NamedTuple, Self

from msgspec import Struct, field, structs

from deepwarm.dialects import Dialect
from deepwarm.dialects.memo import Reuse
from deepwarm.history.comparison import Differences
from deepwarm.history.lessons import Lessons
from deepwarm.history.match import Match
from deepwarm.history.returns import Left
from deepwarm.history.step import FeatureState
from deepwarm.ledger.entries import Origin
from deepwarm.ledger.sessions import Session
from deepwarm.prompt import Prompt
from deepwarm.providers.models import Model
from deepwarm.providers.provider import Provider
from deepwarm.settings import Rates


class Incoming(NamedTuple):
    dialect: Dialect
    body: bytes
    key: bytes
    at: float
    bypass: bool = False
    origin: Origin = Origin()
    path: str = ""
    header_names: Container[bytes] = ()

    def scope(self, provider: Provider) -> str:
        """Only requests with the same key, host and dialect can continue one another."""
        dialect = self.dialect.NAME.encode()
        return blake2b(self.key, digest_size=16, salt=provider.identity, person=dialect).hexdigest()


class Request(Struct, frozen=True):
    incoming: Incoming
    provider: Provider
    model_name: str = ""  # The id that the client asked for.
    model: Model | None = None  # A request for an unknown model is left alone.
    rates: Rates | None = None
    scope: str = ""
    prompt: Prompt | None = None  # None if it can't be read.
    is_stateful: bool = False  # It can't be read because part of it is meant to be stored upstream.
    reuse: Reuse = field(default_factory=Reuse)
    original: "Request | None" = None  # If a feature has recast the prompt, this is what came in.
    recast_by: str = ""
    match: Match | None = None
    differences: Differences | None = None  # They are against that match.
    left: Left | None = None  # If that match is a return, `session.match` has the step it leaves.
    session: Session = Session()
    # If it starts a tree or a session, that gets this id.
    new_id: str = field(default_factory=lambda: token_hex(8))
    lessons: Lessons = field(default_factory=Lessons)
    skipped_because: str = ""  # Why nothing is rewritten: such as "observe" or "fallback".
    holds_tools: bool = True
    scratch: dict[str, Any] = {}  # This is for what one hook works out for a later one, by feature.

    def against(self, match: Match | None) -> Self:
        """This request with another parent."""
        assert self.prompt and self.model
        found = match and Differences(match, self.prompt, self.model, self.incoming.at)
        return structs.replace(self, match=match, differences=found)

    @property
    def is_left_alone(self) -> bool:
        """Whether the user has asked for neither this request nor its reply to be changed."""
        return self.skipped_because in ("observe", "bypass")

    @property
    def hit_share(self) -> float:
        """What a hit costs, as a share of a miss. Without prices, it is the host's usual share."""
        rates = self.rates
        return rates.hit / rates.miss if rates and rates.miss else 1 / self.provider.miss_to_hit

    @property
    def as_received(self) -> Prompt:
        prompt = (self.original or self).prompt
        assert prompt
        return prompt

    @property
    def refused(self) -> frozenset[str]:
        """The features that a fallback has turned off in this conversation."""
        # A step that shares only the opening and a call's id may well be a stranger's. After a real
        # edit, finding out again costs one refusal, which is free.
        return self.inherited.refused if self.match and self.match.unedited else frozenset()

    @property
    def inherited(self) -> FeatureState:
        """What the features left in the parent step."""
        return self.match.parent.state if self.match else FeatureState()
