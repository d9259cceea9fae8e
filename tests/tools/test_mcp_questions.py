"""A server's questions pause the run, and each user's credentials and questions stay that user's."""

import asyncio
import json
import sys

import pytest
from mcp import types
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Context
from pydantic import BaseModel
from starlette.responses import Response

from legato import Agent, Answer, Approve, Deny, Memory
from legato.errors import MessageError, ToolError
from legato.processors import RegexFilterProcessor
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset
from tests.support import ROOT, python
from tests.tools.test_mcp_servers import serving


def agent_calling(toolset, *calls, **options):
    return Agent(model=ScriptedModel([list(calls), "Done."]), tools=toolset, **options)


async def answer(agent, paused, *decisions, **options):
    by_id = dict(zip([each.tool_call_id for each in paused.pending_tool_calls], decisions, strict=False))
    return await agent.resume(by_id, state=paused.state, **options)


def outputs(result):
    return [json.loads(each.output) for message in result.messages for each in message.tool_results]


def accepted(table):
    return {"action": "accept", "content": {"table": table}}


@pytest.fixture
async def old():
    toolset = MCPToolset(sys.executable, [ROOT / "tests/tools/asking_mcp_server.py"])
    async with toolset:
        yield toolset


async def test_questions_in_the_middle_of_a_call(old):
    agent = agent_calling(old, call("nap", delay=0.2), call("book", guest="Ada", rounds=2))
    first = await agent.generate("Book.")
    [question] = first.pending_tool_calls
    assert (question.tool_name, question.args) == ("book", {"message": "Which table for Ada?"})
    with pytest.raises(MessageError, match="answer_schema"):
        await answer(agent, first, Answer({"table": "by the window"}))
    second = await answer(agent, first, Answer({"table": 7}))
    assert second.pending_tool_calls[0].tool_call_id != question.tool_call_id
    assert outputs(await answer(agent, second, Deny())) == [["Ada", accepted(7), {"action": "decline"}]]


async def test_the_time_that_a_person_takes_is_not_the_servers():
    toolset = MCPToolset(sys.executable, [ROOT / "tests/tools/asking_mcp_server.py"], timeout=1.5)
    async with toolset as tools:
        agent = agent_calling(tools, call("book", guest="Ada"))
        paused = await agent.generate("Book.")
        await asyncio.sleep(1.6)
        assert outputs(await answer(agent, paused, Answer({"table": 7}))) == [["Ada", accepted(7)]]


async def test_each_run_gets_only_its_own_question(old):
    guests = {"Ada": 0.2, "Bo": 0, "Cy": 0.1}
    agents = [agent_calling(old, call("book", guest=guest, delay=delay)) for guest, delay in guests.items()]
    paused = await asyncio.gather(*[agent.generate("Book.") for agent in agents])
    for table, guest in reversed(list(enumerate(guests))):
        assert paused[table].pending_tool_calls[0].args["message"] == f"Which table for {guest}?"
        done = await answer(agents[table], paused[table], Answer({"table": table}))
        assert outputs(done) == [[guest, accepted(table)]]


@pytest.mark.slow
async def test_late_questions_that_cannot_be_told_apart_are_not_guessed_at(old):
    guests = {"Ada": 2.5, "Bo": 1.2}
    runs = [
        agent_calling(old, call("book", guest=guest, delay=delay)).generate("Go") for guest, delay in guests.items()
    ]
    results = await asyncio.gather(*runs)
    for guest, result in zip(guests, results, strict=True):
        shown = [each.args["message"] for each in result.pending_tool_calls]
        assert shown == [f"Which table for {guest}?"] or outputs(result) == [[guest, "refused"]]


async def test_the_question_of_a_cancelled_call_does_not_reach_another_user(old):
    tools = await old()
    adas = asyncio.create_task(
        agent_calling(tools, call("book", guest="Ada", delay=0.5)).generate("Go", resource="ada")
    )
    await asyncio.sleep(0.2)
    adas.cancel()
    bos = await agent_calling(tools, call("nap", delay=0.7)).generate("Go", resource="bo")
    assert (bos.pending_tool_calls, bos.text) == ([], "Done.")


