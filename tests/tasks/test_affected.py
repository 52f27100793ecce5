import json
import os
import sys

import pytest

from deepwarm.tasks import affected
from deepwarm.tasks.affected import Affected, find_affected
from deepwarm.tasks.affected.by_name import is_test
from deepwarm.tasks.tree.git import Git


@pytest.fixture
def find(tmp_path):
    """Write the files, and search from the changed ones, which count as deleted if not written."""

    def find(files, *changed):
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / path).write_bytes(text.encode(errors="surrogateescape"))
        return find_affected(tmp_path, changed)

    return find


@pytest.mark.parametrize(
    "source",
    [
        "import shop.cart",
        "import os, shop.cart as cart",
        "from shop import cart",
        "from shop.cart import *",
        "from shop import (\r\n    other,  # (a remark)\r\n    cart,\r\n)",
        "from shop import other, \\\n    cart",
        "def late():\n    from shop.cart import total",
        "import os; import shop.cart",
        "importlib.import_module('shop.cart')",
        "pytest_plugins = ['shop.cart']",
        "\ufeffimport shop.cart",
        "def broken(:\n  '\udcff\nimport shop.cart",
    ],
)
@pytest.mark.parametrize("layout", ["", "src/", "services/api/"])
def test_a_python_import_leads_to_its_module(find, source, layout):
    files = {f"{layout}shop/__init__.py": "", f"{layout}shop/cart.py": ""}
    files |= {"tests/test_one.py": source, "tests/test_two.py": "import shop\n# import shop.cart"}
    assert find(files, f"{layout}shop/cart.py") == Affected(["tests/test_one.py"])


def test_relative_imports_are_followed_through_a_cycle_with_the_closest_test_first(find):
    files = {
        "shop/money.py": "from .web import views",
        "shop/cart.py": "from . import money",
        "shop/web/views.py": "from ..cart import total",
        "test_far.py": "import shop.web.views",
        "test_near.py": "import shop.money",
    }
    assert find(files, "shop/money.py").tests == ["test_near.py", "test_far.py"]


def test_importing_a_module_runs_its_package(find):
    files = {"shop/__init__.py": "from . import log", "shop/cart.py": "", "shop/log.py": ""}
    files["test_one.py"] = "import shop.cart"
    assert find(files, "shop/log.py").tests == ["test_one.py"]


def test_a_conftest_reaches_the_tests_below_it(find):
    files = {"a/conftest.py": "import db", "a/deep/test_one.py": "", "b/test_two.py": ""}
    assert find(files, "db.py").tests == ["a/deep/test_one.py"]


def test_a_project_s_own_module_hides_its_namesakes(find):
    files = {"a/src/util.py": "", "b/src/util.py": "", "tools/json.py": ""}
    files |= dict.fromkeys(["a/tests/test_a.py", "b/tests/test_b.py"], "import json, util")
    assert find(files, "a/src/util.py", "tools/json.py").tests == ["a/tests/test_a.py"]


@pytest.mark.parametrize(
    "source",
    [
        "import { a,\n b } from '../src/cart/index.js'",
        'export * from "../src/cart"',
        "import '../src/cart/index.ts'",
        "const cart = require('../src/cart/')",
        "await import(/* chunk */ `../src/cart`)",
        "import cart from '@/cart'",
        "import cart from 'src/cart'",
        "import cart from '@shop/web'",
        "import cart from '@shop/web/basket'",
    ],
)
def test_a_javascript_import_leads_to_its_module(find, source):
    exports = {".": {"import": "./dist/cart/index.mjs"}, "./basket": "./dist/cart/index.js"}
    files = {
        "web/package.json": {"name": "@shop/web", "exports": exports},
        "web/tsconfig.json": '{/* Shared. */ "extends": "../config/base", // Remark.\n}',
        "config/base.json": {"compilerOptions": {"baseUrl": "../web", "paths": {"@/*": ["src/*"]}}},
        "web/src/cart/index.ts": "import './look.css?inline'",
        "web/src/cart/look.css": "",
        "web/checks/one.test.ts": source,
        "web/checks/two.test.ts": "import cart from 'cart'\n/**\n * import '@/cart'\n */",
    }
    assert find(files, "web/src/cart/look.css") == Affected(["web/checks/one.test.ts"])


