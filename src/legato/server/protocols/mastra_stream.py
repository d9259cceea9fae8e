"""The server-sent events of Mastra's `stream`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import dumps
from legato.loop.contracts.answers import answer_schema_of
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result, Step
from legato.messages import File, Message, Part, ToolCall, ToolResult
from legato.server.data import Data
from legato.server.protocols import shapes
from legato.server.protocols.blocks import BlockDelta, BlockEnd, Blocks, BlockStart, InputEnd, InputStart, Item
from legato.server.protocols.encoder import Encoder, LegFacts
from legato.server.protocols.mastra_result import chunk_data, file_data, messages_data, usage_data, warnings_data
from legato.server.protocols.sse import DONE, EVENT_STREAM, server_sent


class MastraStream(Encoder):
    """See `Encoder`."""

    HEADERS: ClassVar[Mapping[str, str]] = EVENT_STREAM

    def __init__(self, run: LegFacts) -> None:
        self._chunks = MastraChunks(run.run_id, run.message_id, shows_requests=run.keeps_requests)

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        return "".join(map(server_sent, self._chunks.of(event)))

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        chunks = self._chunks.of(events.RunFinish(result))
        chunks[-1]["payload"]["messages"]["all"] = messages_data([*earlier, *result.messages])
        return "".join(map(server_sent, chunks)) + DONE

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return "".join(map(server_sent, failure_chunks(message, result))) + DONE

    def abort(self, result: Result[Any]) -> str:
        """See `Encoder`."""
        return "".join(map(server_sent, abort_chunks(result))) + DONE


def failure_chunks(message: str, result: Result[Any]) -> list[Data]:
    """The last chunks of a run that raised."""
    return _last_chunks("error", {"error": {"message": message}}, result)


def abort_chunks(result: Result[Any]) -> list[Data]:
    """The last chunks of a run that was stopped."""
    return _last_chunks("abort", {}, result)


def _last_chunks(kind: str, payload: Data, result: Result[Any]) -> list[Data]:
    ending = _ending(result, [])
    payloads = {kind: payload, "step-finish": ending, "finish": ending}
    return [chunk_data(result.run_id, kind, payload) for kind, payload in payloads.items()]


class MastraChunks:
    """The chunks of one run. As in Mastra, a sub-agent's chunks and a tool's reports come inside `tool-output`."""

    def __init__(self, run_id: str, message_id: str, *, shows_requests: bool) -> None:
        self._run_id = run_id
        self._message_id = message_id
        self._shows_requests = shows_requests
        self._blocks = Blocks()
        self._sources = shapes.NewSources()
        self._calls: dict[str, ToolCall] = {}
        self._children: dict[str, MastraChunks] = {}

    def of(self, event: events.Event) -> list[Data]:
        """The chunks for the next event."""
        if type(event) is events.TextDelta and (block_id := self._blocks.extend_text(event)):
            return [chunk_data(self._run_id, "text-delta", {"id": block_id, "text": event.text})]
        return [chunk for item in self._blocks.items(event) for chunk in self._chunks(item)]

    def _chunk(self, kind: str, payload: object) -> Data:
        return chunk_data(self._run_id, kind, payload)

    def _chunks(self, item: Item) -> Iterator[Data]:
        match item:
            case BlockDelta():
                yield self._chunk(f"{item.kind}-delta", {"id": item.id, "text": item.text})
            case BlockStart():
                yield self._chunk(f"{item.kind}-start", {"id": item.id})
            case BlockEnd():
                yield self._chunk(f"{item.kind}-end", {"id": item.id})
            case events.RunStart() | events.StepStart():
                if isinstance(item, events.RunStart):
                    self._run_id = item.run_id
                yield self._chunk(item.type, {"messageId": self._message_id, "request": {}, "warnings": []})
            case InputStart():
                yield self._chunk("tool-call-input-streaming-start", _names(item))
            case events.ToolCallDelta():
                yield self._chunk("tool-call-delta", {**_names(item), "argsTextDelta": item.text})
            case InputEnd():
                yield from self._call(item)
            case ToolResult():
                call = self._calls.pop(item.tool_call_id, None)
                self._children.pop(item.tool_call_id, None)
                payload = shapes.result_data(item, [call] if call else [])
                yield self._chunk("tool-result", {**payload, **shapes.model_view_data(item)})
                yield from self._new_sources(item.sources)
            case events.ToolProgress():
                yield self._chunk("tool-output", {**_names(item), "output": item.data})
            case events.ChildEvent():
                yield from self._child(item)
            case events.ApprovalRequest():
                yield self._waiting(item.call)
            case events.Handoff():
                yield self._chunk("handoff", shapes.handoff_data(item))
            case events.MessageReceived():
                yield self._chunk("user-message", {"id": item.message.id, "text": item.message.text})
            case events.StepReset():
                yield self._chunk("step-reset", {})
            case events.StepFinish():
                yield from self._step_finish(item.step)
            case events.RunFinish():
                yield from self._run_finish(item.result)

    def _call(self, end: InputEnd) -> Iterator[Data]:
        call = end.call
        self._calls[call.tool_call_id] = call
        if not end.was_streamed_exactly:  # The client runs its tools with the arguments from the deltas.
            yield self._chunk("tool-call-input-streaming-start", _names(call))
            yield self._chunk("tool-call-delta", {**_names(call), "argsTextDelta": dumps(call.args)})
        yield self._chunk("tool-call-input-streaming-end", _names(call))
        payload = shapes.call_data(call)
        if call.provider_data:
            payload["providerMetadata"] = call.provider_data
        yield self._chunk("tool-call", payload)

    def _child(self, event: events.ChildEvent) -> Iterator[Data]:
        call_id = event.tool_call_id
        if call_id not in self._children:
            self._children[call_id] = MastraChunks(self._run_id, call_id, shows_requests=self._shows_requests)
        names = _names(self._calls[call_id]) if call_id in self._calls else {"toolCallId": call_id}
        for chunk in self._children[call_id].of(event.event):
            yield self._chunk("tool-output", {**names, "output": chunk})

    def _waiting(self, call: PendingCall) -> Data:
        payload = {
            **shapes.call_data(call),
            "resumeSchema": dumps(answer_schema_of(call)),
            **shapes.approver_data(call),
        }
        if call.answer_schema is None:
            return self._chunk("tool-call-approval", payload)
        return self._chunk("tool-call-suspended", {**payload, "suspendPayload": call.args})

    def _new_sources(self, parts: Sequence[Part]) -> Iterator[Data]:
        for source in self._sources.among(parts):
            data = shapes.source_data(source)
            yield self._chunk("source", {**data, "source": data})  # Mastra's types have one form, its client the other.

    def _step_finish(self, step: Step) -> Iterator[Data]:
        yield from self._new_sources(step.message.parts)
        for part in step.message.parts:
            if isinstance(part, File):
                yield self._chunk("file", file_data(part))
        ending = _ending(step, [step.message])
        ending["metadata"] = {"request": {"body": step.request if self._shows_requests else None}}
        yield self._chunk("step-finish", ending)

    def _run_finish(self, result: Result[Any]) -> Iterator[Data]:
        if result.object is not None:
            value = shapes.object_data(result)
            yield {**self._chunk("object", value), "object": value}
            yield {**self._chunk("object-result", value), "object": value}
        if result.tripwire:
            yield self._chunk("tripwire", shapes.tripwire_data(result.tripwire))
        ending = _ending(result, result.messages)
        ending["metadata"] = {"agentName": result.agent_name, "otherUsage": shapes.other_usage_data(result)}
        yield self._chunk("finish", ending)


def _names(of: ToolCall | InputStart | events.ToolCallDelta | events.ToolProgress) -> Data:
    return {"toolCallId": of.tool_call_id, "toolName": of.tool_name}


def _ending(of: Step | Result[Any], messages: Sequence[Message]) -> Data:
    calls = [shapes.call_data(call) for call in of.tool_calls]
    return {
        "stepResult": {"reason": of.finish_reason, "warnings": warnings_data(of.warnings), "isContinued": False},
        "output": {"text": of.text, "toolCalls": calls, "usage": usage_data(of.usage)},
        "metadata": {},
        "messages": {"nonUser": messages_data(messages)},
    }
