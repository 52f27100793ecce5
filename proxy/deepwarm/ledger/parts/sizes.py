"""Measures the segments of a prompt, in the order that the API renders them.

The *setup* is the system prompt and the tools, and the *history* is the rest. Recent ones are
remembered by their hashes, so that only a request's new messages are read. Their estimates are then
scaled to what the prompt has really grown by, according to its usage.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from deepwarm.context import wrappers
from deepwarm.history.layout import lay_out
from deepwarm.ledger.parts import EXCESS, HUGE, MCP
from deepwarm.ledger.parts.sections import family, opens_with_a_file, sections, tool_name
from deepwarm.ledger.savings.cache_model import CALL_TOKENS, MESSAGE_TOKENS, TOOLS_TOKENS
from deepwarm.prompt import INSTRUCTING, Call, Message, Prompt, Tool
from deepwarm.providers.models import Model
from deepwarm.text.compare import common_length
from deepwarm.text.tokens import estimate
from deepwarm.tools.toolsets import functions

Count = Callable[[str], int]
Segment = tuple[str, int]  # A part's key, and a number of tokens.
_SEEN = attrgetter("role", "text", "reasoning", "calls")
_MAX_SEGMENTS = 100_000  # Each of the two caches has room for about this many.
_MAX_PICTURE_TOKENS = 5000
_MAX_ERROR = 2  # No estimate is corrected by more than this factor.
# A family with such a tool, as in `fs_write`, is the agent's own, and counts as in use.
_CORE = re.compile(r"[^\W_]+[_.-](?:read|write|edit|bash|shell|submit|final)")
_LONG_LIST, _FAMILY = 24, 4  # In a longer list, this many tools with one prefix are one part.


class _History:
    """One history's segments, message by message, with their sums."""

    def __init__(self) -> None:
        self.hashes: list[int] = []
        self.segments: list[list[Segment]] = []
        self.sums = Counter[str]()
        self.tools: dict[str, str] = {}  # The name of each call's tool, by the call's id.
        self.setup = 0  # The estimated tokens of the setup.
        self.correction = 1.0  # This factor turns that estimate into real tokens.

    def keep(self, length: int) -> None:
        for key, tokens in chain.from_iterable(self.segments[length:]):
            self.sums[key] -= tokens
        del self.segments[length:]

    def grow(self, setup: int, new: list[list[Segment]], pictures: list[int], real: int) -> None:
        """Add messages. They, and the setup if it is new, are scaled to fit the `real` size."""
        is_new = setup != self.setup
        rest = real - self.sums.total() - (0 if is_new else setup * self.correction)
        texts = sum(map(total, new)) + (setup if is_new else 0)
        # Nothing is known of a picture's size, so the pictures get what the texts leave over.
        each = min(max((rest - texts) // (sum(pictures) or 1), 0), _MAX_PICTURE_TOKENS)
        for segments, count in zip(new, pictures, strict=True):
            if count:
                segments.append((segments[-1][0], int(each) * count))
        scale = rest / (texts + each * sum(pictures) or 1)
        scale = min(max(scale, 1 / _MAX_ERROR), _MAX_ERROR)
        if is_new:
            self.setup, self.correction = setup, scale
        for segments in (_scaled(one, scale) for one in new):
            key, tokens = segments[0] if segments else ("", 0)
            if key.startswith("results/") and tokens > HUGE:
                segments[:1] = (key, HUGE), (key.replace("results", EXCESS, 1), tokens - HUGE)
            self.segments.append(segments)
            for key, tokens in segments:
                self.sums[key] += tokens


class Sizes(NamedTuple):
    """A measured prompt."""

    sums: dict[str, int]  # The tokens of each part.
    last_first: Iterator[Segment]  # The whole prompt, from its end to its start.
    # The keys of the tools that the history has called, or whose calls are hidden.
    in_use: set[str]
    opening: list[Segment]  # The system prompt ahead of the tools, as estimated.
    tools: list[Segment]  # These are as estimated too.
    correction: float  # This factor turns those two estimates into real tokens.


class Measurer:
    """A large prompt is measured in a thread, so only the caches are locked, and never the work."""

    def __init__(self, count: Count | None = None) -> None:
        self.count: Count = count or partial(estimate, windows=4)
        setups = LRUCache[int, list[Segment]](_MAX_SEGMENTS, lambda found: len(found) + 20)
        self._lock = Lock()
        self._system = cached(setups, hash, self._lock)(partial(self._sections, unnamed=""))
        self._tools = cached(setups, _hash_of_tools, self._lock)(self._measure_tools)
        self._histories = LRUCache[int, _History](_MAX_SEGMENTS, _size)

    def prompt(self, scope: str, prompt: Prompt, model: Model, real: int) -> Sizes:
        system, _, messages, shows_reasoning = lay_out(prompt, model)
        tools = model.listed(prompt.callable_tools)
        opening, listed, closing = list[Segment](), self._tools(tools, model), list[Segment]()
        for index, message in enumerate(system):
            is_after_the_tools = message.role != "system" if model.hoists_system else index > 0
            (closing if is_after_the_tools else opening).extend(self._system(message.text))
        if wanted := prompt.options.response_format:
            closing.append(("system/response format", self.count(wanted)))
        setup = opening + listed + closing

        # Python keeps each string's hash, so this doesn't read the texts again.
        hashes = list(map(hash, map(_SEEN, messages)))
        name = hash((scope, model.name, shows_reasoning, *hashes[:2]))
        # It is out of the cache while it is used, so no exception or thread meets it half changed.
        with self._lock:
            history = self._histories.pop(name, None) or _History()
        history.keep(common_length(history.hashes, hashes))
        new, pictures = [], []
        for message in messages[len(history.segments) :]:
            history.tools.update((call.id, called(call)) for call in message.calls)
            new.append(self._message(message, history.tools, shows_reasoning))
            pictures.append(len(message.media) * model.reads_media)
        history.grow(total(setup), new, pictures, real)
        history.hashes = hashes

        setup = _scaled(setup, history.correction)
        sums = {key: tokens for key, tokens in history.sums.items() if tokens}
        for key, tokens in setup:
            sums[key] = sums.get(key, 0) + tokens
        last_first = chain.from_iterable(map(reversed, [*history.segments[::-1], setup]))
        # The calls of a tool that is no function may be hidden, so it counts as in use.
        hidden = {_key(t) for t in tools if not (t.is_function or _key(t).endswith(MCP))}
        core = (tool.name for tool in tools if _CORE.match(tool.name))
        in_use = hidden | keys_of({*history.tools.values(), *core})
        sizes = Sizes(sums, last_first, in_use, opening, listed, history.correction)
        with self._lock:
            self._histories[name] = history
        return sizes

    def turn(self, kind: str, message: Message, with_reasoning: bool = True) -> list[Segment]:
        calls = sum(CALL_TOKENS + self.count(call.arguments) for call in message.calls)
        return [
            (f"{kind}/reasoning", self.count(message.reasoning or "") if with_reasoning else 0),
            (f"{kind}/answers", self.count(message.text) + MESSAGE_TOKENS * (not calls)),
            (f"{kind}/calls", calls),
        ]

    def _sections(self, text: str, unnamed: str) -> list[Segment]:
        return [(f"system/{name or unnamed}", self.count(one)) for name, one in sections(text)]

    def _measure_tools(self, tools: Sequence[Tool], model: Model) -> list[Segment]:
        segments, keys = [("tools/", TOOLS_TOKENS if tools else 0)], list(map(_key, tools))
        families = Counter(map(family, keys if len(set(keys)) > _LONG_LIST else ()))
        for key, tool in zip(keys, tools, strict=True):
            members = functions([tool])
            tokens = sum(self.count(member.definition) for member in members)
            if model.repeats_namespaces and members and members[0].namespace:
                shared = str(json.loads(tool.definition).get("description") or "")
                tokens += len(members) * self.count(shared)
            segments.append((family(key) if families[family(key)] >= _FAMILY else key, tokens))
        return segments

    def _message(self, message: Message, tools: dict[str, str], reasons: bool) -> list[Segment]:
        text = message.text
        if message.role == "assistant":
            return self.turn("turns", message, reasons)
        if message.role == "tool":
            key = f"results/{tools.get(message.call_id, '')}"
            return [(key, MESSAGE_TOKENS + self.count(text))]
        if message.role in INSTRUCTING or opens_with_a_file(text):
            return self._sections(text, "reminders")
        if message.wire.position < 0:
            return [("notes/notes", MESSAGE_TOKENS + self.count(text))]
        words, blocks = wrappers.split(message)
        context = (piece for block in blocks for piece in self._sections(block, "reminders"))
        return [*context, ("words/", MESSAGE_TOKENS + self.count(words))]


def total(segments: Iterable[Segment]) -> int:
    return sum(tokens for _, tokens in segments)


def called(call: Call) -> str:
    return tool_name(call.namespace or call.name)


def keys_of(names: Iterable[str]) -> set[str]:
    """The keys under which tools of these names may be listed."""
    return {key for name in names for key in (f"tools/{name}", family(f"tools/{name}"))}


def _scaled(segments: list[Segment], scale: float) -> list[Segment]:
    return [(key, round(tokens * scale)) for key, tokens in segments if tokens * scale > 0.5]


def _key(tool: Tool) -> str:
    return "notes/tools" if tool.offered else f"tools/{tool_name(tool.name)}"


def _hash_of_tools(tools: Sequence[Tool], model: Model) -> int:
    return hash((model.name, *(tool.definition for tool in tools)))


def _size(history: _History) -> int:
    return min(2 * len(history.segments) + len(history.tools) + 100, _MAX_SEGMENTS)
