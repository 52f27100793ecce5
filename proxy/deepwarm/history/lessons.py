"""What features carry from one conversation to the next. It is hashes and positions, never text."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock

Key = tuple[str, str, str]  # These are the scope, the feature's name and the feature's own key.
_MAX_BYTES = 8 << 20
_ENTRY_BYTES = 400


class Lessons:
    """Each is JSON. The least recently learned are forgotten first."""

    def __init__(self, stored: Callable[[Key], bytes | None] = lambda _: None) -> None:
        self._stored = stored
        self._known: OrderedDict[Key, bytes] = OrderedDict()
        self._size, self._lock = 0, Lock()

    def get(self, key: Key) -> bytes | None:
        return self._known.get(key) or self._stored(key)

    def put(self, key: Key, lesson: bytes) -> None:
        with self._lock:
            if key in self._known:
                self._size -= _ENTRY_BYTES + len(self._known.pop(key))
            self._known[key] = lesson
            self._size += _ENTRY_BYTES + len(lesson)
            while self._size > _MAX_BYTES:
                self._size -= _ENTRY_BYTES + len(self._known.popitem(last=False)[1])
