"""The loop guard warns of, and then stops, a conversation in which nothing new is being learned.

- A *move* is one turn of the model, with all that came back before its next turn.
- A *batch* is a move's calls with their results. It has *failed* if every call failed.
- A *gist* is a move's hash, without *noise* such as ids and times. A move is *stale* if an earlier
  move had its gist, and no person has said anything new since.
- A *loop* is a run of the latest moves that has reached a limit of the table in `rules.py`.
- The *trail* is the guard's memory of a session. It carries gists across a compaction.
"""

from itertools import islice
from math import inf

from deepwarm.features.guard.moves import reader_for
from deepwarm.features.guard.repeats import Runaways
from deepwarm.features.guard.retries import Retries
from deepwarm.features.guard.rules import Judge
from deepwarm.features.guard.speakers import ends_in_new_words
from deepwarm.features.guard.stops import Stops, answer, answer_to_runaways, warning
from deepwarm.features.guard.trail import Trail
from deepwarm.features.guard.waits import PAUSE_SECONDS
from deepwarm.pipeline.feature import (
    Answer,
    Currency,
    Draft,
    Feature,
    FeatureTotals,
    Ledger,
    Request,
    Section,
)
from deepwarm.prompt import Message, Reply
from deepwarm.settings import Settings
from deepwarm.text.display import counts

_MAX_REWARNED = 768  # After a break, warnings are put back for this many more moves.


class _GuardPart(Feature):
    """The guard's two features read a request in the same way."""

    switch = "guard.mode"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._reader, self._judge = reader_for(settings.guard), Judge(settings.guard)

    def _trail(self, request: Request) -> Trail:
        """Return the trail that the session's previous request left, under the name "guard"."""
        return self.recall({self.name: request.session.memory.get(Guard.name)}, Trail) or Trail()

    def _is_all_news(self, request: Request, since: int, reach: int) -> bool:
        """Rule out a loop cheaply, for the moves from the message at `since` on."""
        assert request.prompt
        prints, shortest = self._trail(request).footprints, self._judge.shortest_loop
        if not prints and len([*islice(request.prompt.latest_turns(), shortest)]) < shortest:
            return True
        return self._reader.are_news(request.prompt, since, reach, {p.calls for p in prints})


class GuardSection(Section):
    warned: int
    stopped: int

    def rows(self, currency: Currency) -> dict[str, str]:
        return {"Loop guard": counts({"warned": self.warned, "stopped": self.stopped})}


class Guard(_GuardPart):
    name = "guard"
    description = "Stopped a loop."

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._stops, self._retries = Stops(), Retries()

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        settings, prompt = self.settings.guard, request.prompt
        if prompt is None or request.skipped_because or settings.mode == "warn":
            return None
        times = self._retries.runaways(request)
        if times and (loop := self._judge.among_retries(Runaways(times, prompt.stream))):
            return answer_to_runaways(self.name, request, loop)
        if self._is_all_news(request, len(prompt.messages), self._judge.reach):
            # This saves `GuardWarning` from checking the newest move again.
            request.scratch[self.name] = next(prompt.latest_turns(), 0)
            return None
        if not (moves := self._reader.latest(prompt, self._judge.reach)):
            return None
        stopped_at = self._stops.time_of(request, moves[-1])
        moves, trail = self._trail(request).follow(request, moves, stopped_at)
        loop = self._judge.current(request, moves, trail, stopped_at)
        if loop is None or not loop.stop:
            return None
        after_a_pause = 0 < stopped_at <= request.incoming.at - PAUSE_SECONDS
        if ends_in_new_words(prompt.messages, after_a_pause):
            return None
        was_ignored = self._stops.record(request, moves[-loop.length :], len(prompt.messages))
        as_error = settings.mode == "error" or loop.resumed or was_ignored
        return answer(self.name, request, loop, moves[-1], as_error)

    def finish(self, draft: Draft, reply: Reply) -> None:
        self._retries.record(draft.request, reply)

    def report(self, totals: FeatureTotals) -> GuardSection:
        return GuardSection(totals.events.get("warned", 0), totals.events.get("stopped", 0))


class GuardWarning(_GuardPart):
    """This feature appends a warning to each move that is part of a loop, and keeps the trail."""

    name = "guard_warning"
    description = "Warned the model of a loop."

    def rewrite(self, draft: Draft) -> bool:
        request, reach = draft.request, self._judge.reach
        turns = reach + min(len(draft.tail) // 2, _MAX_REWARNED)
        is_checked = draft.start >= request.scratch.get(Guard.name, inf)
        if is_checked or self._is_all_news(request, draft.start, turns):
            return False
        moves = self._reader.latest(draft.client, turns)
        moves, trail = self._trail(request).follow(request, moves)
        # After a break, older warnings are put back too, but they don't count as new.
        loops = list(self._judge.earlier(moves, draft.start))
        if current := self._judge.current(request, moves[-reach:], trail):
            loops.append((moves[-1], current))
        never_stops = self.settings.guard.mode == "warn"
        by_index = {
            move.last: warning(loop)
            for move, loop in loops
            if (never_stops or not loop.stop) and (move.batch or move.feedback)
        }

        def warn(index: int, message: Message) -> Message | None:
            text = by_index.get(draft.start + index)
            return message.but(text=f"{message.text}\n\n{text}") if text else None

        if is_new := draft.each(warn) and max(by_index) >= next(draft.client.latest_turns()):
            draft.warned_by = Guard.name
        return is_new

    def finish(self, draft: Draft, reply: Reply) -> None:
        request, prompt = draft.request, draft.client
        moves = self._reader.latest(prompt, 1) or self._reader.latest(prompt, self._judge.reach)
        _, trail = self._trail(request).follow(request, moves[-1:])
        draft.remember(Guard.name, trail.after_reply(reply.message))
