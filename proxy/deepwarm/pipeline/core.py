"""What all requests share: the features, the conversations, the ledger and the prices."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from deepwarm.context.changes import Change
from deepwarm.context.marks import Marks
from deepwarm.dialects import Dialect, wire
from deepwarm.dialects.memo import Memo
from deepwarm.history.lessons import Key, Lessons
from deepwarm.history.returns import Left, Returns
from deepwarm.history.step import Step
from deepwarm.history.store import Store
from deepwarm.ledger.estimators import Estimators
from deepwarm.ledger.ledger import Ledger
from deepwarm.ledger.savings import Savings
from deepwarm.ledger.sessions.finder import Sessions
from deepwarm.pipeline.draft import Draft
from deepwarm.pipeline.feature import Feature
from deepwarm.pipeline.request import Incoming, Request
from deepwarm.pipeline.runner import Runner
from deepwarm.prompt import Prompt
from deepwarm.providers.provider import Provider
from deepwarm.providers.tariffs import Tariffs
from deepwarm.settings import Settings
from deepwarm.text.keys import without_key

_MAX_NAME = 128


class Archive:
    """Where steps outlive memory. This one keeps nothing, and the state file's takes its place."""

    def keep(self, step: Step, parent: Step | None, dialect: Dialect) -> None:
        """Queue a step for writing. This runs on the event loop, so it must not wait."""

    def keep_lesson(self, key: Key, lesson: bytes, at: float) -> None:
        """Queue a lesson for writing, also without waiting."""

    def recall_lesson(self, key: Key) -> bytes | None:
        return None

    def load(self, step: str) -> Step | None:
        """Read a step, and leave it out of memory."""
        return None

    def recall(self, into: Store, scope: str, prompt: Prompt, position: int) -> None:
        """Load the steps that ended in the reply at a position, unless they are in memory."""


class Core:
    def __init__(self, settings: Settings, features: Sequence[type[Feature]]) -> None:
        self.settings, self.provider = settings, Provider.of(settings)
        self.runner = Runner(settings, [feature(settings) for feature in features])
        self.store = Store(int(settings.memory.max_mb * 2**20), Marks.of(settings.rewrites))
        self.archive = Archive()
        self.lessons = self._new_lessons()
        self.sessions = Sessions(self.store, self._new_lessons(), lambda id: self.archive.load(id))
        self.returns = Returns(self.store, lambda id: self.archive.load(id))
        self.savings = Savings(self._new_lessons())
        self.estimators = Estimators()
        self.ledger = Ledger()
        self.tariffs = Tariffs(settings.prices, self.provider)
        self.counted: set[str] = set()  # The host has given cache counts in these dialects.
        self._memo = Memo(int(settings.memory.max_mb * 2**20) // 4)
        self._rehearsals: dict[str, Runner] = {}

    def _new_lessons(self) -> Lessons:
        return Lessons(
            lambda key: self.archive.recall_lesson(key),
            lambda key, lesson, at: self.archive.keep_lesson(key, lesson, at),
        )

    def warm_up(self, now: float) -> None:
        """Load the diff, the patterns for facts and the calendar, so that no request waits."""
        _ = Change("Git status:\n M app.py\nA\nB", "Today's date: 2026-03-01\nB\nC", True).excerpt
        self.tariffs.is_peak(now)

    def is_quick_to_read(self, incoming: Incoming) -> bool:
        return self._memo.seems_to_know(incoming.body, incoming.scope(self.provider))

    def read(self, incoming: Incoming) -> Request:
        """Read as much of a request as can be understood. A malformed one is left to upstream."""
        dialect, key = incoming.dialect, incoming.key
        skipped = "observe" if self.settings.server.observe else "bypass" if incoming.bypass else ""
        scope = incoming.scope(self.provider)
        request = Request(
            incoming, self.provider, scope=scope, lessons=self.lessons, skipped_because=skipped
        )
        try:
            body = incoming.body.removeprefix(BOM_UTF8)
            fields, had_surrogates, reuse = self._memo.decode(body, scope, dialect.HISTORY)
            name = without_key(wire.string(fields["model"]), key)[:_MAX_NAME]
            model = self.provider.model(name, dialect.NAME)
            rates = self.tariffs.rates(model.name if model else name, incoming.at)
            request = replace(request, model_name=name, model=model, rates=rates)
            if model is None:
                return request
            prompt = dialect.read(fields, reuse)
        except wire.TooDeep:
            raise
        except wire.Stateful:
            return replace(request, is_stateful=True)
        except wire.WRONG_SHAPE:
            return request
        if had_surrogates or incoming.body.startswith(BOM_UTF8):
            prompt = replace(prompt, malformed=True)
        return replace(request, prompt=prompt, reuse=reuse)

    def place(self, request: Request) -> Request:
        """Find a request's parent and its session."""
        request = self._matched(request)
        request = request if request.skipped_because else self._recast(request)
        scope, at = request.scope, request.incoming.at
        request = replace(
            request, session=self.sessions.find(scope, request.prompt, at, request.match)
        )
        return request if request.skipped_because else self._returned(request)

    def would_hold(self, request: Request, hold: str, if_allowed: bool = False) -> bool:
        """Whether a request would have kept its whole prefix under a setting of `rewrites.hold`.

        With `if_allowed`, the features that a fallback has turned off take part too.
        """
        if request.skipped_because:
            request = self._recast(replace(request, skipped_because=""))
        if not ((match := request.match) and match.proven and match.unedited):
            return False
        holds = self.holding(hold).rehearse(request, if_allowed)
        return holds.kept == len(match.current) and bool(holds.claims or request.recast_by)

    def holding(self, hold: str) -> Runner:
        """A runner to rehearse with, under a setting of `rewrites.hold`."""
        if hold not in self._rehearsals:
            self._rehearsals[hold] = self.runner.holding(hold)
        return self._rehearsals[hold]

    def _matched(self, request: Request) -> Request:
        if not (request.prompt and request.model):
            return request
        recall = partial(self.archive.recall, self.store)
        found = self.store.find(request.scope, request.prompt, request.as_received, recall)
        return request.against(found)

    def _returned(self, request: Request) -> Request:
        """If the parent can't be kept, continue an earlier step of which more can be."""
        match, prompt = request.match, request.prompt
        if not (match and match.proven and prompt):
            return request
        if not (earlier := self.returns.earlier(match, prompt)):
            return request
        returned, staying = request.against(earlier), Draft.of(request)
        staying.holds = self.runner.rehearse(request)
        cached = earlier.cached_with(self.runner.rehearse(returned).kept)
        if cached <= match.cached_with(staying.holds.kept):
            return request
        return replace(returned, left=Left(staying.holds.unclaimed, staying.written_turns()))

    def _recast(self, request: Request) -> Request:
        """Let a feature give the request in another form, if that form continues a step."""
        if request.prompt is None:
            return request
        recall = partial(self.archive.recall, self.store)
        recast = self.runner.recast(
            request, partial(self.store.ending_in, request.scope, recall=recall)
        )
        if recast is request:
            return request
        match = (recast := self._matched(recast)).match
        usable = match and match.proven and recast.recast_by not in match.parent.state.refused
        return recast if usable else request
