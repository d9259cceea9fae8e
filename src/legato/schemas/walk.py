"""Walking a JSON Schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

# The keywords whose value is a dict of schemas, a list of schemas, or one schema.
_DICT_KEYWORDS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SCHEMA_KEYWORDS = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")


def map_children(node: Json, change: Callable[[Json], Json]) -> Json:
    """A copy of `node` with `change` applied to each schema directly inside it."""

    def change_schema(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(node)
    for key, value in node.items():
        if key in _DICT_KEYWORDS and isinstance(value, dict):
            copy[key] = {name: change_schema(child) for name, child in value.items()}
        elif key in _LIST_KEYWORDS and isinstance(value, list):
            copy[key] = [change_schema(child) for child in value]
        elif key in _SCHEMA_KEYWORDS:
            copy[key] = change_schema(value)
    return copy


def nodes(schema: Json) -> list[Json]:
    """`schema` and every schema inside it. References are not followed."""
    found = [schema]

    def collect(child: Json) -> Json:
        found.append(child)
        return child

    for node in found:  # the list grows as it is read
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
    acyclic: set[str] = set()

    def has_cycle(node: Json, path: tuple[str, ...]) -> bool:
        references = {child["$ref"] for child in nodes(node) if "$ref" in child}
        for reference in references - acyclic:
            if reference in path or has_cycle(resolve(root, reference), (*path, reference)):
                return True
            acyclic.add(reference)
        return False

    return has_cycle(root, ())


def alternatives(root: Json, node: object, seen: frozenset[str] = frozenset()) -> Iterator[Json]:
    """The plain schemas that `node` stands for, through references and unions."""
    if not isinstance(node, dict):
        return
    members = [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]
    reference = node.get("$ref")
    if reference and reference not in seen:
        members.append(resolve(root, reference))
        seen = seen | {reference}
    if "properties" in node or not (members or reference):
        yield node
    for member in members:
        yield from alternatives(root, member, seen)


def listed_values(node: Json) -> list[Any] | None:
    """The values that `const` or `enum` limit a plain schema to, or None if it has neither keyword."""
    if "const" in node:
        return [node["const"]]
    return node.get("enum")


def allows_null(root: Json, node: object) -> bool:
    """Whether null is one of the values of `node`."""
    if node is True:
        return True
    for option in alternatives(root, node):
        values = listed_values(option)
        if "null" in option.get("type", "null") and (values is None or None in values):
            return True
    return False
