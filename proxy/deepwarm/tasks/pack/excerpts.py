"""Fill a budget with whole files, and with the best parts of those that are too long."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from deepwarm.tasks.pack.items import FRAME_TOKENS, HASH_DIGITS, Item, count_tokens
from deepwarm.tasks.pack.ranking import DEFINITION
from deepwarm.tasks.tree.readable_files import UnreadableFile, WorkTree

_NAMED_SHARE = 0.8  # A named file's excerpts fill this much of its room. Later files get the rest.
_BEST_TOKENS, _LEAST_TOKENS = 2400, 600  # The room of the best search result, and of the worst.
_WINDOW_LINES, _BLOCK_LINES = 40, 10
_MIN_LINES = 10
_MAX_MISFIT_FILES, _MAX_MISFIT_WINDOWS = 20, 5


def fill(
    tree: WorkTree,
    named: Sequence[str],
    ranked: Sequence[str],
    rarity: Mapping[str, float],
    focus: Callable[[str], Sequence[int]],
    budget: int,
) -> Iterator[Item]:
    """Yield items in order of importance. `focus` gives the lines of a file that surely matter."""
    left = budget - FRAME_TOKENS
    # Small named files go first, so that the room they don't need is shared among the larger ones.
    served = budget // _LEAST_TOKENS
    named = [*sorted(named[:served], key=lambda path: _size(tree, path)), *named[served:]]
    misfits = 0
    for place, path in enumerate([*named, *ranked], -len(named)):
        # The named files have the places below 0, and share what is left equally.
        share = left / -place if place < 0 else _BEST_TOKENS / math.sqrt(place + 1)
        room = min(max(share, _LEAST_TOKENS), left)
        items: list[Item] = []
        with suppress(UnreadableFile):
            file = File(path, tree.read(path))
            if file.fits(room):
                items = [file.part(0, len(file.lines))]
            else:
                room = min(room, max(room * _NAMED_SHARE, _LEAST_TOKENS)) if place < 0 else room
                items = file.excerpts(room, rarity, focus(path))
        yield from items
        left -= sum(item.tokens for item in items)
        # Near the end of the budget, few files fit. It isn't worth trying them all.
        if not items and (place >= 0 or left < _LEAST_TOKENS):
            misfits += 1
        if misfits > _MAX_MISFIT_FILES or left < FRAME_TOKENS / 2:
            return


class File:
    def __init__(self, path: str, data: bytes) -> None:
        self._path, self._hash = path, hashlib.sha256(data).hexdigest()[:HASH_DIGITS]
        text = data.decode("utf-8-sig", errors="replace")
        # Only a line feed ends a line, as for git and for editors.
        self.lines = text.removesuffix("\n").split("\n") if text else []

    def part(self, start: int, end: int) -> Item:
        body = "\n".join(self.lines[start:end])
        return Item(self._path, start + 1, end, len(self.lines), self._hash, body)

    def fits(self, room: float) -> bool:
        might = 0 < len(self.lines) < room and sum(map(len, self.lines)) < 20 * room
        return might and self.part(0, len(self.lines)).tokens <= room

    def excerpts(
        self, room: float, rarity: Mapping[str, float], focus: Sequence[int]
    ) -> list[Item]:
        """Take the best windows of lines that fit. Windows that touch become one excerpt."""
        part = cache(self.part)
        taken: list[tuple[int, int]] = []
        misfits = 0
        for start in self._best_windows(rarity, focus):
            end = min(start + _WINDOW_LINES, len(self.lines))
            if not taken:
                start, end = self._narrowed(start, end, room)
            joined = _joined([*taken, (start, end)])
            if sum(part(*span).tokens for span in joined) <= room:
                taken = joined
            elif (misfits := misfits + 1) > _MAX_MISFIT_WINDOWS:
                break
        return [part(*span) for span in taken]

    def _narrowed(self, start: int, end: int, room: float) -> tuple[int, int]:
        """Drop lines from both ends of a window that doesn't fit, but keep a useful number."""
        costs = [count_tokens(line) + 1 for line in self.lines[start:end]]
        spare = room - self.part(start, start).tokens
        while sum(costs) > spare and len(costs) >= _MIN_LINES + 2:
            start, end, costs = start + 1, end - 1, costs[1:-1]
        return start, end

    def _best_windows(self, rarity: Mapping[str, float], focus: Sequence[int]) -> list[int]:
        """Order the windows' first lines. A word counts most where the file has it least often."""
        starts = range(0, len(self.lines), _BLOCK_LINES)
        blocks = ["\n".join(self.lines[start : start + _BLOCK_LINES]).lower() for start in starts]
        defined = [" ".join(DEFINITION.findall(block)) for block in blocks]
        # There is an empty block at each end, so that every window has four.
        scores = [0.0] * (len(blocks) + 3)
        for word, weight in rarity.items():
            holders = [at for at, block in enumerate(blocks) if word in block]
            for at in holders:
                scores[at + 1] += weight * (1 + (word in defined[at])) / math.sqrt(len(holders))
        certain = sum(scores) + 1
        for line in focus:
            if 0 < line <= len(self.lines):
                scores[(line - 1) // _BLOCK_LINES + 1] += certain
        # The match is best seen in the second block: a little comes before it, and more after it.
        windows = {
            max(start - _BLOCK_LINES, 0): sum(scores[at : at + 4])
            + scores[at + 1]
            + scores[at + 2] / 2
            for at, start in enumerate(starts)
        }
        return sorted(windows, key=lambda start: -windows[start])


def _size(tree: WorkTree, path: str) -> int:
    with suppress(UnreadableFile):
        return len(tree.read(path))
    return 0


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
