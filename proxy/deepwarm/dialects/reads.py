"""Keep what was worked out from a history's items, for as long as they stay the same objects.

The loops over a whole history run in C. Python code runs only for what is new.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import is_, is_not
from typing import Any, TypeVar

from msgspec import Raw

from deepwarm.dialects import call_ids, wire
from deepwarm.dialects.wire import Json
from deepwarm.prompt import Message

_T = TypeVar("_T")
# This stands in a body for a part of its history. No client can know it.
PLACEHOLDER = b'"%s"' % secrets.token_hex(16).encode()
BLOCK_BYTES = 100_000
_IN_A_BATCH = ("assistant", "tool")


class Reads:
    def __init__(self, earlier: "Reads | None" = None) -> None:
        self._earlier = earlier._kept if earlier else {}
        self._kept: dict[object, Any] = {}  # Each method keeps its results under what made them.
        self._is_in_a_memo = earlier is not None

    def each(self, read: Callable[[Any, int], _T], items: Sequence[Any]) -> list[_T]:
        """Return `read(item, position)` for each item."""
        old, results = self._earlier.get(read, ((), []))
        results = results[: len(items)]
        for at in _differing(old, items):
            results[at] = read(items[at], at)
        results += map(read, items[len(old) :], count(len(old)))
        self._kept[read] = items, results
        return list(results)

    def each_group(
        self, read: Callable[[list[Any], int], _T], groups: Iterable[tuple[int, list[Any]]]
    ) -> list[_T]:
        """Do the same for lists of items, each with the position of its first."""
        earlier, results = self._earlier.get(read, {}), {}
        for at, group in groups:
            known = earlier.get(at)
            results[at] = (
                known if known and same_objects(known[0], group) else (group, read(group, at))
            )
        self._kept[read] = results
        return [result for _, result in results.values()]

    def tools(self, read: Callable[[Json], _T], listed: Sequence[Json]) -> tuple[_T, ...]:
        old, tools = self._earlier.get(read, (None, ()))
        self._kept[read] = listed, (tools := tools if old is listed else tuple(map(read, listed)))
        return tools

    def paired(self, messages: list[Message]) -> tuple[Message, ...]:
        """Pair the results with their calls, and put them in the order of those."""
        sound = self._earlier.get(call_ids.paired, ())  # These needed neither.
        changed = (
            at
            for at in _differing(sound, messages)
            if sound[at].role in _IN_A_BATCH or messages[at].role in _IN_A_BATCH
        )
        start = _start_of_the_calls_before(messages, next(changed, min(len(sound), len(messages))))
        tail = wire.in_call_order(call_ids.paired(messages[start:]))
        end = start + next(_differing(tail, messages[start:]), len(tail))
        # A batch is sound only as a whole.
        end = end if end == len(messages) else _start_of_the_calls_before(messages, end + 1)
        self._kept[call_ids.paired] = messages[:end]
        return (*messages[:start], *tail)

    def encode(self, request: Json, field: str) -> "bytes | Joined":
        """Give the bytes that `wire.encode` gives, for a request with its history in `field`."""
        if not (self._is_in_a_memo and len(items := request[field]) > 1):
            return wire.encode(request)
        parts = self.each(_encode, items)
        head, tail = wire.encode({**request, field: [Raw(PLACEHOLDER)]}).split(PLACEHOLDER)
        parts[0], parts[-1] = head + parts[0], parts[-1] + tail
        size = sum(map(len, parts)) + len(parts) - 1
        return Joined(parts, size) if size > 2 * BLOCK_BYTES else b",".join(parts)


@dataclass(frozen=True)
class Joined:
    """A large body is joined a block at a time as it is sent, and is never whole in memory."""

    parts: list[bytes]  # Commas go between them.
    size: int

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return b",".join(self.parts)

    def blocks(self) -> Iterator[bytes]:
        parts, step = self.parts, max(len(self.parts) * BLOCK_BYTES // self.size, 1)
        for at in range(0, len(parts), step):
            yield b",".join([b"", *parts[at : at + step]] if at else parts[:step])


def same_objects(old: Sequence[object], new: Sequence[object]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))


def _differing(old: Iterable[object], new: Iterable[object]) -> Iterator[int]:
    return compress(count(), map(is_not, old, new))


def _encode(item: object, _: int) -> bytes:
    return wire.encode(item)


def _start_of_the_calls_before(messages: Sequence[Message], end: int) -> int:
    """A turn may be split into several messages with calls, so this finds the first of them."""
    start = next((at for at in reversed(range(end)) if messages[at].calls), 0)
    while start and messages[start - 1].calls:
        start -= 1
    return start
