import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from legato import AbortSignal, Agent, ToolSearch
from legato.errors import AbortError, OptionError, ToolError
from legato.testing import ScriptedModel, call
from legato.tools.mcp import MCPToolset
from tests.knowledge.conftest import WordEmbedder
from tests.support import ROOT, legato, python
from tests.support.postgres import free_port
from tests.support.provider import eventually

SERVER = ROOT / "tests" / "tools" / "mcp_server.py"
both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@asynccontextmanager
async def started(transport, arguments, port_flag=(), cwd=None):
    process = None
    if transport == "stdio":
        toolset = MCPToolset(sys.executable, arguments, cwd=cwd)
    else:
        process = subprocess.Popen([sys.executable, *arguments, *port_flag, str(port := free_port())], cwd=cwd)
        toolset = MCPToolset(f"http://127.0.0.1:{port}/mcp")
    try:
        await eventually(lambda: not process or is_listening(port), 60)
        yield toolset
    finally:
        await toolset.aclose()
        if process:
            process.kill()
            process.wait()


@both_transports
async def test_a_servers_tools(transport, tmp_path):
    async with started(transport, [SERVER, tmp_path]) as toolset:
        model = ScriptedModel(
            [[call("add", a=1), call("picture"), call("fail")], "ok", call("hang"), call("die"), call("add", a=2), "ok"]
        )
        agent, signal = Agent(model=model, tools=toolset), AbortSignal()
        added, picture, failed = (await agent.generate("hi")).tool_results
        assert len(model.requests[0].tools) == 7
        assert (added.output, len(picture.files[0].data), failed.is_error, failed.output) == (
            "2",
            2_000_000,
            True,
            "No such order.",
        )

        hanging = asyncio.create_task(agent.generate("hi", abort_signal=signal))
        await eventually((tmp_path / "started").exists)
        signal.abort()
        with pytest.raises(AbortError):
            await hanging
        await eventually((tmp_path / "cancelled").exists)

        died, after = agent.generate_sync("hi").tool_results
        assert "unknown" in died.output
        assert after.output == "3" if transport == "stdio" else "cannot be reached" in after.output


@both_transports
@pytest.mark.slow
async def test_an_agent_as_an_mcp_tool(transport, tmp_path):
    script = "['Mild.', {'text': 'Cu', 'finish_reason': 'length'}]"
    (tmp_path / "app.py").write_text(
        f"import legato\nprint('noise')\nagent = legato.Agent(name='scout', model=legato.testing.ScriptedModel({script}))"
    )
    async with (
        started(transport, ["-m", "legato", "mcp", "app:agent"], ["--port"], tmp_path) as toolset,
        toolset as [scout],
    ):
        assert (scout.name, await scout(prompt="Weather?")) == ("scout", "Mild.")
        with pytest.raises(ToolError, match="length"):
            await scout(prompt="More?")


@pytest.mark.slow
def test_two_agents_of_one_name_are_refused(tmp_path):
    (tmp_path / "app.py").write_text(
        "import legato\na, b = (legato.Agent(model=legato.testing.ScriptedModel([])) for _ in 'ab')"
    )
    assert "a name of its own" in legato("mcp", "app:a", "app:b", cwd=tmp_path).stderr


async def test_a_server_that_cannot_start():
    with pytest.raises(ToolError, match="cannot be reached"):
        await Agent(model=ScriptedModel([]), tools=MCPToolset("no-such-program")).generate("hi")


