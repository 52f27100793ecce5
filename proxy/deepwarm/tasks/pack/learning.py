"""Learn a budget for each class of task. Only aggregates are stored, in one JSON file."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from filelock import FileLock

from deepwarm.settings import Pack
from deepwarm.tasks.pack.ranking import language

RECOMMEND_FROM, APPLY_FROM = 5, 20
_PERCENTILE, _MARGIN, _SMOOTHING, _MAX_CHANGE = 0.75, 1.25, 0.2, 0.15
_LOW_COVERAGE = 0.7
_BUCKET_TOKENS = 250
_FADING = 0.97  # Each sample weighs this much less once another has come.
_LOCK_SECONDS = 10

Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
Ratio = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Sample(NamedTuple):
    used_tokens: float  # This budget would have held each item that was changed or tested.
    precision: float
    coverage: float


class Aggregate(msgspec.Struct):
    samples: Annotated[int, msgspec.Meta(ge=0)]
    budget: Tokens
    precision: Ratio
    coverage: Ratio
    used_tokens: dict[Tokens, Annotated[float, msgspec.Meta(ge=0, le=100)]]  # This is a histogram.


def task_class(kind: str, names_paths: bool, paths: Sequence[str]) -> str:
    """Name a class, by the main language and the size of the tree among other things."""
    languages = Counter(filter(None, map(language, paths)))
    main = max(languages, key=languages.__getitem__, default="other")
    size = "small" if len(paths) < 300 else "medium" if len(paths) < 3000 else "large"
    return f"{kind}, {'paths named' if names_paths else 'no paths named'}, {main}, {size}"


@dataclass(frozen=True)
class LearnedBudget:
    store: Path
    task_class: str
    settings: Pack

    def tokens(self) -> int:
        return self._in_force(self._load().get(self.task_class))

    def record(self, sample: Sample) -> str | None:
        """Add a sample, and return what the receipt should say."""
        self.store.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.store}.lock", timeout=_LOCK_SECONDS):
            classes = self._load()
            known = classes[self.task_class] = self._updated(classes.get(self.task_class), sample)
            # Readers take no lock, so the file is replaced atomically.
            draft = Path(f"{self.store}.new")
            draft.write_bytes(msgspec.json.encode(classes))
            draft.replace(self.store)
        if known.samples < RECOMMEND_FROM:
            return None
        applies = "now" if known.samples >= APPLY_FROM else f"from {APPLY_FROM} runs"
        return (
            f"After {known.samples} runs like this one (precision {known.precision:.0%}, coverage "
            f"{known.coverage:.0%}), the recommended pack budget is {known.budget:,} tokens. "
            f"It applies {applies}."
        )

    def _updated(self, old: Aggregate | None, sample: Sample) -> Aggregate:
        """Move a little from the budget in force, so that the first learned budget is no jump."""
        current = self._in_force(old)
        old = old or Aggregate(0, current, 0, 0, {})
        weight = max(1 / (old.samples + 1), _SMOOTHING)
        precision = old.precision + weight * (sample.precision - old.precision)
        coverage = old.coverage + weight * (sample.coverage - old.coverage)
        used = {tokens: count * _FADING for tokens, count in old.used_tokens.items()}
        bucket = math.ceil(sample.used_tokens / _BUCKET_TOKENS) * _BUCKET_TOKENS
        used[bucket] = used.get(bucket, 0) + 1

        change = int(_SMOOTHING * (_MARGIN * _percentile(used) - current))
        limit = int(_MAX_CHANGE * current)
        may_shrink = min(coverage, sample.coverage) >= _LOW_COVERAGE
        change = min(max(change, -limit if may_shrink else 0), limit)
        return Aggregate(
            old.samples + 1, self._bounded(current + change), precision, coverage, used
        )

    def _in_force(self, known: Aggregate | None) -> int:
        if known and known.samples >= APPLY_FROM:
            return self._bounded(known.budget)
        return self.settings.tokens

    def _bounded(self, tokens: int) -> int:
        return min(max(tokens, self.settings.min_tokens), self.settings.max_tokens)

    def _load(self) -> dict[str, Aggregate]:
        try:
            return msgspec.json.decode(self.store.read_bytes(), type=dict[str, Aggregate])
        except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
            return {}


def _percentile(histogram: dict[int, float]) -> int:
    buckets = sorted(histogram)
    totals = list(accumulate(histogram[bucket] for bucket in buckets))
    return next(b for b, n in zip(buckets, totals, strict=True) if n >= _PERCENTILE * totals[-1])
