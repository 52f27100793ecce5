"""`deepwarm connect`."""

import os
import re
import sys
import time

from deepwarm.agents.preparations import codex, codex_catalog
from deepwarm.agents.recipes import AGENTS, FRAMEWORKS, Agent, agent_named
from deepwarm.agents.terminal import tell
from deepwarm.cli.proxies.prices import flash_saving
from deepwarm.settings import Prices, SetupError, as_setup_error

_TO_POWERSHELL = (
    (r'^export (\w+)="\$\{\1:-(.*)\}"$', r"if (-not $env:\1) { $env:\1 = '\2' }"),
    (r'"\$([A-Z_]+)"', r"$env:\1"),
    (r"^export (\w+)=(\$env:\w+)$", r"$env:\1 = \2"),
    (r'^export (\w+)="?(.*?)"?$', r"$env:\1 = '\2'"),
    (r"^unset (\w+)$", r"$env:\1 = $null"),
)


def connect(
    agent: str | None,
    url: str,
    shell: str | None = None,
    write_catalog: bool = False,
    prices: Prices | None = None,
) -> None:
    chosen = AGENTS if agent is None else (agent_named(agent),)
    if write_catalog:
        if [known.name for known in chosen] != ["codex"]:
            raise SetupError("--write-catalog is only for `deepwarm connect codex`")
        _write_catalog()
    powershell = shell == "powershell" or (shell is None and sys.platform == "win32")
    print("\n\n".join(_described(known, url, powershell) for known in chosen))
    if agent is None:
        print(f"\n# Name a framework for its own setting: {', '.join(f.name for f in FRAMEWORKS)}.")
    # A script may write all after the first line to a file, and JSON has no comments.
    is_json = len(chosen) == 1 and chosen[0].setting.startswith("{")
    advice = flash_saving(prices or Prices(), time.time())
    print(f"\n# {advice}", file=sys.stderr if is_json else sys.stdout)


def _described(agent: Agent, url: str, powershell: bool) -> str:
    setting = agent.setting_for(url)
    if powershell and agent.in_shell:
        for pattern, replacement in _TO_POWERSHELL:
            setting = re.sub(pattern, replacement, setting, flags=re.MULTILINE)
    return f"# {agent.title}. {agent.where}:\n{setting}"


def _write_catalog() -> None:
    if (text := codex_catalog.catalog(["codex"], os.environ)) is None:
        raise SetupError("the catalogue is made from `codex debug models --bundled`, which failed")
    file = codex.home(os.environ) / codex_catalog.FILE_NAME
    with as_setup_error(f"can't write {file}"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    tell(f"wrote {file}")
