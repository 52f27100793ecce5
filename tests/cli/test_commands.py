from pathlib import Path

from typer.testing import CliRunner

from proxy.cli.commands import app

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"


def reference():
    def text(name):
        shown = CliRunner().invoke(app, [name, "--help"], prog_name="deepwarm", terminal_width=100)
        return f"```text\n{shown.output}```\n"

    return "\n".join(text(command.callback.__name__) for command in app.registered_commands)


def test_the_manual_has_each_commands_help_as_it_is():
    assert MANUAL.read_text().partition("## Reference\n\n")[2] == reference()
