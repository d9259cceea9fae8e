"""A span for each operation of a run, by OpenTelemetry's conventions for generative AI."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from opentelemetry import context, trace

from legato._json import well_formed
from legato.loop.config.plan import TelemetryPlan
from legato.loop.contracts.operations import (
    CallOutcome,
    ModelOperation,
    Operation,
    Reply,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import Layer, Runtime, RunView
from legato.observing.spans import attributes as conventions
from legato.observing.spans.attributes import OPERATION_NAMES, Attributes, Recording
from legato.observing.spans.messages import PromptWriter

T = TypeVar("T")
_KINDS_WITH_OUTCOME = frozenset({"run", "model", "tool", "workflow", "workflow-step"})
_TRACED_KINDS = _KINDS_WITH_OUTCOME | {"guard", "memory", "handoff"}


class Traced(Layer):
    """Spans hold text only after the guards have passed it, and of an error only its type."""

    def __init__(self, inner: Runtime, settings: TelemetryPlan) -> None:
        super().__init__(inner)
        self._settings = settings
        self._tracer = trace.get_tracer("legato")
        self._prompts = PromptWriter()
        self._run_key: str | None = None
        self._run_attributes: Attributes = {}

    def for_child(self, call_id: str | None = None) -> Runtime:
        return Traced(self.inner.for_child(call_id), self._settings)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        kind = operation.kind
        if kind not in _TRACED_KINDS or (kind == "run" and run.is_helper):
            return await self.inner.perform(run, operation, work)
        parent = context.get_current()
        span = self._start_span(run, operation, parent)
        # `start_as_current_span` does the same through three generators, which adds a fifth to a span's cost.
        token = context.attach(trace.set_span_in_context(span, parent))
        outcome: Attributes = {}
        try:
            value = await self.inner.perform(run, operation, work)
        except Trip as trip:
            span.set_attribute("legato.tripwire.processor", trip.tripwire.processor_id)
            raise
        except BaseException as error:
            _mark_failed(span, str(getattr(error, "status", None) or type(error).__name__))
            raise
        else:
            if kind in _KINDS_WITH_OUTCOME and span.is_recording():
                outcome = self._describe_outcome(span, run, operation, value)
            return value
        finally:
            context.detach(token)
            if type(operation) is ModelOperation and span.is_recording():
                outcome |= conventions.of_attempt(operation)
            if outcome:
                span.set_attributes(outcome)
            span.end()

    def _start_span(self, run: RunView, operation: Operation, parent: context.Context) -> trace.Span:
        if run.key != self._run_key:
            self._run_key = run.key
            self._run_attributes = conventions.of_run(run, self._settings.function_id)
        known = self._run_attributes | conventions.of_start(operation)
        subject = known.get("gen_ai.request.model", operation.name)
        return self._tracer.start_span(
            well_formed(f"{OPERATION_NAMES.get(operation.kind, operation.kind)} {subject}"),
            context=parent,
            kind=trace.SpanKind.CLIENT if operation.kind == "model" else trace.SpanKind.INTERNAL,
            attributes=known,
        )

    def _describe_outcome(self, span: trace.Span, run: RunView, operation: Operation, value: object) -> Attributes:
        """Mark the span if `value` stands for a failure, and give the attributes that `value` adds."""
        recording = self._recording(run)
        if isinstance(operation, ModelOperation) and isinstance(value, Reply):
            return conventions.of_reply(run, operation, value, recording, self._prompts)
        if isinstance(operation, ToolOperation) and isinstance(value, CallOutcome):
            if value.result and value.result.is_error:
                cause = value.result.error
                _mark_failed(span, type(cause).__name__ if cause else "tool_error")
            return conventions.of_tool_call(operation.call, value, recording)
        if isinstance(operation, WorkflowOperation | WorkflowStepOperation):
            if operation.error:
                _mark_failed(span, getattr(operation.error, "error_type", type(operation.error).__name__))
            return conventions.of_workflow(operation, recording)
        if isinstance(value, Result):
            return conventions.of_result(run, value, recording)
        return {}

    def _recording(self, run: RunView) -> Recording:
        may_show_text = run.may_show_text
        inputs = self._settings.record_inputs and may_show_text
        outputs = self._settings.record_outputs and may_show_text
        if run.parent:  # A sub-agent's prompt and answer are also a tool's arguments and result.
            return Recording(inputs and outputs, inputs and outputs)
        return Recording(inputs, outputs)


def _mark_failed(span: trace.Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)
