"""Say exactly what the proxy changed in a request, and which holds were in force."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from deepwarm.draft import Draft, Edit, Held
from deepwarm.ledger.churn import place_of
from deepwarm.ledger.entries import Alteration
from deepwarm.ledger.layout import rendered_calls
from deepwarm.ledger.text import clipped
from deepwarm.prompt import Message, Tool
from deepwarm.reading.diffs import excerpts
from deepwarm.reading.overlap import common_ends

_MAX_LISTED = 20
# A note has a cap of its own, so it is nearly always kept whole.
_MAX_TEXT, _MAX_NOTE = 2000, 40_000


def changes_in(draft: Draft) -> tuple[Alteration, ...]:
    found = [*_notes(draft.holds.claims), *(one for edit in draft.edits for one in _edited(edit))]
    summary = draft.state.real_summary
    for feature in draft.applied:
        if any(change.rewrite == feature for change in found):
            continue
        if held := holds_in(claim for claim in draft.holds.claims if claim.feature == feature):
            found += held
        elif summary and summary != draft.request.inherited.real_summary:
            found.append(Alteration(feature, "older turns", clipped(summary.text, _MAX_NOTE)))
        else:
            found.append(Alteration(feature, "the history"))
    return _at_most(found)


def holds_in(claims: Iterable[Held]) -> tuple[Alteration, ...]:
    """Turns that are replayed can be hundreds, so each feature's have one row."""
    found, turns = [], dict[str, list[Message]]()
    for feature, difference, _ in claims:
        old, new = difference.old, difference.new
        if old and difference.kind == "turn":
            turns.setdefault(feature, []).append(old)
        elif old:
            sent, now = excerpts(old.text, new.text if new else "")
            text = f"Upstream has:\n{sent}\n\nThe agent now has:\n{now or '(nothing)'}"
            found.append(Alteration(feature, place_of(new or old), text))
        else:
            found.append(Alteration(feature, "tools" if difference.tools else "the history"))
    for feature, (first, *others) in turns.items():
        more = f", and {len(others)} later turn{'s' * (len(others) != 1)}" if others else ""
        found.append(Alteration(feature, place_of(first) + more))
    return _at_most(found)


def _notes(claims: Sequence[Held]) -> Iterator[Alteration]:
    for feature, difference, news in claims:
        if news:
            about = difference.new or difference.old
            subject = place_of(about) if about else "tools" if difference.tools else "the history"
            text = clipped("\n\n".join(news), _MAX_NOTE)
            yield Alteration(feature, f"a note at the end, on {subject}", text)


def _edited(edit: Edit) -> Iterator[Alteration]:
    feature, before, after = edit
    if before.tools != after.tools:
        yield Alteration(feature, "tools", clipped(_tools(before.tools, after.tools), _MAX_TEXT))
    if before.malformed != after.malformed:
        yield Alteration(feature, "the request's fields", "Respelled as the API reads them.")
    for old, new in zip(before.tail, after.tail, strict=True):
        if old.upstream == new.upstream or old.client is None:
            continue
        place = place_of(old.client)
        for was, now in zip_longest(old.upstream, new.upstream):
            if now is None:
                yield Alteration(feature, place, "Moved from here.")
            elif was is None:
                text = clipped(now.text, _MAX_NOTE if now.role == "user" else _MAX_TEXT)
                yield Alteration(feature, f"a new {now.role} message after {place}", text)
            elif was != now:
                yield Alteration(feature, place, _message(was, now))


def _message(was: Message, now: Message) -> str:
    parts = [f"Sent as {now.role}, not as {was.role}."] if was.role != now.role else []
    if was.reasoning != now.reasoning:
        parts.append(f"Its reasoning is now:\n{clipped(now.reasoning or '(empty)', _MAX_TEXT)}")
    for old, new in ((was.text, now.text), ("\n".join(rendered_calls(m)) for m in (was, now))):
        if old != new:
            parts.append(_replacement(old, new))
    return "\n\n".join(parts) or "Respelled as the API demands; its text is the same."


def _replacement(old: str, new: str) -> str:
    if new.startswith(old):
        return clipped(new[len(old) :].lstrip("\n"), _MAX_TEXT)
    start, end = common_ends(old, new)
    start = old.rfind("\n", 0, start) + 1
    was, now = (_to_the_lines_end(text, start, len(text) - end) for text in (old, new))
    return f"Was:\n{clipped(was, _MAX_TEXT // 2)}\n\nNow:\n{clipped(now, _MAX_TEXT)}"


def _to_the_lines_end(text: str, start: int, end: int) -> str:
    return text[start:end] + text[end : end + 200].partition("\n")[0]


def _tools(old: Sequence[Tool], new: Sequence[Tool]) -> str:
    known, names = {tool.definition for tool in old}, {tool.name for tool in new}
    lines = [f"Listed: {tool.definition}" for tool in new if tool.definition not in known]
    lines += [f"Left out: {tool.name}" for tool in old if tool.name not in names]
    return "\n".join(lines) or "In this order: " + ", ".join(tool.name for tool in new)


def _at_most(found: list[Alteration]) -> tuple[Alteration, ...]:
    """Each feature keeps its first rows, and says how many more it had."""
    by_feature: dict[str, list[Alteration]] = {}
    for one in dict.fromkeys(found):
        by_feature.setdefault(one.rewrite, []).append(one)
    kept = []
    for feature, rows in by_feature.items():
        kept += rows[:_MAX_LISTED]
        if len(rows) > _MAX_LISTED:
            kept.append(Alteration(feature, f"{len(rows) - _MAX_LISTED:,} more places"))
    return tuple(kept)
