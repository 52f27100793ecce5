import json
import os
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from deepwarm.agents import system_proxy
from deepwarm.agents.keys import with_keys
from deepwarm.agents.launch import model_for, pointed_at, recognise
from deepwarm.agents.preparations import codex_files
from deepwarm.providers.provider import DEEPSEEK
from deepwarm.settings import Settings, SetupError

URL = "http://127.0.0.1:9"
KEY = {"DEEPSEEK_API_KEY": "sk-deepseek"}
PRO, FLASH = "deepseek-v4-pro", "deepseek-flash"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs shebangs")


@pytest.fixture(autouse=True)
def _an_empty_home_and_no_agents(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(system_proxy, "getproxies", dict)


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(running, tmp_path):
    def start(command, model=None, **user):
        agent = recognise(command.split())
        env = with_keys(agent.title, agent.recipe, {"PATH": str(tmp_path), **user}, Settings())
        return running.enter_context(
            pointed_at(URL, agent, env, Settings(), model and model_for(agent, model, DEEPSEEK))
        )

    return start


@pytest.fixture
def launch(start):
    def launch(command, **user):
        started = start(command, **user)
        return started.words, started.env

    return launch


def write(name, text):
    (file := Path(name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", newline="")
    return file


def install(name, output):
    write(name, f"#!/bin/sh\necho '{output}'\n").chmod(0o755)


def profile_of(started):
    return Path(".codex", started.words[1].removeprefix("--profile=") + ".config.toml")


def settings_of(started):
    return tomllib.loads(profile_of(started).read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("/opt/bin/claude -p hello", "Claude Code"),
        (r"C:\npm\Codex.CMD", "Codex"),
        ("opencode.exe", "opencode"),
        ("npx @opencode/cli@2", "opencode"),
        ("npx @another/cli", "npx"),
        ("npx -y @qwen-code/qwen-code@latest", "Qwen Code"),
        ("pnpm dlx opencode-ai", "opencode"),
        ("uvx --python 3.12 --from aider-chat aider", "aider"),
        ("uvx mini-swe-agent==2.4", "mini-swe-agent"),
        ("python claude", "python"),
    ],
)
def test_an_agent_is_recognised_however_it_is_started(command, title):
    assert recognise(command.split()).title == title


def test_flags_go_to_the_agent_and_not_to_its_runner(launch):
    words, _ = launch("npx -y pi -p hello")

    assert Path(words.pop(4)).name == "deepwarm.js"
    assert words == ["npx", "-y", "pi", "--extension", "-p", "hello"]


def test_a_subcommand_that_calls_no_model_is_left_as_typed(launch):
    assert launch("pi install thing")[0] == ["pi", "install", "thing"]


def test_an_agent_that_only_its_files_can_point_is_sent_to_connect():
    with pytest.raises(SetupError, match="deepwarm connect cline"):
        recognise(["cline"])


@pytest.mark.parametrize(
    ("command", "user"),
    [
        ("claude", {}),
        ("claude", {"ANTHROPIC_API_KEY": "other"}),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "other", "ANTHROPIC_BASE_URL": "https://a.example"}),
        ("qwen", {"OPENAI_API_KEY": "other"}),
        ("codex", {"OPENAI_API_KEY": "other"}),
        ("script", {"OPENAI_API_KEY": "other"}),
    ],
)
def test_a_launch_that_could_send_another_vendors_login_is_refused(launch, command, user):
    with pytest.raises(SetupError, match="set DEEPSEEK_API_KEY"):
        launch(command, **user)


@pytest.mark.parametrize(
    ("command", "name"),
    [("claude", "ANTHROPIC_API_KEY"), ("qwen", "OPENAI_API_KEY"), ("script", "ANTHROPIC_API_KEY")],
)
def test_the_deepseek_key_takes_the_place_of_another_vendors(launch, command, name):
    _, env = launch(command, **KEY, **{name: "other"})

    assert "other" not in env.values()
    assert "sk-deepseek" in (env.get("ANTHROPIC_AUTH_TOKEN"), env.get("OPENAI_API_KEY"))


