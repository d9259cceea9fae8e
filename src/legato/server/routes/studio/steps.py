"""Each execution of a workflow's steps: one for each item of a `foreach`, and for each pass of a loop."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Request, Response

from legato.errors import WorkflowError
from legato.messages import ToolResult
from legato.models import TextDelta
from legato.runs.adapters.workflows import progress_of
from legato.runs.reading import outcome_of_run, stored_events
from legato.server.data import Data
from legato.server.host import Host
from legato.server.protocols.mastra_workflows import WorkflowEncoder
from legato.server.replies import Json
from legato.server.workflows.served import ServedWorkflow
from legato.workflows import events

_MOST_SHOWN = 50
_ITEM_OR_PASS = re.compile(r"\[(\d+)\]|@(\d+)")


@dataclass
class _Execution:
    path: str
    label: str
    status: str = "running"
    values: dict[str, Any] = field(default_factory=dict)
    error: WorkflowError | None = None
    emitted: list[Any] = field(default_factory=list)
    failed_tools: list[str] = field(default_factory=list)
    agent_text: str = ""

    def note(self, event: events.StepEvent) -> None:
        match event:
            case events.StepStarted():
                self.status, self.error, self.agent_text = "running", None, ""
                self.values["input"] = event.input
            case events.StepWaiting():
                self.status = "waiting"
            case events.StepSuspended():
                self.status = "suspended"
            case events.StepFinished():
                self.status, self.error = event.status, event.error
                self.values["output"] = event.output
            case events.StepOutput():
                self.emitted.append(event.data)
            case events.AgentEvent(event=TextDelta(text=text)):
                self.agent_text += text
            case events.AgentEvent(event=ToolResult(is_error=True, outcome=None, tool_name=name)):
                self.failed_tools.append(name)

    def to_data(self, encoder: WorkflowEncoder, *, shows_values: bool) -> Data:
        data: Data = {
            "label": self.label,
            "status": self.status,
            "emitted": self.emitted,
            "failedTools": self.failed_tools,
        }
        if self.error:
            data["error"] = encoder.error(self.error)
        return data | {**self.values, "agentText": self.agent_text} if shows_values else data


def add_step_routes(router: APIRouter, host: Host) -> None:
    """Add the route."""

    @router.get("/steps")
    async def show_steps(request: Request, workflow: str, run: str, step: str | None = None) -> Response:
        """How all steps stand, and the executions of the step with the path `step`. Those that failed come first."""
        served = ServedWorkflow(host, host.workflow(workflow))
        found = await served.own_run(request, run)
        store, encoder = served.service.store_of(found), served.encoder(request, run)
        by_path = _executions_by_path(
            await stored_events(store, found), has_ended=not found.is_active and found.status != "waiting"
        )
        records = progress_of(await store.stored(found)).records.values() if found.status == "failed" else ()
        selected = sorted(by_path.get(step or "", []), key=lambda each: each.error is None)[:_MOST_SHOWN]
        return Json(
            {
                "steps": {path: _summary(executions) for path, executions in by_path.items()},
                "executions": [each.to_data(encoder, shows_values=host.permissions.state) for each in selected],
                "failedConditions": [
                    {"path": ".".join(record.failure.path), "label": _label_of(record.key)}
                    for record in records
                    if record.failure and record.key.endswith("?")
                ],
                "refusal": (await outcome_of_run(store, found))[0].refusal if found.status == "waiting" else None,
            }
        )


def _executions_by_path(happened: list[Any], *, has_ended: bool) -> dict[str, list[_Execution]]:
    by_key: dict[str, _Execution] = {}
    for event in happened:
        if isinstance(event, events.StepEvent):
            if event.key not in by_key:
                by_key[event.key] = _Execution(".".join(event.path), _label_of(event.key))
            by_key[event.key].note(event)
    with_items = {key.rpartition("[")[0] for key in by_key if key.endswith("]")}
    by_path: dict[str, list[_Execution]] = {}
    for key in sorted(by_key, key=_position_of):
        execution = by_key[key]
        if has_ended and execution.status in ("running", "waiting", "suspended"):
            execution.status = "unfinished"
        if key not in with_items:  # The items stand for their `foreach`.
            by_path.setdefault(execution.path, []).append(execution)
    return by_path


def _label_of(key: str) -> str:
    """Such as `item 3, pass 2`, counted from 1."""
    found = _ITEM_OR_PASS.findall(key)
    return ", ".join(f"item {int(item) + 1}" if item else f"pass {number}" for item, number in found)


def _position_of(key: str) -> list[int]:
    """Items that run at once start in any order, and are listed in their own."""
    return [int(item or number) for item, number in _ITEM_OR_PASS.findall(key)]


def _summary(executions: list[_Execution]) -> Data:
    return {
        "counts": Counter(each.status for each in executions),
        "failed": [each.label for each in executions if each.error and each.label][:3],
        "hasFailedTool": any(each.failed_tools for each in executions),
    }
