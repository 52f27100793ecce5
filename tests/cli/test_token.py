"""The token that a proxy makes reaches its owner, and nobody else."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from deepwarm.cli.proxies.dashboard_link import link_for, shared_token, sharing_token
from deepwarm.cli.proxies.fetch import fetch
from deepwarm.settings import SetupError
from tests.forks import deepwarm
from tests.sockets import CHAT, HELLO, PATIENCE, served, upstream

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and a pty")
URL = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def _a_scratch_home(_a_clean_environment, monkeypatch, tmp_path):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-dummy")


def token_files(folder):
    return list(folder.rglob("*.token.*"))


def stats(client, *flags):
    return deepwarm("stats", "--port", client.base_url.port, *flags)


@posix
def test_the_owners_commands_find_each_proxys_token_and_its_log_does_not_have_it(tmp_path):
    with upstream() as (url, _), served(url) as (process, one), served(url) as (_, other):
        one.post(CHAT, json=HELLO)
        links = [stats(client, "--link").stdout.strip() for client in (one, other)]
        mine, others = (httpx.URL(link).params["token"] for link in links)
        assert links[0] == f"{one.base_url}/?token={mine}"
        assert "Hello." in stats(one, "--json").stdout
        assert "Hello." in one.get(f"/stats?token={mine}").text
        assert "Hello." not in one.get("/stats").text + one.get(f"/stats?token={others}").text
        assert [file.stat().st_mode & 0o777 for file in token_files(tmp_path)] == [0o600] * 2
        process.terminate()
        assert mine not in process.communicate(timeout=PATIENCE)[0]
        assert [file.read_text() for file in token_files(tmp_path)] == [others]


def test_another_user_gets_the_figures_and_is_told_why_there_is_no_more(tmp_path, monkeypatch):
    with upstream() as (url, _), served(url) as (_, client):
        client.post(CHAT, json=HELLO)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))
        figures, link = stats(client), stats(client, "--link")
    assert (figures.returncode, link.returncode, link.stdout) == (0, 2, "")
    assert "80%" in figures.stdout and "figures only" in figures.stderr


@posix
@pytest.mark.parametrize("command", ["serve", "run", "task", "stats", "doctor"])
def test_at_a_terminal_the_link_carries_the_token(command, tmp_path):
    (project := tmp_path / "project").mkdir()
    agent = ["--", sys.executable, "-c", "import time; time.sleep(60)"]
    ours, theirs = os.openpty()
    with (
        upstream() as (url, _),
        served(url) as (_, client),
        os.fdopen(ours, errors="ignore") as screen,
    ):
        flags = {
            "serve": ["--upstream", url, "--port", "0"],
            "run": ["--upstream", url, *agent],
            "task": ["--upstream", url, "--oracle", "Wait.", *agent],
            "stats": ["--port", str(client.base_url.port)],
            "doctor": ["--upstream", url, "--port", str(client.base_url.port)],
        }[command]
        words = [sys.executable, "-m", "deepwarm", command, *flags]
        with subprocess.Popen(words, cwd=project, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            try:
                line = next(line for line in screen if "dashboard" in line.lower())
                page = re.search(r"http\S+", line)[0].replace("/?", "/stats?")
                assert httpx.get(page).headers["x-deepwarm-excerpts"] == "shown"
            finally:
                process.terminate()


@posix
def test_a_pipe_or_a_file_that_others_can_read_gets_the_way_to_the_link_instead(tmp_path):
    def printed(mode):
        with (tmp_path / "log").open("w") as log:
            os.fchmod(log.fileno(), mode)
            return link_for(log, URL, "t0ken")

    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w") as pipe:
        assert link_for(pipe, URL, "t0ken") == printed(0o644) == printed(0o640)
    assert "t0ken" not in printed(0o644) and "stats --link --port 9" in printed(0o644)
    assert printed(0o600) == f"{URL}/?token=t0ken"


def test_another_programs_port_is_sent_no_token_and_its_redirect_is_not_followed():
    with upstream() as (url, strays), served(url) as (_, client):
        moved = {"location": f"{url}/stats"}
        with upstream(lambda visit: visit.answer(b"", 307, moved)) as (other, visits):
            assert fetch(str(client.base_url), "/stats").made_token
            with pytest.raises(SetupError, match="307"):
                fetch(other, "/stats")
    assert (["authorization" in visit.headers for visit in visits], strays) == ([False], [])


def test_doctor_does_not_send_the_chosen_token_to_the_port_that_it_checks(monkeypatch):
    monkeypatch.setenv("DEEPWARM_SERVER__TOKEN", "s3cret")
    with upstream() as (url, visits):
        deepwarm("doctor", "--upstream", url, "--port", url.rpartition(":")[2])
    assert "/healthz" in visits[0].line and "s3cret" not in str(visits)


def test_the_token_of_a_killed_proxy_opens_no_later_one(tmp_path):
    with upstream() as (url, _):
        with served(url) as (_, client):
            port, old = str(client.base_url.port), shared_token(str(client.base_url))
        with served(url, "--port", port) as (_, client):
            client.post(CHAT, json=HELLO)
            assert old and "Hello." not in client.get(f"/stats?token={old}").text
            assert "Hello." in stats(client, "--json").stdout
            assert len(token_files(tmp_path)) == 1


@posix
def test_without_a_home_that_can_be_written_the_owner_still_gets_the_link(tmp_path):
    (tmp_path / "state").write_text("No folder can be made here.")
    with upstream() as (url, _), served(url) as (_, client):
        assert "?token=" in stats(client, "--link").stdout


@posix
def test_a_user_with_no_home_gets_no_file_in_the_working_directory(tmp_path, monkeypatch):
    def unknown(uid):
        raise KeyError(uid)

    monkeypatch.setattr("pwd.getpwuid", unknown)
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name)
    with sharing_token(URL, "t0ken", pytest.fail):
        assert (shared_token(URL), list(tmp_path.iterdir())) == ("t0ken", [tmp_path / "tmp"])


@posix
def test_with_no_folder_at_all_it_serves_and_says_what_to_set(tmp_path, monkeypatch):
    (tmp_path / "state").write_text("No folder can be made here.")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "state"))
    with upstream() as (url, _), served(url) as (process, client):
        assert client.post(CHAT, json=HELLO).is_success
        assert "XDG_STATE_HOME" in process.stdout.readline()


@posix
@pytest.mark.parametrize("plant", [Path.symlink_to, Path.hardlink_to])
def test_a_link_in_the_temporary_folder_is_not_read_as_a_token(plant, tmp_path):
    with sharing_token(URL, "t0ken", pytest.fail):
        (file,) = token_files(tmp_path)
    (secret := tmp_path / "key").write_text("secret")
    plant(tmp_path / "tmp" / file.name, secret)
    assert shared_token(URL) == ""