def test_a_key_that_was_already_meant_for_deepseek_is_kept(launch):
    base = "https://api.deepseek.com/anthropic"

    _, env = launch("claude", **KEY, ANTHROPIC_BASE_URL=base, ANTHROPIC_AUTH_TOKEN="chosen")

    assert env["ANTHROPIC_AUTH_TOKEN"] == "chosen"
    assert env["ANTHROPIC_BASE_URL"] == f"{URL}/anthropic"


def test_an_unknown_program_with_no_key_cannot_fall_back_on_a_stored_one(launch):
    _, env = launch("script")

    assert env["OPENAI_API_KEY"] == env["ANTHROPIC_AUTH_TOKEN"] == "DEEPSEEK_API_KEY-is-not-set"


def test_a_model_in_a_variable_is_kept(launch):
    assert launch("qwen", **KEY)[1]["OPENAI_MODEL"] == FLASH
    assert launch("qwen", **KEY, OPENAI_MODEL="chosen")[1]["OPENAI_MODEL"] == "chosen"


def test_claude_codes_saved_deepseek_model_is_kept_but_not_its_saved_key(launch, tmp_path):
    saved = {"ANTHROPIC_DEFAULT_OPUS_MODEL": "deepseek-flash", "ANTHROPIC_AUTH_TOKEN": "other"}
    (tmp_path / "settings.json").write_text(json.dumps({"env": saved}))

    _, env = launch("claude", **KEY, CLAUDE_CONFIG_DIR=str(tmp_path))

    assert env["ANTHROPIC_DEFAULT_OPUS_MODEL"] == "deepseek-flash"
    assert env["ANTHROPIC_AUTH_TOKEN"] == "sk-deepseek"


AT_DEEPSEEK = {"ANTHROPIC_BASE_URL": "https://api.deepseek.com/anthropic"}
ELSEWHERE = {"ANTHROPIC_BASE_URL": "https://a.example"}
TOKEN, OTHER = {"ANTHROPIC_AUTH_TOKEN": "saved"}, {"ANTHROPIC_API_KEY": "other"}


def write_claudes_variables(shared, local):
    write(".claude/settings.json", "\ufeff" + json.dumps({"env": shared}))
    write(".claude/settings.local.json", json.dumps({"env": local}))


@pytest.mark.parametrize(
    ("shared", "local"),
    [
        (AT_DEEPSEEK | TOKEN, {}),
        (AT_DEEPSEEK | {"ANTHROPIC_API_KEY": "saved"}, {}),
        (AT_DEEPSEEK, TOKEN),
        (AT_DEEPSEEK | TOKEN, ELSEWHERE | OTHER),
    ],
)
def test_a_key_that_claude_code_keeps_for_deepseek_is_enough(launch, shared, local):
    write_claudes_variables(shared, local)

    _, env = launch("claude", **OTHER)

    assert env["ANTHROPIC_AUTH_TOKEN"] == "saved" and "other" not in env.values()
    assert launch("claude", **KEY)[1]["ANTHROPIC_AUTH_TOKEN"] == "sk-deepseek"


@pytest.mark.parametrize(
    ("shared", "local", "user"),
    [
        (TOKEN, {}, {}),
        (ELSEWHERE | TOKEN, {}, {}),
        (TOKEN, AT_DEEPSEEK, {}),
        (AT_DEEPSEEK | TOKEN, {}, {"CLAUDE_CONFIG_DIR": "another"}),
    ],
)
def test_any_other_key_in_claude_codes_settings_is_not_taken(
    launch, shared, local, user, monkeypatch
):
    write_claudes_variables(shared, local)
    if user:
        monkeypatch.chdir(write("project/file", "").parent)

    with pytest.raises(SetupError, match="set DEEPSEEK_API_KEY"):
        launch("claude", **user)


def claudes_settings(started):
    return json.loads(Path(started.words[-1].removeprefix("--settings=")).read_text())


