"""What is carried from one conversation to the next. It is hashes and positions, never text."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock

Key = tuple[str, str, str]  # These are the scope, the owner's name and the owner's own key.
_MAX_BYTES = 8 << 20
_ENTRY_BYTES = 400


class Lessons:
    """The least recently used are forgotten first, and may then be recalled from the state file."""

    def __init__(
        self,
        recall: Callable[[Key], bytes | None] = lambda _: None,
        keep: Callable[[Key, bytes, float], None] = lambda *_: None,
    ) -> None:
        self._recall, self._keep = recall, keep
        self._known: OrderedDict[Key, bytes] = OrderedDict()
        self._size, self._lock = 0, Lock()

    def get(self, key: Key) -> bytes | None:
        with self._lock:
            if key in self._known:
                self._known.move_to_end(key)
                return self._known[key]
        if lesson := self._recall(key):
            self._remember(key, lesson)
        return lesson

    def put(self, key: Key, lesson: bytes, at: float) -> None:
        self._remember(key, lesson)
        self._keep(key, lesson, at)

    def _remember(self, key: Key, lesson: bytes) -> None:
        with self._lock:
            if key in self._known:
                self._size -= _ENTRY_BYTES + len(self._known.pop(key))
            self._known[key] = lesson
            self._size += _ENTRY_BYTES + len(lesson)
            while self._size > _MAX_BYTES:
                self._size -= _ENTRY_BYTES + len(self._known.popitem(last=False)[1])
