"""Builds the prompt for upstream: the sent slots again, then the rewritten tail and a note."""

from msgspec import Struct, structs

from deepwarm.aids.choice import NONE, Aids
from deepwarm.history.branch import Branch, Slot, Summary, assemble
from deepwarm.history.match import Match
from deepwarm.models import Model
from deepwarm.prompt import Message, Prompt
from deepwarm.rewrites import REWRITES
from deepwarm.rewrites.draft import Draft
from deepwarm.rewrites.hold import Holds, hold
from deepwarm.rewrites.sort_tools import same_tools
from deepwarm.settings import Rates, Settings

# With the longest output, a prompt may have some 655,000 tokens. The client must see its own
# history's size before that, to compact it.
_GIVE_BACK_TOKENS = 600_000


class Stable(Struct, frozen=True):
    prompt: Prompt
    slots: tuple[Slot, ...]
    applied: tuple[str, ...] = ()  # the rewrites that acted on this request
    note: str = ""
    system_edited: bool = True  # False if only the proxy can have changed the system prompt
    summary: Summary | None = None
    replayed: int = 0  # slots sent again as they were
    aids: Aids = NONE


def stabilise(
    said: Prompt,
    match: Match | None,
    model: Model,
    rates: Rates | None,
    settings: Settings,
    aids: Aids,
    new_summary: Summary | None = None,
) -> Stable:
    base = match.branch if match else None
    off = base.disabled if base else frozenset()
    holds, summary, resummarised = Holds(0, 0), None, False
    if match:
        same_setup = match.branch.aided == aids.given and _same_setup(match, said, model)
        unseen = match.branch.said.lead if aids.given.persona else 0
        holds = hold(match, said, settings.rewrites, off, same_setup, unseen)
        standing = _standing_summary(match.branch, holds.unedited, settings)
        summary = new_summary or standing
        # What follows a summary may lean on what it hides, so all of it is made anew.
        if resummarised := _text(summary) != _text(match.branch.summary):
            holds = Holds(0, holds.unedited)
    frozen = base.slots[: holds.kept] if base else ()
    tail = _tail(said, match, holds)
    draft = Draft(
        said, model, rates, settings, base, said.tools, frozen, summary, tail, said.malformed, aids
    )
    applied = [step.__name__ for step in REWRITES if step.__name__ not in off and step(draft)]

    fresh = (*draft.tail, *([holds.note] if holds.note else []))
    # An untouched message goes in today's spelling, with whatever fields it has gained.
    respelled = [
        Slot(now, (now,)) if now is not slot.said and slot.sent == (now,) and now else slot
        for slot, now in zip(frozen, match.current if match else (), strict=False)
    ]
    ours = resummarised and match and match.whole and holds.unedited == len(match.current)
    messages = assemble([*respelled, *fresh], summary)
    return Stable(
        structs.replace(said, messages=messages, tools=draft.tools, malformed=draft.malformed),
        frozen + fresh,
        tuple(dict.fromkeys([*holds.names, *applied, *(["compaction"] if ours else [])])),
        holds.note.sent[0].text if holds.note else "",
        system_edited=holds.unedited < said.lead,
        summary=summary,
        replayed=holds.kept,
        aids=aids,
    )


def _standing_summary(branch: Branch, unedited: int, settings: Settings) -> Summary | None:
    """A branch's summary, unless the client changed what it covers or could outgrow the window."""
    summary = branch.summary
    if summary is None or settings.compaction.mode != ("on" if summary.text else "dry-run"):
        return None
    stands = summary.is_true_of(branch.slots[:unedited]) and branch.full_tokens < _GIVE_BACK_TOKENS
    return summary if stands else None


def _text(summary: Summary | None) -> str:
    return summary.text if summary else ""


def verbatim(said: Prompt, match: Match | None) -> Stable:
    """The client's own prompt, with what is known of the model's turns in it."""
    return Stable(said, tuple(_tail(said, match, Holds(0, len(match.current) if match else 0))))


def _same_setup(match: Match, now: Prompt, model: Model) -> bool:
    """Whether all that is rendered before the messages is unchanged."""
    before = match.branch.said
    tools = ([t for t in p.tools if not (t.deferred and model.defers_tools)] for p in (before, now))
    return (
        match.branch.model == model.name
        and before.options.rendered == now.options.rendered
        and same_tools(*tools)
    )


def _tail(said: Prompt, match: Match | None, holds: Holds) -> list[Slot]:
    """A slot for each message past the kept ones. No recorded turn outlives an edit before it."""
    start = 0
    wrote: list[Message | None] = []
    if match:
        slots, unedited = match.branch.slots, holds.unedited
        start = match.start_of(holds.kept)
        reopened = zip(slots[holds.kept : unedited], match.current[holds.kept :], strict=False)
        wrote = [slot.wrote for slot, now in reopened if now is not None]
        if match.reply_returned and unedited == len(slots):
            wrote.append(match.branch.reply)
        if match.branch.said.options.user_id != said.options.user_id:
            wrote = []  # it may be someone else
    recorded = iter(wrote)
    return [Slot(message, (message,), next(recorded, None)) for message in said.messages[start:]]
