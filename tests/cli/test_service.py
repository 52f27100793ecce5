"""`deepwarm service`, with a real proxy under fake managers."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest
from typer.testing import CliRunner

from deepwarm.cli.commands import app
from deepwarm.cli.proxies.dashboard_link import shared_token
from deepwarm.cli.service import actions, definitions, managers, runner
from deepwarm.cli.service.plan import plan_from_this_shell, service_folder
from deepwarm.settings import SetupError
from tests.cli import fake_manager
from tests.sockets import CHAT, HELLO, PATIENCE, eventually, upstream

ODD = """o'b "x" 100% %h $HOME ${HOME} <&> 家"""
KEY = "0123456789abcdef0123"
ANALYZE = shutil.which("systemd-analyze")
each_manager = pytest.mark.parametrize("kind", ["systemd", "launchd", "task_scheduler"])


class Machine:
    def __init__(self, folder, url, visits):
        self.home, self.fakes = folder / ODD, folder / "fakes"
        self.upstream, self.visits = url, visits
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def deepwarm(self, *words):
        return CliRunner().invoke(app, words, catch_exceptions=False)

    def install(self, *flags):
        usual = ("--port", str(self.port), "--upstream", self.upstream)
        return self.deepwarm("service", "install", *usual, *flags)

    def ask(self):
        headers = {"authorization": f"Bearer {KEY}"}
        return httpx.post(
            self.url + CHAT, json=HELLO, headers=headers, trust_env=False, timeout=PATIENCE
        )

    def files(self):
        return [file for file in self.home.rglob("*") if file.is_file()]

    def pid(self):
        return int((self.fakes / "pid").read_text())

    def restart(self):
        os.kill(self.pid(), signal.SIGKILL)
        eventually(lambda: not runner.address(service_folder()))
        subprocess.run(["systemctl", "--user", "start", "deepwarm.service"], check=True)


@pytest.fixture
def kind():
    return "systemd"


