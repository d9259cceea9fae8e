"""Runs recorded from Mastra, as checks that work on any way of running a workflow.

`cases/workflow-runs.json` explains its own vocabulary. `DIFFERENCES` has what Legato does where Mastra has a bug or the
two APIs differ.
"""

import asyncio
import copy
import json
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from legato import AbortSignal
from legato.errors import ConfigError
from legato.workflows import StepContext, Workflow, step

RECORDED = json.loads((Path(__file__).parent.parent / "cases" / "workflow-runs.json").read_text())["cases"]
CASES = {case["name"]: case for case in RECORDED if case["name"] != "time_travel_after_failure"}
NEED_A_STORE = {
    "resume_twice_at_once",
    "cancel_suspended",
    "finished_run_cancel_restart_start",
    "restart_after_crash",
    "restart_inside_foreach",
}


def waiting(*paths, **counts):
    return {"status": "suspended", "suspended": [path.split(".") for path in paths], "executions": counts}


def success(result, **counts):
    return {"status": "success", "result": result, "executions": counts}


def raised(**counts):
    return {"raised": "", "executions": counts}


# By case, and then by the index of the action.
DIFFERENCES = {
    "output_unchecked_input_checked": {
        0: {"status": "failed", "error": "output is invalid", "steps": {"a": "failed"}, "executions": {"a": 1, "b": 0}}
    },
    "branch_condition_throws": {0: {"status": "failed", "error": "condition", "executions": {"a": 0, "b": 0}}},
    "same_id_in_two_loops": {0: success(31, a=4, m=1)},
    "retries_rerun_whole_nested": {0: success(2, a=1, b=2)},
    "bail_in_parallel": {0: success(99, a=1, b=1, after=0)},
    "nested_resume_invalid_data": {1: raised(q=1), 2: success(2, q=2)},
    "foreach_concurrent_resume_without_index": {1: raised(q=3)},
    "foreach_unknown_label": {1: raised(q=2)},
    "nested_parallel_both_suspend": {0: waiting("inner.p", "inner.q", p=1, q=1, after=0)},
    "nested_foreach_resume_by_index": {1: waiting("inner.q", q=3), 2: success([11, 22], q=4)},
    "nested_retry_after_resume": {1: success(12, a=1, b=2, q=2)},
    "parallel_bail_and_suspend": {0: waiting("q", b=1, q=1, after=0), 1: success(99, b=1, q=2, after=0)},
    "resume_twice_at_once": {1: {"outcomes": ["success", "success"], "executions": {"b": 1, "q": 2}}},
    "finished_run_cancel_restart_start": {3: success(2, a=1)},
    # A cancel interrupts the step, so whether the step is recorded depends on when the cancel arrives.
    "cancel_running": {0: {"status": "canceled", "executions": {"a": 1, "b": 1, "c": 0}}},
}


class Driver:
    """Runs a case in this process, carrying it from one action to the next by its snapshot alone."""

    def __init__(self):
        self.counts = Counter()
        self.latest = None
        self.signal = AbortSignal()
        self.interrupt = None

    async def on_step(self, step_id):
        """Called by each step after it has counted itself."""
        if self.interrupt:
            await self.interrupt(step_id)

    async def start(self, flow, input, state):
        return await flow.start(input, state=state, abort_signal=self.signal)

    async def resume(self, flow, data, at):
        return await flow.resume(data, snapshot=self.latest.snapshot, at=at)

    async def cancel(self, flow):
        self.signal.abort()

    async def start_and_crash(self, flow, input, step_id, execution):
        raise NotImplementedError

    async def restart(self, flow):
        raise NotImplementedError


def build(graph, driver, name="case"):
    """The workflow for a case's graph."""
    flow = Workflow(name, retries=graph.get("attempts", 0), input_schema=int if "input_type" in graph else None)
    for op in graph["ops"]:
        if "then" in op:
            flow = flow.then(build_step(op["then"], driver))
        elif "parallel" in op:
            flow = flow.parallel([build_step(arm, driver) for arm in op["parallel"]])
        elif "branch" in op:
            flow = flow.branch([(condition(test), build_step(arm, driver)) for test, arm in op["branch"]])
        elif "dowhile" in op:
            flow = flow.dowhile(build_step(op["dowhile"], driver), condition(op["cond"]))
        elif "dountil" in op:
            flow = flow.dountil(build_step(op["dountil"], driver), condition(op["cond"]))
        elif "foreach" in op:
            flow = flow.foreach(build_step(op["foreach"], driver), concurrency=op.get("concurrency", 1))
        elif "map" in op:
            flow = flow.map(mapping(op["map"]), id=op["id"])
        elif "sleep" in op:
            flow = flow.sleep(op["sleep"] / 1000, id=op["id"])
        else:
            flow = flow.sleep_until(op["sleep_until"] / 1000, id=op["id"])
    return flow


def condition(test):
    def holds(value, context):
        if test == "throw":
            raise RuntimeError("no answer")
        if isinstance(test, bool):
            return test
        [(name, number)] = test.items()
        if name == "iteration_gte":
            return context.iteration >= number
        return {"gt": value > number, "lt": value < number, "eq": value == number}[name]

    return holds