def test_a_test_may_import_the_package_at_the_top(find):
    files = {"index.js": "", "test/basic.js": "require('..')"}
    assert find(files, "index.js").tests == ["test/basic.js"]


def test_a_folder_s_package_file_names_its_entry(find):
    files = {"package.json": {"main": "lib/shop.js"}, "test/basic.js": "require('../')"}
    assert find(files, "lib/shop.js").tests == ["test/basic.js"]


@pytest.mark.parametrize(
    "config",
    ["{", "[]", "[" * 5000, {"extends": "./tsconfig"}, {"compilerOptions": {"paths": {"*": 1}}}],
    ids=["cut", "list", "deep", "cycle", "number"],
)
def test_a_damaged_configuration_leaves_relative_imports_working(find, config):
    files = {"tsconfig.json": config, "package.json": config}
    files["one.test.ts"] = "import 'react'; import './cart'"
    assert find(files, "cart.ts") == Affected(["one.test.ts"])


@pytest.mark.parametrize(
    ("source", "test"),
    [
        ("shop/cart.go", "shop/prices_test.go"),
        ("src/main/java/Cart.java", "src/test/java/CartTest.kt"),
        ("lib/cart.rb", "spec/cart_spec.rb"),
        ("Shop/Cart.cs", "Shop.Tests/CartTests.cs"),
        ("include/cart.h", "test/cart_unittest.cc"),
        ("src/cart/mod.rs", "tests/cart.rs"),
        ("shop/_cart.py", "tests/test_cart.py"),
    ],
)
def test_a_test_is_found_by_its_name_in_any_language(find, source, test):
    assert find({source: "", test: "", "other/cart_test.lua": ""}, source).tests == [test]


def test_of_several_namesakes_the_one_in_the_most_similar_folder_counts(find):
    files = {"spec/models/user_spec.rb": "", "spec/views/user_spec.rb": ""}
    assert find(files, "app/models/user.rb").tests == ["spec/models/user_spec.rb"]


@pytest.mark.parametrize(
    "path",
    ["latest.py", "conftest.py", "test_data.json", "Contest.java", "__tests__/utils.ts", "spec.rb"],
)
def test_a_file_that_only_resembles_a_test_is_not_one(path):
    assert not is_test(path)


def test_deleted_ignored_and_installed_tests_are_left_out(find, tmp_path):
    Git(tmp_path)("init")
    tests = ["test_kept.py", "test_gone.py", "build/test_a.py", "env/site-packages/test_b.py"]
    find({".gitignore": "build", **dict.fromkeys(tests, "import cart")})
    Git(tmp_path)("add", "test_gone.py")
    (tmp_path / "test_gone.py").unlink()
    assert find({}, "cart.py", "test_gone.py") == Affected(["test_kept.py"])


@pytest.mark.skipif(sys.platform == "win32", reason="It has no named pipes in folders")
def test_links_and_pipes_are_not_read(find, tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "test_link.py").symlink_to("notes.txt")
    assert find({"notes.txt": "import cart"}, "cart.py") == Affected()


def test_a_capped_search_begins_near_the_change_and_says_where_it_stopped(find, monkeypatch):
    monkeypatch.setattr(affected, "MAX_SOURCES", 1)
    found = find({"a/test_far.py": "import cart", "z/test_near.py": "import cart"}, "z/cart.py")
    assert found.tests == ["z/test_near.py"]
    assert "1 of 2 source files, and stopped at 'a/test_far.py'" in found.capped


def test_a_file_too_large_to_read_is_named(find):
    assert "'huge.py'" in find({"huge.py": "#" * 2_000_000}, "cart.py").capped


def test_trouble_is_reported_and_never_raised(find, tmp_path):
    Git(tmp_path)("init")
    found = find({".git/index": "damaged"}, "cart.py")
    assert found.tests == []
    assert "failed" in found.capped
