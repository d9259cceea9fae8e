"""The one DBOS workflow: a stored request, run by the usual loop."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from dbos import DBOS
from msgspec.structs import replace

from legato._json import to_data
from legato._tasks import in_thread, log
from legato.agent import Agent, legacy, runner_of
from legato.context import AbortSignal
from legato.durable import files
from legato.durable.records import Failed, Failure, Request, StoredResult
from legato.durable.steps import Durable
from legato.durable.storable import load_options
from legato.errors import AbortError, ConfigError, LegatoError
from legato.models.prices import Charge
from legato.run.config.plan import Plan
from legato.run.config.request import Admission, NewRun, RunRequest, resumed_run
from legato.run.contracts.pause import Approve, Deny
from legato.run.contracts.runtime import current_runtime
from legato.run.execution import Execution

NAME = "legato.run"
RETRIED_PAST = "retried_past"  # an attribute of the workflow: its last step when it was last retried


class Caller(NamedTuple):
    """What a call in this process has that is not stored."""

    agent: Agent
    request_context: Any


class Process:
    """What this process has that workflows need, and the executions that are under way."""

    def __init__(self) -> None:
        self.agents: dict[str, Agent] = {}  # a worker's, by name
        self.callers: dict[str, Caller] = {}  # by the request's key
        self.running: dict[str, tuple[AbortSignal, Durable]] = {}  # by workflow id
        self.stored_steps: Callable[[str], tuple[set[int], int]]  # see `Database`
        self.on_end: Callable[[], None]


process = Process()


def plan_of(agent: Agent, options: Mapping[str, Any], *, is_legacy: bool) -> Plan:
    """The plan for a call of either method."""
    runner = runner_of(agent)
    return legacy.plan_legacy_call(runner.plan, options) if is_legacy else runner.plan_call("generate", options)


@DBOS.workflow(name=NAME)
async def run_workflow(data: Any) -> Any:
    """Gives a `StoredResult` as JSON data, or raises `Failed`."""
    workflow_id, request = str(DBOS.workflow_id), msgspec.convert(data, Request)
    # Outside the workflow's context, where DBOS would make a step of the lookup.
    done, retried_past = await in_thread(contextvars.Context().run, process.stored_steps, workflow_id)
    runtime, signal, run = Durable(current_runtime(), request, done, retried_past), AbortSignal(), None
    process.running[workflow_id] = execution = signal, runtime
    try:
        run = await _prepare(request, runtime, signal)
        return to_data(StoredResult.of(run, await run.run()))
    except (Exception, SystemExit, KeyboardInterrupt) as error:  # on this thread, only a tool raises the last two
        if not isinstance(error, LegatoError) or (error.__cause__ and not isinstance(error, AbortError)):
            log.error("The durable run %s failed", request.run_id, exc_info=error)
        failure = Failure.of(error, run)
        failure.redo_from = runtime.redo_from(error)
        raise Failed(failure) from None
    finally:
        if process.running.get(workflow_id) is execution:
            del process.running[workflow_id]
            if not runtime.is_disowned:
                process.callers.pop(request.key, None)
        process.on_end()


async def _prepare(request: Request, runtime: Durable, signal: AbortSignal) -> Execution:
    agent, context = process.callers.get(request.key) or (process.agents.get(request.agent), None)
    if agent is None:
        raise ConfigError(f"The process that took up this run has no DurableAgent named {request.agent!r}. Call again.")
    options = load_options(request.options) | {"run_id": request.run_id, "abort_signal": signal}
    if request.needs_context:
        if context is None:
            raise ConfigError("This run has a request_context, which is never stored. Call again with it to go on.")
        options["request_context"] = context
    plan = plan_of(agent, options, is_legacy=request.is_legacy)
    messages = await in_thread(files.attach, request.messages, request.files) if request.files else request.messages
    decisions = {key: Approve() if said is True else Deny(said or None) for key, said in request.decisions.items()}
    admission = Admission(
        context=request.context,
        messages=messages,
        agent_path=request.agent_path,
        tripwire=request.admission.tripwire,
        charges=[Charge(model, usage) for model, usage in request.admission.charges],
        warnings=request.admission.warnings,
    )
    is_resumed = bool(decisions or request.state or request.is_continuation)
    asked: RunRequest = resumed_run(plan, decisions, messages, request.state) if is_resumed else NewRun(plan, messages)
    runtime.tool_concurrency = plan.tool_concurrency
    return runner_of(agent).prepare(replace(asked, admission=admission), runtime=runtime)
