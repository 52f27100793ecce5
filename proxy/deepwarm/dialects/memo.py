"""Parse and write only what is new in a request.

An agent sends the same history again and again, so the `Memo` keeps each conversation's last body.
An *item* is one element of the history in a body. A *run* is a row of items that the new body
shares with the last body, byte for byte. For example:

    last body   {"messages": [SYSTEM_AT_10_00, A, B, C, D]}
    new body    {"messages": [SYSTEM_AT_10_05, A, B, C, D, E, F]}
    parsed      {"messages": [SYSTEM_AT_10_05, PLACEHOLDER, E, F]}

The run is A to D. The objects that were parsed for it last time take the placeholder's place.
Because they are the very same objects, `Reuse` can tell with `is` that they have not changed. It
then reads, writes and encodes only the system prompt, E and F.
"""

import re
import secrets
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, pairwise
from operator import is_not
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import msgspec
from cachetools import FIFOCache
from msgspec import Raw

from deepwarm.dialects import call_ids, wire
from deepwarm.dialects.wire import BLOCK_BYTES, Joined, Json
from deepwarm.prompt import Message
from deepwarm.text.compare import differing

_GAP = re.compile(rb"[\s,]*")
_SOUGHT = 256  # An item is looked for by this many of its first bytes.
_FIRST_ITEMS = 4  # A run may begin at any of this many items, since the first often change.
_MAX_SHIFT = 1 << 16  # The text before a run may have grown by this many bytes.
_MIN_BODY_BYTES = 32_000  # A body with fewer bytes than this is simply parsed again.
_KEY_ITEM = 4  # Two conversations differ by the time their histories reach this item.
_GUESSES = 8  # A run is looked for in this many of the latest bodies.
_FAULTS = (ValueError, LookupError, RecursionError)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_parse = msgspec.json.decode
_T = TypeVar("_T")
_Key = tuple[str, int]  # A scope, and the hash of one item of a conversation.
# The placeholder stands for a part of the history. It is random, so no client's text contains it.
_PLACEHOLDER = b'"%s"' % secrets.token_hex(16).encode()


class Reuse:
    """Converts a request's parts, and takes the last request's result for each unchanged part.

    Each function that is passed in must depend on its arguments alone. Its results are shared
    between requests, so nothing may change them.
    """

    def __init__(self, earlier: "Reuse | None" = None) -> None:
        self._earlier = earlier._kept if earlier else {}
        self._kept: dict[object, Any] = {}  # Inputs and results, by the function that was applied.
        self._is_in_a_memo = earlier is not None

    def each(self, convert: Callable[..., _T], *columns: Sequence[Any]) -> list[_T]:
        """Return `convert(*row, position)` for each row of the columns, which are equally long."""
        old, results = self._earlier.get(convert, ((), []))
        results = results[: len(columns[0])]
        for at in set().union(*map(differing, old, columns)):
            results[at] = convert(*(column[at] for column in columns), at)
        known = len(results)
        results += map(convert, *(column[known:] for column in columns), count(known))
        self._kept[convert] = columns, results
        return list(results)

    def groups(
        self, find_starts: Callable[[Sequence[_T]], Iterable[int]], items: Sequence[_T]
    ) -> tuple[list[Sequence[_T]], list[int]]:
        """Cut a list into groups, and return them with the position of each.

        `find_starts` yields the index of each item that opens a group. It is given the list from
        the last unchanged group on. An unchanged group is the same object as last time.
        """
        old, groups, starts = self._earlier.get(find_starts, ((), [], []))
        changed = next(differing(old, items), min(len(old), len(items)))
        kept = max(bisect_left(starts, changed) - 1, 0)
        begin = starts[kept] if kept else 0
        later = dict(zip(starts[kept:], groups[kept:], strict=True))
        found = [begin + at for at in find_starts(items[begin:])]
        groups, starts = groups[:kept], starts[:kept] + found
        for start, end in pairwise([*found, len(items)]):
            group, known = items[start:end], later.get(start, ())
            is_same = len(known) == len(group) and not any(map(is_not, known, group))
            groups.append(known if is_same else group)
        self._kept[find_starts] = items, groups, starts
        return groups, starts

    def tools(self, read: Callable[[Json], _T], listed: Sequence[Json]) -> tuple[_T, ...]:
        old, tools = self._earlier.get(read, (None, ()))
        self._kept[read] = listed, (tools := tools if old is listed else tuple(map(read, listed)))
        return tools

    def paired(self, messages: list[Message]) -> tuple[Message, ...]:
        """Pair the results with their calls, and put the results in the order of the calls."""
        first = next((at for at, message in enumerate(messages) if message.calls), len(messages))
        groups, _ = self.groups(_starts_of_turns, messages[first:])
        return (*messages[:first], *chain.from_iterable(self.each(_paired, groups)))

    def encode(self, request: Json, field: str) -> "bytes | Joined":
        """Give the bytes that `wire.encode` gives, for a request with its history in `field`."""
        if not (self._is_in_a_memo and len(items := request[field]) > 1):
            return wire.encode(request)
        parts = self.each(_encode, items)
        head, tail = wire.encode({**request, field: [Raw(_PLACEHOLDER)]}).split(_PLACEHOLDER)
        parts[0], parts[-1] = head + parts[0], parts[-1] + tail
        size = sum(map(len, parts)) + len(parts) - 1
        return Joined(parts, size) if size > 2 * BLOCK_BYTES else b",".join(parts)


