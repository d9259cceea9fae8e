"""The `code:JSON` lines of Mastra's `stream-legacy`: the data stream of AI SDK 4."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from legato import events
from legato._json import dumps
from legato.loop.contracts.result import Result, Step
from legato.messages import File, Message, Part, ToolResult
from legato.server.data import Data
from legato.server.protocols import shapes
from legato.server.protocols.blocks import BlockDelta, Blocks, InputEnd, InputStart, Item
from legato.server.protocols.encoder import Encoder, LegFacts
from legato.server.protocols.mastra_result import usage_data
from legato.server.protocols.mastra_stream import MastraChunks

_TEXT = "0"
_DATA = "2"
_ERROR = "3"
_CALL = "9"
_RESULT = "a"
_INPUT_START = "b"
_INPUT_DELTA = "c"
_RUN_FINISH = "d"
_STEP_FINISH = "e"
_STEP_START = "f"
_REASONING = "g"
_SOURCE = "h"
_FILE = "k"


class DataStream(Encoder):
    """See `Encoder`. What this format has no code for goes in a data part, as a chunk of Mastra's newer stream."""

    HEADERS: ClassVar[Mapping[str, str]] = {
        "content-type": "text/plain; charset=utf-8",
        "x-vercel-ai-data-stream": "v1",
    }

    def __init__(self, run: LegFacts) -> None:
        self._message_id = run.message_id
        self._blocks = Blocks(holds_steps=run.may_reset_steps)
        self._sources = shapes.NewSources()
        self._newer_chunks = MastraChunks(run.run_id, run.message_id, shows_requests=run.keeps_requests)
        self._call_ids: set[str] = set()

    def encode(self, event: events.Event) -> str:
        """See `Encoder`."""
        return "".join([line for item in self._blocks.items(event) for line in self._lines(item)])

    def finish(self, result: Result[Any], earlier: Sequence[Message]) -> str:
        """See `Encoder`."""
        error = _line(_ERROR, result.tripwire.reason) if result.tripwire else ""
        return error + _last_lines(result)

    def fail(self, message: str, result: Result[Any]) -> str:
        """See `Encoder`."""
        return _line(_ERROR, message) + _last_lines(result)

    def _lines(self, item: Item) -> Iterator[str]:
        match item:
            case BlockDelta():
                yield _line(_TEXT if item.kind == "text" else _REASONING, item.text)
            case events.StepStart():
                yield _line(_STEP_START, {"messageId": self._message_id})
            case InputStart():
                yield _line(_INPUT_START, {"toolCallId": item.tool_call_id, "toolName": item.tool_name})
            case events.ToolCallDelta():
                yield _line(_INPUT_DELTA, {"toolCallId": item.tool_call_id, "argsTextDelta": item.text})
            case InputEnd():
                self._call_ids.add(item.call.tool_call_id)
                yield _line(_CALL, shapes.call_data(item.call))
            case ToolResult():
                if item.tool_call_id in self._call_ids:  # The format's reader refuses a result without its call.
                    yield _line(_RESULT, _result_data(item))
                yield from self._new_sources(item.sources)
            case events.ToolProgress() | events.ChildEvent() | events.Handoff() | events.ApprovalRequest():
                if chunks := self._newer_chunks.of(item):
                    yield _line(_DATA, chunks)
            case events.StepFinish():
                yield from self._step_finish(item.step)

    def _new_sources(self, parts: Sequence[Part]) -> Iterator[str]:
        for source in self._sources.among(parts):
            yield _line(_SOURCE, shapes.source_data(source))

    def _step_finish(self, step: Step) -> Iterator[str]:
        yield from self._new_sources(step.message.parts)
        for part in step.message.parts:
            if isinstance(part, File) and part.data is not None:
                yield _line(_FILE, {"data": part.data, "mimeType": part.media_type})
        ending = {"finishReason": step.finish_reason, "usage": usage_data(step.usage), "isContinued": False}
        yield _line(_STEP_FINISH, ending)


def _result_data(result: ToolResult) -> Data:
    data = {"toolCallId": result.tool_call_id, "result": result.output, **shapes.model_view_data(result)}
    return {**data, "isError": True} if result.is_error else data


def _last_lines(result: Result[Any]) -> str:
    about = {"type": "finish", **shapes.ending_data(result), "object": shapes.object_data(result)}
    ending = {"finishReason": result.finish_reason, "usage": usage_data(result.usage)}
    return _line(_DATA, [about]) + _line(_RUN_FINISH, ending)


def _line(code: str, value: object) -> str:
    return f"{code}:{dumps(value)}\n"
