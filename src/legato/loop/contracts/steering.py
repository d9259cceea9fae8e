"""What `prepare_step` and `stop_when` are given, and what they may return."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from typing_extensions import TypedDict

from legato.loop.contracts.result import Step
from legato.messages import Message
from legato.models import ModelSettings
from legato.models.resolve import Models
from legato.tools import ToolsLike


class NextStep(Struct, frozen=True):
    """The step that is about to begin, as `prepare_step` sees it."""

    number: int
    """The number of the step, from 1."""
    steps: list[Step]
    """The steps that this run has finished."""
    messages: list[Message]
    """The conversation that the model will get, without the system messages."""
    request_context: Any
    """What the caller passed as `request_context`."""
    agent_name: str
    """The agent that takes the step."""


class StepOptions(TypedDict, total=False):
    """What `prepare_step` may change, for one step."""

    model: Models | None
    """Replaces the model."""
    instructions: str | Sequence[str] | None
    """Replaces the instructions."""
    tools: ToolsLike | None
    """Replaces all the tools."""
    active_tools: Sequence[str] | None
    """The names of the tools to offer."""
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, str] | None
    """Replaces the tool choice."""
    model_settings: ModelSettings | None
    """Merged into the run's model settings."""
    provider_options: Mapping[str, Mapping[str, Any]] | None
    """Merged into the run's provider options."""


_Changes = StepOptions | Mapping[str, Any] | None
PrepareStep = Callable[[NextStep], _Changes | Awaitable[_Changes]]
StopCondition = Callable[[list[Step]], bool | Awaitable[bool]]
