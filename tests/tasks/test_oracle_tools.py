import json
import sys

import pytest

from deepwarm.tasks.oracle.tools import MAX_RESULT, Tools
from deepwarm.tasks.proxy_client import Function
from deepwarm.tasks.tree.git import Git

posix = pytest.mark.skipif(sys.platform == "win32", reason="It makes symbolic links.")


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "tree").mkdir()
    write(root, {"src/app.py": "one\r\nTwo\fpages\nthree\n", "src2/b.py": "two\n", "empty": ""})
    return root


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def run(root, name, **arguments):
    return Tools(root).run(Function(name, json.dumps(arguments)))


def test_a_file_is_read_with_line_numbers_by_any_spelling_of_its_path(root):
    for path in ("src/app.py", "./src/../src/app.py", str(root / "src/app.py")):
        assert run(root, "read", path=path, start_line=2) == "2\tTwo\fpages\n3\tthree"
    assert run(root, "read", path="empty") == "The file has 0 lines."


def test_a_listing_and_a_search_keep_to_their_folder(root):
    assert run(root, "list") == "empty\nsrc/app.py\nsrc2/b.py"
    assert run(root, "list", path="src/") == "src/app.py"
    assert run(root, "search", text="two") == "src/app.py:2: Two\fpages\nsrc2/b.py:1: two"
    assert run(root, "search", text="two", path="src2/b.py") == "src2/b.py:1: two"


@posix
def test_a_root_behind_a_link_takes_absolute_paths_in_both_spellings(root):
    (link := root.with_name("link")).symlink_to(root)
    assert {run(link, "read", path=f"{top}/src2/b.py") for top in (root, link)} == {"1\ttwo"}


@posix
def test_nothing_outside_ignored_or_secret_is_shown(root):
    Git(root)("init")
    write(root, {"../outside": "hidden", ".env": "hidden", "log": "hidden", ".gitignore": "log"})
    (root / "link").symlink_to(outside := root.with_name("outside"))
    for path in ("../outside", str(outside), "link", ".env", "log", ".git/config"):
        assert run(root, "read", path=path).startswith("Error:")
    assert run(root, "list", path="..").startswith("Error:")
    assert run(root, "search", text="hidden").startswith("No matches")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("write", "{}"),
        ("read", ""),
        ("read", '{"path": '),
        ("read", '{"path": 3}'),
        ("read", '{"path": "a\\u0000b"}'),
        ("read", '{"path": "\\ud800"}'),
        ("read", '{"path": "empty", "start_line": 0}'),
        ("list", "[]"),
        ("list", '{"path": "missing"}'),
        ("search", '{"text": ""}'),
    ],
)
def test_a_bad_call_gets_an_error_result(root, name, arguments):
    assert Tools(root).run(Function(name, arguments)).startswith("Error:")


def test_a_pattern_is_taken_literally(root):
    write(root, {"slow": "a" * 5000 + "!\n(a+)+$\n"})
    assert run(root, "search", text="(a+)+$") == "slow:2: (a+)+$"


def test_a_search_that_runs_out_of_time_says_so(root, monkeypatch):
    monkeypatch.setattr("deepwarm.tasks.oracle.tools._SEARCH_SECONDS", -1)
    assert "ran out of time" in run(root, "search", text="two")


def test_long_results_are_cut_and_say_so(root):
    write(root, {"long": "a line of text\n" * 20_000, "wide": "x" * 200_000 + "needle"})
    for result in (
        run(root, "read", path="long"),
        run(root, "read", path="wide"),
        run(root, "search", text="line"),
    ):
        assert len(result) < MAX_RESULT + 100 and "more" in result[-100:]
    assert run(root, "read", path="long", start_line=20_000) == "20000\ta line of text"
    assert run(root, "search", text="needle").endswith("xneedle")


def test_a_large_folder_is_listed_by_its_subfolders(root):
    write(root, {f"src/data/{n}": "" for n in range(400)})
    assert run(root, "list", path="src") == "src/app.py\nsrc/data/ (400 files)"


def test_one_round_can_read_only_so_much(root):
    write(root, {"long": "a line of text\n" * 20_000})
    tools = Tools(root)
    results = [tools.run(Function("read", '{"path": "long"}')) for _ in range(20)]
    assert sum(map(len, results)) < 450_000 and "no more can be read" in results[-1]
