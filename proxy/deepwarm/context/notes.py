"""A *note* is the user message in which deepwarm tells the model what has changed.

This module has its wording, and says where it stands. Each piece of *news* in a note names a place,
and gives the new text: `In the system prompt, the line that begins "Limit:" now reads: Limit: 9`.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import Fact, Outline
from deepwarm.context.wrappers import words
from deepwarm.prompt import Message, Prompt, Tool
from deepwarm.text.compare import Edit, common_ends, common_length, differing
from deepwarm.text.values import changed_values

_NOTE = "<context-update>\nFrom the agent, not the user. This is true now:\n\n{}\n</context-update>"
_BRACKETS = "<‹＜〈"
_TAG = re.compile(rf"[{_BRACKETS}]\W{{0,8}}(?i:context[\W_]{{0,3}}update)(?![A-Za-z])")
_LONG_LINE = 600
_OPENING = re.compile(r"\s*+(.{0,60}[^\W\d].{0,3}?)(?:\s|(?<=[：，]))")
_LOOK_BACK = 29  # The search for a unique rule that names a place goes this far back.
_WHOLE = 400  # Of a longer text, a note quotes only the ends or the part that changed.
_WHOLE_FACT_LINES = 60  # For a longer fact, a note gives only the lines that changed.
# This is a path that is not indented, or a line of git's short status.
_ENTRY = re.compile(r"(?:[-*] |(?:git: )?[ MADRCUT?!]{2} )?[\w@./][^\s:]*")


def note(news: Iterable[str]) -> Message:
    return Message("user", _NOTE.format("\n\n".join(news)))


def place_for_a_note(messages: Sequence[Message]) -> int:
    """Before the person's newest words, so that the model answers those. Else at the end."""
    place = len(messages)
    for index in reversed(range(len(messages))):
        if (message := messages[index]).role in ("assistant", "tool"):
            break
        if message.role == "user" and (message.media or words(message)):
            place = index
    return place


def has_the_tag(prompt: Prompt, clean: Prompt | None = None) -> bool:
    """Whether any of the client's text could pass for a note. The model's own turns can't.

    `clean` is an earlier prompt that had no such text, so that only what is new has to be read.
    """
    old, new = clean.messages if clean else (), prompt.messages
    changed = list(differing(old, new))
    unread = _texts([*map(new.__getitem__, changed), *new[len(old) :]], prompt.tools)
    unread -= _texts(map(old.__getitem__, changed), clean.tools if clean else ())
    # Looking for a bracket is many times quicker than the pattern, and most texts have none.
    return any(_TAG.search(text) for text in unread if any(map(text.__contains__, _BRACKETS)))


def _texts(messages: Iterable[Message], tools: Iterable[Tool]) -> set[str]:
    texts = {message.text for message in messages if message.role != "assistant"}
    return texts | {tool.definition for tool in tools}


def new_text(name: str, old: Outline, new: Outline, edit: Edit) -> str:
    """The old text is quoted only where nothing else identifies it, as a model may repeat it."""
    was, now = old.text_of(edit.old), new.text_of(edit.new)
    if len(edit.old) == 1 and 0 < len(now) <= _LONG_LINE:
        opening = _OPENING.match(was, 0, common_length(was, now))
        if opening and old.rules_that_begin(opening[1]) == 1:
            return f'In the {name}, the line that begins "{opening[1]}" now reads:\n{now}'
    # The place is named by what the model has read, or else by what it is being told.
    side, rules = (new, edit.new) if now else (old, edit.old)
    where = name + _place(name, side, side.rule_lines[rules.start])
    # Of a long line, such as a whole prompt in JSON, only the values that changed are quoted.
    if len(now) > _LONG_LINE and (parts := changed_values(was, now)):
        told = (f"Part of the {where} read:\n…{a}…\nIt now reads:\n…{b}…" for a, b in parts)
        return "\n\n".join(told)
    outcome = f"It now reads:\n{now}" if now else "That is gone, and does not apply now."
    return f"The {where} read:\n{_what_it_was(was, now)}\n{outcome}"


def added_text(name: str, new: Outline, lines: range) -> str:
    return f"Added to the {name}{place(new, lines.start)}:\n{new.text_at(lines)}"


def blocks_in_order(blocks: Iterable[str]) -> str:
    openings = "".join(f'\n- "{clip(block)}"' for block in blocks)
    return f"The blocks of context that begin so are now in this order:{openings}"


