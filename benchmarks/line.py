"""How long `deepwarm stats --line` takes, beside a bare Python start. The ledger is made up.

python -m benchmarks.line [--rounds N]
"""

import argparse
import os
import socket
import subprocess
import sys
import time
import venv
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import deepwarm
from benchmarks.storage import entries
from deepwarm.cli.stats_line import RUN_VARIABLE
from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Settings
from deepwarm.storage import keeping
from deepwarm.storage.entry_rows import write_entries
from deepwarm.storage.file import open_state, transaction

ROWS, CONVERSATIONS = 60_000, 600  # That is about 2,000 requests a day.
EXAMPLE = Path(__file__).parents[1] / "config" / "deepwarm.toml"


def cases(folder: Path, stack: ExitStack) -> dict[str, dict[str, str]]:
    """The variables for each case."""
    file, made = folder / "state.db", list(entries(ROWS, CONVERSATIONS))
    with closing(open_state(file, "USD")) as database, transaction(database):
        write_entries(database, made, "benchmark")
    settings = Settings(upstream={"url": "http://127.0.0.1:9"}, budget={"day": 50})
    app = App(settings)
    for entry in made[-2000:]:
        app.core.ledger.record(entry)
    in_memory = stack.enter_context(hosting.in_background(app))
    stored_app = App(settings)
    # A file that is held open is quicker to read, so the proxy gets a copy.
    (copy := folder / "served.db").write_bytes(file.read_bytes())
    stack.enter_context(keeping(stored_app.core, copy, sys.exit))
    stored = stack.enter_context(hosting.in_background(stored_app))
    (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))

    def at(url: str) -> dict[str, str]:
        return {"DEEPWARM_SERVER__PORT": url.rpartition(":")[2]}

    nobody = at(f":{closed.getsockname()[1]}")
    with_a_file = nobody | {"DEEPWARM_STATE__FILE": str(file)}
    return {
        "Inside `run`": nobody | {RUN_VARIABLE: stored + stored_app.line.target_for_the_run},
        "A proxy without a state file": at(in_memory),
        "A proxy with a state file": at(stored),
        "No proxy, and no state file": nobody,
        "The state file": with_a_file,
        "The state file, and a settings file": with_a_file | {"DEEPWARM_CONFIG": str(EXAMPLE)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    rounds = parser.parse_args().rounds
    with TemporaryDirectory() as name, ExitStack() as stack:
        # An empty environment starts fastest, and shows that the line needs no other package.
        venv.create(folder := Path(name), symlinks=os.name != "nt")
        python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        base = {key: os.environ[key] for key in ("PATH", "SYSTEMROOT") if key in os.environ}
        base |= {"HOME": name, "LOCALAPPDATA": name, "PYTHONPYCACHEPREFIX": str(folder / "cache")}
        base["PYTHONPATH"] = str(Path(deepwarm.__file__).parents[1])

        def milliseconds(env: dict[str, str], *words: str) -> float:
            began = time.perf_counter()
            done = subprocess.run([python, *words], env=env, capture_output=True, check=True)
            assert not done.stdout.startswith(b"deepwarm:"), done.stdout
            return 1000 * (time.perf_counter() - began)

        print("| | Bare Python, ms | The line, ms | Ratio |\n|---|--:|--:|--:|")
        for label, variables in cases(folder, stack).items():
            commands = ("-c", "pass"), ("-m", "deepwarm", "stats", "--line")
            pairs = [[milliseconds(base | variables, *c) for c in commands] for _ in range(rounds)]
            bare, line = map(median, zip(*pairs, strict=True))
            print(f"| {label} | {bare:.1f} | {line:.1f} | {line / bare:.1f} x |", flush=True)


if __name__ == "__main__":
    main()