@posix
def test_claude_codes_status_line_is_this_installation_wherever_it_lies(start, monkeypatch):
    python = write("it's $(here)/python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    write("deepwarm/__init__.py", "raise SystemExit('the project was run')")

    command = claudes_settings(start("claude", **KEY))["statusLine"]["command"]

    assert command.endswith(" stats --line")
    assert b"stats" in subprocess.check_output(command.replace("--line", "--help"), shell=True)


@pytest.mark.parametrize("given", ["--settings mine.json", '--settings={"model":"opus"}'])
def test_the_status_line_joins_the_settings_that_the_user_gives(start, given):
    write("mine.json", '\ufeff{"model": "opus"}')

    started = start(f"claude {given}", **KEY)

    assert len(started.words) == 2
    assert claudes_settings(started).keys() == {"model", "statusLine"}


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"statusLine": {}}'),
        ("claude", ".claude/settings.local.json", '{"statusLine": {}}'),
        ("claude --settings mine.json", "mine.json", '{"statusLine": {}}'),
        ('claude --settings {"statusLine":{}}', "none", ""),
        ("claude --settings mine.json", "mine.json", '{"permissions": {"deny": ["Read(/a)"]}}'),
        ("claude --settings mine.json", "mine.json", "oops"),
        ("claude --settings missing.json", "none", ""),
        ("claude mcp list", "none", ""),
        ("claude -p hello", "none", ""),
    ],
)
def test_no_status_line_is_added_where_it_would_be_in_the_way(launch, command, file, text):
    write(file, text)

    assert launch(command, **KEY)[0] == command.split()


@posix
@pytest.mark.parametrize(
    ("help_text", "arguments", "given"),
    [
        ("--standalone", "", "--standalone"),
        ("--standalone", "run hi", "--standalone run hi"),
        ("--standalone", "run --standalone hi", "run --standalone hi"),
        ("--standalone", "acp", "acp"),
        ("--attach", "run hi", "run hi"),
    ],
)
def test_only_opencode_2_gets_a_server_of_its_own(launch, help_text, arguments, given):
    install("opencode", help_text)

    assert launch(f"opencode {arguments}")[0][1:] == given.split()


@posix
@pytest.mark.parametrize("arguments", ["service start", "run --server=http://127.0.0.1:9 hi"])
def test_opencodes_shared_server_is_not_given_the_address_of_one_run(launch, arguments):
    install("opencode", "--standalone")

    with pytest.raises(SetupError, match="deepwarm connect opencode"):
        launch(f"opencode {arguments}")


@posix
def test_an_inline_address_in_opencode_2s_own_form_is_replaced(launch):
    install("opencode", "--standalone")
    theirs = {"providers": {"deepseek": {"settings": {"baseURL": "https://a.example"}}}}

    _, env = launch("opencode", OPENCODE_CONFIG_CONTENT=json.dumps(theirs))

    assert "a.example" not in env["OPENCODE_CONFIG_CONTENT"]


def test_opencodes_inline_settings_are_merged(launch):
    theirs = {"theme": "dark", "provider": {"deepseek": {"options": {"apiKey": "chosen"}}}}

    _, env = launch("opencode", OPENCODE_CONFIG_CONTENT=json.dumps(theirs))

    theirs["provider"]["deepseek"]["options"]["baseURL"] = f"{URL}/v1"
    assert json.loads(env["OPENCODE_CONFIG_CONTENT"]) == theirs


def test_inline_settings_that_cannot_be_merged_are_not_dropped(launch):
    with pytest.raises(SetupError, match="OPENCODE_CONFIG_CONTENT must be"):
        launch("opencode", OPENCODE_CONFIG_CONTENT="{oops")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("", "127.0.0.1,localhost"), ("a.example", "a.example,127.0.0.1,localhost"), ("*", "*")],
)
def test_loopback_is_exempt_from_the_users_http_proxy(launch, theirs, ours):
    _, env = launch("script", no_proxy=theirs)

    assert env["NO_PROXY"] == env["no_proxy"] == ours


def test_the_systems_proxy_is_not_hidden(launch, monkeypatch):
    monkeypatch.setattr(system_proxy, "getproxies", lambda: {"https": "http://office.example:80"})

    for_python, for_node = launch("aider")[1], launch("pi")[1]

    assert for_python["HTTPS_PROXY"] == "http://office.example:80"
    assert for_python["NO_PROXY"] == "127.0.0.1,localhost"
    assert not any(name.lower().endswith("_proxy") for name in for_node)
    assert "HTTPS_PROXY" not in launch("aider", http_proxy="http://own.example")[1]


