"""Finds the text that a batch's requests share, but that stands after the text that varies."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import dropwhile, groupby

from deepwarm.ledger.savings import Exchanged

_PHRASE = re.compile(r"[^\n.。,，]+[\n.。,，]*")
_MAX_CHARACTERS = 500_000
_MIN_TOKENS = 128  # The cache stores nothing much shorter.
_MAX_TOOLS = 3  # With more, the caller is an agent, whose user can't put its prompt in order.
_REMEMBERED = 100_000


class Templates:
    """Counts the opening requests that each phrase has been in, by the phrase's hash."""

    def __init__(self) -> None:
        self._seen = Counter[int]()

    def shared_too_late(self, done: Exchanged, count: Callable[[str], int]) -> int:
        """Count the tokens that would hit if they came first: none before a third request."""
        prompt = done.upstream
        if len(prompt.tools) > _MAX_TOOLS:
            return 0
        if sum(len(message.text) for message in prompt.messages) > _MAX_CHARACTERS:
            return 0
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        phrases = [one for message in prompt.messages for one in _PHRASE.findall(message.text)]
        keys = {phrase: hash((done.scope, done.model.name, phrase)) for phrase in phrases}
        self._seen.update(keys.values())
        shared = {phrase for phrase, key in keys.items() if self._seen[key] > 2}
        # Short runs, such as the equal fields of two records, are data and can't be moved.
        runs = groupby(dropwhile(shared.__contains__, phrases), shared.__contains__)
        texts = {"".join(run) for is_shared, run in runs if is_shared}
        return sum(tokens for tokens in map(count, texts) if tokens >= _MIN_TOKENS)
