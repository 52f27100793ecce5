"""What the aids did in one request, as events for the ledger."""

from collections.abc import Iterator

from proxy.aids import line_edits
from proxy.aids.choice import Aids
from proxy.aids.files import succeeded
from proxy.conversations.match import Match
from proxy.prompt import Prompt, Reply


def events(said: Prompt, match: Match | None, aids: Aids, reply: Reply) -> Iterator[str]:
    yield from (f"{aid}_dormant_{reason}" for aid, reason in aids.dormant.items())
    if reply.message and not reply.fault:
        if aids.given.minimal:
            yield "bootstrap_started"
        for original in reply.message.originals:
            if original.call.name == line_edits.NAME:
                yield "hashlines_attempts"
                yield from ["hashlines_mismatches"] * bool(original.remark)
    last = match.branch.reply if match and match.reply_returned else None
    if match and last and last.originals and aids.native:
        edits = {original.call.id for original in last.originals if original.outcome}
        calls = {call.id: call for call in last.calls if call.id in edits}
        for result in said.messages[match.consumed :]:
            call = calls.pop(result.call_id, None)
            if call and succeeded(call, result, aids.native.words):
                yield "hashlines_successes"