@pytest.mark.parametrize(
    ("command", "file", "text", "model"),
    [
        ("claude", "none", "", FLASH),
        ("claude --model default", "none", "", FLASH),
        ("claude --model sonnet", "none", "", FLASH),
        ("claude --model sonnet[1m]", "none", "", FLASH),
        ("claude --model opusplan", "none", "", FLASH),
        ("claude --model opus", "none", "", PRO),
        (
            "claude",
            ".claude/settings.json",
            '{"model": "opus", "env": {"ANTHROPIC_MODEL": "sonnet"}}',
            FLASH,
        ),
        ("claude --settings mine.json", "mine.json", '{"model": "opus"}', None),
        ("qwen", "none", "", FLASH),
        ("codex", "none", "", FLASH),
        ("claude --model haiku", "none", "", FLASH),
        ("claude", ".claude/settings.json", '{"model": "deepseek-v4-pro"}', PRO),
        ("codex", ".codex/config.toml", 'model = "another-vendors"', FLASH),
        ("codex", ".codex/config.toml", '\ufeffmodel = "deepseek-v4-pro"\r\n', PRO),
        (f"codex exec -m {PRO}", "none", "", PRO),
        (f'codex -c model="{PRO}"', "none", "", PRO),
        ("codex -p work", ".codex/work.config.toml", f'model = "{PRO}"', PRO),
        ("qwen", ".qwen/settings.json", '{"model": {"a": {"name": "b"}, "name": "c"}}', "c"),
        ("aider", ".aider.conf.yml", "model: deepseek", "deepseek-chat"),
        ("aider", ".aider.conf.yml", "model:\r\n  r1\r\n", "deepseek-reasoner"),
        ("aider", ".env", f"export AIDER_MODEL=deepseek/{PRO}", PRO),
        ("mini", ".config/mini-swe-agent/.env", f"export MSWEA_MODEL_NAME=deepseek/{PRO}", PRO),
        ("qwen", ".qwen/settings.json", '{// "model": {"name": "b"},\n"ui": {}}', FLASH),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": [{"model": "opus"}]}}', FLASH),
        ("claude", ".claude/settings.json", '{"model": "opus", /* Mine. */}', PRO),
        ("claude", ".claude/settings.json", "oops", FLASH),
        ("aider -m hello", "none", "", FLASH),
        ("aider --sonnet", "none", "", "sonnet"),
        ("aider --deepseek", "none", "", "deepseek-chat"),
        ("aider --sonnet", ".aider.conf.yml", "model: r1", "deepseek-reasoner"),
        ("pi --model deepseek/deepseek-v4-pro:high", "none", "", PRO),
        ("pi --model ollama/qwen:7b", "none", "", "ollama/qwen:7b"),
        (f"codex -cmodel={PRO}", "none", "", PRO),
        (f"mini -mdeepseek/{PRO}", "none", "", PRO),
        ("mini", "none", "", FLASH),
        ("pi", "none", "", None),
        ("script --model x", "none", "", None),
    ],
)
def test_the_model_is_the_one_that_the_agent_will_take(start, command, file, text, model):
    write(file, text)

    assert start(command, **KEY).model == model


def test_a_saved_model_is_found_in_a_file_that_is_not_utf_8(start):
    Path(".aider.conf.yml").write_text("# Modèle\nmodel: r1", encoding="latin-1")

    assert start("aider", **KEY).model == "deepseek-reasoner"


def test_qwens_usual_home_does_not_count_if_it_has_another(start, monkeypatch):
    write(".qwen/settings.json", json.dumps({"model": {"name": PRO}}))
    monkeypatch.chdir(write("project/file", "").parent)

    assert start("qwen", **KEY).model == PRO
    assert start("qwen", **KEY, QWEN_HOME="another").model == FLASH


@pytest.mark.parametrize("command", ["pi", "opencode", "qwen", "aider", "mini", "claude", "codex"])
def test_the_given_model_reaches_the_agent(start, command):
    started = start(command, "deepseek-next", **KEY)

    assert "deepseek-next" in str([started.words, started.env])


@pytest.mark.parametrize(
    ("command", "model", "reason"),
    [
        ("script", FLASH, "can't set the model of script"),
        ("codex -m other", FLASH, "not to both"),
        ("codex -mother", FLASH, "not to both"),
        ("aider --sonnet", FLASH, "not to both"),
        ("opencode", 'a"b', "not a model's name"),
    ],
)
def test_a_model_that_cannot_be_given_is_refused(start, command, model, reason):
    with pytest.raises(SetupError, match=reason):
        start(command, model, **KEY)


