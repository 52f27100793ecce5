"""Ask for a stream's usage, on a host that would leave it out. The client doesn't get it."""

from deepwarm.dialects import stream_usage
from deepwarm.pipeline.feature import Draft, Feature, FieldEdit, Transcript, Watcher


class AskForUsage(Feature):
    name = "ask_for_usage"
    description = "Asked for the stream's usage, which the agent had not."
    is_given_up_last = True  # A budget depends on the usage.

    def rewrite(self, draft: Draft) -> bool:
        provider, dialect = draft.request.provider, draft.request.incoming.dialect
        if not (provider.ask_for_usage and stream_usage.is_left_out(dialect, draft.client)):
            return False
        draft.field_edits += (FieldEdit("Asked for the stream's usage.", stream_usage.asked_for),)
        return True

    def watch(self, draft: Draft, transcript: Transcript) -> Watcher | None:
        return _HidesUsage() if self.name in draft.applied else None


class _HidesUsage(Watcher):
    edit = stream_usage.WithoutUsage()
