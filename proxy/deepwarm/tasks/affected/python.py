"""Find the files that a Python file imports, without knowing the project's `sys.path`."""

import re
import sys
from collections import defaultdict
from collections.abc import Set

from deepwarm.tasks.affected.by_name import is_test
from deepwarm.tasks.affected.folders import inside, parent, upwards

SUFFIXES = (".py", ".pyi")
# Each pattern begins with fixed text, which lets `re` skip quickly to the next candidate.
_IMPORT = re.compile(
    r"\n[ \t]*+(?:from[ \t]*+([\w.]+)[ \t\\\r\n]*|)import\b[ \t]*(\([^()]*|(?:.*\\\r?\n)*.*)"
)
_COMMENT = re.compile(r"#.*")
_BY_STRING = re.compile(r"""import_module\(\s*["']([\w.]+)["']""")
_PLUGINS = re.compile(r"pytest_plugins\b[^=\n]*=\s*([\[(][^\])]*|.*)")
_NAME = re.compile(r"[\w.]+")


class Imports:
    def __init__(self, paths: Set[str]) -> None:
        self._paths = paths
        # This maps a module to its projects and files: {"shop.cart": {"api": ["api/shop/cart.py"]}}
        self._modules: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for path in paths:
            if path.endswith(SUFFIXES):
                module = path.rpartition(".")[0].removesuffix("/__init__")
                # Any folder above a module may be on `sys.path`, unless that folder is a package.
                for folder in upwards(parent(module)):
                    if not folder or f"{folder}/__init__.py" not in paths:
                        name = module[len(folder) :].lstrip("/").replace("/", ".")
                        project = parent(folder) if f"/{folder}".endswith("/src") else folder
                        self._modules[name].setdefault(project, []).append(path)

    def of(self, path: str, text: str) -> set[str]:
        folder = parent(path)
        modules = set(_BY_STRING.findall(text))
        for plugins in _PLUGINS.findall(text):
            modules.update(_NAME.findall(plugins))
        found: set[str] = set()
        # A comment in a list of names may hold brackets, so comments go first.
        for source, listed in _IMPORT.findall("\n" + _COMMENT.sub("", text)):
            names = _NAME.findall(listed)
            if source:
                # Each name may be a module, or only something that `source` defines.
                modules.add(source)
                prefix = source if source.endswith(".") else source + "."
                modules.update([prefix + name for name in names])
            else:
                modules.update(names)
        for module in modules:
            if module[0] == ".":
                found.update(self._relative(folder, module))
            elif module in self._modules:
                found.update(self._absolute(folder, module))
        # Python runs the packages above a module first, and pytest runs each `conftest.py`.
        for name in ("__init__.py", "conftest.py") if is_test(path) else ("__init__.py",):
            found.update(self._paths & {inside(above, name) for above in upwards(folder)})
        return found

    def _absolute(self, folder: str, module: str) -> list[str]:
        """A module from a folder above the importer hides its namesakes in other projects."""
        projects = self._modules[module]
        standard = module.partition(".")[0] in sys.stdlib_module_names
        if len(projects) == 1 and not standard:
            return next(iter(projects.values()))
        near = [path for above in upwards(folder) for path in projects.get(above, ())]
        if near or standard:
            return near
        return [path for paths in projects.values() for path in paths]

    def _relative(self, folder: str, module: str) -> list[str]:
        name = module.lstrip(".")
        for _ in range(len(module) - len(name) - 1):
            folder = parent(folder)
        base = inside(folder, name.replace(".", "/")) if name else folder
        files = (f"{base}.py", f"{base}.pyi", inside(base, "__init__.py"))
        return [file for file in files if file in self._paths]
