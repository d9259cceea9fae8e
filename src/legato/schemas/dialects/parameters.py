"""A tool's parameters where the provider does not enforce them, but still refuses some schemas.

These schemas may allow more than the tool does. A call is checked against the tool's own schema when it comes.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from legato.schemas.dialects.keywords import describe_instead
from legato.schemas.schema import Schema
from legato.schemas.walk import Json, alternatives, map_children

_REFUSED_AT_ROOT = {"anyOf", "oneOf", "allOf", "enum", "const", "not"}
_LOOKAROUND = r"\(\?<?[=!]"
_ARGUMENT_NAME = r"[A-Za-z0-9_.-]{1,64}"


@functools.lru_cache(maxsize=2048)
def openai_parameters(schema: Schema) -> Json:
    """Every array has `items` and every object `properties`. There is no lookaround, and no `propertyNames`."""
    return _fit_for_openai(_flatten_root(schema.json))


@functools.lru_cache(maxsize=2048)
def anthropic_parameters(schema: Schema) -> tuple[Json, Mapping[str, str]]:
    """The parameters, and the wire name of each argument whose own name is refused, such as `filter[x]`."""
    root = _flatten_root(schema.json)
    fields = root.get("properties", {})
    renamed: dict[str, str] = {}
    for name in fields:
        if not re.fullmatch(_ARGUMENT_NAME, name):
            renamed[name] = _free_name(name, taken={*fields, *renamed.values()})
    if not renamed:
        return root, renamed
    root = root | {"properties": {renamed.get(name, name): field for name, field in fields.items()}}
    if "required" in root:
        root["required"] = [renamed.get(name, name) for name in root["required"]]
    return root, renamed


def _free_name(name: str, taken: set[str]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:58] or "_"
    candidate = stem
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{stem}_{number}"
    return candidate


def _flatten_root(root: Json) -> Json:
    """A root may not combine other schemas, so it gets the fields of them all."""
    if not _REFUSED_AT_ROOT & root.keys():
        return root
    choices: dict[str, list[object]] = {}
    for member in alternatives(root, root):
        for name, field in member.get("properties", {}).items():
            if field not in choices.setdefault(name, []):
                choices[name].append(field)
    required = list(root.get("required", ()))
    for member in root.get("allOf", ()):
        plain_members = list(alternatives(root, member))
        if len(plain_members) == 1:
            required += plain_members[0].get("required", ())
    flat = describe_instead(root, _REFUSED_AT_ROOT)
    flat["properties"] = {
        name: fields[0] if len(fields) == 1 else {"anyOf": fields} for name, fields in choices.items()
    }
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _fit_for_openai(node: Json) -> Json:
    refused = {"propertyNames"}
    if re.search(_LOOKAROUND, str(node.get("pattern", ""))):
        refused.add("pattern")
    node = map_children(describe_instead(node, refused), _fit_for_openai)
    types = node.get("type", ())
    if "object" in types:
        node.setdefault("properties", {})
    if isinstance(node.get("items"), list):  # a tuple, as drafts before 2020 spell it
        node["prefixItems"] = node.pop("items")
    if "array" in types and not isinstance(node.get("items"), dict):
        node["items"] = _any_of(node.get("prefixItems", []))
    return node


def _any_of(schemas: list[Json]) -> Json:
    distinct = [schema for index, schema in enumerate(schemas) if schema not in schemas[:index]]
    if not distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
