"""Follow what DeepSeek's cache holds, on sketches.

The cache stores *units*, which end at each input, each output and each prefix that two requests
share. Those are just the nodes of a radix tree of all that was sent, so this keeps that tree. Each
edge is an entry of its own, under the checksum of the path to it, so any of them is safe to lose.
"""

from typing import NamedTuple
from zlib import crc32

from deepwarm.history.lessons import Lessons
from deepwarm.ledger.sketch import MARK, Sketch
from deepwarm.reading.overlap import common_length


class Hit(NamedTuple):
    """These are lengths in the sketch."""

    unit: int  # The longest whole unit that the prompt starts with.
    prefix: int  # The longest start that it shares with any earlier one.


class CacheModel(NamedTuple):
    edges: Lessons
    scope: str
    name: str  # Each model and user id has a cache of its own.
    at: float

    def serve(self, sketch: Sketch) -> Hit:
        """Look a prompt up, and store it and its output."""
        hit, path = self._add(sketch.marks, 0)
        self._add(sketch.output, path)
        return hit

    def _add(self, marks: bytes, path: int) -> tuple[Hit, int]:
        """Walk down from the node whose path has this checksum, and give that of the end too."""
        depth = 0
        while depth < len(marks) and (edge := self.edges.get(self._key(path, marks, depth))):
            if not marks.startswith(edge, depth):
                shared = common_length(edge, marks[depth : depth + len(edge)]) // MARK * MARK
                path = self._put(path, edge[:shared])
                self._put(path, edge[shared:])
                return Hit(depth, depth + shared), self._put(path, marks[depth + shared :])
            depth, path = depth + len(edge), crc32(edge, path)
        return Hit(depth, depth), self._put(path, marks[depth:])

    def _put(self, path: int, edge: bytes) -> int:
        if edge:
            self.edges.put(self._key(path, edge, 0), edge, self.at)
        return crc32(edge, path)

    def _key(self, path: int, marks: bytes, at: int) -> tuple[str, str, str]:
        return self.scope, self.name, f"{path:x} {marks[at : at + MARK].hex()}"
