"""The questions that commands ask the host themselves. None of them costs anything."""

import asyncio

import msgspec

from deepwarm.providers.provider import Provider
from deepwarm.server.client import Refused
from deepwarm.server.upstream import Upstream
from deepwarm.settings import ProviderFacts, Settings, SetupError

_MAX_ANSWER = 1 << 22
_SECONDS = 15


class _Listed(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Listed]


def get(settings: Settings, path: bytes, key: str = "") -> tuple[int, bytes]:
    """Return the status and the body at a path, such as `/models`."""
    key = key.strip()  # A variable from a file with CRLF line ends has a carriage return.
    headers = [(b"authorization", f"Bearer {key}".encode(errors="replace"))] if key else []

    async def ask() -> tuple[int, bytes]:
        patience = settings.upstream.model_copy(update={"idle_seconds": _SECONDS})
        upstream = Upstream(patience, Provider.of(settings))
        try:
            reply = await upstream.send("GET", path, headers, b"")
            body = await reply.peek(_MAX_ANSWER)
            reply.close()
        except Refused as error:
            raise SetupError(str(error).removeprefix("deepwarm: ")) from None
        finally:
            await upstream.close()
        return reply.status, body

    return asyncio.run(ask())


def served_model(settings: Settings, key: str) -> str:
    """Return the first DeepSeek model that the host lists. A self-hosted one mostly has one."""
    provider, (status, body) = Provider.of(settings), get(settings, b"/models", key)
    try:
        listed = msgspec.json.decode(body, type=_Models).data
        return next(model.id for model in listed if provider.model(model.id))
    except (msgspec.DecodeError, StopIteration):
        problem = f"{provider.title} answered {status}, and listed no model"
        raise SetupError(f"{problem}: name one with --model") from None


def serving(settings: Settings, model: str) -> Settings:
    """These settings, with one model in the place of both Flash and Pro."""
    name = Provider.of(settings).name
    facts = settings.providers.get(name, ProviderFacts())
    providers = settings.providers | {name: facts.model_copy(update={"flash": model, "pro": model})}
    return settings.model_copy(update={"providers": providers})
