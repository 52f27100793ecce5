"""Turns rows of format 1 into what the proxy works with, and back.

Format 1 has a place for what its own features remember. Any other feature's memory is lost.
"""

from collections.abc import Callable
from typing import Any

from msgspec import convert, structs, to_builtins

from deepwarm.history.step import FeatureState, Lineage, Offer, Slot, Step, Summary, Units
from deepwarm.ledger.breaks import Break
from deepwarm.ledger.entries import CacheEffect, Entry, Figures, Handling, Outcome
from deepwarm.ledger.report import under
from deepwarm.ledger.tariffs import Cost
from deepwarm.ledger.totals import Accounts
from deepwarm.prompt import Message, Options, Prompt, Reply, Tool, Usage
from deepwarm.storage import format1

Piece = Message | tuple[Tool, ...]
# Each name in a row's `trims`, with the name of the same amount in the accounts.
_TRIMS = {name: f"rereads_{name}" for name in ("result_tokens", "duplicate_tokens")} | {
    f"{feature}_{name}": f"{feature}_{name}"
    for feature in ("rereads", "compaction")
    for name in ("saved", "would_save")
}


def step_row(step: Step, number: Callable[[Piece], int]) -> format1.Branch:
    def prompt(of: Prompt) -> format1.Prompt:
        messages = list(map(number, of.messages))
        return format1.Prompt(of.model, messages, number(of.tools), to_builtins(of.options))

    def slot(of: Slot) -> format1.Slot:
        client, model = (number(message) if message else None for message in (of.client, of.model))
        repeat = to_builtins(of.memory.get("rereads", {"spared": 0, "duplicate": False}))
        return format1.Slot(client, list(map(number, of.upstream)), model, of.told, **repeat)

    state, reply, persona = step.state, step.reply, step.state.offers.get("bootstrap", Offer())
    return format1.Branch(
        conversation=step.lineage.conversation,
        scope=step.lineage.scope,
        model=step.model,
        said=prompt(step.client),
        sent=prompt(step.upstream),
        slots=list(map(slot, step.slots)),
        reply=number(reply.message) if reply.message else None,
        input_tokens=step.input_tokens or None,
        units={"sent": step.units.upstream, "direct": step.units.direct},
        disabled=state.refused,
        summary=to_builtins(state.summary),
        gate=to_builtins(state.memory.get("compaction", {})),
        aided=format1.Aided(persona.system, persona.exclusive, "hashlines" in state.offers),
        interrupted=reply.fault is not None,
    )


def step_of(name: str, at: float, row: format1.Branch, piece: Callable[..., Any]) -> Step:
    def prompt(of: format1.Prompt) -> Prompt:
        messages, tools = tuple(map(piece, of.messages)), piece(of.tools, tuple[Tool, ...])
        return Prompt(of.model, messages, tools, convert(of.options, Options))

    def slot(of: format1.Slot) -> Slot:
        repeat = {"spared": of.spared, "duplicate": of.duplicate}
        memory = {"rereads": repeat} if any(repeat.values()) else {}
        return Slot(piece(of.said), tuple(map(piece, of.sent)), piece(of.wrote), of.tells, memory)

    offers = {"hashlines": Offer(marks_lines=True)} if row.aided.hashlines else {}
    if row.aided.persona:
        offers["bootstrap"] = Offer(row.aided.persona, row.aided.minimal)
    summary = convert(row.summary, Summary) if row.summary else None
    usage = Usage(0, row.input_tokens, 0) if row.input_tokens else None
    return Step(
        id=name,
        lineage=Lineage(row.conversation, row.scope),
        at=at,
        model=row.model,
        client=prompt(row.said),
        upstream=prompt(row.sent),
        slots=tuple(map(slot, row.slots)),
        reply=Reply(piece(row.reply), usage, "cut_short" if row.interrupted else None),
        units=Units(row.units["sent"], row.units["direct"]),
        state=FeatureState(offers, summary, {"compaction": row.gate}, row.disabled),
    )


def entry_row(entry: Entry) -> format1.Entry:
    (one := Accounts()).add(entry)
    handling, cache = entry.handling, entry.cache
    return format1.Entry(
        *(entry.at, entry.model, entry.dialect),
        conversation=entry.conversation,
        title=entry.title,
        continues=entry.continues,
        **to_builtins(entry.outcome),
        stopped=handling.stopped_by,
        warned=bool(handling.warned_by),
        rewrites=handling.rewrites,
        rewrite_error=handling.failed,
        fallback=handling.skipped_because == "fallback",
        note=handling.note,
        churn=cache.churn,
        broke=to_builtins(cache.broke),
        saved_tokens=cache.saved_tokens,
        saved=cache.saved,
        is_summary=bool(handling.asked_by),
        decision=entry.figures.get("compaction", Figures()).detail,
        trims=_trims(one),
        aids=tuple(f"{name}_{event}" for name, of in entry.figures.items() for event in of.events),
    )


def entry_of(row: format1.Entry) -> Entry:
    amounts = _amounts(row.trims or {}, {row.decision["verdict"]: 1} if row.decision else {})
    figures = {
        name: Figures(
            tuple(aid.removeprefix(f"{name}_") for aid in row.aids if aid.startswith(name)),
            under(name, amounts),
            row.decision if name == "compaction" else None,
        )
        for name in ("rereads", "compaction", "hashlines", "bootstrap")
    }
    usage, cost = row.usage and Usage(**row.usage), row.cost and Cost(**row.cost)
    broke, changed = convert(row.broke, Break) if row.broke else None, "compaction" in row.rewrites
    handling = Handling(
        *(row.rewrites, row.note, "fallback" if row.fallback else "", row.rewrite_error),
        warned_by="guard" if row.warned else None,
        stopped_by=row.stopped,
        asked_by="compaction" if row.is_summary else None,
    )
    return Entry(
        *(row.at, row.model, row.dialect, row.conversation, row.title, row.continues),
        outcome=Outcome(row.status, usage or None, cost or None, row.fault, row.explanation),
        handling=handling,
        cache=CacheEffect(
            row.churn, bool(row.churn) or changed, broke, row.saved_tokens, row.saved
        ),
        figures=figures,
    )


def accounts_row(accounts: Accounts) -> format1.Accounts:
    verdicts = {name: int(n) for name, n in under("compaction_verdict", accounts.amounts).items()}
    fields = to_builtins(accounts) | {"trims": _trims(accounts), "verdicts": verdicts}
    return convert(fields, format1.Accounts)


def accounts_of(row: format1.Accounts) -> Accounts:
    return convert(structs.asdict(row) | {"amounts": _amounts(row.trims, row.verdicts)}, Accounts)


def _trims(accounts: Accounts) -> dict[str, float]:
    found = {old: accounts.amounts[new] for old, new in _TRIMS.items() if new in accounts.amounts}
    return {name: int(size) if name.endswith("tokens") else size for name, size in found.items()}


def _amounts(trims: dict[str, float], verdicts: dict[str, int]) -> dict[str, float]:
    counted = {f"compaction_verdict_{name}": float(times) for name, times in verdicts.items()}
    return {_TRIMS[name]: size for name, size in trims.items()} | counted
