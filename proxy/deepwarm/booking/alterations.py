"""Say exactly what the proxy changed in a request, and which holds were in force."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from deepwarm.context.changes import Change
from deepwarm.history.difference import Difference
from deepwarm.history.layout import place_of, rendered_calls
from deepwarm.ledger.entries import Alteration
from deepwarm.pipeline.draft import Draft, Editable, Held, Rewrite
from deepwarm.prompt import Message, Tool
from deepwarm.text.compare import Run, common_ends, common_length
from deepwarm.text.display import clipped
from deepwarm.tools.toolsets import ToolChange

_MAX_LISTED = 20
# A note has a cap of its own, so it is nearly always kept whole.
_MAX_TEXT, _MAX_NOTE = 2000, 40_000
_MAX_EDITS, _MAX_QUOTE = 5, 300  # A hold quotes so many edits, and so much of each side of one.
_LEAD_IN = 40  # A quote starts at most so many characters ahead of the difference.


def changes_in(draft: Draft) -> tuple[Alteration, ...]:
    edited = (one for edit in draft.rewrites for one in _edited(edit))
    found = _at_most([*_notes(draft.holds.claims), *edited])
    summary = draft.state.real_summary
    idle = {edit.feature for edit in draft.rewrites if edit.before == edit.after}
    for feature in draft.applied:
        if any(change.rewrite == feature for change in found):
            continue
        if held := holds_in(claim for claim in draft.holds.claims if claim.feature == feature):
            found += held
        elif summary and summary != draft.request.inherited.real_summary:
            found.append(Alteration(feature, "older turns", clipped(summary.text, _MAX_NOTE)))
        elif feature not in idle or feature == draft.request.recast_by:
            found.append(Alteration(feature, "the history"))
    return tuple(found)


def holds_in(claims: Iterable[Held]) -> tuple[Alteration, ...]:
    """Turns that are replayed can be hundreds, so each feature's have one row."""
    turns, others_by_feature = dict[str, list[Message]](), dict[str, list[Difference]]()
    for feature, difference, _ in claims:
        if difference.old and difference.kind == "turn":
            turns.setdefault(feature, []).append(difference.old)
        else:
            others_by_feature.setdefault(feature, []).append(difference)
    found: list[Alteration] = []
    for feature, differences in others_by_feature.items():
        found += dict.fromkeys(_held(feature, one) for one in differences[:_MAX_LISTED])
        found += _the_rest(feature, len(differences))
    for feature, (first, *others) in turns.items():
        more = f", and {len(others)} later turn{'s' * (len(others) != 1)}" if others else ""
        found.append(Alteration(feature, place_of(first) + more))
    return tuple(found)


def _held(feature: str, difference: Difference) -> Alteration:
    old, new = difference.old, difference.new
    if difference.tools:
        return Alteration(feature, "tools", clipped(_held_tools(difference.tools), _MAX_TEXT))
    if old is None:
        return Alteration(feature, "the history")
    change = difference.change_since_sent
    parts = [_both_sides(change, run) for run in change.runs[:_MAX_EDITS]]
    parts += ["… [more edits follow]"] * (len(change.runs) > _MAX_EDITS)
    return Alteration(feature, place_of(new or old), "\n\n".join(parts) or "Its text is the same.")


def _held_tools(change: ToolChange) -> str:
    listed, current = change.listed, change.current
    said = {
        "Upstream lists these, which the agent has withdrawn": listed.keys() - current.keys(),
        "The agent has added these, which upstream's list lacks": current.keys() - listed.keys(),
        "Upstream lists these as they were before the agent changed them": {
            name for name, now in current.items() if listed.get(name, now.meaning) != now.meaning
        },
    }
    lines = [f"{what}: {', '.join(sorted(names))}." for what, names in said.items() if names]
    return "\n".join(lines) or "The agent's tools are again as upstream lists them."


