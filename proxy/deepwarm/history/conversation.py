"""The steps of one conversation that are kept in memory, and the bytes that they keep alive.

Steps share most of their objects, so each object is charged once, to the first step that has it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec

from deepwarm.history.step import Step
from deepwarm.history.turns import fingerprint
from deepwarm.prompt import Message

# The newest steps are kept, and as many tips. Older ones go in batches of this size.
_KEPT_STEPS = 32
# These are bytes of bookkeeping, measured with tracemalloc and rounded up.
_STEP_COST, _SLOT_COST, _POINTERS_COST, _MESSAGE_COST, _TOOL_COST = 2500, 300, 32, 1200, 600


class Conversation:
    def __init__(self) -> None:
        # A tip is a step that no later one extends. The newest comes first.
        self.tips: tuple[Step, ...] = ()
        self.keys: dict[tuple[str, int], None] = {}  # These find it in the store's index.
        self.size = 0
        self._steps: dict[str, Step] = {}
        self._extending: set[str] = set()  # These steps contain all of their parents.
        self._charged: set[int] = set()  # The ids of objects, which the steps keep alive.
        self._added = 0

    def add(self, step: Step, extends_parent: bool) -> None:
        parent = step.lineage.parent
        others = (tip for tip in self.tips if not (extends_parent and tip.id == parent))
        self.tips = (step, *others)[:_KEPT_STEPS]
        if extends_parent:
            self._extending.add(step.id)
        self._charge(step)
        self._added += 1
        if self._added % _KEPT_STEPS == 0:
            steps = list(self._steps.values())
            older = [step for step in steps[:-_KEPT_STEPS] if step in self.tips]
            self.keep_only(older + steps[-_KEPT_STEPS:])

    def keep_only(self, steps: Sequence[Step]) -> None:
        """Drop all other steps, and charge these afresh. They come oldest first."""
        self.tips = tuple(tip for tip in self.tips if tip in steps)
        self._extending &= {step.id for step in steps}
        self._steps, self._charged, self.size = {}, set(), 0
        for step in steps:
            self._charge(step)

    def tips_since(self, reply: Message) -> Sequence[Step]:
        """The steps worth aligning: those that ended in `reply`, and any made since."""
        tips, mark = self.tips, fingerprint(reply)
        replies = enumerate(tip.reply.message for tip in tips)
        ends = [age for age, message in replies if message and fingerprint(message) == mark]
        return tips[: ends[-1] + 1] if ends else tips

    def ancestors(self, step: Step) -> Iterator[Step]:
        """The steps that this one contains whole, nearest first."""
        while step.id in self._extending and (found := self._steps.get(step.lineage.parent or "")):
            yield (step := found)

    def _charge(self, step: Step) -> None:
        parent = self._steps.get(step.lineage.parent or "")
        tail = step.slots[step.lineage.kept if parent else 0 :]
        self._steps[step.id] = step
        self.size += _STEP_COST + _POINTERS_COST * len(step.slots) + _SLOT_COST * len(tail)
        self.size += 8 * (len(step.units.upstream) + len(step.units.direct))
        in_tail = chain.from_iterable((s.client, s.model, *s.upstream) for s in tail)
        for message in (*step.client.messages, *in_tail, step.reply.message):
            if message and id(message) not in self._charged:
                self._charged.add(id(message))
                self._charge_message(message)
        for slot in tail:
            self._charge_texts(*chain.from_iterable((slot.told or {}).values()))
        self._charge_texts(step.state.summary.text if step.state.summary else "")
        for tool in (*step.client.tools, *step.upstream.tools):
            if id(tool.definition) not in self._charged:
                self._charged.add(id(tool.definition))
                self.size += _TOOL_COST + 6 * len(tool.definition)

    def _charge_message(self, message: Message) -> None:
        self.size += _MESSAGE_COST + (
            len(msgspec.json.encode(message.media)) if message.media else 0
        )
        # Text that came in several parts is there twice: joined, and on the wire. So are arguments.
        self._charge_texts(message.text, copies=1 if message.role in ("tool", "assistant") else 2)
        self._charge_texts(*(call.arguments for call in message.calls), copies=2)
        originals = (text for o in message.originals for text in (o.call.arguments, o.outcome))
        self._charge_texts(message.reasoning or "", *originals)

    def _charge_texts(self, *texts: str, copies: int = 1) -> None:
        for text in texts:
            if id(text) not in self._charged:
                self._charged.add(id(text))
                self.size += copies * text.__sizeof__()