@pytest.fixture
def machine(kind, tmp_path, monkeypatch):
    with upstream() as (url, visits):
        machine = Machine(tmp_path, url, visits)
        machine.home.mkdir()
        machine.fakes.mkdir()
        for name in ("systemctl", "launchctl", "schtasks"):
            words = [sys.executable, "-IS", fake_manager.__file__, str(machine.fakes), name]
            (machine.fakes / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (machine.fakes / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(machine.fakes))
        monkeypatch.setenv("HOME", str(machine.home))
        monkeypatch.setenv("USER", "me")
        monkeypatch.setenv("XDG_CONFIG_HOME", str(machine.home / "config"))
        monkeypatch.setenv("XDG_STATE_HOME", str(machine.home / "state"))
        monkeypatch.setitem(managers._BY_PLATFORM, sys.platform, getattr(managers, kind))
        monkeypatch.chdir(machine.home)
        yield machine
        monkeypatch.delenv("REFUSE", raising=False)
        subprocess.run(["systemctl", "--user", "stop", "deepwarm.service"], capture_output=True)


@each_manager
def test_a_service_is_installed_replaced_and_removed(machine, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    monkeypatch.setenv("DEEPWARM_OTHERS_SECRET", KEY)
    assert machine.deepwarm("service").exit_code == 1

    shown = machine.install().output
    assert "is running" in shown and f"{machine.url}/v1" in shown
    assert machine.ask().status_code == 200
    first, token = machine.pid(), shared_token(machine.url)
    log = service_folder() / "service.log"
    eventually(lambda: "flash" in log.read_text().lower())
    assert token and token not in shown + log.read_text()
    assert (machine.fakes / "journal").read_text() == ""
    assert service_folder().stat().st_mode & 0o077 == 0
    assert not [file for file in machine.files() if KEY.encode() in file.read_bytes()]

    assert "server.observe=True" in machine.install("--observe").output
    assert machine.pid() != first and "observing" in log.read_text()
    assert machine.deepwarm("service", "status").exit_code == 0

    assert "is removed" in machine.deepwarm("service", "uninstall").output
    with pytest.raises(httpx.ConnectError):
        machine.ask()
    assert not service_folder().exists() and not managers.this_systems_manager().file.exists()
    assert "No service is installed" in machine.deepwarm("service", "remove").output
    assert machine.deepwarm("report", "--format", "csv").output.splitlines()[1].split(",")[1] == "1"


def test_the_shells_budget_holds_and_its_loss_is_told(machine, monkeypatch):
    monkeypatch.setenv("DEEPWARM_BUDGET__DAY", "0.0000001")
    assert "DEEPWARM_BUDGET__DAY" in machine.install().output
    assert [machine.ask().status_code for _ in range(2)] == [200, 400]
    monkeypatch.delenv("DEEPWARM_BUDGET__DAY")
    assert "the last install had DEEPWARM_BUDGET__DAY" in machine.install().output


def test_a_refused_install_leaves_the_earlier_service_running(machine):
    machine.install()
    first = machine.pid()
    (machine.home / "my.toml").write_text('state.file = "my.toml"')
    with pytest.raises(SetupError, match=r"my\.toml"):
        machine.install("--config", "my.toml")
    assert machine.pid() == first and machine.ask().status_code == 200


def test_settings_are_read_at_each_start_and_bad_ones_are_reported(machine):
    (settings := machine.home / "my.toml").write_text('state.file = "my.db"')
    machine.install("--config", "my.toml")
    assert (machine.home / "my.db").exists()
    settings.write_text("budget.dya = 5")
    machine.restart()
    eventually(lambda: "did you mean day?" in machine.deepwarm("service").output)
    assert machine.deepwarm("service").exit_code == 1


def test_another_proxy_on_the_port_is_not_taken_for_the_service(machine):
    machine.install()
    subprocess.run(["systemctl", "--user", "stop", "deepwarm.service"], check=True)
    eventually(lambda: not runner.address(service_folder()))
    (service_folder() / "address").write_text(machine.upstream)  # This answers 200 to anything.
    assert "is not running" in machine.deepwarm("service").output
    assert machine.visits == []


def test_the_runner_pauses_before_it_ends_on_bad_settings(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(runner.time, "sleep", pauses.append)
    monkeypatch.setattr(sys, "argv", ["-c", "", str(tmp_path)])
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, getattr(sys, name))
    with pytest.raises(SystemExit):
        runner.main()
    assert pauses == [60] and "plan.json is missing or damaged" in runner.last_words(tmp_path)


@each_manager
def test_without_a_manager_nothing_is_left(machine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(machine.home))
        with pytest.raises(SetupError, match="there is no service manager here"):
            machine.install()
    assert list(machine.home.iterdir()) == []


def test_with_the_port_taken_nothing_is_left(machine):
    with (
        socket.create_server(("127.0.0.1", machine.port)),
        pytest.raises(SetupError, match=r"address already in use; see --port$"),
    ):
        machine.install()
    assert list(machine.home.iterdir()) == []


@pytest.mark.parametrize(
    ("kind", "word"), [("systemd", "start"), ("launchd", "bootstrap"), ("task_scheduler", "/Run")]
)
def test_what_the_manager_refuses_is_undone(machine, monkeypatch, word):
    monkeypatch.setenv("REFUSE", word)
    with pytest.raises(SetupError, match=r"none is installed: \w+: Access is denied\.$"):
        machine.install()
    assert [file.name for file in machine.files()] == ["state.db"]
    assert not (machine.fakes / "known").exists()


def test_a_service_that_fails_at_its_start_is_undone(machine, monkeypatch):
    monkeypatch.setattr(actions, "_try_out", lambda *_: None)
    with (
        socket.create_server(("127.0.0.1", machine.port)),
        pytest.raises(SetupError, match="none is installed: can't listen"),
    ):
        machine.install()
    assert machine.files() == [] and not (machine.fakes / "pid").exists()


def test_a_removal_that_the_manager_refuses_is_not_claimed(machine, monkeypatch):
    machine.install()
    monkeypatch.setenv("REFUSE", "stop")
    monkeypatch.setattr(actions, "_PATIENCE_SECONDS", 0)
    with pytest.raises(SetupError, match=r"didn't remove the service.*Access is denied"):
        machine.deepwarm("service", "uninstall")
    os.kill(machine.pid(), signal.SIGKILL)
    assert (service_folder() / "plan.json").exists()


@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_the_users_own_unit_is_left_alone(machine, action):
    (unit := managers.systemd().file).parent.mkdir(parents=True)
    unit.write_text(mine := "[Service]\nExecStart=deepwarm serve\n")
    with pytest.raises(SetupError, match="set up in another way"):
        machine.install() if action == "install" else machine.deepwarm("service", action)
    assert unit.read_text() == mine


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEEPWARM_SERVER__TOKEN", "hush"),
        ("deepwarm_server__token", "hush"),
        ("DEEPWARM_SERVER", '{\n"token": "hush"}'),
        ("HTTPS_PROXY", "http://me:hush@127.0.0.1:1"),
        ("all_proxy", "me:hush@127.0.0.1:1"),
        ("DEEPWARM_UPSTREAM__URL", "http://me:hush@127.0.0.1:1"),
        ("DEEPWARM_UPSTREAM__URL", "http://127.0.0.1:1?key=hush"),
        ("--upstream", f"http://127.0.0.1:1/hush{KEY}/v1"),
        ("--upstream", "http://127.0.0.1:1/sk-hush56789abcdefghij/v1"),
    ],
)
def test_a_secret_is_refused_and_not_repeated(machine, monkeypatch, name, value):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    flags = [name, value] if name.startswith("--") else monkeypatch.setenv(name, value) or []
    with pytest.raises(SetupError, match=f"^{name} seems to hold a key") as refusal:
        machine.install(*flags)
    assert "hush" not in str(refusal.value) and list(machine.home.iterdir()) == []


