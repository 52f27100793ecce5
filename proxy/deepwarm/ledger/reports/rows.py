"""Entries as the rows of `/stats`, and the choice of those that need attention."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import structs

from deepwarm.ledger.entries import Alteration, Entry
from deepwarm.ledger.faults import explain_kind
from deepwarm.ledger.reports.bill import request_parts
from deepwarm.ledger.reports.schema import (
    BreakReport,
    ChangeReport,
    RequestReport,
    ShownRole,
    UsageReport,
)
from deepwarm.ledger.selection import moment
from deepwarm.prompt import Usage

_NOT_KEPT = "its place and text were not kept, or `deepwarm forget` has removed them"
_MAX_LISTED = 20


def break_report(entry: Entry, titles: Mapping[str, str]) -> BreakReport | None:
    if (broke := entry.cache.broke) is None:
        return None
    found: dict[str, Any] = structs.asdict(broke) | _whose(entry, titles)
    return BreakReport(at=moment(entry.at), preventable=broke.preventable, **found)


def _whose(entry: Entry, titles: Mapping[str, str]) -> dict[str, str | None]:
    return {
        "conversation": entry.conversation,
        "title": titles.get(entry.conversation or "") or None,
        "agent": entry.origin.agent or None,
        "project": entry.origin.project or None,
    }


def roles_of(entries: Sequence[Entry]) -> Iterator[ShownRole | None]:
    """The first request of a history decides its role. Each later one inherits its parent's."""
    titled = {entry.conversation for entry in entries if entry.joined_as == "titled"}
    opened_as: dict[str, ShownRole] = {"delegated": "sub-agent", "aside": "side"}
    roles: dict[str, ShownRole | None] = {}
    for entry in entries:
        role: ShownRole | None
        if entry.continues:
            role = roles.get(entry.parent) if entry.parent else None
        elif entry.joined_as:
            role = opened_as.get(entry.joined_as, "main")
        else:
            role = "side" if entry.conversation in titled else "main"
        roles[entry.step] = role = role if entry.conversation else None
        yield "side" if entry.break_label == "side-request" else role


def request_report(
    entry: Entry, titles: Mapping[str, str], role: ShownRole | None = None
) -> RequestReport:
    outcome, handling = entry.outcome, entry.handling
    # Without the excerpts, the rewrites' names are all that is left.
    changes = handling.changes
    if not (changes or handling.holds):
        changes = tuple(Alteration(name, _NOT_KEPT) for name in handling.rewrites)
    return RequestReport(
        at=moment(entry.at),
        **_whose(entry, titles),
        step=entry.step or None,
        parent=entry.parent or None,
        role=role,
        provider=entry.provider,
        model=entry.model,
        status=outcome.status,
        usage=usage_report(outcome.usage, outcome.estimated),
        cost=outcome.cost.total if outcome.cost else None,
        rewrites=handling.rewrites,
        changes=_changes(changes),
        holds=_changes(handling.holds),
        skipped=handling.skipped_because or ("error" if handling.failed else None),
        note=handling.note,
        is_summary=bool(handling.asked_by) and not handling.dropped,
        dropped=handling.dropped,
        warned=bool(handling.warned_by),
        stopped=handling.stopped_by,
        fault=outcome.fault,
        lost=entry.lost,
        explanation=outcome.explanation or explain_kind(outcome.fault) or None,
        broke=break_report(entry, titles),
        parts=request_parts(entry),
    )


def usage_report(usage: Usage | None, estimated: bool = False) -> UsageReport | None:
    if usage is None:
        return None
    hit, miss = (None, None) if usage.uncounted else (usage.hit, usage.miss)
    return UsageReport(hit, miss, usage.input, usage.output, estimated)


def _changes(alterations: Iterable[Alteration]) -> list[ChangeReport]:
    return [ChangeReport(a.rewrite, a.place, a.text) for a in alterations]


def trouble_in(
    entries: Sequence[Entry], now: float, is_lifted: Callable[[Entry], bool]
) -> list[Entry]:
    """List each session's latest trouble of each kind, newest first. Ended stops are left out."""
    latest = {(_kind(entry), entry.conversation): entry for entry in entries if entry.is_trouble}
    went_on_at = {entry.conversation: entry.at for entry in entries if entry.is_a_turn}
    last_turn_at = max(went_on_at.values(), default=0)
    opened_at = {e.origin: e.at for e in entries if e.is_a_turn and not e.continues}

    def is_over(entry: Entry) -> bool:
        if not entry.handling.stopped_by:
            return False
        if is_lifted(entry):
            return True
        if until := entry.handling.stopped_until:
            return last_turn_at > entry.at or now >= until
        if entry.conversation is None:  # When an unknown history goes on, it opens a session.
            return opened_at.get(entry.origin, 0) > entry.at
        return went_on_at.get(entry.conversation, 0) > entry.at

    current = sorted((e for e in latest.values() if not is_over(e)), key=lambda e: -e.at)
    # The kinds take turns, so that a fault in many sessions can't push a rare one off the list.
    seen, turns = Counter[str](), []
    for index, entry in enumerate(current):
        seen[_kind(entry)] += 1
        turns.append((seen[_kind(entry)], index))
    return [current[index] for index in sorted(index for _, index in sorted(turns)[:_MAX_LISTED])]


def _kind(entry: Entry) -> str:
    lost, handling = " ".join(entry.lost), entry.handling
    return handling.stopped_by or entry.outcome.fault or lost or handling.skipped_because
