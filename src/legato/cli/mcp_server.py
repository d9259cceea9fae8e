"""Agents, workflows and tools as the tools of an MCP server."""

from __future__ import annotations

import contextlib
import sys
import uuid
from collections.abc import Sequence
from typing import Any

import mcp
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from legato import AbortSignal, Agent, Tool, ToolContext
from legato._tasks import log
from legato.cli.target import plain
from legato.cli.terminal import has_finished
from legato.cli.workflow import is_workflow
from legato.context import RequestContext
from legato.errors import ConfigError, ToolError
from legato.messages import File, ToolCall, ToolResult
from legato.tools.arguments import parse_arguments
from legato.tools.execution import execute_tool
from legato.tools.results import make_result
from legato.tools.tool import changed, name_for_delegate


def offer(target: str, item: Any) -> Tool:
    """The tool that stands for `item`. A `DurableAgent` stands for its agent."""
    if isinstance(item, Tool):
        if item.execute is None or item.requires_approval is True:
            raise ConfigError(f"{item.name!r} needs a client or an approval, and legato mcp has nobody to ask.")
        return item
    if is_workflow(item):
        return _workflow_tool(item)
    if isinstance(agent := plain(item), Agent):
        return _agent_tool(agent)
    if not callable(item) or isinstance(item, type):
        raise ConfigError(f"{target} holds {type(item).__name__}, not an Agent, a Workflow, a Tool or a function.")
    return Tool(execute=item)


def _agent_tool(agent: Agent[Any]) -> Tool:
    async def ask(prompt: str) -> Any:
        result = await agent.generate(prompt)
        if not has_finished(result):
            raise ToolError(f"The agent did not finish: it ended with {result.finish_reason}.")
        return result.text if result.object is None else result.object

    description = agent.description or f"Ask the {agent.name} agent."
    return Tool(execute=ask, name=name_for_delegate("", agent.name), description=description)


def _workflow_tool(flow: Any) -> Tool:
    """It takes the same arguments as the tool that an agent gets for the workflow."""

    async def run(input: Any) -> Any:
        try:
            result = await flow.start(input)
        except ConfigError as error:
            raise ToolError(str(error)) from None
        if result.status == "success":
            return result.result
        if result.error and result.error.error_type == "ToolError":
            raise ToolError(str(result.error))
        if result.error:  # The text of an unexpected exception may hold secrets.
            log.error("The workflow %r failed: %s", workflow.id, result.error)
        raise ToolError(f"The workflow's run {result.run_id} did not finish: its status is {result.status}.")

    workflow = plain(flow)
    return changed(workflow.as_tool(name=name_for_delegate("", workflow.id)), execute=run, context_parameter=None)


def make_server(tools: Sequence[Tool]) -> Server[Any]:
    """A server that offers `tools`."""
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if by_name.setdefault(tool.name, tool) is not tool:
            raise ConfigError(f"Two tools would be named {tool.name!r}. Give each agent or tool a name of its own.")

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in by_name.values()])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in by_name:
            raise mcp.MCPError(code=types.INVALID_PARAMS, message=f"There is no tool named {params.name!r}.")
        try:
            result = await _call(by_name[params.name], params.arguments or {})
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        except Exception as error:  # As in a run, the caller learns only the type.
            log.exception("The tool %r failed", params.name)
            text = f"The tool {params.name!r} failed with {type(error).__name__}."
            return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=result.text), *map(_file_block, result.files)])

    return Server("legato", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_on_stdio(server: Server[Any]) -> None:
    """Serve until the client closes the input."""
    async with stdio_server() as (incoming, outgoing):
        with contextlib.redirect_stdout(sys.stderr):  # A tool may print.
            await server.run(incoming, outgoing, server.create_initialization_options())


def _listed(tool: Tool) -> types.Tool:
    return types.Tool(name=tool.name, description=tool.description_with_examples, input_schema=tool.parameters)


async def _call(tool: Tool, given: dict[str, Any]) -> ToolResult:
    call = ToolCall(uuid.uuid4().hex, tool.name, given)
    arguments = parse_arguments(tool, call)
    signal = AbortSignal()
    context = ToolContext(RequestContext(), signal, uuid.uuid4().hex, call.tool_call_id)
    if await tool.needs_approval(arguments, context):
        raise ToolError("Not run: this call needs a person's approval, which this server cannot ask for.")
    if tool.context_parameter:
        arguments[tool.context_parameter] = context
    try:
        returned = await execute_tool(tool, arguments)
    except BaseException:
        signal.abort("the call ended")  # This tells a sync tool that is still running.
        raise
    return await make_result(call, returned, log.warning, tool.to_model_output)


def _file_block(file: File) -> types.ContentBlock:
    if file.data is None:
        return types.ResourceLink(name=file.filename or "file", uri=file.url or "", mime_type=file.media_type)
    if file.media_type.startswith("image/"):
        return types.ImageContent(data=file.data, mime_type=file.media_type)
    if file.media_type.startswith("audio/"):
        return types.AudioContent(data=file.data, mime_type=file.media_type)
    uri = f"urn:uuid:{uuid.uuid4()}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, blob=file.data, mime_type=file.media_type)
    )
