"""Find the files that a JavaScript or TypeScript file imports, much as a bundler would."""

import json
import re
from collections.abc import Iterator, Set
from functools import cache
from posixpath import join, normpath

from deepwarm.tasks.affected.folders import inside, parent, upwards
from deepwarm.tasks.tree.readable_files import UnreadableFile, WorkTree
from deepwarm.text.jsonc import plain_json
from deepwarm.tools.calls import strings_in

SUFFIXES = (".ts", ".tsx", ".js", ".jsx", ".mts", ".cts", ".mjs", ".cjs", ".vue", ".svelte")
# Three patterns that begin with fixed text are faster than one with three alternatives.
_IMPORTS = [
    re.compile(word + r"""\s*+(?:\(\s*+(?:/\*[^*]*\*/\s*)?)?["'`]([^"'`\s?][^"'`\n?]*)""")
    for word in ("from", "import", "require")
]
_COMMENT_LINE = re.compile(r"[ \t]*(//|\*(?!/))")
_COMPILED_SUFFIX = re.compile(r"(\.d)?\.[cm]?[jt]sx?$")
_BUILD_FOLDER = re.compile(r"^(\./)?(dist|build|lib|out)/((esm?|cjs|types)/)?")

Aliases = dict[str, list[str]]  # A pattern with at most one `*`, and the paths that it stands for.


class Imports:
    def __init__(self, paths: Set[str], tree: WorkTree) -> None:
        self._tree = tree
        self._paths = paths
        # An import may leave out a suffix or `/index`, and `a.js` may mean `a.ts`.
        self._by_stem: dict[str, list[str]] = {}
        self._packages: dict[str, Aliases] = {}
        for path in sorted(paths):
            if path.endswith((*SUFFIXES, ".json")):
                stem = path.rpartition(".")[0].removesuffix(".d")
                self._by_stem.setdefault(stem, []).append(path)
        for path in sorted(path for path in paths if f"/{path}".endswith("/package.json")):
            self._add_package(path)
        self._resolve = cache(self._resolve_uncached)
        self._aliases = cache(self._read_aliases)
        self._configs = cache(self._nearest_configs)

    def of(self, path: str, text: str) -> set[str]:
        folder = parent(path)
        found: set[str] = set()
        for match in (match for pattern in _IMPORTS for match in pattern.finditer(text)):
            # Documentation often shows an import of the whole package, which would reach all tests.
            start = match.start()
            if _COMMENT_LINE.match(text, text.rfind("\n", 0, start) + 1):
                continue
            name = match[1]
            if name[0] == ".":
                found.update(self._files(f"./{folder}/{name}"))
            else:
                found.update(self._resolve(self._configs(folder), name))
        return found

    def _files(self, path: str) -> list[str]:
        path = normpath(path)
        if path in self._paths:
            return [path]
        return (
            self._by_stem.get(path)
            or self._by_stem.get(_COMPILED_SUFFIX.sub("", path))
            or self._by_stem.get(f"{path}/index".removeprefix("./"), [])
        )

    def _resolve_uncached(self, configs: tuple[str, ...], name: str) -> list[str]:
        package = "/".join(name.split("/")[: 2 if name[0] == "@" else 1])
        for aliases in (*map(self._aliases, configs), self._packages.get(package, {})):
            if files := [file for path in _expand(aliases, name) for file in self._files(path)]:
                return files
        return []

    def _nearest_configs(self, folder: str) -> tuple[str, ...]:
        names = ("tsconfig.json", "tsconfig.app.json", "tsconfig.base.json", "jsconfig.json")
        configs = (inside(above, name) for above in upwards(folder) for name in names)
        return tuple(config for config in configs if config in self._paths)

    def _read_aliases(self, config: str) -> Aliases:
        """Read `paths` and `baseUrl`, from a tsconfig file and from those that it extends."""
        base: str | None = None
        paths: dict[str, object] = {}
        paths_folder = ""
        chain = [config]
        for file in chain:
            content = self._json(file)
            options = _table(content.get("compilerOptions"))
            if base is None and isinstance(url := options.get("baseUrl"), str):
                base = join(parent(file), url)
            if not paths:
                paths, paths_folder = _table(options.get("paths")), parent(file)
            for name in reversed(strings_in(content.get("extends"))):
                extended = normpath(join(parent(file), name.removesuffix(".json") + ".json"))
                if extended not in chain:
                    chain.append(extended)
        aliases = {
            pattern: [join(base or paths_folder, target) for target in strings_in(targets)]
            for pattern, targets in paths.items()
        }
        return {"*": [join(base, "*")], **aliases} if base else aliases

    def _add_package(self, path: str) -> None:
        """A workspace package names its built files, so their sources are looked for too."""
        content = self._json(path)
        name = str(content.get("name", path))
        exports = _table(content.get("exports"))
        entries = [(key, value) for key, value in exports.items() if key.startswith(".")]
        entries = entries or [(".", content.get("exports"))]
        entries += [(".", content.get(key)) for key in ("source", "module", "main")]
        entries += [(".", "."), ("./*", "*")]
        aliases = self._packages.setdefault(name, {})
        for key, value in entries:
            for target in strings_in(value):
                for each in (target, "src/" + _BUILD_FOLDER.sub("", target)):
                    aliases.setdefault(name + key[1:], []).append(join(parent(path), each))
        # An import of the package's folder also leads to its entry.
        entry = [file for target in aliases[name] for file in self._files(target)]
        self._by_stem.setdefault(inside(parent(path), "index"), entry)

    def _json(self, path: str) -> dict[str, object]:
        try:
            return _table(json.loads(plain_json(self._tree.text(path))))
        except (UnreadableFile, ValueError, RecursionError):
            return {}


def _expand(aliases: Aliases, name: str) -> Iterator[str]:
    for pattern, targets in aliases.items():
        start, star, end = pattern.partition("*")
        if name == pattern or (star and name.startswith(start) and name.endswith(end)):
            middle = name[len(start) : len(name) - len(end)]
            yield from (target.replace("*", middle) for target in targets)


def _table(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}
