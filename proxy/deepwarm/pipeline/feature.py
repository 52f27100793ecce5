"""The hooks that a feature may have, in the order that they are called. All are optional.

A hook that raises never fails a request: the client's own bytes go upstream instead. No hook does
I/O or reads a clock. A feature that needs a file reads it in `__init__`.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import ClassVar, NamedTuple, Self, TypeVar

import msgspec

from deepwarm.dialects import wire
from deepwarm.dialects.error_wording import final_wording
from deepwarm.dialects.replies import Transcript
from deepwarm.history.difference import Difference
from deepwarm.history.step import Memory, Offer, Step
from deepwarm.ledger.breaks import Expected
from deepwarm.ledger.entries import Figures
from deepwarm.ledger.ledger import Ledger
from deepwarm.ledger.selection import FeatureTotals
from deepwarm.pipeline.draft import Draft, FieldEdit
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.translator import Translation
from deepwarm.pipeline.watching import Ending, Watcher
from deepwarm.prompt import Call, Message, Prompt, Reply, Tool
from deepwarm.settings import Currency, Settings

# A feature can import all the types of its hooks from here.
__all__ = ["Answer", "Claim", "Currency", "Difference", "Draft", "Expected", "Feature", "Ledger"]
__all__ += ["FeatureTotals", "Figures", "Offer", "Offering", "Request", "Section", "Translation"]
__all__ += ["Ending", "FieldEdit", "Transcript", "Watcher"]
_T = TypeVar("_T")


class Answer(NamedTuple):
    """A response that deepwarm gives in upstream's place."""

    by: str
    status: int
    content_type: str
    body: bytes
    explanation: str = ""  # This says why, and how to go on. It quotes no prompt.
    evidence: str = ""  # This may quote the prompt.
    until: float | None = None  # If given, all conversations get this answer up to that time.
    limit: str = ""  # If a limit under `[budget]` is the reason, this is its key.

    @classmethod
    def error(cls, by: str, request: Request, message: str) -> Self:
        """An error that agents don't retry. It has an HTTP status, even in place of a stream."""
        dialect = request.incoming.dialect
        text = final_wording(message, request.incoming.origin.agent)
        body = dialect.error(dialect.FINAL_STATUS, f"deepwarm_{by}", text)
        return cls(by, dialect.FINAL_STATUS, "application/json", wire.encode(body), message)


class Offering(NamedTuple):
    """Says that the feature's `rewrite` will show the model tools that the agent doesn't have."""

    offer: Offer
    # By tool, this turns the model's call into one that the agent knows. It gives None if the
    # call's arguments make no sense.
    translate: Mapping[str, Callable[[Draft, Call], Translation | None]]


class Claim(NamedTuple):
    """Holds a difference: its slot goes upstream as it did before."""

    difference: Difference
    news: Sequence[str] = ()  # What the note has to tell the model.
    told: Sequence[str] = ()  # The blocks of that message that the model knows after the news.
    silent: bool = False  # Nothing new is being held, so the feature isn't listed as acting.
    # These follow the note. The client's prompt has the same text, so no cap applies to them.
    messages: Sequence[Message] = ()
    tools: tuple[Tool, ...] | None = None  # A claim on the tools sends these upstream.
    memory: Mapping[str, object] = {}  # This hangs on the note that has the news.


class Section(msgspec.Struct):
    """A feature's part of `/stats`. Anyone may read it, so it must not quote a prompt."""

    def rows(self, currency: Currency) -> dict[str, str]:
        """The figures in words, by label, for `deepwarm stats` and the receipt."""
        return {}


class Feature:
    name: ClassVar[str]  # It is stored, and shown in `x-deepwarm` and `/stats`. Never change it.
    description: ClassVar[str]  # One sentence for people, on what it did to a request.
    switch: ClassVar[str] = ""  # The setting that turns it off, such as "rewrites.mend".
    positions: ClassVar[tuple[str, ...]] = ()  # If there are any, it is on only at these.
    needs_state_file = ""  # If it can't work without a state file, this tells the user why.
    # After upstream has refused a request, it is turned off only if no other feature had acted.
    is_given_up_last: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        position = attrgetter(self.switch)(settings) if self.switch else True
        # Only `report` is called for a feature that is not enabled.
        self.enabled = position not in (False, None, "off", "never")
        self.enabled &= not self.positions or position in self.positions
        # In a dry run, `prepare` and `rewrite` work on a copy, and only their memory is kept.
        # That `rewrite` is called after the reply, so that the request doesn't wait for it.
        self.dry_run = position == "dry-run"

    def recast(self, request: Request, ending_in: Callable[[Prompt], list[Step]]) -> Prompt | None:
        """Give a request's own content in another form, which all later hooks then see.

        `ending_in` gives the steps whose reply is a prompt's last message.
        """
        return None

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        """Answer instead of upstream. This is also called for requests that aren't rewritten."""
        return None

    def offer(self, draft: Draft) -> Offering | None:
        """Show the model tools of the feature's own, and translate the model's calls to them."""
        return None

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterable[Claim]:
        """Claim any of the differences that are left. It is asked again after each release."""
        return ()

    def prepare(self, draft: Draft, preview: Callable[[], Draft]) -> Generator[Prompt, Reply, bool]:
        """Set the draft's summary. Each prompt that this yields is sent upstream first.

        `preview` gives the draft as it would be after the rewrites. Returns whether it acted.
        """
        yield from ()
        return False

    def rewrite(self, draft: Draft) -> bool:
        """Edit the tail, the tools or the other fields, and say whether anything changed."""
        return False

    def watch(self, draft: Draft, transcript: Transcript) -> Watcher | None:
        """Follow a reply as its transcript fills. This is also called under `--observe`."""
        return None

    def finish(self, draft: Draft, reply: Reply) -> Figures | None:
        """Give the feature's figures for a rewritten request that upstream has accepted.

        It may also call `draft.remember`, or set `draft.expected` to own up to a break.
        """
        return None

    def report(self, totals: FeatureTotals) -> Section:
        """Give its section of `/stats` and of the receipt. The return type is part of the API."""
        return Section()

    @classmethod
    def has(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Feature, hook)

    def recall(self, memory: Memory, kind: type[_T]) -> _T | None:
        """What it left with `Draft.remember`. After a restart, that is read back from JSON."""
        value = memory.get(self.name)
        try:
            return value if value is None or type(value) is kind else msgspec.convert(value, kind)
        except msgspec.ValidationError:
            return None

    def learned(self, request: Request, key: str, kind: type[_T]) -> _T | None:
        """What it last left with `Draft.teach`, in any conversation with the same API key."""
        lesson = request.lessons.get((request.scope, self.name, key))
        try:
            return msgspec.json.decode(lesson, type=kind) if lesson else None
        except msgspec.DecodeError:
            return None
