"""Gives an entry the parts of its cost, and what each lever would have saved on it."""

from msgspec.structs import replace

from deepwarm.dialects.loading import can_load
from deepwarm.ledger.entries import Entry, Figures
from deepwarm.ledger.levers import by_agent
from deepwarm.ledger.levers.eager import Rescue, hit_and_missed
from deepwarm.ledger.levers.fewer_breaks import not_saved
from deepwarm.ledger.parts import LEVERS, MARK, PARTS, Share
from deepwarm.ledger.parts.division import Division, own_request
from deepwarm.ledger.savings import Exchanged
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.request import Request
from deepwarm.prompt import Prompt, Reply, Usage
from deepwarm.providers.models import FLASH, PRO, Model
from deepwarm.providers.tariffs import cost, token_prices
from deepwarm.settings import Rates
from deepwarm.text.tokens import estimate
from deepwarm.text.tracebacks import log_exception

DISPATCHER_TOKENS = 107  # Eager holds list one more tool, unless the model can load tools later.
_WARM_SECONDS = 3600  # After a longer pause, only the diagnosis knows if the cache was still warm.


def with_parts(
    core: Core, request: Request, sent: Prompt | None, reply: Reply, entry: Entry
) -> Entry:
    """If this fails, the entry's cost is only left undivided."""
    try:
        kinds, names, levers = _divided(core, request, sent, reply, entry)
        if paid := entry.outcome.cost:
            levers |= by_agent(entry.origin.agent, paid.total) | not_saved(entry.cache.broke)
            levers |= _if_run_otherwise(core, request, entry, kinds)
        if (broke := entry.cache.broke) and broke.mark and broke.mark_saves:
            names[f"{MARK}/{broke.mark}"] = Share(cost=broke.mark_saves)
    except Exception:
        log_exception("A request's cost could not be divided")
        return entry
    amounts = {PARTS: kinds, LEVERS: {name: round(n, 12) for name, n in levers.items() if n}}
    figures = {name: Figures(amounts=found) for name, found in amounts.items() if found}
    return replace(entry, figures=entry.figures | figures, names=names)


def _divided(
    core: Core, request: Request, sent: Prompt | None, reply: Reply, entry: Entry
) -> Division:
    usage = entry.outcome.usage
    if usage and entry.handling.asked_by:
        return own_request(usage, entry.outcome.cost)
    # A usage that adds up several prompts says nothing about this one.
    if not (usage and sent and request.model) or reply.summed:
        return Division({}, {}, {})
    done = Exchanged(request.scope, request.model, entry.at, sent, sent, reply)
    return core.estimators.divider.divide(done, entry, usage, request.rates, not request.match)


def _if_run_otherwise(
    core: Core, request: Request, entry: Entry, kinds: dict[str, float]
) -> dict[str, float]:
    """What Flash, eager holds and earlier compactions would each have saved."""
    usage, rates = entry.outcome.usage, request.rates
    if not (usage and rates):
        return {}
    setup = kinds.get("tokens_system", 0) + kinds.get("tokens_tools", 0)
    compacts = request.session.role == "compacts"
    with core.estimators.levers_lock:
        compacted = core.estimators.compaction.on(entry, usage, rates, setup, compacts)
    return {
        "flash": _on_flash(core, request, entry, usage, rates),
        "eager": _when_eager(core, request, entry, usage, kinds),
        "compact_earlier": compacted,
    }


def _on_flash(core: Core, request: Request, entry: Entry, usage: Usage, rates: Rates) -> float:
    flash_rates = core.tariffs.rates(FLASH.name, entry.at)
    if not (flash_rates and entry.model in (PRO.name, FLASH.name)):
        return 0
    paid, broke = cost(usage, rates).total, entry.cache.broke
    # On Flash alone there is no switch of models, and a late system message stays where it is.
    causes = ["model-switch", "system-message-added"]
    is_deferred = any(tool.deferred for tool in request.prompt.tools) if request.prompt else False
    if can_load(request.incoming.dialect, FLASH) and (is_deferred or not request.skipped_because):
        causes.append("tool-added")
    if broke and broke.cause in causes and not broke.also and (spared := broke.rebilled_tokens):
        usage = Usage(usage.hit + spared, usage.miss - spared, usage.output)
    return paid - cost(usage, flash_rates).total


def _when_eager(
    core: Core, request: Request, entry: Entry, usage: Usage, kinds: dict[str, float]
) -> float:
    settings, rates, model = core.settings.rewrites, request.rates, request.model
    if settings.hold == "eager" or not model:
        return 0
    held = _rescue(core, request, model, entry, usage)
    with core.estimators.levers_lock:
        saved = core.estimators.eager.on(entry, usage, rates, held, settings.hold_max_note_tokens)
    if (tools := kinds.get("tokens_tools")) and not can_load(request.incoming.dialect, model):
        # The dispatcher would have hit after a hold. Otherwise it costs what the other tools do.
        price = token_prices(rates)[0] if held else kinds.get("cost_tools", 0) / tools
        saved -= DISPATCHER_TOKENS * price
    return saved


def _rescue(
    core: Core, request: Request, model: Model, entry: Entry, usage: Usage
) -> Rescue | None:
    """Rehearse a break with eager holds, which may keep all of its prefix or only some of it."""
    broke, match = entry.cache.broke, request.match
    if not (broke and broke.rebilled_tokens and match and match.proven):
        return None
    is_held = broke.held_by == "eager"
    is_in_doubt = request.skipped_because or broke.idle_seconds > _WARM_SECONDS
    if not is_held and (broke.held_by or broke.expected or is_in_doubt):
        return None
    holds = core.holding("eager").rehearse(request)
    kept = holds.kept
    if is_held:  # With eager holds, the request would not have returned to an earlier step.
        match = request.session.match or match
        kept = len(match.current)
    elif set(holds.features) <= set(entry.handling.rewrites):
        return None
    hit, missed = hit_and_missed(match, kept, model, usage, broke.rebilled_tokens)
    if hit <= usage.hit:
        return None
    notes = (one.text for slot in (holds.note, holds.closing) if slot for one in slot.upstream)
    return Rescue(hit, missed, sum(estimate(text, windows=64) for text in notes))
