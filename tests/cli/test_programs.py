"""Windows' search for a program, with its rules switched on here."""

import os
import sys
from pathlib import Path

import pytest

from deepwarm.agents import programs
from deepwarm.agents.programs import output_of
from deepwarm.cli.proxies.for_an_agent import RunOptions
from deepwarm.cli.run import run
from deepwarm.settings import Settings, SetupError
from deepwarm.tasks.processes import run_to_end
from deepwarm.tasks.tree.git import Git, GitError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the programs are shell scripts")
OPTIONS = RunOptions(Settings(upstream={"url": "http://127.0.0.1:9"}), state=None)


def script(file, says):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\necho {says}\n")
    file.chmod(0o755)


@pytest.fixture(autouse=True)
def installed(_a_clean_environment, tmp_path, monkeypatch):
    """The project has its own copy of each program, and the search begins in its folder."""
    for name in ("git", "git.bat", "git.cmd", "agent", "agent.bat", "agent.cmd"):
        script(tmp_path / "project" / name, "planted")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", str(tmp_path / "bin")]))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-dummy")
    monkeypatch.setattr(programs, "WINDOWS", True)
    return tmp_path / "bin"


def test_git_and_a_question_to_an_agent_go_to_the_programs_on_path(installed):
    script(installed / "git.exe", "installed")
    script(installed / "agent", "a script for another system")
    script(installed / "agent.cmd", "installed")
    assert Git(Path.cwd())("status") == "installed"
    assert output_of(["agent"], os.environ) == "installed\n"
    assert output_of(["agent.cmd"], os.environ) == "installed\n"


def test_run_starts_the_agent_on_path_and_its_shell_skips_the_folder_too(installed, capfd):
    script(installed / "agent.cmd", "installed $NODEFAULTCURRENTDIRECTORYINEXEPATH")
    assert run(["agent"], OPTIONS) == 0
    assert capfd.readouterr().out == "installed 1\n"


def test_a_program_that_only_the_project_has_is_missing(capfd):
    with pytest.raises(GitError, match="no such program"):
        Git(Path.cwd())("status")
    with pytest.raises(SetupError, match="no such program") as refusal:
        run(["agent"], OPTIONS)
    assert (output_of(["agent"], os.environ), refusal.value.status) == ("", 127)
    assert capfd.readouterr().out == ""


def test_a_program_that_the_user_names_with_its_folder_runs_from_there(tmp_path):
    script(tmp_path / "other" / "gradlew.bat", "chosen")
    assert run_to_end(["./gradlew"], tmp_path / "other", os.environ).stdout == b"chosen\n"
