"""Answer requests from a script, and keep the bill."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from deepwarm.dialects import Dialect, wire
from deepwarm.prompt import Message, Prompt, Usage
from deepwarm.providers.models import FLASH, Model
from deepwarm.providers.provider import DEEPSEEK, Provider
from deepwarm.providers.tariffs import Tariffs, cost
from deepwarm.settings import Prices
from deepwarm.simulator.cache import Cache
from deepwarm.simulator.converter import END, Rejected, generated, render, write
from deepwarm.simulator.counter import Counter

Script = Callable[[Prompt], Message]


def small_talk(prompt: Prompt) -> Message:
    """This default script replies with the last date in the prompt, or says hello."""
    dates = re.findall(r"\d{4}-\d\d-\d\d", "\n".join(message.text for message in prompt.messages))
    text = f"The date is {dates[-1]}." if dates else "Hello from the simulator. No model ran."
    return Message("assistant", text, reasoning=f"Message {len(prompt.messages)} wants an answer.")


@dataclass
class Bill:
    requests: int = 0
    refused: int = 0
    hit_tokens: int = 0
    miss_tokens: int = 0
    output_tokens: int = 0
    rebilled_tokens: int = 0  # These are the misses up to the end of the last assistant turn.
    input_cost: float = 0
    output_cost: float = 0
    unpriced: int = 0

    @property
    def cost(self) -> float:
        return self.input_cost + self.output_cost


class Completion(NamedTuple):
    status: int
    streamed: bool
    chunks: list[bytes]


class Simulator:
    is_loose = False  # If set, Flash hits any prefix, as users report that it does.

    def __init__(
        self,
        script: Script = small_talk,
        count: Counter | None = None,
        prices: Prices | None = None,
        provider: Provider = DEEPSEEK,
    ) -> None:
        self.script = script
        self.count = count or Counter()
        self.bill = Bill()
        self._provider, self._tariffs = provider, Tariffs(prices or Prices(), provider)
        self._caches: defaultdict[tuple[bytes, str, str], Cache] = defaultdict(Cache)

    def complete(self, dialect: Dialect, body: bytes, key: bytes, now: float) -> Completion:
        self.bill.requests += 1
        try:
            billed, body = (None, body) if self._provider.native else self._as_flash(dialect, body)
            rendered = render(dialect, body)
            model = billed or rendered.model
            tokens = self.count(rendered.prompt)
            rendered.check_length(tokens)
        except Rejected as error:
            self.bill.refused += 1
            refusal = dialect.error(error.status, "invalid_request_error", str(error))
            return Completion(error.status, False, [wire.encode(refusal)])
        try:
            asked = dialect.read(wire.decode(body)[0])
        except wire.WRONG_SHAPE:  # The API takes some requests that the proxy leaves unread.
            asked = Prompt(model.name, (Message("user"),))
        reply = self.script(asked)
        prompt, output = rendered.prompt, generated(rendered, reply, as_cached=True) + END
        cache = self._caches[key, model.name, asked.options.user_id]
        any_prefix = (self.is_loose or bool(billed)) and model.hits_any_prefix
        cached = cache.serve(prompt, rendered.marker, output, any_prefix)
        hit = min(self.count(prompt[:cached]), tokens)
        usage = Usage(hit, tokens - hit, self.count(output))
        earlier = self.count("".join(prompt.rpartition(END)[:2]))
        self._charge(model.name, usage, max(earlier - hit, 0), now)
        name = f"simulated-{self.bill.requests}"
        return Completion(200, rendered.request.stream, write(rendered, reply, usage, name, now))

    def _as_flash(self, dialect: Dialect, body: bytes) -> tuple[Model, bytes]:
        """To simulate another host, render each model as Flash, and accept missing reasoning."""
        try:
            prompt = dialect.read(wire.decode(body)[0])
        except wire.WRONG_SHAPE:
            raise Rejected(400, "The request can't be read.") from None
        messages = tuple(
            message.but(reasoning=message.reasoning or "" if message.role == "assistant" else None)
            for message in prompt.messages
        )
        request = dialect.write(replace(prompt, messages=messages, malformed=False))
        billed = self._provider.model(prompt.model) or Model(prompt.model)
        return billed, wire.encode(request | {"model": FLASH.name})

    def _charge(self, model: str, usage: Usage, rebilled: int, now: float) -> None:
        bill = self.bill
        bill.hit_tokens += usage.hit
        bill.miss_tokens += usage.miss
        bill.output_tokens += usage.output
        bill.rebilled_tokens += rebilled
        if rates := self._tariffs.rates(model, now):
            charged = cost(usage, rates)
            bill.input_cost += charged.input
            bill.output_cost += charged.output
        else:
            bill.unpriced += 1
