"""How many of the files that a commit changed are in the pack for its message.

python -m benchmarks.pack CLONE [CLONE ...] [--commits 30] [--tokens 12000]
python -m benchmarks.pack CLONE [CLONE ...] --files 50000
"""

import argparse
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.affected import seconds_to_read
from benchmarks.recordings import vocabulary
from deepwarm.settings import Pack
from deepwarm.tasks.pack import build_pack
from deepwarm.tasks.pack.excerpts import File, fill
from deepwarm.tasks.pack.items import FRAME_TOKENS, Item, render
from deepwarm.tasks.pack.ranking import Search, language
from deepwarm.tasks.pack.words import named_paths, search_words
from deepwarm.tasks.tree.git import Git
from deepwarm.tasks.tree.readable_files import UnreadableFile, WorkTree

MAX_CHANGED = 10
TRAILER = re.compile(r"(?im)^[\w-]+-by:.*$")
METHODS = ["Pack", "Pack without history", "Keywords, whole files", "Keywords, excerpts"]


@dataclass(frozen=True)
class Case:
    root: Path  # The commit's parent is checked out here, until the next case is taken.
    task: str
    edits: dict[str, list[int]]  # These are the parent's lines at which each change starts.


@contextmanager
def scratch_copy(clone: Path) -> Iterator[tuple[Git, str]]:
    """Borrow a clone's objects, and yield its HEAD too. No ref in the copy leads to any commit."""
    with TemporaryDirectory() as folder:
        git = Git(Path(folder))
        git("clone", "--quiet", "--shared", "--no-checkout", str(clone.resolve()), ".")
        head = git("rev-parse", "HEAD")
        refs = git("for-each-ref", "--format=delete %(refname)")
        git("update-ref", "--no-deref", "--stdin", stdin=refs and refs + "\n")
        yield git, head


def cases(clone: Path) -> Generator[Case, None, None]:
    """Yield people's commits that changed source code and at most ten old files, newest first."""
    with scratch_copy(clone) as (git, head):
        for commit in git("rev-list", "--min-parents=1", "--max-parents=1", head).split():
            author, _, message = git("log", "-1", "--format=%an%n%B", commit).partition("\n")
            diff = ("--no-renames", "--diff-filter=MD", f"{commit}^", commit)
            changed = git.paths("diff", "--name-only", *diff)
            if "[bot]" in author or len(changed) > MAX_CHANGED or not any(map(language, changed)):
                continue
            if git.maybe("checkout", "--quiet", "--force", "--detach", f"{commit}^") is None:
                continue  # The clone lacks one of its files.
            patches = {p: git("diff", "-U0", *diff, "--", f":(literal){p}") for p in changed}
            edits = {
                path: [max(int(line), 1) for line in re.findall(r"(?m)^@@ -(\d+)", patch)]
                for path, patch in patches.items()
            }
            yield Case(git.folder, TRAILER.sub("", message).strip(), edits)


class Result(NamedTuple):
    coverage: float
    edits_shown: float
    tokens: int
    files: int
    excerpt_lines: list[int]


def readable(tree: WorkTree) -> Iterator[tuple[str, str]]:
    for path in tree.paths:
        with suppress(UnreadableFile):
            yield path, tree.text(path)


def keyword_search(tree: WorkTree, task: str) -> list[str]:
    """Rank by FTS5's BM25 over paths and contents, with stemming, for any word of the task."""
    query = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", task.lower())))
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE files USING fts5(path, body, tokenize=porter)")
        index.executemany("INSERT INTO files VALUES (?, ?)", readable(tree))
        rows = index.execute("SELECT path FROM files(?) ORDER BY rank", [query or '""'])
        return [path for (path,) in rows]


def whole_files(tree: WorkTree, ranked: Sequence[str], budget: int) -> Iterator[Item]:
    """Take each file that still fits, in order."""
    left = budget - FRAME_TOKENS
    for path in ranked[:100]:
        file = File(path, tree.read(path))
        if file.fits(left):
            yield (item := file.part(0, len(file.lines)))
            left -= item.tokens


