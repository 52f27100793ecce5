"""Compare lists of tools by what they mean: which functions the model can call, and how."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from deepwarm.context.redactions import loses_a_credential, loses_an_api_key
from deepwarm.prompt import Tool
from deepwarm.text.compare import digest

_SETS = ("required", "enum", "type")  # The order of these lists in a schema means nothing.
_MAX_READ = 200_000  # To search more characters of changed tools would hold up other requests.
# It has "digest name" for each function, so it is small enough to keep with every step.
Toolset = tuple[str, ...]


class Function(NamedTuple):
    """A tool, or one member of a namespace of tools."""

    name: str
    namespace: str
    definition: str
    meaning: str  # This digest of the definition doesn't depend on any order in it.

    @property
    def full_name(self) -> str:
        return full_name(self.name, self.namespace)


class ToolChange(NamedTuple):
    """Each part is by full name."""

    listed: dict[str, str]  # The list that went upstream has functions with these meanings.
    known: dict[str, str]  # After the notes, the model takes these to be callable.
    current: dict[str, Function]
    shown: frozenset[str]  # The model has been shown these, in the list or since.
    redefined: frozenset[str]  # A note has given these another meaning than the listed one.

    @property
    def withdrawn(self) -> frozenset[str]:
        """The model has been shown these, and the client has withdrawn them."""
        return self.shown.difference(self.current)

    @property
    def added(self) -> list[Function]:
        return [function for name, function in self.current.items() if name not in self.known]

    @property
    def changed(self) -> list[Function]:
        current = self.current.items()
        return [now for name, now in current if self.known.get(name, now.meaning) != now.meaning]

    @property
    def removed(self) -> list[str]:
        return [name for name in self.known if name not in self.current]

    @property
    def told(self) -> Toolset:
        """What the model knows once it has heard of this change."""
        return toolset(self.current.values())

    @property
    def as_listed(self) -> Toolset:
        return tuple(sorted(f"{meaning} {name}" for name, meaning in self.listed.items()))

    def is_as_listed(self, function: Function) -> bool:
        return self.listed.get(function.full_name) == function.meaning


def full_name(name: str, namespace: str) -> str:
    """A function's name as the model sees it."""
    return f"{namespace}__{name}" if namespace else name


def functions(tools: Iterable[Tool]) -> list[Function]:
    return [function for tool in tools for function in _functions(tool.definition)]


def toolset(found: Iterable[Function]) -> Toolset:
    return tuple(sorted({f"{function.meaning} {function.full_name}" for function in found}))


def tool_change(
    listed: Toolset, told: Sequence[Toolset], tools: Sequence[Tool]
) -> ToolChange | None:
    """Compare a client's tools with those that went upstream, and with what notes said since."""
    found, known = functions(tools), told[-1] if told else listed
    if toolset(found) == listed == known:
        return None
    current = {function.full_name: function for function in found}
    first, since = _by_name(listed), _by_name(tuple(set().union(*told).difference(listed)))
    return ToolChange(first, _by_name(known), current, frozenset(first | since), frozenset(since))


def same_tools(old: Sequence[Tool], new: Sequence[Tool]) -> bool:
    """Whether two lists have the same tools, in any order."""
    if old == new:
        return True
    before, after = ({tool.definition: tool for tool in tools} for tools in (old, new))
    lost, gained = before.keys() - after, after.keys() - before
    return toolset(functions(map(before.__getitem__, lost))) == toolset(
        functions(map(after.__getitem__, gained))
    )


def may_lose_a_credential(old: Sequence[Tool], new: Sequence[Tool]) -> bool:
    """Whether a tool that was changed or removed had one. A removed tool needs a sure sign."""
    current = {function.full_name: function for function in functions(new)}
    pairs = [(was, current.get(was.full_name)) for was in functions(old)]
    changed = [(was, now) for was, now in pairs if now and was.meaning != now.meaning]
    if sum(len(was.definition + now.definition) for was, now in changed) > _MAX_READ:
        return True
    removed = (was for was, now in pairs if now is None)
    return any(loses_an_api_key(_as_lines(was), "") for was in removed) or any(
        loses_a_credential(*map(_as_lines, pair)) for pair in changed
    )


def _as_lines(function: Function) -> str:
    return msgspec.json.format(function.definition).replace("\\n", "\n")


def _by_name(found: Toolset) -> dict[str, str]:
    return {name: meaning for meaning, _, name in (entry.partition(" ") for entry in found)}


@lru_cache(maxsize=4096)
def _functions(definition: str) -> tuple[Function, ...]:
    spec = msgspec.json.decode(definition)
    members = spec.get("tools")
    if not (isinstance(members, list) and all(isinstance(one, dict) for one in members)):
        return (Function(spec["name"], "", definition, meaning(spec)),)

    def member(raw: dict[str, Any]) -> Function:
        name = str(raw.get("name"))
        seen = {"name": full_name(name, spec["name"]), "description": raw.get("description") or ""}
        seen |= {"schema": raw.get("parameters")} | ({"strict": True} if raw.get("strict") else {})
        return Function(name, spec["name"], msgspec.json.encode(seen).decode(), meaning(seen))

    return tuple(map(member, members))


def meaning(spec: dict[str, Any]) -> str:
    def ordered(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: ordered(value[name], name) for name in sorted(value)}
        if isinstance(value, list):
            return sorted(value, key=repr) if key in _SETS else list(map(ordered, value))
        return value

    return digest(repr(ordered(spec)))
