"""`WorkflowRun`: what the steps of one execution share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from legato.context import AbortSignal
from legato.messages import Message
from legato.models import Usage
from legato.models.prices import Charge
from legato.run.contracts.runtime import Runtime, RunView
from legato.run.steps.call import RunningCall
from legato.workflows.events import WorkflowEvent, WorkflowSink
from legato.workflows.journal import Journal
from legato.workflows.progress import Progress, Record, StepAnswer


@dataclass(eq=False)
class WorkflowRun:
    """One execution, from a start or a resume to where it stops. It is also the `RunView` that runtimes see."""

    progress: Progress
    answers: Mapping[str, StepAnswer]
    journal: Journal
    runtime: Runtime
    runtime_in_functions: Runtime
    pay: Callable[[Charge], None] | None
    """Is told of each model request, if the run is inside a tool call or a step."""
    may_show_text: bool
    request_context: Any
    resource: str | None
    caller: RunningCall | None
    """The tool call that runs this workflow for an agent."""
    callers_signal: AbortSignal | None
    run_id: str
    key: str
    continued_run_id: str | None
    signal: AbortSignal = field(default_factory=AbortSignal)
    """Fires when the run is stopped, for whatever reason."""
    new_outline: dict[str, str] | None = None
    """The graph's outline, while it differs from the stored outline."""
    sink: WorkflowSink | None = None
    loop: asyncio.AbstractEventLoop | None = None
    thread: int | None = None
    """The operating system's thread that `loop` runs in."""
    state_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from reading the state until the changes are recorded."""
    charges: list[Charge] = field(default_factory=list)
    """The requests of this execution."""
    warnings: list[str] = field(default_factory=list)
    thread_id: str | None = None
    is_helper: bool = False

    def raise_if_stopped(self) -> None:
        """Raise `AbortError` if either signal has fired."""
        self.signal.raise_if_aborted()
        if self.callers_signal:
            self.callers_signal.raise_if_aborted()

    async def commit(self, record: Record) -> None:
        """Store a record, and then let it take effect."""
        record.number = self.progress.next_number()
        record.outline = self.new_outline
        await self.journal.save(record)
        self.progress.apply(record)
        self.new_outline = None

    async def emit(self, event: WorkflowEvent) -> None:
        """Send an event, and wait if the reader is behind."""
        if self.sink and self.sink.put(event):
            await self.sink.wait_for_room()

    # The rest of `RunView`

    @property
    def parent(self) -> RunView | None:
        return self.caller.run if self.caller else None

    @property
    def agent_name(self) -> str:
        return self.progress.start.workflow_id

    @property
    def model_name(self) -> str | None:
        return None

    @property
    def input(self) -> Sequence[Message]:
        return ()

    @property
    def conversation(self) -> Sequence[Message]:
        return ()

    def charge(self, model: str, usage: Usage) -> Charge:
        charge = Charge(model, usage)
        self.charges.append(charge)
        return charge

    def warn(self, text: str, *, logged: bool = True) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
