"""Keep the list of tools as it was sent, since the whole history comes after it.

A note says which tools can't be called any more, and how others have changed. A *late* tool is one
that was added since. Flash can load it in the Messages dialect. Elsewhere the model calls it
through the *dispatcher*. The core keeps a call to a withdrawn tool from ever reaching the agent.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from deepwarm.dialects import loading
from deepwarm.features.holds.tool_news import claim
from deepwarm.features.holds.worth import is_cheaper_warm, is_worth_a_note
from deepwarm.history.step import TOOLS
from deepwarm.pipeline.feature import Claim, Difference, Draft, Feature
from deepwarm.tools.toolsets import ToolChange


class _ToolHold(Feature, ABC):
    switch = "rewrites.hold"

    def hold(self, draft: Draft, differences: Sequence[Difference]) -> Iterator[Claim]:
        for difference in differences:
            if difference.tools and self._covers(draft, difference.tools):
                made = claim(draft, difference, difference.tools)
                if made and self._pays(draft, difference.tools, made):
                    yield made

    @abstractmethod
    def _covers(self, draft: Draft, change: ToolChange) -> bool:
        """Whether this hold is for such a change."""

    def _pays(self, draft: Draft, change: ToolChange, made: Claim) -> bool:
        if not any(message.text for message in made.messages) and not made.news:
            return True
        # Held tools bring the earlier reasoning back too, and the client pays for those hits.
        if not (change.current or is_cheaper_warm(draft, TOOLS)):
            return False
        return is_worth_a_note(draft, TOOLS, made.news, self.settings.rewrites)


class WarmSummary(_ToolHold):
    name = "warm_summary"
    description = "Kept the tools in a request that had none, and said that they can't be called."
    positions = ("all", "eager")

    def _covers(self, draft: Draft, change: ToolChange) -> bool:
        match = draft.request.match
        assert match
        if change.current:  # The tools have come back.
            return not change.known and change.told == change.as_listed
        # A conversation that goes on without tools is better off with a break, and with streaming.
        return bool(match.parent.client.callable_tools) or not match.reply_returned


class LateTools(_ToolHold):
    name = "late_tools"
    description = "Loaded a new tool at the end of the history."
    positions = ("all", "eager")

    def _covers(self, draft: Draft, change: ToolChange) -> bool:
        only_more = (
            not (change.changed or change.withdrawn)
            and change.listed.items() <= change.known.items()
        )
        return only_more and loading.can_load(draft.request.incoming.dialect, draft.model)


class HoldTools(_ToolHold):
    name = "hold_tools"
    description = "Kept the list of tools as it was, and told the model how it had changed."
    positions = ("eager",)

    def _covers(self, draft: Draft, change: ToolChange) -> bool:
        return True

    def rewrite(self, draft: Draft) -> bool:
        if draft.holds.tools is None:
            return False
        declared = {tool.name for tool in draft.tools}
        return draft.each(lambda _, message: loading.without_references(message, declared))
