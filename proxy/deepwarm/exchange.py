"""One request's whole path, without I/O.

`exchange` yields what it needs done, and is sent the result. Everything up to its first yield
adds to no conversation, so that part may run in a thread.

It fails open. If a feature raises, or upstream refuses a rewritten request, the client's own bytes
are sent. A request that may have been billed is never sent again, unless its reply was dropped for
calling a tool that the client has withdrawn. A budget holds whatever raises.
"""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from deepwarm.booking.entry import book, book_answer, book_dropped, book_question
from deepwarm.dialects import wire
from deepwarm.ledger import faults
from deepwarm.pipeline import outgoing
from deepwarm.pipeline.attempt import Attempt
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.effects import INTERRUPTIONS, Ask, Effect, Exchange, Response
from deepwarm.pipeline.request import Incoming, Request
from deepwarm.prompt import Reply
from deepwarm.text.keys import without_key
from deepwarm.text.tracebacks import log_exception

_Tried = Generator[Effect, Any, tuple[Attempt, Response]]


class _Named(Struct):
    model: str


def exchange(core: Core, incoming: Incoming) -> Exchange:
    """Raises only `TooDeep`, and only before its first yield."""
    request = _placed(core, _read(core, incoming))
    try:
        # The budget is asked first, so no other feature's exception can get a request past it.
        answer = core.runner.admit(request, core.ledger)
    except Exception:
        log_exception("A request could not be checked, and goes upstream as it came")
        answer, request = None, replace(request, skipped_because="error")
    if answer:
        yield answer
        yield book_answer(core, request, answer)
        return

    attempt = yield from _rewrite(core, request)
    attempt, response = yield from _send(core, attempt)
    if attempt.must_drop(response):
        yield book_dropped(core, attempt, response)
        attempt, response = yield from _send_cold(core, request)

    reply: Reply = yield attempt.relaying(core.runner, response)
    yield book(core, attempt, response.status, reply)


def _read(core: Core, incoming: Incoming) -> Request:
    """If reading raises, find only the model. That is enough to refuse a request or price it."""
    try:
        return core.read(incoming)
    except wire.TooDeep:
        raise
    except Exception:
        log_exception("A request could not be read, and goes upstream as it came")
    request = Request(
        incoming, core.provider, scope=incoming.scope(core.provider), skipped_because="error"
    )
    with suppress(*wire.WRONG_SHAPE):
        name = json.decode(incoming.body, type=_Named).model
        if model := core.provider.model(without_key(name, incoming.key), incoming.dialect.NAME):
            return replace(request, model=model, rates=core.tariffs.rates(model.name, incoming.at))
    return request


def _placed(core: Core, request: Request) -> Request:
    """Find a request's parent and session. After an exception, the session is guessed."""
    try:
        if request.skipped_because != "error":
            return core.place(request)
    except Exception:
        log_exception("A request could not be matched, and goes upstream as it came")
    request = replace(request, skipped_because="error")
    try:
        return replace(request, session=core.sessions.guess(request.scope, request.prompt))
    except Exception:
        log_exception("A request's conversation could not be guessed")
        return request


def _rewrite(core: Core, request: Request) -> Generator[Effect, Any, Attempt]:
    """Run the features' hooks, and ask upstream whatever they want to know first."""
    if request.prompt is None or request.skipped_because:
        return _unchanged(request)
    hooks = core.runner.draft(request)
    try:
        try:
            feature, prompt = next(hooks)
            while True:
                body = wire.encode(outgoing.written(request, prompt))
                headers = outgoing.headers(request, prompt)
                response: Response = yield Ask(body, feature, request.prompt.stream, headers)
                yield book_question(core, request, feature, response)
                feature, prompt = hooks.send(response.reply)
        except StopIteration as finished:
            return Attempt.of(finished.value)
    except Exception:
        log_exception("A rewrite failed, and the request goes upstream as it came")
        return _unchanged(request, because="error")


def _unchanged(request: Request, because: str = "") -> Attempt:
    try:
        return Attempt.unchanged(request, because)
    except Exception:
        log_exception("A request goes upstream as it came, and won't be remembered")
        return Attempt(replace(request, skipped_because="error"), None)


def _send(core: Core, attempt: Attempt) -> _Tried:
    """Send a request and, if upstream refuses what was made of it, the client's own."""
    refusals = core.provider.refusals
    response: Response = yield attempt.sending(core.runner, refusals if attempt.rewritten else ())
    if attempt.rewritten and _may_be_our_fault(attempt, response):
        fallback = attempt.fallback(core.runner, response.status)
        second: Response = yield fallback.sending(core.runner)
        if second.reply.fault in INTERRUPTIONS:
            return Attempt(attempt.request, fallback.body), second
        if second.status is None:
            # It may have been billed, so it gets an entry of its own.
            yield book(core, Attempt(attempt.request, fallback.body), None, second.reply)
        elif second.status not in refusals:
            return fallback, second
    return attempt, response


def _send_cold(core: Core, request: Request) -> _Tried:
    """Send the client's own request or, if that needs mending, one with the client's tools."""
    attempt = Attempt.unchanged(request, because="withdrawn_call")
    response: Response = yield attempt.sending(core.runner, core.provider.refusals)
    if response.status in core.provider.refusals and response.reply.fault not in INTERRUPTIONS:
        attempt = yield from _rewrite(core, replace(request, holds_tools=False))
        response = yield attempt.sending(core.runner)
    return attempt, response


def _may_be_our_fault(attempt: Attempt, response: Response) -> bool:
    refusals = attempt.request.provider.refusals
    if response.status not in refusals or response.reply.fault in INTERRUPTIONS:
        return False
    return faults.kind_of(400, response.reply.detail) != "context_length" or attempt.may_be_longer
