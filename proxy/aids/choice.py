"""Which aids a request gets."""

from typing import Literal

from msgspec import Struct

from proxy.aids import line_edits
from proxy.aids.minimal import Profile
from proxy.aids.vocabulary import Toolbox, recognise
from proxy.conversations.branch import Aided
from proxy.conversations.match import ANOTHER_PROMPT, Match
from proxy.models import Model
from proxy.prompt import Prompt, Tool
from proxy.settings import Settings

Reason = Literal["unknown-agent", "loose-editor", "name-taken"]
REASONS: dict[Reason, str] = {
    "unknown-agent": "this agent's tools are in no vocabulary; [vocabularies] can add them",
    "loose-editor": "this agent's editor matches loosely, and could overwrite a change",
    "name-taken": f"this agent has an {line_edits.NAME} of its own",
}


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
    if profile and "bootstrap" not in off:
        # Under another system prompt, this is a side request with a job of its own.
        if match and match.likeness >= ANOTHER_PROMPT:
            persona = match.branch.aided.persona
        chosen = {model.name, said.model} & set(settings.bootstrap.models)
        if chosen and _is_first(said, match, persona):
            if native and {native.words.shell, native.words.write} <= native.schemas.keys():
                persona, first_tools = profile
            else:
                dormant["bootstrap"] = "unknown-agent"
    hashlines = settings.hashlines.enabled and bool(said.tools) and "hashlines" not in off
    if hashlines and (reason := _why_no_hashlines(native)):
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
    return all(message.role not in ("assistant", "tool") for message in said.messages)


def _why_no_hashlines(native: Toolbox | None) -> Reason | None:
    if native is None:
        return "unknown-agent"
    if line_edits.NAME in native.schemas:
        return "name-taken"
    return None if native.words.exact else "loose-editor"
