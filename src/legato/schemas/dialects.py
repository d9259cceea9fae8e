"""The subset of JSON Schema that each provider can enforce.

A dialect returns None for a schema that it cannot hold. A constraint that it only cannot express moves into the
description, and is still checked locally.
"""

from __future__ import annotations

import re

from legato._json import dumps
from legato.schemas.walk import Json, allows_null, is_recursive, map_children, nodes, resolve

_CORE = {"type", "description", "title", "enum", "properties", "required", "additionalProperties", "items", "anyOf"}
_CORE |= {"$defs", "$ref"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_SHAPING = {"allOf", "not", "if", "patternProperties", "dependentSchemas", "$dynamicRef", "$anchor"}
_UNSPOKEN = {"$id", "$schema", "$comment", "discriminator"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_OPENAI_MAX_DEPTH, _OPENAI_MAX_PROPERTIES, _OPENAI_MAX_CHOICES = 10, 5000, 1000
_ANTHROPIC_MAX_OPTIONAL, _ANTHROPIC_MAX_UNIONS = 24, 16
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": r" \t\n\r"}
_CLASS_OR_ESCAPE = re.compile(r"\[(?:[^\]\\]|\\.)*\]|\\.")


class _CannotHold(Exception):
    pass


def openai_strict(root: Json) -> Json | None:
    """Closed objects whose fields are all required; an optional one becomes nullable."""

    def convert(node: Json) -> Json:
        given = node.get("properties", {})
        node = _closed(map_children(_reduce(node, {"const", "format", *_BOUNDS}), convert))
        for name, field in node.get("properties", {}).items():
            if name not in node.get("required", ()) and not allows_null(root, given[name]):
                node["properties"][name] = {"anyOf": [field, {"type": "null"}]}
        return node | {"required": list(node["properties"])} if "properties" in node else node

    too_many = sum(len(node.get("properties", ())) for node in nodes(root)) > _OPENAI_MAX_PROPERTIES
    too_many |= sum(len(node.get("enum", ())) for node in nodes(root)) > _OPENAI_MAX_CHOICES
    try:
        return None if too_many or _depth(root, root, {}) > _OPENAI_MAX_DEPTH else convert(root)
    except _CannotHold:
        return None


def anthropic(root: Json) -> Json | None:
    """Closed objects, with no recursion and no bounds."""

    def convert(node: Json) -> Json:
        return _closed(map_children(_reduce(node, {"const", "format"}), convert))

    try:
        every = [] if is_recursive(root) else nodes(convert(root))
    except _CannotHold:
        return None
    optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in every)
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in every)
    return every[0] if every and optional <= _ANTHROPIC_MAX_OPTIONAL and unions <= _ANTHROPIC_MAX_UNIONS else None


def gemini(root: Json) -> Json | None:
    """Open objects and tuples are fine; `const` and `pattern` are not, and recursion only in part."""

    def convert(node: Json) -> Json:
        if "const" in node:
            node = {key: value for key, value in node.items() if key != "const"} | {"enum": [node["const"]]}
        return map_children(_reduce(node, {"format", "prefixItems", *_BOUNDS}), convert)

    try:
        return None if is_recursive(root) else convert(root)
    except _CannotHold:
        return None


def as_given(root: Json) -> Json:
    r"""For servers that compile any schema to a grammar. llama.cpp ignores a pattern that has `\d` and its like."""

    def spell_out(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return re.sub(r"\\.", lambda escape: _SHORTHANDS.get(escape[0], escape[0]), found[0])
        return f"[{_SHORTHANDS[found[0]]}]" if found[0] in _SHORTHANDS else found[0]

    node = map_children(root, as_given)
    return node | {"pattern": _CLASS_OR_ESCAPE.sub(spell_out, node["pattern"])} if "pattern" in node else node


def _reduce(node: Json, also: set[str]) -> Json:
    """`node` with only the core keywords and `also`."""
    node = {{"oneOf": "anyOf", "definitions": "$defs"}.get(key, key): value for key, value in node.items()}
    if len(node.get("allOf", ())) == 1 and isinstance(node["allOf"][0], dict) and "properties" not in node:
        return _reduce(node.pop("allOf")[0] | node, also)
    tupled = isinstance(node.get("items"), list) or ("prefixItems" in node and "prefixItems" not in also)
    if _SHAPING & node.keys() or tupled or ("anyOf" in node and "type" in node):
        raise _CannotHold
    if "$ref" in node:
        reference = node["$ref"].replace("#/definitions/", "#/$defs/")
        if reference != "#" and (not reference.startswith("#/$defs/") or reference.count("/") > 2):
            raise _CannotHold
        bare = {"$ref": reference}  # it may have no siblings, so a field's description goes on a union of one
        return {"anyOf": [bare], "description": node["description"]} if "description" in node else bare
    if "type" not in node and "anyOf" not in node:
        kinds = {_TYPE_NAMES.get(type(choice)) for choice in node.get("enum", [node.get("const")])}
        if len(kinds) == 1 and None not in kinds:
            node["type"] = kinds.pop()
    known = _CORE | also if node.get("format", "date") in _FORMATS else _CORE | also - {"format"}
    kept = {key: value for key, value in node.items() if key in known}
    if notes := [f"{key}: {dumps(value)}" for key, value in node.items() if key not in known | _UNSPOKEN]:
        kept["description"] = f"{node.get('description', '')} ({', '.join(notes)})".lstrip()
    return kept


def _closed(node: Json) -> Json:
    """Close an object. One that is meant to be open, like a dict field, could then only be empty."""
    kinds = node.get("type", ())
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
    if not {"type", "anyOf", "$ref"} & node.keys() or not all(isinstance(child, dict) for child in inner):
        raise _CannotHold
    if "array" in kinds and "items" not in node:
        raise _CannotHold
    if "object" not in kinds:
        return node
    if node.get("additionalProperties", "properties" not in node) is not False:
        raise _CannotHold
    if not set(node.get("required", ())) <= node.get("properties", {}).keys():
        raise _CannotHold
    return {"properties": {}, **node, "additionalProperties": False}


def _depth(root: Json, node: Json, known: dict[str, int]) -> int:
    if reference := node.get("$ref"):
        if reference not in known:
            known[reference] = 0  # a cycle adds nothing
            known[reference] = _depth(root, resolve(root, reference), known)
        return known[reference]
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")]
    deepest = max((_depth(root, child, known) for child in inner if isinstance(child, dict)), default=0)
    return deepest + ("properties" in node)
