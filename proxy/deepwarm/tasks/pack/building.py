"""Build a pack, and learn from what became of it. Neither ever fails a task."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from deepwarm.settings import Pack
from deepwarm.tasks.pack.excerpts import fill
from deepwarm.tasks.pack.git_log import last_changed_lines, recent_commits
from deepwarm.tasks.pack.items import FRAME_TOKENS, Item, render
from deepwarm.tasks.pack.learning import LearnedBudget, Sample, task_class
from deepwarm.tasks.pack.ranking import Search, language, stem
from deepwarm.tasks.pack.words import named_paths, search_words
from deepwarm.tasks.tree.readable_files import WorkTree, in_a_repository

_MAX_TASK_CHARACTERS = 20_000
Kind = Literal["task", "review"]


@dataclass
class ContextPack:
    budget: int
    items: list[Item] = field(default_factory=list)
    trouble: list[str] = field(default_factory=list)
    tree_paths: frozenset[str] = field(default=frozenset(), repr=False)
    learned: LearnedBudget | None = None

    @property
    def text(self) -> str:
        return render(self.items)

    @property
    def tokens(self) -> int:
        return _tokens(self.items)

    @property
    def summary(self) -> str:
        whole = sum(item.whole for item in self.items)
        files = len({item.path for item in self.items})
        held = f"{files} file{'' if files == 1 else 's'} ({whole} whole)" if files else "empty"
        size = f"Context pack: {held}, {self.tokens:,} of {self.budget:,} tokens"
        return "; ".join([size, *self.trouble]) + "."

    def learn(self, changed: Sequence[str], tested: Sequence[str]) -> str | None:
        """Learn from a delivered task whose checks passed. Return a sentence for its receipt."""
        # A pack that was cut short, or a run that changed nothing, says nothing about the budget.
        if not self.learned or not changed:
            return None
        try:
            return self.learned.record(self._sample(set(changed), {*changed, *tested}))
        except Exception as error:
            return f"The pack's budget learned nothing from this run: {_one_line(error)}."

    def _sample(self, changed: set[str], useful: set[str]) -> Sample:
        used = [at for at, item in enumerate(self.items) if item.path in useful]
        total = sum(item.tokens for item in self.items)
        found = changed.intersection(item.path for item in self.items)
        return Sample(
            used_tokens=_tokens(self.items[: used[-1] + 1]) if used else 0,
            precision=sum(self.items[at].tokens for at in used) / (total or 1),
            # No budget would have brought in a file that the task created.
            coverage=len(found) / (len(changed & self.tree_paths) or 1),
        )


def build_pack(
    root: Path,
    task: str,
    kind: Kind,
    changed: Sequence[str],
    settings: Pack,
    store: Path | None,
) -> ContextPack:
    """Choose what goes with a task. The `changed` paths count as if the task named them."""
    pack, task = ContextPack(settings.tokens), task[:_MAX_TASK_CHARACTERS]
    with _noting_a_failure(pack, "it was cut short"):
        root = root.resolve(strict=True)
        tree = WorkTree.tracked(root) if in_a_repository(root) else WorkTree.visible(root)
        pack.tree_paths = frozenset(tree.paths)
        lines = named_paths(task, tree.paths)
        source_first = sorted(changed, key=lambda path: not language(path))
        named = [path for path in dict.fromkeys([*lines, *source_first]) if path in pack.tree_paths]
        if store and settings.learn and not store.resolve().is_relative_to(root):
            pack.learned = LearnedBudget(store, task_class(kind, bool(named), tree.paths), settings)
            pack.budget = pack.learned.tokens()

        ranked, rarity = [], {}
        with _noting_a_failure(pack, "the search failed"):
            words = search_words(" ".join([task, *map(stem, changed)]))
            search = Search(tree, words, recent_commits(root))
            ranked, rarity = search.ranked(named), search.rarity
            if search.ran_out_of_time:
                pack.trouble.append("there was no time to search every file")

        def focus(path: str) -> Sequence[int]:
            return lines.get(path) or (last_changed_lines(root, path) if path in changed else [])

        for item in fill(tree, named, ranked, rarity, focus, pack.budget):
            pack.items.append(item)
        if left_out := set(named).difference(item.path for item in pack.items):
            pack.trouble.append(f"{len(left_out)} of the named files didn't fit or may not be read")
        elif not pack.items and not pack.trouble:
            reason = "nothing that matches fits" if ranked else "no file matches the task"
            pack.trouble.append(reason)
    return pack


@contextmanager
def _noting_a_failure(pack: ContextPack, what_happened: str) -> Iterator[None]:
    """If the block fails, the pack keeps what it has so far, and no budget is learned from it."""
    try:
        yield
    except Exception as error:
        pack.trouble.append(f"{what_happened} ({_one_line(error)})")
        pack.learned = None


def _tokens(items: Sequence[Item]) -> int:
    return math.floor(FRAME_TOKENS + sum(item.tokens for item in items)) if items else 0


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
