"""Read only what is new in a request.

An agent sends the same history again and again. An item whose bytes are the same as in its last
request is neither parsed nor read again: the same objects come back, which also makes every later
comparison of them free.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from operator import is_
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from deepwarm.dialects import wire
from deepwarm.dialects.wire import Json

_T = TypeVar("_T")
_MIN_BODY_BYTES = 32_000  # A body with fewer bytes than this is simply parsed again.
_KEY_ITEM = 4  # Two conversations differ by the time their histories reach this item.
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode


class Reads:
    """This caches what was read from a history's items, while they stay the same objects."""

    def __init__(self, earlier: "Reads | None" = None) -> None:
        self._earlier = earlier._results if earlier else {}
        self._results: dict[int, tuple[Any, Any]] = {}

    def each(self, read: Callable[[Any, int], _T], sources: Iterable[tuple[int, Any]]) -> list[_T]:
        """Return `read(source, position)` for each source, which is an item or a list of items."""
        earlier, results = self._earlier, self._results
        for position, source in sources:
            known = earlier.get(position)
            same = known and (known[0] is source or _same_items(known[0], source))
            results[position] = known if known and same else (source, read(source, position))
        self._earlier = {}
        return [result for _, result in results.values()]


def _same_items(old: Any, new: Any) -> bool:
    return type(old) is type(new) is list and len(old) == len(new) and all(map(is_, old, new))


class _History(NamedTuple):
    raws: list[Raw]
    items: list[Any]
    reads: Reads
    size: int


class Memo:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._histories: OrderedDict[tuple[str, int], _History] = OrderedDict()

    def decode(self, body: bytes, scope: str, field: str) -> tuple[Json, bool, Reads]:
        """Do what `wire.decode` does, for a request whose history is the list in `field`."""
        if len(body) >= _MIN_BODY_BYTES:
            wire.check_size(body)
            try:
                return self._decode(body, scope, field)
            except (ValueError, LookupError, RecursionError):
                pass  # The history is too short, or has a fault that `wire.decode` names or mends.
        return *wire.decode(body), Reads()

    def _decode(self, body: bytes, scope: str, field: str) -> tuple[Json, bool, Reads]:
        fields, parse = _fields(body), msgspec.json.decode
        raws = _items(fields[field])
        key = scope, hash(bytes(raws[_KEY_ITEM]))
        last = self._histories.pop(key, None) or _History([], [], Reads(), 0)
        pairs = zip(raws, last.raws, last.items, strict=False)
        items = [item if raw == old else parse(raw) for raw, old, item in pairs]
        items += map(parse, raws[len(items) :])
        request = {name: items if name == field else parse(raw) for name, raw in fields.items()}
        reads = Reads(last.reads)
        # The body counts twice: as bytes, and as objects that the store may no longer hold.
        self._histories[key] = _History(raws, items, reads, 2 * len(body) + 1000 * len(raws))
        sizes = [history.size for history in list(self._histories.values())]
        while len(sizes) > 1 and sum(sizes) > self._max_bytes:
            self._histories.popitem(last=False)
            sizes.pop(0)
        return request, False, reads
