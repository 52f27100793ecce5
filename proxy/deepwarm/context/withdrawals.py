"""Judge the lines that a block has lost: are they a clock, a secret, marked, or a single value?"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepwarm.context.clocks import moves_like_a_clock
from deepwarm.context.fact_kinds import is_a_title
from deepwarm.context.facts import Outline
from deepwarm.context.marks import Marked
from deepwarm.context.redactions import hides_a_secret, introduces_a_credential, jumps_like_a_code
from deepwarm.text.compare import Edit, digest
from deepwarm.text.values import MASK, masked, only_changed_value

# Words are set off by a space or by a full-width sign. `5` that becomes `5 000` is another number.
_MORE_WORDS = re.compile(r"[,;.]\s|(?<!\d)\s|\s+[^\s\d]|[，；。、（]|(?<=[。！？；])")
_COMMAS = (", ", "; ", "，", "；", "、")


class Withdrawal(NamedTuple):
    """Lines that the model has read, and that the client has replaced or removed."""

    block: str
    start: int  # This is where `was` begins in that block.
    was: str
    now: str
    is_volatile: bool  # The settings mark all that has changed in these lines.
    # If one value changed and nothing else did, this hash of the rest of its line identifies it.
    value_key: str


def is_a_bare_clock(old: Outline, new: Outline, edit: Edit, elapsed: float) -> bool:
    """Under a title such as "Your flight", a `Date:` is that thing's, however it moves."""
    was, now = old.text_of(edit.old), new.text_of(edit.new)
    line = old.rule_lines[edit.old[0]]
    return moves_like_a_clock(was, now, elapsed) and not is_a_title(old.lead_in(line))


def only_grows(old: Outline, new: Outline, edit: Edit) -> bool:
    """Whether each old line is still there, with whole words added at its end at most."""
    later = (new.rules[at] for at in edit.new)
    lines = [old.rules[at] for at in edit.old]
    return bool(lines) and all(any(_goes_on(line, now) for now in later) for line in lines)


def _goes_on(line: str, now: str) -> bool:
    # A full stop may give way to a comma. Any other word in its place could be a "not".
    if line.endswith((".", "。")) and now.startswith(tuple(line[:-1] + s for s in _COMMAS)):
        return True
    return now == line or bool(now.startswith(line) and _MORE_WORDS.match(now, len(line)))


def loses_a_secret(old: Outline, new: Outline, edit: Edit) -> bool:
    above = old.rules[edit.old[0] - 1] if edit.old[0] else ""
    was, now = old.text_of(edit.old), new.text_of(edit.new)
    return introduces_a_credential(above) or hides_a_secret(was, now)


def withdrawals(
    old: Outline, new: Outline, found: Sequence[Edit], volatile: Marked
) -> Iterator[Withdrawal]:
    unmarked_before = volatile.unmarked_lines(old.block)
    unmarked_after = volatile.unmarked_lines(new.block)
    shapes = list(map(masked, new.rules))
    for edit in found:
        before = [unmarked_before[at] for at in old.lines_of(edit.old) if unmarked_before[at]]
        after = [unmarked_after[at] for at in new.lines_of(edit.new) if unmarked_after[at]]
        yield Withdrawal(
            block=old.block,
            start=old.starts[old.rule_lines[edit.old[0]]],
            was=old.text_of(edit.old),
            now=new.text_of(edit.new),
            is_volatile=before == after,
            value_key=_value_key(old, new, edit, shapes) if edit.kind == "value" else "",
        )


def _value_key(old: Outline, new: Outline, edit: Edit, shapes: list[str]) -> str:
    """Lines of one shape, such as "Left: 5" under two headings, are told apart by their order."""
    at = edit.new[0]
    changed = only_changed_value(old.rules[edit.old[0]], new.rules[at])
    if changed is None or jumps_like_a_code(changed[0][0], changed[1][0]):
        return ""
    rest = new.rules[at][: changed[1].start()] + MASK + new.rules[at][changed[1].end() :]
    return digest(f"{shapes[:at].count(shapes[at])} {rest}")
