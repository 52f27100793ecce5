"""Sort the tools by name. If they are the same tools as before, keep their earlier order."""

from deepwarm.feature import Draft, Feature
from deepwarm.history.differences import same_tools


class SortTools(Feature):
    name = "sort_tools"
    description = "Put the tools in a stable order."
    switch = "rewrites.sort_tools"

    def rewrite(self, draft: Draft) -> bool:
        match = draft.request.match
        same_offers = draft.request.inherited.offers == draft.state.offers
        if match and same_offers and same_tools(match.parent.client.tools, draft.tools):
            current = {(tool.definition, tool.deferred): tool for tool in draft.tools}
            before = [tool for tool in match.parent.upstream.tools if not tool.offered]
            draft.tools = tuple(current.get((t.definition, t.deferred), t) for t in before)
        else:
            draft.tools = tuple(sorted(draft.tools, key=lambda tool: tool.name))
        return draft.tools != draft.client.tools
