"""The ledger in words, for the log, the receipt and `deepwarm stats`."""

from itertools import chain

from deepwarm.ledger.breaks import Break, Cause
from deepwarm.ledger.entries import Entry
from deepwarm.ledger.faults import explain_kind
from deepwarm.ledger.levers.fewer_breaks import toml_string
from deepwarm.ledger.public import public
from deepwarm.ledger.reports.schema import Lever, Part, Report
from deepwarm.providers.provider import Provider
from deepwarm.settings import Currency
from deepwarm.text.display import counts, money, percent, printable


def describe(broke: Break, currency: Currency) -> str:
    where = f"at {broke.place}" if broke.place else f"after {broke.idle_seconds:,.0f} s idle"
    labels = dict.fromkeys(filter(None, (broke.expected, broke.cause)))
    labels.pop(broke.kind, None)
    name = f"{broke.kind} ({', '.join(labels)})" if labels else broke.kind
    if broke.unshared_tokens:
        missed = f"{broke.unshared_tokens:,} tokens not shared"
        return printable(f"{name} {where}: {missed}{_price(broke.unshared_cost, currency)}")
    tokens = "unknown" if broke.rebilled_tokens is None else f"{broke.rebilled_tokens:,}"
    return printable(f"{name} {where}: {tokens} tokens re-billed{_price(broke.cost, currency)}")


def _price(amount: float | None, currency: Currency) -> str:
    return "" if amount is None else f", {money(amount, currency)}"


def without_cache_counts(provider: Provider) -> str:
    said = f"{provider.title} gave no cache counts, so the hit rate is unknown."
    flag = provider.cache_counts_flag
    return f"{said} It gives them if it is started with {flag}." if flag else said


def _saving(amount: float | None, tokens: int | None, currency: Currency) -> str:
    """Where there is no price, a saving is the tokens that the model didn't have to read again."""
    is_in_tokens = amount is None and tokens is not None
    return f"{tokens:,} tokens not read again" if is_in_tokens else money(amount, currency)


def lever_lines(levers: list[Lever], currency: Currency) -> list[str]:
    lines = ["What would have saved most (each by itself, so don't add them up):"]
    amounts = [money(lever.saves, currency) for lever in levers]
    width = max(map(len, amounts), default=0)
    for amount, lever in zip(amounts, levers, strict=True):
        lines += [f"  {amount:>{width}}  {lever.title}.", f"  {'':{width}}  {lever.advice}"]
    return list(map(printable, lines)) if levers else []


def _costliest(parts: list[Part], total: float | None) -> str:
    known = [part for part in parts if part.kind != "undivided" and part.cost and total]
    shares = (f"{part.part} {(part.cost or 0) / (total or 1):.0%}" for part in known[:3])
    return printable(", ".join(shares))


def break_lines(broke: Break, currency: Currency) -> list[str]:
    also = [(printable(f"Also {one.cause} at {one.place}:"), *_diff(one)) for one in broke.also]
    changes = *_diff(broke), *chain.from_iterable(also)
    return [describe(broke, currency), *changes, broke.advice, *_mark_lines(broke, currency)]


def _diff(change: Break | Cause) -> list[str]:
    sides = (("-", change.before), ("+", change.after))
    lines = ((sign, line) for sign, text in sides for line in (text or "").split("\n") if line)
    return [f"{sign} {printable(line)}" for sign, line in lines]


def _mark_lines(broke: Break, currency: Currency) -> list[str]:
    if not broke.mark:
        return []
    saved = "held it" if broke.mark_saves is None else f"saved {money(broke.mark_saves, currency)}"
    return [
        f"This under [rewrites] would have {saved}:",
        f"  volatile = [{toml_string(broke.mark)}]",
        "The model would then still read the old text (-), with a note that gives the new.",
        "Don't use it for a limit, a permission or a customer's id.",
    ]


