"""Book a finished request: enter it in the ledger, and add its step to the history."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from deepwarm.booking.alterations import changes_in, holds_in
from deepwarm.booking.diagnosis import Diagnosis
from deepwarm.booking.losses import with_losses
from deepwarm.booking.next_step import next_step
from deepwarm.booking.parts_and_levers import with_parts
from deepwarm.history.returns import SETUPS, setups_left
from deepwarm.history.step import Lineage
from deepwarm.ledger import faults
from deepwarm.ledger.entries import Alteration, CacheEffect, Entry, Figures, Handling, Outcome
from deepwarm.ledger.savings import Exchanged
from deepwarm.ledger.sessions.titles import title
from deepwarm.pipeline.attempt import Attempt
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.draft import Draft
from deepwarm.pipeline.effects import Booked, Response
from deepwarm.pipeline.feature import Answer
from deepwarm.pipeline.holding import in_force
from deepwarm.pipeline.request import Request
from deepwarm.prompt import Prompt, Reply, Usage
from deepwarm.text.display import clipped
from deepwarm.text.keys import quoted_in
from deepwarm.text.tracebacks import log_exception

_MAX_NOTE = 1000  # The entry's changes have the rest of a longer note.


def book_answer(core: Core, request: Request, answer: Answer) -> Booked:
    stopped = Handling(
        stopped_by=answer.by,
        stopped_until=answer.until,
        spent_limit=answer.limit,
        skipped_because=request.skipped_because,
    )

    def describe(entry: Entry) -> Booked:
        if request.prompt:
            core.sessions.note_answer(request.scope, request.prompt, request.incoming.at)
        changes = (Alteration(answer.by, "the reply", answer.evidence or answer.explanation),)
        outcome = Outcome(explanation=_own_words(answer.explanation))
        entry = replace(entry, outcome=outcome, handling=replace(stopped, changes=changes))
        has_key = quoted_in(request.incoming.key, request.incoming.body, [answer.evidence])
        return Booked(request, Reply(), entry.without_excerpts() if has_key else entry)

    return _book(core, request, Response(None), stopped, describe)


def book_question(core: Core, request: Request, feature: str, response: Response) -> Booked:
    return _book_own(core, request, Handling(asked_by=feature), response)


def book_dropped(core: Core, attempt: Attempt, response: Response) -> Booked:
    handling = Handling(asked_by=attempt.screened_for, dropped=True)
    return _book_own(core, attempt.request, handling, response)


def _book_own(core: Core, request: Request, handling: Handling, response: Response) -> Booked:
    """All that the proxy's own request costs is taken off what it has saved."""

    def describe(entry: Entry) -> Booked:
        usage, spent = entry.outcome.usage, entry.outcome.cost
        saved = -spent.total if spent else None
        cache = CacheEffect(saved_tokens=-usage.miss if usage else None, saved=saved)
        figures = {handling.asked_by or "": Figures(amounts={"saved": saved or 0})}
        entry = replace(entry, cache=cache, figures=figures)
        return Booked(request, Reply(), with_parts(core, request, None, response.reply, entry))

    return _book(core, request, response, handling, describe)


def book(core: Core, attempt: Attempt, status: int | None, reply: Reply) -> Booked:
    request, draft = attempt.request, attempt.draft
    if reply.estimated:
        reply = _with_likely_input(core, attempt, reply)
    else:
        reply = _with_cache_counts(core, request, reply)

    def describe(entry: Entry) -> Booked:
        has_key = _has_key(attempt, reply)
        delivered = attempt.translator.delivered(reply) if attempt.translator else reply
        entry, corrected = replace(entry, handling=_with_the_reply(_handling(attempt), reply)), None
        if draft and attempt.prompt and entry.outcome.answered:
            try:
                entry, corrected = _record(core, draft, attempt.prompt, delivered, entry, has_key)
            except Exception:
                log_exception("A conversation could not be recorded")
                entry = replace(entry, handling=replace(entry.handling, failed=True))
        elif entry.outcome.answered:
            entry = with_losses(core, request, None, entry)
        entry = with_parts(core, request, attempt.prompt, reply, entry)
        return Booked(request, delivered, entry.without_excerpts() if has_key else entry, corrected)

    handling = Handling(skipped_because=request.skipped_because)
    return _book(core, request, Response(status, reply), handling, describe)


def _with_likely_input(core: Core, attempt: Attempt, reply: Reply) -> Reply:
    request, sent, usage = attempt.request, attempt.prompt, reply.usage
    if not (request.model and sent and usage) or usage.input:
        return reply
    done = Exchanged(request.scope, request.model, request.incoming.at, sent, sent, reply)
    try:
        hit, miss = core.savings.likely_input(done, request.match.latest if request.match else None)
    except Exception:
        log_exception("A request's input could not be estimated")
        return reply
    # A guess must not give a hit rate to a host that has given no cache counts.
    if request.provider.native or request.incoming.dialect.NAME in core.counted:
        return replace(reply, usage=Usage(hit, miss, usage.output))
    return replace(reply, usage=Usage(0, 0, usage.output, hit + miss))


def _with_cache_counts(core: Core, request: Request, reply: Reply) -> Reply:
    """An engine may leave out a count of zero. Once it has given any count, none means zero."""
    usage, dialect = reply.usage, request.incoming.dialect.NAME
    if usage and not usage.uncounted:
        core.counted.add(dialect)
    elif usage and dialect in core.counted and request.provider.self_hosted:
        return replace(reply, usage=Usage(0, usage.input, usage.output))
    return reply


