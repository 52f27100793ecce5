"""Puts the profile's persona in place of the system prompt, and at first its tools too."""

from deepwarm.prompt import INSTRUCTING, Message
from deepwarm.rewrites.draft import Draft
from deepwarm.rewrites.system_in_place import as_reminder


def bootstrap(draft: Draft) -> bool:
    given = draft.aids.given
    if not given.persona:
        return False
    before = list(draft.tail)
    first_later = draft.said.lead - draft.start
    for index, slot in enumerate(before):
        if slot.said and slot.said.role in INSTRUCTING:
            # As a system message, a later instruction would replace the persona on some models.
            stays = index >= first_later and not given.minimal
            draft.send(index, *([as_reminder(slot.said)] if stays else []))
    if draft.start == 0:
        draft.send(0, Message("system", given.persona), *draft.tail[0].sent)
    if given.minimal:
        draft.tools = draft.aids.first_tools
    return given.minimal or draft.tail != before