def entry_line(entry: Entry, currency: Currency) -> str:
    outcome, handling, parts = entry.outcome, entry.handling, [entry.model]
    if usage := outcome.usage:
        rate = percent(usage.hit / usage.input if usage.input > usage.uncounted else None)
        parts += [f"{rate} hit of {usage.input:,}", f"{usage.output:,} out"]
        parts.append(money(outcome.cost.total, currency) if outcome.cost else "unpriced")
        parts += ["(estimated)"] * outcome.estimated
    elif outcome.maybe_billed:
        parts.append("usage unknown")
    if handling.stopped_by:
        parts.append(f"stopped by the {handling.stopped_by}")
    parts.append(", ".join(handling.rewrites))
    if handling.failed:
        parts.append("a rewrite failed, so the client's own bytes went")
    if handling.skipped_because == "fallback":
        parts.append("rewrites refused, so the client's own bytes went")
    if entry.cache.broke:
        parts.append(f"break: {describe(public(entry.cache.broke), currency)}")
    if handling.dropped:
        parts.append("dropped, because it called a tool that the agent has withdrawn")
    elif handling.asked_by:
        parts.append(f"a summary, for {handling.asked_by}")
    parts += [figures.remark for figures in entry.figures.values()]
    parts += [outcome.fault or "", outcome.explanation or explain_kind(outcome.fault)]
    return printable("  ".join(filter(None, parts)))


def overview(report: Report, feature_rows: dict[str, str]) -> str:
    """The report in a few lines, with its three costliest breaks, the best mark and the levers."""
    totals, currency, change = report.totals, report.currency, report.peak_changes_at
    hits = None if totals.hit_rate is None else totals.hit_tokens
    uncounted, tariff = totals.uncounted_tokens, "peak" if report.peak else "off-peak"
    rows = {
        "Requests": f"{totals.requests:,}",
        "Cost": money(totals.cost, currency),
        "Not in that cost": counts({"no usage": totals.usage_missing, "no price": totals.unpriced}),
        "Costliest parts": _costliest(report.parts, totals.cost),
        "Hit rate": f"{percent(totals.hit_rate)} ({totals.hit_tokens:,} hit, "
        f"{totals.miss_tokens:,} miss, {totals.output_tokens:,} output tokens)",
        "Not in that rate": f"{uncounted:,} tokens without cache counts" if uncounted else "",
        "Saved by the cache": _saving(totals.cache_savings, hits, currency),
        "Saved by the proxy": _saving(totals.proxy_savings, totals.proxy_saved_tokens, currency)
        + " (an estimate)",
        **feature_rows,
        "Prices": change and f"{tariff} until {change.astimezone():%a %H:%M %Z}",
        "Rewrites": counts(report.rewrites),
        "The agent changed": counts(report.churn),
        "Faults": counts(report.faults),
    }
    lines = [f"{label:<20}{value}" for label, value in rows.items() if value]
    for fault in (fault for fault in report.fault_costs if fault.advice):
        some = f" for {fault.priced:,} of them" if 0 < fault.priced < fault.count else ""
        cost = f"{'about ' * fault.estimated}{money(fault.cost, currency)}{some}"
        figures = f"{fault.count:,}, {cost}" if fault.priced else f"{fault.count:,}"
        lines += ["", f"{fault.kind} ({figures}): {fault.advice}"]
    for loss in report.lost:
        where = f"{loss.conversations:,} conversation{'s' * (loss.conversations != 1)}"
        lines += ["", f"Lost in {where}: {loss.advice}"]
    if report.cache_counts_advice:
        lines += ["", report.cache_counts_advice]
    costliest = sorted(
        report.breaks.recent,
        key=lambda one: (one.cost or 0, one.rebilled_tokens or 0),
        reverse=True,
    )
    marked = [broke for broke in costliest if broke.mark]
    for broke in costliest[:3] + [broke for broke in marked[:1] if broke not in costliest[:3]]:
        lines += ["", "Break: " + "\n  ".join(break_lines(broke, currency))]
    if report.levers:
        lines += ["", *lever_lines(report.levers, currency)]
    return "\n".join(lines) + "\n"
