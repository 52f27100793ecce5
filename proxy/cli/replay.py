"""`deepwarm replay`: what the proxy would have done with recorded traffic, at no cost."""

import sys
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from proxy import recording
from proxy.cli.bills import print_bills
from proxy.ledger.text import break_lines, printable
from proxy.settings import Settings, SetupError
from proxy.simulator.counter import Counter
from proxy.simulator.deepseek import Bill
from proxy.simulator.replay import Comparison, compare


def replay(
    files: list[Path], settings: Settings, tokenizer: Path | None, limit: int | None, proxied: bool
) -> int:
    count, status = Counter(tokenizer), 0
    # Reading each file first finds a bad one before any is played.
    lengths = [sum(1 for _ in recording.read(file)) for file in files]
    console = Console(stderr=True)
    for file, length in zip(files, lengths, strict=True):
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            advance = partial(progress.advance, progress.add_task("Replaying", total=length))
            found = compare(recording.read(file), settings, count, advance)
        if not found.direct.requests:
            raise SetupError(f"{file} holds no request to a model")
        print(printable(f"{file} ({count.label})"))
        _print(found, settings)
        if limit is not None and (
            problem := _past(limit, found.proxied if proxied else found.direct)
        ):
            print(printable(f"deepwarm: {file}: {problem}"), file=sys.stderr)
            status = 1
    return status


def _print(found: Comparison, settings: Settings) -> None:
    currency = settings.prices.currency
    print_bills(found.direct, found.proxied, currency)
    for title, entries in (("Direct", found.observed), ("Through deepwarm", found.entries)):
        breaks = [(number, entry.broke) for number, entry in enumerate(entries, 1) if entry.broke]
        print(f"{title}: {len(breaks) or 'no'} break{'s' * (len(breaks) != 1)}")
        for number, broke in breaks:
            print(f"  Request {number}: " + "\n    ".join(break_lines(broke, currency)))
        print()


def _past(limit: int, bill: Bill) -> str | None:
    if bill.refused:
        return f"{bill.refused} of its requests would be refused"
    if bill.rebilled_tokens > limit:
        return f"{bill.rebilled_tokens:,} tokens re-billed, over the limit of {limit:,}"
    return None
