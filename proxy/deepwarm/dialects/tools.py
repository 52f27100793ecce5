"""Mend the entries of a request's list of tools, in any dialect."""

from collections.abc import Callable

from deepwarm.dialects import schemas
from deepwarm.dialects.wire import Json, dumps

# The model is shown the Responses tools of these types. The API ignores or runs the others.
_SHOWN = ("function", "custom", "namespace", "tool_search")


def is_shown(dialect: str, raw: Json) -> bool:
    """Tell whether a tool takes up a name, which no other tool may have."""
    return dialect != "responses" or raw.get("type") in _SHOWN


def strictness(dialect: str, raw: Json, model_loads_tools: bool) -> set[bool]:
    """Return the values of `strict` that the API compares with those of the other tools."""
    if dialect == "messages" or not is_shown(dialect, raw):
        return set()
    if dialect == "chat":
        return {bool(raw["function"].get("strict"))}
    if raw["type"] == "tool_search":
        return {False} if model_loads_tools and raw.get("execution") == "client" else set()
    specs = _members(raw) if raw["type"] == "namespace" else [raw]
    return {spec.get("type") != "custom" and bool(spec.get("strict")) for spec in specs}


def without_strict(dialect: str, raw: Json) -> Json:
    return _each_spec(dialect, raw, lambda spec: {k: v for k, v in spec.items() if k != "strict"})


def with_valid_schemas(dialect: str, raw: Json) -> Json:
    key = "input_schema" if dialect == "messages" else "parameters"

    def mend(spec: Json) -> Json:
        if spec.get(key) is not None:
            return {**spec, key: schemas.mended(spec[key])}
        # Only Messages demands a schema of a tool that takes no arguments.
        demanded = dialect == "messages" and spec.get("type") in (None, "custom")
        return {**spec, key: {"type": "object"}} if demanded else spec

    return _each_spec(dialect, raw, mend)


def mend_loaded(items: list[Json], listed: list[Json]) -> list[Json]:
    """Mend the tools that searches loaded in a Responses history, to fit the listed ones."""

    def mend(found: Json) -> Json:
        raw = with_valid_schemas("responses", found)
        mixed = True in strictness("responses", raw, True) and any(
            False in strictness("responses", other, True) for other in listed
        )
        return without_strict("responses", raw) if mixed else raw

    return [
        {**item, "tools": list(map(mend, item["tools"]))}
        if item.get("type") == "tool_search_output" and item.get("tools")
        else item
        for item in items
    ]


def _each_spec(dialect: str, raw: Json, change: Callable[[Json], Json]) -> Json:
    """Change each part of a tool that describes a function. A namespace lists each one once."""
    if dialect == "chat":
        return {**raw, "function": change(raw["function"])}
    if members := _members(raw):
        return {**raw, "tools": list({dumps(s): s for s in map(change, members)}.values())}
    return change(raw) if is_shown(dialect, raw) else raw


def _members(raw: Json) -> list[Json]:
    found = raw.get("tools") if raw.get("type") == "namespace" else None
    return found if isinstance(found, list) and all(isinstance(s, dict) for s in found) else []
