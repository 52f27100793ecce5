"""Show the run's figures in Claude Code's status line, unless the user has one of their own."""

import json
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from deepwarm.agents.choices import flag_values
from deepwarm.agents.places import documents
from deepwarm.agents.recipes import Place
from deepwarm.agents.start import Start

_OWN_LINE = Place("statusLine", ("@claude.settings",))
_SUBCOMMANDS = {"agents", "auth", "config", "doctor", "install", "mcp", "plugin", "plugins"}
_SUBCOMMANDS |= {"setup-token", "update", "upgrade"}
# A rule such as `Read(/secrets)`, or a path of the sandbox, may count from its file's folder.
_TIED_TO_ITS_FOLDER = re.compile(r'\(/(?!/)|"sandbox"')


def add_a_status_line(start: Start) -> None:
    has_a_model = flag_values(("--model",), start.arguments) or start.env.get("ANTHROPIC_MODEL")
    if flag_values(("--settings",), start.arguments) and not has_a_model:
        start.model = None  # Those settings may choose Pro, so Flash's price must not be promised.
    is_subcommand = start.arguments and start.arguments[0] in _SUBCOMMANDS
    has_no_screen = is_subcommand or {"-p", "--print"} & {*start.arguments}
    settings = (document for _, document in documents(_OWN_LINE, start.env, strict=False))
    has_a_line = any(isinstance(one, dict) and _OWN_LINE.key in one for one in settings)
    if not (has_no_screen or has_a_line):
        # A `--settings` that can't be read is left as typed, and Claude Code says what is wrong.
        with suppress(OSError, ValueError):
            _add_the_line(start)


def _add_the_line(start: Start) -> None:
    """Claude Code takes only the last `--settings`, so the user's are copied into ours."""
    given = flag_values(("--settings",), start.arguments)
    text = given[-1][1] if given else "{}"
    if not text.lstrip().startswith("{"):
        if not Path(text).is_file():  # A pipe can be read only once.
            return
        text = Path(text).read_text(encoding="utf-8-sig")
    theirs = json.loads(text)
    if not isinstance(theirs, dict) or "statusLine" in theirs or _TIED_TO_ITS_FOLDER.search(text):
        return
    # `-P` keeps a `deepwarm` folder in the project from being run. Git Bash needs forward slashes.
    words = [Path(sys.executable).as_posix(), "-P", "-m", "deepwarm", "stats", "--line"]
    ours = {"statusLine": {"type": "command", "command": shlex.join(words)}}
    (file := start.scratch / "settings.json").write_text(json.dumps(theirs | ours), "utf-8")
    if given:
        start.arguments[given[-1][0]] = [f"--settings={file}"]
    else:
        start.added.append(f"--settings={file}")
