"""Plays recorded traffic on the simulator: directly, and through the proxy's pipeline."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from proxy import dialects
from proxy.dialects.reader import ReplyReader
from proxy.dialects.wire import TooDeep
from proxy.ledger.book import Entry
from proxy.pipeline import Pipeline, Plan
from proxy.prompt import Reply
from proxy.recording import Recorded
from proxy.settings import Budget, Settings
from proxy.simulator.counter import Counter
from proxy.simulator.deepseek import Bill, Response, Simulator


@dataclass(frozen=True)
class Comparison:
    direct: Bill
    proxied: Bill
    entries: list[Entry]


def compare(
    recording: Iterable[Recorded],
    settings: Settings,
    count: Counter,
    advance: Callable[[], None] = lambda: None,
) -> Comparison:
    direct, behind = (Simulator(count=count, prices=settings.prices) for _ in range(2))
    pipeline = Pipeline(settings.model_copy(update={"budget": Budget()}))
    entries = []
    for exchange in recording:
        advance()
        if (dialect := dialects.for_request(exchange.method, exchange.route)) is None:
            continue
        body, key, now = exchange.raw, exchange.account.encode(), exchange.t
        direct.script = behind.script = exchange.script
        direct.complete(dialect, body, key, now)
        try:
            plan = pipeline.plan(dialect, body, key, False, now)
        except TooDeep:
            continue
        entries.append(play(pipeline, plan, behind, key)[0])
    return Comparison(direct.bill, behind.bill, entries)


def play(pipeline: Pipeline, plan: Plan, upstream: Simulator, key: bytes) -> tuple[Entry, Reply]:
    """Carry out a plan without a socket."""
    if answer := plan.answer:
        own = Response(answer.status, answer.content_type == "text/event-stream", [answer.body])
        return pipeline.settle(plan, None, Reply()), _read(plan, own)
    response = upstream.complete(plan.dialect, plan.body, key, plan.at)
    reply = _read(plan, response)
    return pipeline.settle(plan, response.status, reply), reply


def _read(plan: Plan, response: Response) -> Reply:
    reader = ReplyReader(plan.dialect, response.streamed)
    for chunk in response.chunks:
        reader.feed(chunk)
    return reader.finish()
