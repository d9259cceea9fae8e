"""MCP as servers really behave: odd listings, structured results, changing tools, SSE and OAuth."""

import asyncio
import base64
import json
import socket
import sys
from contextlib import asynccontextmanager

import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from mcp import types
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.responses import JSONResponse

from legato import Agent, Tool
from legato.errors import ConfigError, ToolError
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset
from legato.tools.mcp.listing import parse_input_schema
from tests.support import ROOT
from tests.support.provider import eventually

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(64))).decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": PNG}
KEYWORDS = ["type", "properties", "required", "items", "$ref", "$defs", "anyOf", "pattern", "exclusiveMinimum", "a"]


def listed(name, schema=None, **more):
    return {"name": name, "inputSchema": {"type": "object"} if schema is None else schema, **more}


def text(said):
    return {"type": "text", "text": said}


@pytest.fixture
async def raw_server(tmp_path):
    toolsets = []

    def start(tools=(), options=None, **script):
        path = tmp_path / f"script{len(toolsets)}.json"
        path.write_text(json.dumps({"pages": {"first": {"tools": tools}}, **script}))
        toolsets.append(MCPToolset(sys.executable, [ROOT / "tests/tools/raw_mcp_server.py", path], **options or {}))
        return toolsets[-1]

    yield start
    for toolset in toolsets:
        await toolset.aclose()


async def run(toolset, *calls):
    return await Agent(model=ScriptedModel([list(calls), "ok"]), tools=toolset).generate("hi")


async def test_structured_content_arrives_once(raw_server):
    names = {"names": ["Kew", "Keukenhof"]}
    cases = {
        "both": ([text("Found 2.")], names, 'Found 2.\n{"names":["Kew","Keukenhof"]}'),
        "blank": ([text("")], names, names),
        "same": ([text(json.dumps(names))], names, json.dumps(names)),
        "wrapped": ([text("5")], {"result": 5}, "5"),
        "mirrored": ([IMAGE], {"content": [IMAGE]}, "See the attached files."),
        "beside": ([IMAGE], {"width": 8, "png": PNG}, {"width": 8, "png": "[attached file 1]"}),
        "inside": ([], {"map": IMAGE}, {"map": IMAGE | {"data": "[attached file 1]"}}),
    }
    results = {name: {"content": content, "structuredContent": data} for name, (content, data, _) in cases.items()}
    results["failed"] = {"content": [], "structuredContent": {"code": 7}, "isError": True}
    promised = {"type": "object", "required": ["missing"]}
    toolset = raw_server([listed(name, outputSchema=promised) for name in results], results=results)
    *answered, failed = (await run(toolset, *map(call, results))).tool_results
    assert [each.output for each in answered] == [expected for *_, expected in cases.values()]
    assert [len(each.files) for each in answered] == [0, 0, 0, 0, 1, 1, 1]
    assert (failed.is_error, failed.output) == (True, '{"code":7}')


async def test_awkward_names_and_old_schemas_are_made_fit(raw_server):
    old = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "object",
        "required": None,
        "properties": {
            "depth": {"type": "int", "minimum": 0, "exclusiveMinimum": True, "required": True},
            "point": {"type": "array", "items": [{"type": "number"}], "additionalItems": False},
            "note": {"type": "STRING", "nullable": True},
        },
    }
    hidden = listed("refresh", _meta={"ui": {"visibility": ["app"]}})
    toolset = raw_server(
        [listed("dig", old), listed("天気"), listed("x" * 70), listed("x" * 71), hidden, listed("bare", {})]
    )
    tools = await toolset()
    assert tools[0].parameters == {
        "type": "object",
        "required": ["depth"],
        "properties": {
            "depth": {"type": "integer", "exclusiveMinimum": 0},
            "point": {"type": "array", "prefixItems": [{"type": "number"}], "items": False},
            "note": {"type": ["string", "null"]},
        },
    }
    result = await run(toolset, call("dig", depth="2"), *[call(each.name) for each in tools[1:]])
    called = [json.loads(each.output) for each in result.tool_results]
    assert called == [["dig", {"depth": 2}], ["天気", {}], ["x" * 70, {}], ["x" * 71, {}], ["bare", {}]]
    assert (tools[1].description, result.warnings) == ("天気", [])


async def test_a_faulty_schema_is_loosened_with_a_warning(raw_server):
    properties = {"bed": {"$ref": "#/$defs/Lost", "description": "Which bed."}, "litres": {"type": "number"}}
    toolset = raw_server([listed("water", {"type": "object", "properties": properties})])
    [water] = await toolset()
    assert water.parameters["properties"] == {"bed": {"description": "Which bed."}, "litres": {"type": "number"}}
    result = await run(toolset, call("water", bed=3))
    assert not result.tool_results[0].is_error
    assert "faulty schema" in result.warnings[0]


