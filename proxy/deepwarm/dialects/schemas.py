"""Mend a tool's JSON Schema. Each rule keeps its meaning, and gets a spelling that is valid.

Only the places that hold schemas are visited, so a default, an example, a property's name and an
unknown keyword all stay as they are.
"""

from typing import Any

from deepwarm.dialects.wire import Json

# These keywords hold a schema or a list of schemas.
_NESTED = {
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema",
    "else", "if", "items", "not", "oneOf", "prefixItems", "propertyNames", "then",
    "unevaluatedItems", "unevaluatedProperties",
}  # fmt: skip
# These hold schemas by name.
_NAMED = {
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties",
}  # fmt: skip
# Null is a real value for `const` and `default`. For these, it can only mean "not set".
_NEVER_NULL = {
    "$anchor", "$comment", "$dynamicAnchor", "$dynamicRef", "$id", "$ref", "$schema",
    "contentEncoding", "contentMediaType", "dependentRequired", "deprecated", "description", "enum",
    "examples", "exclusiveMaximum", "exclusiveMinimum", "format", "maxContains", "maximum",
    "maxItems", "maxLength", "maxProperties", "minContains", "minimum", "minItems", "minLength",
    "minProperties", "multipleOf", "pattern", "readOnly", "required", "title", "type",
    "uniqueItems", "writeOnly",
    *_NESTED, *_NAMED,
}  # fmt: skip
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_DEFAULT_DRAFT = "2020-12"


def mended(schema: Any) -> Any:
    """Return the schema of a tool's arguments, which are always an object."""
    if not isinstance(schema, dict):
        return schema
    schema = _mended(schema, _DEFAULT_DRAFT)
    if isinstance(kinds := schema.get("type"), list) and "object" in kinds:
        return {**schema, "type": "object"}
    return schema if "type" in schema else {"type": "object", **schema}


def _mended(source: Any, draft: str) -> Any:
    if isinstance(source, list):
        return [_mended(item, draft) for item in source]
    if not isinstance(source, dict):
        return {} if source is None else source
    draft = str(source.get("$schema") or draft)
    schema = {}
    for key, value in source.items():
        if value is None and key in _NEVER_NULL:
            continue
        if key in _NAMED and isinstance(value, dict):
            value = {name: _mended(inner, draft) for name, inner in value.items()}
        elif key in _NAMED and value == []:  # PHP and Lua write an empty object like this.
            value = {}
        elif key in _NESTED:
            value = _mended(value, draft)
        elif key == "type":
            value = value.lower() if isinstance(value, str) else _once_each(value)
        schema[key] = value
    _mend_required(schema, source.get("properties"), draft)
    _update_old_forms(schema, draft)
    return schema


def _once_each(names: Any) -> Any:
    plain = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return list(dict.fromkeys(names)) if plain else names


def _mend_required(schema: Json, properties: Any, draft: str) -> None:
    """Make `required` a list of names. In draft 3, each property had a flag of its own."""
    if isinstance(schema.get("required"), bool) or schema.get("required") == {}:
        del schema["required"]
    flagged = [
        name
        for name, inner in (properties.items() if isinstance(properties, dict) else ())
        if isinstance(inner, dict) and inner.get("required") is True
    ]
    names = schema.get("required", [])
    if isinstance(names, list) and (names or flagged):
        schema["required"] = _once_each(names + flagged)
    elif names == [] and "draft-04" in draft:  # Only this draft forbids an empty list.
        schema.pop("required", None)


def _update_old_forms(schema: Json, draft: str) -> None:
    """Rewrite the forms of an older draft, unless the schema says that it follows that draft."""
    if "draft-04" in draft:
        return
    for flag, bound in _BOUNDS.items():
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if not isinstance(schema.get("examples", []), list):
        schema["examples"] = [schema["examples"]]
    is_tuple = isinstance(schema.get("items"), list) and "prefixItems" not in schema
    if is_tuple and _DEFAULT_DRAFT in draft:
        if items := schema.pop("items"):
            schema["prefixItems"] = items
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