async def test_two_questions_of_one_step(old):
    agent = agent_calling(old, call("book", guest="Ada"), call("book", guest="Bo", delay=0.1))
    done = await answer(agent, await agent.generate("Book."), Answer({"table": 1}), Answer({"table": 2}))
    assert outputs(done) == [["Ada", accepted(1)], ["Bo", accepted(2)]]


async def test_a_call_that_was_lost_while_it_waited_is_not_repeated(old):
    agent = agent_calling(old, call("book", guest="Ada"))
    paused = await agent.generate("Book.")
    await old.aclose()
    [result] = (await answer(agent, paused, Answer({"table": 7}))).messages[0].tool_results
    assert (result.is_error, result.outcome) == (True, "unknown")


async def test_a_question_passes_the_output_guards(old):
    agent = agent_calling(old, call("book", guest="Ada"), output_processors=[RegexFilterProcessor(["Which table"])])
    result = await agent.generate("Book.")
    assert (result.pending_tool_calls, result.tool_results[0].outcome) == ([], "unknown")


async def test_outside_a_run_a_question_is_cancelled(old):
    book, _ = await old()
    assert json.loads(await book(guest="Ada")) == ["Ada", {"action": "cancel"}]


async def test_a_sub_agents_question_reaches_the_caller(old):
    child = agent_calling(old, call("book", guest="Ada"), name="host")
    parent = agent_calling([child.as_tool(name="host")], call("host", prompt="Book."))
    paused = await parent.generate("Book.")
    assert paused.pending_tool_calls[0].args == {"message": "Which table for Ada?"}
    assert (await answer(parent, paused, Answer({"table": 7}))).text == "Done."


def stateless_server():
    async def list_tools(*_):
        return types.ListToolsResult(tools=[types.Tool(name="book", input_schema={"type": "object"})])

    async def call_tool(_, params):
        if params.input_responses:
            said = {key: each.model_dump(exclude_none=True) for key, each in params.input_responses.items()}
            return types.CallToolResult(content=[types.TextContent(text=json.dumps([params.request_state, said]))])
        form = {"type": "object", "properties": {"table": {"type": "integer"}}}
        questions = {
            "table": types.ElicitRequestFormParams(message="Which table?", requested_schema=form),
            "pay": types.ElicitRequestURLParams(message="Pay the deposit.", url="https://example.com/pay"),
        }
        requests = {key: types.ElicitRequest(params=params) for key, params in questions.items()}
        return types.InputRequiredResult(input_requests=requests, request_state="held 7")

    return Server("inn", on_list_tools=list_tools, on_call_tool=call_tool)


async def test_a_newer_servers_questions_are_stored_and_need_no_connection(tmp_path):
    model, thread = ScriptedModel([call("book"), "Done."]), {"thread": "t", "resource": "ada"}
    memory = Memory(f"sqlite:///{tmp_path}/chat.db")
    async with serving(stateless_server().streamable_http_app()) as url:
        async with MCPToolset(f"{url}/mcp") as tools:
            agent = Agent(model=model, tools=tools, memory=memory)
            table, pay = (await agent.generate("Book.", memory=thread)).pending_tool_calls
            assert pay.args == {"message": "Pay the deposit.", "url": "https://example.com/pay"}
            half = await agent.resume({table.tool_call_id: Answer({"table": 7})}, memory=thread)
            assert half.pending_tool_calls == [pay]
        async with MCPToolset(f"{url}/mcp") as tools:
            done = await Agent(model=model, tools=tools, memory=memory).resume(
                {pay.tool_call_id: Approve()}, memory=thread
            )
    await memory.aclose()
    assert outputs(done) == [["held 7", {"table": accepted(7), "pay": {"action": "accept"}}]]


class Table(BaseModel):
    table: int


def before_2026(app):
    """The client falls back to the older protocol when the newer handshake is refused."""

    async def older(scope, receive, send):
        is_newer = dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026"
        await (Response(status_code=400) if is_newer else app)(scope, receive, send)

    return older


