"""What a step is found by: its reply, and for telling twins apart, what came before the reply."""

from deepwarm.history.step import Step
from deepwarm.history.turns import fingerprint
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.wrappers import is_all_context, split

Anchor = str | tuple["Anchor", ...]  # It is plain text, so that any process can hash it alike.


def anchors_at(prompt: Prompt, position: int, reply: Message) -> list[Anchor]:
    """The anchors of a reply at a position, from the most exact to the reply alone."""
    mark, before = fingerprint(reply), prompt.messages[:position]
    first = next((m for m in before if not is_all_context(m)), reply)
    last = next((m for m in reversed(before) if not is_all_context(m)), reply)
    # The ends of a message tell twins apart well enough, at a cost that doesn't grow with it.
    near = (mark, *((words[:512], words[-512:]) for words in (split(first).words, last.text)))
    return [(near, *(message.text for message in before[: prompt.lead])), near, mark]


def anchors_of(step: Step, with_earlier_replies: bool) -> list[Anchor]:
    earlier = (slot.model for slot in step.slots) if with_earlier_replies else ()
    anchors: list[Anchor] = [fingerprint(reply) for reply in earlier if reply]
    if reply := step.reply.message:
        anchors += anchors_at(step.client, len(step.client.messages), reply)
    return anchors
