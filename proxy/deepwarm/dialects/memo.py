"""Parse only what is new in a request.

An agent sends the same history again and again. The run of items that its last body had too is
found by comparing bytes, and is cut out before the rest is parsed. The same objects come back for
it, which also makes every later comparison of them free.
"""

from collections import OrderedDict
from contextlib import suppress
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from deepwarm.dialects import wire
from deepwarm.dialects.reads import PLACEHOLDER, Reads
from deepwarm.dialects.spans import Run, Spans, spans_of
from deepwarm.dialects.wire import Json

_MIN_BODY_BYTES = 32_000  # A body with fewer bytes than this is simply parsed again.
_KEY_ITEM = 4  # Two conversations differ by the time their histories reach this item.
_GUESSES = 8  # A body is compared with this many of the latest, before it is split into items.
_FAULTS = (ValueError, LookupError, RecursionError)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_parse = msgspec.json.decode


class _Parsed(NamedTuple):
    spans: Spans
    items: list[Any]
    others: dict[str, tuple[bytes, Any]]  # The request's other fields have their bytes and values.
    reads: Reads
    values: int  # This is at least what `wire.count_values` gives.

    @property
    def size(self) -> int:
        """The body counts as it came, as it went, and as objects that the store may have let go."""
        return 3 * len(self.spans.body) + 1000 * len(self.items)


_NOTHING = _Parsed(Spans(b"", [], []), [], {}, Reads(), 0)


class Memo:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._size, self._lock = max_bytes, 0, Lock()
        self._parsed: OrderedDict[tuple[str, int], _Parsed] = OrderedDict()  # The oldest is first.

    def decode(self, body: bytes, scope: str, field: str) -> tuple[Json, bool, Reads]:
        """Do what `wire.decode` does, for a request whose history is the list in `field`.

        A field that a later one of the same name overrides is skipped, and not parsed.
        """
        if len(body) >= _MIN_BODY_BYTES:
            # The history may be too short, or have a fault that `wire.decode` names or mends.
            with suppress(*_FAULTS):
                now = self._spliced(body, scope, field) or self._split(body, scope, field)
                self._keep(_key(scope, now.spans), now)
                fields = {name: value for name, (_, value) in now.others.items()}
                return fields | {field: now.items}, False, now.reads
        return *wire.decode(body), Reads()

    def seems_to_know(self, body: bytes, scope: str) -> bool:
        """Guess, at hardly any cost, whether little of a body will have to be parsed."""
        return any(last.spans.seem_to_be_most_of(body) for last in self._latest(scope))

    def _latest(self, scope: str) -> list[_Parsed]:
        with self._lock:
            latest = list(islice(reversed(self._parsed.items()), _GUESSES))
        return [parsed for (its_scope, _), parsed in latest if its_scope == scope]

    def _spliced(self, body: bytes, scope: str, field: str) -> _Parsed | None:
        for last in self._latest(scope):
            if run := last.spans.run_in(body):
                with suppress(*_FAULTS):
                    return _around(run, last, body, field)
        return None

    def _split(self, body: bytes, scope: str, field: str) -> _Parsed:
        wire.check_size(body, values := wire.count_values(body))
        fields = _fields(body)
        raws = _items(fields[field])
        spans = spans_of(body, fields[field], raws)
        last = self._parsed.get(_key(scope, spans), _NOTHING)
        items, others = _reused(raws, 0, last), _others(fields, field, last)
        return _Parsed(spans, items, others, Reads(last.reads), values)

    def _keep(self, key: tuple[str, int], parsed: _Parsed) -> None:
        with self._lock:
            self._size += parsed.size - self._parsed.pop(key, _NOTHING).size
            self._parsed[key] = parsed
            while len(self._parsed) > 1 and self._size > self._max_bytes:
                self._size -= self._parsed.popitem(last=False)[1].size


def _around(run: Run, last: _Parsed, body: bytes, field: str) -> _Parsed:
    """Parse a body with a placeholder for the run. That must turn out to be in the history."""
    kept = slice(run.items.start, run.items.stop)
    starts, ends = (_moved(old[kept], run.shift) for old in (last.spans.starts, last.spans.ends))
    rest = b"".join((body[: starts[0]], PLACEHOLDER, body[ends[-1] :]))
    wire.check_size(body, values := last.values + wire.count_values(rest))
    fields = _fields(rest)
    raws = _items(fields[field])
    at, found = raws.index(Raw(PLACEHOLDER)), spans_of(rest, fields[field], raws)
    cut_out = len(body) - len(rest)
    starts = found.starts[:at] + starts + _moved(found.starts[at + 1 :], cut_out)
    ends = found.ends[:at] + ends + _moved(found.ends[at + 1 :], cut_out)
    items = _reused(raws[:at], 0, last) + last.items[kept]
    items += _reused(raws[at + 1 :], len(items), last)
    others = _others(fields, field, last)
    return _Parsed(Spans(body, starts, ends), items, others, Reads(last.reads), values)


def _reused(raws: list[Raw], first: int, last: _Parsed) -> list[Any]:
    places = enumerate(raws, first)
    return [last.items[at] if last.spans.has(at, raw) else _parse(raw) for at, raw in places]


def _others(fields: dict[str, Raw], field: str, last: _Parsed) -> dict[str, tuple[bytes, Any]]:
    """The history keeps its place among the fields, without its bytes."""
    texts = {name: b"null" if name == field else bytes(raw) for name, raw in fields.items()}
    return {
        name: old if (old := last.others.get(name)) and old[0] == text else (text, _parse(text))
        for name, text in texts.items()
    }


def _moved(offsets: list[int], shift: int) -> list[int]:
    return list(map(shift.__add__, offsets)) if shift else offsets


def _key(scope: str, spans: Spans) -> tuple[str, int]:
    return scope, hash(spans.body[spans.starts[_KEY_ITEM] : spans.ends[_KEY_ITEM]])
