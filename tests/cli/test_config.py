import re
import tomllib
from pathlib import Path

import pytest

from deepwarm.cli.options.config import load, settings_for
from deepwarm.settings import Settings, SetupError, Table, Vocabulary

EXAMPLE = Path(__file__).parents[2] / "config" / "deepwarm.toml"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "deepwarm.toml"


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    file.write_text('[server]\nport = 1\nhost = "a"\nobserve = true')
    monkeypatch.setenv("DEEPWARM_SERVER__PORT", "2")
    monkeypatch.setenv("DEEPWARM_SERVER__HOST", "b")
    monkeypatch.setenv("DEEPWARM_GUARD__EXEMPT_TOOLS", '["poll"]')
    monkeypatch.setenv("DEEPWARM_MODELS", '{"My-Model": "deepseek-flash"}')
    settings = settings_for({"config": file, "port": "3", "host": None})
    assert (settings.server.port, settings.server.host, settings.server.observe) == (3, "b", True)
    assert (settings.guard.exempt_tools, settings.models) == (
        ("poll",),
        {"My-Model": "deepseek-flash"},
    )


def test_the_example_file_has_every_setting_at_its_default():
    assert load(EXAMPLE) == Settings()
    uncommented = re.sub(r"(?m)^# (?=\w+ = |\[)", "", EXAMPLE.read_text())
    example = tomllib.loads(uncommented)
    Settings.model_validate(example)
    assert example["vocabularies"]["my-agent"].keys() == Vocabulary.model_fields.keys()
    for name, section in Settings():
        if isinstance(section, Table):
            assert example[name].keys() == type(section).model_fields.keys()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_loads_however_an_editor_saved_it(file, encoding, newline):
    file.write_bytes(newline.join(["# café", "[server]", "port = 9", ""]).encode(encoding))
    assert load(file).server.port == 9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            b"[server]\nprot = 1",
            r"server\.prot \(from .*deepwarm\.toml\): no such setting; did you mean port\?",
        ),
        (b"[gaurd]", "did you mean guard"),
        (b"[guard]\nmode = 'loud'", "guard.mode .* 'stop', 'warn', 'error' or 'off'"),
        (b"[guard]\nfailure_patterns = ['(']", "regular expression"),
        (b"[upstream]\nurl = 'api.deepseek.com'", "must be a URL"),
        (b"[upstream]\nurl = 'https://me:hunter2@host'", "must have no credentials"),
        (b"[models]\nmine = 'deepseek-flsh'", "models.mine: .*did you mean deepseek-flash"),
        (b"[budget]\nday = nan", "budget.day"),
        (b"server = 3", "server .*valid"),
        (b"[server\n", "not valid TOML.*line 1"),
        (b"\n# caf\xe9", r"not UTF-8 \(line 2\)"),
    ],
)
def test_a_wrong_setting_is_one_line_that_names_it(file, text, message):
    file.write_bytes(text)
    with pytest.raises(SetupError, match=message) as raised:
        load(file)
    assert not re.search("\n|hunter2", str(raised.value))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("DEEPWARM_SERVER__PORT", "high", r"server\.port \(from the environment\)"),
        ("DEEPWARM_SEVER__PORT", "1", "did you mean server"),
        ("DEEPWARM_GUARD__EXEMPT_TOOLS", "a,b", "DEEPWARM_GUARD__EXEMPT_TOOLS must be a JSON list"),
        ("DEEPWARM_MODELS", "a=b", "DEEPWARM_MODELS must be a JSON object"),
        ("DEEPWARM_BUDGET_DAY", "5", "did you mean DEEPWARM_BUDGET__DAY"),
        ("DEEPWARM_PORT", "9000", "did you mean DEEPWARM_SERVER__PORT"),
    ],
)
def test_so_is_a_wrong_variable(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=message):
        load()


def test_the_variables_that_kubernetes_sets_for_a_service_are_left_alone(monkeypatch):
    monkeypatch.setenv("DEEPWARM_PORT", "tcp://127.0.0.1:8484")
    monkeypatch.setenv("DEEPWARM_SERVICE_PORT", "8484")
    assert load() == Settings()


def test_a_model_may_map_to_itself_or_to_one_with_a_tariff():
    tariff = {"model": "priced", "hit": 1, "miss": 1, "output": 1}
    models = {"new": "new", "alias": "priced"}
    assert load(models=models, prices={"tariffs": [tariff]}).models == models


def test_variables_nest_and_take_json_where_it_is_given(monkeypatch):
    monkeypatch.setenv("DEEPWARM_PROVIDERS__MINE__DIALECTS", '["chat", "messages"]')
    monkeypatch.setenv("DEEPWARM_PROVIDERS__MINE__URL", "http://127.0.0.1:9")
    monkeypatch.setenv("DEEPWARM_SERVER__PORT", "2")
    monkeypatch.setenv("DEEPWARM_SERVER", '{"port": 1, "host": "a"}')
    monkeypatch.setenv("deepwarm_server__token", "123")
    monkeypatch.setenv("DEEPWARM_TASK__REVIEW_PROMPT", "[Again] Look.")
    monkeypatch.setenv("DEEPWARM_BUDGET__DAY", "")
    settings = load()
    server, mine = settings.server, settings.providers["mine"]
    assert (server.port, server.host, server.token.get_secret_value()) == (2, "a", "123")
    assert (mine.dialects, mine.url) == (("chat", "messages"), "http://127.0.0.1:9")
    assert (settings.task.review_prompt, settings.budget.day) == ("[Again] Look.", None)
