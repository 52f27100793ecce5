"""Rank the files of a tree for a task, by a weighted sum of signals.

No index is kept. Words are found as substrings, which also finds them inside identifiers and in
languages without spaces. Of a large tree, only a shortlist is searched for every word.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from deepwarm.tasks.pack.history import Commit
from deepwarm.tasks.tree import Tree, Unreadable

Scores = Mapping[str, float]

# Each signal is scaled so that its best file has 1. `benchmarks/pack.py` measures the result.
WEIGHTS = {
    "content": 4.0,
    "name": 2.0,
    "folder": 1.0,
    "defines": 1.0,
    "similar_commits": 2.0,
    "changed_lately": 2.0,
    "source": 1.0,
    "size": 0.0,
}
PARTNER_WEIGHTS = {"same_stem": 1.0, "changed_together": 1.0}
SHORTLIST = 1500
_SAMPLE = 500
_RAREST = 5
_LEADERS = 3
LANGUAGES = {
    suffix: names.split()[0]
    for names in (
        *("py pyi", "js jsx mjs cjs ts tsx mts vue svelte", "go", "rs", "java kt scala", "cs"),
        *("c h cc cpp hpp m", "rb", "php", "swift", "dart", "ex exs", "lua", "zig", "sh"),
    )
    for suffix in names.split()
}
DEFINITION = re.compile(r"(?:def|class|function|func|fn|type|interface|struct) (?:\(.*?\) )?(\w+)")
_TEST_AFFIX = re.compile(r"^test_?|[_-]?(?:tests?|spec)$")


def language(path: str) -> str | None:
    return LANGUAGES.get(path.rpartition(".")[2])


def stem(path: str) -> str:
    """Return what a file's name shares with that of its test: `login` for `test_login.py`."""
    *folders, name = path.lower().split("/")
    name = _TEST_AFFIX.sub("", name.partition(".")[0])
    return folders[-1] if folders and name in ("index", "__init__", "mod") else name


class Search:
    def __init__(self, tree: Tree, words: Sequence[str], commits: Sequence[Commit]) -> None:
        self._tree, self._words, self._commits = tree, words, commits
        self._read = cache(self._lower_case)
        is_large = len(tree.paths) > SHORTLIST
        sample = tree.paths[:: max(len(tree.paths) // _SAMPLE, 1)] if is_large else tree.paths
        self.rarity = _rarity(words, [self._read(path) for path in sample])
        self._paths = list(filter(self._read, self._shortlist() if is_large else tree.paths))

    def ranked(self, named: Collection[str]) -> list[str]:
        """Return the files that have to do with the task or the named files, best first."""
        signals = self.signals()
        scores = _weighted(signals, WEIGHTS)
        matching = {path for name in ("content", "name", "folder") for path in signals[name]}
        leaders = named or heapq.nlargest(_LEADERS, sorted(matching), key=scores.__getitem__)
        partners = _weighted(self.partners(leaders), PARTNER_WEIGHTS)
        found = matching.union(partners, signals["similar_commits"]).difference(named)
        return sorted(found, key=lambda path: (-scores[path] - partners[path], path))

    def signals(self) -> dict[str, Scores]:
        texts = {path: self._read(path) for path in self._paths}
        average = sum(map(len, texts.values())) / max(len(texts), 1)
        content = {path: self._bm25(text, len(text) / average) for path, text in texts.items()}
        best = heapq.nlargest(100, content, key=content.__getitem__)
        defined = {path: " ".join(DEFINITION.findall(texts[path])) for path in best}
        subjects = _matches(self._words, {str(n): c.subject for n, c in enumerate(self._commits)})
        signals = {
            "content": content,
            "name": _matches(self._words, {p: f"{stem(p)} {p.rpartition('/')[2]}" for p in texts}),
            "folder": _matches(self._words, {p: p.rpartition("/")[0] for p in texts}),
            "defines": _matches(self._words, defined),
            "similar_commits": self._votes(
                subjects[str(age)] ** 3 for age in range(len(self._commits))
            ),
            "changed_lately": self._votes(1 / (age + 10) for age in range(len(self._commits))),
            "source": {path: 1 for path in texts if language(path)},
            "size": {path: math.log(min(len(text), 50_000)) for path, text in texts.items()},
        }
        return {name: _scaled(scores) for name, scores in signals.items()}

    def partners(self, leaders: Collection[str]) -> dict[str, Scores]:
        """Score the tests and sources of some files, and what was changed along with them."""
        stems = set(map(stem, leaders)) - {""}
        shared = (len(set(commit.paths).intersection(leaders)) for commit in self._commits)
        return {
            "same_stem": {path: 1 for path in self._tree.paths if stem(path) in stems},
            "changed_together": _scaled(self._votes(shared)),
        }

    def _bm25(self, text: str, length: float) -> float:
        damping = 1.2 * (0.25 + 0.75 * length)
        counts = ((text.count(word), rarity) for word, rarity in self.rarity.items())
        return sum(rarity * count / (count + damping) for count, rarity in counts)

    def _votes(self, weights: Iterable[float]) -> Scores:
        """Share a weight for each commit among its files."""
        votes: dict[str, float] = defaultdict(float)
        for commit, weight in zip(self._commits, weights, strict=True):
            for path in commit.paths if weight else ():
                votes[path] += weight / math.sqrt(len(commit.paths))
        return {path: math.sqrt(vote) for path, vote in votes.items()}

    def _shortlist(self) -> list[str]:
        """Choose files by their paths, and by one pass over them all for the rarest words."""
        paths = self._tree.paths
        rarest = heapq.nlargest(_RAREST, self.rarity, key=self.rarity.__getitem__)
        encoded = [word.encode() for word in rarest]
        mentions = {p: b" ".join(self._tree.mentions(p, encoded)).decode() for p in paths if rarest}
        signals = {
            "content": _scaled(_matches(rarest, mentions)),
            "name": _scaled(_matches(self._words, {path: path for path in paths})),
            "changed_lately": _scaled(self._votes(1 for _ in self._commits)),
        }
        return heapq.nlargest(SHORTLIST, paths, key=_weighted(signals, WEIGHTS).__getitem__)

    def _lower_case(self, path: str) -> str:
        with suppress(Unreadable):
            return self._tree.text(path).lower()
        return ""


def _rarity(words: Iterable[str], texts: Collection[str]) -> dict[str, float]:
    """Give each word its inverse document frequency."""
    holders = {word: sum(word in text for text in texts) for word in words}
    return {word: math.log((len(texts) + 1) / (count + 0.5)) for word, count in holders.items()}


def _matches(words: Iterable[str], texts: Mapping[str, str]) -> Scores:
    """Score short texts by the rarity, among them, of the words that they hold."""
    lowered = {key: text.lower() for key, text in texts.items() if text}
    scores: dict[str, float] = defaultdict(float)
    for word in words:
        holders = [key for key, text in lowered.items() if word in text]
        for key in holders:
            scores[key] += math.log((len(texts) + 1) / (len(holders) + 0.5))
    return scores


def _scaled(scores: Scores) -> Scores:
    best = max(scores.values(), default=0)
    return {path: score / best for path, score in scores.items() if score > 0}


def _weighted(signals: Mapping[str, Scores], weights: Scores) -> Scores:
    total: dict[str, float] = defaultdict(float)
    for name, scores in signals.items():
        for path, score in scores.items():
            total[path] += weights[name] * score
    return total
