"""Let new conversations share a system prompt and tools that differ only in facts or marked text.

Once two openings have differed in such a part, a fixed *pointer* takes its place, and the part goes
into a note before the first question. Openings are compared by the hashes of their parts.

A conversation keeps the pointers that it began with, since the cache has its prompt in that form.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deepwarm.context.fact_kinds import TIME
from deepwarm.context.facts import outline
from deepwarm.context.marks import Marked, Marks
from deepwarm.context.notes import has_the_tag, note, place_for_a_note
from deepwarm.history.match import ANOTHER_PROMPT
from deepwarm.pipeline.feature import Draft, Feature
from deepwarm.settings import Settings
from deepwarm.text.compare import common_length, digest
from deepwarm.text.tokens import estimate

_POINTER = "[Part {} of this prompt is given in the first context update.]"
_PART = "Part {} of the system prompt reads:\n{}"
_MARKED = "marked"
_MIN_TOKENS = 2000  # A fact is moved if this much that is constant follows it.
_MAX_MOVED = 24  # A prompt with more varying parts than this is data, and stays whole.
_MAX_CHARACTERS = 500_000


class _Part(NamedTuple):
    """A fact, marked text, a constant line or a tool."""

    text: str
    kind: str = ""  # It is empty for constant text.
    message: int = -1
    start: int = 0  # This is where it begins in its message's text.

    @property
    def shape(self) -> str:
        """What is the same in every conversation."""
        return self.kind or self.text


class _Opening(Struct, array_like=True):
    shapes: list[str]
    texts: list[str]
    moved: list[int]


class SharePrefix(Feature):
    name = "share_prefix"
    description = "Moved facts that differ between conversations from the system prompt to a note."
    switch = "rewrites.hold"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._marks = Marks.of(settings.rewrites)

    def rewrite(self, draft: Draft) -> bool:
        if draft.start or any(offer.system for offer in draft.state.offers.values()):
            return False
        match = draft.request.match
        is_the_same_prompt = match and match.likeness >= ANOTHER_PROMPT
        places = self.recall(draft.state.memory, list[int]) if is_the_same_prompt else None
        # Without tools the user's message may be the data, such as a text to translate.
        if not (draft.client.callable_tools or places) or has_the_tag(draft.client):
            return False
        parts = _parts(draft, self._marks.volatile)
        varying = [part for part in parts if part.kind]
        if places is None:
            chosen = self._choose(draft, parts)
            places = [at for at, part in enumerate(varying) if part in chosen]
        draft.remember(self.name, places)
        moved = [varying[at] for at in places if at < len(varying)]
        moved = [part for part in moved if self._may_move(draft, part, inf)]
        _move(draft, moved)
        return bool(moved)

    def _choose(self, draft: Draft, parts: list[_Part]) -> list[_Part]:
        if (key := _key(draft, parts)) is None or _hits_as_it_is(draft):
            return []
        known = self.learned(draft.request, key, _Opening)
        opening = _Opening([digest(p.shape) for p in parts], [digest(p.text) for p in parts], [])
        if known:
            opening.moved = self._varying(draft, parts, known, opening)
        if opening != known and not draft.request.match:
            draft.teach(self.name, key, opening)
        return [parts[at] for at in opening.moved]

    def _varying(
        self, draft: Draft, parts: list[_Part], known: _Opening, now: _Opening
    ) -> list[int]:
        """The parts that have differed, and that stand before enough that has not."""
        alike = common_length(known.shapes, now.shapes)
        sizes = [estimate(part.text) for part in parts[:alike]]
        after = [*accumulate(reversed(sizes), initial=0)][::-1]
        moved = []
        for at, part in enumerate(parts[:alike]):
            if at not in known.moved and known.texts[at] == now.texts[at]:
                continue
            if not self._may_move(draft, part, after[at + 1]):
                break
            moved.append(at)
        return moved if len(moved) <= _MAX_MOVED else []

    def _may_move(self, draft: Draft, part: _Part, tokens_after: float) -> bool:
        settings, end = self.settings.rewrites, part.start + len(part.text)
        never_held = self._marks.never_held.spans(draft.client.messages[part.message].text)
        if not part.kind or any(first < end and part.start < last for first, last in never_held):
            return False
        if part.kind == _MARKED:
            return settings.hold != "facts" and tokens_after >= settings.hold_min_tokens
        allowed = part.kind != TIME or settings.freeze_timestamps
        return allowed and tokens_after >= min(_MIN_TOKENS, settings.hold_min_tokens)


def _parts(draft: Draft, volatile: Marked) -> list[_Part]:
    """The system prompt and the tools, in the order that they are rendered."""
    parts: list[_Part] = []
    for index, message in enumerate(draft.client.messages[: draft.client.lead]):
        if message.role == draft.client.messages[0].role and len(message.text) <= _MAX_CHARACTERS:
            parts += _parts_of(message.text, index, volatile)
    tools = draft.model.listed(draft.tools) if parts else []
    return parts + [_Part(tool.definition) for tool in tools]


def _parts_of(text: str, message: int, volatile: Marked) -> Iterator[_Part]:
    varying = [(start, end, _MARKED) for start, end in volatile.spans(text)]
    done = 0
    for start, end, kind in sorted(varying + outline(text).fact_spans):
        if start >= done:
            yield from map(_Part, text[done:start].splitlines(keepends=True))
            yield _Part(text[start:end], kind, message, start)
            done = end
    yield from map(_Part, text[done:].splitlines(keepends=True))


def _key(draft: Draft, parts: Sequence[_Part]) -> str | None:
    """Openings with one key share a cache, and start alike. A short one has no key."""
    sizes = enumerate(accumulate(estimate(part.shape) for part in parts))
    if (enough := next((at for at, size in sizes if size >= _MIN_TOKENS), None)) is None:
        return None
    start = [part.shape for part in parts[: enough + 1]]
    return digest(repr((draft.model.name, draft.client.options.rendered, start)))


def _hits_as_it_is(draft: Draft) -> bool:
    """Whether the conversation's last request had tools and this very system prompt."""
    match, lead = draft.request.match, draft.client.lead
    sent = match.latest.upstream.messages[:lead] if match and match.latest.upstream.tools else ()
    return [m.text for m in sent] == [m.text for m in draft.client.messages[:lead]]


def _move(draft: Draft, moved: list[_Part]) -> None:
    numbered = list(enumerate(moved, 1))
    for index, own in groupby(numbered, lambda pair: pair[1].message):
        message, *added = draft.tail[index].upstream
        text = message.text
        for number, part in reversed(list(own)):
            text = (
                text[: part.start] + _POINTER.format(number) + text[part.start + len(part.text) :]
            )
        draft.send(index, message.but(text=text), *added)
    if moved:
        # The agent's own first messages come before the note, so that they can be shared too.
        turns = (at for at, slot in enumerate(draft.tail) if slot.role == "assistant")
        place = place_for_a_note(draft.client.messages[: next(turns, None)])
        told = note(_PART.format(number, part.text) for number, part in numbered)
        draft.send(place - 1, *draft.tail[place - 1].upstream, told)
        draft.tail[0] = replace(draft.tail[0], needs=place)
