"""A workflow as an agent's tool. A suspension of the workflow pauses the agent."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from legato._json import jsonable
from legato.agent.delegation import calling_tool, calls_that_ran, failed_after, pause_for
from legato.errors import ConfigError, ResumeError, ToolError, WorkflowChangedError
from legato.loop.contracts.operations import MisfitOperation
from legato.loop.contracts.pause import Deny, Pause, PendingCall, parse_state
from legato.loop.steps.call import ChildTool, Paused, RunningCall
from legato.schemas import Schema
from legato.tools import Tool, ToolContext
from legato.workflows.actions.agent_action import messages_in
from legato.workflows.events import StepFinished, StepOutput, WorkflowEvent
from legato.workflows.execution.answers import check_answers
from legato.workflows.execution.execution import WorkflowExecution, new_start
from legato.workflows.graph.nodes import Graph
from legato.workflows.records.journal import Journal, JournalOperation
from legato.workflows.records.keys import index_of, path_of
from legato.workflows.records.progress import AgentProgress, Progress, Start, StepAnswer, parse_snapshot
from legato.workflows.records.result import Suspension, WorkflowResult

_INPUT = "inputData"  # The argument's name in Mastra.
_SAFE_TO_QUOTE = ("ToolError", "WorkflowError")


def workflow_tool(graph: Graph, *, name: str, description: str) -> Tool:
    """The tool that runs this graph."""
    graph.check_not_empty()

    async def run_workflow(context: ToolContext[Any], input: Any = None) -> Any:
        caller = calling_tool(name)
        try:
            return await execute(caller, context, input)
        except WorkflowChangedError as error:
            await caller.run.perform(MisfitOperation(name, error=error), _no_work)
            if caller.resumed and caller.resumed.inner:
                _keep_waiting(caller, caller.resumed, graph, str(error))  # It names only steps.
            raise

    async def execute(caller: RunningCall, context: ToolContext[Any], input: Any) -> Any:
        progress, answers = _continued(graph, caller) or (Progress(_start(graph, input, context)), [])
        runtime = caller.run.runtime.for_child(caller.call.tool_call_id)
        execution = WorkflowExecution(
            graph,
            progress,
            answers=answers,
            request_context=context.request_context,
            runtime=runtime,
            caller=caller,
        )
        operation = JournalOperation(graph.id, key=",".join(sorted(answer.id for answer in answers)))
        journal = execution.view.journal = await runtime.perform(execution.view, operation, _no_journal)
        if journal.is_durable and not progress.records and not await journal.load():
            progress.outline = {}  # The start is not stored, so the first record has to tell later code the outline.
        sink = _Relay(context) if caller.run.exits.is_streaming else None
        return await _output_of(caller, graph, progress, await execution.run(sink))

    return ChildTool(name=name, description=description, parameters=_parameters(graph), execute=run_workflow)


async def _no_journal() -> Journal:
    return Journal()


async def _no_work() -> None:
    pass


def _start(graph: Graph, input: Any, context: ToolContext[Any]) -> Start:
    if any(message.role in ("system", "tool") for message in messages_in(input)):
        raise ToolError("The input may not hold a system message or a tool result.")
    try:
        return new_start(graph, input, run_id=context.idempotency_key)
    except ConfigError as error:
        raise ToolError(str(error)) from None


def _parameters(graph: Graph) -> Schema:
    """The workflow's input, as the one argument. The workflow validates the input when it starts."""
    input_schema = dict(graph.input_type.json_schema)
    definitions = {"$defs": input_schema.pop("$defs")} if "$defs" in input_schema else {}
    json = {"type": "object", "properties": {_INPUT: input_schema}, "required": [_INPUT], "additionalProperties": False}
    return Schema(json | definitions, partial(_read_arguments, input_schema.get("type") in (None, "object")))


def _read_arguments(takes_object: bool, arguments: Any) -> dict[str, Any]:
    """A model may leave out the wrapper around an object, or misname the argument."""
    if _INPUT in arguments:
        return {"input": arguments[_INPUT]}
    if not takes_object and len(arguments) == 1:
        return {"input": next(iter(arguments.values()))}
    return {"input": arguments}


