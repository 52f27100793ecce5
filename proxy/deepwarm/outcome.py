"""What a finished request leaves behind: an entry for the ledger, and a branch for the store."""

import secrets

from msgspec.structs import replace

from deepwarm.aids.counts import events
from deepwarm.compaction import gate
from deepwarm.history.branch import Branch, Gate, Units, assemble
from deepwarm.ledger import faults
from deepwarm.ledger.breaks import as_bootstrap, as_compaction, blame, changes_since
from deepwarm.ledger.entries import Entry
from deepwarm.ledger.savings import saving
from deepwarm.ledger.tariffs import cost
from deepwarm.ledger.trims import trimmed
from deepwarm.plan import Plan
from deepwarm.prompt import Prompt, Reply, Wire
from deepwarm.reading.wrappers import split

_MAX_NOTE = 1000  # characters of a note that the ledger keeps


def entry_for(plan: Plan, status: int | None, reply: Reply) -> Entry:
    """What is known of any request, accepted or not."""
    usage, applied = reply.usage, plan.stable.applied if plan.stable else ()
    return Entry(
        at=plan.at,
        model=plan.model.name if plan.model else plan.requested or "unknown",
        dialect=plan.dialect.NAME,
        status=status,
        conversation=plan.match.branch.conversation if plan.match else None,
        continues=plan.match is not None,
        usage=usage,
        cost=cost(usage, plan.rates) if usage and plan.rates else None,
        fault=reply.fault if status in (200, None) else faults.kind_of(status, reply.detail),
        explanation=faults.explain(reply.detail),
        stopped=plan.answer.by if plan.answer else None,
        warned="guard_warning" in applied,
        rewrites=applied,
        rewrite_error=plan.passive == "error",
        fallback=plan.passive == "fallback",
        note=plan.stable.note[:_MAX_NOTE] if plan.stable else "",
    )


def analyse(plan: Plan, reply: Reply, entry: Entry) -> tuple[Entry, Branch]:
    """For a request that upstream accepted: its full entry, and its conversation's new state."""
    said, stable, model, match = plan.said, plan.stable, plan.model, plan.match
    assert said and stable and model
    base = match.branch if match else None
    sent, usage, rates = stable.prompt, reply.usage, plan.rates
    saved = saving(base, said, sent, model, usage, rates)
    decision = plan.proposal.decision if plan.proposal else None
    entry = replace(entry, saved_tokens=saved.tokens, saved=saved.money, decision=decision)
    if not plan.passive:
        trims = trimmed(said, stable.slots, stable.summary, decision, match, rates)
        entry = replace(entry, trims=trims, aids=tuple(events(said, match, stable.aids, reply)))
    if match:
        found = changes_since(match, sent, model, stable.system_edited)
        broke = blame(match, found, sent, model, usage, rates, plan.at, bool(plan.passive))
        if broke and "compaction" in stable.applied:
            broke, found = as_compaction(broke), []
        elif broke and match.branch.aided.minimal and stable.aids.given.persona:
            broke, found = as_bootstrap(broke), []
        churn = tuple(change.kind for change in found)
        entry = replace(entry, churn=churn, broke=broke)
    else:
        entry = replace(entry, conversation=secrets.token_hex(4), title=_title(said))
    return entry, _branch(plan, reply, entry, saved.units)


def _branch(plan: Plan, reply: Reply, entry: Entry, units: Units) -> Branch:
    said, stable = plan.said, plan.stable
    assert said and stable and entry.conversation
    # Equal messages become one object, so that this request's copy of the history can be freed.
    current = plan.match.current if plan.match else []
    pairs = zip(stable.slots, current, strict=False)
    firsts = {
        id(now): slot.said for slot, now in pairs if now is not slot.said and now == slot.said
    }
    messages = tuple(firsts.get(id(m)) or m for m in said.messages) if firsts else said.messages
    sent = assemble(stable.slots, stable.summary)
    wrote = reply.message
    if wrote and said.prefill:
        wrote = wrote.but(text=said.prefill.text + wrote.text)
    return Branch(
        id=secrets.token_hex(8),
        conversation=entry.conversation,
        scope=plan.scope,
        model=entry.model,
        said=replace(said, messages=messages, wire=Wire()),
        sent=replace(stable.prompt, messages=sent, wire=Wire()),
        slots=stable.slots,
        reply=wrote,
        at=plan.at,
        input_tokens=reply.usage.input if reply.usage else None,
        units=units,
        has_key=plan.has_key,
        summary=stable.summary,
        aided=stable.aids.given,
        interrupted=reply.fault is not None,
        gate=gate.after(plan.match.branch.gate if plan.match else Gate(), plan.proposal, plan.at),
        disabled=plan.refused | (plan.match.branch.disabled if plan.match else frozenset()),
    )


def _title(said: Prompt) -> str:
    spoken = (split(message).words for message in said.messages if message.role == "user")
    return " ".join(next(filter(None, spoken), "")[:200].split())[:80]
