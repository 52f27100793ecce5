"""The flags that several commands share. `sources.py` says which of them are settings."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepwarm.providers.provider import shipped

Config = Annotated[
    Path | None,
    Option(envvar="DEEPWARM_CONFIG", metavar="FILE", help="Settings file (TOML)."),
]
Host = Annotated[
    str | None, Option(metavar="HOST", help="The proxy's address.  [default: 127.0.0.1]")
]
Port = Annotated[str | None, Option(metavar="N", help="0 picks a free one.  [default: 8484]")]
Provider = Annotated[
    str | None,
    Option(metavar="NAME", help=f"The host: {', '.join(shipped())}.  [default: deepseek]"),
]
Upstream = Annotated[
    str | None, Option(metavar="URL", help="Where requests go.  [default: the provider's address]")
]
Observe = Annotated[bool, Option("--observe", help="Only measure: no rewrites and no guard.")]
Eager = Annotated[
    bool, Option("--eager", help="Hold more: the model still sees what the agent withdrew.")
]
State = Annotated[
    Path | None, Option(metavar="FILE", help="Keep conversations and the ledger over a restart.")
]
UsersState = Annotated[
    Path | None, Option(metavar="FILE", help="The state file.  [default: the user's own]")
]
OnlyState = Annotated[
    Path | None, Option(metavar="FILE", help="Show this state file, and ask no proxy.")
]
Budget = Annotated[
    float | None, Option(metavar="AMOUNT", help="Refuse requests once this run has spent this.")
]
NoState = Annotated[bool, Option("--no-state", help="Read and write no state file.")]
Model = Annotated[
    str | None, Option(metavar="NAME", help="The agent's model, such as deepseek-flash.")
]
OffPeak = Annotated[bool, Option("--off-peak", help="Wait for the cheaper hours, then start.")]
Moment = Annotated[
    str | None,
    Option(metavar="WHEN", help="today, yesterday, 2026-03-01, 2026-03-01T14:30, 7d or 12h."),
]
Tokenizer = Annotated[
    Path | None, Option(metavar="FILE", help="A tokenizer.json. Without it, tokens are estimated.")
]