def _encode(item: object, _: int) -> bytes:
    return wire.encode(item)


def _starts_of_turns(messages: Sequence[Message]) -> Iterator[int]:
    """A client may split a turn into several messages with calls. Only the first opens a group."""
    return (at for at, m in enumerate(messages) if m.calls and not (at and messages[at - 1].calls))


def _paired(group: Sequence[Message], _: int) -> Sequence[Message]:
    """Usually a turn's calls have distinct ids, and its results are in order already."""
    ids = [call.id for message in group for call in message.calls]
    answers = [message.call_id for message in group if message.role == "tool"]
    is_in_order = ids == answers and len(set(ids) - {""}) == len(ids) == len(group[0].calls)
    return group if is_in_order else call_ids.paired(list(group))


class _Run(NamedTuple):
    """These items of an earlier body are in a new one byte for byte, moved by `shift`."""

    items: range
    shift: int


class Spans(NamedTuple):
    """A body, with the offsets at which each item of its history starts and ends."""

    body: bytes
    starts: list[int]
    ends: list[int]

    def has(self, index: int, raw: Raw) -> bool:
        is_as_long = index < len(self.ends) and self.ends[index] - self.starts[index] == len(raw)
        return is_as_long and self.body.startswith(raw, self.starts[index])

    def seem_to_be_most_of(self, body: bytes) -> bool:
        """Tell whether a new body is only a little longer, and has this body's middle items."""
        middle = len(self.starts) // 2
        # Call ids tell conversations apart, and stand near where one item meets the next.
        start = max(self.starts[middle], self.ends[middle] - _SOUGHT)
        sought = self.body[start : min(self.ends[middle + 1], self.ends[middle] + 4 * _SOUGHT)]
        is_near = body.find(sought, max(start - _MAX_SHIFT, 0), start + _MAX_SHIFT) >= 0
        return is_near and len(body) - len(self.body) < 4 * _MAX_SHIFT

    def run_in(self, body: bytes) -> _Run | None:
        """Find a run with most of the items. `_around` checks that it lies in the history."""
        for first, start in enumerate(self.starts[:_FIRST_ITEMS]):
            opening = self.body[start : min(start + _SOUGHT, self.ends[first])]
            is_in_place = body.startswith(opening, start)
            at = start if is_in_place else body.find(opening, 0, start + _MAX_SHIFT)
            stop = self._end_of_run(body, first, at - start) if at >= 0 else first
            if 2 * (stop - first) > len(self.ends):
                return _Run(range(first, stop), at - start)
        return None

    def _end_of_run(self, body: bytes, first: int, shift: int) -> int:
        """Find by bisection where a run ends. Bytes that have matched are not compared again."""
        view, done, low, high = memoryview(self.body), self.starts[first], first, len(self.ends)
        while low < high:
            middle = (low + high + 1) // 2
            if body.startswith(view[done : self.ends[middle - 1]], done + shift):
                low, done = middle, self.ends[middle - 1]
            else:
                high = middle - 1
        return low


def _spans_of(body: bytes, array: Raw, items: Iterable[Raw]) -> Spans:
    """Find an array's items in its body. If the array occurs twice, either place will do."""
    opening = bytes(memoryview(array)[:_SOUGHT])
    at = body.index(opening)
    while not body.startswith(array, at):
        at = body.index(opening, at + 1)
    starts, ends, at = [], [], at + 1
    for item in items:
        gap = _GAP.match(body, at)
        assert gap
        starts.append(gap.end())
        ends.append(at := gap.end() + len(item))
    return Spans(body, starts, ends)


