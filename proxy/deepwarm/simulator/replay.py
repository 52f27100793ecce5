"""Plays recorded traffic on the simulator: directly, and through the proxy's pipeline."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from deepwarm import dialects
from deepwarm.dialects.reader import ReplyReader
from deepwarm.dialects.swap import ReplySwapper
from deepwarm.dialects.wire import TooDeep
from deepwarm.ledger.entries import Entry
from deepwarm.pipeline import Pipeline
from deepwarm.plan import Plan
from deepwarm.prompt import Reply
from deepwarm.recording import Recorded
from deepwarm.settings import Budget, Settings
from deepwarm.simulator.counter import Counter
from deepwarm.simulator.deepseek import Bill, Response, Simulator


@dataclass(frozen=True)
class Comparison:
    direct: Bill
    proxied: Bill
    observed: list[Entry]  # the direct requests, as the ledger sees them
    entries: list[Entry]


class _Side(NamedTuple):
    pipeline: Pipeline
    upstream: Simulator
    entries: list[Entry]


def compare(
    recording: Iterable[Recorded],
    settings: Settings,
    count: Counter,
    advance: Callable[[], None] = lambda: None,
) -> Comparison:
    # A recording has no summary to give, so compaction can only be rehearsed.
    rehearsal = settings.compaction.model_copy(update={"mode": "dry-run"})
    unlimited = settings.model_copy(update={"budget": Budget(), "compaction": rehearsal})
    direct, proxied = (
        _Side(Pipeline(unlimited), Simulator(count=count, prices=settings.prices), [])
        for _ in range(2)
    )
    for exchange in recording:
        advance()
        if dialect := dialects.for_request(exchange.method, exchange.route):
            body, key = exchange.raw, exchange.account.encode()
            for side in (direct, proxied):
                side.upstream.script = exchange.script
                with suppress(TooDeep):
                    plan = side.pipeline.plan(dialect, body, key, side is direct, exchange.t)
                    side.entries.append(play(side.pipeline, plan, side.upstream, key)[0])
    return Comparison(direct.upstream.bill, proxied.upstream.bill, direct.entries, proxied.entries)


def play(
    pipeline: Pipeline, plan: Plan, upstream: Simulator, key: bytes
) -> tuple[Entry, Reply, Plan]:
    """Carry out a plan without a socket. Also gives the plan as it ended up."""
    if answer := plan.answer:
        own = Response(answer.status, answer.content_type == "text/event-stream", [answer.body])
        return pipeline.settle(plan, None, Reply()), _read(plan, own), plan
    if plan.summary_request:
        response = upstream.complete(plan.dialect, plan.summary_request, key, plan.at)
        plan, _ = pipeline.compact(plan, response.status, _read(plan, response))
    response = upstream.complete(plan.dialect, plan.body, key, plan.at)
    entry = pipeline.settle(plan, response.status, plan.delivered(reply := _read(plan, response)))
    if plan.translator and response.status == 200:
        swapper = ReplySwapper(plan.dialect, plan.translator, response.streamed)
        swapped = [*map(swapper.feed, response.chunks), swapper.finish()]
        reply = _read(plan, response._replace(chunks=swapped))
    return entry, reply, plan


def _read(plan: Plan, response: Response) -> Reply:
    reader = ReplyReader(plan.dialect, response.streamed)
    for chunk in response.chunks:
        reader.feed(chunk)
    return reader.finish()
