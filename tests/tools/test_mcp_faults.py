"""What a failure between Legato and an MCP server means for a call, and for the calls beside it."""

import asyncio
import json

import pytest
from aiohttp import web
from mcp.server.caching import CacheHint

from legato.errors import ToolError
from legato.tools.mcp import MCPToolset
from tests.support.provider import eventually
from tests.tools.test_mcp_servers import garden, serving


class OldServer:
    """A server with sessions. A call's `fault` says how the reply fails, after the tool has run."""

    def __init__(self):
        self.session = 1
        self.status_for_unknown_session = 404
        self.tools = ["work"]
        self.ran = []
        self.release = asyncio.Event()

    async def handle(self, request):
        message = await request.json()
        method, session = message.get("method"), request.headers.get("mcp-session-id")
        if method == "initialize":
            about = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
            return self.reply(message, {"protocolVersion": "2025-06-18", **about})
        if session != str(self.session):
            return web.Response(status=self.status_for_unknown_session if session else 400)
        if "id" not in message:
            return web.Response(status=202)
        if method == "tools/list":
            return self.reply(message, {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in self.tools]})
        fault = message["params"]["arguments"].get("fault")
        self.ran.append(fault)
        if isinstance(fault, int):
            return web.Response(status=fault, text="<h1>Gateway</h1>", content_type="text/html")
        if fault == "cut":
            request.transport.abort()
        elif fault == "garbled":
            return web.Response(text='{"jsonrpc', content_type="application/json")
        elif fault == "slow":
            await self.release.wait()
        return self.reply(message, {"content": [{"type": "text", "text": "done"}]})

    def reply(self, message, result):
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        return web.json_response(text=body, headers={"mcp-session-id": str(self.session)})


@pytest.fixture
async def old():
    server, app = OldServer(), web.Application()
    app.router.add_post("/mcp", server.handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.toolset = MCPToolset(f"http://127.0.0.1:{runner.addresses[0][1]}/mcp")
    [server.work] = await server.toolset()
    yield server
    server.release.set()
    await server.toolset.aclose()
    await runner.cleanup()


async def test_only_a_refusal_says_that_the_tool_did_not_run(old):
    unknown = {}
    for fault in (500, 502, 504, 200, 202, "cut", "garbled", 401, 429):
        with pytest.raises(ToolError) as raised:
            await old.work(fault=fault)
        unknown[fault] = raised.value.outcome_unknown
    assert [fault for fault in unknown if not unknown[fault]] == [401, 429]
    assert old.ran == list(unknown)


async def test_a_broken_request_fails_alone(old):
    beside = asyncio.create_task(old.work(fault="slow"))
    await eventually(lambda: old.ran)
    with pytest.raises(ToolError, match="unknown"):
        await old.work(fault="cut")
    old.release.set()
    assert await beside == "done"


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_costs_no_call(old, status):
    under_way = asyncio.create_task(old.work(fault="slow"))
    await eventually(lambda: old.ran)
    old.session, old.status_for_unknown_session = 2, status
    assert await asyncio.gather(old.work(), old.work(), old.work()) == ["done"] * 3
    old.release.set()
    assert await under_way == "done"
    assert len(old.ran) == 4
    old.session = 3
    assert len(await old.toolset()) == 1


async def test_a_server_that_announces_no_changes_is_asked_again(old):
    old.tools.append("rest")
    assert [tool.name for tool in await old.toolset()] == ["work", "rest"]


@pytest.mark.parametrize(("ttl_ms", "count"), [(0, 2), (600_000, 1)])
async def test_a_list_is_kept_for_as_long_as_the_server_says(ttl_ms, count):
    server = garden(cache_hints={"tools/list": CacheHint(ttl_ms=ttl_ms)})
    async with serving(server.streamable_http_app()) as url:
        toolset = MCPToolset(f"{url}/mcp")
        async with toolset:
            server.add_tool(lambda: "raked", name="rake")
            assert len(await toolset()) == count