class _Parsed(NamedTuple):
    spans: Spans
    items: list[Any]
    others: dict[str, tuple[bytes, Any]]  # The request's other fields have their bytes and values.
    reuse: Reuse
    values: int  # This is at least what `wire.count_values` gives.

    @property
    def size(self) -> int:
        """The memo holds a body three times: as received, as parsed and as encoded again."""
        return 3 * len(self.spans.body) + 1000 * len(self.items)


_NOTHING = _Parsed(Spans(b"", [], []), [], {}, Reuse(), 0)


class Memo:
    def __init__(self, max_bytes: int) -> None:
        # A body that is over the bound by itself pushes out all others, and is still kept.
        bound = max(max_bytes, 1)
        self._parsed = FIFOCache[_Key, _Parsed](bound, lambda parsed: min(parsed.size, bound))
        self._latest_keys: list[_Key] = []  # The newest is first.
        self._lock = Lock()

    def decode(self, body: bytes, scope: str, field: str) -> tuple[Json, bool, Reuse]:
        """Do what `wire.decode` does, for a request whose history is the list in `field`.

        A field that a later one of the same name overrides is skipped, and not parsed.
        """
        if len(body) >= _MIN_BODY_BYTES:
            # The history may be too short, or have a fault that `wire.decode` names or mends.
            with suppress(*_FAULTS):
                now = self._spliced(body, scope, field) or self._split(body, scope, field)
                self._keep(_key(scope, now.spans), now)
                fields = {name: value for name, (_, value) in now.others.items()}
                return fields | {field: now.items}, False, now.reuse
        return *wire.decode(body), Reuse()

    def seems_to_know(self, body: bytes, scope: str) -> bool:
        """Guess, at hardly any cost, whether little of a body will have to be parsed."""
        return any(last.spans.seem_to_be_most_of(body) for last in self._latest(scope))

    def _latest(self, scope: str) -> list[_Parsed]:
        with self._lock:
            keys = [key for key in self._latest_keys if key[0] == scope]
            return list(filter(None, map(self._parsed.get, keys)))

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
        spans = _spans_of(body, fields[field], raws)
        with self._lock:
            last = self._parsed.get(_key(scope, spans), _NOTHING)
        items, others = _reused(raws, 0, last), _others(fields, field, last)
        return _Parsed(spans, items, others, Reuse(last.reuse), values)

    def _keep(self, key: _Key, parsed: _Parsed) -> None:
        with self._lock:
            self._parsed.pop(key, None)
            self._parsed[key] = parsed
            others = (other for other in self._latest_keys if other != key)
            self._latest_keys = [key, *others][:_GUESSES]


def _around(run: _Run, last: _Parsed, body: bytes, field: str) -> _Parsed:
    """Parse a body with a placeholder for the run. Raise if that is no item of the history."""
    kept = slice(run.items.start, run.items.stop)
    starts, ends = (_moved(old[kept], run.shift) for old in (last.spans.starts, last.spans.ends))
    rest = b"".join((body[: starts[0]], _PLACEHOLDER, body[ends[-1] :]))
    wire.check_size(body, values := last.values + wire.count_values(rest))
    fields = _fields(rest)
    raws = _items(fields[field])
    at, found = raws.index(Raw(_PLACEHOLDER)), _spans_of(rest, fields[field], raws)
    cut_out = len(body) - len(rest)
    starts = found.starts[:at] + starts + _moved(found.starts[at + 1 :], cut_out)
    ends = found.ends[:at] + ends + _moved(found.ends[at + 1 :], cut_out)
    items = _reused(raws[:at], 0, last) + last.items[kept]
    items += _reused(raws[at + 1 :], len(items), last)
    others = _others(fields, field, last)
    return _Parsed(Spans(body, starts, ends), items, others, Reuse(last.reuse), values)


def _reused(raws: list[Raw], first: int, last: _Parsed) -> list[Any]:
    places = enumerate(raws, first)
    return [last.items[at] if last.spans.has(at, raw) else _parse(raw) for at, raw in places]


def _others(fields: dict[str, Raw], field: str, last: _Parsed) -> dict[str, tuple[bytes, Any]]:
    """Parse the fields that have changed. A null keeps the history's place in their order."""
    texts = {name: b"null" if name == field else bytes(raw) for name, raw in fields.items()}
    return {
        name: old if (old := last.others.get(name)) and old[0] == text else (text, _parse(text))
        for name, text in texts.items()
    }


def _moved(offsets: list[int], shift: int) -> list[int]:
    return list(map(shift.__add__, offsets)) if shift else offsets


def _key(scope: str, spans: Spans) -> _Key:
    return scope, hash(spans.body[spans.starts[_KEY_ITEM] : spans.ends[_KEY_ITEM]])
