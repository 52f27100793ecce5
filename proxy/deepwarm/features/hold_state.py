"""Hold lines that an agent keeps changing: a *value* at once, and *state* from its second change.

State is a line, or a run of them, that is replaced between the same neighbours. Those neighbours
are learned as hashes, so one conversation's first change serves all that have the same prompt.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from deepwarm.feature import Claim, Difference, Draft, Feature
from deepwarm.reading.drift import Change, Drift
from deepwarm.reading.edits import Site
from deepwarm.tokens import estimate
from deepwarm.worth import may_hold_rules

_MAX_RUNS = 16  # This many runs are remembered below one line, over all prompts that have it.
_MAX_SLIDING = 12  # A run that slides keeps at most this many lines in the middle.
_SMALL_TOKENS = 500  # Larger state may not take the place of most of a prompt.


class _Run(Struct, frozen=True, array_like=True):
    """It is learned under the line above it."""

    below: str
    prompt: tuple[str, ...]
    # One edit that reaches several conversations, or forks, is still only one change.
    changes: tuple[str, ...]

    def is_at(self, site: Site) -> bool:
        shared = len(set(self.prompt) & set(site.prompt))
        return self.below in site.below and 2 * shared > len(site.prompt)


class HoldState(Feature):
    name = "hold_state"
    description = "Held a value, or a line of state, that the agent had changed."
    switch = "rewrites.hold"
    positions = ("all", "eager")

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            drift = difference.drift
            if not (drift and drift.changes and self._is_all_state(draft, drift)):
                continue
            if may_hold_rules(draft, difference, self.settings.rewrites):
                yield Claim(difference, drift.news, drift.told)

    def learn(self, draft: Draft) -> dict[str, list[_Run]]:
        lessons: dict[str, list[_Run]] = {}
        drifts = (difference.drift for difference in draft.holds.found if difference.drift)
        for site in (site for drift in drifts for site in _replaced(drift.changes)):
            if not (site.above and site.below):
                continue
            above, below = site.above[0], site.below[0]
            runs = lessons.get(above) or self._runs(draft, above)
            known = next((run for run in runs if run.below == below and run.is_at(site)), None)
            changes = tuple(dict.fromkeys((*(known.changes if known else ()), site.change)))[:2]
            others = (run for run in runs if run is not known)
            lessons[above] = [_Run(below, site.prompt, changes), *others][:_MAX_RUNS]
        return lessons

    def _is_all_state(self, draft: Draft, drift: Drift) -> bool:
        def is_state(change: Change) -> bool:
            if change.kind in ("value", "added") or change.is_volatile:
                return True
            is_another_prompt = (
                drift.lost_share > 0.5 and estimate("".join(drift.news)) > _SMALL_TOKENS
            )
            # A run may lose one line as it gains another, but a pure removal is never state.
            runs = self._changed_before(draft, change.site)
            return not is_another_prompt and any(
                other.kind != "removed" and run in self._changed_before(draft, other.site)
                for run in runs
                for other in drift.changes
            )

        return all(map(is_state, drift.changes))

    def _changed_before(self, draft: Draft, site: Site) -> list[_Run]:
        """The runs that a site is in, and that have had another change than this one."""
        runs = (run for above in site.above for run in self._runs(draft, above))
        return [run for run in runs if run.is_at(site) and run.changes != (site.change,)]

    def _runs(self, draft: Draft, above: str) -> list[_Run]:
        seen: dict[str, list[_Run]] = draft.scratch.setdefault(self.name, {})
        if above not in seen:
            seen[above] = self.learned(draft.request, above, list[_Run]) or []
        return seen[above]


def _replaced(changes: Sequence[Change]) -> Iterator[Site]:
    """The runs that were replaced. One that slides loses lines at one end and gains others."""
    yield from (site for kind, site, _ in changes if kind in ("value", "replaced"))
    for one, other in pairwise(changes):
        first, last = one.site, other.site
        is_near = first.below and first.below[0] in last.above[:_MAX_SLIDING]
        if is_near and {one.kind, other.kind} == {"added", "removed"}:
            yield first._replace(below=last.below)
