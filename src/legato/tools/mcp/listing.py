"""Reading a server's lists, and making its tools' names and schemas fit for a model."""

from __future__ import annotations

import zlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp
from mcp import types
from mcp.client import MCPMessage, SendNext

from legato.errors import ConfigError, SchemaError, ToolError
from legato.schemas import Schema, schema_of
from legato.schemas.upgrade import upgrade_schema
from legato.schemas.walk import Json
from legato.tools.tool import MAX_NAME_LENGTH, safe_name

PageT = TypeVar("PageT", bound=types.PaginatedResult)

_GIVEN_SCHEMA = "x-legato-given-schema"
_MAX_PAGES = 1000
_NO_ANSWER = (mcp.ConnectionClosedError, mcp.SessionNotFoundError, mcp.RequestTimeoutError)


async def fetch_pages(fetch: Callable[..., Awaitable[PageT]]) -> list[PageT]:
    """All pages of a list. Only a missing cursor ends it, since an empty string is a cursor too."""
    pages: dict[str | None, PageT] = {}
    cursor = None
    while cursor not in pages:  # Until the end, or until a server starts over.
        if len(pages) == _MAX_PAGES:
            raise ToolError(f"The MCP server's list does not end after {_MAX_PAGES} pages.")
        try:
            page = await fetch(cursor=cursor)
        except mcp.MCPError as error:
            if cursor == "" and not isinstance(error, _NO_ANSWER):
                break  # This server did mean the empty cursor as the end.
            raise
        if pages and page == pages[None]:
            break
        pages[cursor] = page
        cursor = page.next_cursor
    return list(pages.values())


async def tolerate_faulty_schemas(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Middleware for the SDK, which refuses a whole list of tools if one schema breaks the protocol's rules.

    Such a schema passes the SDK inside a valid schema, from which `parse_input_schema` takes it again.
    """
    result = await send(message)
    tools = result.get("tools") if message.method == "tools/list" else None
    for listed in tools if isinstance(tools, list) else ():
        if not isinstance(listed, dict):
            continue
        listed.pop("outputSchema", None)  # never used
        schema = listed.get("inputSchema")
        if not _follows_protocol(schema):
            listed["inputSchema"] = {"type": "object", _GIVEN_SCHEMA: schema if isinstance(schema, dict) else {}}
    return result


def _follows_protocol(schema: object) -> bool:
    match schema:
        case {"type": "object", **keywords}:
            properties = keywords.get("properties", {})
            required = keywords.get("required", [])
        case _:
            return False
    if not isinstance(properties, dict) or not all(isinstance(field, dict) for field in properties.values()):
        return False
    return isinstance(required, list) and all(isinstance(name, str) for name in required)


def is_for_model(listed: types.Tool) -> bool:
    """False for a tool that the server keeps for its own user interface (the MCP Apps extension)."""
    interface = (listed.meta or {}).get("ui")
    visibility = interface.get("visibility") if isinstance(interface, dict) else None
    return not isinstance(visibility, list) or "model" in visibility


class Names:
    """The name that the model uses for each of a server's tools. A name never passes from one tool to another."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._assigned: dict[str, str] = {}

    def name_for(self, listed_name: str) -> str:
        """A name that every provider takes, and that no other tool of this server has had."""
        if listed_name in self._assigned:
            return self._assigned[listed_name]
        stem = self._stem(listed_name)
        name = stem
        number = len(self._assigned)
        while name in self._assigned.values():  # `a.b` and `a_b` are the same in the letters that models allow
            name = f"{stem[: MAX_NAME_LENGTH - 6]}_{number}"
            number += 1
        self._assigned[listed_name] = name
        return name

    def _stem(self, listed_name: str) -> str:
        try:
            return safe_name(self._prefix + listed_name)
        except ConfigError:  # it has no ASCII letter or digit
            return f"tool_{zlib.crc32(listed_name.encode(errors='replace')):08x}"


def describe(listed: types.Tool) -> str:
    """The tool's description. A name in another script goes before it, since the model's name for it says nothing."""
    description = listed.description or listed.title or ""
    if listed.name.isascii():
        return description
    return f"{listed.name}: {description}".removesuffix(": ")


def parse_input_schema(listed: types.Tool) -> tuple[Schema, tuple[str, ...]]:
    """The schema of a tool's arguments, and a warning if part of the server's schema had to be dropped."""
    json: Json = {}
    try:
        json = upgrade_schema(listed.input_schema.get(_GIVEN_SCHEMA, listed.input_schema)) | {"type": "object"}
        return schema_of(json), ()
    except (SchemaError, RecursionError) as error:
        warning = f"The MCP tool {listed.name!r} has a faulty schema, so only the server checks some arguments. {error}"
        return schema_of(_usable_part(json)), (warning,)


def _usable_part(json: Json) -> Json:
    """The schema's properties, where each faulty property has only its description and takes any value."""
    shared: Json = {key: json[key] for key in ("$defs", "definitions") if key in json and _is_valid({key: json[key]})}
    given = json.get("properties")
    properties: dict[str, Any] = {}
    for name, field in given.items() if isinstance(given, dict) else ():
        if _is_valid({"properties": {name: field}, **shared}):
            properties[name] = field
        elif isinstance(field, dict) and isinstance(field.get("description"), str):
            properties[name] = {"description": field["description"]}
        else:
            properties[name] = {}
    usable = {"type": "object", "properties": properties, **shared}
    if "required" in json and _is_valid({"required": json["required"]}):
        usable["required"] = json["required"]
    return usable if _is_valid(usable) else {"type": "object"}


def _is_valid(keywords: Json) -> bool:
    try:
        schema_of({"type": "object", **keywords})
    except SchemaError:
        return False
    return True
