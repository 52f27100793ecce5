"""Divides each request's cost among the parts of its prompt and its reply.

A *part* has a *kind*, such as "results", and may have a *name*, such as that of a tool. Its *key*
is both, as in "results/read". A *share* is a part's tokens and cost. Kinds are public, and are
kept among an entry's figures. Names may come from a prompt, so they are kept like excerpts. What
no name accounts for is shown under its kind, and what no kind accounts for is *undivided*.

A *segment* is a stretch of a prompt that belongs to one part. `sections.py` names the segments,
`sizes.py` measures them, and `division.py` prices the parts.
"""

from collections.abc import Mapping
from operator import add

from msgspec import Struct
from msgspec.structs import astuple

PARTS = "parts"  # Among an entry's figures, the amounts of this name are the shares of the kinds.
LEVERS = "levers"  # The amounts of this name say what a change would have saved.
KINDS = {
    "system": "system prompt",
    "tools": "tools",
    "results": "results",
    "words": "your words",
    "turns": "earlier turns",
    "notes": "deepwarm's own",
    "output": "output",
    "undivided": "not divided",
}
MCP = " (MCP)"  # This ends the name of an MCP server.
# Three more kinds are no parts of the cost. They are kept with the names, for the levers.
MARK = "mark"  # What a suggested mark would have saved.
EXCESS = "excess"  # What a tool's results cost beyond their first `HUGE` tokens.
IN_THE_WAY = "in the way"  # What would have hit without some tools. See `tool_lists.py`.
HUGE = 5000  # A result of more tokens than this is huge.
MOST_TOOLS = 5  # A lever names up to this many.
_MAX_NAMES = 300


class Share(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    tokens: int = 0
    cost: float = 0
    used: int = 0  # In this many requests, a tool had been called or may have been.
    requests: int = 1  # It was in this many requests whose prices are known.


Shares = dict[str, Share]  # By key.


def add_shares(sums: Shares, more: Mapping[str, Share]) -> None:
    """Past a limit, the cheapest names are dropped. Called tools stay, or they'd seem unused."""
    for key, share in more.items():
        old = sums.get(key)
        sums[key] = Share(*map(add, astuple(old), astuple(share))) if old else share
    if len(sums) > 2 * _MAX_NAMES:
        ranked = sorted(
            sums, key=lambda key: (not sums[key].used, -sums[key].cost, -sums[key].tokens)
        )
        for key in ranked[_MAX_NAMES:]:
            del sums[key]


def named(kind: str, shares: Mapping[str, Share]) -> Shares:
    """The shares of one kind by their names, the costliest first."""
    start = f"{kind}/"
    found = [(key[len(start) :], one) for key, one in shares.items() if key.startswith(start)]
    return dict(sorted(found, key=lambda item: (-item[1].cost, -item[1].tokens)))
