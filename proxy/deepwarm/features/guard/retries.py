"""Stop a request that is retried again and again, and whose reply runs away each time.

Such a reply never enters the history, so no move shows the loop.
"""

from typing import NamedTuple

from cachetools import LRUCache

from deepwarm.context.facts import outline
from deepwarm.context.wrappers import words
from deepwarm.ledger.faults import RUNAWAY
from deepwarm.pipeline.feature import Request
from deepwarm.prompt import Reply

_QUIET_SECONDS = 1800  # A try that comes this long after the last one is no automatic retry.


class _Streak(NamedTuple):
    times: int = 0
    at: float = 0


class Retries:
    def __init__(self) -> None:
        self._streaks: LRUCache[int, _Streak] = LRUCache(1024)
        self._latest_at = 0.0

    def runaways(self, request: Request) -> int:
        """How many replies to this request have run away in a row."""
        if request.incoming.at - self._latest_at >= _QUIET_SECONDS:
            return 0  # This spares nearly all requests the work of making a key.
        known = self._streaks.get(_key(request))
        return known.times if known and request.incoming.at - known.at < _QUIET_SECONDS else 0

    def record(self, request: Request, reply: Reply) -> None:
        if reply.fault == RUNAWAY:
            times = self.runaways(request) + 1
            self._streaks[_key(request)] = _Streak(times, request.incoming.at)
            self._latest_at = request.incoming.at
        elif reply.message and self.runaways(request):
            self._streaks.pop(_key(request), None)


def _key(request: Request) -> int:
    """A retry has the same prompt, but its facts and reminders may have moved on."""
    prompt = request.as_received
    messages = prompt.messages
    last = next((at for at in prompt.latest_turns() if messages[at].text or messages[at].calls), -1)
    rules = (rule for message in messages[: prompt.lead] for rule in outline(message.text).rules)
    turn = (last, messages[last].text, messages[last].calls) if last >= 0 else ()
    said = ((words(m), repr(m.media)) for m in messages[last + 1 :] if m.role in ("user", "tool"))
    tools = frozenset(tool.name for tool in prompt.tools)
    return hash((request.scope, prompt.model, prompt.options, tools, turn, *rules, *said))
