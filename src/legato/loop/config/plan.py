"""`Plan`: everything that was asked of a run, checked and frozen."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from legato.context import AbortSignal
from legato.loop.config.pipeline import Pipeline
from legato.loop.config.retry import StreamErrorRetryProcessor
from legato.loop.config.structured import OutputPlan
from legato.loop.contracts.memory import ThreadMemory, ThreadRequest
from legato.loop.contracts.result import Result, Step
from legato.loop.contracts.steering import PrepareStep, StopCondition
from legato.messages import Message, ToolCall
from legato.models import Model
from legato.models.prices import Prices
from legato.tools import ProviderTool, Tool

DEFAULT_RETRIES = 2
DEFAULT_RETRY_CAP = 3
"""The most retries that error processors get when no option sets a limit."""

FromContext = Callable[[Any], Any]
"""A user's function of the request context, sync or async. A run calls it when it starts."""
AnyTool = Tool | ProviderTool


class ToolChoice(Struct, frozen=True):
    """Whether the model may, or must, call tools: `mode` is `auto`, `none` or `required`."""

    mode: str = "auto"
    tool_name: str | None = None
    """The one tool that must be called, if any."""
    offers_tools: bool = True

    def is_met_by(self, calls: Sequence[ToolCall]) -> bool:
        """Whether these calls release a forced choice."""
        return self.mode == "required" and any(self.tool_name in (None, call.tool_name) for call in calls)


AUTO = ToolChoice()
WITHOUT_TOOLS = ToolChoice("none", offers_tools=False)


class TelemetryPlan(Struct, frozen=True):
    """The `telemetry` option, checked."""

    is_enabled: bool = False
    record_inputs: bool = True
    record_outputs: bool = True
    function_id: str | None = None


class Plan(Struct, frozen=True, kw_only=True):
    """An agent's settings, or those of one call of the agent. `Options` describes the fields that share its names.

    `merge.py` makes a plan from another plan and some options. Nothing else reads options.
    """

    # What only `Agent(...)` sets.
    agent_name: str = "agent"
    description: str | None = None
    model: tuple[Model, ...] | FromContext = ()
    tools: tuple[AnyTool, ...] = ()
    tool_functions: tuple[FromContext, ...] = ()
    """Each gives more tools."""
    handoffs: FromContext | None = None
    """Gives the plans of the agents that this agent may hand over to."""
    memory: ThreadMemory | None = None
    prices: Prices | None = None

    # The prompt and the model.
    instructions: tuple[Message, ...] | FromContext = ()
    context: Sequence[Message] = ()
    settings: Mapping[str, Any] = {}
    headers: Mapping[str, str] = {}
    provider_options: Mapping[str, Mapping[str, Any]] = {}
    structured_output: OutputPlan | None = None

    # Tools.
    toolsets: Mapping[str, tuple[AnyTool, ...]] = {}
    client_tools: tuple[AnyTool, ...] = ()
    active_tools: tuple[str, ...] | None = None
    tool_choice: ToolChoice = AUTO
    tool_concurrency: int = 10
    hooks: Mapping[str, Callable[[Any], Any]] = {}

    # Processors and retries.
    input_processors: Sequence[object] = ()
    output_processors: Sequence[object] = ()
    error_processors: Sequence[object] | None = None
    max_retries: int | None = None
    max_processor_retries: int | None = None

    # The course of the run.
    max_steps: int = 5
    answer_at_limit: bool = False
    prepare_step: PrepareStep | None = None
    stop_when: tuple[StopCondition, ...] = ()
    on_step_finish: Callable[[Step], Any] | None = None
    on_finish: Callable[[Result[Any]], Any] | None = None

    # The thread, and who runs.
    thread: ThreadRequest | None = None
    resource: str | None = None
    tenant: str | None = None
    save_per_step: bool = False
    request_context: Any = None
    run_id: str | None = None
    abort_signal: AbortSignal | None = None
    telemetry: TelemetryPlan | None = None
    keep_requests: bool = False

    # What Legato's own callers set.
    tool_errors_are_fatal: bool = False
    """Whether a failing tool ends the run. Otherwise the model reads the error."""
    inputs_see_errors: bool = True
    """Whether input processors are asked about a failed request, as error processors are."""
    is_evaluation: bool = False
    """Whether the run is part of an evaluation. So is everything below it, and none of it touches a budget."""
    warnings: tuple[str, ...] = ()
    """What was not done as asked while the plan was made."""
    handoff_options: Mapping[str, Any] = {}
    """The options of the call that also apply to an agent that takes over."""

    # What `merge.py` derives from the fields above.
    pipeline: Pipeline = Pipeline((), (), [StreamErrorRetryProcessor(DEFAULT_RETRIES)], inputs_see_errors=False)
    processor_output: OutputPlan | None = None
    """The settings of a `StructuredOutputProcessor` in `output_processors`."""
    error_retry_cap: int = DEFAULT_RETRY_CAP

    @property
    def output(self) -> OutputPlan | None:
        """How the run gets its object, if it has a schema."""
        return self.structured_output or self.processor_output

    @property
    def uses_thread(self) -> bool:
        """Whether the run reads and writes a thread."""
        return self.thread is not None and self.memory is not None
