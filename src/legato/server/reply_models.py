"""The shapes of JSON replies, for the OpenAPI document. Replies are plain data, which tests hold to these shapes."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from legato.server.data import Data

T = TypeVar("T")


class Reply(BaseModel):
    """Keys are camelCase."""

    model_config = ConfigDict(alias_generator=to_camel)


class Issue(Reply):
    """What is wrong with one field."""

    field: str
    message: str


class Error(Reply):
    """A refusal or a failure."""

    error: str
    issues: list[Issue] = []
    run_id: str | None = Field(None, description="The run, under which the server's log has the cause.")


class Success(Reply):
    """A plain yes."""

    success: bool
    message: str | None = None


class Usage(Reply):
    """Token counts. Input includes cached tokens, and output includes reasoning."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    cached_input_tokens: int
    reasoning_tokens: int


class Call(Reply):
    """A call of a tool."""

    tool_call_id: str
    tool_name: str
    args: Data


class WaitingCall(Call):
    """A call that waits for a decision, or for the client to run it."""

    requires_approval: bool
    answer_schema: Data | None = Field(description="If the call asks a question: the JSON Schema of the answer.")


class CallResult(Reply):
    """What a call gave."""

    tool_call_id: str
    tool_name: str
    result: Any
    is_error: bool
    outcome: str | None = Field(None, description="For an error that is no plain failure, such as `denied`.")


class Source(Reply):
    """A page or a document that was cited."""

    url: str
    title: str


class Chunk(Reply, Generic[T]):
    """`generate` wraps each item as a chunk of its stream."""

    type: str
    run_id: str
    payload: T


class RunWarning(Reply):
    """Something that was not done as asked."""

    message: str


class Tripwire(Reply):
    """Why a guard stopped the run."""

    reason: str
    processor_id: str


class ModelMessage(Reply):
    """A message, in a form that can be sent again."""

    id: str
    role: str
    content: list[Data]


class _Summary(Reply):
    text: str
    reasoning_text: str
    finish_reason: str = Field(description="`stop`, or why not: `tool-calls` is a pause, and `tripwire` a guard.")
    usage: Usage
    warnings: list[RunWarning]


class Step(_Summary):
    """One reply of the model."""


class _Run(_Summary):
    run_id: str
    agent_name: str = Field(description="The agent that answered, which after a handoff is not the one called.")
    object: Any = Field(None, description="The value of the schema, if the request had one.")
    steps: list[Step]
    other_usage: Usage = Field(description="The part of `usage` that is in no step: sub-agents, guards and memory.")
    pending_tool_calls: list[WaitingCall]
    suspend_payload: Call | None = Field(None, description="The first call that waits for a decision.")
    tripwire: Tripwire | None = None
    used_fallback_value: bool
    messages: list[ModelMessage] = Field(description="Without a thread, the whole conversation. Else the new messages.")


class RunResult(_Run):
    """A finished or paused run."""

    tool_calls: list[Chunk[Call]]
    tool_results: list[Chunk[CallResult]]
    sources: list[Chunk[Source]]


class LegacyRunResult(_Run):
    """A finished or paused run, in the shape of Mastra's legacy API."""

    tool_calls: list[Call]
    tool_results: list[CallResult]
    sources: list[Source]


class SuspendedRun(Reply):
    """A run that waits in a thread."""

    run_id: str
    status: Literal["suspended"]
    thread_id: str
    resource_id: str
    suspended_at: datetime
    tool_calls: list[WaitingCall]


class SuspendedRuns(Reply):
    """A page of waiting runs."""

    runs: list[SuspendedRun]
    total: int


class Aborted(Reply):
    """Whether a run was stopped. It is false for a run that had ended."""

    aborted: bool


class Stopped(Reply):
    """Whether a run was stopped."""

    stopped: bool


class Accepted(Reply):
    """The message or the answer is stored, and this run goes on with it."""

    accepted: bool
    run_id: str


