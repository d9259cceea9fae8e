"""Walking a JSON Schema, and a value beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

_NAMED = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")


def map_children(node: Json, change: Callable[[Json], Json]) -> Json:
    """A copy of `node` with `change` applied to each schema directly inside it."""

    def each(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(node)
    for key, value in node.items():
        if key in _NAMED and isinstance(value, dict):
            copy[key] = {name: each(child) for name, child in value.items()}
        elif key in _LISTED and isinstance(value, list):
            copy[key] = [each(child) for child in value]
        elif key in _SINGLE:
            copy[key] = each(value)
    return copy


def nodes(schema: Json) -> list[Json]:
    """`schema` and every schema inside it. References are not followed."""
    found = [schema]

    def collect(child: Json) -> Json:
        found.append(child)
        return child

    for node in found:
        map_children(node, collect)
    return found


def resolve(root: Json, reference: str) -> Json:
    """What a local `$ref` points at; an empty schema if it is not a plain JSON pointer."""
    node: Any = root
    for key in reference.split("/")[1:]:
        key = unquote(key).replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def is_recursive(root: Json) -> bool:
    """Whether a reference leads back to itself. A definition that is only used twice does not."""
    cleared: set[str] = set()

    def loops(node: Json, path: tuple[str, ...]) -> bool:
        for reference in {child["$ref"] for child in nodes(node) if "$ref" in child} - cleared:
            if reference in path or loops(resolve(root, reference), (*path, reference)):
                return True
            cleared.add(reference)
        return False

    return loops(root, ())


def alternatives(root: Json, node: object, seen: frozenset[str] = frozenset()) -> Iterator[Json]:
    """The plain schemas that `node` stands for, through references and unions."""
    if not isinstance(node, dict):
        return
    inner = [child for key in ("anyOf", "oneOf", "allOf") for child in node.get(key, ())]
    if (reference := node.get("$ref")) and reference not in seen:
        inner, seen = [*inner, resolve(root, reference)], seen | {reference}
    if not (inner or reference) or "properties" in node:
        yield node
    for child in inner:
        yield from alternatives(root, child, seen)


def allows_null(root: Json, node: object) -> bool:
    """Whether null is one of the values of `node`."""
    return node is True or any(
        "null" in option.get("type", "null") and None in option.get("enum", [option.get("const")])
        for option in alternatives(root, node)
    )


def drop_null_defaults(root: Json, schemas: list[Any], value: Any) -> Any:
    """`value` without the nulls that stand for "left out": strict dialects make every field required."""
    if not isinstance(value, list | dict):
        return value
    options = [option for schema in schemas for option in alternatives(root, schema)]
    if isinstance(value, list):
        return [
            drop_null_defaults(root, [_item_schema(option, index) for option in options], item)
            for index, item in enumerate(value)
        ]
    options = [option for option in options if _may_describe(option, value)]
    kept = {}
    for key, item in value.items():
        fields = [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in options]
        optional = any(key in o.get("properties", ()) and key not in o.get("required", ()) for o in options)
        if item is not None or not optional or any(allows_null(root, field) for field in fields):
            kept[key] = drop_null_defaults(root, fields, item)
    return kept


def _item_schema(option: Json, index: int) -> Any:
    prefix = option.get("prefixItems", ())
    return prefix[index] if index < len(prefix) else option.get("items")


def _may_describe(option: Json, value: Json) -> bool:
    """Tell the members of a union apart, by their required fields and their constant tags."""
    return all(key in value for key in option.get("required", ())) and all(
        value.get(key) in (None, field["const"])
        for key, field in option.get("properties", {}).items()
        if isinstance(field, dict) and "const" in field
    )
