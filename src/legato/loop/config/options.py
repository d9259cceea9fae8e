"""The keyword options of a call. The reference in the docs is generated from this file."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Required

from typing_extensions import TypedDict, TypeVar

from legato.context import AbortSignal
from legato.loop.contracts.result import Result, Step
from legato.loop.contracts.steering import PrepareStep, StopCondition
from legato.messages import MessagesLike
from legato.models import ModelSettings
from legato.models.resolve import ModelLike
from legato.tools import ToolsLike
from legato.tools.hooks import Hooks

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T", default=Any)
Instructions = str | Sequence[str] | Callable[[Any], str | Sequence[str] | Awaitable[str | Sequence[str]]]


class _OutputSettings(TypedDict, total=False):
    model: ModelLike
    """A second model, which turns the agent's finished answer into the object."""
    instructions: str
    """Replaces the second model's instructions. Without one, it is added to the agent's."""
    error_strategy: Literal["strict", "warn", "fallback"]
    """On an unusable answer: raise (the default), give no object, or give `fallback_value`."""
    fallback_value: Any
    """The object for `fallback`. It has to fit the schema."""
    repair_attempts: int
    """How many times the model is shown its validation errors and asked again. Default 0."""
    validate: Callable[[Any, Any], Any]
    """Checks the object, given with the request context. Its `ValueError`, or False, is a validation error."""


class StructuredOutput(_OutputSettings, Generic[T]):
    """How to get `result.object`."""

    schema: TypeForm[T]
    """A pydantic model, dataclass, `TypedDict`, `list[X]`, enum, union, or JSON Schema."""


class JsonSchemaOutput(_OutputSettings):
    """`StructuredOutput` with a JSON Schema.

    It is a class of its own because mypy reads `A | B` as a type only where no other kind of value may stand.
    """

    schema: Mapping[str, Any]


class ThreadOption(TypedDict, total=False):
    """A thread, with what to record about it."""

    id: Required[str]
    """The thread's id."""
    title: str
    """Its title, if it has none yet."""
    metadata: Mapping[str, Any]
    """Merged into its metadata."""


class MemoryOption(TypedDict, total=False):
    """Which conversation a call belongs to."""

    thread: Required[str | ThreadOption]
    """The thread. It is created if it is new."""
    resource: str
    """Who owns the thread, such as a user's id. It may be left out if the call has `resource`."""
    options: Mapping[str, Any]
    """Settings of `Memory` to override for this call."""


class Telemetry(TypedDict, total=False):
    """OpenTelemetry spans for this call."""

    is_enabled: bool
    """Off by default."""
    record_inputs: bool
    """Put prompts in spans. Default true."""
    record_outputs: bool
    """Put replies in spans. Default true. Tool arguments and results need both switches."""
    function_id: str
    """A name by which to group the spans."""


class SharedOptions(TypedDict, total=False):
    """What every method takes, apart from the schema."""

    instructions: Instructions | None
    """Replaces the agent's instructions."""
    context: MessagesLike | None
    """Messages that go before the new ones, and are never stored."""
    request_context: Any
    """Any object, for tools, processors and callables. It is never stored or sent."""
    resource: str | None
    """Whom the run acts for, such as a user's id. With `memory`, this is the thread's owner."""
    tenant: str | None
    """The organisation that the run acts for. A resource belongs to one tenant."""
    run_id: str | None
    """The run's id. By default a new one."""
    abort_signal: AbortSignal | None
    """Stops the run, which then raises `AbortError`."""
    max_steps: int | None
    """The most replies of the model. Default 5."""
    answer_at_limit: bool | None
    """Keep tools out of the last step, so that it gives an answer."""
    max_retries: int | None
    """Retries of a failed request, for each step and model. Default 2."""
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, str] | None
    """Or `{"type": "tool", "tool_name": ...}`. A forced choice holds until it is met."""
    toolsets: Mapping[str, ToolsLike] | None
    """More tools for this call, by the name of their set."""
    client_tools: ToolsLike | None
    """Tools that the caller runs. A call of one pauses the run."""
    tool_concurrency: int | None
    """How many of a step's calls run at once. Default 10."""
    hooks: Hooks | None
    """Each replaces the agent's hook of that name."""
    input_processors: Sequence[object] | None
    """Replaces the agent's list."""
    output_processors: Sequence[object] | None
    """Replaces the agent's list."""
    memory: MemoryOption | None
    """The thread to continue."""
    save_per_step: bool | None
    """Store each step as it finishes, not the whole turn at its end."""
    provider_options: Mapping[str, Mapping[str, Any]] | None
    """By provider, as the AI SDK names them."""
    telemetry: Telemetry | None
    """Whether to make spans, and what they may hold."""
    keep_requests: bool | None
    """Keep each request's body on its step."""


class OptionsWithoutSchema(SharedOptions, total=False):
    """`Options` for a call that leaves the schema to its agent."""

    model_settings: ModelSettings | None
    """Sampling, the token limit and headers."""
    on_step_finish: Callable[[Step], Any] | None
    """Called with each `Step`, after its tools."""
    error_processors: Sequence[object] | None
    """Replaces the agent's list, which by default is one `StreamErrorRetryProcessor`."""
    max_processor_retries: int | None
    """The most retries that processors may ask for, for each step and model."""
    active_tools: Sequence[str] | None
    """The names of the tools to offer. A call of any other tool does not run."""
    prepare_step: PrepareStep | None
    """Called before each step. It may return other settings for that step."""
    stop_when: StopCondition | Sequence[StopCondition] | None
    """Called with the steps after each step's tools. True ends the run with `stop-condition`."""
    on_finish: Callable[[Result], Any] | None
    """Called with the `Result` of a run that did not raise, after the turn is stored."""


class SchemaOption(TypedDict, Generic[T], total=False):
    """The option that gives a result its type."""

    structured_output: StructuredOutput[T] | JsonSchemaOutput | None
    """The schema of `result.object`, and how to get it."""


class Options(OptionsWithoutSchema, SchemaOption[T], total=False):
    """What `generate`, `stream` and `resume` take."""
