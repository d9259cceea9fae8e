"""`resource` and `tenant` reach everything that a run starts."""

import asyncio

import pytest

from legato import Agent, Approve, ToolContext, tool, wait_for_background
from legato.errors import ConfigError, ResumeError, ThreadAccessError
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow

ADA = {"resource": "acme:ada", "tenant": "acme"}


@pytest.fixture
def seen():
    return []


@pytest.fixture
def witness(seen):
    """Makes an agent whose guard and tool both note whom they act for."""

    class Notes:
        def process_input(self, messages, context):
            seen.append((context.resource, context.tenant))

    def note(context: ToolContext) -> str:
        seen.append((context.resource, context.tenant))
        return "noted"

    return lambda **options: Agent(
        name="witness", model=ScriptedModel([call("note"), "ok"]), tools=[note], input_processors=[Notes()], **options
    )


async def test_the_owner_reaches_sub_agents_steps_and_tasks(witness, seen):
    tasks = []

    async def later(**owner):
        await asyncio.sleep(0.01)
        await witness().generate("Hi", **owner)

    async def start() -> str:
        tasks.append(asyncio.create_task(later()))
        return "started"

    async def function_step(text: str, context: StepContext) -> str:
        seen.append((context.resource, context.tenant))
        return (await witness().generate(text)).text

    flow = Workflow("flow").then(function_step).then(witness())
    tools = [witness().as_tool(name="child"), flow.as_tool(name="flow"), start]
    model = ScriptedModel([[call("child", prompt="Hi"), call("flow", inputData="Hi"), call("start")], "done"])
    await Agent(model=model, tools=tools).generate("Go.", **ADA)
    await tasks[0]
    assert seen == [("acme:ada", "acme")] * 9


async def test_the_owner_reaches_a_scorers_judge(witness, seen):
    class Judges:
        async def run(self, *, input, output, request_context=None):
            await witness().generate(output.text)

    await Agent(model=ScriptedModel(["ok"]), scorers=[Judges()]).generate("Hi", **ADA)
    await wait_for_background()
    assert seen == [("acme:ada", "acme")] * 2


async def test_a_worker_that_a_tool_started_can_serve_someone_else(witness, seen):
    go, tasks = asyncio.Event(), []

    async def worker():
        await go.wait()
        await witness().generate("Hi", resource="bob")

    async def start() -> str:
        tasks.append(asyncio.create_task(worker()))
        return "started"

    await Agent(model=ScriptedModel([call("start"), "done"]), tools=[start]).generate("Go.", **ADA)
    go.set()
    await tasks[0]
    assert seen == [("bob", None)] * 2


async def test_a_resumed_workflow_keeps_its_tenant(witness, seen):
    @tool(requires_approval=True)
    def confirm(text: str, context: ToolContext) -> str:
        return context.tenant

    flow = Workflow("flow").then(confirm).then(witness())
    paused = await flow.start("Hi", **ADA)
    with pytest.raises(ResumeError, match="another tenant"):
        await flow.resume(Approve(), snapshot=paused.snapshot, tenant="globex")
    result = await flow.resume(Approve(), snapshot=paused.snapshot)
    assert (result.steps["confirm"].output, seen) == ("acme", [("acme:ada", "acme")] * 2)


async def test_the_resource_and_the_threads_owner_agree(witness, new_memory):
    memory = new_memory()
    await witness(memory=memory).generate("Hi", resource="ada", memory={"thread": "t"})
    assert len(await memory.messages("t", resource="ada")) == 4
    with pytest.raises(ConfigError, match=r"'ada'.*'bob' differ"):
        await witness(memory=memory).generate("Hi", resource="ada", memory={"thread": "t", "resource": "bob"})


@pytest.mark.parametrize("owner", [{"tenant": ""}, {"resource": ["ada"]}, {"tenant": "x" * 300}])
async def test_a_bad_owner_is_refused(witness, owner):
    with pytest.raises(ConfigError, match=next(iter(owner))):
        await witness().generate("Hi", **owner)
    with pytest.raises(ConfigError, match=next(iter(owner))):
        await Workflow("flow").then(witness()).start("Hi", **owner)


async def test_the_first_write_that_names_both_binds_the_resource(witness, seen, new_memory):
    thread = {"thread": "t", "resource": "acme:ada"}
    for tenant in (None, "acme", None):
        await witness(memory=new_memory()).generate("Hi", memory=thread, tenant=tenant)
    assert [tenant for _, tenant in seen] == [None] * 2 + ["acme"] * 4
    with pytest.raises(ThreadAccessError, match="another tenant"):
        await witness(memory=new_memory()).generate("Hi", memory=thread | {"thread": "new"}, tenant="globex")
    with pytest.raises(ThreadAccessError, match="another tenant"):
        await new_memory().append("t", "Hi", resource="acme:ada", tenant="globex")
    assert len(seen) == 6


async def test_of_two_tenants_at_once_one_gets_the_resource(new_memory):
    writes = [new_memory().create_thread(tenant, resource="ada", tenant=tenant) for tenant in ("acme", "globex")]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Thread", "ThreadAccessError"]
