"""The trees in memory: found by the replies in them, and bounded in bytes.

A lookup costs a few hashes and a bounded number of alignments, however many trees are stored. It
may run in another thread than `add`, so all that it iterates over is kept in tuples.
"""

from collections.abc import Callable
from itertools import chain
from math import inf
from operator import attrgetter
from threading import Lock

from cachetools import LRUCache
from msgspec.structs import replace

from deepwarm.context.marks import Marks
from deepwarm.context.notes import place_for_a_note
from deepwarm.history.alignment import align
from deepwarm.history.match import ANOTHER_PROMPT, Match, best_of
from deepwarm.history.proof import only_on_proof, retracted
from deepwarm.history.step import Step
from deepwarm.history.trees import Tree
from deepwarm.history.turns import anchors_at, anchors_of, fingerprint
from deepwarm.prompt import Message, Prompt

_MAX_KEYS = 6000  # Past this many, a tree's oldest replies are forgotten.
MAX_TWINS = 8  # This many trees can share a key of the index.
_MAX_ANCHORS = 4  # A lookup gives up after this many replies that were another tree's.
_RECALLED = 8  # The state file is searched for this many of a request's latest replies.
_LATEST = 12  # A request without a parent is compared with this many recent trees.
_DISTINCTIVE = 32  # A reply of this many characters is unlikely to recur by chance.

_Key = tuple[str, int]
_Candidates = list[tuple[Tree, ...]]  # The trees under each of a reply's anchors, the exact first.
# This loads any stored steps for the reply at a position in a prompt.
Recall = Callable[[str, Prompt, int], None]


