"""A call that was translated for the agent goes back as the model wrote it."""

from deepwarm.aids.files import succeeded
from deepwarm.prompt import Call, Message, Original
from deepwarm.rewrites.draft import Draft


def restore_calls(draft: Draft) -> bool:
    given = draft.aids.given
    if not (given.hashlines or given.persona):
        return False
    translated: dict[str, tuple[Call, Original]] = {}

    def restore(index: int, message: Message) -> Message | None:
        slot = draft.tail[index]
        if message.role == "assistant":
            originals = {o.call.id: o for o in slot.wrote.originals} if slot.wrote else {}
            translated.clear()
            if not originals:
                return None
            translated.update(
                {c.id: (c, originals[c.id]) for c in message.calls if c.id in originals}
            )
            return message.but(originals=tuple(originals.values())).as_written
        if message.call_id not in translated or slot.said is None:
            return None
        call, original = translated[message.call_id]
        applied = original.outcome and succeeded(call, slot.said)
        parts = [original.remark, message.text, original.outcome if applied else ""]
        return message.but(text="\n\n".join(filter(None, parts)))

    return draft.each(restore)
