"""What a finished request leaves behind: an entry in the ledger, and a step in its conversation."""

import logging
import secrets
from collections.abc import Iterator

from msgspec.structs import replace

from deepwarm.attempt import Attempt
from deepwarm.core import Core
from deepwarm.draft import Draft
from deepwarm.effects import Booked, Response
from deepwarm.feature import Answer
from deepwarm.history.step import Units
from deepwarm.keys import quoted_in
from deepwarm.ledger import faults
from deepwarm.ledger.breaks import changes_since, find_break
from deepwarm.ledger.entries import CacheEffect, Entry, Figures, Handling, Outcome
from deepwarm.ledger.layout import compare
from deepwarm.ledger.savings import saving
from deepwarm.ledger.tariffs import cost
from deepwarm.prompt import Prompt, Reply
from deepwarm.reading.wrappers import split
from deepwarm.request import Request
from deepwarm.stepping import next_step

log = logging.getLogger("deepwarm")
_MAX_NOTE = 1000  # The ledger keeps this many characters of a note.


def settle_answer(core: Core, request: Request, answer: Answer) -> Booked:
    handling = Handling(stopped_by=answer.by, skipped_because=request.skipped_because)
    return _book(core, request, Reply(), _entry(request, None, Reply(), handling))


def settle_question(core: Core, request: Request, feature: str, response: Response) -> Booked:
    return _settle_own(core, request, Handling(asked_by=feature), response)


def settle_dropped(core: Core, attempt: Attempt, response: Response) -> Booked:
    handling = Handling(asked_by=attempt.screened_for, dropped=True)
    return _settle_own(core, attempt.request, handling, response)


def _settle_own(core: Core, request: Request, handling: Handling, response: Response) -> Booked:
    """All that the proxy's own request costs is taken off what it has saved."""
    entry = _entry(request, response.status, response.reply, handling)
    usage, spent = entry.outcome.usage, entry.outcome.cost
    saved = -spent.total if spent else None
    cache = CacheEffect(saved_tokens=-usage.miss if usage else None, saved=saved)
    figures = {handling.asked_by or "": Figures(amounts={"saved": saved or 0})}
    return _book(core, request, Reply(), replace(entry, cache=cache, figures=figures))


def settle(core: Core, attempt: Attempt, status: int | None, reply: Reply) -> Booked:
    request, draft = attempt.request, attempt.draft
    has_key = _has_key(attempt, reply)
    reply = attempt.translator.delivered(reply) if attempt.translator else reply
    entry = _entry(request, status, reply, _handling(attempt))
    if draft and attempt.prompt and entry.outcome.answered:
        try:
            entry, units = _analyse(core, draft, attempt.prompt, reply, entry)
            step = next_step(draft, reply, entry, units, has_key)
            core.store.add(step)
            _learn(core, draft)
            latest = request.match.latest if request.match else None
            core.archive.keep(step, latest, request.incoming.dialect)
        except Exception:
            log.debug("a conversation could not be recorded", exc_info=True)
            entry = replace(entry, handling=replace(entry.handling, failed=True))
    return _book(core, request, reply, entry.without_excerpts() if has_key else entry)


def _learn(core: Core, draft: Draft) -> None:
    for key, lesson in (
        core.runner.learn(draft).items() if not draft.request.skipped_because else ()
    ):
        core.lessons.put(key, lesson)
        core.archive.keep_lesson(key, lesson, draft.request.incoming.at)


def _book(core: Core, request: Request, reply: Reply, entry: Entry) -> Booked:
    core.ledger.record(entry)
    return Booked(request, reply, entry)


def _entry(request: Request, status: int | None, reply: Reply, handling: Handling) -> Entry:
    """What is known of any request, accepted or not."""
    outcome = Outcome(
        status=status,
        usage=reply.usage,
        cost=cost(reply.usage, request.rates) if reply.usage and request.rates else None,
        fault=reply.fault if status in (200, None) else faults.kind_of(status, reply.detail),
        explanation=faults.explain(reply.detail),
    )
    return Entry(
        at=request.incoming.at,
        model=request.model.name if request.model else request.model_name or "unknown",
        dialect=request.incoming.dialect.NAME,
        conversation=request.conversation,
        continues=request.match is not None,
        origin=request.incoming.origin,
        outcome=outcome,
        handling=handling,
    )


def _handling(attempt: Attempt) -> Handling:
    because, draft = attempt.request.skipped_because, attempt.draft
    handling = Handling(skipped_because=because, failed=because == "error")
    if draft is None:
        return handling
    notes = draft.holds.note.upstream if draft.holds.note else ()
    note = "\n".join(filter(None, (message.text for message in notes)))[:_MAX_NOTE]
    return replace(handling, rewrites=draft.applied, note=note, warned_by=draft.warned_by)


def _analyse(
    core: Core, draft: Draft, sent: Prompt, reply: Reply, entry: Entry
) -> tuple[Entry, Units]:
    """Add what only an accepted request has: its break, its saving and its features' figures."""
    request, model = draft.request, draft.model
    match = request.match and (request.match.left or request.match)
    skipped = bool(request.skipped_because)
    compared = compare(match.parent.upstream, sent, model) if match else None
    saved = saving(match, compared, request.as_received, sent, model, reply.usage, request.rates)
    cache = CacheEffect(saved_tokens=saved.tokens, saved=saved.money)
    if match and compared:
        unclaimed = draft.holds.unclaimed if match.proven and not skipped else None
        changes = changes_since(match, compared, model, unclaimed)
        broke = find_break(match, changes, compared, reply.usage, request.rates, entry.at, skipped)
        churn = tuple(change.kind for change in changes)
        cache = replace(cache, broke=broke, churn=churn, prefix_changed=bool(churn))
        if broke and (expected := core.runner.explain(draft)):
            broke, changed = expected.instead_of(broke), expected.prefix_changed
            cache = replace(cache, broke=broke, churn=(), prefix_changed=changed)
    else:
        entry = replace(entry, conversation=secrets.token_hex(8), title=_title(draft.client))
    figures = {} if skipped else core.runner.count(draft, reply)
    return replace(entry, cache=cache, figures=figures), saved.units


def _has_key(attempt: Attempt, reply: Reply) -> bool:
    """Whether the key is or was in the conversation, as when an agent prints its variables."""

    def texts() -> Iterator[str]:
        if attempt.draft and attempt.draft.state.summary:
            yield attempt.draft.state.summary.text
        if message := reply.message:
            yield from (message.text, message.reasoning or "")
            yield from (text for c in message.calls for text in (c.id, c.name, c.arguments))

    incoming, match = attempt.request.incoming, attempt.request.match
    had_it = bool(match and match.parent.lineage.has_key)
    return had_it or quoted_in(incoming.key, incoming.body, texts())


def _title(prompt: Prompt) -> str:
    spoken = (split(message).words for message in prompt.messages if message.role == "user")
    return " ".join(next(filter(None, spoken), "")[:200].split())[:80]
