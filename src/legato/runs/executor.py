"""What executes the legs of runs: a task of this process, or an engine that makes them durable."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

from legato.errors import RunIdTakenError
from legato.messages.parts import new_id
from legato.observing.log.log import RunLog
from legato.runs.adapters.contract import Adapter, Call, Checked, Extras, Stored
from legato.runs.host.execution import Terms
from legato.runs.host.leg import Leg
from legato.runs.store import lifecycle
from legato.runs.store.lifecycle import Begun
from legato.runs.store.rows import RunRow, Texts
from legato.runs.upkeep import Store
from legato.storage import Database


class Handle(NamedTuple):
    """The leg that a start or an answer has led to."""

    run: RunRow
    leg_number: int
    after: int
    """The number of an event before the leg's first."""
    leg: Leg | None = None
    """Set if this call has made this event loop execute the leg."""
    settled: Callable[[], Awaitable[None]] | None = None
    """For a durable run that this process sees to: waits for that, and raises what keeps the run from going on."""
    is_repeat: bool = False
    """Whether the run had been begun before."""


class Executor(Protocol):
    """Stores the beginning of a leg, and has the leg executed."""

    async def start(self, store: Store, call: Call, terms: Terms) -> Handle:
        """Begin a run, or give the run that has the call's id."""

    async def answer(
        self, store: Store, stored: Stored, adapter: Adapter, checked: Checked, by: str | None, terms: Terms
    ) -> Handle:
        """Store answers, and go on with the run."""


class DurableExecutor(Executor, Protocol):
    """An executor whose runs go on after their process has died. They are kept in its own database."""

    @property
    def database(self) -> Database: ...

    async def open(self) -> None:
        """Make the database ready to be read."""

    async def flush(self, key: str) -> bool:
        """Store what this run has so far, if this process executes it. Gives whether there was anything."""

    async def go_on(self, store: Store, run: RunRow, adapter: Adapter, extras: Extras, terms: Terms) -> Handle:
        """Go on with a run that has lost its process, or was set aside."""

    async def take_over(self, store: Store, extras_for: Callable[[RunRow], Awaitable[Extras]], terms: Terms) -> None:
        """Go on here with the runs of this store's adapters that no process has, unless they are the workers'."""

    async def hand_on(self, store: Store, grace: float | None) -> None:
        """Let this store's runs in this process finish what is under way, and leave the rest to another process."""

    async def collect(self) -> None:
        """Delete what the engine still has of deleted runs."""


@runtime_checkable
class Durable(Protocol):
    """A `DurableAgent` or a `DurableWorkflow`."""

    def for_runs(self, server_log: RunLog | None = None) -> tuple[Adapter, DurableExecutor]:
        """What `Runs` needs of it."""


def same_run(run: RunRow, call: Call) -> RunRow:
    """The run that has a call's id, if it is the run that the call asks for."""
    is_same_thread = run.is_durable or run.thread == call.thread  # A durable run's fingerprint has its options.
    is_same_owner = is_same_thread and run.resource == call.resource and call.tenant in (None, run.tenant)
    if not is_same_owner or run.name != call.adapter.name or run.fingerprint != call.fingerprint(run.key):
        raise RunIdTakenError(f"The run_id {run.id!r} was used with other input, options or owner. Use a new one.")
    return run


async def store_run(store: Store, run: RunRow, texts: Texts, terms: Terms) -> Begun:
    """See `lifecycle.create`."""
    create = partial(
        lifecycle.create, run=run, texts=texts, if_busy=terms.if_busy, limits=terms.quotas, keep=store.keep
    )
    return await store.change(run, create)


async def store_answers(
    store: Store, run: RunRow, checked: Checked, terms: Terms, *, by: str | None, host: str | None
) -> Begun:
    """See `lifecycle.answer`."""
    answer = partial(
        lifecycle.answer,
        key=run.key,
        answers=checked.answers,
        by=by,
        ticket=new_id(),
        host=host,
        needs_leg=bool(checked.extras.results),
        limits=terms.quotas,
        keep=store.keep,
    )
    return await store.change(run, answer)
