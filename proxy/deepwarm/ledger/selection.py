"""Chooses the part of the ledger that a report covers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from deepwarm.ledger.entries import Entry
from deepwarm.ledger.totals import Accounts

_T = TypeVar("_T")
RECENT = 50


@dataclass(frozen=True)
class View:
    """Which entries a report covers, and whether it may quote prompts."""

    conversation: str | None = None
    since: float | None = None
    until: float | None = None
    excerpts: bool = True
    model: str | None = None
    search: str = ""  # `search` and `offset` choose which sessions are listed.
    offset: int = 0

    @property
    def has_history(self) -> bool:
        return self.conversation is not None or self.model is not None

    @property
    def is_everything(self) -> bool:
        return not self.has_history and (self.since, self.until) == (None, None)

    def finds(self, name: str, title: str | None, model: str) -> bool:
        """Whether a session matches. A hidden title isn't searched, or it could be guessed."""
        text = f"{name} {model} {title if self.excerpts and title else ''}".casefold()
        return all(word in text for word in self.search.casefold().split())

    def covers(self, entry: Entry) -> bool:
        return (
            self.conversation in (None, entry.conversation)
            and self.model in (None, entry.model)
            and (self.since is None or entry.at >= self.since)
            and (self.until is None or entry.at < self.until)
        )


class FeatureTotals(NamedTuple):
    """One feature's figures, added up."""

    events: dict[str, int]
    amounts: dict[str, float]
    details: Iterator[dict[str, Any]]  # The latest, each with its entry's time and conversation.
    is_priced: bool = True  # This is false if there were requests, and none had a price.

    def money(self, name: str) -> float | None:
        return round(self.amounts.get(name, 0), 10) if self.is_priced else None


class Selection(NamedTuple):
    """The part of a ledger that a view asks for."""

    view: View
    accounts: Accounts
    entries: list[Entry]
    complete: bool = True
    unlisted: int = 0  # This many more sessions match the view, but are not in the accounts.

    def without_names(self) -> "Selection":
        entries = [replace(entry, names={}) for entry in self.entries]
        return self._replace(accounts=replace(self.accounts, names={}), entries=entries)

    def of(self, feature: str) -> FeatureTotals:
        details = (
            {**figures.detail, "at": moment(entry.at), "conversation": entry.conversation}
            for entry in reversed(self.entries)
            if (figures := entry.figures.get(feature)) and figures.detail
        )
        events, amounts = self.accounts.events, self.accounts.amounts
        return FeatureTotals(
            under(feature, events),
            under(feature, amounts),
            islice(details, RECENT),
            self.accounts.totals.cost_is_known,
        )


def under(prefix: str, figures: Mapping[str, _T], sign: str = "_") -> dict[str, _T]:
    """The figures whose names start with a prefix and a sign, by the rest of their names."""
    start = prefix + sign
    return {name[len(start) :]: value for name, value in figures.items() if name.startswith(start)}


def moment(at: float) -> datetime:
    return datetime.fromtimestamp(round(at, 3), UTC)