def test_port_0_and_stray_flags_are_refused(machine):
    with pytest.raises(SetupError, match="fixed address"):
        machine.install("--port", "0")
    with pytest.raises(SetupError, match="status takes no flags"):
        machine.deepwarm("service", "--eager")


def test_a_line_break_in_a_path_is_refused(machine, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/a\nExecStartPre=/b/python")
    with pytest.raises(SetupError, match="a character that systemd can't take"):
        machine.install()


def test_the_plan_has_the_way_upstream_and_only_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my.toml").write_text('bootstrap.profile = "profile.json"')
    kept = {"https_proxy": "http://127.0.0.1:1", "NO_PROXY": "a,b", "TZ": "Asia/Shanghai"}
    for name, value in (kept | {"SSL_CERT_DIR": "a:b", "DEEPWARM_STATE__FILE": "s.db"}).items():
        monkeypatch.setenv(name, value)
    plan = plan_from_this_shell(Path("my.toml"), {})
    monkeypatch.chdir("/")
    assert plan.variables.items() >= kept.items()
    assert plan.variables["SSL_CERT_DIR"] == f"{tmp_path}/a:{tmp_path}/b"
    assert plan.settings().state.file == tmp_path / "s.db"
    assert plan.settings().bootstrap.profile == tmp_path / "profile.json"


def test_a_user_who_turned_the_state_file_off_gets_none(monkeypatch):
    monkeypatch.setenv("DEEPWARM_STATE__REMEMBER", "false")
    assert plan_from_this_shell(None, {}).settings().state.file is None


def test_the_log_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_MAX_LOG_BYTES", 100)
    log = runner.LogFile(tmp_path / "service.log")
    for number in range(100):
        print("line", number, file=log)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 220
    assert runner.last_words(tmp_path) == "line 99"


@pytest.mark.skipif(not ANALYZE, reason="systemd is not installed")
def test_systemd_reads_the_unit_as_it_is_meant(tmp_path):
    (unit := tmp_path / "deepwarm.service").write_bytes(
        definitions.systemd_unit(["/o'b/100% %h/python", "a\\n", ";", ODD])
    )
    variables = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    done = subprocess.run(
        [ANALYZE, "--user", "verify", unit],
        env=variables | {"SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and f"{unit}:" not in done.stderr
    assert "100% %h/python" in done.stdout and "Restart: always" in done.stdout


def test_the_task_is_one_users_and_is_never_stopped():
    task = ElementTree.fromstring(definitions.scheduled_task(["C:\\a b\\p.exe", "D:\\"], "PC\\me"))
    texts = {element.tag.partition("}")[2]: element.text for element in task.iter()}
    assert task.findtext("{*}Triggers/{*}LogonTrigger/{*}UserId") == "PC\\me"
    assert (texts["Command"], texts["Arguments"]) == ('"C:\\a b\\p.exe"', "D:\\")
    assert (texts["ExecutionTimeLimit"], texts["StopIfGoingOnBatteries"]) == ("PT0S", "false")


@pytest.mark.parametrize("path", ["C:\\%Path%\\p.exe", "C:\\$(Arg0)\\p.exe"])
def test_a_path_that_task_scheduler_would_change_is_refused(path):
    with pytest.raises(SetupError, match="for a variable"):
        definitions.scheduled_task([path], "me")
