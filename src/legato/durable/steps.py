"""The runtime that makes a run's operations durable steps."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

import msgspec
from dbos import DBOS
from dbos import error as dbos_error
from msgspec.structs import replace

from legato._json import to_data
from legato.durable.records import Checkpoint, Request
from legato.errors import ConfigError, StructuredOutputError, ToolError
from legato.run.contracts.operations import InputOperation, Operation, RunOperation, SaveOperation, ToolOperation
from legato.run.contracts.processor import Trip
from legato.run.contracts.runtime import Layer, Runtime, RunView

T = TypeVar("T")


class _Unrecorded(BaseException):
    """Carries an error past DBOS, which would store an `Exception` as the step's result for good."""


class Durable(Layer):
    """One execution of one workflow. `done` are the steps that earlier executions stored.

    A reply is one step with its retries and guards, and so is a tool call. A failed step stores nothing.
    """

    def __init__(self, inner: Runtime, request: Request, done: Collection[int], retried_past: int) -> None:
        super().__init__(inner)
        self._request, self._done, self._retried_past = request, done, retried_past
        self.is_disowned = False  # another process has taken the run over
        self.tool_concurrency = 0
        self._charged, self._warned = len(request.admission.charges), 0
        self._replayed_charges: set[int] = set()
        self._suspects = 0  # how many of the next calls without a checkpoint may have been running at a crash
        self._last_reply: int | None = None  # unless a tool may have had its effect since

    def new_id(self) -> str:
        return self._request.key

    def for_child(self, call_id: str | None = None) -> Runtime:
        return self.inner.for_child(call_id)

    def redo_from(self, error: BaseException) -> int | None:
        """The reply to ask for again when the run is retried, if it was the reply that led to the error."""
        return self._last_reply if isinstance(error, StructuredOutputError | ToolError) else None

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if isinstance(operation, RunOperation) and self._request.decisions:
            # This step tells a later execution that the approved calls may have begun.
            await self._step(run, InputOperation("decisions"), _nothing)
        if isinstance(operation, SaveOperation) and operation.ending == "error":
            # This save is no step, since a retry will not come this way.
            return None if self.is_disowned else await work()  # type: ignore[return-value]
        if operation.kind in ("reply", "tool", "memory", "output", "handoff"):
            return await self._step(run, operation, work)  # type: ignore[no-any-return]
        return await self.inner.perform(run, operation, work)

    async def _step(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[Any]]) -> Any:
        reservation = DBOS.reserve_step()  # before any await: calls that run together are numbered in their order
        number, kind = reservation.step_id, operation.kind
        if not isinstance(operation, ToolOperation):
            # Calls start as soon as the step before them is stored, this many at once.
            self._suspects = self.tool_concurrency if number in self._done else 0
        elif number not in self._done and self._suspects:
            self._suspects -= 1
            operation.may_have_run = True
        fresh: list[Any] = []

        async def do() -> Any:
            try:
                value = await self.inner.perform(run, operation, work)
            except Trip as trip:
                fresh.append(None)
                return to_data(self._checkpoint(run, tripwire=trip.tripwire))
            except Exception as error:
                raise _Unrecorded(error) from None
            if kind == "reply":  # a failed run may have stored another reply under the usual id
                value = replace(value, message=replace(value.message, id=self.inner.new_id()))
            fresh.append(value)
            return to_data(self._checkpoint(run, value=value))

        try:
            checkpoint = msgspec.convert(
                await reservation.run_async({"name": f"{kind}:{operation.name!a}"}, do), Checkpoint
            )
        except _Unrecorded as unrecorded:
            raise unrecorded.args[0] from unrecorded.args[0].__cause__
        except asyncio.CancelledError:  # as when a sibling fails. A new reply might make this call a second time.
            self._last_reply = None
            raise
        except dbos_error.DBOSWorkflowConflictIDError:
            self.is_disowned = True
            raise
        except dbos_error.DBOSUnexpectedStepError:
            self.is_disowned = True
            raise ConfigError(
                "The agent has changed since this run began, and takes other steps than those stored. "
                "Finish the run with the old code, or start it anew under another run_id."
            ) from None
        if not fresh:
            self._restore(run, checkpoint)
        if checkpoint.tripwire:
            raise Trip(checkpoint.tripwire)
        value: Any = fresh[0] if fresh else msgspec.convert(checkpoint.value, operation.returns or Any)
        if kind == "reply" or (kind == "tool" and not value.fatal):
            self._last_reply = number if kind == "reply" else None
        # A retry that could not ask the model again, since other calls had succeeded, tells it of the error instead.
        return replace(value, fatal=False) if kind == "tool" and number <= self._retried_past else value

    def _checkpoint(self, run: RunView, **outcome: Any) -> Checkpoint:
        indexes = range(self._charged, len(run.charges))
        charges = [(run.charges[i].model, run.charges[i].usage) for i in indexes if i not in self._replayed_charges]
        warnings = list(run.warnings[self._warned :])
        self._charged, self._warned = max(self._charged, len(run.charges)), len(run.warnings)
        return Checkpoint(**outcome, charges=charges, warnings=warnings)

    def _restore(self, run: RunView, checkpoint: Checkpoint) -> None:
        for model, usage in checkpoint.charges:
            self._replayed_charges.add(len(run.charges))
            run.charge(model, usage)
        for warning in checkpoint.warnings:
            run.warn(warning, logged=False)


async def _nothing() -> None:
    pass
