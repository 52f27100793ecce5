"""The conversations in memory: found by the replies in them, and bounded in bytes.

A lookup costs a few hashes and a bounded number of alignments, however many are stored. It may run
in another thread than `add`, so whatever it iterates over is a tuple.
"""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace

from deepwarm.history.conversation import Conversation
from deepwarm.history.match import ANOTHER_PROMPT, Match, align, best_of
from deepwarm.history.step import Step
from deepwarm.history.turns import fingerprint
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.wrappers import is_all_context, split

_MAX_KEYS = 6000  # Past this many, a conversation's oldest replies are forgotten.
_MAX_TWINS = 8  # This many conversations can share a key of the index.
_MAX_ANCHORS = 4  # A lookup gives up after this many replies that were another conversation's.
_DISTINCTIVE = 32  # A reply of this many characters is unlikely to recur by chance.

Key = tuple[str, int]


class Store:
    def __init__(self, max_bytes: int) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._conversations: OrderedDict[str, Conversation] = OrderedDict()  # Oldest use first.
        self._index: dict[Key, tuple[Conversation, ...]] = {}

    def __iter__(self) -> Iterator[Conversation]:
        return iter(self._conversations.values())

    def find(self, scope: str, prompt: Prompt) -> Match | None:
        """A request's parent, which is a step of a conversation whose reply it contains."""
        strangers = 0
        for anchor, message in prompt.newest_first():
            if message.role != "assistant" or (scope, fingerprint(message)) not in self._index:
                continue
            match = self._best(scope, prompt, anchor)
            if match and _is_related(match, message, prompt):
                return self._before_the_fork(match, prompt, anchor)
            if (strangers := strangers + 1) == _MAX_ANCHORS:
                break
        return None

    def _best(self, scope: str, prompt: Prompt, anchor: int) -> Match | None:
        reply = prompt.messages[anchor]
        matches: dict[Conversation, list[Match]] = {}
        for key in _keys(scope, prompt, anchor, reply):
            for conversation in self._index.get(key, ()):
                if conversation in matches:
                    continue
                found = matches[conversation] = []
                for step in conversation.tips_since(reply):
                    found.append(match := align(step, prompt, anchor))
                    if match.consumed == len(prompt.messages) and step.client == prompt:
                        return match  # It is a retry.
                if any(m.unedited and not m.changed for m in found):
                    return best_of(found, prompt)
        return best_of([match for found in matches.values() for match in found], prompt)

    def _before_the_fork(self, match: Match, prompt: Prompt, anchor: int) -> Match:
        """A request that leaves a line of steps continues the last one that it contains whole."""
        conversation = self._conversations.get(match.parent.lineage.conversation)
        if match.whole or not match.unedited or conversation is None:
            return match
        for step in conversation.ancestors(match.parent):
            if len(step.slots) <= len(match.current):
                found = replace(align(step, prompt, anchor), latest=match.parent)
                return found if found.whole and found.unedited else match
        return match

    def add(self, step: Step, extends_parent: bool = False) -> None:
        """Remember a step. `extends_parent` says that it has all of its parent, reply included."""
        conversation = self._conversation_of(step)
        self._conversations.move_to_end(step.lineage.conversation)
        self.size -= conversation.size
        conversation.add(step, extends_parent)
        if conversation.size > self._max_bytes:
            conversation.keep_only([step])
        self.size += conversation.size
        if reply := step.reply.message:
            for key in _keys(step.lineage.scope, step.client, len(step.client.messages), reply):
                self._register(key, conversation)
        while self.size > self._max_bytes:
            _, oldest = self._conversations.popitem(last=False)
            self.size -= oldest.size
            for key in list(oldest.keys):
                self._unregister(key, oldest)

    def restore(self, step: Step) -> None:
        """Add a step of an earlier run, whose older replies this store has not seen."""
        conversation = self._conversation_of(step)
        for slot in step.slots:
            if slot.model:
                self._register((step.lineage.scope, fingerprint(slot.model)), conversation)
        self.add(step)

    def _conversation_of(self, step: Step) -> Conversation:
        return self._conversations.setdefault(step.lineage.conversation, Conversation())

    def _register(self, key: Key, conversation: Conversation) -> None:
        others = (c for c in self._index.get(key, ()) if c is not conversation)
        self._index[key] = (conversation, *others)[:_MAX_TWINS]
        conversation.keys.pop(key, None)
        conversation.keys[key] = None
        if len(conversation.keys) > _MAX_KEYS:
            self._unregister(next(iter(conversation.keys)), conversation)

    def _unregister(self, key: Key, conversation: Conversation) -> None:
        del conversation.keys[key]
        if others := tuple(c for c in self._index.get(key, ()) if c is not conversation):
            self._index[key] = others
        else:
            self._index.pop(key, None)


def _keys(scope: str, prompt: Prompt, position: int, reply: Message) -> Iterator[Key]:
    """The keys of a reply at a position, from the most exact to the reply alone."""
    mark, before = fingerprint(reply), prompt.messages[:position]
    first = next((m for m in before if not is_all_context(m)), reply)
    last = next((m for m in reversed(before) if not is_all_context(m)), reply)
    # The ends of a message tell twins apart well enough, at a cost that doesn't grow with it.
    near = (mark, *((w[:512], w[-512:]) for w in (split(first).words, last.text)))
    yield scope, hash((near, *(m.text for m in before[: prompt.lead])))
    yield scope, hash(near)
    yield scope, mark


def _is_related(match: Match, reply: Message, prompt: Prompt) -> bool:
    """Whether more than a stock phrase ties a request to a step."""
    distinctive = bool(reply.calls) or len(reply.text) >= _DISTINCTIVE
    return distinctive or match.consumed > prompt.lead or match.likeness >= ANOTHER_PROMPT
