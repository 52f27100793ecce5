"""The loop guard finds loops in the history that a request carries.

A *batch* is the calls of one assistant message, with their results. It *failed* if each of them
did. A *loop* is a run of failed batches, or of identical rounds of batches, with no message from a
person in between.
"""

from deepwarm.dialects import wire
from deepwarm.feature import Answer, Currency, Draft, Feature, FeatureTotals, Ledger, Request
from deepwarm.features.guard.loops import REFUSAL, Stops, current_loop, warnings
from deepwarm.ledger.text import counts
from deepwarm.prompt import Message
from deepwarm.settings import Settings


class Guard(Feature):
    name = "guard"
    description = "Stopped a loop."
    switch = "guard.mode"
    section = dict[str, int]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._stops = Stops()

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        settings, dialect, prompt = self.settings.guard, request.incoming.dialect, request.prompt
        if prompt is None or request.skipped_because or settings.mode == "warn":
            return None
        loop = current_loop(prompt, settings)
        if loop is None or not loop.stop:
            return None
        if settings.mode == "error" or self._stops.ignored(request.scope, prompt, loop):
            return Answer.error(self.name, dialect, REFUSAL)
        answer = dialect.answer(loop.explanation(), prompt.model, request.incoming.at)
        if prompt.stream:
            return Answer(self.name, 200, "text/event-stream", dialect.answer_stream(answer))
        return Answer(self.name, 200, "application/json", wire.encode(answer))

    def report(self, totals: FeatureTotals) -> dict[str, int]:
        return {name: totals.events.get(name, 0) for name in ("warned", "stopped")}

    @staticmethod
    def overview(section: dict[str, int], currency: Currency) -> dict[str, str]:
        return {"Loop guard": counts(section)}


class GuardWarning(Feature):
    """This feature appends a warning to the last result of each batch that is part of a loop."""

    name = "guard_warning"
    description = "Warned the model of a loop."
    switch = "guard.mode"

    def rewrite(self, draft: Draft) -> bool:
        by_index = warnings(draft.client, draft.start, self.settings.guard)

        def warn(index: int, result: Message) -> Message | None:
            warning = by_index.get(draft.start + index)
            return result.but(text=f"{result.text}\n\n{warning}") if warning else None

        # After a break, older warnings are put back too, but they don't count as new.
        if is_new := draft.each(warn) and max(by_index) > next(draft.client.latest_turns()):
            draft.warned_by = Guard.name
        return is_new
