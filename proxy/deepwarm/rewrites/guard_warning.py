"""Appends the loop guard's warning to the last result of each batch that earns one."""

from deepwarm.guard.loops import warnings
from deepwarm.prompt import Message
from deepwarm.rewrites.draft import Draft


def guard_warning(draft: Draft) -> bool:
    if draft.settings.guard.mode == "off":
        return False
    earned = warnings(draft.said, draft.start, draft.settings.guard)

    def warn(index: int, result: Message) -> Message | None:
        warning = earned.get(draft.start + index)
        return result.but(text=f"{result.text}\n\n{warning}") if warning else None

    # After a break, older warnings are put back too, but they are no news.
    return draft.each(warn) and max(earned) > next(draft.said.latest_turns())
