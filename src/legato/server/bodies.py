"""What a client may send. A field that is not here is refused by name: so are a model, headers and processors."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator
from pydantic.alias_generators import to_camel

from legato._json import well_formed
from legato.server.data import Data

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
Instructions = str | list[str | Data] | Data
_UI_HELLO: Data = {"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Hello!"}]}
_SAVED_HELLO: Data = {"threadId": "THREAD_ID", "resourceId": "RESOURCE_ID", "role": "user", "content": "Hello!"}
_MOST_ENTRIES = 1000  # each wrong entry costs an error, and millions of those would stall the server


def _check_size(name: str, value: object) -> None:
    if isinstance(value, list | dict) and len(value) > _MOST_ENTRIES:
        raise ValueError(f"{well_formed(name[:100])} has more than {_MOST_ENTRIES} entries")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Messages = Annotated[list[Any], BeforeValidator(_as_list, json_schema_input_type=str | Data | list[str | Data])]


class Body(BaseModel):
    """Keys are camelCase, or snake_case."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, validate_by_name=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_ignored_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        _check_size("the object", given)
        for key, value in given.items():
            if key not in ("messages", "context"):
                _check_size(key, value)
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


class ModelSettings(Sampling):
    """`Sampling`, and a level of reasoning, which is ignored with a warning."""

    reasoning: str | None = None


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
    resource_id: Id | None = None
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
    generate_title: bool | None = None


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
    active_tools: list[str] | None = None
    tool_call_concurrency: int | None = Field(None, ge=1)
    require_tool_approval: Literal[False] | None = Field(None, description="Each tool decides this for itself.")
    include_raw_chunks: Literal[False] | None = None
    max_processor_retries: int | None = Field(None, ge=0, le=5)
    model_settings: ModelSettings | None = None
    provider_options: dict[str, ProviderOptions] | None = None
    structured_output: StructuredOutput | None = None
    output: Data | None = None
    experimental_output: Data | None = None
    memory: MemoryBody | None = None
    thread_id: Id | None = None
    resource_id: Id | None = None
    tenant_id: Id | None = None
    save_per_step: bool | None = None
    keep_requests: bool | None = None

    @property
    def named_resources(self) -> list[str]:
        """The resource as it is named in each of the three places that Mastra has for it."""
        names = [self.resource_id]
        if self.memory:
            in_thread = self.memory.thread.resource_id if isinstance(self.memory.thread, ThreadBody) else None
            names = [self.memory.resource, in_thread, self.resource_id]
        return [name for name in names if name]

    @property
    def named_resource(self) -> str | None:
        """The resource that the body names."""
        return next(iter(self.named_resources), None)


class RunBody(RunOptions):
    """Messages to answer."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"messages": "Hello!"}]})

    messages: Messages
    system: Instructions | None = None


class ChatBody(RunOptions):
    """What the AI SDK's `useChat` posts. With a resource and an agent that has memory, `id` is the thread."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"messages": [_UI_HELLO]}]})

    messages: list[Data] = Field(min_length=1, fail_fast=True)
    id: Id | None = None
    trigger: str | None = None
    message_id: str | None = None
    system: Instructions | None = None
    tools: dict[str, Data] | None = Field(None, description="Client tools, as assistant-ui sends them.")
    metadata: Any = Field(None, description="Accepted, and not used.")


class ApprovalBody(RunOptions):
    """The answer to a call that waits for approval. It is found by `memory`, or else by `runId`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"runId": "RUN_ID", "toolCallId": "CALL_ID"}]})

    tool_call_id: str
    reason: str | None = Field(None, description="For a refusal: what the model is told.")
    args: Data | None = Field(None, description="For an approval: arguments to run the call with, in place of its own.")


class ResumeBody(RunOptions):
    """The answer to a call that asks a question. `toolCallId` may be left out when only one call waits."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"runId": "RUN_ID", "resumeData": {"approved": True}}]})

    tool_call_id: str | None = None
    resume_data: Any = Field(None, description='Any JSON value. A plain approval takes `{"approved": true}`.')


class StopBody(Body):
    """Which reply to stop. With `runId`, a later reply is left alone."""

    run_id: Id | None = None
    resource_id: Id | None = None


class ObserveBody(Body):
    """The run to follow, from the chunk with the index `offset`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"runId": "RUN_ID"}]})

    run_id: Id
    offset: int = Field(0, ge=0)
    request_context: Any = None


class ThreadTarget(Body):
    """A thread."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"threadId": "t1", "resourceId": "ada"}]})

    thread_id: Id
    resource_id: Id | None = None
    request_context: Any = None


class AbortThreadBody(ThreadTarget):
    """The thread whose run to stop."""

    expected_run_id: Id | None = None
    clear_pending_signals: bool = Field(False, description="Stop the queued runs too.")


class HistorySize(Body):
    """How many of the latest messages to send."""

    per_page: int = Field(40, ge=1, le=1000)


class SubscribeBody(ThreadTarget):
    """The thread to follow."""

    with_initial_history: bool | HistorySize = False
    with_run_status: bool = False


class IfActive(Body):
    """What to do with a message while a run is under way."""

    behavior: Literal["deliver", "persist", "discard"] = "deliver"


class IfIdle(Body):
    """What to do with a message while no run is under way."""

    behavior: Literal["wake", "persist", "discard"] = "wake"
    stream_options: RunOptions | None = None


class SendBody(Body):
    """A user's message, for a run or for a thread."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"message": "Hi!", "threadId": "t1", "resourceId": "ada"}]}
    )

    message: str | list[Data] | Data
    run_id: Id | None = None
    thread_id: Id | None = None
    resource_id: Id | None = None
    if_active: IfActive | None = None
    if_idle: IfIdle | None = None


class DecisionBody(BaseModel):
    """An approval, a denial, or the answer to a question."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"approved": True}]})

    approved: StrictBool
    reason: str | None = Field(None, description="For a denial: what the model is told.")
    args: Data | None = Field(None, description="For an approval: arguments to run the call with, in place of its own.")
    answer: Any = Field(None, description="For a question: any JSON value.")
    by: Id | None = Field(None, description="Who decides. It is read only from a caller who is not signed in.")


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


class CloneOptions(Body):
    """Which messages to copy."""

    message_limit: int | None = Field(None, ge=1, description="Only this many of the latest.")


class CloneBody(ThreadUpdate):
    """The copy of a thread."""

    new_thread_id: Id | None = None
    options: CloneOptions | None = None


class SavedMessages(Body):
    """Messages to store, each with the same `threadId` and `resourceId`."""

    messages: list[Data] = Field(min_length=1, fail_fast=True, examples=[[_SAVED_HELLO]])
    request_context: Any = None


class WorkingMemoryBody(Body):
    """A new working memory: Markdown, or with a schema the text of a JSON object."""

    working_memory: str
    resource_id: Id | None = None
    mode: Literal["replace"] | None = None
