"""The oracle's tools. They see only what `WorkTree` allows, and every result has a size limit."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from deepwarm.tasks.proxy_client import Function
from deepwarm.tasks.tree.readable_files import UnreadableFile, WorkTree
from deepwarm.text.display import clipped

ACCEPT = "accept"
# These three limits count characters.
MAX_RESULT = 30_000
_MAX_ROUND = 400_000
_AROUND_A_MATCH = 150
_MAX_UNFOLDED = 300  # With more files than this, a listing only counts those in each subfolder.
_SEARCH_SECONDS = 10
_CLOSED = "Error: no more can be read in this review. Call accept, or say what must change."


class _Read(Struct):
    path: str
    start_line: Annotated[int, Meta(ge=1)] = 1


class _List(Struct):
    path: str = "."


class _Search(Struct):
    text: Annotated[str, Meta(min_length=1, max_length=500)]
    path: str = "."


def _definition(name: str, description: str, arguments: type[Struct]) -> object:
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    parameters = {key: schema[key] for key in ("type", "properties", "required")}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


DEFINITIONS = (
    _definition("read", "Read a text file of the work tree, with line numbers.", _Read),
    _definition("list", "List the files under a folder of the work tree.", _List),
    _definition(
        "search",
        "Find the lines that contain a text, in a file or under a folder. "
        "The text is literal, not a regular expression. Case is ignored.",
        _Search,
    ),
    _definition(ACCEPT, "Accept the work as done. This ends the review.", Struct),
)


class Tools:
    """The tools of one round, which see the files that were there when it began."""

    def __init__(self, root: Path) -> None:
        self._tree = WorkTree.visible(root)
        self._roots = self._tree.root, root.absolute()
        self._characters_left = _MAX_ROUND

    def close(self) -> None:
        """Refuse all but `accept` from now on. To withdraw the tools would break the cache."""
        self._characters_left = 0

    def run(self, call: Function) -> str:
        if call.name == ACCEPT:
            return "Accepted."
        if self._characters_left <= 0:
            return _CLOSED
        try:
            result = self._result(call.name, call.arguments.strip() or "{}")
        except msgspec.DecodeError as error:
            result = f"Error: invalid arguments: {error}"
        except UnreadableFile as error:
            result = f"Error: that path can't be read, as {error}."
        self._characters_left -= len(result)
        return result

    def _result(self, name: str, arguments: str) -> str:
        match name:
            case "read":
                return self._read(msgspec.json.decode(arguments, type=_Read, strict=False))
            case "list":
                return self._list(msgspec.json.decode(arguments, type=_List))
            case "search":
                found = self._search(msgspec.json.decode(arguments, type=_Search))
                advice = "Search a smaller folder, or for a longer text."
                return _limited(found, advice) or "No matches found for that literal text."
        return "Error: unknown tool. The tools are read, list, search and accept."

    def _read(self, asked: _Read) -> str:
        lines = _lines(self._tree.text(self._relative(asked.path)))
        numbered = (f"{n}\t{line}" for n, line in enumerate(lines, 1) if n >= asked.start_line)
        size = f"The file has {len(lines)} lines."
        return _limited(numbered, f"{size} Use start_line to read on.") or size

    def _list(self, asked: _List) -> str:
        folder = self._relative(asked.path)
        paths = self._under(folder)
        if len(paths) > _MAX_UNFOLDED:
            start = len(folder) + 1 if folder else 0
            counts = Counter(path[: path.find("/", start) + 1 or None] for path in paths)
            paths = [f"{p} ({n} files)" if p.endswith("/") else p for p, n in counts.items()]
        return _limited(paths, "List a smaller folder, or search.") or "There are no files."

    def _search(self, asked: _Search) -> Iterator[str]:
        # A model's own regular expression could run for ever, and `re` has no time limit.
        pattern = re.compile(re.escape(asked.text), re.IGNORECASE)
        deadline = time.monotonic() + _SEARCH_SECONDS
        for path in self._under(self._relative(asked.path)):
            if time.monotonic() > deadline:
                yield f"[The search ran out of time at {path}. Search a smaller folder.]"
                return
            try:
                lines = _lines(self._tree.text(path))
            except UnreadableFile:
                continue
            for number, line in enumerate(lines, 1):
                if found := pattern.search(line):
                    start = max(found.start() - _AROUND_A_MATCH, 0)
                    yield f"{path}:{number}: {line[start : found.end() + _AROUND_A_MATCH]}"

    def _relative(self, path: str) -> str:
        """Spell a path as the tree lists it. The root is the empty string."""
        for root in self._roots:
            if (full := Path(os.path.normpath(root / path))).is_relative_to(root):
                return "/".join(full.relative_to(root).parts)
        raise UnreadableFile("it is outside the work tree")

    def _under(self, folder: str) -> list[str]:
        if not folder:
            return self._tree.paths
        if paths := [path for path in self._tree.paths if f"{path}/".startswith(f"{folder}/")]:
            return paths
        raise UnreadableFile("it holds no file that may be read")


def _lines(text: str) -> list[str]:
    """Split at line feeds alone, so that the numbers are those of git and of editors."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _limited(lines: Iterable[str], advice: str) -> str:
    kept: list[str] = []
    size = 0
    for line in lines:
        size += len(line) + 1
        if kept and size > MAX_RESULT:
            kept.append(f"[There is more. {advice}]")
            break
        kept.append(clipped(line, MAX_RESULT))
    return "\n".join(kept)
