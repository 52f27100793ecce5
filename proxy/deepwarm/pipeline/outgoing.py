"""A prompt as this host takes it: with the host's own field names, and with its session key."""

from secrets import token_hex

from msgspec.structs import replace

from deepwarm.dialects.memo import Reuse
from deepwarm.dialects.wire import Json
from deepwarm.pipeline.effects import ExtraHeaders
from deepwarm.pipeline.request import Request
from deepwarm.prompt import Prompt

_UNREADABLE = token_hex(8)  # Requests that can't be read have no session, so they share this key.


def written(request: Request, prompt: Prompt, reuse: Reuse | None = None) -> Json:
    prompt = replace(prompt, reasoning_fields=request.provider.reasoning_fields)
    return request.incoming.dialect.write(prompt, reuse)


def headers(request: Request, rewritten: Prompt | None = None) -> ExtraHeaders:
    """The headers that go beside the client's."""
    needed = request.incoming.dialect.headers_for(rewritten) if rewritten else ()
    return (*needed, *_session_key(request))


def _session_key(request: Request) -> ExtraHeaders:
    """A host may route by a key, so that a session stays on one cache. A session's id is random."""
    provider, prompt = request.provider, request.prompt
    name = provider.session_header.lower().encode()
    if not (name and request.model) or name in request.incoming.header_names:
        return ()
    if prompt and any(map(prompt.wire.value.get, provider.session_fields)):
        return ()
    key = (request.session.id or request.new_id) if prompt else _UNREADABLE
    return ((name, key.encode()),)
