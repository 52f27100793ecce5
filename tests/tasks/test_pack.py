import base64
import hashlib
import os
import random
import subprocess

import pytest

from benchmarks import pack as benchmark
from deepwarm.settings import Pack
from deepwarm.tasks.pack import build_pack, building, ranking
from deepwarm.tasks.pack.words import named_paths

FILLER = {f"lib/other{n}.py": f"value = {n}\n" for n in range(8)}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree").mkdir()
    git(tmp_path / "tree", "init", "-q")
    return tmp_path / "tree"


def git(root, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=root, text=True)


def commit(root, files, message="Start"):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
    git(root, "add", "-f", ".")
    git(root, "commit", "-qm", message)


def pack_for(root, task, changed=(), tokens=12_000):
    kind = "review" if changed else "task"
    return build_pack(root, task, kind, changed, Pack(tokens=tokens), None)


def paths(pack):
    return list(dict.fromkeys(item.path for item in pack.items))


def long_file(special=None, lines=3000):
    special = special or {}
    return "".join(special.get(n, f"value_{n} = step({n})") + "\n" for n in range(1, lines + 1))


def shows(pack, path, line):
    return any(i.path == path and i.first_line <= line <= i.last_line for i in pack.items)


def test_named_paths_come_first_then_the_search_and_nothing_unrelated(root):
    commit(root, {**FILLER, "notes.md": "Nothing.\n", "auth.py": "def refreshToken(): ...\n"})
    git(root, "checkout", "-q", "--orphan", "no-history")
    pack = pack_for(root, "Refreshing tokens fails, see notes.md.")
    assert paths(pack) == ["notes.md", "auth.py"]
    assert pack.summary == f"Context pack: 2 files (2 whole), {pack.tokens} of 12,000 tokens."


@pytest.mark.parametrize(
    ("task", "named"),
    [
        ("See `src/app.py`.", {"src/app.py": []}),
        ("See app.py", {"app.py": []}),
        ("See ./src/app.py:12 and src\\app.py#L30", {"src/app.py": [12, 30]}),
        ('File "/home/me/project/src/app.py", line 7', {"src/app.py": [7]}),
        ("修改src/app.py中的错误", {"src/app.py": []}),
        ("Tidy my notes.md and the Makefile", {"docs/my notes.md": [], "Makefile": []}),
        ("Add a test to myapp.py, app.pyc and index.js", {}),
        ("Mend scripts/test and b/index.js", {"scripts/test": [], "b/index.js": []}),
    ],
)
def test_a_task_names_a_file_by_its_path_or_by_an_end_that_few_share(task, named):
    tree = ["app.py", "src/app.py", "docs/my notes.md", "Makefile", "scripts/test"]
    assert named_paths(task, tree + [f"{folder}/index.js" for folder in "abcd"]) == named


def test_each_item_has_its_path_lines_and_hash_and_an_excerpt_says_that_it_is_one(root):
    files = {"long.py": long_file({1500: "def frobnicate():"}), "short.py": "frobnicate()\r\n\f\n"}
    commit(root, files)
    pack = pack_for(root, "frobnicate")
    assert shows(pack, "long.py", 1500)
    for item in pack.items:
        lines = files[item.path].split("\n")[:-1]
        assert item.whole == (item.path == "short.py")
        assert item.hash == hashlib.sha256(files[item.path].encode()).hexdigest()[:12]
        extent = "whole file" if item.whole else "excerpt"
        header = (
            f'"{item.path}", {extent}, lines {item.first_line}-{item.last_line} of {len(lines)}'
        )
        body = "\n".join(lines[item.first_line - 1 : item.last_line])
        assert f"{header}, sha256 {item.hash}\n{body}\n" in pack.text
    assert sorted(paths(pack)) == ["long.py", "short.py"]


def test_the_line_that_a_task_names_is_in_the_excerpt(root):
    commit(root, {"long.py": long_file()})
    assert shows(pack_for(root, "It crashes at long.py:2222", tokens=400), "long.py", 2222)