def packs(case: Case, budget: int) -> list[list[Item]]:
    """Return what each of the methods chooses."""
    tree = WorkTree.tracked(case.root)
    ranked = keyword_search(tree, case.task)
    search = Search(tree, search_words(case.task), commits=[])
    named = named_paths(case.task, tree.paths)
    return [
        build_pack(case.root, case.task, "task", [], Pack(tokens=budget), None).items,
        list(fill(tree, [*named], search.ranked(named), search.rarity, lambda _: [], budget)),
        list(whole_files(tree, ranked, budget)),
        list(fill(tree, [], ranked, search.rarity, lambda _: [], budget)),
    ]


def score(case: Case, items: Sequence[Item], count: Callable[[str], int]) -> Result:
    paths = {item.path for item in items}
    shown = [
        any(item.path == path and item.first_line <= line <= item.last_line for item in items)
        for path, lines in case.edits.items()
        for line in lines
    ]
    return Result(
        coverage=fmean(path in paths for path in case.edits),
        edits_shown=fmean(shown or [0]),
        tokens=count(render(items)),
        files=len(paths),
        excerpt_lines=[item.last_line - item.first_line + 1 for item in items if not item.whole],
    )


def compare(clones: Sequence[Path], commits: int, budget: int) -> None:
    count = vocabulary()
    totals: dict[str, list[Result]] = defaultdict(list)
    print(f"| Repository | From | Commits | {' | '.join(METHODS)} |\n|---|---|{'--:|' * 5}")
    for clone in clones:
        with closing(cases(clone)) as found:
            rows = [
                [score(case, items, count) for items in packs(case, budget)]
                for case in islice(found, commits)
            ]
        if not rows:
            raise SystemExit(f"{clone} has no commit to measure.")
        cells = [str(clone), Git(clone)("rev-parse", "--short=9", "HEAD"), str(len(rows))]
        for method, results in zip(METHODS, zip(*rows, strict=True), strict=True):
            totals[method] += results
            cells.append(f"{fmean(result.coverage for result in results):.0%}")
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\n| | Coverage | Edits shown | Tokens, mean | Tokens, most | Files | Excerpt, lines |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for method, results in totals.items():
        coverage, shown, tokens, files, lengths = zip(*results, strict=True)
        lines = [length for of_one_pack in lengths for length in of_one_pack]
        print(
            f"| {method} | {fmean(coverage):.0%} | {fmean(shown):.0%} | {fmean(tokens):,.0f} "
            f"| {max(tokens):,} | {fmean(files):.1f} | {f'{median(lines):.0f}' if lines else ''} |"
        )


def time_a_large_tree(clones: Sequence[Path], files: int, budget: int) -> None:
    """Fill a repository with copies of the clones' source files, and pack their latest messages."""
    sources: list[tuple[str, str]] = []
    tasks: list[str] = []
    for number, clone in enumerate(clones):
        with closing(cases(clone)) as found:
            case = next(found)
            texts = readable(WorkTree.tracked(case.root))
            sources += [(f"{number}/{path}", text) for path, text in texts if language(path)]
            tasks.append(case.task)
    with TemporaryDirectory() as folder:
        size = 0
        for number, (path, text) in enumerate(islice(cycle(sources), files)):
            file = Path(folder, str(number // len(sources)), path)
            file.parent.mkdir(parents=True, exist_ok=True)
            size += file.write_bytes(text.encode())
        git = Git(Path(folder))
        git("init", "--quiet")
        git("add", "--force", "--intent-to-add", ".")
        seconds = []
        for task in tasks:
            start = time.perf_counter()
            pack = build_pack(Path(folder), task, "task", [], Pack(tokens=budget), None)
            seconds.append(time.perf_counter() - start)
            print(f"{seconds[-1]:.1f} s. {pack.summary}", flush=True)
        ratio = median(seconds) / median(seconds_to_read(Path(folder)) for _ in range(3))
    print(f"{files:,} files, {size / 1e6:.0f} MB: the median is {median(seconds):.1f} s.")
    print(f"That is {ratio:.1f} times as long as reading every file.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "clones", nargs="+", type=Path, help="These are only read, and may be bare."
    )
    parser.add_argument("--commits", type=int, default=30, help="How many from each clone.")
    parser.add_argument("--tokens", type=int, default=Pack().tokens)
    parser.add_argument("--files", type=int, help="Time a tree of this many files instead.")
    given = parser.parse_args()
    if given.files:
        time_a_large_tree(given.clones, given.files, given.tokens)
    else:
        compare(given.clones, given.commits, given.tokens)


if __name__ == "__main__":
    main()
