"""Reducing one node of a schema to the keywords that a provider can enforce."""

from __future__ import annotations

from collections.abc import Set

from legato._json import dumps
from legato.schemas.walk import Json

_CORE = {
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
    "type",
}
# These decide a value's shape, so a description cannot stand in for them.
_SHAPING = {"allOf", "not", "if", "patternProperties", "dependentSchemas", "$dynamicRef", "$anchor"}
# These tell a model nothing.
_ANNOTATIONS = {"$id", "$schema", "$comment", "discriminator"}
_SYNONYMS = {"oneOf": "anyOf", "definitions": "$defs"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class CannotEnforce(Exception):
    """The schema has a shape that the provider cannot hold a model to."""


def reduce_keywords(node: Json, extra_keywords: Set[str]) -> Json:
    """`node` with only the core keywords and `extra_keywords`. Other constraints move into its description."""
    node = {_SYNONYMS.get(key, key): value for key, value in node.items()}
    members = node.get("allOf", ())
    if len(members) == 1 and isinstance(members[0], dict) and "properties" not in node:
        del node["allOf"]
        return reduce_keywords(members[0] | node, extra_keywords)
    is_tuple = isinstance(node.get("items"), list) or ("prefixItems" in node and "prefixItems" not in extra_keywords)
    if is_tuple or _SHAPING & node.keys() or ("anyOf" in node and "type" in node):
        raise CannotEnforce
    if "$ref" in node:
        return _reduce_reference(node)
    if "type" not in node and "anyOf" not in node:
        _infer_type(node)
    known = _CORE | extra_keywords
    if "format" in node and node["format"] not in _FORMATS:
        known = known - {"format"}
    return describe_instead(node, node.keys() - known)


def describe_instead(node: Json, keywords: Set[str]) -> Json:
    """`node` without these keywords. Its description tells the model of them instead."""
    kept = {key: value for key, value in node.items() if key not in keywords}
    notes = [f"{key}: {dumps(value)}" for key, value in node.items() if key in keywords and key not in _ANNOTATIONS]
    if notes:
        kept["description"] = f"{node.get('description', '')} ({', '.join(notes)})".lstrip()
    return kept


def close_object(node: Json) -> Json:
    """Forbid unlisted fields. An object that is meant to be open, like a dict, could then only be empty."""
    types = node.get("type", ())
    children = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
    is_typed = "type" in node or "anyOf" in node or "$ref" in node
    if not is_typed or not all(isinstance(child, dict) for child in children):
        raise CannotEnforce
    if "array" in types and "items" not in node:
        raise CannotEnforce
    if "object" not in types:
        return node
    open_by_default = "properties" not in node
    is_open = node.get("additionalProperties", open_by_default) is not False
    if is_open or not set(node.get("required", ())) <= node.get("properties", {}).keys():
        raise CannotEnforce
    return {"properties": {}, **node, "additionalProperties": False}


def _reduce_reference(node: Json) -> Json:
    reference = node["$ref"].replace("#/definitions/", "#/$defs/")
    names_a_definition = reference.startswith("#/$defs/") and reference.count("/") == 2
    if reference != "#" and not names_a_definition:
        raise CannotEnforce
    bare = {"$ref": reference}
    if "description" in node:  # A reference may have no siblings, so the description goes on a union of one.
        return {"anyOf": [bare], "description": node["description"]}
    return bare


def _infer_type(node: Json) -> None:
    """Give an `enum` or a `const` the type that all its values have."""
    values = node.get("enum", [node.get("const")])
    types = {_TYPE_NAMES.get(type(value)) for value in values}
    if len(types) == 1 and None not in types:
        node["type"] = types.pop()
