"""Random graphs, interrupted by suspensions, crashes and cancels, end as if nothing had interrupted them."""

import asyncio
import random
from collections import Counter

import msgspec
import pytest

from legato import AbortSignal, Approve, Deny
from legato._json import dumps
from legato.workflows import StepContext, Workflow, step
from legato.workflows.execution.answers import check_answers
from legato.workflows.execution.execution import WorkflowExecution, new_start, read_result
from legato.workflows.records.journal import Journal
from legato.workflows.records.progress import Progress, Record

SEEDS = range(150)


class World:
    """What the steps of one run do besides computing."""

    def __init__(self, seed, *, suspends=False, stop_at=None):
        self.rng = random.Random(seed)
        self.suspends = suspends
        self.stop_at = stop_at
        self.stop = None
        self.begun = 0
        self.finished = Counter()


def number_of(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return sum(position * number_of(item) for position, item in enumerate(value, 1)) % 1009
    return value


def draw_step(rng, depth):
    name = f"s{rng.randrange(10**9)}"
    if depth and rng.random() < 0.4:
        return draw_workflow(rng, depth - 1, name)
    salt, asks, bails = rng.randrange(100), rng.random() < 0.4, rng.random() < 0.05

    async def body(value, context: StepContext):
        world = context.request_context
        world.begun += 1
        if world.begun == world.stop_at:
            world.stop()
        for _ in range(world.rng.randrange(3)):
            await asyncio.sleep(0)
        number = number_of(value)
        if asks and world.suspends:
            if not context.is_resumed:
                context.suspend(number)
            number = context.resume_data - 1  # An answer that reached the wrong step would change the result.
        context.update_state("sum", lambda total: total + number)
        world.finished[context.idempotency_key] += 1
        if bails and context.index is None:  # Which items begin before a bail depends on timing.
            context.bail(number)
        return (number * 31 + salt + context.iteration) % 1009

    return step(body, id=name)


def draw_workflow(rng, depth, name="top"):
    flow = Workflow(name)
    for _ in range(rng.randint(1, 3)):
        kind, size = rng.choice(["then", "parallel", "branch", "loop", "foreach", "sleep"]), rng.randint(1, 3)
        if kind == "then":
            flow = flow.then(draw_step(rng, depth))
        elif kind == "parallel":
            flow = flow.parallel([draw_step(rng, depth) for _ in range(size)])
        elif kind == "branch":
            tests = [lambda value, by=by: number_of(value) % by != 1 for by in range(2, 2 + size)]
            flow = flow.branch([(test, draw_step(rng, depth)) for test in tests])
        elif kind == "loop":
            flow = flow.dountil(draw_step(rng, depth), lambda _, context, size=size: context.iteration >= size)
        elif kind == "foreach":
            flow = flow.map(lambda value, size=size: [number_of(value) + i for i in range(size)])
            flow = flow.foreach(draw_step(rng, depth), concurrency=rng.randint(1, 3))
        else:
            flow = flow.sleep(0)
    return flow


async def undisturbed(seed):
    flow, world = draw_workflow(random.Random(seed), depth=2), World(seed)
    result = await flow.start(seed, state={"sum": 0}, run_id="r", request_context=world)
    assert result.status == "success", result
    return flow, world, result


@pytest.mark.parametrize("seed", SEEDS)
async def test_suspensions_change_nothing(seed):
    flow, calm, expected = await undisturbed(seed)
    world = World(seed + 1, suspends=True)
    result = await flow.start(seed, state={"sum": 0}, run_id="r", request_context=world)
    while result.status == "suspended":
        chosen = world.rng.sample(result.suspended, world.rng.randint(1, len(result.suspended)))
        answers = {each.id: each.payload + 1 for each in chosen}
        result = await flow.resume_many(answers, snapshot=result.snapshot, request_context=world)
    assert (result.result, result.state, world.finished) == (expected.result, expected.state, calm.finished)


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_cancel_leaves_nothing_running(seed):
    flow, calm, _ = await undisturbed(seed)
    if not calm.begun:
        return
    world, signal = World(seed, stop_at=random.Random(seed).randint(1, calm.begun)), AbortSignal()
    world.stop = signal.abort
    tasks_before = asyncio.all_tasks()
    result = await flow.start(seed, state={"sum": 0}, request_context=world, abort_signal=signal)
    assert (result.status, world.begun) == ("cancelled", world.stop_at)
    assert asyncio.all_tasks() == tasks_before


class Log(Journal):
    """Keeps records as JSON, as a database would, and ends the job once at each sleep."""

    is_durable = True

    def __init__(self):
        self.lines = []
        self.deadlines = set()

    async def load(self):
        return [msgspec.json.decode(line, type=Record) for line in self.lines]

    async def save(self, record):
        await asyncio.sleep(0)
        self.lines.append(dumps(record))

    async def sleep_until(self, deadline):
        is_due = deadline in self.deadlines
        self.deadlines.add(deadline)
        return is_due


@pytest.mark.parametrize("seed", SEEDS)
async def test_crashes_repeat_no_recorded_step(seed):
    flow, _, expected = await undisturbed(seed)
    world, log, answers = World(seed + 1, suspends=True), Log(), []
    start = new_start(flow.graph, seed, state={"sum": 0}, run_id="r")
    result = None
    while result is None or result.status != "success":
        progress = Progress(start)
        job = asyncio.create_task(
            WorkflowExecution(flow.graph, progress, answers=answers, journal=log, request_context=world).run()
        )
        world.stop, world.stop_at = job.cancel, world.begun + world.rng.randint(2, 12)
        await asyncio.wait([job])
        if job.cancelled():
            continue
        result = job.result()
        assert (await read_result(flow.graph, progress)).to_dict() == result.to_dict()
        for each in result.suspended[: world.rng.randint(1, 3)]:
            answers += check_answers(flow.graph, progress, [(each.id, each.payload + 1)])
    assert (result.result, result.state) == (expected.result, expected.state)
    finished = Counter(record.key for record in await log.load() if record.status in ("success", "bailed"))
    assert set(finished.values()) == {1}


@pytest.mark.parametrize(("decision", "status", "runs"), [(Approve(), "success", 2), (Deny(), "failed", 1)])
async def test_a_person_decides_on_an_interrupted_step_that_is_not_idempotent(decision, status, runs):
    keys = []

    @step(idempotent=False)
    async def pay(amount: int, context: StepContext) -> None:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            asyncio.current_task().cancel()
            await asyncio.sleep(0)

    graph, log = Workflow("w").then(pay).graph, Log()
    start = new_start(graph, 5)
    await asyncio.wait([asyncio.create_task(WorkflowExecution(graph, Progress(start), journal=log).run())])
    progress = Progress(start)
    [suspension] = (await WorkflowExecution(graph, progress, journal=log).run()).suspended
    assert suspension.kind == "interrupted"
    answers = check_answers(graph, progress, [(None, decision)])
    assert (await WorkflowExecution(graph, Progress(start), answers=answers, journal=log).run()).status == status
    assert keys == [keys[0]] * runs
