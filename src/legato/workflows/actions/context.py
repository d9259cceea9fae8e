"""What a step can learn about its run, and do to it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator, Mapping
from typing import Any, Generic, NoReturn

from typing_extensions import TypeVar

from legato._checks import check_function, check_type
from legato.context import AbortSignal
from legato.workflows.actions.attempt import Attempt, Bail, Question, StateChange, Suspend, store_or_refuse
from legato.workflows.records.progress import StepAnswer
from legato.workflows.values.value import StateView, Value

ContextT = TypeVar("ContextT", default=Any)


class StepContext(Generic[ContextT]):
    """Annotate the second parameter of a step or a condition with this. The type argument is the request context's."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def input(self) -> Any:
        """The input of the workflow that contains the step."""
        return self._attempt.visit.scope.input.load()

    def result_of(self, step_id: str) -> Any:
        """The latest output of a step of the same workflow, or None if that step has given none."""
        result = self._attempt.visit.scope.results.get(step_id)
        return result.load() if result else None

    @property
    def iteration(self) -> int:
        """The pass of the nearest loop, from 1."""
        return self._attempt.visit.iteration

    @property
    def index(self) -> int | None:
        """The item's index in the nearest `foreach`."""
        return self._attempt.visit.index

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._attempt.run.run_id

    @property
    def idempotency_key(self) -> str:
        """The same each time that this step is attempted at this place in this run, and for nothing else."""
        return f"{self.run_id}:{self._attempt.place}"

    @property
    def request_context(self) -> ContextT:
        """What the caller passed to `start` or `resume`. It is never stored."""
        request_context: ContextT = self._attempt.run.request_context
        return request_context

    @property
    def resource(self) -> str | None:
        """Whom the run acts for. On a server that authenticates, this is the resource that is signed in."""
        return self._attempt.run.resource

    @property
    def tenant(self) -> str | None:
        """The organisation that the run acts for."""
        return self._attempt.run.tenant

    @property
    def abort_signal(self) -> AbortSignal:
        """Fires when the run is cancelled. A long sync step should watch it, and any step may fire it."""
        return self._attempt.run.signal

    # State

    @property
    def state(self) -> Mapping[str, Any]:
        """A read-only copy of the run's state, with this step's own changes."""
        return StateView(self._attempt.run.progress.state | self._attempt.changed_state())

    def set_state(self, changes: Mapping[str, Any]) -> None:
        """Set these keys of the state when the step ends. The changes of a failing attempt are dropped."""
        check_type("set_state's argument", changes, Mapping, "a dict")
        for key, value in changes.items():
            self._change(key, _constant(store_or_refuse(f"The state's key {key!r}", value)))

    def update_state(self, key: str, function: Callable[[Any], Any], *, default: Any = None) -> None:
        """Replace a key's value by `function(value)` when the step ends. No other step's change comes in between.

        `function` gets `default` if the key is not set. It may be called more than once, so it should only compute.
        """
        check_function("update_state's second argument", function)
        stored_default = store_or_refuse("The default", default)

        def update(stored: Value | None) -> Value:
            return store_or_refuse(f"The state's key {key!r}", function((stored or stored_default).load()))

        self._change(key, update)

    def _change(self, key: str, make: Callable[[Value | None], Value]) -> None:
        check_type("A key of the state", key, str, "a string")
        self._attempt.state_changes.append(StateChange(key, make))

    # Leaving the step

    @property
    def approved_by(self) -> str | None:
        """Who answered the step's suspension, if the answer named someone."""
        return self._attempt.answered_by

    @property
    def is_resumed(self) -> bool:
        """Whether the step is running again because its suspension was answered."""
        return self._answer is not None

    @property
    def resume_data(self) -> Any:
        """The answer, as the step's `resume_schema`. None is an answer too, so test `is_resumed`."""
        answer = self._answer
        return answer.value.load() if answer else None

    @property
    def _answer(self) -> StepAnswer | None:
        """The approval that lets the step start is no answer to a question that the step has yet to ask."""
        if not self._attempt.answered:
            return None
        latest = self._attempt.answered[-1]
        is_approval_to_start = latest.wait.kind == "approval" and latest.wait.call_id is None
        return None if is_approval_to_start else latest.answer

    def suspend(self, payload: object = None) -> NoReturn:
        """Stop here and wait for an answer. The step then runs again from its first line."""
        raise Suspend([Question("question", store_or_refuse("The payload", payload))])

    def bail(self, value: object = None) -> NoReturn:
        """End the workflow that contains the step, successfully and with this result."""
        raise Bail(store_or_refuse("The value of the bail", value))

    def emit(self, data: object) -> Awaitable[None]:
        """Send `data` to the run's stream. An async step may await the result, to wait for a slow reader."""
        self._attempt.emit(data)
        return _Sent(self._attempt)


class _Sent:
    """Unlike a coroutine, this may be left unawaited, as a sync step has to."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def __await__(self) -> Generator[Any, None, None]:
        return self._attempt.wait_for_reader().__await__()


def _constant(value: Value) -> Callable[[Value | None], Value]:
    return lambda _: value
