"""Mends what the API would refuse in this request and in every later one."""

import msgspec

from proxy.dialects.wire import dumps
from proxy.prompt import Message, Tool, Wire
from proxy.rewrites.draft import Draft

_NO_RESULT = "[deepwarm] The agent sent no result for this call. Whether it ran is unknown."
_NO_CALL = "[deepwarm] The result of a tool call that is not in this conversation:\n\n"


def mend(draft: Draft) -> bool:
    if not draft.settings.rewrites.mend:
        return False
    before = (draft.malformed, draft.tools, list(draft.tail))
    draft.malformed = False
    draft.tools = tuple({t.definition: t for t in map(_with_a_type, draft.tools)}.values())
    draft.each(lambda _, message: message.but() if message.malformed else None)
    _pair_calls_with_results(draft)
    return before != (draft.malformed, draft.tools, draft.tail)


def _with_a_type(tool: Tool) -> Tool:
    if not isinstance(tool.schema, dict) or tool.schema.get("type") is not None:
        return tool
    schema = {"type": "object", **{k: v for k, v in tool.schema.items() if k != "type"}}
    definition = dumps({**msgspec.json.decode(tool.definition), "schema": schema})
    return Tool(tool.name, definition, schema, tool.deferred, Wire(tool.wire.value))


def _pair_calls_with_results(draft: Draft) -> None:
    """Each call is followed at once by one result, and each result follows its call."""
    waiting: list[str] = []
    last = -1  # the slot in which the open batch ends

    def add_to_batch(*results: Message) -> None:
        if results:
            draft.send(last, *draft.tail[last].sent, *results)

    def close_batch() -> None:
        add_to_batch(*(Message("tool", _NO_RESULT, call_id=call_id) for call_id in waiting))

    for index, (message,) in enumerate([slot.sent for slot in draft.tail]):
        if message.role == "assistant":
            close_batch()
            waiting, last = [call.id for call in message.calls], index
        elif message.role == "tool" and message.call_id not in waiting:
            draft.send(index, message.but(role="user", text=_NO_CALL + message.text, call_id=""))
        elif message.role == "tool":
            waiting.remove(message.call_id)
            if index == last + 1:
                last = index
            else:
                add_to_batch(message)
                draft.send(index)
    close_batch()
