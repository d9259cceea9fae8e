"""What a leg's earlier tries have spent.

The result and the record of a leg are those of its last try. A replay counts only the requests in the checkpoints that
it reads, which leaves out a request that was cut off and a reply that was taken back.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from legato._json import dumps
from legato.durable.checkpoints.checkpointing import StoredCharge, stored_charges
from legato.durable.checkpoints.log import CheckpointLog
from legato.loop.contracts.operations import Operation, ReplyOperation, RunOperation, ToolOperation, WorkflowOperation
from legato.loop.contracts.runtime import Layer, Runtime, RunView
from legato.models.prices import Charge

T = TypeVar("T")


class CountingEarlierTries(Layer):
    """Adds to a run those of the `earlier` requests that its replay has not counted.

    Each try counts its first `admission_charges` by itself. A workflow does not replay its finished steps, so their
    charges are given here.
    """

    def __init__(
        self,
        inner: Runtime,
        log: CheckpointLog,
        earlier: Sequence[StoredCharge],
        *,
        admission_charges: int = 0,
        of_finished_steps: Sequence[Charge] = (),
    ) -> None:
        super().__init__(inner)
        self._log = log
        self._earlier = earlier
        self._admission_charges = admission_charges
        self._of_finished_steps = of_finished_steps
        self._run: RunView | None = None
        self._open_calls = 0
        self._has_added_earlier = False
        self.for_next_try: list[StoredCharge] = []
        """Once the run has ended: the requests of all tries, unless this try has added none."""

    def for_child(self, call_id: str | None = None) -> Runtime:
        return self.inner.for_child(call_id)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if isinstance(operation, RunOperation | WorkflowOperation) and self._run is None:
            return await self._perform_run(run, operation, work)
        if isinstance(operation, ToolOperation):
            return await self._perform_call(run, operation, work)
        # A replayed operation does not come here. So the replay is over, unless it goes on inside a call.
        if isinstance(operation, ReplyOperation) and run is self._run and not self._open_calls:
            self._add_earlier(run)
        return await self.inner.perform(run, operation, work)

    async def _perform_run(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        self._run = run
        for charge in self._of_finished_steps:
            self._log.replayed_charges.append(run.charge(charge.model, charge.usage, charge.price))
        try:
            return await self.inner.perform(run, operation, work)
        finally:
            self._add_earlier(run)
            charges = run.charges[self._admission_charges :]
            if len(charges) > len(self._earlier):
                self.for_next_try = stored_charges(charges)

    async def _perform_call(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        self._open_calls += 1
        try:
            return await self.inner.perform(run, operation, work)
        finally:
            self._open_calls -= 1

    def _add_earlier(self, run: RunView) -> None:
        if not self._has_added_earlier:
            self._has_added_earlier = True
            for charge in self._not_replayed():
                run.charge(charge.model, charge.usage, charge.price)

    def _not_replayed(self) -> Iterator[StoredCharge]:
        replayed = Counter(dumps([charge.model, charge.usage]) for charge in self._log.replayed_charges)
        for charge in self._earlier:
            key = dumps([charge.model, charge.usage])
            replayed[key] -= 1
            if replayed[key] < 0:
                yield charge
