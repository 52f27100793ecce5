"""Rank the files of a tree for a task, by a weighted sum of signals.

No index is kept. Words are found as substrings, which also finds them inside identifiers and in
languages without spaces. Of a large tree, only a shortlist is searched for every word.
"""

import heapq
import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile

from deepwarm.tasks.pack.git_log import Commit
from deepwarm.tasks.tree.readable_files import UnreadableFile, WorkTree

Scores = Mapping[str, float]

# Each signal is scaled so that its best file has 1. `benchmarks/pack.py` measures the result.
_WEIGHTS = {
    "content": 3.5,
    "name": 1.5,
    "folder": 0.8,
    "defines": 0.5,
    "similar_commits": 2.0,
    "changed_lately": 2.0,
    "source": 1.3,
    "changed_together": 0.8,
    "same_stem": 2.0,
}
_LEADERS = 3  # With no file named, this many of the best bring the files that changed with them.
_SHORTLIST, _SAMPLE = 1000, 400
_RARE_WORDS = 3
_SCAN_SECONDS = 20
_SEARCHED_CHARACTERS = 200_000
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
    def __init__(self, tree: WorkTree, words: Sequence[str], commits: Sequence[Commit]) -> None:
        self._tree, self._words, self._commits = tree, words, commits
        self._read = cache(self._lower_case)
        self.ran_out_of_time = False
        is_large = len(tree.paths) > _SHORTLIST
        sample = tree.paths[:: max(len(tree.paths) // _SAMPLE, 1)] if is_large else tree.paths
        texts = [self._read(path) for path in sample]
        self._holders = {word: sum(word in text for text in texts) for word in words}
        self.rarity = {word: _rarity(count, len(texts)) for word, count in self._holders.items()}
        paths = self._shortlist() if is_large else tree.paths
        self._texts = {path: text for path in paths if (text := self._read(path))}

    def ranked(self, named: Collection[str]) -> list[str]:
        """Return the files that have to do with the task or the named files, best first."""
        signals = self._matching()
        found = {path for scores in signals.values() for path in scores}
        signals["changed_lately"] = self._votes(1 / (n + 10) for n in range(len(self._commits)))
        signals["source"] = {path: 1 for path in found if language(path)}
        leaders = set(named or heapq.nlargest(_LEADERS, sorted(found), key=_total(signals)))
        stems = set(map(stem, named)) - {""}
        partners = {
            "same_stem": {path: 1 for path in self._tree.paths if stems and stem(path) in stems},
            "changed_together": self._votes(len(leaders & set(c.paths)) for c in self._commits),
        }
        found = found.union(*partners.values()).intersection(self._tree.paths).difference(named)
        return sorted(sorted(found), key=_total({**signals, **partners}), reverse=True)

    def _matching(self) -> dict[str, Scores]:
        """The signals that depend on the task's words."""
        texts, words = self._texts, self._words
        average = sum(map(len, texts.values())) / max(len(texts), 1)
        content = {path: self._bm25(text, len(text) / average) for path, text in texts.items()}
        best = heapq.nlargest(100, content, key=content.__getitem__)
        subjects = _matches(words, {str(n): c.subject for n, c in enumerate(self._commits)})
        return {
            "content": {path: score for path, score in content.items() if score},
            "name": _matches(words, {p: f"{stem(p)} {p.rpartition('/')[2]}" for p in texts}),
            "folder": _matches(words, {p: p.rpartition("/")[0] for p in texts}),
            "defines": _matches(words, {p: " ".join(DEFINITION.findall(texts[p])) for p in best}),
            # The cube lets one commit that is much like the task outweigh many that share a word.
            "similar_commits": self._votes(
                subjects.get(str(n), 0) ** 3 for n in range(len(self._commits))
            ),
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
        # A word that is in no sampled file may be the best clue, or may be in no file at all. So
        # the search takes a few such words, and also the rarest ones that the sample does have.
        unseen = [word for word, count in self._holders.items() if not count]
        seen = sorted(filter(self._holders.get, self._words), key=self._holders.__getitem__)
        rare = unseen[:_RARE_WORDS] + seen[:_RARE_WORDS]
        scan = self._tree.mentions([word.encode() for word in rare]) if rare else ()
        deadline = time.monotonic() + _SCAN_SECONDS
        in_time = takewhile(lambda _: time.monotonic() < deadline, scan)
        mentions = {path: b" ".join(words).decode() for path, words in in_time}
        self.ran_out_of_time = time.monotonic() >= deadline
        signals = {
            "content": _matches(rare, mentions),
            "name": _matches(self._words, {path: path for path in paths}),
            "changed_lately": self._votes(1 for _ in self._commits),
        }
        return heapq.nlargest(_SHORTLIST, paths, key=_total(signals))

    def _lower_case(self, path: str) -> str:
        with suppress(UnreadableFile):
            return self._tree.text(path)[:_SEARCHED_CHARACTERS].lower()
        return ""


def _rarity(holders: int, texts: int) -> float:
    """This is the inverse document frequency."""
    return math.log((texts + 1) / (holders + 0.5))


def _matches(words: Iterable[str], texts: Mapping[str, str]) -> Scores:
    """Score short texts by the rarity, among them, of the words that they hold."""
    lowered = {key: text.lower() for key, text in texts.items() if text}
    scores: dict[str, float] = defaultdict(float)
    for word in words:
        holders = [key for key, text in lowered.items() if word in text]
        for key in holders:
            scores[key] += _rarity(len(holders), len(texts))
    return scores


def _total(signals: Mapping[str, Scores]) -> Callable[[str], float]:
    """Return a function that gives a path its weighted score."""
    total: dict[str, float] = defaultdict(float)
    for name, scores in signals.items():
        best = max(scores.values(), default=0)
        for path, score in scores.items():
            total[path] += _WEIGHTS[name] * score / best
    return total.__getitem__
