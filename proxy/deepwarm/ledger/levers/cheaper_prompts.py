"""Changes to what the prompts hold, to their order, and to their price."""

import re
from collections.abc import Iterator

from deepwarm.ledger.levers.compacting import LIMIT
from deepwarm.ledger.parts import EXCESS, HUGE, IN_THE_WAY, MCP, MOST_TOOLS, Share, named
from deepwarm.ledger.parts.sections import family
from deepwarm.ledger.reports.schema import Lever
from deepwarm.ledger.totals import Accounts
from deepwarm.text.display import first_few

IN_A_TITLE = 8  # A title has up to this many of a lever's names, and its advice has the rest.
# The timing of a compaction can move a bill by a few percent, so a smaller saving is not shown.
_SURE_SHARE = 0.15
_MIN_REQUESTS = 10  # Fewer requests say little about which tools are needed.
# An agent needs these, even after a day on which it only read, or in order to end its work.
_ESSENTIAL = re.compile(
    "read|view|write|create|edit|replace|patch|file|bash|shell|exec|command|terminal"
    "|grep|glob|find|search|^ls$|python|finish|final|submit|complet",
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
    if (saves := noted.get("compact_earlier", 0)) >= _SURE_SHARE * accounts.totals.cost:
        title = f"Compacting at {LIMIT:,} tokens, if the model works as well with less"
        yield Lever("compact_earlier", saves, title)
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
        if _may_be_left_out(name, share)
        if not (name in used or name in families or family(name) in used)
    ]
    read = accounts.totals.hit_tokens + accounts.totals.miss_tokens
    for lever, what in ("unused_servers", "MCP servers"), ("unused_tools", "Tools"):
        names = [n for n in unused if n.endswith(MCP) == (lever == "unused_servers")]
        freed = sum(one.cost for key, one in in_the_way.items() if {*key.split("\n")} <= {*names})
        # Some of the tokens that would have hit are those of the tools that are left out.
        freed *= 1 - sum(tools[name].tokens for name in names) / (read or 1)
        shown = [name.removesuffix(MCP) for name in names]
        title = f"{what} that were sent and never called: {first_few(shown, IN_A_TITLE)}"
        yield Lever(lever, sum(tools[name].cost for name in names) + freed, title, names=shown)


def _may_be_left_out(name: str, share: Share) -> bool:
    """Any MCP server may go. A tool or a family may go unless it is essential, like `read_*`."""
    is_essential = (
        _ESSENTIAL.fullmatch(name[:-2]) if name.endswith("*") else _ESSENTIAL.search(name)
    )
    return share.requests >= _MIN_REQUESTS and (name.endswith(MCP) or not is_essential)
