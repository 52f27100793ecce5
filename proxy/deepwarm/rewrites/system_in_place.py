"""A later system message stays where it is, as user text, on a model that would hoist it."""

from deepwarm.prompt import Message
from deepwarm.rewrites.draft import Draft


def system_in_place(draft: Draft) -> bool:
    if not (draft.settings.rewrites.system_in_place and draft.model.hoists_system):
        return False
    first_later = draft.said.lead - draft.start

    def keep_in_place(index: int, message: Message) -> Message | None:
        if message.role != "system" or index < first_later or not message.text:
            return None
        return as_reminder(message)

    return draft.each(keep_in_place)


def as_reminder(instruction: Message) -> Message:
    """As DeepSeek renders it for Pro when it arrives in the Messages dialect."""
    text = f"<system-reminder>\n{instruction.text}\n</system-reminder>"
    return instruction.but(role="user", text=text)
