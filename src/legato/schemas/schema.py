"""`Schema`: one interface to Python types, which pydantic validates, and raw JSON Schema."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from legato._json import check_depth, dumps, dumps_for_wire, loads
from legato.errors import SchemaError
from legato.schemas.digits import has_long_number
from legato.schemas.problems import validation_error
from legato.schemas.readings import convert_types, restore_defaults
from legato.schemas.walk import Json, map_children, nodes, resolve

# A JSON Schema has at least one of these keywords at its root.
_ROOT_KEYWORDS = {"type", "properties", "items", "prefixItems", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}
_ROOT_KEYWORDS |= {"required", "additionalProperties", "patternProperties", "not", "if", "pattern", "$schema"}


class Schema:
    """A JSON Schema and its validator.

    `json` is the schema as given. `rooted` is the same with an object at the root, as providers demand: any other
    kind of value goes under the key `value`.
    """

    def __init__(self, json: Json, check: Callable[[Any], Any], source: Any = None) -> None:
        self.json = json
        self.source = source
        """The Python type, if the schema was made from one."""
        self.is_object = json.get("type") == "object" and not {"anyOf", "oneOf", "allOf"} & json.keys()
        self.rooted = json if self.is_object else _wrap_in_object(json)
        self._check = check
        self._dialects: dict[Callable[[Json], Json | None], Json | None] = {}

    def __repr__(self) -> str:
        return f"Schema({self.json})"

    def in_dialect(self, dialect: Callable[[Json], Json | None]) -> Json | None:
        """The schema as a provider takes it, or None if that provider cannot hold it. Made once."""
        if dialect not in self._dialects:
            self._dialects[dialect] = dialect(self.rooted)
        return self._dialects[dialect]

    def validate(self, data: Any, *, convert: bool = False) -> Any:
        """The typed value for JSON data. Raises `ValueError`, naming the fields at fault.

        With `convert`, a value of the wrong type is converted if it has one clear reading, such as "5" for an integer.
        """
        try:
            return self._check(data)
        except ValueError:
            reading = convert_types(self.json, [self.json], data) if convert else data
            reading = restore_defaults(self.json, [self.json], reading)
            if reading == data:
                raise
        return self._check(reading)

    def parse(self, text: str) -> Any:
        """The typed value in a model's answer, which may have a code fence or prose around it."""
        from legato.schemas.extract import json_values  # loaded with the first structured answer

        errors = []
        for data in json_values(text):
            for candidate in self._unwrap(data):
                try:
                    return self.validate(candidate)
                except ValueError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        raise ValueError("it holds no complete JSON value")

    def _unwrap(self, data: Any) -> list[Any]:
        """The values that an answer may stand for. A model may leave out the key `value`, or misname it for a list."""
        if self.is_object or not isinstance(data, dict) or len(data) != 1:
            return [data]
        [(key, inner)] = data.items()
        if key == "value" and isinstance(inner, dict):
            return [inner]  # the wrapper of a faulty object would pass for an object whose fields all have defaults
        if key == "value":
            return [inner, data]
        if isinstance(inner, list):
            return [data, inner]
        return [data]


def schema_of(source: Any) -> Schema:
    """The `Schema` for a type or a JSON Schema dict, built once. Raises `SchemaError`."""
    if isinstance(source, Schema):
        return source
    if isinstance(source, Mapping):
        try:
            json = dict(source)
            check_depth(json)
            text = dumps(json)
        except (TypeError, ValueError) as error:
            raise SchemaError(f"This is not a JSON Schema: {error}.") from None
        return _from_json_schema(text)
    if source is None or isinstance(source, str | int | float | list) or type(source).__hash__ is None:
        raise SchemaError(f"A schema is a type or a JSON Schema dict, not a value of type {type(source).__name__}.")
    try:
        return _from_type(source)
    except TypeError:  # `Annotated` may hold something that cannot be a cache's key
        return _from_type.__wrapped__(source)


@functools.lru_cache(maxsize=512)
def _from_type(kind: Any) -> Schema:
    from legato.schemas.types import describe_type

    json, check = describe_type(kind)
    return Schema(_lift_root(json), check, kind)


@functools.lru_cache(maxsize=512)
def _from_json_schema(text: str) -> Schema:
    import jsonschema_rs

    def refuse(address: str) -> Any:
        raise ValueError(f"{address} is never fetched; put its definition under $defs")

    json = loads(text)
    if json and not json.keys() & _ROOT_KEYWORDS:  # unknown keywords are ignored, so it would accept anything
        raise SchemaError(f"This is not a JSON Schema: it has no 'type', only {', '.join(map(repr, json))}.")
    for node in nodes(json):
        reference = node.get("$ref", "#")
        if not str(reference).startswith("#"):
            raise SchemaError(f"The $ref {reference!r} is never fetched. Put its definition under $defs.")
    try:
        validator = jsonschema_rs.validator_for(_with_floats(json), retriever=refuse)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        place = ".".join(map(str, getattr(error, "instance_path", ()))) or "its root"
        raise SchemaError(f"The JSON Schema is invalid at {place}: {getattr(error, 'message', error)}") from None

    def check(data: Any) -> Any:
        value = loads(dumps_for_wire(data))
        checked = _with_floats(value)
        if validator.is_valid(checked):
            return value
        raise validation_error((error.instance_path, error.message) for error in validator.iter_errors(checked))

    json.pop("$schema", None)
    if "properties" in json and "type" not in json:
        json["type"] = "object"
    return Schema(_lift_root(json), check)


def _with_floats(data: Any) -> Any:
    """The validator takes no subclass of `float`."""
    return msgspec.to_builtins(data, enc_hook=float) if has_long_number(data) else data


def _lift_root(json: Json) -> Json:
    """A recursive type's root is only a reference; providers want the object itself there."""
    if "$ref" not in json:
        return json
    siblings = {key: value for key, value in json.items() if key != "$ref"}
    return resolve(json, json["$ref"]) | siblings


def _wrap_in_object(json: Json) -> Json:
    """An object schema whose one property, `value`, is `json`."""

    def move_references(node: Json) -> Json:
        node = map_children(node, move_references)
        if "$ref" in node and not node["$ref"].startswith(("#/$defs/", "#/definitions/")):
            node["$ref"] = "#/properties/value" + node["$ref"][1:]
        return node

    inner = move_references(json)
    definitions = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
    root = {"type": "object", "properties": {"value": inner}, "required": ["value"], "additionalProperties": False}
    return root | definitions
