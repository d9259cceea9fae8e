"""The operations that a run performs through its runtime, and the data that each one gives.

A run is made of input, reply, tool, handoff, memory, output and callback operations. They start in a fixed order, and
each gives plain data of its `returns` type, which is what lets a durable run store and replay them. Model and guard
operations happen inside the others.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from legato.errors import ConfigError
from legato.loop.contracts.loaded import LoadedContext
from legato.loop.contracts.pause import Pause
from legato.loop.contracts.result import FinishReason, Result, Tripwire
from legato.loop.contracts.summary import Summary
from legato.messages import Message, ToolCall, ToolResult
from legato.models import ModelRequest, Usage
from legato.models.contract import ModelFinish
from legato.models.prices import Charge


class Reply(Struct, frozen=True):
    """A model's reply, after its guards."""

    message: Message
    finish_reason: ModelFinish
    usage: Usage
    model: str
    warnings: list[str]
    raw_finish_reason: str | None
    schema_needs_own_step: bool
    request: Any
    attempts: int = 1
    summary: Summary | None = None
    """The summary that was written for this reply's prompt, if any."""


class CallOutcome(Struct, frozen=True, omit_defaults=True):
    """How a tool call ended: with a result or with a pause."""

    result: ToolResult | None = None
    pause: Pause | None = None
    fatal: bool = False
    """Whether the result is an error that ends the run."""
    tripwire: Tripwire | None = None
    background_id: str | None = None
    """If the result only says that a sub-agent has started: the id of the call that does the work."""


class _Timed(Struct, kw_only=True, eq=False):
    started_at: float | None = None
    """When the work began, in seconds since the epoch."""
    ended_at: float | None = None


class Operation(_Timed):
    """Something that a run does outside itself. The times stay None if the work was replayed, and not done."""

    kind: ClassVar[str]
    returns: ClassVar[Any] = None

    name: str


class RunOperation(Operation):
    """A whole run. `name` is the agent that was called."""

    kind = "run"

    result: Result[Any] | None = None
    """Set when the run ends, even if it ends by raising."""


class InputOperation(Operation):
    """The input guards, on `context` and on the new messages."""

    kind = "input"
    returns = tuple[list[Message], list[Message]]

    name: str = "guards"


class ReplyOperation(Operation):
    """One reply, with its retries, fallbacks and guards."""

    kind = "reply"
    returns = Reply

    name: str = "reply"


class ModelOperation(Operation):
    """One attempt at a reply, with the guards on that reply. `name` is the model."""

    kind = "model"
    returns = Reply

    request: ModelRequest
    prompt: Sequence[Message]
    """The messages of the request that an observer may keep, which leaves out replies that a guard rejected."""
    charge: Charge | None = None
    """Set when the attempt ends, even if it fails."""


class GuardOperation(Operation):
    """One call of one processor. `name` is the processor's id."""

    kind = "guard"

    method: str


class ToolOperation(Operation):
    """One tool call, with its approval check, hooks and guards. `name` is the tool."""

    kind = "tool"
    returns = CallOutcome

    call: ToolCall
    runs_child: bool = False
    """Whether the tool is a sub-agent or a workflow, whose own operations come through the seam."""
    may_have_run: bool = False
    """A runtime sets this before the work if an earlier process may have begun the call, and then died."""
    can_continue: bool = False
    """With `may_have_run`: the runtime holds the checkpoints of the sub-agent or workflow, so the call may go on."""
    on_start: Callable[[], Awaitable[None]] | None = None
    """A runtime may set this before the work. It is awaited when nothing else stands between the call and its tool."""
    stand_in: Callable[[], ToolResult] | None = None
    """A runtime may set this before the work. It answers in place of the tool, unless the call is a handoff."""
    charges: list[Charge] = []
    """The requests of the agents that the tool ran."""


class HandoffOperation(Operation):
    """A change of agent, to `name`. It gives what the caller said in this turn, after the new agent's guards."""

    kind = "handoff"
    returns = list[Message]

    previous_name: str
    removed_ids: frozenset[str] = frozenset()
    """The messages that those guards changed or blocked. An observer must not keep them from earlier prompts."""


class MemoryOperation(Operation):
    """Any use of the run's thread."""

    kind = "memory"


class LoadOperation(MemoryOperation):
    """Reading the thread."""

    returns = LoadedContext

    name: str = "load"


class AmendOperation(MemoryOperation):
    """Storing the arguments that an approval edited."""

    name: str = "amend"


class SaveOperation(MemoryOperation):
    """Storing messages. It gives the number of the turn."""

    returns = int | None

    name: str = "save"
    ending: FinishReason | None = None
    """How the run ended, or None if the run goes on."""


class UpkeepOperation(MemoryOperation):
    """Memory's work after a turn, such as giving the thread a title."""

    name: str = "finish"


class ResultCheckOperation(Operation):
    """`process_output_result`, on the run's messages."""

    kind = "output"
    returns = list[Message]

    name: str = "result"


class StructureOperation(Operation):
    """A second model's restating of the answer as JSON. It gives the text, and how that model finished."""

    kind = "output"
    returns = tuple[str, FinishReason]

    name: str = "structure"


class CallbackOperation(Operation):
    """A call of `on_step_finish`, `stop_when` or `on_finish`, as `name` says. Only `stop_when` gives a value."""

    kind = "callback"
    returns = bool | None


class CollectOperation(CallbackOperation):
    """A look, after a step, at which sub-agents in the background have ended. It gives the ids of their calls."""

    returns = list[str]

    name: str = "background"


class MisfitOperation(Operation):
    """A tool's notice that its code does not fit what is stored of its call. `name` is the tool.

    There is no work. A runtime that leaves the run for other code does not return.
    """

    kind = "misfit"

    error: ConfigError
    """Its text names only code, and so needs no guard."""


class WorkflowOperation(Operation):
    """A workflow's run, from its start or a resume to where it stops. `name` is the workflow.

    `input` and `output` give JSON data when they are called, so that an observer that keeps no text pays nothing.
    """

    kind = "workflow"

    input: Callable[[], Any] | None = None
    status: str | None = None
    """Set at the end, like `output` and `error`, even if the work raises."""
    output: Callable[[], Any] | None = None
    error: BaseException | None = None


class StepEffectOperation(Operation):
    """One attempt at a function's or a tool's step, from before the note of its start until its record is stored."""

    kind = "step-effect"


class WorkflowStepOperation(Operation):
    """One attempt at a step, a sleep, a nested workflow or a whole `foreach`. `name` is the step's id."""

    kind = "workflow-step"

    key: str
    path: tuple[str, ...]
    index: int | None
    attempt: int = 1
    input: Callable[[], Any] | None = None
    status: str | None = None
    output: Callable[[], Any] | None = None
    error: BaseException | None = None
    charges: list[Charge] = []
