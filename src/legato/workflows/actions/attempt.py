"""One attempt at a step: what it is given, and what it leaves besides its output."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from legato._json import jsonable
from legato._tasks import log
from legato.loop.parts.ledger import Ledger
from legato.loop.state import Origin
from legato.messages import Source
from legato.models.prices import Charge
from legato.workflows.actions.run import WorkflowRun
from legato.workflows.events import StepOutput
from legato.workflows.records.keys import escape
from legato.workflows.records.progress import AgentProgress, Answered, WaitKind
from legato.workflows.records.scope import Visit
from legato.workflows.values.value import Value, store


class Question(NamedTuple):
    """A wait that has no id yet."""

    kind: WaitKind
    payload: Value
    call_id: str | None = None
    answer_schema: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None
    approver: str | None = None


class StepExit(BaseException):
    """Leaves a step early. It is no `Exception`, so that the step's own `except Exception` lets it pass."""


class Suspend(StepExit):
    """The step waits for answers."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions


class Bail(StepExit):
    """The step ends its workflow."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Refusal(Exception):
    """A step fails for a reason that another attempt would not change."""


class StateChange(NamedTuple):
    """A change to one key of the state. `make` is given the stored value, or None if the key is not set."""

    key: str
    make: Callable[[Value | None], Value]


class Attempt:
    """An attempt under way."""

    __slots__ = (
        "agent",
        "answered",
        "charges",
        "is_over",
        "number",
        "refusals",
        "run",
        "sources",
        "state_changes",
        "visit",
        "warnings",
    )

    def __init__(
        self,
        run: WorkflowRun,
        visit: Visit,
        *,
        number: int = 1,
        answered: tuple[Answered, ...] = (),
        agent: AgentProgress | None = None,
    ) -> None:
        self.run = run
        self.visit = visit
        self.number = number
        """Counts the step's attempts from 1, those before a suspension included."""
        self.answered = answered
        self.agent = agent
        self.refusals: dict[str, str] = {}
        """Why the step did not take an answer, by the id of the suspension, which goes on waiting."""
        self.state_changes: list[StateChange] = []
        self.charges: list[Charge] = []
        self.warnings: list[str] = []
        self.sources: list[Source] = []
        self.is_over = False

    @property
    def place(self) -> str:
        """The step's place, which also names the workflow, since two workflows may use the same run id."""
        return f"{escape(self.run.progress.start.workflow_id)}/{self.visit.key}"

    @property
    def answered_by(self) -> str | None:
        """Who gave the answer that the step goes on from."""
        return self.answered[-1].answer.by if self.answered else None

    def origin(self) -> Origin:
        """The origin of an agent or a workflow that the step starts. Its requests count towards this attempt."""
        return Origin(inside=self.run, ledger=Ledger(self.run.ledger, self.charges))

    def warn(self, text: str) -> None:
        """Put a warning on the run's result, and in the log."""
        log.warning("%s", text)
        self.warnings.append(text)

    def changed_state(self) -> dict[str, Value]:
        """The keys that the step changes, with the values that they would get now."""
        current = self.run.progress.state
        changed: dict[str, Value] = {}
        for key, make in self.state_changes:
            changed[key] = make(changed.get(key, current.get(key)))
        return changed

    def emit(self, data: object) -> None:
        """Send data to the stream's reader, from any thread."""
        run, visit = self.run, self.visit
        if run.sink is None or run.loop is None or self.is_over:
            return
        event = StepOutput(visit.key, visit.path, visit.index, jsonable(data))
        if threading.get_ident() == run.thread:
            run.sink.put(event)
        else:
            run.loop.call_soon_threadsafe(run.sink.put, event)

    async def wait_for_reader(self) -> None:
        """Wait until the stream's reader has caught up."""
        run = self.run
        if run.sink and asyncio.get_running_loop() is run.loop:
            await run.sink.wait_for_room()


def store_or_refuse(what: str, value: object) -> Value:
    """Store a value that a step gave. `what` names the value in the error."""
    try:
        return store(value)
    except ValueError as error:
        advice = "Use JSON data, pydantic models, dataclasses, enums or dates."
        raise Refusal(f"{what} cannot be stored: {error}. {advice}") from None