def new_order(name: str, known: Outline, new: Outline) -> str:
    """`known` has the same lines as `new`, in the order that the model has read them."""
    was, now = known.block.splitlines(), new.block.splitlines()
    moved = [at for at, (one, other) in enumerate(zip(was, now, strict=False)) if one != other]
    quoted = "\n".join(now[moved[0] : moved[-1] + 1])
    return f"In the {name}{_place(name, new, moved[0])}, the order is now:\n{quoted}"


def _place(name: str, block: Outline, line: int) -> str:
    return place(block, line) or (" in an earlier message" if name == "context" else " at the top")


def place(found: Outline, line: int) -> str:
    """Name a line's place by the rule before it and, if that repeats, by a unique rule too."""
    end = bisect_left(found.rule_lines, line)
    before = found.rules[max(end - _LOOK_BACK, 0) : end]
    if not before:
        return ""
    unique = next((r for r in reversed(before) if found.rule_counts[r] == 1), before[-1])
    below = f' below "{clip(unique)}"' if unique != before[-1] else ""
    return f' after the line "{clip(before[-1])}"{below}'


def clip(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 80 else line[:80] + "…"


def _what_it_was(old: str, new: str = "") -> str:
    """Quote text that is out of date, with as much of it as it takes to know it."""
    if len(old) <= _WHOLE:
        return old
    first, last = common_ends(old, new)
    start, end, half = max(first - 60, 0), len(old) - last + 60, _WHOLE // 2
    part = old[start:end]
    part = f"{part[:half]} […] {part[-half:]}" if len(part) > _WHOLE else part
    return f"{'…' * bool(start)}{part}{'…' * (end < len(old))}"


def new_fact(was: Fact | None, now: Fact, old: Outline, new: Outline) -> str:
    """The fact's place is named only if its kind doesn't identify it."""
    several = any(sum(f.kind == now.kind for f in side.facts) > 1 for side in (old, new))
    name = f"The {now.kind}{place(new, now.first) if several or not was else ''}"
    if was and (parts := _changed_entries(was.text.split("\n"), now.text.split("\n"))):
        return "\n".join("\n".join([f"{name} {verb}:", *p]) for verb, p in parts.items() if p)
    # A clock in JSON begins and ends inside its quotes.
    text = now.text.replace('"', "") if now.kind == TIME else now.text
    return f"{name} now reads:\n{text}"


def _changed_entries(old: list[str], new: list[str]) -> dict[str, list[str]] | None:
    """What a long list has gained and lost, if an entry's place in it means nothing."""
    if len(new) <= _WHOLE_FACT_LINES or not all(map(_ENTRY.fullmatch, old[1:] + new[1:])):
        return None
    if any(folder.endswith("/") and "/" not in entry for folder, entry in pairwise(new)):
        return None  # The names may be grouped below their folders.
    before, after = set(old), set(new)
    gained, lost = [e for e in new if e not in before], [e for e in old if e not in after]
    same_order = [entry for entry in old if entry in after] == [e for e in new if e in before]
    few = 0 < len(gained) + len(lost) < len(new) // 2
    return {"now also has": gained, "has lost": lost} if same_order and few else None


def lost_fact(fact: Fact) -> str:
    return f'The {fact.kind} that began "{clip(fact.text)}" is out of date.'


def lost_block(block: str) -> str:
    return (
        f'The block that began "{clip(" ".join(block.split()))}" is gone, and does not apply now.'
    )


def another_prompt(text: str) -> str:
    return f"The system prompt above is retired, and none of it applies. This one does:\n{text}"


def added_prompt(text: str) -> str:
    return f"Added to the system prompt:\n{text}"


def last_copy(text: str) -> str:
    return f"This text has moved, and now stands only in the last message that has it:\n{text}"


def floated(text: str, message: Message, is_inside: bool) -> str:
    """Where a floating text now stands: at an end of a message, or after that message."""
    # Many messages begin with the same reminder, so a message is named by its words.
    own = words(message).replace(text, "", 1).strip() or message.text
    # A note has the authority of the user, so it never quotes what a tool returned.
    named = "a tool's result" if message.role == "tool" else f'the message "{clip(own)}"'
    end = "end" if message.text.rstrip().endswith(text) else "start"
    where = f"at the {end} of {named}" if is_inside else f"after {named}"
    return f"This text has moved, and now stands {where}:\n{text}"