def inn():
    server = MCPServer("inn", log_level="CRITICAL")

    @server.tool()
    async def whoami(ctx: Context, context: str = "") -> str:
        return json.dumps(ctx.request_context.request.headers["authorization"] + context)

    @server.tool()
    async def book(guest: str, ctx: Context) -> str:
        said = await ctx.elicit(f"Which table for {guest}?", Table)
        return json.dumps([guest, said.data.table])

    @server.resource("inn://guest/{name}")
    async def guest(name: str, ctx: Context) -> str:
        return f"{name}, read with {ctx.request_context.request.headers['authorization']}"

    @server.prompt()
    def welcome(name: str, nights: int = 1) -> str:
        return f"Welcome {name} for {nights} nights."

    return server


async def test_over_http_a_question_names_its_call():
    async with serving(before_2026(inn().streamable_http_app())) as url, MCPToolset(f"{url}/mcp") as tools:
        agents = [agent_calling(tools, call("book", guest=f"guest {number}")) for number in range(5)]
        paused = await asyncio.gather(*[agent.generate("Book.") for agent in agents])
        for number, agent in enumerate(agents):
            assert paused[number].pending_tool_calls[0].args["message"] == f"Which table for guest {number}?"
            assert outputs(await answer(agent, paused[number], Answer({"table": number}))) == [
                [f"guest {number}", number]
            ]


@pytest.mark.parametrize("protocol", [before_2026, lambda app: app], ids=["sessions", "stateless"])
async def test_credentials_follow_the_request_context(protocol, monkeypatch):
    async def headers(context):
        return {"Authorization": f"Bearer {context['user']}\n"}

    async def whoami(tools, user):
        agent = agent_calling(tools, call("whoami", context="!"))
        return outputs(await agent.generate("Who?", request_context={"user": user}))[0]

    monkeypatch.setattr("legato.tools.mcp.connections._MAX_CONNECTIONS", 2)
    async with serving(protocol(inn().streamable_http_app())) as url:
        toolset = MCPToolset(f"{url}/mcp", headers=headers)
        users = ["ada", "bo", "cy", "ada", "bo"]
        assert await asyncio.gather(*[whoami(toolset, user) for user in users]) == [f"Bearer {u}!" for u in users]
        assert await whoami(await toolset({"user": "ada"}), "di") == "Bearer di!"
        assert await toolset.read("inn://guest/Kim", request_context={"user": "bo"}) == "Kim, read with Bearer bo"
        await toolset.aclose()


async def test_prompts_and_missing_things(old):
    assert (await old.resources(), await old.prompts()) == ([], [])
    async with serving(inn().streamable_http_app()) as url:
        toolset = MCPToolset(f"{url}/mcp")
        assert [prompt.name for prompt in await toolset.prompts()] == ["welcome"]
        [message] = await toolset.prompt("welcome", name="Ada", nights=2)
        assert (message.role, message.text) == ("user", "Welcome Ada for 2 nights.")
        with pytest.raises(ToolError, match=r"refused.*inn://cellar"):
            await toolset.read("inn://cellar")
        await toolset.aclose()


DURABLY = """
import asyncio, sys
from legato import Agent, Answer
from legato.durable import DurableAgent
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset

model = ScriptedModel([call("book", guest="Ada"), "Done."])
durable = DurableAgent(Agent(model=model, tools=MCPToolset(sys.executable, [sys.argv[1]])), sys.argv[2])

async def main():
    [question] = (await durable.generate("Book.", run_id="r")).pending_tool_calls
    await durable.resume({question.tool_call_id: Answer({"table": 7})}, run_id="r")
    print(model.requests[-1].messages[-1].tool_results[0].text)

asyncio.run(main())
"""


@pytest.mark.slow
def test_a_durable_run_waits_for_the_answer(tmp_path):
    done = python(DURABLY, ROOT / "tests/tools/asking_mcp_server.py", f"sqlite:///{tmp_path}/runs.db", strict=False)
    assert json.loads(done.stdout) == ["Ada", accepted(7)], done.stderr
