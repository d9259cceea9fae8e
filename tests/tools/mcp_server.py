"""An MCP server that lists one tool a page: python mcp_server.py FOLDER [PORT]"""

import asyncio
import os
import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["add", "picture", "fail", "hang", "die", "a.b", "a_b"]
FOLDER = Path(sys.argv[1])


async def list_tools(_, params):
    page = int(params.cursor) if params and params.cursor else 0
    tool = types.Tool(name=NAMES[page], input_schema={"type": "object", "properties": {"a": {"type": "integer"}}})
    return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page + 1 < len(NAMES) else None)


async def call_tool(_, params):
    if params.name == "die":
        os._exit(1)
    if params.name == "hang":
        (FOLDER / "started").touch()
        try:
            await asyncio.Event().wait()
        finally:
            (FOLDER / "cancelled").touch()
    if params.name == "picture":
        return types.CallToolResult(content=[types.ImageContent(data="AAAA" * 500_000, mime_type="image/png")])
    text = "No such order." if params.name == "fail" else str(params.arguments["a"] + 1)
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "fail")


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
if len(sys.argv) > 2:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="critical")
else:
    asyncio.run(over_stdio())
