"""Tell a monitor or a person from a program that answers each reply at once."""

from deepwarm.feature import Request
from deepwarm.features.guard.steps import Step
from deepwarm.history import step as history

_PAUSE_SECONDS = 10  # A message that comes this long after a reply is a person's, or a schedule's.
_TOKENS_A_SECOND = 40  # This estimates how long the model took to write a reply.
_REMEMBERED_STOPS = 4096


class Pace:
    def __init__(self) -> None:
        self._stopped_at: dict[str, float] = {}  # The key is the id of the step before the stop.

    def is_unhurried(self, request: Request, newest: Step) -> bool:
        """Tell whether a request ends in a message that came well after the last reply or stop."""
        if not newest.ends_in_a_message:
            return False
        if (last := _last_answered(request)) is None:
            return newest.batch is None  # The pace is unknown, and the next request will show it.
        writing = last.reply.usage.output / _TOKENS_A_SECOND if last.reply.usage else 0
        since = max(last.at + writing, self._stopped_at.get(last.id, 0))
        return request.incoming.at - since >= _PAUSE_SECONDS

    def note_stop(self, request: Request) -> None:
        if len(self._stopped_at) >= _REMEMBERED_STOPS:
            self._stopped_at = {}
        if last := _last_answered(request):
            self._stopped_at[last.id] = request.incoming.at


def _last_answered(request: Request) -> history.Step | None:
    if request.match:
        return request.match.latest
    return request.link.step if request.link and request.link.relation == "extends" else None