class Store:
    def __init__(self, max_bytes: int, marks: Marks) -> None:
        self._marks, self._max_bytes, self._lock = marks, max_bytes, Lock()
        # `add` does the forgetting, since a tree must leave the index too.
        self._trees = LRUCache[str, Tree](inf, attrgetter("size"))
        self._latest: list[Tree] = []  # The tree that was added to last comes first.
        self._index: dict[_Key, tuple[Tree, ...]] = {}

    @property
    def size(self) -> float:
        return self._trees.currsize

    def find(self, scope: str, prompt: Prompt, received: Prompt, recall: Recall) -> Match | None:
        """A request's parent, which is a step of a tree whose reply it contains.

        A feature may have recast the prompt. A retry is known by the one that was `received`.
        """
        strangers = 0
        for age, position in enumerate(prompt.latest_turns()):
            reply = prompt.messages[position]
            if age < _RECALLED:
                recall(scope, prompt, position)
            if (scope, hash(fingerprint(reply))) not in self._index:
                continue
            candidates = self._candidates(scope, prompt, position)
            match = self._best(candidates, prompt, received, position)
            if match and _is_related(match, reply, prompt):
                match = _before_the_fork(match, prompt, position)
                twins = self._twins(match, candidates, prompt, position)
                match = only_on_proof(match, twins, prompt)
                match = match and self._with_retractions(match)
                return match and _before_a_repeated_question(match, prompt, received)
            if (strangers := strangers + 1) == _MAX_ANCHORS:
                break
        return None

    def ending_in(self, scope: str, prompt: Prompt, recall: Recall) -> list[Step]:
        """The latest steps of any trees that got a prompt's last message as a reply."""
        recall(scope, prompt, len(prompt.messages) - 1)
        reply = prompt.messages[-1]
        found = self._index.get((scope, hash(fingerprint(reply))), ())
        return [step for tree in found for step in tree.tips_since(reply)]

    def tree(self, name: str) -> Tree:
        """The tree with this name, or an empty one if it isn't in memory."""
        with self._lock:
            return self._trees.get(name) or Tree()

    def latest(self, scope: str) -> list[Step]:
        """The newest steps of the trees that were used last."""
        tips = (tip for tree in self._latest for tip in tree.tips[:2])
        return [tip for tip in tips if tip.lineage.scope == scope]

    def align(self, step: Step, prompt: Prompt, anchor: int) -> Match:
        return align(step, prompt, anchor, self._marks)

    def continuing(self, step: Step, prompt: Prompt) -> Match | None:
        """Match a request with an earlier step of its tree, if it provably goes on from there."""
        newest = next(prompt.latest_turns(), 0)
        match = self.align(step, prompt, newest)
        if not match.reply_returned and (ancestor := step.rewound(len(match.current) - 1)):
            match = self.align(ancestor, prompt, newest)
        if not match.reply_returned:
            return None
        # The request has replies that this step never saw, and those are no edits.
        match = replace(match, unedited=True, latest=step)
        candidates = self._candidates(step.lineage.scope, prompt, anchor := match.consumed - 1)
        proven = only_on_proof(match, self._twins(match, candidates, prompt, anchor), prompt)
        return self._with_retractions(proven) if proven and proven.proven else None

    def _candidates(self, scope: str, prompt: Prompt, anchor: int) -> _Candidates:
        keys = anchors_at(prompt, anchor, prompt.messages[anchor])
        return [self._index.get((scope, hash(key)), ()) for key in keys]

    def _best(
        self, candidates: _Candidates, prompt: Prompt, received: Prompt, anchor: int
    ) -> Match | None:
        matches = []
        for tree in dict.fromkeys(chain(*candidates)):
            found = []
            for step in tree.tips_since(prompt.messages[anchor]):
                found.append(match := align(step, prompt, anchor, self._marks))
                if match.consumed == len(prompt.messages) and step.client == received:
                    return match  # It is a retry.
            if any(m.unedited and not m.changed for m in found):
                return best_of(found, prompt)
            matches += found
        return best_of(matches, prompt)

    def _twins(
        self, match: Match, candidates: _Candidates, prompt: Prompt, anchor: int
    ) -> list[Match]:
        """The other trees that have the same words and replies as a request."""
        others = set(chain(*candidates[:-1])) - {self.tree(match.parent.lineage.tree)}
        tips = (tip for other in others for tip in other.tips_since(prompt.messages[anchor]))
        aligned = (align(tip, prompt, anchor, self._marks) for tip in tips)
        return [twin for twin in aligned if twin.unedited]

    def _with_retractions(self, match: Match) -> Match:
        slots = retracted(match, self.tree(match.parent.lineage.tree).tips)
        return replace(match, retracted=slots) if slots else match

    def add(self, step: Step) -> None:
        """Remember a step, and forget the least recently used. This step itself always stays."""
        newest = self._grown_by(step)
        with self._lock:
            self._insert(newest, step, with_earlier_replies=False)
            while self.size > self._max_bytes and len(self._trees) > 1:
                self._forget(self._trees.popitem()[1])
            if self.size > self._max_bytes:
                newest.keep_newest(1)
                self._trees[step.lineage.tree] = newest

    def restore(self, step: Step) -> None:
        """Take a step from the state file. Nothing is forgotten for it before the next `add`."""
        tree = self._grown_by(step)
        with self._lock:
            self._insert(tree, step, with_earlier_replies=True)

    def _grown_by(self, step: Step) -> Tree:
        """Add a step to its tree. Weighing a large one takes long, so the store isn't locked."""
        with self._lock:
            tree = self._trees.setdefault(step.lineage.tree, Tree())
        tree.add(step)
        return tree

    def _insert(self, tree: Tree, step: Step, with_earlier_replies: bool) -> None:
        # The tree may have been forgotten while it grew, and another made under its name.
        if (other := self._trees.get(step.lineage.tree, tree)) is not tree:
            self._forget(other)
        self._trees[step.lineage.tree] = tree
        self._latest = [tree, *(one for one in self._latest if one is not tree)][:_LATEST]
        for anchor in anchors_of(step, with_earlier_replies):
            self._register((step.lineage.scope, hash(anchor)), tree)

    def _forget(self, tree: Tree) -> None:
        self._latest = [one for one in self._latest if one is not tree]
        for key in list(tree.keys):
            self._unregister(key, tree)

    def _register(self, key: _Key, tree: Tree) -> None:
        others = (c for c in self._index.get(key, ()) if c is not tree)
        self._index[key] = (tree, *others)[:MAX_TWINS]
        tree.keys.pop(key, None)
        tree.keys[key] = None
        if len(tree.keys) > _MAX_KEYS:
            self._unregister(next(iter(tree.keys)), tree)

    def _unregister(self, key: _Key, tree: Tree) -> None:
        del tree.keys[key]
        if others := tuple(c for c in self._index.get(key, ()) if c is not tree):
            self._index[key] = others
        else:
            self._index.pop(key, None)


def _before_the_fork(match: Match, prompt: Prompt, anchor: int) -> Match:
    """After a rewind, the parent is the last step that the request still contains whole."""
    if match.whole or not match.unedited:
        return match
    ancestor = match.parent.rewound(len(match.current))
    found = align(ancestor, prompt, anchor, match.marks) if ancestor else None
    return replace(found, latest=match.parent) if found and found.unedited else match


def _before_a_repeated_question(match: Match, prompt: Prompt, received: Prompt) -> Match:
    """A question that is asked again goes into the tail, so that a note can stand before it."""
    asked, messages = match.parent.client, prompt.messages
    is_a_retry = (asked.messages, asked.tools) == (received.messages, received.tools)
    if match.consumed < len(messages) or match.reply_returned or is_a_retry:
        return match
    return match.before(place_for_a_note(messages))


def _is_related(match: Match, reply: Message, prompt: Prompt) -> bool:
    """Whether more than a stock phrase ties a request to a step."""
    distinctive = bool(reply.calls) or len(reply.text) >= _DISTINCTIVE
    return distinctive or match.consumed > prompt.lead or match.likeness >= ANOTHER_PROMPT
