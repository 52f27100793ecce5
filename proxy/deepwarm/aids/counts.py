"""What the aids did in one request, as events for the ledger."""

from collections.abc import Iterator

from deepwarm.aids import line_edits
from deepwarm.aids.choice import Aids
from deepwarm.aids.files import succeeded
from deepwarm.history.match import Match
from deepwarm.prompt import Call, Message, Prompt, Reply


def events(said: Prompt, match: Match | None, aids: Aids, reply: Reply) -> Iterator[str]:
    yield from (f"{aid}_dormant_{reason}" for aid, reason in aids.dormant.items())
    if reply.message and not reply.fault:
        yield from ["bootstrap_started"] * aids.given.minimal
        for native in _line_edits(reply.message):
            yield "hashlines_attempts"
            if aids.native and native.name == aids.native.words.read:
                yield "hashlines_mismatches"
    if match and match.reply_returned and match.branch.reply and aids.native:
        editor = aids.native.words.edit
        edits = {call.id: call for call in _line_edits(match.branch.reply) if call.name == editor}
        for result in said.messages[match.consumed :]:
            if (call := edits.pop(result.call_id, None)) and succeeded(call, result):
                yield "hashlines_successes"


def _line_edits(turn: Message) -> list[Call]:
    """The calls that the client got in place of `edit_lines`."""
    ids = {original.call.id for original in turn.originals if original.call.name == line_edits.NAME}
    return [call for call in turn.calls if call.id in ids]
