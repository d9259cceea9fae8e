"""`WorkflowRun`: what the steps of one execution share."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from legato.context import FollowingSignal
from legato.loop.contracts.runtime import Runtime, RunView
from legato.loop.parts.ledger import Ledger
from legato.loop.steps.call import RunningCall
from legato.messages import Message
from legato.models import Usage
from legato.models.prices import Charge, Price
from legato.workflows.events import WorkflowEvent, WorkflowSink
from legato.workflows.records.journal import Journal
from legato.workflows.records.progress import Progress, Record, StepAnswer


@dataclass(eq=False)
class WorkflowRun:
    """One execution, from a start or a resume to where it stops. It is also the `RunView` that runtimes see."""

    progress: Progress
    answers: dict[str, StepAnswer]
    journal: Journal
    runtime: Runtime
    runtime_in_functions: Runtime
    ledger: Ledger
    """The requests of this execution."""
    may_show_text: bool
    request_context: Any
    resource: str | None
    tenant: str | None
    began_at: float
    is_evaluation: bool
    caller: RunningCall | None
    """The tool call that runs this workflow for an agent."""
    run_id: str
    key: str
    continued_run_id: str | None
    signal: FollowingSignal
    """Fires when the run is stopped, for whatever reason."""
    new_outline: dict[str, str] | None = None
    """The graph's outline, while it differs from the stored outline."""
    sink: WorkflowSink | None = None
    loop: asyncio.AbstractEventLoop | None = None
    thread: int | None = None
    """The operating system's thread that `loop` runs in."""
    state_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from reading the state until the changes are recorded."""
    warnings: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)
    """Why a step did not take an answer, by the id of its suspension."""
    thread_id: str | None = None
    is_helper: bool = False

    async def commit(self, record: Record) -> None:
        """Store a record, and then let it take effect."""
        record.number = self.progress.next_number()
        record.outline = self.new_outline
        await self.journal.save(record)
        self.progress.apply(record)
        self.new_outline = None

    def take_back(self, refusals: Mapping[str, str]) -> None:
        """Forget the answers that a step has refused, so that their suspensions wait as before."""
        self.refusals.update(refusals)
        for suspension_id in refusals:
            self.answers.pop(suspension_id, None)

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
    def is_durable(self) -> bool:
        return self.journal.is_durable

    @property
    def telemetry(self) -> None:
        return None

    @property
    def input(self) -> Sequence[Message]:
        return ()

    @property
    def conversation(self) -> Sequence[Message]:
        return ()

    @property
    def charges(self) -> Sequence[Charge]:
        return self.ledger.charges

    def charge(self, model: str, usage: Usage, price: Price | None = None) -> Charge:
        charge = Charge(model, usage, price)
        self.ledger.add(charge)
        return charge

    def warn(self, text: str, *, logged: bool = True) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
