"""The AI SDK's UI message stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import jsonable
from legato.messages import File, Message, ToolCall, ToolResult
from legato.run.contracts.pause import Deny, PendingCall
from legato.run.contracts.result import Result
from legato.server.protocols.blocks import Blocks
from legato.server.protocols.encoder import RunInfo
from legato.server.protocols.sse import DONE, EVENT_STREAM, server_sent
from legato.server.protocols.stored import approval_id

Data = dict[str, Any]
_FINISHES = ("stop", "length", "content-filter", "tool-calls")


class UiStream:
    """What the protocol has no place for goes in the message's metadata, and in `data-` parts."""

    HEADERS: ClassVar[Mapping[str, str]] = EVENT_STREAM | {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, run: RunInfo, *, continues: bool, shows_steps: bool) -> None:
        self._run, self._continues, self._blocks = run, continues, Blocks()
        self._shows_steps = shows_steps or run.keeps_requests
        self._shown: set[str] = set()
        self._undecided = dict(run.decisions)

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
        yield from (server_sent({"type": kind, "id": block}) for kind, block in self._blocks.before(event))
        yield from map(server_sent, self._chunks(event))
        if isinstance(event, events.RunFinish):
            yield DONE

    def _chunks(self, event: events.Event) -> Iterator[Data]:
        match event:
            case events.RunStart():
                yield {"type": "start"} if self._continues else {"type": "start", "messageId": self._run.message_id}
            case events.StepStart():
                yield from self._close_inner_calls()
                yield {"type": "start-step"}
            case events.StepReset():
                yield {"type": "reset-step"}
            case events.TextDelta() | events.ReasoningDelta():
                yield {"type": event.type, "id": self._blocks.id, "delta": event.text}
            case ToolCall():
                yield self._input(event)
            case ToolResult():
                yield self._output(event)
            case events.ApprovalRequest(call=call):
                if call.tool_call_id not in self._shown:  # a sub-agent's
                    yield self._input(call)
                asked = {
                    "approvalId": approval_id(self._run.run_id, call.tool_call_id),
                    "toolCallId": call.tool_call_id,
                }
                yield {"type": "tool-approval-request", **asked}
            case events.StepFinish(step=step):
                files = [part for part in step.message.parts if isinstance(part, File)]
                yield from ({"type": "file", "url": file.as_url, "mediaType": file.media_type} for file in files)
                if self._shows_steps:
                    yield {"type": "data-step", "data": step.to_dict(), "transient": True}
                yield {"type": "finish-step"}
            case events.RunFinish(result=result):
                yield from self._close_inner_calls()
                yield from _ending(result)

    def _input(self, call: ToolCall | PendingCall) -> Data:
        self._shown.add(call.tool_call_id)
        signed = {"providerMetadata": call.provider_data} if isinstance(call, ToolCall) and call.provider_data else {}
        named = {"toolCallId": call.tool_call_id, "toolName": call.tool_name}
        return {"type": "tool-input-available", **named, "input": call.args, **signed}

    def _output(self, result: ToolResult) -> Data:
        call = {"toolCallId": result.tool_call_id}
        if isinstance(self._undecided.pop(result.tool_call_id, None), Deny):
            return {"type": "tool-output-denied", **call}
        if result.is_error:
            return {"type": "tool-output-error", **call, "errorText": result.text}
        return {"type": "tool-output-available", **call, "output": result.output}

    def _close_inner_calls(self) -> Iterator[Data]:
        """A sub-agent's call was shown for its approval, and has no result of its own in this run."""
        for call_id in list(self._undecided):
            yield self._output(ToolResult(call_id, "", {"approved": True}))

    def _fail(self, said: str, result: Result[Any]) -> Iterator[str]:
        yield server_sent({"type": "error", "errorText": said})
        yield DONE


def _ending(result: Result[Any]) -> Iterator[Data]:
    for page in result.sources:
        yield {"type": "source-url", "sourceId": page.url, "url": page.url, "title": page.title or ""}
    if result.object is not None:
        yield {"type": "data-object", "data": jsonable(result.object)}
    if result.tripwire:
        yield {
            "type": "data-tripwire",
            "data": {"reason": result.tripwire.reason, "processorId": result.tripwire.processor_id},
        }
    usage = {"inputTokens": result.usage.input_tokens, "outputTokens": result.usage.output_tokens}
    about = {"runId": result.run_id, "finishReason": result.finish_reason, "usage": usage, "warnings": result.warnings}
    reason = result.finish_reason if result.finish_reason in _FINISHES else "other"
    yield {"type": "finish", "finishReason": reason, "messageMetadata": about}