class Approval(Reply):
    """Something that a run waits for a person to answer."""

    id: str
    run_id: str
    name: str = Field(description="The agent or the workflow.")
    kind: Literal["approval", "question"]
    tool_call_id: str
    step: str | None = Field(description="The path of the workflow's step that waits.")
    tool_name: str | None
    args: Data | None
    args_text: str | None = Field(description="The arguments with every digit, to show to the person.")
    payload: Any
    answer_schema: Data | None
    approver: str | None
    thread_id: str | None
    resource_id: str | None
    tenant_id: str | None
    created_at: datetime
    decision: Literal["approved", "denied", "answered"] | None
    edited_args_text: str | None = Field(description="The arguments that were approved in place of `args`.")
    reason: str | None = Field(description="The reason for a denial.")
    answered_by: str | None
    answered_at: datetime | None
    problem: str | None = Field(description="Why an answer has had no effect, such as code that does not fit the run.")


class ApprovalDetails(Approval):
    """An approval, with the latest messages before its call, or with its workflow's input."""

    conversation: list[Data]
    input: Any


class Approvals(Reply):
    """An inbox."""

    approvals: list[Approval]


class ToolInfo(Reply):
    """One of an agent's tools."""

    id: str
    description: str
    input_schema: str = Field(description='JSON text of the form `{"json": <the JSON Schema>}`.')


class AgentInfo(Reply):
    """An agent. What depends on the request context is empty."""

    id: str
    name: str
    description: str
    instructions: str
    tools: dict[str, ToolInfo]
    provider: str
    model_id: str
    supports_memory: bool


class Thread(Reply):
    """A conversation."""

    id: str
    resource_id: str
    title: str
    metadata: Data
    agent: str | None = Field(description="The first agent that used the thread.")
    created_at: datetime
    updated_at: datetime


class _Page(Reply):
    total: int
    page: int
    per_page: int | Literal[False]
    has_more: bool


class ThreadPage(_Page):
    """A page of threads."""

    threads: list[Thread]


class StoredMessage(Reply):
    """Mastra's stored message, in its format 2."""

    id: str
    role: str
    thread_id: str
    resource_id: str
    content: Data


class UiMessage(Reply):
    """The AI SDK's `UIMessage`."""

    id: str
    role: str
    parts: list[Data]


class MessagePage(_Page):
    """A page of messages, oldest first, in two forms."""

    messages: list[StoredMessage]
    ui_messages: list[UiMessage]


class SavedMessages(Reply):
    """The messages that were sent."""

    messages: list[Data]


class ClonedThread(Reply):
    """A new thread, and its messages."""

    thread: Thread
    cloned_messages: list[StoredMessage]


class WorkingMemory(Reply):
    """What the agent has noted."""

    working_memory: str | None
    source: Literal["thread", "resource"]
    working_memory_template: Data | None
    thread_exists: bool


class MemoryStatus(Reply):
    """Whether the agent has memory."""

    result: bool


class MemoryConfig(Reply):
    """Which of memory's features are on. Null without memory."""

    config: Data | None


class Deleted(Reply):
    """The thread is gone."""

    result: str


class SearchHit(Reply):
    """A stored message."""

    id: str
    role: str
    content: str


class SearchResults(Reply):
    """Messages that bear on a query, the best first."""

    results: list[SearchHit]
    count: int
    query: str


class Pagination(Reply):
    """Where a page is."""

    total: int
    page: int
    per_page: int
    has_more: bool


class FeedbackPage(Reply):
    """Each has the `feedbackType`, `value`, `comment` and `feedbackUserId`, and the `runId` of its run."""

    feedback: list[Data]
    pagination: Pagination


class ScorePage(Reply):
    """Each has the `scorerId`, `score` and `reason`, and the `runId` of its run."""

    scores: list[Data]
    pagination: Pagination


class SavedScore(Reply):
    """The score that was stored."""

    score: Data
