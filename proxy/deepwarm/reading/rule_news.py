"""Say how the rules in a block have changed: the place, and the new text."""

import re

from deepwarm.reading.edits import Edit
from deepwarm.reading.facts import Outline
from deepwarm.reading.overlap import common_length
from deepwarm.reading.places import place, what_it_was
from deepwarm.reading.values import changed_values

_LONG_LINE = 600
_OPENING = re.compile(r"\s*(.{0,60}[^\W\d].{0,3}?)(?:\s|(?<=[：，]))")


def new_text(name: str, old: Outline, new: Outline, edit: Edit) -> str:
    """The old text is quoted only where nothing else identifies it, as a model may repeat it."""
    was, now = old.text_of(edit.old), new.text_of(edit.new)
    if len(edit.old) == 1 and 0 < len(now) <= _LONG_LINE:
        opening = _OPENING.match(was, 0, common_length(was, now))
        if opening and sum(rule.lstrip().startswith(opening[1]) for rule in old.rules) == 1:
            return f'In the {name}, the line that begins "{opening[1]}" now reads:\n{now}'
    # The place is named by what the model has read, or else by what it is being told.
    side, rules = (new, edit.new) if now else (old, edit.old)
    where = name + _place(name, side, side.rule_lines[rules.start])
    # Of a long line, such as a whole prompt in JSON, only the values that changed are quoted.
    if len(now) > _LONG_LINE and (parts := changed_values(was, now)):
        told = (f"Part of the {where} read:\n…{a}…\nIt now reads:\n…{b}…" for a, b in parts)
        return "\n\n".join(told)
    outcome = f"It now reads:\n{now}" if now else "That is gone, and does not apply now."
    return f"The {where} read:\n{what_it_was(was, now)}\n{outcome}"


def new_order(name: str, known: Outline, new: Outline) -> str:
    """`known` has the same lines as `new`, in the order that the model has read them."""
    was, now = known.block.splitlines(), new.block.splitlines()
    moved = [at for at, (one, other) in enumerate(zip(was, now, strict=False)) if one != other]
    quoted = "\n".join(now[moved[0] : moved[-1] + 1])
    return f"In the {name}{_place(name, new, moved[0])}, the order is now:\n{quoted}"


def _place(name: str, block: Outline, line: int) -> str:
    return place(block, line) or (" in an earlier message" if name == "context" else " at the top")
