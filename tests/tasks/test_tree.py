import os
import subprocess

import pytest

from deepwarm.tasks.tree.readable_files import MAX_FILE_BYTES, UnreadableFile, WorkTree

# Made-up secrets are joined here, so that no scanner takes this file for a leak.
RANDOM = "q7Zp2Lx9Vb4Nc8Rt1Ky6Hd3Wf5Gj0MsAeUoI"
KEY_HEADER = "-----BEGIN RSA PRIVATE " + "KEY-----"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def track(root, files):
    write(root, files)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    subprocess.run(["git", "add", "-f", "."], cwd=root, check=True)


def test_tracked_files_leave_out_new_ones_and_those_that_are_also_ignored(root):
    track(root, {".gitignore": "*.log", "a.py": "", "forced.log": ""})
    write(root, {"new.py": "", "new.log": ""})
    assert WorkTree.tracked(root).paths == [".gitignore", "a.py"]
    assert WorkTree.visible(root).paths == [".gitignore", "a.py", "new.py"]


def test_a_nested_repository_is_not_listed_as_a_file(root):
    track(root, {"a.py": ""})
    track(root / "nested", {"b.py": ""})
    assert WorkTree.visible(root).paths == ["a.py"]


def test_a_gitignore_counts_outside_a_repository_and_nothing_is_left_there(root):
    write(root, {".gitignore": "build/\n*.log", "build/a": "", ":b.log": "", "c/notes.md": ""})
    before = sorted(root.rglob("*"))
    assert WorkTree.visible(root).paths == [".gitignore", "c/notes.md"]
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize(
    "path",
    [
        *(".env", "api/.env.local", "prod.env", ".envrc", "tls/server.key", "ID_RSA", ".npmrc"),
        *("id_ed25519_work", "secrets.yaml", "app.secrets.json", "client_secret_12.json"),
        *("credentials", ".aws/config", "secrets/db.txt", "terraform.tfstate.backup", ".env.bak"),
        *("service-account.json", ".docker/config.json", "odd\nfolder/.ssh/config"),
    ],
)
def test_a_file_with_a_secret_name_is_neither_listed_nor_read(root, path):
    write(root, {path: "text"})
    tree = WorkTree.visible(root)
    assert tree.paths == []
    with pytest.raises(UnreadableFile, match="looks secret"):
        tree.read(path)


def test_source_and_templates_about_secrets_are_listed(root):
    paths = [
        *("secrets.py", "credentials.go", "secrets/store.ts", "docs/secrets.md", "env.py"),
        *(".env.example", "keys.py", "password_reset.html", "id_rsa.pub", "environment.yml"),
    ]
    assert WorkTree(root, paths).paths == sorted(paths)


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        ("notes.md", f"{KEY_HEADER}\n{RANDOM * 2}\n", "a private key"),
        ("account.js", f'key = "{KEY_HEADER}\\n{RANDOM * 2}"', "a private key"),
        ("client.py", f'KEY = "sk-{RANDOM}"', "an access token"),
        ("client.py", f'KEY = "sk-ant-api03-{RANDOM}"', "an access token"),
        ("deploy.sh", f"export TOKEN=ghp_{RANDOM}", "an access token"),
        ("main.tf", f'id = "AKIA{RANDOM[:16].upper()}"', "an access token"),
        ("app.yml", f"db_password: {RANDOM[:14]}\n", "a password"),
        ("app.json", f'{{"url": "postgres://app:{RANDOM[:14]}@db/app"}}', "a password"),
        (".env.example", f"API_KEY={RANDOM}", "a password"),
    ],
)
def test_a_file_that_holds_a_secret_is_not_read(root, path, text, kind):
    write(root, {path: text})
    with pytest.raises(UnreadableFile, match=f"it holds {kind}"):
        WorkTree.visible(root).read(path)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pem.py", f'if line == "{KEY_HEADER}":\n    return parse(lines)\n'),
        ("README.md", f"Set the key to sk-{'x' * 32} or AKIAIOSFODNN7EXAMPLE."),
        ("page.css", f".task-{RANDOM} {{}}"),
        ("login.py", "password = read_password_v2(user1)"),
        ("ci.yml", "token: ${{ secrets.RELEASE_TOKEN }}\npassword: change-me-please\n"),
        ("package.json", '{"jsonwebtoken": "^9.10.2-beta.13"}'),
    ],
)
def test_a_file_that_only_speaks_of_secrets_is_read(root, path, text):
    write(root, {path: text})
    assert WorkTree.visible(root).text(path) == text


def test_a_link_is_followed_only_to_a_file_that_may_be_read(root):
    write(root, {"../outside": "word", ".env": "word", "a.md": "word"})
    links = {"out": "../outside", "env": ".env", "loop": "loop", "lost": "gone", "b.md": "a.md"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    tree = WorkTree.visible(root)
    assert tree.text("b.md") == "word"
    for name in ("out", "env", "loop", "lost", "../outside", str(root / "a.md")):
        with pytest.raises(UnreadableFile):
            tree.read(name)
    assert dict(tree.mentions([b"word"])) == {"a.md": [b"word"], "b.md": [b"word"]}


def test_a_folder_that_becomes_a_link_out_of_the_tree_is_no_longer_read(root):
    write(root, {"src/deep/a.py": "word"})
    tree = WorkTree.visible(root)
    assert tree.text("src/deep/a.py") == "word"
    (root / "src").rename(root.parent / "moved")
    (root / "src").symlink_to(root.parent / "moved")
    with pytest.raises(UnreadableFile, match="link"):
        tree.read("src/deep/a.py")
    assert list(tree.mentions([b"word"])) == []


def test_binary_huge_special_and_deleted_files_are_refused_with_the_reason(root):
    write(root, {"image": "a\0b", "huge": "a" * (MAX_FILE_BYTES + 1)})
    os.mkfifo(root / "pipe")
    reasons = {"image": "binary", "huge": "1 MiB", "pipe": "not a file", "gone": "No such file"}
    tree = WorkTree(root, reasons)
    for path, reason in reasons.items():
        with pytest.raises(UnreadableFile, match=reason):
            tree.read(path)


def test_text_drops_a_byte_order_mark_and_survives_another_encoding(root):
    (root / "a.txt").write_bytes(b"\xef\xbb\xbfcaf\xe9")
    assert WorkTree.visible(root).text("a.txt") == "caf\ufffd"
