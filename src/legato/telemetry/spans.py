"""A span for each operation of a run, by OpenTelemetry's conventions for generative AI."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from opentelemetry import trace

from legato._json import dumps_for_wire, well_formed
from legato.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.models import ModelRequest, Usage
from legato.models.providers import PROVIDERS
from legato.models.resolve import name_of
from legato.run.contracts.processor import Trip
from legato.run.contracts.runtime import Layer, Operation, Runtime
from legato.run.state import Run

T = TypeVar("T")
Attributes = dict[str, Any]
_OPERATIONS = {"run": "invoke_agent", "model": "chat", "tool": "execute_tool"}
_FINISHES = {"tool-calls": "tool_call", "content-filter": "content_filter"}
_SETTINGS = {"max_output_tokens": "max_tokens"}


class Traced(Layer):
    """Spans hold text only after the guards have passed it, and of an error only its type."""

    def __init__(
        self, inner: Runtime, record_inputs: bool = True, record_outputs: bool = True, function_id: str | None = None
    ) -> None:
        super().__init__(inner)
        self._inputs, self._outputs, self._function_id = record_inputs, record_outputs, function_id
        self._tracer = trace.get_tracer("legato")

    def for_child(self) -> Runtime:
        return Traced(self.inner.for_child(), self._inputs, self._outputs, self._function_id)

    async def perform(self, run: Run, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        kind, name = operation.kind, operation.name
        if kind in ("input", "reply", "output") or (kind == "run" and run.is_helper):
            return await self.inner.perform(run, operation, work)
        attributes = _clean(self._before(run, operation))
        with self._tracer.start_as_current_span(
            well_formed(f"{_OPERATIONS.get(kind, kind)} {attributes.get('gen_ai.request.model', name)}"),
            kind=trace.SpanKind.CLIENT if kind == "model" else trace.SpanKind.INTERNAL,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                result = await self.inner.perform(run, operation, work)
            except Trip as trip:
                span.set_attribute("legato.tripwire.processor", trip.tripwire.processor_id)
                raise
            except BaseException as error:
                _mark_failed(span, str(getattr(error, "status", None) or type(error).__name__))
                raise
            if kind == "tool" and (failed := result.result) and failed.is_error:  # type: ignore[attr-defined]
                _mark_failed(span, type(failed.error).__name__ if failed.error else "tool_error")
            if span.is_recording():
                span.set_attributes(_clean(self._after(run, operation, result)))
            return result

    def _before(self, run: Run, operation: Operation) -> Attributes:
        attributes = {
            "gen_ai.operation.name": _OPERATIONS.get(operation.kind),
            "gen_ai.conversation.id": run.plan.thread and run.plan.thread.thread,
            "legato.function_id": self._function_id,
            "legato.run_id": run.run_id,
        }
        match operation.kind:
            case "run":
                attributes["gen_ai.agent.name"] = operation.name
            case "guard":
                attributes["legato.guard.method"] = operation.subject
            case "tool":
                attributes["gen_ai.tool.name"], attributes["gen_ai.tool.type"] = operation.name, "function"
                attributes["gen_ai.tool.call.id"] = operation.subject.call.tool_call_id
            case "model":
                attributes |= _request_attributes(operation.name, operation.subject)
        return attributes

    def _after(self, run: Run, operation: Operation, result: Any) -> Attributes:
        cleared = _may_show_text(run)
        inputs, outputs = self._inputs and cleared, self._outputs and cleared
        if run.parent:  # a sub-agent's prompt and answer are a tool's arguments and result
            inputs = outputs = inputs and outputs
        if operation.kind == "tool" and inputs and outputs:
            said = result.result and result.result.text
            return {"gen_ai.tool.call.arguments": _json(operation.subject.call.args), "gen_ai.tool.call.result": said}
        if operation.kind not in ("run", "model"):
            return {}
        calls = operation.kind == "model" and result.message.tool_calls
        finish = "tool_call" if calls else _FINISHES.get(result.finish_reason, result.finish_reason)
        attributes = _usage_attributes(result.usage) | {"gen_ai.response.finish_reasons": [finish]}
        if operation.kind == "run":
            attributes["legato.tripwire.processor"] = result.tripwire and result.tripwire.processor_id
            attributes |= _model_attributes(name_of(run.models[0])) if run.models else {}
            prompt = run.input
            replies = [message for message in result.messages if message.role == "assistant"][-1:]
        else:
            prompt, replies = operation.subject.messages, [result.message]
        if inputs:
            # A summary, or a request to mend a reply, has the user's role but quotes what the model wrote.
            asked = {message.id for message in run.conversation if message.role == "user"}
            prompt = [message for message in prompt if outputs or message.role == "system" or message.id in asked]
            attributes["gen_ai.input.messages"] = _json(_messages(prompt, with_tool_data=outputs))
        if outputs:
            shown = [m | {"finish_reason": finish} for m in _messages(replies, with_tool_data=inputs)]
            attributes["gen_ai.output.messages"] = _json(shown)
        return attributes


def _may_show_text(run: Run) -> bool:
    """Not in a guard's own call, nor while a guard of this run, or of one above it, has yet to see the text."""
    above = run.parent
    return (
        run.checked
        and not run.is_helper
        and (not above or (not above.plan.pipeline.guards_output and _may_show_text(above)))
    )


def _mark_failed(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


def _model_attributes(name: str) -> Attributes:
    provider, _, model = name.partition("/")
    row = PROVIDERS.get(provider)
    return {"gen_ai.provider.name": (row and row.telemetry_name) or provider, "gen_ai.request.model": model or name}


def _request_attributes(name: str, request: ModelRequest) -> Attributes:
    return {
        **_model_attributes(name),
        "gen_ai.request.stream": request.stream or None,
        "gen_ai.output.type": "json" if request.output else "text",
        **{f"gen_ai.request.{_SETTINGS.get(key, key)}": value for key, value in request.settings.items()},
    }


def _usage_attributes(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
    }


def _messages(messages: Sequence[Message], *, with_tool_data: bool) -> list[Attributes]:
    return [{"role": m.role, "parts": [_part(part, with_tool_data) for part in m.parts]} for m in messages]


def _part(part: Part, with_tool_data: bool) -> Attributes:
    if isinstance(part, Text | Reasoning):
        return {"type": part.type, "content": part.text}
    if isinstance(part, ToolCall):
        arguments = {"arguments": part.args} if with_tool_data else {}
        return {"type": "tool_call", "id": part.tool_call_id, "name": part.tool_name, **arguments}
    if isinstance(part, ToolResult):
        return {
            "type": "tool_call_response",
            "id": part.tool_call_id,
            "response": part.text if with_tool_data else None,
        }
    return {"type": part.type}


def _json(value: object) -> str:
    return dumps_for_wire(value).decode()


def _clean(attributes: Attributes) -> Attributes:
    return {key: well_formed(v) if isinstance(v, str) else v for key, v in attributes.items() if v is not None}
