"""Finds the tools that stand in the cache's way, because one list has them and another doesn't.

Take the lists A B C D and A C E. A request with either hits only A. Without B it would hit C too,
and without B, D and E all of its tools. Leaving such tools out saves more than their own tokens.
"""

from collections import deque
from collections.abc import Iterator

from cachetools import LRUCache

from deepwarm.ledger.breaks import Break
from deepwarm.ledger.parts import MOST_TOOLS
from deepwarm.ledger.parts.sizes import Segment, Sizes, total
from deepwarm.text.compare import common_length

_NEARLY = 0.8  # Sizes are estimates, so a hit counts as reaching a place from this share of it.


class ToolLists:
    """Remembers the latest few lists that have followed each system prompt."""

    def __init__(self) -> None:
        self._latest = LRUCache[int, deque[list[Segment]]](64)

    def in_the_way(
        self, cache: tuple[str, str], sizes: Sizes, hit: float, broke: Break | None
    ) -> Iterator[tuple[str, float]]:
        """Leave the differing tools out one by one, from the first, and yield each gain.

        A gain is the names of all the tools left out so far, one a line, and the number of tokens
        that would hit beyond those of the earlier gains.
        """
        tools, hit = sizes.tools, hit - total(sizes.opening) * sizes.correction
        latest = self._latest.setdefault(hash((cache, *sizes.opening)), deque(maxlen=4))
        if tools not in latest:
            latest.appendleft(tools)
        if len(latest) == 1 or hit >= total(tools) * sizes.correction:
            return
        other = max((one for one in latest if one != tools), key=lambda x: common_length(x, tools))
        # Pro hits only whole units, so its hit may end long before the first difference.
        shared = total(tools[: common_length(other, tools)])
        ends_at_the_difference = hit >= _NEARLY * shared * sizes.correction
        is_the_cause = broke and broke.kind == "tool-schema" and not broke.also
        differing, gone, gained = set(tools) ^ set(other), list[str](), 0.0
        for _ in range(MOST_TOOLS + 1):
            now, was = ([one for one in side if one[0] not in gone] for side in (tools, other))
            at = common_length(now, was)
            further = total(now[:at]) * sizes.correction - hit if ends_at_the_difference else 0
            if now == was and broke and is_the_cause:
                further = broke.rebilled_tokens or 0
            if gone and further > gained:
                yield "\n".join(key.removeprefix("tools/") for key in gone), further - gained
                gained = further
            at_the_difference = now[at : at + 1] + was[at : at + 1]
            gone += [one[0] for one in at_the_difference if one in differing][:1]
