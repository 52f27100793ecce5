"""Finds the text that a batch's requests share, but that stands after the text that varies."""

import re
from collections import Counter
from itertools import dropwhile

from deepwarm.ledger.parts.sizes import Count
from deepwarm.ledger.savings import Exchanged

_PHRASE = re.compile(r"[^\n.。,，]+[\n.。,，]*")
_WINDOW = 200  # Shorter text recurs by chance, as the fields of records do.
_MAX_CHARACTERS = 500_000
_MIN_TOKENS = 128  # The cache stores nothing much shorter.
_MAX_TOOLS = 3  # With more, the caller is an agent, whose user can't put its prompt in order.
_MOSTLY = 0.85
_REMEMBERED = 100_000


class Templates:
    """Counts the opening requests that have had each *window*: the text from a phrase's start."""

    def __init__(self) -> None:
        self._seen = Counter[int]()

    def shared_too_late(self, done: Exchanged, count: Count) -> int:
        """Count the tokens that two earlier requests had too, and that would hit at the start."""
        prompt = done.upstream
        if len(prompt.tools) > _MAX_TOOLS:
            return 0
        if sum(len(message.text) for message in prompt.messages) > _MAX_CHARACTERS:
            return 0
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        text = "\n".join(message.text for message in prompt.messages)
        starts = [0, *(found.end() for found in _PHRASE.finditer(text))]
        keys = [hash((done.scope, done.model.name, text[at : at + _WINDOW])) for at in starts]
        self._seen.update(set(keys))
        # Shared windows at the very start of the prompt hit already, so they are skipped.
        seen = zip(starts, map(self._seen.__getitem__, keys), strict=True)
        late = [pair for pair in dropwhile(lambda pair: pair[1] > 2, seen) if pair[1] > 2]
        if not late:
            return 0
        # The windows of one text have been seen equally often. Only one text can come first, so
        # nothing is promised for several that come and go, such as retrieved passages.
        [(usual, windows)] = Counter(times for _, times in late).most_common(1)
        if windows < _MOSTLY * len(late):
            return 0
        runs: list[list[int]] = []  # Each has where some shared text starts and ends.
        for start in (start for start, times in late if times == usual):
            if not runs or runs[-1][1] < start:
                runs.append([start, start])
            runs[-1][1] = start + _WINDOW
        texts = {text[start:end] for start, end in runs}
        return sum(tokens for tokens in map(count, texts) if tokens >= _MIN_TOKENS)
