"""Every command and flag. Each imports its work when it runs, so that serving starts quickly."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from proxy import __version__
from proxy.cli.config import load

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Config = Annotated[
    Path | None,
    Option(envvar="DEEPWARM_CONFIG", metavar="FILE", help="Settings file (TOML)."),
]
Host = Annotated[str | None, Option(help="Address to listen on.  [default: 127.0.0.1]")]
Port = Annotated[str | None, Option(metavar="N", help="0 picks a free one.  [default: 8484]")]
Upstream = Annotated[
    str | None,
    Option(metavar="URL", help="Where requests go.  [default: https://api.deepseek.com]"),
]
Observe = Annotated[bool, Option("--observe", help="Only measure: no rewrites and no guard.")]
Tokenizer = Annotated[
    Path | None, Option(metavar="FILE", help="A tokenizer.json. Without it, tokens are estimated.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"deepwarm {__version__}")
        raise typer.Exit


@app.callback()
def deepwarm(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A local proxy that keeps DeepSeek's prompt cache warm."""


@app.command()
def serve(
    host: Host = None,
    port: Port = None,
    upstream: Upstream = None,
    observe: Observe = False,
    config: Config = None,
) -> None:
    """Run the proxy."""
    from proxy.cli.serve import serve

    server = {"host": host, "port": port, "observe": observe or None}
    serve(load(config, server=server, upstream={"url": upstream}))


@app.command()
def demo(tokenizer: Tokenizer = None) -> None:
    """Compare a scripted agent's bills, direct and proxied. Offline."""
    from proxy.cli.demo import demo

    demo(tokenizer)


@app.command()
def simulate(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8485,
    tokenizer: Tokenizer = None,
) -> None:
    """Serve an offline DeepSeek, to use as --upstream."""
    from proxy.cli.simulate import simulate

    simulate(port, tokenizer)
