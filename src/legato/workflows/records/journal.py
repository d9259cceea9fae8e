"""The seam between the executor and whatever makes a run durable."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from legato.loop.contracts.operations import Operation
from legato.loop.contracts.runtime import Runtime
from legato.workflows.records.progress import Record


class Journal:
    """Keeps nothing, so a run lives in its process and its snapshot. A durable engine overrides the methods."""

    is_durable = False
    """Whether records outlive a crash. If so, a step that is not idempotent is also recorded before it starts."""

    async def load(self) -> Iterable[Record]:
        """The records that earlier processes saved, and that the run's `Progress` does not have yet."""
        return ()

    async def save(self, record: Record) -> None:
        """Store a record. Nothing depends on the record until this returns. Parallel steps call this at once."""

    def runtime_for(self, attempt_key: str, runtime: Runtime) -> Runtime:
        """The runtime for an agent's step. The key is the same after a crash, and new after a pause or a failure."""
        return runtime

    def may_have_begun(self, step_id: str) -> bool:
        """Whether a crash may have interrupted this step under earlier code, which did not record the step's start."""
        return False

    def has_new_input_type(self, step_id: str) -> bool:
        """Whether this step's input had another type when the run began."""
        return False

    async def sleep_until(self, deadline: float) -> bool:
        """Wait until this time. False means that the run should stop here, and will be continued at that time."""
        while (remaining := deadline - time.time()) > 0:  # noqa: ASYNC110 (a timer may fire early by the wall clock)
            await asyncio.sleep(remaining)
        return True


class JournalOperation(Operation):
    """A workflow that is an agent's tool asks its runtime for a `Journal`. `name` is the workflow."""

    kind = "journal"

    key: str
    """The same when the tool call is replayed, and different for each resume of the call."""