def test_named_files_are_whole_if_they_fit_together(root):
    commit(root, {"long.py": long_file(lines=700), "short.py": "a = 1\n"})
    pack = pack_for(root, "Merge long.py and short.py", tokens=8000)
    assert [item.whole for item in pack.items] == [True, True]


def test_a_review_gets_the_changed_lines_and_the_files_test(root):
    commit(root, {**FILLER, "cart.py": long_file(), "tests/test_cart.py": "assert True\n"})
    commit(root, {"cart.py": long_file({2500: "total = 0"})})
    pack = pack_for(root, "Look again", changed=["cart.py", "deleted.py"], tokens=2000)
    assert paths(pack)[:2] == ["cart.py", "tests/test_cart.py"]
    assert shows(pack, "cart.py", 2500)


def test_an_earlier_commit_like_the_task_leads_to_its_files(root):
    commit(root, FILLER)
    commit(root, {"lib/other5.py": "value = 55\n"}, "Round invoices correctly")
    commit(root, {"lib/other2.py": "value = 22\n"}, "Something else")
    assert paths(pack_for(root, "Invoices are wrong"))[0] == "lib/other5.py"


def test_a_subfolder_of_a_repository_is_a_tree_of_its_own(root):
    commit(root, {"top.py": "invoice\n", "app/a.py": "a\n"}, "Invoices")
    assert paths(pack_for(root / "app", "invoice")) == ["a.py"]


def test_a_folder_outside_any_repository_is_searched(tmp_path):
    (tmp_path / "notes.md").write_text("Buy oranges.\n")
    assert paths(pack_for(tmp_path, "Which oranges?")) == ["notes.md"]


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("修复用户登录失败的问题", "# 处理登录请求\n"),
        ("修复parseHeader的问题", "def parse_header(): ...\n"),
        ("ログインを直して", "# ログイン処理\n"),
        ("Исправь Кэширование", "# кэширование ответов\n"),
        ('NEAR(invoice "x) AND -body:* OR ^{a} [ \\ \0 \udcff', "invoice\n"),
        ("--output=invoice $(invoice)", "invoice\n"),
    ],
)
def test_a_task_in_any_language_or_full_of_search_syntax_is_only_text(root, task, text):
    commit(root, {**FILLER, "wanted.py": text})
    assert paths(pack_for(root, task))[0] == "wanted.py"


def test_a_large_tree_is_searched_through_a_shortlist(root, monkeypatch):
    monkeypatch.setattr(ranking, "_SHORTLIST", 5)
    monkeypatch.setattr(ranking, "_SAMPLE", 2)
    commit(root, {**FILLER, "z/last.py": "Frobnicate(value)\n"})
    assert paths(pack_for(root, "frobnicate the value"))[0] == "z/last.py"
    monkeypatch.setattr(ranking, "_SCAN_SECONDS", 0)
    assert "no time to search every file" in pack_for(root, "frobnicate the value").summary


@pytest.mark.parametrize("tokens", [1, 150, 700, 5000])
def test_the_whole_text_keeps_to_the_budget_by_deepseeks_own_count(root, tokens):
    chance = random.Random(1)
    lines = {
        "code": lambda: "    total += price(item, 12)",
        "chinese": lambda: "当用户登录失败时，系统会记录错误。",
        "rare": lambda: "".join(chr(chance.randrange(0x4E00, 0x9FFF)) for _ in range(20)),
        "emoji": lambda: "".join(chr(chance.randrange(0x1F600, 0x1F640)) for _ in range(9)),
        "base64": lambda: base64.b64encode(chance.randbytes(57)).decode(),
        "minified": lambda: "function(a,b){return a.c?b[0]:!1};" * 12,
    }
    commit(root, {f"{k}.js": "\n".join(make() for _ in range(900)) for k, make in lines.items()})
    count = benchmark.vocabulary()
    for name in lines:
        pack = pack_for(root, f"Tidy {name}.js", tokens=tokens)
        assert count(pack.text) <= pack.tokens <= pack.budget == tokens
        assert pack.items or tokens < 5000


