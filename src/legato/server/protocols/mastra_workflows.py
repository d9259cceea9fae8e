"""Workflows as Mastra's client reads them: descriptions, results, stored runs and the records of a stream."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from legato._json import dumps, jsonable
from legato.errors import ConfigError, WorkflowError
from legato.loop.contracts.events import Event
from legato.messages import ToolCall, ToolResult
from legato.models import ReasoningDelta, TextDelta, Usage
from legato.server.data import Data
from legato.server.protocols.mastra_result import warnings_data
from legato.server.protocols.shapes import source_data
from legato.workflows import StepResult, Suspension, WorkflowResult, events
from legato.workflows.graph.nodes import ForEach, Fork, Graph, Loop, Node, Sleep, WorkflowStep, steps_of

_SEPARATOR = "\x1e"
_WRITTEN_FOR_USERS = ("ToolError", "WorkflowError", "Tripwire")


def spelled(status: str) -> str:
    """A run's status as Mastra spells it."""
    return {"cancelled": "canceled", "queued": "pending"}.get(status, status)


def check_step_ids(graph: Graph) -> None:
    """Refuse a step that would take the place of the run's input, which Mastra lists among the steps."""
    if any(step.id == "input" for node in graph.nodes for step in steps_of(node)):
        raise ConfigError(
            f"The workflow {graph.id!r} has a step 'input', and the server's replies use that id for the run's input. "
            "Give the step another id, with step(function, id=...)."
        )


# Descriptions


def describe_workflow(graph: Graph) -> Data:
    """The reply to `details()`."""
    steps = {step.id: _describe_step(step) for node in graph.nodes for step in steps_of(node)}
    return {
        "name": graph.id,
        **_description(graph.description),
        "origin": "code",
        "steps": steps,
        "allSteps": dict(_all_steps(graph, prefix="")),
        "stepGraph": step_graph(graph),
        "inputSchema": _schema_text(graph.input_type.json_schema),
        "outputSchema": _schema_text(graph.output_type.json_schema),
        "options": {"validateInputs": True, "emitStepEvents": True},
        "isProcessorWorkflow": False,
    }


def _description(text: str | None) -> Data:
    return {"description": text} if text else {}


def _schema_text(schema: Mapping[str, Any]) -> str:
    return dumps({"json": schema})


def _describe_step(step: WorkflowStep) -> Data:
    described = {
        "id": step.id,
        **_description(step.description),
        "inputSchema": _schema_text(step.body.input_type.json_schema),
        "outputSchema": _schema_text(step.body.output_type.json_schema),
    }
    if step.resume_type:
        described["resumeSchema"] = _schema_text(step.resume_type.json_schema)
    return described


def _all_steps(graph: Graph, prefix: str) -> Iterator[tuple[str, Data]]:
    for node in graph.nodes:
        for step in steps_of(node):
            yield prefix + step.id, _describe_step(step) | {"isWorkflow": isinstance(step.body, Graph)}
            if isinstance(step.body, Graph):
                yield from _all_steps(step.body, f"{prefix}{step.id}.")


def step_graph(graph: Graph) -> list[Data]:
    """The nodes, as Mastra serializes them."""
    return [_graph_entry(node) for node in graph.nodes]


def _graph_entry(node: Node) -> Data:
    if isinstance(node, Sleep):
        entry: Data = {"type": "sleep" if node.kind == "sleep" else "sleepUntil", "id": node.id}
        if isinstance(node.when, float):
            entry["duration" if node.kind == "sleep" else "date"] = _milliseconds(node.when)
        return entry
    if isinstance(node, Fork):
        arms = [{"type": "step", "step": _graph_step(step)} for step in node.steps]
        if node.conditions is None:
            return {"type": "parallel", "steps": arms}
        pairs = zip(node.steps, node.conditions, strict=True)
        conditions = [_graph_condition(step, condition.name) for step, condition in pairs]
        return {"type": "conditional", "steps": arms, "serializedConditions": conditions}
    shown = _graph_step(node.step)
    if isinstance(node, Loop):
        condition = _graph_condition(node.step, node.condition.name)
        return {"type": "loop", "step": shown, "serializedCondition": condition, "loopType": node.kind}
    if isinstance(node, ForEach):
        return {"type": "foreach", "step": shown, "opts": {"concurrency": node.concurrency}}
    return {"type": "step", "step": shown}


def _graph_step(step: WorkflowStep) -> Data:
    can_suspend = step.resume_type is not None or step.approver is not None
    shown: Data = {"id": step.id, **_description(step.description), "canSuspend": can_suspend}
    if isinstance(step.body, Graph):
        shown |= {"component": "WORKFLOW", "serializedStepFlow": step_graph(step.body)}
    return shown


