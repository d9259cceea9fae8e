"""A span for each operation of a run, by OpenTelemetry's conventions for generative AI."""

from __future__ import annotations

from contextvars import Token

from opentelemetry import context, trace

from legato.loop.contracts.operations import (
    CallOutcome,
    ModelOperation,
    Reply,
    ToolOperation,
    WorkflowOperation,
    WorkflowStepOperation,
)
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import RunView
from legato.observing.spans import attributes as conventions
from legato.observing.spans.attributes import Attributes
from legato.observing.spans.messages import PromptWriter
from legato.observing.text import Kept, kept_of
from legato.observing.tree import Node


class SpanExporter:
    """Exports the nodes of one run. Of an error, a span holds only the type.

    A span starts with what a sampler needs. Its other attributes are built at its end, and only if it is recorded.
    """

    def __init__(self, switches: Kept, function_id: str | None, top_run: RunView) -> None:
        self._switches = switches
        self._function_id = function_id
        self._top_run = top_run
        self._tracer = trace.get_tracer("legato")
        self._prompts = PromptWriter()
        self._open: dict[Node, tuple[trace.Span, Token[context.Context]]] = {}

    def start(self, node: Node) -> None:
        """See `Exporter`."""
        operation = node.operation
        name, attributes = conventions.identify(operation.kind, operation.name)
        kind = trace.SpanKind.CLIENT if operation.kind == "model" else trace.SpanKind.INTERNAL
        parent = context.get_current()
        span = self._tracer.start_span(name, context=parent, kind=kind, attributes=attributes)
        # `start_as_current_span` does the same through three generators, which adds a fifth to a span's cost.
        self._open[node] = span, context.attach(trace.set_span_in_context(span, parent))

    def end(self, node: Node) -> None:
        """See `Exporter`."""
        span, token = self._open.pop(node)
        context.detach(token)
        if own := node.run.telemetry:  # After a handoff, these are the switches of the agent that took over.
            self._switches = self._switches.limited_to(inputs=own.record_inputs, outputs=own.record_outputs)
        if span.is_recording():
            attributes = conventions.of_operation(node.run, node.operation, self._function_id)
            attributes |= self._describe_outcome(node)
            if error_type := _error_type(node):
                attributes["error.type"] = error_type
                span.set_status(trace.StatusCode.ERROR)
            span.set_attributes(attributes)
        span.end()

    def _describe_outcome(self, node: Node) -> Attributes:
        run, operation, value = node.run, node.operation, node.value
        if isinstance(node.error, Trip):
            return conventions.of_tripwire(node.error.tripwire)
        if node.error:
            return {}
        kept = kept_of(node, self._switches, self._top_run)
        if isinstance(operation, ModelOperation) and isinstance(value, Reply):
            return conventions.of_reply(run, operation, value, kept, self._prompts)
        if isinstance(operation, ToolOperation) and isinstance(value, CallOutcome):
            return conventions.of_tool_call(operation.call, value, kept)
        if isinstance(operation, WorkflowOperation | WorkflowStepOperation):
            return conventions.of_workflow(operation, kept)
        if isinstance(value, Result):
            return conventions.of_result(run, value, kept)
        return {}


def _error_type(node: Node) -> str | None:
    """The kind of failure, whether it was raised or is part of the operation's outcome."""
    operation, value = node.operation, node.value
    if node.error and not isinstance(node.error, Trip):
        return str(getattr(node.error, "status", None) or type(node.error).__name__)
    if isinstance(value, CallOutcome) and value.result and value.result.is_error:
        cause = value.result.error
        return type(cause).__name__ if cause else "tool_error"
    if isinstance(operation, WorkflowOperation | WorkflowStepOperation) and operation.error:
        return str(getattr(operation.error, "error_type", type(operation.error).__name__))
    return None
