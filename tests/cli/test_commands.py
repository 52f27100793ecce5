import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from deepwarm.cli.commands import app

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"


def reference():
    def text(name):
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="deepwarm", terminal_width=100)
        return f"```text\n{shown.output}```\n"

    return "\n".join(
        text(command.name or command.callback.__name__) for command in app.registered_commands
    )


def test_the_manual_has_each_commands_help_as_it_is():
    assert MANUAL.read_text().partition("## Reference\n\n")[2] == reference()


@pytest.mark.parametrize("module", ["deepwarm", "proxy"])
@pytest.mark.parametrize("in_the_clone", [True, False])
def test_it_runs_as_a_module_under_both_its_names(module, in_the_clone, tmp_path):
    folder = Path(__file__).parents[2] if in_the_clone else tmp_path
    command = [sys.executable, "-m", module, "--version"]
    assert subprocess.check_output(command, cwd=folder, text=True).startswith("deepwarm ")
