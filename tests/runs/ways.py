"""The ways of running one agent or workflow, each behind the same few calls."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2

from legato import AbortSignal, Agent, Approve
from legato.durable import DurableAgent, DurableWorkflow
from legato.errors import AbortError
from legato.runs import Runs
from legato.server import create_app
from tests.support.serving import serving

THREAD = {"thread": "t", "resource": "ada"}
RUN_ID = "the-run"


class Direct:
    def __init__(self, subject):
        self.subject = subject
        self.is_agent = isinstance(subject, Agent)
        self.signal = AbortSignal()
        self.seen = []

    async def start(self, text):
        owner = {"memory": THREAD} if self.is_agent else {"resource": "ada"}
        await self._read(self.subject.stream(text, run_id=RUN_ID, abort_signal=self.signal, **owner))

    async def approve(self):
        if self.is_agent:
            decisions = {call.tool_call_id: Approve() for call in self.result.pending_tool_calls}
            await self._read(self.subject.resume_stream(decisions, memory=THREAD, run_id=RUN_ID))
        else:
            await self._read(self.subject.resume_stream(Approve(), snapshot=self.result.snapshot))

    async def stop(self):
        self.signal.abort("it was stopped")

    async def events(self):
        return self.seen

    async def _read(self, stream):
        try:
            async with stream as run:
                async for event in run:
                    self.seen.append(event)
                self.result = await run.result()
        except AbortError:
            pass


class Hosted:
    def __init__(self, runs, name, *, is_agent):
        self.runs, self.name, self.is_agent = runs, name, is_agent

    async def start(self, text):
        owner = {"memory": THREAD} if self.is_agent else {"resource": "ada"}
        await self.runs.start(self.name, text, run_id=RUN_ID, **owner)
        await self.events()

    async def approve(self):
        await self.runs.answer(RUN_ID, {wait.id: Approve() for wait in (await self.runs.get(RUN_ID)).waits})
        await self.events()

    async def stop(self):
        await self.runs.stop(RUN_ID)

    async def events(self):
        return [entry.event async for entry in self.runs.attach(RUN_ID)]


class Served(Hosted):
    """Every change goes over HTTP. The events are read from the journal, which each wire format is made from."""

    client = None

    async def start(self, text):
        if self.is_agent:
            await self._post(f"agents/{self.name}/stream", messages=text, memory=THREAD, runId=RUN_ID)
        else:
            await self._post(f"workflows/{self.name}/stream?runId={RUN_ID}", inputData=text, resourceId="ada")

    async def approve(self):
        for wait in (await self.client.get("/api/approvals")).json()["approvals"]:
            await self._post(f"approvals/{wait['id']}", approved=True)
        await self.events()

    async def stop(self):
        await self._post(f"agents/{self.name}/runs/{RUN_ID}/abort")

    async def _post(self, path, **body):
        reply = await self.client.post(f"/api/{path}", json=body)
        assert reply.status_code == 200, reply.text


@asynccontextmanager
async def running(way, subject, url):
    """`way` is `direct`, `hosted`, `served`, `durable` or `served durable`."""
    is_agent = isinstance(subject, Agent)
    name = subject.name if is_agent else subject.graph.id
    if way == "direct":
        yield Direct(subject)
        return
    if "durable" in way:
        subject = (DurableAgent if is_agent else DurableWorkflow)(subject, url)
    async with AsyncExitStack() as stack:
        runs = Runs(url, [subject])
        stack.push_async_callback(runs.aclose)
        if "served" not in way:
            yield Hosted(runs, name, is_agent=is_agent)
            return
        app = create_app(**{"agents" if is_agent else "workflows": [subject]}, runs=url)
        server = serving(app)
        address = server.__enter__().url
        stack.push_async_callback(asyncio.to_thread, server.__exit__, None, None, None)
        served = Served(runs, name, is_agent=is_agent)
        served.client = await stack.enter_async_context(httpx2.AsyncClient(base_url=address, trust_env=False))
        yield served
