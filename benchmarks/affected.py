"""How long it takes to find the affected tests in a large repository, which is made up.

python -m benchmarks.affected [--files N]

Half of the files are Python and half are TypeScript, and one in five is a test. Each has about 150
lines and 8 imports of the project's own modules.
"""

import argparse
import random
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from deepwarm.tasks.affected import find_affected
from deepwarm.tasks.tree.git import Git

ROUNDS = 3
IN_FOLDER = 50
PYTHON = '''
def total(items, rate):
    """Return the sum of the prices."""
    # Each price comes from the catalogue.
    return sum(item.price * rate for item in items)
'''
TYPESCRIPT = """
/** Return the sum of the prices. */
export function total(items: Item[], rate: number): number {
  return items.reduce((sum, item) => sum + item.price * rate, 0);
}
"""


def module(number: int) -> str:
    return f"part{number // IN_FOLDER}/module{number}"


def build(root: Path, files: int) -> None:
    rng = random.Random(0)
    modules = files * 2 // 5
    contents = {"web/tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}'}
    contents["api/src/app/__init__.py"] = ""
    for number in range(files // 2):
        python, typescript = "import os\n", "import React from 'react';\n"
        for _ in range(4):
            one, two = (module(rng.randrange(min(number + 1, modules))) for _ in range(2))
            python += f"import app.{one}\nfrom app.{two} import total\n".replace("/", ".")
            typescript += f"import a from '@/{one}';\nimport {{ b }} from '../../src/{two}.js';\n"
        if number < modules:
            paths = f"api/src/app/{module(number)}.py", f"web/src/{module(number)}.ts"
        else:
            paths = f"api/tests/{module(number)}_test.py", f"web/tests/{module(number)}.test.ts"
        contents[paths[0]], contents[paths[1]] = python + PYTHON * 28, typescript + TYPESCRIPT * 28
    for path, text in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    Git(root)("init")
    Git(root)("add", "--all", "--intent-to-add")
    print(f"{len(contents):,} files, {sum(map(len, contents.values())) / 1e6:.0f} MB")


def seconds_to_read(root: Path) -> float:
    """The floor is to list the files with git, and read each once."""
    began = time.perf_counter()
    for path in Git(root).paths("ls-files"):
        (root / path).read_bytes()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    files = parser.parse_args().files
    python, typescript = f"api/src/app/{module(0)}.py", f"web/src/{module(0)}.ts"
    changes = {"Python": [python], "TypeScript": [typescript], "Both": [python, typescript]}
    with TemporaryDirectory() as folder:
        build(Path(folder), files)
        print("\n| Changed | Affected tests | Seconds | x reading every file |\n|---|---|---|---|")
        for name, changed in changes.items():
            wall, floor = [], []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                affected = find_affected(Path(folder), changed)
                wall.append(time.perf_counter() - began)
                floor.append(seconds_to_read(Path(folder)))
            ratio = median(wall) / median(floor)
            print(f"| {name} | {len(affected.tests):,} | {median(wall):.1f} | {ratio:.1f} x |")


if __name__ == "__main__":
    main()
