"""Durable runs that earlier code left half done are finished, with no tool or step repeated."""

import sys

from legato import Approve
from legato.workflows import Workflow
from tests.durable.app import Total, outputs
from tests.durable.shop import by_step
from tests.released.test_released import restore


async def finish_two_typed_runs(app):
    sys.modules["durable_app"] = sys.modules[Total.__module__]  # The sample names its schema by this module.
    Total.__module__ = "durable_app"
    options = {"structured_output": {"schema": Total}}
    results = [await app.durable.generate("Buy.", run_id=run_id, **options) for run_id in ("finished", "killed")]
    assert (results[0].agent_name, results[0].cost > 0) == ("shop", True)
    return [[result.object.total, result.tool_results[0].output] for result in results]


def test_durable_runs_version_1(local_shop, provider):
    """One run had finished, and the other was killed after its first tool."""
    restore("durable-v1.sqlite.sql", local_shop.url)
    provider.otherwise = by_step(None, '{"total": 4}')
    assert local_shop.run(finish_two_typed_runs) == [[3, "a ok"], [4, "a ok"]]
    assert (len(provider.requests), local_shop.effects()) == (1, {})


def shown(result):
    return [each.outcome if each.is_error else each.output for each in result.tool_results]


async def finish_the_runs_of_version_1(app):
    durable = app.durable
    threads = {name: {"thread": name, "resource": "u"} for name in ("t1", "t2", "t3", "t4")}
    results = [
        await durable.generate("Buy.", run_id="in-a-tool", memory=threads["t1"]),
        await durable.generate("Buy.", run_id="between-steps", memory=threads["t2"], save_per_step=True),
        await durable.generate("Buy.", run_id="in-turn", tool_concurrency=1),
        await durable.resume({"c2": Approve()}, run_id="paused"),
        await durable.resume({"c2": Approve()}, run_id="paused-thread"),
        await durable.resume({"c2": Approve()}, run_id="in-an-approved-tool"),
        await durable.generate("Buy.", run_id="failed"),
        await durable.generate("Refund.", run_id="queued"),
    ]
    assert {result.text for result in results} == {"done"}
    last_texts = {(await app.memory.messages(name, resource="u"))[-1].text for name in threads}
    return [shown(result) for result in results], last_texts


def test_unfinished_runs_of_version_1(local_shop, provider):
    """Each run's id says where it was killed, or how it was left."""
    restore("durable-v1-unfinished.sqlite.sql", local_shop.url)
    restore("durable-v1-unfinished-memory.sqlite.sql", f"sqlite:///{local_shop.folder}/memory.db")
    provider.otherwise = "done"
    results, last_texts = local_shop.run(finish_the_runs_of_version_1)
    assert results == [
        ["a ok", "unknown"],
        ["b ok"],
        ["d ok", "unknown", "f ok"],
        ["h ok"],
        ["h ok"],
        ["unknown"],
        ["i ok"],
        [],
    ]
    assert (local_shop.effects(), len(provider.requests), last_texts) == ({"charge f": 1, "refund h": 2}, 8, {"done"})


def sample_workflow(app):
    flow = Workflow("sample").then(app.step("pick")).then(app.question("confirm")).then(app.plain_agent("clerk"))
    return app.durably(flow)


async def finish_the_workflow(app):
    return (await sample_workflow(app).resume("yes", run_id="r")).result


async def finish_the_team(app):
    durable = app.durably(app.plain_agent("boss", agents=[app.plain_agent("clerk")]))
    return outputs(await durable.generate("go", run_id="r"))


def test_durable_runs_version_2(local_shop, provider):
    """A sub-agent, and an agent in a workflow that had been answered, were each killed in their second tool."""
    restore("durable-v2.sqlite.sql", local_shop.url)
    provider.otherwise = "done"
    assert (local_shop.run(finish_the_workflow), local_shop.run(finish_the_team)) == ("done", ["done"])
    assert (local_shop.effects(), len(provider.requests)) == ({"look a": 2}, 3)


def test_durable_runs_version_3(local_shop, provider):
    """A sub-agent was killed in its second tool, and a workflow waits for its answer."""
    restore("durable-v3.sqlite.sql", local_shop.url)
    provider.otherwise = "done"
    assert (local_shop.run(answer_the_workflow), local_shop.run(finish_the_team)) == ("done", ["done"])
    assert (local_shop.effects(), len(provider.requests)) == ({"look a": 1}, 3)


async def answer_the_workflow(app):
    return (await sample_workflow(app).resume("yes", run_id="w")).result
