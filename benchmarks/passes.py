"""What a pass of a task adds on a large tree, against `git status`. The tree is made up.

python -m benchmarks.passes [--files N]

Each pass edits three files and adds one. The agent and the check take no time, so what is measured
is deepwarm's own work: its snapshots and, if other files have changed, a search for affected tests.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.affected import build, module
from deepwarm.settings import Task
from deepwarm.tasks import prompts
from deepwarm.tasks.checks import Checks
from deepwarm.tasks.checks.protected import Protected
from deepwarm.tasks.progress import Order
from deepwarm.tasks.starting import StartingPoint, begin
from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.work import Work

ROUNDS = 7


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def one_pass(work: Work, checks: Checks, new_file: str) -> None:
    work.begin_a_pass()
    for path in (new_file, *(f"api/src/app/{module(number)}.py" for number in range(3))):
        with (work.root / path).open("a") as file:
            file.write("# One more line.\n")
    work.end_the_pass()
    checks.run(work.under_review(), work.has_changed)
    prompts.next_prompt("The task", work, [], "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    with TemporaryDirectory() as folder:
        build(root := Path(folder), parser.parse_args().files)
        git = (repository := Repository(root)).git
        git("add", "--all")
        author = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost")
        git(*author, "-c", "gc.auto=0", "commit", "--quiet", "--no-gpg-sign", "--message=Start")
        checks = Checks(["git --version"], root, root, Task(), False, lambda _: None)

        def start() -> Work:
            return begin(
                root, repository, StartingPoint(Order("", [], [], ".")), Protected(root, [], [])
            )

        times: dict[str, list[float]] = {}
        for number in range(ROUNDS):
            a_pass = partial(one_pass, start(), checks, f"api/src/app/new{number}.py")
            actions: dict[str, Callable[[], object]] = {
                "`git status`": partial(git, "status", "--porcelain"),
                "A pass that changes other files than the last": a_pass,
                "A pass that changes the same files": a_pass,
                "The start of a task": start,
            }
            for name, action in actions.items():
                times.setdefault(name, []).append(seconds(action))
        floor = median(times["`git status`"])
        print("\n| | Seconds | x `git status` |\n|---|--:|--:|")
        for name, measured in times.items():
            print(f"| {name} | {median(measured):.2f} | {median(measured) / floor:.1f} |")


if __name__ == "__main__":
    main()
