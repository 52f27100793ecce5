"""`deepwarm replay`: what the proxy would have done with recorded traffic, at no cost."""

import collections
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import Progress

from deepwarm.agents.terminal import tell
from deepwarm.dialects import recording
from deepwarm.ledger.breaks import Break
from deepwarm.ledger.reports.sentences import break_lines
from deepwarm.settings import Settings, SetupError, expanded
from deepwarm.simulator.bill_table import bill_table
from deepwarm.simulator.counter import Counter
from deepwarm.simulator.replay import Replayed, compare
from deepwarm.text.display import printable

_WITHOUT_A_BREAK = "Without tools, a thinking model's last answer always is."


class Limits(NamedTuple):
    """A recording fails if it re-bills or wastes more tokens than these."""

    rebilled: int | None
    waste: int | None
    proxied: bool  # They apply to the run through deepwarm, and not to the direct one.


def replay(files: list[Path], settings: Settings, tokenizer: Path | None, limits: Limits) -> int:
    count, status = Counter(tokenizer), 0
    # Reading each file first finds a bad one before any is played.
    opened = [_checked(file) for file in files]
    console = Console(stderr=True)
    for file, (exchanges, length) in zip(files, opened, strict=True):
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            advance = partial(progress.advance, progress.add_task("Replaying", total=length))
            found = compare(exchanges, settings, count, advance)
        if not found.direct.requests:
            raise SetupError(f"{file} holds no request to a model")
        print(printable(f"{file} ({count.label})"))
        _print(found, settings)
        if problem := _past(limits, found):
            tell(f"{file}: {problem}")
            status = 1
    return status


def _checked(file: Path) -> tuple[Iterable[recording.Recorded], int]:
    """Return a recording's exchanges and their number. A pipe can't be reread, so it is kept."""
    if os.path.isfile(expanded(file)) and not file.is_relative_to("/dev"):  # noqa: PTH113
        return recording.read(file), sum(1 for _ in recording.read(file))
    exchanges = list(recording.read(file))
    return exchanges, len(exchanges)


def _print(found: Replayed, settings: Settings) -> None:
    currency = settings.prices.currency
    Console().print(bill_table(found.direct, found.proxied, currency))
    if found.direct.refused or found.proxied.refused:
        print("A refused request costs nothing, so the two costs are not comparable.\n")
    for title, entries, bill in (
        ("Direct", found.observed, found.direct),
        ("Through deepwarm", found.entries, found.proxied),
    ):
        breaks = [(n, entry.cache.broke) for n, entry in enumerate(entries, 1) if entry.cache.broke]
        print(f"{title}: {len(breaks) or 'no'} break{'s' * (len(breaks) != 1)}")
        for number, broke in breaks:
            print(f"  Request {number}: " + "\n    ".join(break_lines(broke, currency)))
        if bill.rebilled_tokens and not breaks:
            print(f"  {bill.rebilled_tokens:,} tokens were re-billed even so. {_WITHOUT_A_BREAK}")
        print()


def _past(limits: Limits, found: Replayed) -> str | None:
    bill, entries = (
        (found.proxied, found.entries) if limits.proxied else (found.direct, found.observed)
    )
    if bill.refused and (limits.rebilled, limits.waste) != (None, None):
        return f"{bill.refused} of its requests would be refused"
    breaks = [entry.cache.broke for entry in entries if entry.cache.broke]
    waste = [broke for broke in breaks if not broke.expected]
    for verb, limit, tokens, among in (
        ("re-billed", limits.rebilled, bill.rebilled_tokens, breaks),
        ("wasted", limits.waste, sum(broke.rebilled_tokens or 0 for broke in waste), waste),
    ):
        if limit is not None and tokens > limit:
            return f"{tokens:,} tokens {verb}, over the limit of {limit:,}{_main_cause(among)}"
    return None


def _main_cause(breaks: list[Break]) -> str:
    by_cause: collections.Counter[str | None] = collections.Counter()
    for broke in breaks:
        by_cause[broke.cause] += broke.rebilled_tokens or 0
    for cause, tokens in by_cause.most_common(1):
        worst = max((b for b in breaks if b.cause == cause), key=lambda b: b.rebilled_tokens or 0)
        where = f", such as at {worst.place}" if worst.place else ""
        return f". The main cause is {cause} ({tokens:,}){where}. {worst.advice}"
    return ""