def test_claude_codes_tool_search_is_off_on_pro_unless_the_user_has_set_it(start):
    def setting(*arguments, **user):
        return start(*arguments, **KEY, **user).env.get("ENABLE_TOOL_SEARCH")

    assert setting("claude", PRO) == setting("claude --model claude-opus-5") == "false"
    assert setting("claude") is setting("claude --model haiku") is None
    assert setting("claude", PRO, ENABLE_TOOL_SEARCH="auto") == "auto"
    write(".claude/settings.json", '{"env": {"ENABLE_TOOL_SEARCH": "true"}}')
    assert setting("claude", PRO) is None


def test_aider_is_told_to_use_diffs_unless_the_user_has_described_the_models(launch):
    described = json.loads(Path(launch("aider")[1]["AIDER_MODEL_SETTINGS_FILE"]).read_text())
    write(".aider.model.settings.yml", "- name: deepseek/deepseek-v4-pro")

    assert {model["name"]: model["edit_format"] for model in described}[f"deepseek/{PRO}"] == "diff"
    assert "AIDER_MODEL_SETTINGS_FILE" not in launch("aider")[1]


def test_dsh_gets_the_address_of_the_messages_api(launch):
    assert launch("dsh")[1]["DEEPSEEK_BASE_URL"] == f"{URL}/anthropic"


def test_codex_gets_a_profile_over_the_users_own_that_is_gone_afterwards(start, running):
    text = 'notify = ["a\\"b", {c = 1.5}]\n[projects."/é.x"]\nsince = 2026-01-02\nok = true\n'
    theirs = write(".codex/work.config.toml", text)

    started = start("codex exec --profile work hello", **KEY)

    assert started.words[2:] == [f"--model={FLASH}", "exec", "hello"]
    assert settings_of(started)["model_providers"]["deepseek"]["base_url"] == f"{URL}/v1"
    assert settings_of(started).items() >= tomllib.loads(text).items()
    running.close()
    assert (list(theirs.parent.iterdir()), theirs.read_text("utf-8")) == ([theirs], text)


def test_what_codex_saves_is_there_in_the_next_run_unless_the_user_has_overruled_it(start, running):
    trust = '[projects."/shop"]\ntrust_level = "trusted"\n'
    with profile_of(start("codex", **KEY)).open("a") as file:
        file.write(trust)
    running.close()

    assert settings_of(start("codex", **KEY))["projects"] == {"/shop": {"trust_level": "trusted"}}
    write(".codex/config.toml", trust.replace("trusted", "untrusted"))
    assert "projects" not in settings_of(start("codex", **KEY))


@pytest.mark.parametrize("command", ["codex app-server", "codex exec --ignore-user-config"])
def test_where_codex_takes_no_profile_it_is_still_pointed_at_the_proxy(launch, command):
    assert f"--config=model_providers.deepseek.base_url={URL}/v1" in launch(command, **KEY)[0]


@pytest.mark.parametrize(
    ("command", "reason"), [("codex -p none", "can't read"), ("codex -p bad", "not valid TOML")]
)
def test_a_codex_profile_that_cannot_be_read_is_named(start, command, reason):
    write(".codex/bad.config.toml", "oops")

    with pytest.raises(SetupError, match=reason):
        start(command, **KEY)


@posix
def test_codexs_catalogue_has_its_own_prompt_and_no_tool_search(start):
    entry = {"visibility": "list", "priority": 1, "base_instructions": "Be useful."}
    install("codex", json.dumps({"models": [entry]}))

    file = Path(settings_of(start("codex", **KEY))["model_catalog_json"])

    models = {model["slug"]: model for model in json.loads(file.read_text())["models"]}
    assert models[PRO]["base_instructions"] == "Be useful."
    assert [models[name]["supports_search_tool"] for name in (PRO, FLASH)] == [False, False]


def test_a_codex_that_gives_no_catalogue_still_starts_and_the_user_is_told(start):
    started = start("codex", **KEY)

    assert "model_catalog_json" not in settings_of(started)
    assert "without apply_patch" in started.warnings[0]


