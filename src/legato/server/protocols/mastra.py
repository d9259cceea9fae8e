"""Results and streams as Mastra's client reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import dumps, jsonable
from legato.messages import File, Message, Part, Reasoning, Text, ToolCall, ToolResult
from legato.models import Usage
from legato.run.contracts.pause import PendingCall
from legato.run.contracts.result import Result, Step
from legato.server.protocols.blocks import Blocks
from legato.server.protocols.encoder import RunInfo
from legato.server.protocols.sse import DONE, EVENT_STREAM, server_sent

Data = dict[str, Any]


def _usage(usage: Usage) -> Data:
    """Under the names of both generations."""
    read, written = usage.input_tokens, usage.output_tokens
    counts = {"inputTokens": read, "outputTokens": written, "promptTokens": read, "completionTokens": written}
    details = {"cachedInputTokens": usage.cache_read_tokens, "reasoningTokens": usage.reasoning_tokens}
    return counts | details | {"totalTokens": usage.total_tokens}


def _call(call: ToolCall | PendingCall) -> Data:
    return {"toolCallId": call.tool_call_id, "toolName": call.tool_name, "args": call.args}


def _result(result: ToolResult, calls: Iterable[ToolCall] = ()) -> Data:
    args = next(({"args": call.args} for call in calls if call.tool_call_id == result.tool_call_id), {})
    said = {"result": result.output, "isError": result.is_error}
    return {"toolCallId": result.tool_call_id, "toolName": result.tool_name, **args, **said}


def _part(part: Part) -> Data:
    """Signatures go along, since a client without a thread sends these messages back."""
    data: Data = {"type": part.type, **({"providerOptions": part.provider_data} if part.provider_data else {})}
    if isinstance(part, Text | Reasoning):
        return data | {"text": part.text}
    if isinstance(part, File):
        return data | {"data": part.as_url, "mimeType": part.media_type}
    return data | (_call(part) if isinstance(part, ToolCall) else _result(part) if isinstance(part, ToolResult) else {})


def _messages(messages: Iterable[Message]) -> list[Data]:
    return [
        {"id": m.id, "role": m.role, "content": [_part(p) for p in m.parts if p.type != "source"]} for m in messages
    ]


def _conversation(earlier: Sequence[Message], result: Result[Any]) -> list[Data]:
    """For a client to continue from, which with a thread it need not."""
    return _messages([*earlier, *result.messages])


def _warnings(warnings: Iterable[str]) -> list[Data]:
    return [{"type": "other", "message": warning} for warning in warnings]


def _chunk(run: RunInfo, kind: str, payload: object) -> Data:
    return {"type": kind, "runId": run.run_id, "from": "AGENT", "payload": payload}


def _tripwire(result: Result[Any]) -> Data | None:
    wire = result.tripwire
    return {"reason": wire.reason, "processorId": wire.processor_id, "metadata": wire.metadata} if wire else None


def whole(run: RunInfo, result: Result[Any], earlier: Sequence[Message], *, legacy: bool) -> Data:
    """A result. `generate` wraps each call and result as a chunk of its stream."""

    def shown(kind: str, items: Iterable[Data]) -> list[Data]:
        return [{"type": kind, **item} if legacy else _chunk(run, kind, item) for item in items]

    def summary(of: Step | Result[Any], calls: Iterable[ToolCall | PendingCall]) -> Data:
        return {
            "text": of.text,
            "reasoningText": of.reasoning,
            "reasoning": of.reasoning
            if legacy
            else [_chunk(run, "reasoning", {"text": of.reasoning})] * bool(of.reasoning),
            "toolCalls": shown("tool-call", map(_call, calls)),
            "toolResults": shown("tool-result", (_result(each, of.tool_calls) for each in of.tool_results)),
            "finishReason": of.finish_reason,
            "usage": _usage(of.usage),
            "warnings": _warnings(of.warnings),
        }

    # The client answers one call at a time, and looks here for the next.
    calls: list[ToolCall | PendingCall] = [*result.tool_calls] or [*result.pending_tool_calls]
    sources = [{"sourceType": "url", "id": page.url, "url": page.url, "title": page.title} for page in result.sources]
    optional = {
        "object": jsonable(result.object),
        "tripwire": _tripwire(result),
        "suspendPayload": next((_call(call) for call in result.pending_tool_calls if call.needs_approval), None),
    }
    return {
        **summary(result, calls),
        **{name: value for name, value in optional.items() if value is not None},
        "steps": [summary(step, step.tool_calls) | {"request": {"body": step.request}} for step in result.steps],
        "totalUsage": _usage(result.usage),
        "sources": shown("source", sources),
        "files": shown("file", (_part(p) for m in result.messages for p in m.parts if isinstance(p, File))),
        "usedFallbackValue": result.used_fallback_value,
        "runId": result.run_id,
        "response": {"messages": _messages(result.messages)},
        "messages": _conversation(earlier, result),
    }


class Chunks:
    """The server-sent events of `stream`."""

    HEADERS: ClassVar[Mapping[str, str]] = EVENT_STREAM

    def __init__(self, run: RunInfo) -> None:
        self._run, self._blocks = run, Blocks()
        self._calls: list[ToolCall] = []

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        return "".join(self._encode(event))

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        self._earlier = earlier
        return self.encode(events.RunFinish(result))

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return "".join(self._fail(message, result))

    def _encode(self, event: events.Event) -> Iterator[str]:
        edges = [(kind, {"id": block}) for kind, block in self._blocks.before(event)]
        for kind, payload in (*edges, *self._payloads(event)):
            chunk = _chunk(self._run, kind, payload)
            yield server_sent(chunk | {"object": payload} if kind.startswith("object") else chunk)
        if isinstance(event, events.RunFinish):
            yield DONE

    def _payloads(self, event: events.Event) -> Iterator[tuple[str, Any]]:
        run = self._run
        match event:
            case events.RunStart() | events.StepStart():
                yield event.type, {"messageId": run.message_id, "request": {}, "warnings": []}
            case events.TextDelta() | events.ReasoningDelta():
                yield event.type, {"id": self._blocks.id, "text": event.text}
            case ToolCall():  # its pieces are not passed on as they come, since its id is settled only at the end
                self._calls.append(event)
                named = {"toolCallId": event.tool_call_id, "toolName": event.tool_name}
                yield "tool-call-input-streaming-start", named
                yield "tool-call-delta", named | {"argsTextDelta": dumps(event.args)}
                yield "tool-call-input-streaming-end", named
                yield "tool-call", _call(event)
            case ToolResult():
                yield "tool-result", _result(event, self._calls)
            case events.ApprovalRequest():
                yield "tool-call-approval", _call(event.call) | {"resumeSchema": _APPROVAL_SCHEMA}
            case events.StepReset():
                yield "step-reset", {}
            case events.StepFinish(step=step):
                self._calls.clear()
                yield (
                    "step-finish",
                    self._ending(step, [step.message]) | {"metadata": {"request": {"body": step.request}}},
                )
            case events.RunFinish(result=result):
                for page in result.sources:
                    yield "source", {"id": page.url, "sourceType": "url", "url": page.url, "title": page.title or ""}
                if result.object is not None:
                    yield from ((kind, jsonable(result.object)) for kind in ("object", "object-result"))
                if result.tripwire:
                    yield "tripwire", _tripwire(result)
                ending = self._ending(result, result.messages)
                ending["messages"]["all"] = _conversation(self._earlier, result)
                yield "finish", ending

    def _ending(self, of: Step | Result[Any], messages: list[Message]) -> Data:
        return {
            "stepResult": {"reason": of.finish_reason, "warnings": _warnings(of.warnings), "isContinued": False},
            "output": {"text": of.text, "toolCalls": [*map(_call, of.tool_calls)], "usage": _usage(of.usage)},
            "metadata": {},
            "messages": {"nonUser": _messages(messages)},
        }

    def _fail(self, said: str, result: Result[Any]) -> Iterator[str]:
        ending = self._ending(result, [])
        for kind, payload in (("error", {"error": {"message": said}}), ("step-finish", ending), ("finish", ending)):
            yield server_sent(_chunk(self._run, kind, payload))
        yield DONE


_APPROVAL_SCHEMA = '{"type":"object","properties":{"approved":{"type":"boolean"}},"required":["approved"]}'


class DataStream:
    """The `code:JSON` lines of `stream-legacy`: the data stream of AI SDK 4."""

    HEADERS: ClassVar[Mapping[str, str]] = {
        "content-type": "text/plain; charset=utf-8",
        "x-vercel-ai-data-stream": "v1",
    }

    def __init__(self, run: RunInfo) -> None:
        self._run = run
        self._calls: set[str] = set()

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        return "".join(self._encode(event))

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        self._earlier = earlier
        return self.encode(events.RunFinish(result))

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return "".join(self._fail(message, result))

    def _encode(self, event: events.Event) -> Iterator[str]:
        match event:
            case events.StepStart():
                yield _line("f", {"messageId": self._run.message_id})
            case events.TextDelta() | events.ReasoningDelta():
                yield _line("0" if event.type == "text-delta" else "g", event.text)
            case ToolCall():
                self._calls.add(event.tool_call_id)
                yield _line("9", _call(event))
            case ToolResult() if event.tool_call_id in self._calls:  # its reader refuses any other
                yield _line("a", {"toolCallId": event.tool_call_id, "result": event.output})
            case events.StepFinish(step=step):
                yield _line(
                    "e", {"finishReason": step.finish_reason, "usage": _usage(step.usage), "isContinued": False}
                )
            case events.RunFinish(result=result):
                if result.tripwire:
                    yield _line("3", result.tripwire.reason)
                yield _line("d", {"finishReason": result.finish_reason, "usage": _usage(result.usage)})

    def _fail(self, said: str, result: Result[Any]) -> Iterator[str]:
        yield _line("3", said)
        yield _line("d", {"finishReason": "error", "usage": _usage(result.usage)})


def _line(code: str, value: object) -> str:
    return f"{code}:{dumps(value)}\n"