def _continued(graph: Graph, caller: RunningCall) -> tuple[Progress, list[StepAnswer]] | None:
    """The run that this call goes on from, with its answers."""
    pause = caller.resumed
    if not pause or not pause.inner:
        return None
    progress = parse_snapshot(pause.inner_state)
    decisions = pause.inner_decisions(caller.run.decisions)
    try:
        return progress, check_answers(graph, progress, list(decisions.items()))
    except ResumeError as error:
        for question in pause.inner:
            decision = decisions.get(question.tool_call_id)
            if isinstance(decision, Deny):  # The question does not take "no" for an answer.
                who = "Staff" if question.approver else "The user"
                sentences = (f"{who} declined to go on with the workflow.", decision.reason, pause.work_done)
                raise ToolError(" ".join(filter(None, sentences))) from None
        _keep_waiting(caller, pause, graph, caller.run.exits.shown_child_warning(str(error)))


def _keep_waiting(caller: RunningCall, pause: Pause, graph: Graph, reason: str) -> NoReturn:
    caller.run.warn(f"The workflow {graph.id!r} refused the answer, so its call still waits: {reason}")
    raise Paused(pause) from None


async def _output_of(caller: RunningCall, graph: Graph, progress: Progress, result: WorkflowResult[Any]) -> Any:
    """What the workflow's result means for the tool call: a value, a pause or an error."""
    for warning in result.warnings:
        caller.run.warn(caller.run.exits.shown_child_warning(warning), logged=False)
    if result.status == "success":
        caller.sources = result.sources
        return result.result
    if result.status == "suspended":
        pending = tuple(_pending_call(caller, suspension) for suspension in result.suspended)
        await pause_for(caller, pending, result.snapshot, _work_done(graph, progress))
    error = result.error
    has_done_work = any(record.status == "success" or record.agent for record in progress.records.values())
    work = _work_done(graph, progress) if has_done_work else []
    if error is None:
        raise failed_after(work, f"The workflow {graph.id!r} did not finish: it is {result.status}.")
    if error.error_type in _SAFE_TO_QUOTE:
        raise failed_after(work, str(error)) from error
    # As with any tool, the text of an unexpected exception may hold secrets.
    caller.run.exits.log_exception(f"The workflow {graph.id!r}", error)
    raise failed_after(work, f"The step {'.'.join(error.path)!r} failed with {error.error_type}.") from error


def _work_done(graph: Graph, progress: Progress) -> list[str]:
    """A line for each step that has run. The steps' values are left out, since the model was never to see those."""
    lines = []
    for key, record in progress.records.items():
        step = None if key.endswith("?") else graph.step_at(key)
        if step is None or step.body.kind == "map":
            continue
        index = index_of(key)
        name = f"The step {'.'.join(path_of(key))!r}" + ("" if index is None else f", for item {index}")
        if record.status in ("success", "bailed"):
            lines.append(name)
        elif record.status != "suspended":
            lines += _calls_of_step(name, record.agent)
            lines.append(f"{name}, which failed")
        elif record.agent and record.agent.state:
            lines += _calls_of_step(name, record.agent)
        elif step.body.kind != "tool":
            lines.append(f"{name}, as far as its question")
    return lines


def _calls_of_step(name: str, agent: AgentProgress | None) -> list[str]:
    """A line for each call that an agent's step had run when it paused or failed."""
    if agent is None:
        return []
    if agent.state:
        state = parse_state(agent.state)
        calls = calls_that_ran(state.messages, state.pauses)
    else:
        calls = calls_that_ran(agent.messages, ())
    return [f"{name}: {line}" for line in calls]


def _pending_call(caller: RunningCall, suspension: Suspension) -> PendingCall:
    payload = jsonable(suspension.payload)
    if suspension.kind == "approval":
        return PendingCall(
            suspension.id, payload["tool_name"], payload["args"], needs_approval=True, approver=suspension.approver
        )
    arguments = dict(payload) if isinstance(payload, Mapping) else {"payload": payload}
    name = caller.call.tool_name
    return PendingCall(
        suspension.id,
        name,
        arguments,
        needs_approval=True,
        answer_schema=suspension.answer_schema,
        approver=suspension.approver,
    )


class _Relay:
    """Shows what the steps emit, and each step's end, as the tool's progress, which the agent's guards check."""

    def __init__(self, context: ToolContext[Any]) -> None:
        self._context = context
        self._reports: deque[dict[str, Any]] = deque()
        self._lock = asyncio.Lock()

    def put(self, event: WorkflowEvent) -> bool:
        if isinstance(event, StepOutput):
            self._reports.append({"path": list(event.path), "index": event.index, "data": event.data})
        elif isinstance(event, StepFinished):
            self._reports.append({"path": list(event.path), "index": event.index, "status": event.status})
        return bool(self._reports)

    async def wait_for_room(self) -> None:
        async with self._lock:
            while self._reports:
                await self._context.emit(self._reports.popleft())
