"""Tell from its name whether a file is a test, and which file it tests, in any language."""

import re
from collections import defaultdict
from collections.abc import Iterable

from deepwarm.tasks.affected.folders import parent

# A test may be written in any language of its subject's family.
_FAMILIES = (
    "py pyi pyx, js jsx mjs cjs ts tsx mts cts vue svelte, java kt scala groovy clj, cs fs vb, "
    "c cc cpp cxx h hpp m mm swift, ex exs erl, sh bash bats, pl pm t, "
    "go, rs, rb, php, dart, lua, hs, ml, jl, r, zig, nim"
)
_FAMILY = {suffix: family for family in _FAMILIES.split(",") for suffix in family.split()}
# Each form captures the name of what is tested, from a file's name without its suffix.
_TEST_NAME = re.compile(
    r"test[_-](.+)|(.+?)[._-](?:e2e-|unit)?(?:tests?|spec)(?:-d)?|(tests?)"
    r"|Test([A-Z].*)|([A-Z].*?)(?:Tests?|Spec|(?<=[a-z])IT)"
)
# Here the folder makes a file a test, whatever its name is.
_TEST_FOLDER = re.compile(
    r"/(__tests__/(?!.*(fixture|mock|helper|util|setup)).+\.[cm]?[jt]sx?"
    r"|test/(?!.*(fixture|mock|helper|util|setup))[^/]+\.[cm]?js|tests/[^/]+\.rs|t/[^/]+\.t)$"
)


def is_test(path: str) -> bool:
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    if suffix.lower() not in _FAMILY or suffix == "pyi":
        return False
    return bool(_TEST_NAME.fullmatch(stem) or _TEST_FOLDER.search("/" + path))


def named_after(changed: Iterable[str], tests: Iterable[str]) -> list[str]:
    """List the tests that are named after the changed files."""
    by_subject = defaultdict(list)
    go_packages = defaultdict(list)
    for test in sorted(tests):
        by_subject[_subject(test)].append(test)
        if test.endswith(".go"):
            go_packages[parent(test)].append(test)
    found, same_package = [], []
    for path in changed:
        if not is_test(path):
            # Many folders have a `utils`, so only the tests in the most similar folders count.
            folders = set(path.split("/")[:-1])
            namesakes = by_subject.get(_subject(path), [])
            shared = [len(folders.intersection(test.split("/"))) for test in namesakes]
            most = max(shared, default=0)
            found += [test for test, count in zip(namesakes, shared, strict=True) if count == most]
        if path.endswith(".go"):
            # The files of a Go package use each other without imports.
            same_package += go_packages.pop(parent(path), [])
    return found + same_package


def _subject(path: str) -> tuple[str | None, str]:
    """Return the family and the name that a file shares with its tests."""
    folder, _, name = path.rpartition("/")
    stem, _, suffix = name.rpartition(".")
    if match := _TEST_NAME.fullmatch(stem):
        stem = next(filter(None, match.groups()))
    if stem in ("__init__", "index", "mod"):
        stem = folder.rpartition("/")[2]
    return _FAMILY.get(suffix.lower()), stem.lower().replace("_", "").replace("-", "")
