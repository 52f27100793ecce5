"""Describe DeepSeek's models to Codex. Without this, it offers them no `apply_patch`."""

import json
from typing import Any

from deepwarm.agents.programs import output_of
from deepwarm.agents.recipes import Environment
from deepwarm.providers.models import FLASH, KNOWN, PRO

FILE_NAME = "deepwarm-models.json"
_CONTEXT = 1_048_576
_EFFORTS = {"low": "Thinks briefly", "high": "DeepSeek's default", "max": "Thinks the longest"}


def catalog(program: list[str], env: Environment) -> str | None:
    """Return the catalogue's JSON, or None if Codex doesn't give its instructions.

    An entry must hold the whole system prompt. It is taken from the installed Codex, from the
    oldest model that it lists, since the prompts of the newer ones are written for code mode.
    """
    try:
        bundled = json.loads(output_of([*program, "debug", "models", "--bundled"], env))["models"]
        listed = (model for model in bundled if model["visibility"] == "list")
        instructions = max(listed, key=lambda model: model["priority"])["base_instructions"]
    except (ValueError, LookupError, TypeError):
        return None
    entries = [_entry(name, rank, instructions) for rank, name in enumerate(KNOWN, 1)]
    return json.dumps({"models": entries}, indent=2)


def _entry(name: str, rank: int, instructions: str) -> dict[str, Any]:
    return {
        "slug": name,
        "display_name": name,
        "priority": rank,
        "visibility": "list" if name in (FLASH.name, PRO.name) else "hide",
        "supported_in_api": True,
        "base_instructions": instructions,
        "context_window": _CONTEXT,
        "max_context_window": _CONTEXT,
        "input_modalities": ["text"] if KNOWN[name] == PRO else ["text", "image"],
        "default_reasoning_level": "high",
        "supported_reasoning_levels": [
            {"effort": effort, "description": text} for effort, text in _EFFORTS.items()
        ],
        "default_reasoning_summary": "none",
        "supports_reasoning_summaries": True,
        "support_verbosity": False,
        "shell_type": "shell_command",
        "apply_patch_tool_type": "freeform",
        "supports_parallel_tool_calls": True,
        # In DeepSeek's converter, Pro is never shown the tools that a search finds, and Flash's
        # call to one comes back without its namespace, so that Codex refuses it.
        "supports_search_tool": False,
        "multi_agent_version": "v2",
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
    }