def _record(
    core: Core, draft: Draft, sent: Prompt, reply: Reply, entry: Entry, has_key: bool
) -> tuple[Entry, Entry | None]:
    """Add an accepted request to the history. Give its entry, and any entry that it corrects."""
    request, at = draft.request, entry.at
    match, session = request.match, request.session
    if session.id is None:  # A title request runs beside its session's first, and may end later.
        session = core.sessions.related(request.scope, draft.client, at) or session
    figures = {} if request.skipped_because else core.runner.finish(draft, reply)
    # A usage that adds up several prompts gives the cost, and says nothing about this prompt.
    reply = replace(reply, usage=None) if reply.summed else reply
    cached = Reply() if reply.summed or reply.estimated else reply
    done = Exchanged(request.scope, draft.model, at, request.as_received, sent, cached)
    served = core.savings.follow(done, match.latest if match else None)
    cache = Diagnosis(core, draft, sent, session, served).effect()
    if served:
        saved = served.saved(request.rates) if request.rates else None
        cache = replace(cache, saved_tokens=round(served.more_misses), saved=saved)
    tree = match.parent.lineage.tree if match else request.new_id
    membership, misjudged = session.next_membership(draft.client, at, tree)
    entry = replace(
        entry,
        conversation=membership.session,
        title=title(draft.client) if session.id is None or session.role == "titled" else "",
        joined_as=session.joined_as,
        cache=cache,
        figures=figures,
    )
    entry = with_losses(core, request, draft, entry)
    before = request.session.match if request.left else match
    if before and (setups := setups_left(before.parent, draft.client)):
        draft.remember(SETUPS, setups)
    step = next_step(draft, reply, entry, Lineage(tree, request.scope, membership, has_key=has_key))
    entry = replace(entry, step=step.id)
    core.store.add(step)
    core.archive.keep(step, match.latest if match else None, request.incoming.dialect)
    core.sessions.note_answer(request.scope, draft.client, at)
    core.sessions.note(step, is_opening=not session.continues)
    for key, lesson in draft.lessons:
        core.lessons.put(key, lesson, at)
    return entry, core.ledger.correct(membership.session, misjudged) if misjudged else None


def _book(
    core: Core,
    request: Request,
    response: Response,
    handling: Handling,
    describe: Callable[[Entry], Booked],
) -> Booked:
    """Enter a request in the ledger. If `describe` raises, the request's cost is entered anyway."""
    entry = _entry(core, request, response.status, response.reply, handling)
    try:
        return _enter(core, describe(entry))
    except Exception:
        log_exception("Only the cost of a request is booked")
    booked = Booked(request, Reply(), replace(entry, handling=replace(handling, failed=True)))
    try:
        return _enter(core, booked)
    except Exception:
        log_exception("A request could not be booked")
        return booked


def _enter(core: Core, booked: Booked) -> Booked:
    request, entry = booked.request, booked.entry
    if entry.handling.failed and entry.outcome.cost and not entry.conversation:
        entry = replace(entry, conversation=request.session.stand_in)
    core.ledger.record(entry)
    return booked._replace(entry=entry)


def _entry(
    core: Core, request: Request, status: int | None, reply: Reply, handling: Handling
) -> Entry:
    """What is known of any request, accepted or not."""
    explain = _own_words if status is None else faults.explain_refusal
    outcome = Outcome(
        status=status,
        usage=reply.usage,
        cost=core.tariffs.cost_of(reply, request.rates),
        fault=reply.fault if status in (200, None) else faults.kind_of(status, reply.detail),
        explanation=reply.detail and explain(reply.detail),
        estimated=reply.estimated,
    )
    earlier = request.session.earlier if request.session.continues else None
    parent = request.match.parent if request.match else earlier
    return Entry(
        at=request.incoming.at,
        model=request.model.name if request.model else request.model_name or "unknown",
        dialect=request.incoming.dialect.NAME,
        conversation=request.session.id,
        continues=request.session.continues,
        parent=parent.id if parent else "",
        provider=request.provider.name,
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
    note = clipped("\n".join(filter(None, (message.text for message in notes))), _MAX_NOTE)
    handling = replace(handling, rewrites=draft.applied, note=note, warned_by=draft.warned_by)
    if because == "fallback":
        refused = ", ".join(sorted(draft.state.refused))
        told = f"The host refused the rewritten request. From here on, these are off: {refused}."
        return replace(handling, changes=(Alteration(because, "the whole request", told),))
    try:
        return replace(handling, changes=changes_in(draft), holds=holds_in(in_force(draft)))
    except Exception:
        log_exception("A request's changes could not be described")
        return replace(handling, failed=True)


def _with_the_reply(handling: Handling, reply: Reply) -> Handling:
    if not (by := reply.altered_by):
        return handling
    changes = (*handling.changes, Alteration(by, "the reply"))
    return replace(handling, rewrites=(*handling.rewrites, by), changes=changes)


def _own_words(message: str) -> str:
    text = message.removeprefix("deepwarm: ")
    return text[:1].upper() + text[1:] if not text.startswith("http") else text


def _has_key(attempt: Attempt, reply: Reply) -> bool:
    """Whether the key is or was in the conversation, as when an agent prints its variables."""

    def texts() -> Iterator[str]:
        if attempt.draft and attempt.draft.state.summary:
            yield attempt.draft.state.summary.text
        if message := reply.message:
            yield from (message.text, message.reasoning or "")
            yield from (text for c in message.calls for text in (c.id, c.name, c.arguments))

    incoming, match = attempt.request.incoming, attempt.request.match
    earlier = match.parent if match else attempt.request.session.earlier
    had_it = bool(earlier and earlier.lineage.has_key)
    return had_it or quoted_in(incoming.key, incoming.body, texts())
