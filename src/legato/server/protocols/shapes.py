"""The pieces of a run that every format spells alike, as JSON data with camelCase keys."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from legato._json import jsonable, to_data
from legato.events import Handoff, ToolProgress
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result, Step, Tripwire
from legato.messages import Message, Part, Source, ToolCall, ToolResult
from legato.models import Usage
from legato.server.access.receipts import receipt_of
from legato.server.data import Data

NOT_COMPLETED = "The call was not completed."
_SUB_AGENT_PREFIX = "agent-"


def usage_data(usage: Usage) -> Data:
    """Token counts."""
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.total_tokens,
        "cachedInputTokens": usage.cache_read_tokens,
        "reasoningTokens": usage.reasoning_tokens,
    }


def other_usage_data(result: Result[Any]) -> Data:
    """The tokens of a run that are in none of its own steps: those of sub-agents, guards and memory."""
    rest = usage_data(result.usage)
    for step in result.steps:
        for name, count in usage_data(step.usage).items():
            rest[name] -= count
    return rest


def call_data(call: ToolCall | PendingCall) -> Data:
    """A call."""
    return {"toolCallId": call.tool_call_id, "toolName": call.tool_name, "args": call.args}


def result_data(result: ToolResult, calls: Iterable[ToolCall] = ()) -> Data:
    """A call's result, with the call's arguments if the call is among `calls`."""
    data: Data = {"toolCallId": result.tool_call_id, "toolName": result.tool_name}
    for call in calls:
        if call.tool_call_id == result.tool_call_id:
            data["args"] = call.args
    data["result"] = result.output
    data["isError"] = result.is_error
    if result.outcome:
        data["outcome"] = result.outcome
    return data


def model_view_data(result: ToolResult) -> Data:
    """What the model gets of a result besides, or in place of, its output, and the receipt that proves it.

    A client that keeps the conversation sends these keys back.
    """
    data: Data = {}
    if result.model_output is not None:
        data["modelOutput"] = result.model_output
    if result.files:
        data["files"] = to_data(result.files)
    if receipt := receipt_of(result):
        data["receipt"] = receipt
    return data


def content_parts(message: Message) -> list[Part]:
    """A reply's parts other than its calls."""
    return [part for part in message.parts if not isinstance(part, ToolCall)]


def progress_data(event: ToolProgress) -> Data:
    """A tool's report."""
    return {"toolCallId": event.tool_call_id, "toolName": event.tool_name, "data": event.data}


def approver_data(call: PendingCall) -> Data:
    """Tells a front end to show that staff decide, in place of its own buttons."""
    return {"approver": call.approver} if call.approver else {}


def handoff_data(event: Handoff) -> Data:
    """A change of agent."""
    return {"agentName": event.agent_name, "previousName": event.previous_name}


def tripwire_data(tripwire: Tripwire) -> Data:
    """Why a guard stopped the run."""
    return {"reason": tripwire.reason, "processorId": tripwire.processor_id, "metadata": tripwire.metadata}


def source_data(source: Source) -> Data:
    """A page or a document that was cited."""
    return {"sourceType": "url", "id": source.url, "url": source.url, "title": source.title or ""}


def step_data(step: Step) -> Data:
    """What a sub-agent did in one step."""
    return {
        "text": step.text,
        "reasoning": step.reasoning,
        "toolCalls": [call_data(call) for call in step.tool_calls],
        "toolResults": [result_data(result) for result in step.tool_results],
        "usage": usage_data(step.usage),
    }


def ending_data(result: Result[Any]) -> Data:
    """How a run ended."""
    return {
        "runId": result.run_id,
        "agentName": result.agent_name,
        "finishReason": result.finish_reason,
        "usage": usage_data(result.usage),
        "otherUsage": other_usage_data(result),
        "warnings": result.warnings,
    }


def object_data(result: Result[Any]) -> Any:
    """The run's object, or None."""
    return jsonable(result.object)


def agent_name_in(tool_name: str | None) -> str:
    """The sub-agent that a tool stands for. A resumed run has not seen the call, and so has no name."""
    return (tool_name or "agent").removeprefix(_SUB_AGENT_PREFIX)


def approval_id(run_id: str, call_id: str) -> str:
    """The id under which a client answers a waiting call. A run without a thread is found again by it."""
    return f"{run_id}::{call_id}"


class NewSources:
    """Picks out each of a run's sources once, as soon as it is known."""

    def __init__(self) -> None:
        self._urls: set[str] = set()

    def among(self, parts: Sequence[Part]) -> list[Source]:
        """The sources among these parts that have not been given before."""
        found = []
        for part in parts:
            if isinstance(part, Source) and part.url not in self._urls:
                self._urls.add(part.url)
                found.append(part)
        return found
