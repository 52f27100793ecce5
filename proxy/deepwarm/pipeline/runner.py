"""Calls the features' hooks. It checks their switches, and keeps a dry run from having effects."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from deepwarm.dialects.replies import Transcript
from deepwarm.dialects.swap import swapping
from deepwarm.history.step import Step
from deepwarm.ledger.entries import Figures
from deepwarm.ledger.ledger import Ledger
from deepwarm.pipeline.draft import Draft, Editable, Holds, Rewrite
from deepwarm.pipeline.feature import Answer, Feature, Offering
from deepwarm.pipeline.holding import hold
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.translator import Translator
from deepwarm.pipeline.watching import Watch
from deepwarm.prompt import Prompt, Reply
from deepwarm.settings import Settings
from deepwarm.text.tracebacks import log_exception

Question = tuple[str, Prompt]  # A feature's name, and what it wants to ask upstream.
_RULES = "holding"  # This key of a step's memory has the `Rewrites.hold_rules` of its time.


class Runner:
    def __init__(self, settings: Settings, features: Sequence[Feature]) -> None:
        self.features, self._settings = features, settings
        self._rules = settings.rewrites.hold_rules
        self._by_hook: dict[str, list[Feature]] = {}

    def _with(self, hook: str, refused: frozenset[str] = frozenset()) -> list[Feature]:
        """The features to call for a hook. A dry run takes no part in what decides a request."""
        if hook not in self._by_hook:
            has_dry_runs = hook in ("prepare", "rewrite", "finish")
            found = (f for f in self.features if f.enabled and f.has(hook))
            self._by_hook[hook] = [f for f in found if has_dry_runs or not f.dry_run]
        features = self._by_hook[hook]
        return [one for one in features if one.name not in refused] if refused else features

    def recast(self, request: Request, ending_in: Callable[[Prompt], list[Step]]) -> Request:
        for feature in self._with("recast", request.refused):
            if prompt := feature.recast(request, ending_in):
                return replace(request, prompt=prompt, original=request, recast_by=feature.name)
        return request

    def admit(self, request: Request, ledger: Ledger) -> Answer | None:
        return next(filter(None, (f.admit(request, ledger) for f in self._with("admit"))), None)

    def draft(self, request: Request) -> Generator[Question, Reply, Draft]:
        """Take a request through the hooks from `offer` to `rewrite`."""
        draft = Draft.of(request)
        refused = draft.state.refused
        offerings = _offerings(self._with("offer", refused), draft)
        draft.state = replace(draft.state, offers={n: o.offer for n, o in offerings.items()})
        if request.match and request.match.proven:
            draft.holds = self._hold(draft, refused)
        draft.remember(_RULES, self._rules)
        prepared = []
        for feature in self._with("prepare", refused):
            if (yield from self._prepare(feature, draft)):
                prepared.append(feature.name)
        draft = self._rewritten(draft)
        draft.applied = tuple(dict.fromkeys([*draft.applied, *prepared]))
        tools = (pair for offering in offerings.values() for pair in offering.translate.items())
        if by_tool := {name: partial(translate, draft) for name, translate in tools}:
            draft.translator = Translator(by_tool)
        return draft

    def rehearse(self, request: Request, if_allowed: bool = False) -> Holds:
        """The holds that a request with a proven parent would get, had they always been on."""
        match = request.match
        assert match
        refused = frozenset[str]() if if_allowed else request.refused
        offerings = _offerings(self._with("offer", refused), Draft.of(request))
        offers = {name: o.offer for name, o in offerings.items()} | match.parent.state.offers
        parent = replace(match.parent, state=replace(match.parent.state, offers=offers))
        draft = Draft.of(replace(request, match=replace(match, parent=parent)))
        draft.state = replace(draft.state, offers=offers)
        return self._hold(draft, refused)

    def _hold(self, draft: Draft, refused: frozenset[str]) -> Holds:
        has_the_same_rules = draft.request.inherited.memory.get(_RULES) == self._rules
        return hold(draft, self._with("hold", refused), self._settings.rewrites, has_the_same_rules)

    def holding(self, position: str) -> "Runner":
        """This runner with another setting of `rewrites.hold`, to rehearse with."""
        rewrites = self._settings.rewrites.model_copy(update={"hold": position})
        settings = self._settings.model_copy(update={"rewrites": rewrites})
        # Making a feature may read a file, so only those that depend on this setting are made anew.
        features = [
            type(one)(settings) if one.has("hold") or one.switch == "rewrites.hold" else one
            for one in self.features
        ]
        return Runner(settings, features)

    def _prepare(self, feature: Feature, draft: Draft) -> Generator[Question, Reply, bool]:
        target = draft.copy() if feature.dry_run else draft
        steps = feature.prepare(target, partial(self._rewritten, target))
        with _contained(feature, draft, only_if=feature.dry_run):
            try:
                prompt = next(steps)
                while not feature.dry_run:
                    prompt = steps.send((yield feature.name, prompt))
            except StopIteration as finished:
                if feature.dry_run and not target.state.real_summary:
                    draft.state, draft.scratch = target.state, target.scratch
                return bool(finished.value)
        return False

    def _rewritten(self, draft: Draft) -> Draft:
        draft = draft.copy()
        # A kept slot may refer to a turn that a new summary hides, as a shortened read refers to
        # the first read. So when the summary changes, all slots are rewritten.
        if draft.state.real_summary != draft.request.inherited.real_summary:
            was = draft.holds
            draft.holds = Holds(unedited=was.intact, unclaimed=was.unclaimed, found=was.found)
        if (change := draft.holds.tool_change) and draft.holds.tools is not None:
            draft.tools = draft.holds.tools
            draft.state = replace(draft.state, held_tools=change.as_listed)
        draft.open_tail().applied = (
            *filter(None, [draft.request.recast_by]),
            *draft.holds.features,
        )
        before = draft.editable()
        for feature in self._with("rewrite", draft.state.refused):
            if feature.dry_run:
                draft.dry_runs += ((feature.name, before),)
            elif feature.rewrite(draft):
                draft.applied += (feature.name,)
                draft.rewrites += (Rewrite(feature.name, before, after := draft.editable()),)
                before = after
        return draft

    def watch(self, draft: Draft, transcript: Transcript) -> Watch:
        watchers = {}
        for feature in self._with("watch"):
            with _contained(feature, draft):
                if watcher := feature.watch(draft, transcript):
                    watchers[feature.name] = watcher
        watch = Watch(transcript, watchers)
        if draft.translator:
            watch.edits.append(swapping(draft.request.incoming.dialect, draft.translator))
        return watch

    def finish(self, draft: Draft, reply: Reply) -> dict[str, Figures]:
        """Do the dry runs that have waited for the reply, and collect each feature's figures."""
        found, waiting = {}, dict(draft.dry_runs)
        for feature in self._with("rewrite"):
            if feature.name in waiting:
                _dry_run(feature, draft, waiting[feature.name])
        for feature in self._with("finish"):
            with _contained(feature, draft):
                if figures := feature.finish(draft, reply):
                    found[feature.name] = figures
        return found | {name: Figures(events=("errors",)) for name in draft.failed}


def _offerings(features: list[Feature], draft: Draft) -> dict[str, Offering]:
    made = {feature.name: offering for feature in features if (offering := feature.offer(draft))}
    return {name: offering for name, offering in made.items() if offering.offer.exclusive} or made


def _dry_run(feature: Feature, draft: Draft, seen: Editable) -> None:
    """Let a feature rewrite a copy, and keep only what it remembers."""
    with _contained(feature, draft):
        copy = draft.copy()
        copy.tail, copy.tools = list(seen.tail), seen.tools
        feature.rewrite(copy)
        for index, slot in enumerate(copy.tail):
            if feature.name in slot.memory:
                draft.remember(feature.name, slot.memory[feature.name], index)
        draft.state = replace(draft.state, memory=copy.state.memory)
        draft.scratch = copy.scratch


@contextmanager
def _contained(feature: Feature, draft: Draft, only_if: bool = True) -> Iterator[None]:
    """A hook that can't change the request costs only its own figures when it raises."""
    try:
        yield
    except Exception:
        if not only_if:
            raise
        log_exception(f"The feature {feature.name} failed")
        draft.failed |= {feature.name}
