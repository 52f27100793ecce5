"""The steps of one tree that are kept in memory, and the bytes that they keep alive.

Only *tips* are kept, which are the steps that no later one extends. Tips share most of their
objects, so each object is counted by its uses, and charged once.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from sys import getsizeof
from threading import RLock
from typing import Any

from deepwarm.history.step import Ancestor, Slot, Step
from deepwarm.history.turns import fingerprint
from deepwarm.prompt import Message, Tool

_MAX_TIPS = 32
# These are bytes of bookkeeping, measured with tracemalloc and rounded up.
_STEP_COST, _POINTERS_COST, _ANCESTOR_COST = 4000, 32, 450
_SLOT_COST, _MESSAGE_COST, _TOOL_COST, _USE_COST = 400, 600, 400, 100
_LONG_TEXT = 200

_Part = Slot | Ancestor | Message | Tool | str | dict[str, Any] | list[Any]


class Tree:
    def __init__(self) -> None:
        self.tips: tuple[Step, ...] = ()  # The newest comes first.
        self.keys: dict[tuple[str, int], None] = {}  # The store's index lists the tree under these.
        self.size = 0
        self._uses: dict[int, int] = {}  # By the id of the object.
        self._lock = RLock()

    def add(self, step: Step) -> None:
        """Add a tip, in place of its parent if it extends that."""
        with self._lock:
            extended = self.tip(step.lineage.parent) if step.lineage.extends else None
            self._count_step(step, extended, 1)
            if extended:
                self._count_step(extended, step, -1)
            self.tips = tuple(tip for tip in self.tips if tip is not extended)
            self.keep_newest(_MAX_TIPS - 1)  # The step itself stays, even if it is an old one.
            self.tips = tuple(sorted((step, *self.tips), key=lambda tip: tip.at, reverse=True))

    def keep_newest(self, count: int) -> None:
        with self._lock:
            for tip in self.tips[count:]:
                self._count_step(tip, None, -1)
            self.tips = self.tips[:count]

    def tip(self, step_id: str | None) -> Step | None:
        return next((tip for tip in self.tips if tip.id == step_id), None)

    def containing(self, step_id: str) -> Step | None:
        """The tip that is this step, or has it as an ancestor."""
        later = (t for t in self.tips if any(a.id == step_id for a in t.lineage.ancestors[::-1]))
        return self.tip(step_id) or next(later, None)

    def tips_since(self, reply: Message) -> Sequence[Step]:
        """The steps worth aligning: those that ended in `reply`, and any made since."""
        tips, wanted = self.tips, fingerprint(reply)
        replies = enumerate(tip.reply.message for tip in tips)
        ends = [age for age, message in replies if message and fingerprint(message) == wanted]
        return tips[: ends[-1] + 1] if ends else tips

    def _count_step(self, step: Step, other: Step | None, change: int) -> None:
        """Update the counts of a step's objects, but for those that it shares with `other`."""
        self.size += change * (_STEP_COST + _POINTERS_COST * len(step.slots))
        for ours, theirs in zip_longest(_parts_of(step), _parts_of(other) if other else ()):
            pairs = zip_longest(ours, theirs or ())
            self._count([part for part, same in pairs if part is not same], change)

    def _count(self, parts: Iterable[_Part | None], change: int) -> None:
        for part in filter(None, parts):
            before = self._uses.pop(id(part), 0)
            if before + change:
                self._uses[id(part)] = before + change
            if not before or not before + change:
                size, inner = _weigh(part)
                self.size += change * size
                self._count(inner, change)


def _parts_of(step: Step) -> Iterator[Sequence[_Part | None]]:
    yield from (step.slots, step.client.messages, step.client.tools, step.upstream.tools)
    yield step.lineage.ancestors
    yield step.reply.message, step.state.summary.text if step.state.summary else None


def _weigh(part: _Part) -> tuple[int, Iterable[_Part | None]]:
    """The bytes of the object itself, and the objects that it holds."""
    if isinstance(part, str):
        return _USE_COST + part.__sizeof__(), ()
    if isinstance(part, Ancestor):
        return _ANCESTOR_COST, ()
    if isinstance(part, Tool):
        return _TOOL_COST, (part.definition, part.wire.value)
    if isinstance(part, Slot):
        told = chain.from_iterable((part.told or {}).values())
        return _SLOT_COST, (part.client, part.model, *part.upstream, *told)
    if isinstance(part, Message):
        calls = (call.arguments for call in part.calls)
        originals = (text for o in part.originals for text in (o.call.arguments, o.outcome))
        held = part.wire.value, part.text, part.reasoning, *part.media, *calls, *originals
        return _MESSAGE_COST, held
    return _weigh_json(part)


def _weigh_json(value: object) -> tuple[int, list[str]]:
    """Weigh any JSON. Long texts are returned apart, since steps share them and they count once."""
    size, texts, waiting = _USE_COST, [], [value]
    while waiting:
        if isinstance(item := waiting.pop(), str) and len(item) > _LONG_TEXT:
            texts.append(item)
            continue
        size += getsizeof(item)
        if isinstance(item, dict):
            waiting += item.values()
            size += sum(map(len, item))
        elif isinstance(item, list):
            waiting += item
    return size, texts