async def test_the_error_says_which_of_several_toolsets_is_down(tmp_path):
    working = MCPToolset(sys.executable, [SERVER, tmp_path])
    agent = Agent(model=ScriptedModel([]), tools=[working, MCPToolset("no-such-program", ["--key=hunter2"])])
    async with working:
        with pytest.raises(ToolError, match=r"tools\[1\].*cannot be reached") as raised:
            await agent.generate("hi")
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_a_program_exits_cleanly_without_closing(tmp_path):
    program = "import asyncio, sys\nfrom legato.tools.mcp import MCPToolset\nprint(len(asyncio.run(MCPToolset(sys.executable, sys.argv[1:])())))"
    done = python(program, SERVER, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7\n", "")


ACROSS_A_FORK = """
import asyncio, os, sys
from legato.tools.mcp import MCPToolset

toolset = MCPToolset(sys.executable, sys.argv[1:])

def count():
    print(len(asyncio.run(asyncio.wait_for(toolset(), 60))), flush=True)

count()
if os.fork() == 0:
    count()
    asyncio.run(toolset.aclose())
    os._exit(0)
os.wait()
count()
"""


@pytest.mark.slow
def test_a_forked_child_connects_for_itself(tmp_path):
    done = python(ACROSS_A_FORK, SERVER, tmp_path, strict=False)
    assert (done.returncode, done.stdout) == (0, "7\n7\n7\n"), done.stderr


FROM_FOUR_THREADS = """
import asyncio, sys, threading
from concurrent.futures import ThreadPoolExecutor
from legato.tools.mcp import MCPToolset

toolset = MCPToolset(sys.executable, sys.argv[1:])
barrier = threading.Barrier(4)

async def count_tools():
    barrier.wait()
    async with asyncio.timeout(30):
        return len(await toolset())

with ThreadPoolExecutor(4) as pool:
    print(*pool.map(lambda _: asyncio.run(count_tools()), range(4)))
print([thread.name for thread in threading.enumerate()].count("legato-mcp"))
"""


@pytest.mark.slow
def test_threads_that_begin_together_share_one_loop(tmp_path):
    done = python(FROM_FOUR_THREADS, SERVER, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7 7 7 7\n1\n", "")


SHOP = '''
from legato import ToolContext, tool
from legato.messages import File
from legato.workflows import Workflow

def double(n: int) -> dict:
    """Double a number."""
    print("noise", flush=True)
    if n == 0:
        raise RuntimeError("SECRET")
    return {"twice": 2 * n}

@tool(requires_approval=lambda args: args["euros"] > 10)
def refund(euros: int, context: ToolContext) -> list:
    return [f"Refunded {euros}.", File("application/pdf", b"%PDF")]

flow = Workflow("doubling").then(double)
everything = [double, refund, flow]
'''


@pytest.mark.slow
async def test_tools_and_workflows_are_served(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    async with MCPToolset(sys.executable, ["-m", "legato", "mcp", "shop:everything"], cwd=tmp_path) as tools:
        double, refund, flow = tools
        assert (double.description, await double(n=2)) == ("Double a number.", '{"twice":4}')
        assert (flow.name, await flow(inputData=3)) == ("doubling", '{"twice":6}')
        text, file = await refund(euros=5)
        assert "Refunded 5." in text
        assert file.media_type == "application/pdf"
        for failing, arguments, cause in [
            (refund, {"euros": 11}, "approval"),
            (double, {"n": "two"}, "invalid"),
            (double, {"n": 0}, "RuntimeError"),
            (flow, {"inputData": 0}, "failed"),
        ]:
            with pytest.raises(ToolError, match=cause) as raised:
                await failing(**arguments)
            assert "SECRET" not in str(raised.value)


def own_tool() -> str:
    """Say hello."""
    return "hello"


async def test_toolsets_stand_among_other_tools_and_staff_may_approve_theirs(tmp_path):
    first = MCPToolset(sys.executable, [SERVER, tmp_path], prefix="first_")
    second = MCPToolset(sys.executable, [SERVER, tmp_path], prefix="second_", approver="manager")
    async with first as first_tools, second as second_tools:
        assert {(tool.requires_approval, tool.approver) for tool in second_tools} == {(True, "manager")}
        every_name = {tool.name for tool in [*first_tools, *second_tools]} | {"own_tool"}
        model = ScriptedModel(["Hello."])
        await Agent(model=model, tools=[first, own_tool, second]).generate("Hi")
        assert {tool.name for tool in model.requests[0].tools} == every_name
        search = ToolSearch([first, own_tool, second], embedder=WordEmbedder())
        assert {tool.name for tool in await search.find("hello", limit=100)} == every_name
        with pytest.raises(OptionError, match="whole MCPToolset"):
            await Agent(model=model).generate("Hi", toolsets={"more": [first]})
