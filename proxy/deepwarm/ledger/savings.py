"""Estimates what the proxy saved, by following the cache twice: as sent, and as the client said it.

A hit must cover a whole stored unit, and units end at each input, each output and each prefix that
two requests share. Both sides use that one model, so for an agent that needs no help they cancel.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from deepwarm.history.match import Match
from deepwarm.history.step import Units
from deepwarm.ledger.layout import Comparison, alike, compare, lay_out
from deepwarm.ledger.tariffs import MILLION
from deepwarm.models import Model
from deepwarm.prompt import Message, Prompt, Usage
from deepwarm.reading.overlap import common_length
from deepwarm.settings import Rates
from deepwarm.tokens import estimate

_FIRST_UNITS, _LAST_UNITS = 32, 224  # The units between these are forgotten.
_SAMPLED = 8
_EXPIRED = 0.5  # Below this share of the modelled hit, the cache was cold for a direct run too.


class Saving(NamedTuple):
    tokens: int | None
    money: float | None
    units: Units


class _Served(NamedTuple):
    """A request as the modelled cache serves it, in characters."""

    hit: int
    size: int
    units: tuple[int, ...]


def saving(
    match: Match | None,
    compared: Comparison | None,
    client: Prompt,
    upstream: Prompt,
    model: Model,
    usage: Usage | None,
    rates: Rates | None,
) -> Saving:
    """`compared` is the parent's upstream prompt beside this one."""
    if match is None or compared is None or match.latest.model != model.name:
        ours, direct = (_first(prompt, model, usage) for prompt in (upstream, client))
    else:
        if (latest := match.latest) is not match.parent:
            compared = compare(latest.upstream, upstream, model)
        reply, known = latest.reply.message, latest.units
        ours = direct = _next(compared, reply and reply.as_written, known.upstream)
        if (latest.client, client, known.direct) != (latest.upstream, upstream, known.upstream):
            direct = _next(compare(latest.client, client, model), reply, known.direct)
    units = Units(ours.units, direct.units)
    if usage is None or not ours.size:
        return Saving(None, None, units)
    scale = usage.input / ours.size
    ceiling = usage.hit if usage.hit < _EXPIRED * ours.hit * scale else float("inf")
    our_hit, direct_hit = (min(step.hit * scale, ceiling) for step in (ours, direct))
    misses = (direct.size * scale - direct_hit) - (usage.input - our_hit)
    hits = direct_hit - our_hit
    # Text that was left out has a density of its own, of which the usage says nothing.
    if (unsent := direct.size - ours.size) > 0:
        correction = unsent * ((_density_of_unsent(client, upstream) or scale) - scale)
        share = direct_hit / (direct.size * scale or 1)
        hits, misses = hits + correction * share, misses + correction * (1 - share)
    money = (misses * rates.miss + hits * rates.hit) / MILLION if rates else None
    return Saving(round(misses), money, units)


def _density_of_unsent(client: Prompt, upstream: Prompt) -> float | None:
    """Tokens a character, in the latest texts that the client sent and the proxy didn't."""
    kept = {text for m in upstream.messages for text in (m.text, m.reasoning)}
    texts = (text for _, m in client.newest_first() for text in (m.text, m.reasoning))
    sample = "".join(islice((t for t in texts if t and t not in kept), _SAMPLED))
    return estimate(sample) / len(sample) if sample else None


def _first(prompt: Prompt, model: Model, usage: Usage | None) -> _Served:
    """What a first request hit is a unit that other conversations left."""
    size = lay_out(prompt, model).total()
    hit = size * usage.hit // usage.input if usage and usage.input else 0
    return _Served(hit, size, (hit, size))


def _next(compared: Comparison, reply: Message | None, units: tuple[int, ...]) -> _Served:
    old, new, was, now, _, same, _ = compared
    size, earlier = compared.new_size(units[-1]), was.history[same : same + 1]
    if reply and (was.shows_reasoning or not reply.reasoning):
        returned = now.history[len(was.history) :][:1]
        came_back = alike([reply], returned, was.shows_reasoning)
        # Its spelling may have changed, and with that its size here, but not in tokens.
        units += (units[-1] + was.size(returned if came_back else [reply]),)
        if same == len(was.history):
            same, earlier = (same + 1, []) if came_back else (same, [reply])
    tools = ["".join(tool.definition for tool in side.tools) for side in (was, now)]
    if old.options.rendered != new.options.rendered:
        shared = 0
    elif not compared.same_system:
        at = compared.system
        shared = now.size(now.system[:at]) + _within(was.system[at:], now.system[at:])
    elif tools[0] != tools[1]:
        shared = now.size(now.system) + common_length(*tools)
    else:
        shared = size - now.size(now.history[same:]) + _within(earlier, now.history[same:])
    covered = tuple(end for end in units if end <= shared)
    ends = (*covered, shared, size) if shared not in covered else (*covered, size)
    if len(ends) > _FIRST_UNITS + _LAST_UNITS:
        ends = ends[:_FIRST_UNITS] + ends[-_LAST_UNITS:]
    return _Served(max(covered, default=0), size, ends)


def _within(old: Sequence[Message], new: Sequence[Message]) -> int:
    """The common start of the first messages of two lists, if both have one."""
    return common_length(old[0].text, new[0].text) if old and new else 0
