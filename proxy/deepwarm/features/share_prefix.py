"""Let new conversations share a system prompt and tools that differ only in a fact or a value.

Once two openings have differed in such a line, a fixed *pointer* takes its place, and the line goes
into a note after the first question. Openings are compared by the hashes of their lines.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.draft import note
from deepwarm.feature import Draft, Feature
from deepwarm.reading.edits import digest
from deepwarm.reading.facts import outline
from deepwarm.reading.kinds import TIME
from deepwarm.reading.marks import Marks
from deepwarm.reading.values import shape
from deepwarm.settings import Settings
from deepwarm.tokens import estimate

_POINTER = "[Part {} of this prompt is given in the first context update.]"
_PART = "Part {} of the system prompt reads:\n{}"
_MIN_TOKENS = 2000  # A fact is moved if this much that is constant follows it.
_MAX_MOVED = 24  # A prompt with more varying parts than this is data, and stays whole.
_MAX_CHARACTERS = 500_000


class _Part(NamedTuple):
    """A line, the lines of a fact, or a tool."""

    shape: str  # This is what stays the same when its values change.
    text: str
    message: int = -1
    lines: range = range(0)
    kind: str = ""  # A fact has one.


class _Opening(Struct, array_like=True):
    shapes: list[str]
    texts: list[str]
    moved: list[int]


class _Plan(NamedTuple):
    key: str
    opening: _Opening


class SharePrefix(Feature):
    name = "share_prefix"
    description = "Moved lines that differ between conversations from the system prompt to a note."
    switch = "rewrites.hold"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._never_held = Marks.of(settings.rewrites).never_held

    def rewrite(self, draft: Draft) -> bool:
        if draft.start or any(offer.system for offer in draft.state.offers.values()):
            return False
        parts = _parts(draft)
        if (key := _key(draft, parts)) is None or _hits_as_it_is(draft):
            return False
        known = self.learned(draft.request, key, _Opening)
        opening = _Opening([digest(p.shape) for p in parts], [digest(p.text) for p in parts], [])
        if known:
            opening.moved = self._varying(draft, parts, known, opening)
        if opening != known:
            draft.scratch[self.name] = _Plan(key, opening)
        _move(draft, [parts[at] for at in opening.moved])
        return bool(opening.moved)

    def learn(self, draft: Draft) -> dict[str, _Opening]:
        plan: _Plan | None = draft.scratch.get(self.name)
        return {plan.key: plan.opening} if plan and not draft.request.match else {}

    def _varying(
        self, draft: Draft, parts: list[_Part], known: _Opening, now: _Opening
    ) -> list[int]:
        """The parts that have differed, and that stand before enough that has not."""
        pairs = enumerate(zip(known.shapes, now.shapes, strict=False))
        alike = next((at for at, (a, b) in pairs if a != b), min(len(known.shapes), len(parts)))
        after = [*accumulate((estimate(part.text) for part in reversed(parts[:alike])), initial=0)][
            ::-1
        ]
        moved = []
        for at, part in enumerate(parts[:alike]):
            if at not in known.moved and known.texts[at] == now.texts[at]:
                continue
            if not self._may_move(draft, part, after[at + 1]):
                break
            moved.append(at)
        return moved if len(moved) <= _MAX_MOVED else []

    def _may_move(self, draft: Draft, part: _Part, tokens_after: int) -> bool:
        settings = self.settings.rewrites
        never_held = self._never_held.lines(draft.client.messages[part.message].text)
        if not part.lines or not never_held.isdisjoint(part.text.splitlines()):
            return False
        if part.kind:
            allowed = part.kind != TIME or settings.freeze_timestamps
            return allowed and tokens_after >= min(_MIN_TOKENS, settings.hold_min_tokens)
        return settings.hold != "facts" and tokens_after >= settings.hold_min_tokens


def _parts(draft: Draft) -> list[_Part]:
    """The system prompt and the tools, in the order that they are rendered."""
    parts: list[_Part] = []
    for index, message in enumerate(draft.client.messages[: draft.client.lead]):
        if message.role == draft.client.messages[0].role and len(message.text) <= _MAX_CHARACTERS:
            parts += _parts_of(message.text, index)
    tools = draft.model.listed(draft.tools) if parts else []
    return parts + [_Part(tool.definition, tool.definition) for tool in tools]


def _parts_of(text: str, message: int) -> Iterator[_Part]:
    found, lines = outline(text), text.splitlines(keepends=True)
    rules = dict(zip(found.rule_lines, found.rules, strict=True))
    kinds = {at: fact.kind for fact in found.facts for at in range(fact.first, fact.last + 1)}
    stamped = {fact.first for fact in found.facts if fact.kind == TIME}
    for kind, run in groupby(range(len(lines)), lambda at: None if at in rules else kinds.get(at)):
        numbers = list(run)
        if kind:
            span = range(numbers[0], numbers[-1] + 1)
            yield _Part(kind, "".join(lines[span.start : span.stop]), message, span, kind)
            continue
        for at in numbers:
            line_kind = TIME if at in stamped else ""
            yield _Part(shape(rules.get(at, "")), lines[at], message, range(at, at + 1), line_kind)


def _key(draft: Draft, parts: Sequence[_Part]) -> str | None:
    """Openings with one key share a cache, and start alike. A short one has no key."""
    sizes = enumerate(accumulate(estimate(part.shape) for part in parts))
    if (enough := next((at for at, size in sizes if size >= _MIN_TOKENS), None)) is None:
        return None
    start = [part.shape for part in parts[: enough + 1]]
    return digest(repr((draft.model.name, draft.client.options.rendered, start)))


def _hits_as_it_is(draft: Draft) -> bool:
    """Whether the conversation's last request had this very system prompt, with nothing moved."""
    match, lead = draft.request.match, draft.client.lead
    sent = match.latest.upstream.messages[:lead] if match else ()
    return [m.text for m in sent] == [m.text for m in draft.client.messages[:lead]]


def _move(draft: Draft, moved: list[_Part]) -> None:
    numbered = list(enumerate(moved, 1))
    for index, own in groupby(numbered, lambda pair: pair[1].message):
        message, *added = draft.tail[index].upstream
        lines = message.text.splitlines(keepends=True)
        for number, part in reversed(list(own)):
            ending = part.text[len(part.text.rstrip("\r\n")) :]
            lines[part.lines.start : part.lines.stop] = [_POINTER.format(number) + ending]
        draft.send(index, message.but(text="".join(lines)), *added)
    if moved:
        # The note ends the opening, so the agent's first messages can be shared too.
        turns = (at for at, slot in enumerate(draft.tail) if slot.role == "assistant")
        opening = next(turns, len(draft.tail))
        told = note(_PART.format(number, part.text.rstrip("\r\n")) for number, part in numbered)
        draft.send(opening - 1, *draft.tail[opening - 1].upstream, told)
        draft.tail[0] = replace(draft.tail[0], needs=opening)