def test_a_line_too_long_for_the_budget_is_left_out_and_not_cut(root):
    commit(root, {"app.min.js": "a=b(c);" * 100_000})
    pack = pack_for(root, "Mend app.min.js")
    assert (pack.text, pack.tokens) == ("", 0)
    assert "1 of the named files didn't fit" in pack.summary


def test_neither_a_files_content_nor_its_name_can_forge_a_boundary(root):
    commit(root, {"a.txt": "invoice\n"})
    earlier = pack_for(root, "invoice").text
    odd = [
        earlier.splitlines()[-1].join("\n\n"),
        '-a "b" [*].txt',
        "发票.txt",
        os.fsdecode(b"\xff"),
    ]
    commit(root, {"a.txt": earlier, **dict.fromkeys(odd, "invoice\n")})
    pack = pack_for(root, "invoice")
    assert sorted(paths(pack)) == sorted(["a.txt", *odd])
    mark = pack.text.splitlines()[-1].removesuffix(" end")
    assert sum(line.startswith(mark) for line in pack.text.splitlines()) == len(pack.items) + 1
    assert '"发票.txt"'.encode() in pack.text.encode()


def test_ignored_binary_secret_new_and_linked_files_stay_out_even_when_named(root):
    (root.parent / "outside.txt").write_text("invoice hidden")
    (root / "link.txt").symlink_to(root.parent / "outside.txt")
    hidden = {
        "run.log": "invoice hidden",
        "image.png": "invoice hidden\0",
        ".env": "invoice hidden",
        "key.py": "invoice hidden sk-" + "q7Zp2Lx9Vb4Nc8Rt1Ky6Hd3Wf5Gj0MsA",
    }
    commit(root, {**hidden, ".gitignore": "*.log", "secrets.py": "invoice"}, "invoice")
    (root / "new.txt").write_text("invoice hidden")
    named = [*hidden, "link.txt", "new.txt", "../outside.txt"]
    pack = pack_for(root, f"invoice {' '.join(named)}", changed=named)
    assert "secrets.py" in paths(pack)
    assert "hidden" not in pack.text


def test_trouble_gives_a_smaller_pack_and_the_reason(root, monkeypatch):
    commit(root, {"a.py": "invoice\n", "b.py": "invoice\n"})
    assert "no file matches" in pack_for(root, "").summary
    assert "cut short" in pack_for(root / "missing", "invoice").summary
    monkeypatch.setattr(building, "Search", lambda *_: 1 / 0)
    pack = pack_for(root, "invoice in a.py")
    assert paths(pack) == ["a.py"]
    assert "the search failed (division by zero)" in pack.summary


def test_ctrl_c_is_not_taken_for_trouble(root, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(building, "Search", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pack_for(root, "invoice")


def test_the_benchmark_shows_only_the_past_and_leaves_the_clone_alone(root, capsys):
    commit(root, {"a.py": "invoice = 1\n", "b.py": "b\n"})
    commit(root, {"a.py": "invoice = 2\n", "new.py": ""}, "Double invoices\n\nSigned-off-by: A")
    git(root, "tag", "later")
    bare = root.parent / "bare"
    git(root, "clone", "-q", "--bare", ".", str(bare))
    before = {file: file.read_bytes() for file in bare.rglob("*") if file.is_file()}
    seen = [
        (case.task, case.edits, git(case.root, "log", "--all", "--format=%s"))
        for case in benchmark.cases(bare)
    ]
    assert seen == [("Double invoices", {"a.py": [1]}, "Start\n")]
    benchmark.compare([bare], commits=5, budget=1000)
    assert "| 1 | 100% | 100% | 100% | 100% |" in capsys.readouterr().out
    assert {file: file.read_bytes() for file in bare.rglob("*") if file.is_file()} == before
