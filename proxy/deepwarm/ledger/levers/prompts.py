"""Changes to what the prompts hold, to its order, and to its price."""

import re
from collections.abc import Iterator

from deepwarm.ledger.parts import EXCESS, HUGE, IN_THE_WAY, MCP, MOST_TOOLS, named
from deepwarm.ledger.parts.sections import family
from deepwarm.ledger.reports.schema import Lever
from deepwarm.ledger.totals import Accounts

_MIN_REQUESTS = 10  # Fewer requests say little about which tools are needed.
# An agent needs these, even after a day on which it only read.
_ESSENTIAL = re.compile(
    "read|view|write|create|edit|replace|patch|file|bash|shell|exec|command|terminal"
    "|grep|glob|find|search",
    re.I,
)
_OPT_INS = {
    "rereads": "Shortening repeated reads",
    "compaction": "Compacting after each finished step of a plan",
}


def levers(accounts: Accounts, noted: dict[str, float]) -> Iterator[Lever]:
    yield from _unused(accounts)
    tools = ", ".join(list(filter(None, named(EXCESS, accounts.names)))[:MOST_TOOLS])
    results = f"Results of {tools}" if tools else "Tool results"
    titles = {
        "huge_results": f"{results} cut to {HUGE:,} tokens, if the model didn't need the rest",
        "shared_text": "Text that the requests share stands after text that varies",
        "flash": "The same work on Flash. Quality is not measured",
    }
    yield from (Lever(name, noted.get(name, 0), title) for name, title in titles.items())
    yield Lever("off_peak", accounts.totals.peak_extra, "The same work off-peak")
    for feature, title in _OPT_INS.items():
        yield Lever(feature, accounts.amounts.get(f"{feature}_would_save", 0), title)


def _unused(accounts: Accounts) -> Iterator[Lever]:
    tools, in_the_way = named("tools", accounts.names), named(IN_THE_WAY, accounts.names)
    # A tool may go by its family's name in a long list, and by its own in a short one.
    used = {name for name, share in tools.items() if share.used}
    families = set(map(family, used))
    unused = [
        name
        for name, share in tools.items()
        if share.requests >= _MIN_REQUESTS and not _ESSENTIAL.search(name)
        if not (name in used or name in families or family(name) in used)
    ]
    read = accounts.totals.hit_tokens + accounts.totals.miss_tokens
    for lever, what in ("unused_servers", "MCP servers"), ("unused_tools", "Tools"):
        names = [n for n in unused if n.endswith(MCP) == (lever == "unused_servers")][:MOST_TOOLS]
        freed = sum(one.cost for key, one in in_the_way.items() if {*key.split("\n")} <= {*names})
        # Some of the tokens that would have hit are those of the tools that are left out.
        freed *= 1 - sum(tools[name].tokens for name in names) / (read or 1)
        title = f"{what} that were sent and never called: {', '.join(names).replace(MCP, '')}"
        yield Lever(lever, sum(tools[name].cost for name in names) + freed, title)
