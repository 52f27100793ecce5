"""Builds the prompt for upstream: the sent slots again, then the rewritten tail and a note."""

from msgspec import Struct, structs

from proxy.conversations.branch import Slot
from proxy.conversations.match import Match
from proxy.models import Model
from proxy.prompt import Message, Prompt
from proxy.rewrites import REWRITES
from proxy.rewrites.draft import Draft
from proxy.rewrites.hold import Holds, hold
from proxy.rewrites.sort_tools import same_tools
from proxy.settings import Rates, Settings


class Stable(Struct, frozen=True):
    prompt: Prompt
    slots: tuple[Slot, ...]
    applied: tuple[str, ...] = ()  # the rewrites that acted on this request
    note: str = ""
    system_edited: bool = True  # False if only the proxy can have changed the system prompt


def stabilise(
    said: Prompt, match: Match | None, model: Model, rates: Rates | None, settings: Settings
) -> Stable:
    base = match.branch if match else None
    off = base.disabled if base else frozenset()
    holds = Holds(0, 0)
    if match:
        limit = len(match.current) if _same_setup(match, said, model) else 0
        holds = hold(match, said, settings.rewrites, off, limit)
    draft = Draft(
        said, model, rates, settings, base, said.tools, _tail(said, match, holds), said.malformed
    )
    applied = [step.__name__ for step in REWRITES if step.__name__ not in off and step(draft)]

    frozen = base.slots[: holds.kept] if base else ()
    fresh = (*draft.tail, *([holds.note] if holds.note else []))
    messages: list[Message] = []
    for slot, now in zip(frozen, match.current if match else (), strict=False):
        # An untouched message goes in today's spelling, with whatever fields it has gained.
        if now is not None and slot.sent == (now,):
            messages.append(now)
        else:
            messages += slot.sent
    messages += [message for slot in fresh for message in slot.sent]
    return Stable(
        structs.replace(
            said, messages=tuple(messages), tools=draft.tools, malformed=draft.malformed
        ),
        frozen + fresh,
        tuple(dict.fromkeys([*holds.names, *applied])),
        holds.note.sent[0].text if holds.note else "",
        system_edited=holds.unedited < said.lead,
    )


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
    recorded = iter(wrote)
    return [Slot(message, (message,), next(recorded, None)) for message in said.messages[start:]]
