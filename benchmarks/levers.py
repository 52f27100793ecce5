"""Pulls each lever on recorded traffic, and compares the saving with the promise. It is simulated.

python -m benchmarks.levers FILE...
python -m benchmarks.levers FILE --state NEW.db   # Only play it, for `deepwarm report`.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from benchmarks.recordings import vocabulary
from deepwarm import dialects
from deepwarm.dialects import recording, wire
from deepwarm.dialects.recording import Recorded
from deepwarm.features import FEATURES
from deepwarm.ledger.entries import Origin
from deepwarm.ledger.levers import levers
from deepwarm.ledger.parts import HUGE, MARK, MCP, named
from deepwarm.ledger.parts.sections import family, tool_name
from deepwarm.ledger.reports.schema import Lever
from deepwarm.ledger.totals import Accounts
from deepwarm.pipeline.core import Core
from deepwarm.pipeline.request import Incoming
from deepwarm.prompt import Prompt, Tool
from deepwarm.providers.models import FLASH
from deepwarm.settings import Settings
from deepwarm.simulator.deepseek import Simulator
from deepwarm.simulator.driver import play
from deepwarm.storage import keeping

counter = cache(vocabulary)
SUNDAY = 1_797_724_800  # 20 December 2026 is off-peak all day.


def played(
    traffic: Iterable[Recorded],
    change: Callable[[Prompt], Prompt] | None = None,
    when: Callable[[float], float] = float,
    file: Path | None = None,
    **settings: object,
) -> Accounts:
    core = Core(Settings.model_validate({"state": {"max_days": 36_500}} | settings), FEATURES)
    upstream = Simulator(count=counter())
    with keeping(core, file, sys.exit) if file else nullcontext():
        for recorded in traffic:
            if dialect := dialects.for_request(recorded.method, recorded.route):
                body, upstream.script = recorded.raw, recorded.script
                if change:
                    prompt = change(dialect.read(json.loads(body)))
                    body = wire.encode(dialect.write(prompt) | {"model": prompt.model})
                origin = Origin(agent=Origin.product(recorded.user_agent))
                incoming = Incoming(dialect, body, b"", when(recorded.t), False, origin)
                play(core, incoming, upstream.complete)
    return core.ledger.this_run()


def without_tools(lever: Lever) -> Callable[[Prompt], Prompt]:
    names = {name + MCP * (lever.lever == "unused_servers") for name in lever.names}

    def stays(tool: Tool) -> bool:
        return names.isdisjoint([tool_name(tool.name), family(tool.name)])

    return lambda prompt: replace(prompt, tools=tuple(filter(stays, prompt.tools)))


def with_results_cut(prompt: Prompt) -> Prompt:
    def cut(text: str) -> str:
        return text[: len(text) * HUGE // max(counter()(text), HUGE)]

    messages = (m.but(text=cut(m.text)) if m.role == "tool" else m for m in prompt.messages)
    return replace(prompt, messages=tuple(messages))


def pulled(traffic: list[Recorded], lever: Lever, before: Accounts) -> float | None:
    """What a lever really saves. None if it is a change of habit, which no replay can make."""
    match lever.lever:
        case "unused_tools" | "unused_servers":
            after = played(traffic, without_tools(lever))
        case "huge_results":
            after = played(traffic, with_results_cut)
        case "flash":
            after = played(traffic, lambda prompt: replace(prompt, model=FLASH.name))
        case "off_peak":
            after = played(traffic, when=lambda at: SUNDAY + (at - traffic[0].t) / 10)
        case "eager":
            after = played(traffic, rewrites={"hold": "eager"})
        case "mark":
            after = played(traffic, rewrites={"volatile": list(named(MARK, before.names))[:1]})
        case "rereads":
            after = played(traffic, rereads={"mode": "on"})
        case _:
            return None
    assert after.totals.responses == before.totals.responses, "A refused request is no saving."
    return before.totals.cost - after.totals.cost


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--state", type=Path)
    options = parser.parse_args()
    if not options.state:
        print("| Recording (simulated) | Lever | Promised | Saved | Ratio |\n|---|---|--:|--:|--:|")
    for path in options.files:
        before = played(traffic := list(recording.read(path)), file=options.state)
        for lever in () if options.state else levers(before):
            if (saved := pulled(traffic, lever, before)) is not None:
                figures = f"${lever.saves:.4f} | ${saved:.4f} | {saved / lever.saves:.2f}"
                print(f"| {path.name.partition('.')[0]} | {lever.lever} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