def test_the_users_own_catalogue_is_kept_if_it_has_the_model(start):
    write(".codex/config.toml", codex_files.dotted({("model_catalog_json",): "models.json"}))
    write(".codex/models.json", json.dumps({"models": [{"slug": FLASH}]}))

    started = start("codex", **KEY)

    assert "model_catalog_json" not in settings_of(started) and not started.warnings


def test_aiders_shortcut_for_a_model_is_not_overruled(launch):
    assert "AIDER_MODEL" not in launch("aider --sonnet")[1]


def test_a_value_may_be_attached_to_a_short_flag(start):
    write(".codex/work.config.toml", 'sandbox_mode = "read-only"')

    started = start(f"codex -m{FLASH} exec -pwork -- -price", **KEY)

    assert started.words[2:] == [f"-m{FLASH}", "exec", "--", "-price"]
    assert (started.model, settings_of(started)["sandbox_mode"]) == (FLASH, "read-only")


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ("-C app exec hi", "--profile"),
        ("--add-dir debug", "--profile"),
        ("-i a.png app", "--profile"),
        ("mcp add app", "--profile"),
        ("-- login", "--profile"),
        ("-C exec app-server", "--config"),
        ("-Capp --search login", "--config"),
    ],
)
def test_only_codexs_subcommand_decides_whether_it_takes_a_profile(launch, arguments, flag):
    assert launch(f"codex {arguments}", **KEY)[0][1].startswith(flag)


def test_a_saved_deepseek_model_comes_before_flash_but_after_the_users_own(start):
    write(".codex/deepwarm-saved.toml", f'model = "{PRO}"')
    write(".codex/config.toml", 'model = "gpt-5"')
    assert start("codex", **KEY).model == PRO
    write(".codex/config.toml", f'model = "{FLASH}"')
    assert start("codex", **KEY).model == FLASH


def write_provider(host, login):
    write(".codex/config.toml", f'[model_providers.deepseek]\nbase_url = "https://{host}"\n{login}')


def test_codex_keeps_the_users_command_for_a_deepseek_key_and_the_providers_name(start):
    write_provider("api.deepseek.com", 'auth.command = "pass"')

    ours = settings_of(start("codex"))["model_providers"]["deepseek"]

    assert ours["base_url"] == f"{URL}/v1" and "env_key" not in ours
    assert "env_key=DEEPSEEK_API_KEY" in str(start("codex exec --ignore-user-config", **KEY).words)


def test_a_command_for_another_vendors_key_gives_way_to_the_deepseek_key(start):
    write_provider("a.example", 'auth.command = "pass"')

    ours = settings_of(start("codex", **KEY))["model_providers"]["deepseek"]

    words = [ours["auth"]["command"], *ours["auth"]["args"]]
    assert subprocess.check_output(words, env=os.environ | KEY).strip() == b"sk-deepseek"
    assert "env_key" not in ours


@pytest.mark.parametrize("login", ['gateway_oauth.client_id = "a"', 'aws.region = "us-east-1"'])
def test_another_vendors_login_is_not_merged_into_codexs_provider(start, login):
    write_provider("a.example", login)

    settings = settings_of(start("codex", **KEY))

    assert list(settings["model_providers"]) == [settings["model_provider"]] == ["deepwarm"]
    assert settings["model_providers"]["deepwarm"]["env_key"] == "DEEPSEEK_API_KEY"


_A_RUN = """
import sys
from pathlib import Path
from deepwarm.agents.preparations.codex_files import profile
with profile({("ours",): 1}, Path(sys.argv[1]), []) as name:
    print(name, flush=True)
    input()
"""


def test_a_killed_runs_profile_is_recovered_and_a_live_runs_is_left(start, running):
    theirs = write(".codex/deepwarm-0123abcd.config.toml", "theirs = 1")
    saved = theirs.with_name("deepwarm-saved-work.toml")
    words = [sys.executable, "-c", _A_RUN, saved]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        file = write(f".codex/{other.stdout.readline().strip()}.config.toml", "ours = 1\nnew = 2")
        start("codex", **KEY)
        assert file.exists() and not saved.exists()
        other.kill()
        other.wait()

    start("codex", **KEY)
    running.close()

    assert tomllib.loads(saved.read_text()) == {"new": 2}
    assert set(theirs.parent.iterdir()) == {theirs, saved}
