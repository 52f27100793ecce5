"""How each real agent resumes, plans, compacts, and is given MCP servers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from shutil import which


@dataclass(frozen=True)
class Day:
    first: str  # In each command, `{task}` stands for the quoted task.
    resume: str
    plan: str
    compact: str
    # Given each server's command and whether compaction is due, this gives each file's text.
    files: Callable[[dict, bool], dict]
    mcp_tool: str = "mcp__{server}__lookup"
    plan_keys: str = ""  # Plan mode exists only at a terminal, where this is typed first.


def _servers(servers, **more):
    entries = {n: {"command": words[0], "args": words[1:], **more} for n, words in servers.items()}
    return {"mcpServers": entries}


def _claude(servers, _):
    allowed = {"permissions": {"allow": [f"mcp__{name}" for name in servers]}}
    return {
        ".mcp.json": json.dumps(_servers(servers)),
        "~/.claude/settings.json": json.dumps({"enableAllProjectMcpServers": True, **allowed}),
    }


def _codex(servers, compact):
    lines = ['sandbox_mode = "danger-full-access"', 'approval_policy = "never"']
    if compact:
        lines.append("model_auto_compact_token_limit = 1000")
    for name, (program, *arguments) in servers.items():
        lines += [f"[mcp_servers.{name}]", f'command = "{program}"', "required = true"]
        lines.append(f"args = {json.dumps(arguments)}")
    return {"~/.codex/config.toml": "\n".join(lines) + "\n"}


def _opencode(servers, compact):
    settings = {"mcp": {n: {"type": "local", "command": words} for n, words in servers.items()}}
    if compact:
        # This is less than the history, and more than the system prompt and the tools.
        small = {"limit": {"context": 13_000, "output": 1000}}
        models = dict.fromkeys(("deepseek-v4-pro", "deepseek-flash"), small)
        settings["provider"] = {"deepseek": {"models": models}}
    return {"opencode.json": json.dumps(settings)}


def _pi(servers, compact):
    early = {"reserveTokens": 2_000_000, "keepRecentTokens": 1}
    return {
        "~/.pi/agent/mcp.json": json.dumps(_servers(servers, exposure="direct")),
        "~/.pi/agent/settings.json": json.dumps({"compaction": early if compact else {}}),
    }


def _qwen(servers, _):
    # Its own bridge would keep a late tool out of the list, and so away from the dispatcher.
    listed = {"tools": {"toolSearch": {"enabled": False}}}
    return {"~/.qwen/settings.json": json.dumps(_servers(servers, trust=True) | listed)}


def _pi_plan_mode():
    """Pi has its plan mode as an extension among the examples in its package."""
    folders = Path(which("pi")).resolve().parents
    return next(f for folder in folders if (f := folder / "examples/extensions/plan-mode").is_dir())


DAYS = {
    "claude": Day(
        "claude -p {task}",
        "claude --continue -p {task}",
        "claude --continue --permission-mode plan -p {task}",
        "claude --continue -p /compact",
        _claude,
    ),
    "codex": Day(
        "codex exec --trust {task}",
        "codex exec resume --last {task}",
        "codex resume --last --include-non-interactive --no-alt-screen",
        "codex exec resume --last {task}",
        _codex,
        plan_keys="/plan",
    ),
    "opencode": Day(
        "opencode run {task}",
        "opencode run --continue --agent build {task}",
        "opencode run --continue --agent plan {task}",
        "opencode run --continue --agent build {task}",
        _opencode,
        mcp_tool="{server}_lookup",
    ),
    "pi": Day(
        "pi -p {task}",
        "pi --continue -p {task}",
        f"pi --continue --extension {_pi_plan_mode()} --plan=true -p {{task}}",
        "pi --continue -p {task}",
        _pi,
    ),
    "qwen": Day(
        "qwen -p {task}",
        "qwen --continue -p {task}",
        "qwen --continue --approval-mode plan -p {task}",
        "qwen --continue -p /compress",
        _qwen,
    ),
}
