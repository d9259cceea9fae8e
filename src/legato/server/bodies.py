"""What a client may send. A field that is not here is refused by name: so are a model, headers and processors."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from legato._json import well_formed

# Mastra's client sends these, and they change nothing about a run.
_IGNORED = {
    "abortSignal",
    "format",
    "jsonPromptInjection",
    "returnScorerData",
    "telemetry",
    "tracingOptions",
    "agentId",
}
Id = Annotated[str, Field(min_length=1, max_length=256)]
Data = dict[str, Any]
Instructions = str | list[str | Data] | Data
_MOST_ENTRIES = 1000  # each wrong entry costs an error, and millions of those would stall the server


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Messages = Annotated[list[Any], BeforeValidator(_listed, json_schema_input_type=str | Data | list[str | Data])]


class Body(BaseModel):
    """Keys are camelCase, or snake_case."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, validate_by_name=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_noise(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key, value in (("the object", given), *given.items()):
            if isinstance(value, list | dict) and len(value) > _MOST_ENTRIES and key not in ("messages", "context"):
                raise ValueError(f"{well_formed(key[:100])} has more than {_MOST_ENTRIES} entries")
        return {key: value for key, value in given.items() if key not in _IGNORED and value is not None}


class Sampling(Body):
    """How the model generates."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=0)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    stop_sequences: list[str] | None = None
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    max_retries: int | None = Field(None, ge=0, le=5)


class Thinking(Body):
    """Extended thinking."""

    type: str
    budget_tokens: int | None = Field(None, ge=0)
    display: str | None = None


class ProviderOptions(Body):
    """Those that cannot change the model, its address or its safety settings."""

    reasoning_effort: str | None = None
    reasoning_summary: str | None = None
    text_verbosity: str | None = None
    parallel_tool_calls: bool | None = None
    effort: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    thinking: Thinking | None = None
    thinking_config: Data | None = None
    cache_control: Data | None = None


class StructuredOutput(Body):
    """The schema of `object`."""

    json_schema: Data = Field(alias="schema")
    instructions: str | None = None
    error_strategy: Literal["strict", "warn", "fallback"] | None = None
    fallback_value: Any = None


class ThreadBody(Body):
    """A thread, and what to record about it."""

    id: Id
    title: str | None = None
    metadata: Data | None = None


class Off(Body):
    """How Mastra turns working memory off."""

    enabled: Literal[False]


class MemoryOverrides(Body):
    """A client can turn storing, recall and working memory off for a call, but not on."""

    last_messages: Annotated[int, Field(ge=0, le=1000)] | Literal[False] | None = None
    read_only: bool | None = None
    semantic_recall: Literal[False] | None = None
    working_memory: Literal[False] | Off | None = None


class MemoryBody(Body):
    """Which conversation a call belongs to."""

    thread: Id | ThreadBody
    resource: Id | None = None
    options: MemoryOverrides | None = None


class RunOptions(Sampling):
    """The options of a run."""

    instructions: Instructions | None = None
    context: Messages | None = None
    request_context: Data | None = None
    run_id: Id | None = None
    max_steps: int | None = Field(None, ge=1)
    tool_choice: str | Data | None = None
    client_tools: dict[str, Data] | None = None
    model_settings: Sampling | None = None
    provider_options: dict[str, ProviderOptions] | None = None
    structured_output: StructuredOutput | None = None
    output: Data | None = None
    experimental_output: Data | None = None
    memory: MemoryBody | None = None
    thread_id: Id | None = None
    resource_id: Id | None = None
    save_per_step: bool | None = None
    keep_requests: bool | None = None


class RunBody(RunOptions):
    """Messages to answer."""

    messages: Messages
    system: Instructions | None = None


class ChatBody(RunOptions):
    """What the AI SDK's `useChat` posts. With a resource and an agent that has memory, `id` is the thread."""

    messages: list[Data] = Field(min_length=1, fail_fast=True)
    id: Id | None = None
    trigger: str | None = None
    message_id: str | None = None


class ApprovalBody(RunOptions):
    """The answer to a call that waits for approval. It is found by `memory`, or else by `runId`."""

    tool_call_id: str
    reason: str | None = None


class ThreadUpdate(Body):
    """A thread's new title, and metadata to merge."""

    resource_id: Id | None = None
    title: str | None = None
    metadata: Data | None = None
    request_context: Any = None


class NewThread(ThreadUpdate):
    """A thread to create."""

    thread_id: Id | None = None


class MessageId(BaseModel):
    """A message, of which only the id counts."""

    id: str


class MessageIds(Body):
    """Messages to delete."""

    message_ids: str | MessageId | Annotated[list[str | MessageId], Field(max_length=1000)]
