"""A span for each operation of a run, by OpenTelemetry's conventions for generative AI."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from opentelemetry import context, trace

from legato._json import well_formed
from legato.run.config.plan import TelemetryPlan
from legato.run.contracts.operations import (
    CallOutcome,
    GuardOperation,
    HandoffOperation,
    MemoryOperation,
    ModelOperation,
    Operation,
    Reply,
    RunOperation,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.run.contracts.processor import Trip
from legato.run.contracts.result import Result
from legato.run.contracts.runtime import Layer, Runtime, RunView
from legato.telemetry import attributes as conventions
from legato.telemetry.attributes import Attributes, Recording

T = TypeVar("T")
_OPERATION_NAMES = {"run": "invoke_agent", "model": "chat", "tool": "execute_tool", "workflow": "invoke_workflow"}
_OF_AGENTS = (RunOperation, ModelOperation, ToolOperation, GuardOperation, MemoryOperation, HandoffOperation)
_OF_WORKFLOWS = (WorkflowOperation, WorkflowStepOperation)
_TRACED = (*_OF_AGENTS, *_OF_WORKFLOWS)


class Traced(Layer):
    """Spans hold text only after the guards have passed it, and of an error only its type."""

    def __init__(self, inner: Runtime, settings: TelemetryPlan) -> None:
        super().__init__(inner)
        self._settings = settings
        self._tracer = trace.get_tracer("legato")

    def for_child(self, call_id: str | None = None) -> Runtime:
        return Traced(self.inner.for_child(call_id), self._settings)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        is_helper_run = run.is_helper and isinstance(operation, RunOperation)
        if is_helper_run or not isinstance(operation, _TRACED):
            return await self.inner.perform(run, operation, work)
        known = self._known_at_start(run, operation)
        subject = known.get("gen_ai.request.model", operation.name)
        span = self._tracer.start_span(
            well_formed(f"{_OPERATION_NAMES.get(operation.kind, operation.kind)} {subject}"),
            kind=trace.SpanKind.CLIENT if isinstance(operation, ModelOperation) else trace.SpanKind.INTERNAL,
            attributes=_clean(known),
        )
        # `start_as_current_span` does the same through three generators, which adds a fifth to a span's cost.
        token = context.attach(trace.set_span_in_context(span))
        try:
            value = await self.inner.perform(run, operation, work)
        except Trip as trip:
            span.set_attribute("legato.tripwire.processor", trip.tripwire.processor_id)
            raise
        except BaseException as error:
            _mark_failed(span, str(getattr(error, "status", None) or type(error).__name__))
            raise
        else:
            self._describe_outcome(span, run, operation, value)
            return value
        finally:
            context.detach(token)
            if isinstance(operation, ModelOperation) and span.is_recording():
                span.set_attributes(_clean(conventions.of_attempt(operation)))
            span.end()

    def _describe_outcome(self, span: trace.Span, run: RunView, operation: Operation, value: object) -> None:
        if isinstance(value, CallOutcome) and value.result and value.result.is_error:
            cause = value.result.error
            _mark_failed(span, type(cause).__name__ if cause else "tool_error")
        if isinstance(operation, _OF_WORKFLOWS) and operation.error:
            _mark_failed(span, getattr(operation.error, "error_type", type(operation.error).__name__))
        if span.is_recording() and (known := self._known_at_end(run, operation, value)):
            span.set_attributes(_clean(known))

    def _known_at_start(self, run: RunView, operation: Operation) -> Attributes:
        known: Attributes = {
            "gen_ai.operation.name": _OPERATION_NAMES.get(operation.kind),
            "gen_ai.conversation.id": run.thread_id,
            "legato.function_id": self._settings.function_id,
            "legato.run_id": run.run_id,
        }
        match operation:
            case RunOperation():
                known["gen_ai.agent.name"] = operation.name
            case HandoffOperation():
                known["gen_ai.agent.name"] = operation.name
                known["legato.handoff.from"] = operation.previous_name
            case GuardOperation():
                known["legato.guard.method"] = operation.method
            case ToolOperation():
                known["gen_ai.tool.name"] = operation.name
                known["gen_ai.tool.type"] = "function"
                known["gen_ai.tool.call.id"] = operation.call.tool_call_id
            case ModelOperation():
                known |= conventions.of_request(operation)
            case WorkflowOperation():
                known["gen_ai.workflow.name"] = operation.name
            case WorkflowStepOperation():
                known["legato.workflow.step.key"] = operation.key
                known["legato.workflow.step.attempt"] = operation.attempt
        return known

    def _known_at_end(self, run: RunView, operation: Operation, value: Any) -> Attributes:
        if isinstance(operation, ToolOperation) and isinstance(value, CallOutcome):
            return conventions.of_tool_call(operation.call, value, self._recording(run))
        if isinstance(operation, ModelOperation) and isinstance(value, Reply):
            return conventions.of_reply(run, operation, value, self._recording(run))
        if isinstance(operation, _OF_WORKFLOWS):
            return conventions.of_workflow(operation, self._recording(run))
        if isinstance(value, Result):
            return conventions.of_result(run, value, self._recording(run))
        return {}

    def _recording(self, run: RunView) -> Recording:
        inputs = self._settings.record_inputs and run.may_show_text
        outputs = self._settings.record_outputs and run.may_show_text
        if run.parent:  # A sub-agent's prompt and answer are also a tool's arguments and result.
            return Recording(inputs and outputs, inputs and outputs)
        return Recording(inputs, outputs)


def _mark_failed(span: trace.Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)


def _clean(attributes: Attributes) -> Attributes:
    """Leave out what is not known, and make text valid Unicode, without which an exporter fails."""
    cleaned = {}
    for key, value in attributes.items():
        if isinstance(value, str) and not value.isascii():
            cleaned[key] = well_formed(value)
        elif value is not None:
            cleaned[key] = value
    return cleaned