def mapping(sources):
    def read(source, context):
        if "value" in source:
            return source["value"]
        value = context.input if "init" in source else context.result_of(source["step"])
        for key in filter(None, source.get("init", source.get("path")).split(".")):
            value = value[key]
        return value

    return lambda _, context: {key: read(source, context) for key, source in sources.items()}


def build_step(spec, driver):
    if "ops" in spec:
        return build(spec, driver, spec["id"])

    async def body(value, context: StepContext):
        driver.counts[spec["id"]] += 1
        await driver.on_step(spec["id"])
        if wait_ms := spec.get("wait_ms"):
            await asyncio.sleep((value if wait_ms == "input" else wait_ms) / 1000)
        if "when" in spec and not condition(spec["when"])(value, context):
            return value
        context.set_state(spec.get("set_state", {}))
        return behave(spec, value, context, driver.counts[spec["id"]])

    body.__annotations__["value"] = int if "input_type" in spec else Any
    body.__annotations__["return"] = int if "output_type" in spec else Any
    return step(body, id=spec["id"], retries=spec.get("retries"), resume_schema=int if "resume_type" in spec else None)


def behave(spec, value, context, count):
    match spec["do"]:
        case "add":
            return value + spec["n"]
        case "mul":
            return value * spec["n"]
        case "const":
            return spec["value"]
        case "sum":
            return sum(value.values() if isinstance(value, dict) else value)
        case "fail" if count <= spec.get("times", count):
            raise RuntimeError(f"{spec['id']} failed")
        case "ask":
            if not context.is_resumed or context.resume_data < spec.get("min", context.resume_data):
                context.suspend({"input": value})
            return value + context.resume_data
        case "bail":
            context.bail(spec["value"])
        case "get_state":
            return dict(context.state)
        case "read":
            return context.result_of(spec["step"])
        case "init":
            return context.input
    return value


def address(action, latest):
    """The `at` for Mastra's step, index and label. It is None if they name several waits."""
    if "step" not in action and "label" not in action:
        return None
    found = [
        suspension.id
        for suspension in latest.suspended
        if list(suspension.path) == action.get("step", list(suspension.path))
        and action.get("index", suspension.index) == suspension.index
        and action.get("label") in (None, f"item{suspension.payload['input']}")
    ]
    if not found:
        return "nonsense"
    return found[0] if len(found) == 1 else None


async def act(case, action, driver):
    flow = build(case["graph"], driver)  # Built anew, so that only stored data carries the run forward.
    match action["do"]:
        case "start" if "crash_during" in action:
            return await driver.start_and_crash(flow, case["input"], action["crash_during"], action.get("execution", 1))
        case "start":

            async def cancel_here(step_id):
                if step_id == action.get("cancel_during"):
                    await driver.cancel(flow)
                    await asyncio.sleep(30)

            driver.interrupt = cancel_here
            return await driver.start(flow, copy.deepcopy(case["input"]), action.get("state"))
        case "resume":
            return await driver.resume(flow, action["data"], address(action, driver.latest))
        case "resume_together":
            resumes = [driver.resume(flow, each["data"], address(each, driver.latest)) for each in action["resumes"]]
            return await asyncio.gather(*resumes)
        case "cancel":
            return await driver.cancel(flow)
        case "restart":
            return await driver.restart(flow)


async def check_case(name, driver):
    """Perform a case's actions, and compare what follows each action."""
    case = CASES[name]
    for number, (action, recorded) in enumerate(zip(case["actions"], case["observed"], strict=True)):
        expected = DIFFERENCES.get(name, {}).get(number, recorded)
        if "raised" in expected:
            with pytest.raises(ConfigError):
                await act(case, action, driver)
        elif "outcomes" in expected:
            assert sorted(result.status for result in await act(case, action, driver)) == expected["outcomes"]
        elif "status" in expected:
            driver.latest = await act(case, action, driver)
            check_result(driver.latest, expected)
        else:
            await act(case, action, driver)
        assert {step_id: driver.counts[step_id] for step_id in expected["executions"]} == expected["executions"]


def check_result(result, expected):
    assert result.status == expected["status"].replace("canceled", "cancelled"), result
    assert result.result == expected.get("result")
    assert result.state == expected.get("state", {})
    if "error" in expected:
        assert expected["error"] in str(result.error)
    if "steps" in expected:
        assert {step_id: each.status for step_id, each in result.steps.items()} == expected["steps"]
    paths = list(dict.fromkeys(suspension.path for suspension in result.suspended))
    assert [list(path) for path in paths] == expected.get("suspended", [])
    for step_id, payload in expected.get("payloads", {}).items():
        assert next(each.payload for each in result.suspended if each.path[0] == step_id) == payload
    for step_id, items in expected.get("waiting_items", {}).items():
        assert {str(each.index): each.payload for each in result.suspended if each.path[0] == step_id} == items