@pytest.mark.parametrize("after_empty_cursor", ["more", "refusal", "restart"])
async def test_an_empty_cursor(raw_server, after_empty_cursor):
    first = {"tools": [listed("a")], "nextCursor": ""}
    following = {"more": {"": {"tools": [listed("b")]}}, "refusal": {}, "restart": {"": first}}[after_empty_cursor]
    names = [each.name for each in await raw_server(pages={"first": first, **following})()]
    assert names == (["a", "b"] if after_empty_cursor == "more" else ["a"])


async def test_the_next_run_has_the_new_tools_and_old_names_keep_their_meaning(raw_server):
    toolset = raw_server([listed("unlock"), listed("a_b")], unlocked=[listed("a.b")])
    assert await toolset() == await toolset()
    await run(toolset, call("unlock"))
    result = await run(toolset, call("a_b"), call("a_b_2"))
    assert [json.loads(each.output)[0] for each in result.tool_results] == ["a_b", "a.b"]


@pytest.mark.parametrize("wanted", [False, True])
async def test_the_servers_instructions_are_sent_once_if_asked_for(raw_server, wanted):
    model = ScriptedModel(["ok"])
    toolset = raw_server([listed("a"), listed("b")], options={"instructions": True} if wanted else None)
    await Agent(model=model, tools=toolset).generate("hi")
    assert "".join(message.text for message in model.requests[0].messages).count("Water before") == wanted


schemas = st.recursive(
    st.sampled_from([None, True, 1, "object", "int", "#", "#/$defs/a", "(?P<"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
    max_leaves=10,
)


@given(st.dictionaries(st.sampled_from(KEYWORDS), schemas, max_size=4))
def test_any_listed_schema_gives_a_tool(given_schema):
    schema, _ = parse_input_schema(types.Tool(name="a", input_schema=given_schema))
    assert Tool(name="a", parameters=schema).parameters["type"] == "object"


def garden(**options):
    server = MCPServer("garden", log_level="CRITICAL", **options)

    @server.tool()
    async def unlock(context: Context) -> list[str]:
        server.add_tool(lambda: "pruned", name="prune")
        await context.notify_tools_changed()
        return ["shed", "gate"]

    return server


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1))
        task = asyncio.create_task(server.serve([listener]))
        try:
            await eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task


async def test_a_subscription_brings_new_tools():
    async with serving(garden().streamable_http_app()) as url:
        toolset = MCPToolset(f"{url}/mcp")
        async with toolset as [unlock], asyncio.timeout(20):
            assert await unlock() == "shed\ngate"
            while len(await toolset()) == 1:
                await asyncio.sleep(0.01)
            assert (await run(toolset, call("prune"))).tool_results[0].output == "pruned"


@pytest.mark.parametrize("transport", ["auto", "SSE"])
async def test_the_older_sse_transport(transport):
    async with serving(garden().sse_app()) as url:
        async with MCPToolset(f"{url}/sse", transport=transport) as [unlock]:
            assert await unlock() == "shed\ngate"
        with pytest.raises(ToolError, match="HTTP 405"):
            await MCPToolset(f"{url}/sse", transport="http")()


class Tokens:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def behind_oauth(app):
    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] != "http" or headers.get(b"authorization") == b"Bearer granted":
            return await app(scope, receive, send)
        origin = f"http://{headers[b'host'].decode()}"
        if "oauth-protected-resource" in scope["path"]:
            response = JSONResponse({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif "oauth-authorization-server" in scope["path"]:
            endpoints = {"authorization_endpoint": f"{origin}/authorize", "token_endpoint": f"{origin}/token"}
            response = JSONResponse({"issuer": origin, "response_types_supported": ["code"], **endpoints})
        elif scope["path"] == "/token":
            response = JSONResponse({"access_token": "granted", "token_type": "Bearer"})
        else:
            response = JSONResponse({}, 401, {"www-authenticate": "Bearer"})
        await response(scope, receive, send)

    return guarded


async def test_oauth_through_the_sdk():
    async with serving(behind_oauth(garden().streamable_http_app())) as url:
        with pytest.raises(ToolError, match=r"HTTP 401.*auth="):
            await MCPToolset(f"{url}/mcp")()
        auth = ClientCredentialsOAuthProvider(f"{url}/mcp", Tokens(), "agent", "secret", issuer=url)
        async with MCPToolset(f"{url}/mcp", auth=auth) as [unlock]:
            assert await unlock() == "shed\ngate"


@pytest.mark.parametrize("options", [{"auth": "token"}, {"transport": "sse"}, {"transport": "ws"}])
def test_options_that_do_not_fit_are_refused(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        MCPToolset("python", **options)
