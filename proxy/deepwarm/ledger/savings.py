"""Estimates what the proxy saved, by following the cache twice: as sent, and as the client said it.

A hit must cover a whole stored unit, and units end at each input, each output and each prefix that
two requests share. Both sides use that one model, so for an agent that needs no help they cancel.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from deepwarm.history.branch import Branch, Units
from deepwarm.ledger.layout import Layout, alike, common_length, lay_out
from deepwarm.ledger.tariffs import MILLION
from deepwarm.models import Model
from deepwarm.prompt import Message, Prompt, Usage
from deepwarm.settings import Rates
from deepwarm.tokens import estimate

_FIRST_UNITS, _LAST_UNITS = 32, 224  # those between are forgotten
_SAMPLED = 8
_EXPIRED = 0.5  # of the modelled hit: below it the cache was cold, for a direct request too


class Saving(NamedTuple):
    tokens: int | None
    money: float | None
    units: Units


class _Step(NamedTuple):
    hit: int
    size: int
    units: tuple[int, ...]


def saving(
    base: Branch | None,
    said: Prompt,
    sent: Prompt,
    model: Model,
    usage: Usage | None,
    rates: Rates | None,
) -> Saving:
    if base is None or base.model != model.name:
        ours, direct = (_first(prompt, model, usage) for prompt in (sent, said))
    else:
        wrote = base.reply and base.reply.as_written
        ours = direct = _next(base.sent, wrote, base.units.sent, sent, model)
        if (base.said, said, base.units.direct) != (base.sent, sent, base.units.sent):
            direct = _next(base.said, base.reply, base.units.direct, said, model)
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
        correction = unsent * ((_density_of_unsent(said, sent) or scale) - scale)
        share = direct_hit / (direct.size * scale or 1)
        hits, misses = hits + correction * share, misses + correction * (1 - share)
    money = (misses * rates.miss + hits * rates.hit) / MILLION if rates else None
    return Saving(round(misses), money, units)


def _density_of_unsent(said: Prompt, sent: Prompt) -> float | None:
    """Tokens a character, in the latest texts that the client sent and the proxy didn't."""
    kept = {text for m in sent.messages for text in (m.text, m.reasoning)}
    texts = (text for _, m in said.newest_first() for text in (m.text, m.reasoning))
    sample = "".join(islice((t for t in texts if t and t not in kept), _SAMPLED))
    return estimate(sample) / len(sample) if sample else None


def _first(prompt: Prompt, model: Model, usage: Usage | None) -> _Step:
    """What a first request hit is a unit that other conversations left."""
    size = lay_out(prompt, model).total()
    hit = size * usage.hit // usage.input if usage and usage.input else 0
    return _Step(hit, size, (hit, size))


def _next(
    old: Prompt, reply: Message | None, units: tuple[int, ...], new: Prompt, model: Model
) -> _Step:
    was, now = lay_out(old, model), lay_out(new, model)
    if reply and (was.shows_reasoning or not reply.reasoning):
        # Its spelling may have changed, and with that its size here, but not in tokens.
        returned = now.history[len(was.history) :][:1]
        reply = returned[0] if alike([reply], returned, was.shows_reasoning) else reply
        units += (units[-1] + was.size([reply]),)
        was = was._replace(history=(*was.history, reply))
    size = now.total()
    shared = _shared(was, now, size) if old.options.rendered == new.options.rendered else 0
    covered = tuple(end for end in units if end <= shared)
    ends = (*covered, shared, size) if shared not in covered else (*covered, size)
    if len(ends) > _FIRST_UNITS + _LAST_UNITS:
        ends = ends[:_FIRST_UNITS] + ends[-_LAST_UNITS:]
    return _Step(max(covered, default=0), size, ends)


def _shared(was: Layout, now: Layout, total: int) -> int:
    """The size of two prompts' common start; `total` is that of the second one."""
    same = alike(was.system, now.system, False)
    size = now.size(now.system[:same])
    if same < max(len(was.system), len(now.system)):
        return size + _within(was.system[same : same + 1], now.system[same : same + 1])
    tools = ["".join(tool.definition for tool in side.tools) for side in (was, now)]
    if tools[0] != tools[1]:
        return size + common_length(*tools)
    same = alike(was.history, now.history, now.shows_reasoning)
    size = total - now.size(now.history[same:])
    return size + _within(was.history[same : same + 1], now.history[same : same + 1])


def _within(old: Sequence[Message], new: Sequence[Message]) -> int:
    """The common start of two differing messages, if there are two."""
    return common_length(old[0].text, new[0].text) if old and new else 0
