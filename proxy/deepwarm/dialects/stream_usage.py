"""Most hosts give a Chat stream's usage only if it is asked for, in an event of its own."""

from deepwarm.dialects import Dialect, chat
from deepwarm.dialects.editing import ReplyEdit
from deepwarm.dialects.wire import Json
from deepwarm.prompt import Prompt


def is_left_out(dialect: Dialect, prompt: Prompt) -> bool:
    is_a_chat_stream = dialect is chat and prompt.stream
    return is_a_chat_stream and not _options(prompt.wire.value).get("include_usage")


def asked_for(request: Json) -> Json:
    return {**request, "stream_options": {**_options(request), "include_usage": True}}


def _options(request: Json) -> Json:
    return options if isinstance(options := request.get("stream_options"), dict) else {}


class WithoutUsage(ReplyEdit):
    """A client that didn't ask for the usage may fail on an event without choices."""

    def in_event(self, event: Json) -> list[Json] | None:
        return [] if event.get("usage") and not event.get("choices") else None