def _graph_condition(step: WorkflowStep, name: str | None) -> Data:
    return {"id": f"{step.id}-condition", "fn": name or "condition"}


# Results


def _warnings_and_sources(result: WorkflowResult[Any]) -> Data:
    """Mastra's replies have neither field, so each field is left out while it is empty."""
    fields: Data = {}
    if result.warnings:
        fields["warnings"] = warnings_data(result.warnings)
    if result.sources:
        fields["sources"] = [source_data(source) for source in result.sources]
    return fields


class WorkflowEncoder:
    """Encodes runs for one caller. An end user learns only the type of an unexpected exception.

    Without `shows_state`, the values that pass between the steps are left out: inputs, outputs, state and agents' text.
    """

    def __init__(self, workflow_id: str, run_id: str, *, shows_errors: bool, shows_state: bool) -> None:
        self._workflow_id = workflow_id
        self._run_id = run_id
        self._shows_errors = shows_errors
        self._shows_state = shows_state
        self._open_steps: dict[str, Data] = {}

    def result(self, result: WorkflowResult[Any]) -> Data:
        """The reply of the routes that wait."""
        given = jsonable(result.input)
        steps = {step_id: self._step(step, (step_id,), result) for step_id, step in result.steps.items()}
        encoded = {
            "status": spelled(result.status),
            "steps": {"input": given, **steps},
            "input": given,
            "stepExecutionPath": list(steps),
            "runId": result.run_id,
            **self._ending(result),
            **_warnings_and_sources(result),
        }
        if result.suspended:
            paths = dict.fromkeys(suspension.path for suspension in result.suspended)
            encoded["suspended"] = [list(path) for path in paths]
            payloads = {step_id: step["suspendPayload"] for step_id, step in steps.items() if "suspendPayload" in step}
            encoded["suspendPayload"] = payloads
        return encoded

    def stored(self, result: WorkflowResult[Any]) -> Data:
        """The fields of `runById()` that come from the run's records."""
        steps = dict(self._nested_steps(result.steps, (), result))
        return {
            "payload": jsonable(result.input),
            "steps": steps,
            **self._ending(result),
            **_warnings_and_sources(result),
        }

    def _nested_steps(
        self, steps: Mapping[str, StepResult], parent: tuple[str, ...], result: WorkflowResult[Any]
    ) -> Iterator[tuple[str, Data]]:
        for step_id, step in steps.items():
            path = (*parent, step_id)
            yield ".".join(path), {**self._inner("payload", step.input), **self._step(step, path, result)}
            yield from self._nested_steps(step.steps, path, result)

    def _ending(self, result: WorkflowResult[Any]) -> Data:
        ending: Data = {}
        if result.status == "success":
            ending["result"] = jsonable(result.result)
        if result.tripwire:
            ending["tripwire"] = {"reason": result.tripwire.reason, "processorId": result.tripwire.processor_id}
        elif result.error:
            ending["error"] = self.error(result.error)
        if result.suspended:
            ending["suspensions"] = [_suspension(suspension) for suspension in result.suspended]
        if result.state:
            ending |= self._inner("state", result.state)
        return ending

    def _step(self, step: StepResult, path: tuple[str, ...], result: WorkflowResult[Any]) -> Data:
        encoded: Data = {"status": spelled(step.status)}
        if step.started_at:
            encoded["startedAt"] = _milliseconds(step.started_at)
        if step.resumed_at:
            encoded |= {"resumePayload": jsonable(step.resume_data), "resumedAt": _milliseconds(step.resumed_at)}
        if step.status == "success":
            encoded |= self._inner("output", step.output)
        if step.error:
            encoded["error"] = self.error(step.error)
        if step.status == "suspended":
            inside = (suspension for suspension in result.suspended if suspension.path[: len(path)] == path)
            encoded["suspendPayload"] = next((jsonable(suspension.payload) for suspension in inside), None)
        if step.ended_at and step.status not in ("running", "waiting"):
            encoded["suspendedAt" if step.status == "suspended" else "endedAt"] = _milliseconds(step.ended_at)
        return encoded

    def _inner(self, key: str, value: object) -> Data:
        return {key: jsonable(value)} if self._shows_state else {}

    def error(self, error: WorkflowError) -> Data:
        """As much of an error as the caller may know."""
        if self._shows_errors or error.error_type in _WRITTEN_FOR_USERS:
            return {"message": error.message, "name": error.error_type}
        return {"message": f"The step failed with {error.error_type}.", "name": error.error_type}

    # Streams

    def event(self, event: events.WorkflowEvent, time: float) -> str:
        """The records for an event that happened at `time`. Some events have none."""
        match event:
            case events.WorkflowStarted():
                return self.start()
            case events.WorkflowFinished():
                return self.finish(event.result)
            case events.StepOutput():
                return self._output(event, event.data, "USER")
            case events.AgentEvent():
                chunk = _agent_chunk(event.event) if self._shows_state else None
                return self._output(event, chunk, "AGENT") if chunk else ""
            case events.StepProgress():
                return self._record(
                    event.type, _place(event) | _progress(event) | self._inner("iterationOutput", event.output)
                )
        is_item = event.key.endswith("]")  # Mastra reports an item of a foreach only by its progress.
        return "" if is_item else self._record(event.type, self._step_payload(event, _milliseconds(time)))

    def start(self) -> str:
        """The first record."""
        return self._record("workflow-start", {"workflowId": self._workflow_id})

    def finish(self, result: WorkflowResult[Any]) -> str:
        """The last records."""
        ending = self._ending(result)
        payload = {"workflowStatus": spelled(result.status), "metadata": {}, "output": {"usage": _usage(result.usage)}}
        if "result" in ending:
            payload["finalWorkflowResult"] = ending.pop("result")
        last = self._record("workflow-finish", payload | ending)
        return self._record("workflow-canceled", {}) + last if result.status == "cancelled" else last

    def failure(self, message: str, code: str | None = None) -> str:
        """The last record of a stream that could not begin, or that broke off."""
        error = {"message": message, "code": code} if code else {"message": message}
        metadata = {"error": error, "errorMessage": message}
        return self._record(
            "workflow-finish", {"workflowStatus": "failed", "metadata": metadata, "output": {"usage": {}}}
        )

    def _step_payload(self, event: events.StepEvent, now: int) -> Data:
        opened = self._open_steps.pop(event.key, None)
        payload = opened or _place(event) | {"stepCallId": str(uuid.uuid4()), "startedAt": now}
        match event:
            case events.StepStarted():
                payload |= self._inner("payload", event.input)
                if event.is_resumed:
                    payload |= {"resumePayload": event.resume_data, "resumedAt": now}
                self._open_steps[event.key] = payload
                return payload | {"status": "running"}
            case events.StepWaiting():
                self._open_steps[event.key] = payload
                return payload | {"status": "waiting"}
            case events.StepSuspended():
                first = jsonable(event.suspended[0].payload)
                return payload | {"status": "suspended", "suspendPayload": first, "suspendedAt": now}
            case events.StepFinished():
                outcome = {"error": self.error(event.error)} if event.error else self._inner("output", event.output)
                return payload | outcome | {"status": event.status, "endedAt": now}
        return payload

    def _output(self, event: events.StepEvent, output: object, source: str) -> str:
        payload = {"stepName": ".".join(event.path), "output": output, "runId": self._run_id}
        return self._record("workflow-step-output", _place(event) | payload, source)

    def _record(self, kind: str, payload: Data, source: str = "WORKFLOW") -> str:
        return dumps({"type": kind, "runId": self._run_id, "from": source, "payload": payload}) + _SEPARATOR


def _place(event: events.StepEvent) -> Data:
    name = ".".join(event.path)
    return {"stepName": name, "id": name, "path": list(event.path), "index": event.index}


def _progress(event: events.StepProgress) -> Data:
    return {
        "completedCount": event.completed,
        "totalCount": event.total,
        "currentIndex": event.item,
        "iterationStatus": event.status,
    }


def _suspension(suspension: Suspension) -> Data:
    encoded = suspension.to_dict()
    encoded["answerSchema"] = encoded.pop("answer_schema")
    return encoded


def _agent_chunk(event: Event) -> Data | None:
    if isinstance(event, TextDelta | ReasoningDelta):
        return {"type": event.type, "payload": {"text": event.text}}
    if not isinstance(event, ToolCall | ToolResult):
        return None
    call = {"toolCallId": event.tool_call_id, "toolName": event.tool_name}
    if isinstance(event, ToolCall):
        return {"type": "tool-call", "payload": call | {"args": event.args}}
    return {"type": "tool-result", "payload": call | {"result": event.output, "isError": event.is_error}}


def _usage(usage: Usage) -> Data:
    if not usage.requests:
        return {}
    return {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens, "totalTokens": usage.total_tokens}


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
