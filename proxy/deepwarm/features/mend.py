"""Mend what the API would refuse in this request and in every later one."""

import msgspec

from deepwarm.dialects.wire import dumps
from deepwarm.feature import Draft, Feature
from deepwarm.prompt import Message, Tool, Wire

_NO_RESULT = "[deepwarm] The agent sent no result for this call. Whether it ran is unknown."
_NO_CALL = "[deepwarm] The result of a tool call that is not in this conversation:\n\n"


class Mend(Feature):
    name = "mend"
    description = "Mended what the API would have refused."
    switch = "rewrites.mend"

    def rewrite(self, draft: Draft) -> bool:
        before = (draft.malformed, draft.tools, list(draft.tail))
        draft.malformed = False
        draft.tools = tuple({t.definition: t for t in map(_with_a_type, draft.tools)}.values())
        draft.each(lambda _, message: message.but() if message.malformed else None)
        _put_results_after_their_calls(draft)
        return before != (draft.malformed, draft.tools, draft.tail)


def _with_a_type(tool: Tool) -> Tool:
    if not isinstance(tool.schema, dict) or tool.schema.get("type") is not None:
        return tool
    schema = {"type": "object", **{k: v for k, v in tool.schema.items() if k != "type"}}
    definition = dumps({**msgspec.json.decode(tool.definition), "schema": schema})
    return msgspec.structs.replace(
        tool, definition=definition, schema=schema, wire=Wire(tool.wire.value)
    )


def _put_results_after_their_calls(draft: Draft) -> None:
    """Make sure that each call has exactly one result, and that it comes right after the call."""
    messages = [slot.upstream[0] for slot in draft.tail]
    results: dict[int, list[int]] = {turn: [] for turn, m in enumerate(messages) if m.calls}
    for index, message in enumerate(messages):
        if pair := draft.pairs.get(index):
            results[pair.turn].append(index)
        elif message.role == "tool":
            draft.send(index, message.but(role="user", text=_NO_CALL + message.text, call_id=""))
    for turn, found in results.items():
        in_place = [index for place, index in enumerate(found, turn + 1) if index == place]
        misplaced, answered = found[len(in_place) :], {messages[index].call_id for index in found}
        missing = [call.id for call in messages[turn].calls if call.id not in answered]
        added = [messages[index] for index in misplaced]
        added += [Message("tool", _NO_RESULT, call_id=call_id) for call_id in missing]
        if added:
            last = turn + len(in_place)
            draft.send(last, messages[last], *added)
        for index in misplaced:
            draft.send(index)
