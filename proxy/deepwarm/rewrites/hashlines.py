"""Labels the lines that the read tool returns with their hashes, and offers `edit_lines`."""

from deepwarm.aids import line_edits, reads
from deepwarm.dialects.wire import new_tool
from deepwarm.prompt import Call, Message
from deepwarm.rewrites.draft import Draft


def hashlines(draft: Draft) -> bool:
    native = draft.aids.native
    if not (native and draft.aids.given.hashlines):
        return False
    calls: dict[str, Call] = {}

    def annotate(index: int, message: Message) -> Message | None:
        calls.update({call.id: call for call in message.calls})
        if message.call_id not in calls or draft.tail[index].shortened:
            return None
        read = reads.parse(calls[message.call_id], message, native.words)
        return message.but(text=reads.annotated(read, native.words)) if read else None

    draft.each(annotate)
    # The API refuses a mix of strict tools and others.
    strict = all(tool.strict for tool in draft.tools)
    draft.tools += (new_tool(line_edits.NAME, line_edits.DESCRIPTION, line_edits.SCHEMA, strict),)
    return True
