"""Schemas that other programs wrote in an older or looser style, as JSON Schema 2020-12."""

from __future__ import annotations

from legato.schemas.walk import Json, map_children

_TYPE_ALIASES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_KEYWORDS_THAT_TAKE_NULL = ("default", "const")


def upgrade_schema(schema: Json) -> Json:
    """`schema` in the current draft, with the same meaning. A schema that is current comes back equal."""
    node = {key: value for key, value in schema.items() if value is not None or key in _KEYWORDS_THAT_TAKE_NULL}
    node.pop("$schema", None)
    _upgrade_required(node)
    _upgrade_type(node)
    _upgrade_bound(node, "minimum", "exclusiveMinimum")
    _upgrade_bound(node, "maximum", "exclusiveMaximum")
    _upgrade_tuple(node)
    return map_children(node, upgrade_schema)


def _upgrade_required(node: Json) -> None:
    """Draft 3 marks each required property with `required: true`."""
    if isinstance(node.get("required"), bool):
        del node["required"]
    properties = node.get("properties")
    required = node.get("required", [])
    if not isinstance(properties, dict) or not isinstance(required, list):
        return
    for name, field in properties.items():
        if isinstance(field, dict) and field.get("required") is True and name not in required:
            required = [*required, name]
    if required:
        node["required"] = required


def _upgrade_type(node: Json) -> None:
    """Servers write Python's type names, upper case, draft 3's `any`, and OpenAPI's `nullable`."""
    if "type" not in node:
        return
    is_list = isinstance(node["type"], list)
    names = []
    for given in node["type"] if is_list else [node["type"]]:
        name = str(given).lower()
        names.append(_TYPE_ALIASES.get(name, name))
    if node.pop("nullable", False) is True and "null" not in names:
        names.append("null")
    if "any" in names:
        del node["type"]
    elif is_list or len(names) > 1:
        node["type"] = names
    else:
        node["type"] = names[0]


def _upgrade_bound(node: Json, inclusive: str, exclusive: str) -> None:
    """In draft 4, `exclusiveMinimum` is a flag on `minimum`."""
    if isinstance(node.get(exclusive), bool):
        is_exclusive = node.pop(exclusive)
        if is_exclusive and inclusive in node:
            node[exclusive] = node.pop(inclusive)


def _upgrade_tuple(node: Json) -> None:
    """Before 2020-12, a list under `items` describes a tuple."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
