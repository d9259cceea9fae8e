"""What a run gives back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, Literal

from msgspec import Struct
from typing_extensions import TypeVar

from legato._json import jsonable, to_data
from legato.loop.contracts.pause import PendingCall
from legato.messages import File, Message, Source, ToolCall, ToolResult
from legato.models import Usage
from legato.models.prices import Charge, total_cost

T = TypeVar("T", default=Any)

# "error" and "aborted" appear only on the result that an exception carries.
FinishReason = Literal[
    "stop", "length", "content-filter", "tool-calls", "max-steps", "stop-condition", "tripwire", "error", "aborted"
]
SUCCESSFUL_ENDINGS = ("stop", "stop-condition")
"""The run ended as it was meant to: with an answer, or where `stop_when` said."""


class Tripwire(Struct, frozen=True):
    """Why a processor stopped the run."""

    reason: str
    processor_id: str
    metadata: dict[str, Any] | None = None


class Step(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One reply of the model, and the results of the calls that it made.

    `attempts` counts the requests that it took. `request` is the body that was sent, with `keep_requests=True`.
    """

    number: int
    message: Message
    tool_results: list[ToolResult]
    finish_reason: FinishReason
    usage: Usage
    model: str
    attempts: int
    warnings: list[str]
    raw_finish_reason: str | None = None
    request: Any = None

    @property
    def text(self) -> str:
        """What the model wrote."""
        return self.message.text

    @property
    def reasoning(self) -> str:
        """The model's reasoning, where the provider shows it."""
        return self.message.reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model made."""
        return self.message.tool_calls

    def to_dict(self) -> dict[str, Any]:
        """The step as JSON data."""
        return {
            "number": self.number,
            "text": self.text,
            "reasoning": self.reasoning,
            "tool_calls": to_data(self.tool_calls),
            "tool_results": to_data(self.tool_results),
            "finish_reason": self.finish_reason,
            "usage": to_data(self.usage),
            "model": self.model,
            "attempts": self.attempts,
            "warnings": list(self.warnings),
            "request": to_data(self.request),
        }


@dataclass(frozen=True, slots=True)
class Result(Generic[T]):
    """A finished run, or on an error's `.result`, the run so far."""

    text: str
    """What the model wrote in the last step."""
    object: T
    """The value of the schema. None without one, and when the run paused, tripped or was only warned."""
    finish_reason: FinishReason
    """`stop`, `length`, `content-filter`, `tool-calls` (paused), `max-steps`, `stop-condition` or `tripwire`."""
    steps: list[Step]
    """Each reply of the model, with its tool results."""
    messages: list[Message]
    """The run's new assistant and tool messages, with any message that was sent to it meanwhile."""
    pending_tool_calls: list[PendingCall]
    """The calls that wait for the client, or for an approval."""
    usage: Usage
    """Tokens of every model call that the run caused: guards, repairs and sub-agents too."""
    warnings: list[str]
    """Whatever was not done as asked."""
    tripwire: Tripwire | None
    """Which processor stopped the run, and why."""
    used_fallback_value: bool
    """Whether `object` is the `fallback_value`."""
    run_id: str
    """The id that was given, or a new one."""
    state: str | None = None
    """For a paused run without memory: versioned JSON for `resume`. Only trusted code may write it."""
    agent_name: str = "agent"
    """The agent that answered. After a handoff, it is not the agent that was called."""
    charges: list[Charge] = field(default_factory=list, repr=False)
    """Each request that `usage` counts, with its model and its tokens."""

    @property
    def cost(self) -> Decimal | None:
        """What the run cost in US dollars, priced request by request. None if the price of any request is unknown."""
        return total_cost(self.charges)

    @property
    def reasoning(self) -> str:
        """The last step's reasoning."""
        return self.steps[-1].reasoning if self.steps else ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls of all steps."""
        return [call for message in self.messages for call in message.tool_calls]

    @property
    def tool_results(self) -> list[ToolResult]:
        """The results of all calls, in the order of the calls."""
        return [result for message in self.messages for result in message.tool_results]

    @property
    def files(self) -> list[File]:
        """The files that the model made, such as generated images."""
        return [part for message in self.messages for part in message.parts if type(part) is File]

    @property
    def sources(self) -> list[Source]:
        """What the provider's search or a tool cited, each source once."""
        return sources_in(self.messages)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data. `cost` is text, so that no digit is lost."""
        return {
            "text": self.text,
            "finish_reason": self.finish_reason,
            "messages": to_data(self.messages),
            "pending_tool_calls": to_data(self.pending_tool_calls),
            "usage": to_data(self.usage),
            "cost": to_data(self.cost),
            "warnings": list(self.warnings),
            "tripwire": to_data(self.tripwire),
            "used_fallback_value": self.used_fallback_value,
            "run_id": self.run_id,
            "agent_name": self.agent_name,
            "state": self.state,
            "reasoning": self.reasoning,
            "tool_calls": to_data(self.tool_calls),
            "tool_results": to_data(self.tool_results),
            "sources": to_data(self.sources),
            "object": jsonable(self.object),
            "steps": [step.to_dict() for step in self.steps],
        }


def sources_in(messages: Iterable[Message]) -> list[Source]:
    """The sources that these messages cite, each once."""
    by_url: dict[str, Source] = {}
    for message in messages:
        for part in message.parts:
            if type(part) is Source:
                by_url[part.url] = part
            elif type(part) is ToolResult:
                by_url.update((source.url, source) for source in part.sources)
    return list(by_url.values())
