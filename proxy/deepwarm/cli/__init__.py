"""The `deepwarm` command.

Each *command* is declared with its *flags* in `commands.py`, and does its work in a module or a
package of its own name. What commands share is in `options/` and `proxies/`. A `SetupError` from
anywhere ends the command with one line.
"""

import io
import sys

from deepwarm.cli.stats_line import flags_of_a_line, print_line
from deepwarm.settings import SetupError
from deepwarm.text.display import printable


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    if (flags := flags_of_a_line(sys.argv[1:])) is not None:
        print_line(flags)
    from deepwarm.cli.commands import app

    try:
        app(prog_name="deepwarm")
    except SetupError as error:
        print(f"deepwarm: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.status)
