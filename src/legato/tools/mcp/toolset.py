"""`MCPToolset`: a server's tools, resources and prompts, for any event loop."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import httpx2
import mcp
from mcp import types

from legato._checks import as_list, check_number, check_type, parse_choice
from legato._json import dumps, jsonable
from legato._tasks import maybe_await
from legato.context import RequestContext
from legato.errors import ConfigError, ToolError
from legato.messages import File, Message
from legato.tools.context import ToolContext
from legato.tools.mcp.calls import Call, abandon
from legato.tools.mcp.connection import Connection
from legato.tools.mcp.connections import Connections, on_mcp_loop
from legato.tools.mcp.interview import Interview
from legato.tools.mcp.listing import Names, describe, fetch_pages, is_for_model, parse_input_schema
from legato.tools.mcp.results import parse_prompt, parse_resource, parse_result
from legato.tools.mcp.transports import CommandServer, HTTPServer, Server, parse_headers
from legato.tools.tool import ApprovalRule, Tool, Toolset, parse_role

T = TypeVar("T")
Headers = Mapping[str, str]

_CONTEXT = "legato:context"  # A keyword that no server gives to an argument.


class MCPToolset(Toolset):
    """The tools of the server at an http(s) URL, or of the server that a command with `args` starts.

    Give the toolset as an agent's `tools` or among them, or enter it with `async with` for a list of tools. It connects
    at first use, and again after the server has gone away. A call that may have run is never repeated. A server's
    question pauses the run.

    A command gets `env` and few other variables. A URL gets `headers` and `auth`, such as the SDK's OAuth provider.
    `headers` may be a function of the request context, for each user's own credentials. `transport` is `http`
    (Streamable HTTP), `sse`, or `auto`, which tries them in that order. `prefix` goes before each tool's name.
    `requires_approval` is true, or a function of a tool's name and arguments. `approver` is the role of the staff who
    approve. With `instructions=True`, the server's instructions go into the system prompt.
    """

    def __init__(
        self,
        server: str,
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Headers | Callable[[Any], Headers | Awaitable[Headers]] | None = None,
        auth: httpx2.Auth | None = None,
        transport: Literal["auto", "http", "sse"] = "auto",
        timeout: float = 120,
        prefix: str = "",
        requires_approval: bool | Callable[[str, dict[str, Any]], Any] | None = None,
        approver: str | None = None,
        instructions: bool = False,
    ) -> None:
        check_type("An MCP server", server, str, "a URL or a command")
        check_type("auth", auth, (httpx2.Auth, type(None)), "an httpx2.Auth, such as the MCP SDK's OAuth provider")
        check_type("instructions", instructions, bool, "True or False")
        check_number("timeout", timeout, 0.001)
        transport_name = parse_choice("transport", transport, ("auto", "http", "sse"))
        server = server.strip()
        self._server: Server
        self._choose_headers = headers if callable(headers) else None
        if server.lower().startswith(("http://", "https://")):
            fixed_headers = () if callable(headers) else parse_headers(headers or {})
            self._server = HTTPServer(server, headers=fixed_headers, auth=auth, transport=transport_name)
        elif auth is not None or transport_name != "auto" or callable(headers):
            raise ConfigError(
                "auth=, headers= and transport= need a server at a URL. Give a command its secrets in env=."
            )
        else:
            parameters = mcp.StdioServerParameters(
                command=server,
                args=[os.fspath(argument) for argument in as_list(args)],
                env=dict(env or {}),
                cwd=os.fspath(cwd) if cwd else None,
            )
            self._server = CommandServer(parameters)
        self._timeout = timeout
        self._approver = parse_role(approver)
        self._requires_approval = approver is not None if requires_approval is None else requires_approval
        self._sends_instructions = instructions
        # These are used only on the connections' loop, so they need no lock.
        self._names = Names(prefix)
        self._connections = Connections(timeout)
        self._made: weakref.WeakKeyDictionary[Connection, tuple[list[types.Tool], list[Tool]]]
        self._made = weakref.WeakKeyDictionary()

    async def __call__(self, request_context: object = None) -> list[Tool]:
        """The server's tools as they are now. Raises `ToolError` if the server cannot be reached."""
        server = await self._server_for(request_context)
        return list(await on_mcp_loop(self._connections.read(server, functools.partial(self._current_tools, server))))

    async def __aenter__(self) -> list[Tool]:
        return await self()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Disconnect, and stop a server that was started. A program exits cleanly without this."""
        await on_mcp_loop(self._connections.close())

    async def resources(self, *, request_context: object = None) -> list[types.Resource]:
        """The resources that the server lists, each with a `uri`, a `name`, a `description` and a `mime_type`."""

        async def fetch(client: mcp.Client) -> list[types.Resource]:
            pages = await fetch_pages(client.list_resources) if client.server_capabilities.resources else []
            return [resource for page in pages for resource in page.resources]

        return await self._read(request_context, fetch)

    async def read(self, uri: str, *, request_context: object = None) -> str | File | list[str | File]:
        """A resource's text, or a `File` for binary content. A resource with several parts gives a list."""
        check_type("uri", uri, str, "a string, such as the .uri of a listed resource")
        return parse_resource(await self._read(request_context, lambda client: client.read_resource(uri)))

    async def prompts(self, *, request_context: object = None) -> list[types.Prompt]:
        """The prompts that the server lists, each with a `name`, a `description` and `arguments`."""

        async def fetch(client: mcp.Client) -> list[types.Prompt]:
            pages = await fetch_pages(client.list_prompts) if client.server_capabilities.prompts else []
            return [prompt for page in pages for prompt in page.prompts]

        return await self._read(request_context, fetch)

    async def prompt(self, name: str, /, *, request_context: object = None, **arguments: object) -> list[Message]:
        """A prompt as messages for `generate`. An argument that is not text is sent as JSON, and None is left out."""
        check_type("A prompt's name", name, str, "a string")
        values = {key: jsonable(value) for key, value in arguments.items() if value is not None}
        texts = {key: value if isinstance(value, str) else dumps(value) for key, value in values.items()}
        return parse_prompt(await self._read(request_context, lambda client: client.get_prompt(name, texts)))

    async def _server_for(self, request_context: object) -> Server:
        """The server, with the credentials of this request context."""
        if self._choose_headers is None or isinstance(self._server, CommandServer):
            return self._server
        context = RequestContext() if request_context is None else request_context
        return replace(self._server, headers=parse_headers(await maybe_await(self._choose_headers(context))))

    async def _read(self, request_context: object, work: Callable[[mcp.Client], Awaitable[T]]) -> T:
        server = await self._server_for(request_context)
        return await on_mcp_loop(self._connections.read(server, lambda _, client: work(client)))

    async def _current_tools(self, server: Server, connection: Connection, client: mcp.Client) -> list[Tool]:
        listed = await connection.list_tools(client)
        if connection not in self._made or self._made[connection][0] != listed:
            instructions = client.instructions if self._sends_instructions else None
            tools = [self._make_tool(server, tool, instructions) for tool in listed if is_for_model(tool)]
            self._made[connection] = (listed, tools)
        return self._made[connection][1]

    def _make_tool(self, server: Server, listed: types.Tool, instructions: str | None) -> Tool:
        async def execute(**arguments: Any) -> Any:
            context = arguments.pop(_CONTEXT, None)
            return await self._call(server, listed.name, arguments, context)

        schema, warnings = parse_input_schema(listed)
        tool: Tool = Tool(
            name=self._names.name_for(listed.name),
            description=describe(listed),
            parameters=schema,
            execute=execute,
            requires_approval=self._approval_rule(listed.name),
            approver=self._approver,
        )
        tool.context_parameter = _CONTEXT
        tool.warnings = warnings
        tool.instructions = instructions
        return tool

    def _approval_rule(self, name: str) -> ApprovalRule:
        if callable(self._requires_approval):
            return functools.partial(self._requires_approval, name)
        return self._requires_approval

    async def _call(self, listed_by: Server, name: str, arguments: dict[str, Any], context: ToolContext | None) -> Any:
        # In a run, the credentials are the run's own, even if the tool was listed for someone else.
        server = await self._server_for(context.request_context) if context else listed_by
        asker = context.asker if context else None
        run_id = context.run_id if context and asker else None
        resource = context.resource if context else None
        call = Call(self._connections, server, name, arguments, run_id, resource, self._timeout)

        interview = Interview.resume(asker.answers) if asker and asker.answers else None
        if interview is None or not interview.unanswered:
            outcome = await on_mcp_loop(call.advance(interview))
            if not isinstance(outcome, Interview):
                return parse_result(outcome)
            interview = outcome
        assert asker
        try:
            await asker.ask(list(interview.unanswered.values()), interview.dump())
        except ToolError:
            await on_mcp_loop(abandon(interview))
            raise