def _both_sides(change: Change, run: Run) -> str:
    sides = zip(change.lines, run, strict=True)
    sent, now = ("".join(f"{lines[at]}\n" for at in side) for lines, side in sides)
    start = max(common_length(sent, now) - _LEAD_IN, 0) if len(sent + now) > _MAX_QUOTE else 0
    return f"Upstream has:\n{_quote(sent, start)}\nThe agent now has:\n{_quote(now, start)}"


def _quote(lines: str, start: int) -> str:
    if not lines.strip():
        return "(white space)" if lines else "(nothing)"
    return "…" * bool(start) + clipped(lines[start:-1], _MAX_QUOTE)


def _notes(claims: Sequence[Held]) -> Iterator[Alteration]:
    for feature, difference, news in claims:
        if news:
            about = difference.new or difference.old
            subject = place_of(about) if about else "tools" if difference.tools else "the history"
            text = clipped("\n\n".join(news), _MAX_NOTE)
            yield Alteration(feature, f"a note at the end, on {subject}", text)


def _edited(edit: Rewrite) -> Iterator[Alteration]:
    feature, before, after = edit
    if before.tools != after.tools:
        yield Alteration(feature, "tools", clipped(_tools(before.tools, after.tools), _MAX_TEXT))
    if before.malformed != after.malformed:
        yield Alteration(feature, "the request's fields", "Respelled as the API reads them.")
    for one in after.field_edits[len(before.field_edits) :]:
        yield Alteration(feature, "the request's fields", one.description)
    calls = dict[str, tuple[int, str]]()
    for old, new in zip(before.tail, after.tail, strict=True):
        if old.upstream == new.upstream or old.client is None:
            continue
        place = place_of(old.client)
        for was, now in zip_longest(old.upstream, new.upstream):
            if now is None:
                yield Alteration(feature, place, "Moved from here.")
            elif was is None and now.role == "tool":
                calls = calls or _calls_in(after)
                number, name = calls.get(now.call_id, (0, "a tool"))
                which = f", for call {number}" if number else ""
                # A place is shown where prompts are hidden, so only the text may name the call.
                text = f"The result of {name} ({now.call_id}):\n{clipped(now.text, _MAX_TEXT)}"
                yield Alteration(feature, f"a new tool message after {place}{which}", text)
            elif was is None:
                text = clipped(now.text, _MAX_NOTE if now.role == "user" else _MAX_TEXT)
                yield Alteration(feature, f"a new {now.role} message after {place}", text)
            elif was != now:
                yield Alteration(feature, place, _message(was, now))


def _calls_in(editable: Editable) -> dict[str, tuple[int, str]]:
    """By its id, each call's number within its turn, and its tool."""
    turns = (message for slot in editable.tail for message in slot.upstream)
    return {call.id: (at, call.name) for turn in turns for at, call in enumerate(turn.calls, 1)}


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
    return text[start:end] + clipped(text[end:].partition("\n")[0], 200)


def _tools(old: Sequence[Tool], new: Sequence[Tool]) -> str:
    known, names = {tool.definition for tool in old}, {tool.name for tool in new}
    lines = [f"Listed: {tool.definition}" for tool in new if tool.definition not in known]
    lines += [f"Left out: {tool.name}" for tool in old if tool.name not in names]
    return "\n".join(lines) or "In this order: " + ", ".join(tool.name for tool in new)


def _at_most(found: list[Alteration]) -> list[Alteration]:
    """Each feature keeps its first rows, and says how many more it had."""
    by_feature: dict[str, list[Alteration]] = {}
    for one in dict.fromkeys(found):
        by_feature.setdefault(one.rewrite, []).append(one)
    kept = []
    for feature, rows in by_feature.items():
        kept += [*rows[:_MAX_LISTED], *_the_rest(feature, len(rows))]
    return kept


def _the_rest(feature: str, count: int) -> list[Alteration]:
    left = count - _MAX_LISTED
    return [Alteration(feature, f"{left:,} more places")] if left > 0 else []
