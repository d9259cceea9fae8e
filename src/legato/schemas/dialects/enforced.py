"""The subset of JSON Schema that each provider can enforce.

A dialect returns None for a schema that the provider cannot enforce. A constraint that the provider only cannot
express moves into the description, and is still checked locally.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from legato.schemas.dialects.keywords import CannotEnforce, close_object, reduce_keywords
from legato.schemas.walk import Json, allows_null, is_recursive, map_children, nodes, resolve

Dialect = Callable[[Json], Json | None]

_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_OPENAI_KEYWORDS = {"const", "format", *_BOUNDS}
_OPENAI_MAX_DEPTH = 10
_OPENAI_MAX_PROPERTIES = 5000
_OPENAI_MAX_ENUM_VALUES = 1000
_ANTHROPIC_KEYWORDS = {"const", "format"}
_ANTHROPIC_MAX_OPTIONAL = 24
_ANTHROPIC_MAX_UNIONS = 16
_GEMINI_KEYWORDS = {"format", "prefixItems", *_BOUNDS}
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": r" \t\n\r"}
_CLASS_OR_ESCAPE = r"\[(?:[^\]\\]|\\.)*\]|\\."


def openai_strict(root: Json) -> Json | None:
    """Closed objects whose fields are all required. An optional field becomes nullable."""
    root = _require_tags(root)

    def convert(node: Json) -> Json:
        given_fields = node.get("properties", {})
        node = close_object(map_children(reduce_keywords(node, _OPENAI_KEYWORDS), convert))
        if "properties" not in node:
            return node
        for name, field in node["properties"].items():
            if name not in node.get("required", ()) and not allows_null(root, given_fields.get(name, field)):
                node["properties"][name] = {"anyOf": [field, {"type": "null"}]}
        return node | {"required": list(node["properties"])}

    all_nodes = nodes(root)
    if sum(len(node.get("properties", ())) for node in all_nodes) > _OPENAI_MAX_PROPERTIES:
        return None
    if sum(len(node.get("enum", ())) for node in all_nodes) > _OPENAI_MAX_ENUM_VALUES:
        return None
    if _object_depth(root, root, {}) > _OPENAI_MAX_DEPTH:
        return None
    try:
        return convert(root)
    except CannotEnforce:
        return None


def anthropic(root: Json) -> Json | None:
    """Closed objects, with no recursion and no bounds."""

    def convert(node: Json) -> Json:
        return close_object(map_children(reduce_keywords(node, _ANTHROPIC_KEYWORDS), convert))

    if is_recursive(root):
        return None
    try:
        converted = convert(_require_tags(root))
    except CannotEnforce:
        return None
    optional_fields = 0
    unions = 0
    for node in nodes(converted):
        optional_fields += len(node.get("properties", {}).keys() - node.get("required", ()))
        if "anyOf" in node or isinstance(node.get("type"), list):
            unions += 1
    if optional_fields > _ANTHROPIC_MAX_OPTIONAL or unions > _ANTHROPIC_MAX_UNIONS:
        return None
    return converted


def gemini(root: Json) -> Json | None:
    """Open objects and tuples are taken. `const` and `pattern` are not, and recursion only in part."""

    def convert(node: Json) -> Json:
        if "const" in node:
            node = dict(node)
            node["enum"] = [node.pop("const")]
        return map_children(reduce_keywords(node, _GEMINI_KEYWORDS), convert)

    if is_recursive(root):
        return None
    try:
        return convert(_require_tags(root))
    except CannotEnforce:
        return None


def as_given(root: Json) -> Json:
    """For servers that compile any schema to a grammar."""

    def convert(node: Json) -> Json:
        node = map_children(node, convert)
        if "pattern" in node:
            node["pattern"] = re.sub(_CLASS_OR_ESCAPE, _spell_out_shorthand, node["pattern"])
        return node

    return convert(_require_tags(root))


def _spell_out_shorthand(found: re.Match[str]) -> str:
    r"""llama.cpp ignores a pattern that has `\d` or its like."""
    text = found[0]
    if text.startswith("["):
        return re.sub(r"\\.", lambda escape: _SHORTHANDS.get(escape[0], escape[0]), text)
    return f"[{_SHORTHANDS[text]}]" if text in _SHORTHANDS else text


def _require_tags(root: Json) -> Json:
    """Make a union's tags required, though they have defaults. Without its tag, a value fits the wrong member."""
    tag_names = set()
    for node in nodes(root):
        if isinstance(node.get("discriminator"), dict):
            tag_names.add(node["discriminator"].get("propertyName"))

    def is_tag(name: str, field: object) -> bool:
        if not isinstance(field, dict) or "default" not in field:
            return False
        return name in tag_names or "const" in field or len(field.get("enum", ())) == 1

    def convert(node: Json) -> Json:
        node = map_children(node, convert)
        required = node.get("required", [])
        tags = [name for name, field in node.get("properties", {}).items() if is_tag(name, field)]
        if missing := [name for name in tags if name not in required]:
            node["required"] = [*required, *missing]
        return node

    return convert(root)


def _object_depth(root: Json, node: Json, depth_by_reference: dict[str, int]) -> int:
    """How deeply objects are nested in `node`."""
    if reference := node.get("$ref"):
        if reference not in depth_by_reference:
            depth_by_reference[reference] = 0  # A cycle adds nothing.
            depth_by_reference[reference] = _object_depth(root, resolve(root, reference), depth_by_reference)
        return depth_by_reference[reference]
    deepest = 0
    for child in (
        *node.get("properties", {}).values(),
        *node.get("anyOf", ()),
        *node.get("oneOf", ()),
        node.get("items"),
    ):
        if isinstance(child, dict):
            deepest = max(deepest, _object_depth(root, child, depth_by_reference))
    return deepest + 1 if "properties" in node else deepest
