"""Which aids a request gets."""

import re
from typing import Literal

from msgspec import Struct

from deepwarm.aids import line_edits
from deepwarm.aids.minimal import Profile
from deepwarm.history.branch import Aided
from deepwarm.history.match import ANOTHER_PROMPT, Match
from deepwarm.models import Model
from deepwarm.prompt import Prompt, Tool
from deepwarm.reading.vocabulary import Toolbox, recognise
from deepwarm.settings import Settings

Reason = Literal["unknown-agent", "loose-editor", "name-taken", "other-model", "refused"]
REASONS: dict[Reason, str] = {
    "unknown-agent": "this agent's tools are in no vocabulary; [vocabularies] can add them",
    "loose-editor": "this agent's editor matches loosely, and could overwrite a change",
    "name-taken": f"this agent has an {line_edits.NAME} of its own",
    "other-model": "this model is not in bootstrap.models",
    "refused": "upstream refused it in this conversation",
}
# How agents open a history that they have compacted, which looks like a new conversation.
_RESUMED = re.compile(
    r"being continued from a previous|before this point was compacted|<state_snapshot>"
    r"|<(?:conversation[-_])?summary>|summary of (?:the|our) (?:\w+ )?conversation",
    re.I,
)


class Aids(Struct, frozen=True):
    given: Aided = Aided()
    native: Toolbox | None = None
    first_tools: tuple[Tool, ...] = ()
    dormant: dict[str, Reason] = {}  # by aid


NONE = Aids()


def choose(
    said: Prompt, match: Match | None, model: Model, profile: Profile | None, settings: Settings
) -> Aids:
    if not (profile or settings.hashlines.enabled):
        return NONE
    off = match.branch.disabled if match else frozenset()
    native = recognise(said.tools, settings.vocabularies)
    dormant: dict[str, Reason] = {}
    persona, first_tools = "", tuple[Tool, ...]()
    if profile:
        # Under another system prompt, this is a side request with a job of its own.
        if match and match.likeness >= ANOTHER_PROMPT and "bootstrap" not in off:
            persona = match.branch.aided.persona
        if _is_first(said, match, persona):
            if reason := _why_no_bootstrap(native, {model.name, said.model}, settings):
                dormant["bootstrap"] = reason
            else:
                persona, first_tools = profile
    hashlines = settings.hashlines.enabled and bool(said.tools)
    if hashlines and (reason := _why_no_hashlines(native, refused="hashlines" in off)):
        dormant["hashlines"], hashlines = reason, False
    given = Aided(persona, bool(first_tools), hashlines and not first_tools)
    return Aids(given, native, first_tools, dormant)


def _is_first(said: Prompt, match: Match | None, persona: str) -> bool:
    """Whether the model is free to use tools, and has yet to finish a reply."""
    options = said.options
    if not said.tools or said.prefill or options.tool_choice != "auto" or options.response_format:
        return False
    if match:
        return bool(persona) and match.branch.aided.minimal and match.branch.interrupted
    history = said.messages[said.lead :]
    return not any(m.role in ("assistant", "tool") or _RESUMED.search(m.text) for m in history)


def _why_no_bootstrap(native: Toolbox | None, model: set[str], settings: Settings) -> Reason | None:
    if model.isdisjoint(settings.bootstrap.models):
        return "other-model"
    complete = native and {native.words.shell, native.words.write} <= native.schemas.keys()
    return None if complete else "unknown-agent"


def _why_no_hashlines(native: Toolbox | None, refused: bool) -> Reason | None:
    if refused:
        return "refused"
    if native is None:
        return "unknown-agent"
    if line_edits.NAME in native.schemas:
        return "name-taken"
    return None if native.words.exact else "loose-editor"
