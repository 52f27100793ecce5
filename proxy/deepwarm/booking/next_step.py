"""Makes the step for a finished request. It shares all that it can with the step before it."""

import secrets

from msgspec.structs import replace

from deepwarm.history.match import Match
from deepwarm.history.step import Ancestor, Lineage, Step, as_sent
from deepwarm.ledger.entries import CacheEffect, Entry
from deepwarm.pipeline.draft import Draft
from deepwarm.prompt import Reply, Wire
from deepwarm.text.compare import common_length


def next_step(draft: Draft, reply: Reply, entry: Entry, lineage: Lineage) -> Step:
    client, written = replace(draft.request.as_received, wire=Wire()), reply.message
    if written and client.prefill:
        written = written.but(text=client.prefill.text + written.text)
    step = Step(
        id=secrets.token_hex(8),
        lineage=lineage,
        at=entry.at,
        model=entry.model,
        client=client,
        upstream=replace(client, tools=draft.tools, malformed=draft.malformed),
        slots=draft.slots,
        reply=Reply(written, reply.usage, reply.fault),
        state=draft.state,
    )
    if match := draft.request.match:
        step = _sharing(step, match.latest, draft)
        step = replace(
            step, lineage=_descending(step.lineage, match, entry.cache, draft.holds.kept)
        )
    return replace(
        step, upstream=as_sent(step.upstream, step.slots, step.upstream.tools, step.state)
    )


def _sharing(step: Step, before: Step, draft: Draft) -> Step:
    """Use the earlier step's objects wherever they are equal, so that memory has each only once."""
    messages, kept = list(step.client.messages), draft.holds.kept
    for index, old in enumerate(before.client.messages[: len(messages)]):
        if old is not messages[index] and old == messages[index]:
            messages[index] = old
    if draft.request.skipped_because:  # All its slots were made anew, and most are as they were.
        kept = common_length(step.slots, before.slots)
    client_tools, upstream_tools = (
        old.tools if old.tools == new.tools else new.tools
        for old, new in ((before.client, step.client), (before.upstream, step.upstream))
    )
    return replace(
        step,
        lineage=replace(step.lineage, parent=before.id, kept=kept),
        client=replace(step.client, messages=tuple(messages), tools=client_tools),
        upstream=replace(step.upstream, tools=upstream_tools),
        slots=before.slots[:kept] + step.slots[kept:],
        state=before.state if before.state == step.state else step.state,
    )


def _descending(lineage: Lineage, match: Match, cache: CacheEffect, kept: int) -> Lineage:
    """A step that only appends contains its parent, and all of the parent's ancestors.

    Any other step contains the ancestors whose replies are among its `kept` slots.
    """
    parent = match.parent
    if not match.reply_returned or cache.churn or (cache.broke and cache.broke.expected):
        ancestors = tuple(one for one in parent.lineage.ancestors if one.length < kept)
        return replace(lineage, ancestors=ancestors)
    ancestor = Ancestor(parent.id, len(parent.slots), parent.input_tokens, parent.state)
    ancestors = (*parent.lineage.ancestors, ancestor)
    # The conversation will go on from the parent of a side request, so that one has to stay.
    is_aside = lineage.membership.aside_since != parent.lineage.membership.aside_since
    return replace(lineage, extends=parent is match.latest and not is_aside, ancestors=ancestors)
