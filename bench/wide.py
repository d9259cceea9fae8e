"""Every feature through each interface, on an input of a usual size and on one ten times as large.

python bench/wide.py [WORD...]      # only the cases whose name has all of these words; Linux only

The model is a script. A figure is the CPU of this process and its children, so over HTTP it includes the client.
"""

import asyncio
import gc
import json
import os
import socket
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, chdir, contextmanager
from pathlib import Path

import aiohttp
import uvicorn
from wide_app import URL, WORDS, Model, add_one, agent_with, asking, each, embed, look, prose

from legato import Agent, Answer, Approve, Memory, Tool, ToolSearch, forget
from legato.evals import Case, evaluate
from legato.knowledge import Knowledge
from legato.processors import CompactionProcessor, PIIDetector
from legato.runlog import RunLog
from legato.runs import Runs
from legato.server import create_app
from legato.workflows import Workflow
from legato.workspace import Workspace

THREAD = {"thread": "t", "resource": "ada"}
CASES = []


def case(size):
    """Register a case with its usual size. Its name is its docstring, and it times what is inside `timed()`."""

    def register(function):
        CASES.append((function.__doc__, size, function))
        return function

    return register


async def long_thread(messages):
    memory = Memory(URL)
    for _ in range(messages // 2):
        await memory.append("t", [prose(10), {"role": "assistant", "content": prose(40)}], resource="ada")
    return memory


async def full_log(runs):
    log = RunLog(URL, max_waiting=10**6)
    agent = agent_with(Model(), run_log=log)
    for number in range(runs):
        result = await agent.generate(prose(10), resource=f"user{number % 50}")
        if number % (runs // 20) == 0:
            await log.flush()
            await log.add_feedback(result.run_id, 0, by="ada")
    await log.flush()
    return log


def transcript(messages):
    roles = ("assistant", "user")
    return [{"id": f"m{n}", "role": roles[n % 2], "content": prose(30)} for n in range(1, messages)]


@asynccontextmanager
async def served(*agents, **options):
    """Gives a function that posts a body, or without a body gets a path."""
    listener = socket.create_server(("127.0.0.1", 0))
    app = create_app(agents, runs=URL, max_steps=1000, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    async with aiohttp.ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as session:

        async def send(path, body=None):
            async with session.request("GET" if body is None else "POST", f"/api{path}", json=body) as reply:
                text = await reply.text()
            assert reply.status == 200, text[:500]
            return text

        await send("/agents")
        yield send
    server.should_exit = True
    await serving


async def command(*arguments, text=""):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "legato", *arguments, env=environment, **pipes)
    _, errors = await process.communicate(text.encode())
    assert process.returncode == 0, errors.decode()[-1000:]


# Python


@case(2000)
async def _(size, timed):
    """Python: words in a hosted stream, and again from the store"""
    runs = Runs(URL, [agent_with(Model(words=size))])
    with timed():
        run = await runs.start("desk", "Hi")
        for _ in range(2):
            assert len([entry async for entry in runs.attach(run.id)]) > size
    await runs.aclose()


@case(30)
async def _(size, timed):
    """Python: steps of a hosted run with memory and a log"""
    log = RunLog(URL)
    runs = Runs(URL, [agent_with(Model(steps=size), memory=Memory(URL), run_log=log)])
    with timed():
        await runs.wait((await runs.start("desk", "Hi", memory=THREAD)).id)
        await log.flush()
    await runs.aclose()


@case(30)
async def _(size, timed):
    """Python: steps with guards and compaction"""
    guards = [PIIDetector(), CompactionProcessor(1500, model=Model())]
    agent = agent_with(Model(steps=size), input_processors=guards, output_processors=[PIIDetector()])
    with timed():
        await agent.generate("Hi")


@case(30)
async def _(size, timed):
    """Python: approvals in one step, answered together"""
    runs = Runs(URL, [agent_with(Model(steps=1, width=size, tool_name="pay"), memory=Memory(URL))])
    with timed():
        run = await runs.start("desk", "Hi", memory=THREAD)
        await runs.wait(run.id)
        await runs.answer(run.id, {wait.id: Approve() for wait in await runs.waits()})
        assert (await runs.wait(run.id)).finish_reason == "stop"
    await runs.aclose()


@case(30)
async def _(size, timed):
    """Python: sub-agents in the background"""
    child = Agent(name="child", model=Model()).as_tool(name="child", background=True)
    model = Model(steps=1, width=size, tool_name="child", args={"prompt": "Go."})
    with timed():
        await Agent(model=model, tools=[child]).generate("Hi", stop_when=lambda steps: len(steps) > 1)


@case(200)
async def _(size, timed):
    """Python: tools behind a search, in twenty runs"""
    tools = [Tool(name=f"tool{number}", description=prose(20), execute=look) for number in range(size)]
    model = Model(steps=1, tool_name="search_tools", args={"query": prose(4)})
    agent = Agent(model=model, tool_search=ToolSearch(tools, embedder=embed))
    await agent.generate("Hi")
    with timed():
        for _ in range(20):
            await agent.generate("Hi")


@case(500)
async def _(size, timed):
    """Python: items of a hosted workflow with a log"""
    log = RunLog(URL)
    runs = Runs(URL, [Workflow("each", run_log=log).foreach(add_one, concurrency=10)])
    with timed():
        await runs.wait((await runs.start("each", list(range(size)))).id)
        await log.flush()
    await runs.aclose()


@case(100)
async def _(size, timed):
    """Python: waiting items of a hosted workflow, of which twenty are answered one by one"""
    runs = Runs(URL, [asking])
    run = await runs.start("asking", list(range(size)))
    await runs.wait(run.id)
    waits = (await runs.get(run.id)).waits
    with timed():
        for wait in waits[:20]:
            await runs.answer(run.id, {wait.id: Answer(1)})
            await runs.wait(run.id)
    await runs.aclose()


@case(200)
async def _(size, timed):
    """Python: cases of an evaluation"""
    with timed():
        await evaluate(agent_with(Model()), [Case(prose(10), expected="x") for _ in range(size)])


@case(500)
async def _(size, timed):
    """Python: runs in a log, read by twenty filtered pages and sums"""
    log = await full_log(size)
    with timed():
        for _ in range(5):
            await log.runs(feedback={"thumbs": 0}, limit=20)
            await log.runs(text=WORDS[0], limit=1)
            await log.runs(resource="user1", limit=10)
            await log.totals("resource")


@case(300)
async def _(size, timed):
    """Python: messages that are forgotten"""
    await long_thread(size)
    with timed():
        await forget(URL, resource="ada")


@case(20_000)
async def _(size, timed):
    """Python: words of a document that is added and searched"""
    docs = Knowledge(URL, embedder=embed)
    text = "\n\n".join(prose(50) for _ in range(size // 50))
    with timed():
        await docs.add(text)
        await docs.search(prose(4))


@case(300)
async def _(size, timed):
    """Python: files in a workspace that is searched"""
    for number in range(size):
        Path(f"{number}.txt").write_text(prose(500))
    model = Model(steps=1, tool_name="grep", args={"pattern": "no such words"})
    with timed():
        await Agent(model=model, workspace=Workspace(".")).generate("Hi")


# HTTP


def ui_message(message):
    return {"id": message["id"], "role": message["role"], "parts": [{"type": "text", "text": message["content"]}]}


BODIES = {
    "stream": lambda messages: {"messages": messages},
    "stream-legacy": lambda messages: {"messages": messages},
    "chat": lambda messages: {"id": "t", "messages": [ui_message(message) for message in messages]},
    "ag-ui": lambda messages: {"threadId": "t", "runId": uuid.uuid4().hex, "messages": messages},
}


def add_cases_of_route(route, body_of):
    def add(what, size, model_of, messages_of):
        async def run(size, timed):
            async with served(agent_with(model_of(size))) as send:
                body = body_of(messages_of(size))
                with timed():
                    await send(f"/agents/desk/{route}", body)

        CASES.append((f"HTTP {route}: {what}", size, run))

    add("words of a reply", 2000, lambda size: Model(words=size), lambda size: transcript(2))
    add("steps", 30, lambda size: Model(steps=size), lambda size: transcript(2))
    add("messages that the client keeps", 200, lambda size: Model(), transcript)


for route, body_of in BODIES.items():
    add_cases_of_route(route, body_of)


@case(200)
async def _(size, timed):
    """HTTP ag-ui: messages of a thread that the client sends again"""
    memory, messages = Memory(URL), transcript(size)
    await memory.append("t", messages[:-1], resource="ada")
    async with served(agent_with(Model(), memory=memory)) as send:
        with timed():
            await send("/agents/desk/ag-ui", BODIES["ag-ui"](messages) | {"forwardedProps": {"resourceId": "ada"}})


@case(300)
async def _(size, timed):
    """HTTP: messages of a thread, in twenty turns and pages"""
    async with served(agent_with(Model(), memory=await long_thread(size))) as send:
        with timed():
            for _ in range(20):
                await send("/agents/desk/generate", {"messages": "Hi", "memory": THREAD})
                await send("/memory/threads/t/messages?agentId=desk&resourceId=ada&perPage=40&page=2")


@case(500)
async def _(size, timed):
    """HTTP: items of a workflow that is streamed and then read"""
    async with served(workflows=[each]) as send:
        with timed():
            await send("/workflows/each/stream?runId=r", {"inputData": list(range(size))})
            await send("/workflows/each/runs/r")


@case(50)
async def _(size, timed):
    """HTTP: waiting runs, in twenty pages of the inbox"""
    async with served(agent_with(Model(steps=10**6, tool_name="pay"))) as send:
        for _ in range(size):
            await send("/agents/desk/generate", {"messages": "Hi"})
        with timed():
            for _ in range(20):
                await send("/approvals")


# The command line


@case(100_000)
async def _(size, timed):
    """Command run: words on standard input"""
    text = prose(size)
    with timed():
        await command("run", "wide_app:agent", text=text)


@case(1000)
async def _(size, timed):
    """Command run: items of a workflow"""
    with timed():
        await command("run", "wide_app:each", "--input", json.dumps(list(range(size))))


@case(300)
async def _(size, timed):
    """Command eval: cases, with a report"""
    Path("cases.csv").write_text("input,expected\n" + "".join(f"{prose(10)},x\n" for _ in range(size)))
    with timed():
        await command("eval", "wide_app:agent", "cases.csv", "--json", "all.json", "--report", "report.html")


@case(20)
async def _(size, timed):
    """Command batch: rows"""
    Path("rows.csv").write_text("input\n" + "".join(f"{prose(10)}\n" for _ in range(size)))
    with timed():
        await command("batch", "wide_app:agent", "rows.csv", "-o", "out.jsonl")


@case(300)
async def _(size, timed):
    """Command runs: runs that are exported"""
    await full_log(size)
    with timed():
        await command("runs", "export", "cases.jsonl", "--log", "app.db", "-n", str(size))


@case(300)
async def _(size, timed):
    """Command memory: messages that are exported and imported"""
    await long_thread(size)
    with timed():
        await command("memory", "export", URL, "all.jsonl")
        await command("memory", "import", "sqlite:///other.db", "all.jsonl")


@case(30)
async def _(size, timed):
    """Command knowledge: files that are synced"""
    Path("files").mkdir()
    for number in range(size):
        Path(f"files/{number}.html").write_text(f"<h1>{prose(3)}</h1>" + f"<p>{prose(50)}</p>" * 10)
    Path("app.py").write_text(
        f"from legato.knowledge import Knowledge\nfrom wide_app import embed\ndocs = Knowledge({URL!r}, embedder=embed)"
    )
    with timed():
        await command("knowledge", "sync", "app:docs", "files")


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure(function, size):
    """The milliseconds of CPU that a case takes, in a folder of its own."""
    spent = []

    @contextmanager
    def timed():
        gc.collect()
        gc.freeze()  # Otherwise one pass over all that the imports have made falls into some case by chance.
        before = cpu_seconds()
        yield
        spent.append(cpu_seconds() - before)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        asyncio.run(function(size, timed))
    return sum(spent) * 1000


def main(words):
    print("| Case | Size | CPU | At ten times the size | Growth |\n|---|---|---|---|---|")
    for name, size, function in CASES:
        if all(word in name for word in words):
            small = min(measure(function, size) for _ in range(2))  # The first round also imports.
            large = measure(function, size * 10)
            print(f"| {name} | {size:,} | {small:,.0f} ms | {large:,.0f} ms | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
