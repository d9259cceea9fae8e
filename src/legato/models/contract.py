"""What an adapter is given, and what it gives back."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from msgspec import Struct
from typing_extensions import TypedDict

from legato.errors import ModelError
from legato.messages import Message, Part
from legato.schemas import Schema
from legato.tools import ProviderTool, Tool


class Sampling(TypedDict, total=False):
    """The settings that both generations of the API spell alike."""

    temperature: float | None
    """Randomness, from 0 to 2. None is sent unless you give one."""
    top_p: float | None
    """Nucleus sampling, from 0 to 1."""
    top_k: int | None
    """Sample only from this many of the likeliest tokens."""
    presence_penalty: float | None
    """From -2 to 2. Higher values discourage repeating a topic."""
    frequency_penalty: float | None
    """From -2 to 2. Higher values discourage repeating words."""
    stop_sequences: Sequence[str] | None
    """The model stops when it writes one of these."""
    seed: int | None
    """Makes sampling repeatable, where the provider can."""
    headers: Mapping[str, str | None] | None
    """More HTTP headers. They replace the adapter's own; a None value is left out."""


class ModelSettings(Sampling, total=False):
    """How the model generates."""

    max_output_tokens: int | None
    """The most tokens in one reply."""


class AttemptReport(Struct):
    """What an adapter has learned so far about one attempt. The run reads it even after a failure."""

    usage: Usage | None = None
    """The tokens that the provider has reported so far."""
    was_accepted: bool = False
    """Whether the provider has taken the request on, and so may bill it even if no whole reply arrives."""
    response_id: str | None = None
    """The provider's id for the reply."""
    response_model: str | None = None
    """The model that the provider says answered."""
    server_address: str | None = None
    """The host that was asked."""
    server_port: int | None = None
    """The port that was asked."""
    unsent_settings: Collection[str] = ()
    """The names in the request's `settings` that were left out."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One call of a model.

    `tool_choice` is `auto`, `none` or `required`; `required_tool` narrows the last to one tool. `settings` has the
    `ModelSettings` that were given, less `headers`. With `output`, the answer is to be JSON of that schema.
    `memo` is one dict for all the requests of a run, in which an adapter may keep what it need not work out again.
    """

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    provider_tools: Sequence[ProviderTool] = ()
    tool_choice: str = "auto"
    required_tool: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    provider_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    output: Schema | None = None
    stream: bool = False
    memo: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)
    report: AttemptReport = field(default_factory=AttemptReport, repr=False, compare=False)


class Usage(Struct, frozen=True):
    """Tokens spent. Input includes cache reads and writes, output includes reasoning, and requests include failures."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    requests: int = 0
    by_model: dict[str, Usage] = {}
    estimated_requests: int = 0
    """How many of the requests have estimated tokens, because the provider reported none or the reply was cut."""

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        by_model = dict(self.by_model)
        for name, usage in other.by_model.items():
            by_model[name] = by_model[name] + usage if name in by_model else usage
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.requests + other.requests,
            by_model,
            self.estimated_requests + other.estimated_requests,
        )


class TextDelta(Struct, frozen=True, gc=False):
    """A piece of the answer."""

    type: ClassVar[Literal["text-delta"]] = "text-delta"
    text: str


class ReasoningDelta(Struct, frozen=True, gc=False):
    """A piece of the model's reasoning."""

    type: ClassVar[Literal["reasoning-delta"]] = "reasoning-delta"
    text: str


class ToolCallDelta(Struct, frozen=True, gc=False):
    """A piece of a call's arguments, as JSON text."""

    type: ClassVar[Literal["tool-call-delta"]] = "tool-call-delta"
    tool_call_id: str
    tool_name: str
    text: str


ModelFinish = Literal["stop", "length", "content-filter", "paused"]


class ModelResponse(Struct, frozen=True, omit_defaults=True):
    """A whole reply.

    A reply that makes calls has `finish_reason` `stop` too; `paused` asks to be sent back so that the provider can go
    on. `schema_needs_own_step` says that the provider could have enforced the output schema but for the tools.
    `request_body` is what was sent, for inspection.
    """

    parts: tuple[Part, ...]
    finish_reason: ModelFinish = "stop"
    usage: Usage = Usage()
    warnings: tuple[str, ...] = ()
    raw_finish_reason: str | None = None
    schema_needs_own_step: bool = False
    request_body: Any = None


Delta = TextDelta | ReasoningDelta | ToolCallDelta
ModelEvent = Delta | ModelResponse


class Model(Protocol):
    """A current adapter. It may also have a `name`, as `provider/model`."""

    def respond(self, request: ModelRequest) -> AsyncIterator[ModelEvent]:
        """Yield any deltas, then one `ModelResponse`. Raise `ModelError` on failure, and never retry."""


class LegacyModel(Protocol):
    """A legacy adapter, whose `specification_version` is `"v1"`."""

    specification_version: str

    def do_generate(self, request: ModelRequest) -> ModelResponse | Awaitable[ModelResponse]:
        """Give the whole reply. It may block, or be async."""


def name_of(model: object) -> str:
    """An adapter's `name`, or else the name of its class."""
    return getattr(model, "name", None) or type(model).__name__


async def whole_reply(model: Model, request: ModelRequest) -> ModelResponse:
    """A model's response, without its deltas."""
    async with aclosing(model.respond(request)) as events:  # type: ignore[type-var]
        async for event in events:
            if isinstance(event, ModelResponse):
                return event
    raise ModelError(f"{name_of(model)} ended without a ModelResponse.")
