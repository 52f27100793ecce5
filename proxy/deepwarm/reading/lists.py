"""The entries of an unordered list mean the same in any order. A numbered list's order is meant."""

import re
from collections.abc import Iterator, Sequence

# A bullet before a checkbox or a number is that of an ordered list.
_BULLET = re.compile(r"([ \t]*[-*+•] )(?!\[.?\]|\d+[.)] )")
_ELEMENT = re.compile(r"([ \t]*<([\w:-]+))(?:\s[^<>]*)?>")
# The shape can't show that a heading or a tag gives the order a meaning, so these words help.
_ORDERED = re.compile(
    r"order|priorit|preced|sequen|\bsteps?\b|\bfirst\b|rank|recent|<(?:step|message|turn|event)"
    r"|顺序|依次|步骤|优先|順|reihenfolge|ordre|orden|поряд",
    re.I,
)
_MAX_DEPTH = 4
_MAX_ENTRY_LINES = 200

_Entry = tuple[str, ...]


def in_known_order(known: str, block: str) -> str:
    """The block, with each unordered list's entries in the order that they have in `known`."""
    ranks: dict[frozenset[str], int] = {}
    _rank(known.split("\n"), ranks, _MAX_DEPTH)
    return "\n".join(_sorted(block.split("\n"), ranks, _MAX_DEPTH)) if ranks else block


def _rank(lines: Sequence[str], ranks: dict[frozenset[str], int], depth: int) -> None:
    for _, entries in _lists(lines) if depth else ():
        for entry in entries:
            ranks.setdefault(_identity(entry), len(ranks))
            _rank(entry[1:], ranks, depth - 1)


def _sorted(lines: Sequence[str], ranks: dict[frozenset[str], int], depth: int) -> list[str]:
    result = list(lines)
    for start, entries in _lists(lines) if depth else ():
        heading = next((line for line in reversed(lines[:start][-2:]) if line.strip()), "")
        element = _ELEMENT.match(entries[0][0])
        if len(entries) > 1 and not _ORDERED.search(heading + (element[1] if element else "")):
            # The known entries take each other's places, and a new one stays where it is.
            known = [entry for entry in entries if _identity(entry) in ranks]
            in_order = iter(sorted(known, key=lambda entry: ranks[_identity(entry)]))
            entries = [next(in_order) if _identity(e) in ranks else e for e in entries]
        inner = [line for e in entries for line in (e[0], *_sorted(e[1:], ranks, depth - 1))]
        result[start : start + len(inner)] = inner
    return result


def _identity(entry: _Entry) -> frozenset[str]:
    return frozenset(entry)


def _lists(lines: Sequence[str]) -> Iterator[tuple[int, list[_Entry]]]:
    """Each run of entries of one kind, with the line at which it starts."""
    at = 0
    while at < len(lines):
        start, entries = at, []
        first = _entry_at(lines, at)
        while first and (found := _entry_at(lines, at)) and found[0] == first[0]:
            entries.append(tuple(lines[at : found[1]]))
            at = found[1]
        if entries:
            yield start, entries
        else:
            at += 1


def _entry_at(lines: Sequence[str], at: int) -> tuple[str, int] | None:
    """How the entry that starts at a line opens, and the line after its last."""
    if at == len(lines):
        return None
    if bullet := _BULLET.match(lines[at]):
        indent, end = " " * len(bullet[1]), at + 1
        while end < len(lines) and lines[end].expandtabs(4).startswith(indent):
            end += 1
        return bullet[1], end
    if element := _ELEMENT.match(lines[at]):
        if element[0].endswith("/>"):
            return element[1], at + 1
        closing = f"</{element[2]}>"
        for end in range(at, min(at + _MAX_ENTRY_LINES, len(lines))):
            if lines[end].rstrip().endswith(closing):
                return element[1], end + 1
    return None
