"""Find where a history's items are in a body, and which of them an earlier body had too."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Raw

_GAP = re.compile(rb"[\s,]*")
_SOUGHT = 256  # An item is looked for by this many of its first bytes.
_FIRST_ITEMS = 4  # A run is looked for from each of these, as the first ones often change.
_MAX_SHIFT = 1 << 16  # What comes before it may have grown by this many bytes.


class Run(NamedTuple):
    """These items of an earlier body are in a new one byte for byte, moved by `shift`."""

    items: range
    shift: int


class Spans(NamedTuple):
    body: bytes
    starts: list[int]
    ends: list[int]

    def has(self, index: int, raw: Raw) -> bool:
        is_as_long = index < len(self.ends) and self.ends[index] - self.starts[index] == len(raw)
        return is_as_long and self.body.startswith(raw, self.starts[index])

    def seem_to_be_most_of(self, body: bytes) -> bool:
        """Tell whether a body is little longer, and has the middle items near their place."""
        middle = len(self.starts) // 2
        # An item's ids are at its start or its end, so this is the seam between two of them.
        start = max(self.starts[middle], self.ends[middle] - _SOUGHT)
        sought = self.body[start : min(self.ends[middle + 1], self.ends[middle] + 4 * _SOUGHT)]
        is_near = body.find(sought, max(start - _MAX_SHIFT, 0), start + _MAX_SHIFT) >= 0
        return is_near and len(body) - len(self.body) < 4 * _MAX_SHIFT

    def run_in(self, body: bytes) -> Run | None:
        """Find a run with most of the items. Whether it is in the history is yet to be seen."""
        for first, start in enumerate(self.starts[:_FIRST_ITEMS]):
            opening = self.body[start : min(start + _SOUGHT, self.ends[first])]
            is_in_place = body.startswith(opening, start)
            at = start if is_in_place else body.find(opening, 0, start + _MAX_SHIFT)
            stop = self._end_of_run(body, first, at - start) if at >= 0 else first
            if 2 * (stop - first) > len(self.ends):
                return Run(range(first, stop), at - start)
        return None

    def _end_of_run(self, body: bytes, first: int, shift: int) -> int:
        """Halve what is in doubt, so that no byte is compared more than twice."""
        view, done, low, high = memoryview(self.body), self.starts[first], first, len(self.ends)
        while low < high:
            middle = (low + high + 1) // 2
            if body.startswith(view[done : self.ends[middle - 1]], done + shift):
                low, done = middle, self.ends[middle - 1]
            else:
                high = middle - 1
        return low


def spans_of(body: bytes, array: Raw, items: Iterable[Raw]) -> Spans:
    """Find the items of an array that was read from a body. Any copy of it will do."""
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
