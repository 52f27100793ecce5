"""Enter in the ledger what did not reach the model, once for each kind in each session."""

from msgspec.structs import replace

from deepwarm.dialects import losses
from deepwarm.ledger.entries import LOST, Entry, Figures
from deepwarm.ledger.faults import explain_kind, explain_loss
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.draft import Draft
from deepwarm.pipeline.request import Request


def with_losses(core: Core, request: Request, draft: Draft | None, entry: Entry) -> Entry:
    if not request.provider.native:  # What another host skips is unknown.
        return entry
    found = _new_losses(draft) if draft else {"history"} if request.is_stateful else set()
    keys = {kind: (request.scope, LOST, f"{entry.conversation} {kind}") for kind in found}
    if not (untold := sorted(kind for kind, key in keys.items() if not core.lessons.get(key))):
        return entry
    for kind in untold:
        core.lessons.put(keys[kind], b"told", entry.at)
    fault = entry.outcome.explanation or explain_kind(entry.outcome.fault)
    outcome = replace(
        entry.outcome, explanation=" ".join([fault, *map(explain_loss, untold)]).strip()
    )
    return replace(entry, outcome=outcome, figures=entry.figures | {LOST: Figures(tuple(untold))})


def _new_losses(draft: Draft) -> set[str]:
    """Only the messages that this model has not had before are looked into."""
    match, model = draft.request.match, draft.model
    is_known = match and match.parent.model == model.name
    seen = match.start_of(draft.holds.unedited) if match and is_known else 0
    if match and draft.request.skipped_because and match.latest.upstream != match.latest.client:
        seen = 0  # This request skips the mends, so its old messages are checked again.
    found = losses.in_settings(draft.client)
    for at, message in enumerate(draft.client.messages[seen:], seen):
        sent = draft.tail[at - draft.start].upstream if at >= draft.start else ()
        found |= losses.in_message(message, model, not any(one.malformed for one in sent))
    return found
