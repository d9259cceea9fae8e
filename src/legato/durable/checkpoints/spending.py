"""What a leg's earlier tries have spent.

The record of a leg is that of its last try. A replay counts only the requests in the checkpoints that it reads, which
leaves out a request that was cut off, a reply that was taken back, and the steps that a workflow has finished.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct

from legato._json import dumps
from legato.durable.checkpoints.checkpointing import StoredCharge, stored_charges
from legato.durable.checkpoints.log import CheckpointLog
from legato.loop.contracts.operations import Operation, RunOperation, WorkflowOperation
from legato.loop.contracts.runtime import Layer, Runtime, RunView

T = TypeVar("T")

_LOST = "A process died during this run. The usage and the cost lack any request that it had not stored."


class Spent(Struct, frozen=True):
    """The requests of the tries that came to an end in their process, and whether any try did not."""

    charges: Sequence[StoredCharge] = ()
    has_crashed: bool = False


class CountingEarlierTries(Layer):
    """Adds to a run what its replay has not counted. Each try counts its first `admission_charges` by itself."""

    def __init__(self, inner: Runtime, log: CheckpointLog, earlier: Spent, admission_charges: int = 0) -> None:
        super().__init__(inner)
        self._log = log
        self._earlier = earlier
        self._admission_charges = admission_charges
        self._has_begun = False
        self.for_next_try: list[StoredCharge] = []
        """Once the run has ended: the requests of all tries, unless this try has added none."""

    def for_child(self, call_id: str | None = None) -> Runtime:
        return self.inner.for_child(call_id)

    async def perform(self, run: RunView, operation: Operation, work: Callable[[], Awaitable[T]]) -> T:
        if self._has_begun or not isinstance(operation, RunOperation | WorkflowOperation):
            return await self.inner.perform(run, operation, work)
        self._has_begun = True
        if self._earlier.has_crashed:
            operation.has_lost_requests = True
            run.warn(_LOST, logged=False)
        try:
            return await self.inner.perform(run, operation, work)
        finally:
            for charge in self._not_replayed():
                run.charge(charge.model, charge.usage, charge.price)
            charges = run.charges[self._admission_charges :]
            if len(charges) > len(self._earlier.charges):
                self.for_next_try = stored_charges(charges)

    def _not_replayed(self) -> Iterator[StoredCharge]:
        replayed = Counter(dumps([charge.model, charge.usage]) for charge in self._log.replayed_charges)
        for charge in self._earlier.charges:
            key = dumps([charge.model, charge.usage])
            replayed[key] -= 1
            if replayed[key] < 0:
                yield charge
