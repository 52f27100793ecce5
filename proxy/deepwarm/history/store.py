"""The conversations in memory: found by the replies in them, and bounded in bytes.

A lookup costs a few hashes and a bounded number of alignments, however many are stored. It may run
in another thread than `add`, so whatever it iterates over is a tuple.
"""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from deepwarm.history.branch import Branch
from deepwarm.history.match import ANOTHER_PROMPT, Match, align, best_of
from deepwarm.history.turns import fingerprint
from deepwarm.prompt import Message, Prompt
from deepwarm.reading.wrappers import is_all_context, split

_MAX_BRANCHES = 32  # of one conversation
_MAX_KEYS = 6000  # of one conversation; its oldest replies are forgotten first
_MAX_TWINS = 8  # conversations under one key
_MAX_ANCHORS = 4  # replies to try that turn out to be another conversation's
_DISTINCTIVE = 32  # characters, from which a reply is unlikely to recur by chance
# Bytes of bookkeeping, measured with tracemalloc and rounded up.
_BRANCH_COST, _SLOT_COST, _TOOL_COST = 4000, 1800, 600

Key = tuple[str, int]


@dataclass(eq=False)
class _Conversation:
    branches: tuple[Branch, ...] = ()  # newest first
    keys: dict[Key, None] = field(default_factory=dict)


class Store:
    def __init__(self, max_bytes: int) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._sizes: OrderedDict[Branch, int] = OrderedDict()  # least recently used first
        self._conversations: dict[str, _Conversation] = {}
        self._index: dict[Key, tuple[_Conversation, ...]] = {}

    def __iter__(self) -> Iterator[Branch]:
        return iter(self._sizes)

    def find(self, scope: str, prompt: Prompt) -> Match | None:
        """The branch that a request continues: one of a conversation whose reply it contains."""
        strangers = 0
        for anchor, message in prompt.newest_first():
            if message.role != "assistant" or (scope, fingerprint(message)) not in self._index:
                continue
            match = self._best(scope, prompt, anchor)
            if match and _is_related(match, message, prompt):
                return match
            if (strangers := strangers + 1) == _MAX_ANCHORS:
                break
        return None

    def _best(self, scope: str, prompt: Prompt, anchor: int) -> Match | None:
        reply = prompt.messages[anchor]
        matches: dict[_Conversation, list[Match]] = {}
        for key in _keys(scope, prompt, anchor, reply):
            for conversation in self._index.get(key, ()):
                if conversation in matches:
                    continue
                found = matches[conversation] = []
                for branch in _candidates(conversation.branches, reply):
                    found.append(match := align(branch, prompt, anchor))
                    if match.consumed == len(prompt.messages) and branch.said == prompt:
                        return match  # a retry
                if any(m.unedited and not m.changed for m in found):
                    return best_of(found, prompt)
        return best_of([match for found in matches.values() for match in found], prompt)

    def add(self, branch: Branch, replacing: Branch | None = None) -> None:
        """Remember a branch, in place of one that it contains whole."""
        conversation = self._conversations.setdefault(branch.conversation, _Conversation())
        conversation.branches = (branch, *conversation.branches)
        self._sizes[branch] = _weigh(branch)
        self.size += self._sizes[branch]
        if branch.reply:
            for key in _keys(branch.scope, branch.said, len(branch.said.messages), branch.reply):
                self._register(key, conversation)
        if replacing and replacing in self._sizes:
            self.forget(replacing)
        if len(conversation.branches) > _MAX_BRANCHES:
            self.forget(conversation.branches[-1])
        while self.size > self._max_bytes:
            self.forget(next(iter(self._sizes)))

    def restore(self, branch: Branch) -> None:
        """Add a branch of an earlier run, whose older replies this store has not seen."""
        conversation = self._conversations.setdefault(branch.conversation, _Conversation())
        for slot in branch.slots:
            if slot.wrote:
                self._register((branch.scope, fingerprint(slot.wrote)), conversation)
        self.add(branch)

    def forget(self, branch: Branch) -> None:
        self.size -= self._sizes.pop(branch)
        conversation = self._conversations[branch.conversation]
        conversation.branches = tuple(b for b in conversation.branches if b is not branch)
        if not conversation.branches:
            del self._conversations[branch.conversation]
            for key in list(conversation.keys):
                self._unregister(key, conversation)

    def _register(self, key: Key, conversation: _Conversation) -> None:
        others = (c for c in self._index.get(key, ()) if c is not conversation)
        self._index[key] = (conversation, *others)[:_MAX_TWINS]
        conversation.keys.pop(key, None)
        conversation.keys[key] = None
        if len(conversation.keys) > _MAX_KEYS:
            self._unregister(next(iter(conversation.keys)), conversation)

    def _unregister(self, key: Key, conversation: _Conversation) -> None:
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


def _candidates(branches: tuple[Branch, ...], reply: Message) -> list[Branch]:
    """The branches worth aligning: those that ended in `reply`, and any made since."""
    mark = fingerprint(reply)
    ends = [age for age, b in enumerate(branches) if b.reply and fingerprint(b.reply) == mark]
    return list(branches[: ends[-1] + 1] if ends else branches)


def _is_related(match: Match, reply: Message, prompt: Prompt) -> bool:
    """Whether more than a stock phrase ties a request to a branch."""
    distinctive = bool(reply.calls) or len(reply.text) >= _DISTINCTIVE
    return distinctive or match.consumed > prompt.lead or match.likeness >= ANOTHER_PROMPT


def _weigh(branch: Branch) -> int:
    """The bytes that a branch keeps alive. What it shares with others is counted in each."""
    slots = branch.slots
    every = [*branch.said.messages, *branch.sent.messages, branch.reply]
    every += [slot.said for slot in slots] + [slot.wrote for slot in slots]
    messages = list(filter(None, dict(zip(map(id, every), every, strict=True)).values()))
    held = [m.text for m in messages]
    # Text that came in several parts is there twice: joined, and on the wire.
    held += [m.text for m in messages if m.role not in ("tool", "assistant")]
    held += [m.reasoning for m in messages if m.reasoning]
    held += [call.arguments for m in messages for call in m.calls] * 2
    held += [t for m in messages for o in m.originals for t in (o.call.arguments, o.outcome)]
    held += [block for s in slots if s.tells for told in s.tells.values() for block in told]
    size = _BRANCH_COST + _SLOT_COST * len(slots) + sum(map(str.__sizeof__, held))
    size += sum(len(msgspec.json.encode(m.media)) for m in messages if m.media)
    return size + sum(_TOOL_COST + 6 * len(tool.definition) for tool in branch.said.tools)
