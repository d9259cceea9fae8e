"""Second readings of a value that failed validation, guided by its schema.

Each function takes the root schema, the schemas that may describe the value, and the value. The result is validated
again, so a wrong reading is refused like any other wrong value.
"""

from __future__ import annotations

from typing import Any

from legato._json import loads
from legato._numbers import LongNumber
from legato.schemas.walk import Json, allows_null, alternatives, listed_values

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    LongNumber: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def restore_defaults(root: Json, schemas: list[Any], value: Any) -> Any:
    """`value` without the nulls that stand for "left out", and with the tags of union members filled in.

    A strict dialect makes every field required, so a model writes null where it means the default.
    """
    if not isinstance(value, list | dict):
        return value
    options = options_of(root, schemas)
    if isinstance(value, list):
        return [restore_defaults(root, item_schemas(options, index), item) for index, item in enumerate(value)]
    members = _fitting_members(options, value)
    restored = {}
    for key, item in value.items():
        fields = field_schemas(members, key)
        means_default = item is None and any(_is_optional(member, key) for member in members)
        if not means_default or any(allows_null(root, field) for field in fields):
            restored[key] = restore_defaults(root, fields, item)
    if len(options) > 1 and len(members) == 1:
        for key, tag in _tags(members[0]).items():
            if "default" in members[0]["properties"][key]:
                restored.setdefault(key, tag)
    return restored


def convert_types(root: Json, schemas: list[Any], value: Any) -> Any:
    """`value` with each part converted that has the wrong type and one clear reading. Free text is never touched."""
    options = options_of(root, schemas)
    if not options or any(schema is True for schema in schemas):
        return value
    if not _is_allowed(options, value):
        value = _convert_scalar(options, value)
    if isinstance(value, list):
        return [convert_types(root, item_schemas(options, index), item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        members = _fitting_members(options, value) or options
        return {key: convert_types(root, field_schemas(members, key), item) for key, item in value.items()}
    return value


def _convert_scalar(options: list[Json], value: Any) -> Any:
    readings: list[Any] = []
    if type(value) is int:
        readings.append(str(value))  # not a float: 1.10 has lost a digit by now
    elif isinstance(value, str):
        readings += _parse_text(value)
        readings += _matching_choices(options, value)
    allowed = [reading for reading in readings if _is_allowed(options, reading)]
    if len(allowed) == 1:
        return allowed[0]
    return value


def _parse_text(text: str) -> list[Any]:
    """The JSON value that `text` spells, in a list, or an empty list."""
    word = text.strip().lower()
    if word in _WORDS:
        return [_WORDS[word]]
    try:
        return [loads(text)]
    except ValueError:
        return []


def _matching_choices(options: list[Json], text: str) -> set[str]:
    """The choices of an enum that `text` spells, apart from letter case and surrounding spaces."""
    wanted = text.strip().casefold()
    matches = set()
    for option in options:
        for choice in listed_values(option) or ():
            if isinstance(choice, str) and choice.casefold() == wanted:
                matches.add(choice)
    return matches


def _is_allowed(options: list[Json], value: Any) -> bool:
    """Whether some option takes the type of `value`, and lists the value if it lists any."""
    for option in options:
        choices = listed_values(option)
        if _takes_type(option, value) and (choices is None or value in choices):
            return True
    return False


def _takes_type(option: Json, value: Any) -> bool:
    if "type" not in option:
        return True
    names = option["type"] if isinstance(option["type"], list) else [option["type"]]
    if type(value) is int and "number" in names:
        return True
    if type(value) is float and value.is_integer() and "integer" in names:
        return True
    return _TYPE_NAMES.get(type(value)) in names


def options_of(root: Json, schemas: list[Any]) -> list[Json]:
    """The plain schemas that these schemas stand for."""
    options: list[Json] = []
    for schema in schemas:
        options += alternatives(root, schema)
    return options


def item_schemas(options: list[Json], index: int) -> list[Any]:
    """The schemas that may describe this item of a list."""
    schemas = []
    for option in options:
        prefix = option.get("prefixItems", ())
        schemas.append(prefix[index] if index < len(prefix) else option.get("items"))
    return schemas


def field_schemas(members: list[Json], key: str) -> list[Any]:
    """The schemas that may describe this field of an object."""
    return [member.get("properties", {}).get(key, member.get("additionalProperties")) for member in members]


def _is_optional(member: Json, key: str) -> bool:
    return key in member.get("properties", ()) and key not in member.get("required", ())


def _tags(member: Json) -> Json:
    """The fields of an object that have one possible value, with that value."""
    tags = {}
    for key, field in member.get("properties", {}).items():
        values = listed_values(field) if isinstance(field, dict) else None
        if values and len(values) == 1:
            tags[key] = values[0]
    return tags


def _fitting_members(options: list[Json], value: Json) -> list[Json]:
    """The members of a union that `value` may be, judged by its tags and then by its keys."""
    members = []
    for option in options:
        has_required = all(key in value for key in option.get("required", ()))
        has_tags = all(value.get(key) in (None, tag) for key, tag in _tags(option).items())
        if _takes_type(option, value) and has_required and has_tags:
            members.append(option)
    with_these_keys = [member for member in members if value.keys() == member.get("properties", {}).keys()]
    with_more_keys = [member for member in members if value.keys() < member.get("properties", {}).keys()]
    return with_these_keys or with_more_keys or members
