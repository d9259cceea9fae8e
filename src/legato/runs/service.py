"""`Service`: everything that can be done to a run. `Runs`, durable runs and the server are its faces."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from legato._json import dumps
from legato._tasks import log, run_to_completion
from legato.errors import (
    AbortError,
    LegatoError,
    LimitError,
    NotWaitingError,
    ResumeError,
    RunNotFoundError,
    StoreError,
)
from legato.loop.config.request import result_ids
from legato.loop.parts.inbox import check_admitted, run_has_ended
from legato.messages import Message
from legato.messages.parts import new_id
from legato.runs.adapters.contract import Adapter, Call, Checked, Extras, Stored
from legato.runs.catalog import Catalog
from legato.runs.executor import DurableExecutor, Executor, Handle
from legato.runs.host.attendance import Attendance
from legato.runs.host.execution import OnEnd, Terms
from legato.runs.host.host import TICK_SECONDS, close_host, host_of
from legato.runs.host.leg import Leg, stop_in_process
from legato.runs.host.places import Places
from legato.runs.info import RunInfo, RunKind, Wait
from legato.runs.journal import Ending, Outcome, Question
from legato.runs.local import LocalExecutor
from legato.runs.reading import Reader, outcome_of_run
from legato.runs.store import batches, inbox, lifecycle, presence, rows, signals, waits
from legato.runs.store.lifecycle import IfBusy
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import RunRow, Texts
from legato.runs.upkeep import Store, read_stored
from legato.storage import Database, Transaction

DEFAULT_KEEP_SECONDS = 24 * 3600.0
MAX_MESSAGE_BYTES = 16 * 2**20
_SECONDS_TO_STOP = 5.0
_KEPT_OUTCOMES = 256
_LOCAL = LocalExecutor()


def log_hidden_cause(leg: Leg) -> None:
    """A stored error has only the type of an exception that is not Legato's, so the process's log gets the rest."""
    error = leg.recorder.outcome.error if leg.recorder.outcome else None
    if error and not isinstance(error, AbortError) and (error.__cause__ or not isinstance(error, LegatoError)):
        log.error("The run %s failed", leg.run.id, exc_info=error)


class Service(Catalog):
    """Any thread or event loop may use it, and each loop is a host of its own.

    With `takes_over`, this process goes on with the durable runs that have lost their process. `resume_context` then
    gives the request context of a run that needs one.
    """

    def __init__(
        self,
        database: Database,
        *,
        keep: float = DEFAULT_KEEP_SECONDS,
        max_runs: int | None = None,
        quotas: Sequence[Quota] = (),
        on_end: OnEnd = log_hidden_cause,
        takes_over: bool = True,
        resume_context: Callable[[RunRow], Awaitable[Any]] | None = None,
    ) -> None:
        super().__init__(Store(database, keep))
        self.places = Places(max_runs)
        self._terms = Terms(quotas=quotas, places=self.places, on_end=self._note_end)
        self._on_end = on_end
        self._takes_over = takes_over
        self._resume_context = resume_context
        # An exception, and an object of a class that cannot be imported, do not come back whole from the store.
        self._outcomes: OrderedDict[str, tuple[int, Ending, Outcome]] = OrderedDict()

    def add(self, adapter: Adapter, executor: DurableExecutor | None = None) -> None:
        """Let this process execute, read and tidy the runs of an agent or a workflow."""
        if executor and not self._durable:
            store = self._use_executor(executor)
            if self._takes_over:
                store.on_sweep = partial(executor.take_over, store, self._extras_after_crash, self._terms)
        self._store_for(adapter).adapters[adapter.kind, adapter.name] = adapter

    def _store_for(self, adapter: Adapter) -> Store:
        return self.durable_store if adapter.is_durable else self.store

    def _executor_for(self, adapter: Adapter) -> Executor:
        return self._durable if adapter.is_durable and self._durable else _LOCAL

    async def _extras_after_crash(self, run: RunRow) -> Extras:
        return Extras(request_context=await self._resume_context(run) if self._resume_context else None)

    # Beginning a leg

    async def start(
        self,
        call: Call,
        *,
        if_busy: IfBusy = "queue",
        attendance: Attendance | None = None,
        is_for_workers: bool = False,
    ) -> Handle:
        """Store a run and begin it, or give the run that has the call's id."""
        terms = replace(self._terms, if_busy=if_busy, attendance=attendance, is_for_workers=is_for_workers)
        await self.open()
        return await self._executor_for(call.adapter).start(self._store_for(call.adapter), call, terms)

    async def answer(
        self,
        run: RunRow,
        answers: Mapping[str, object],
        *,
        by: str | None = None,
        extras: Extras | None = None,
        attendance: Attendance | None = None,
        is_for_workers: bool = False,
        adapter: Adapter | None = None,
    ) -> Handle:
        """Answer waits, each under its `id` or its `call_id`, and go on with the run."""
        store = self.store_of(run)
        adapter = adapter if adapter and adapter.is_durable == run.is_durable else store.adapter_of(run)
        stored, checked = await self._check_answers(run, adapter, answers, extras or Extras())
        while stored.run.is_active and checked.extras.results:  # Only this process has the results.
            await self.until_idle(stored.run)
            stored, checked = await self._check_answers(run, adapter, answers, extras or Extras())
        terms = replace(self._terms, attendance=attendance, is_for_workers=is_for_workers)
        return await self._executor_for(adapter).answer(store, stored, adapter, checked, by, terms)

    async def go_on(self, run: RunRow, extras: Extras, *, is_for_workers: bool = False) -> Handle:
        """Go on with a durable run from where it stands."""
        assert self._durable
        store, terms = self.durable_store, replace(self._terms, is_for_workers=is_for_workers)
        return await self._durable.go_on(store, run, store.adapter_of(run), extras, terms)

    async def _check_answers(
        self, run: RunRow, adapter: Adapter, answers: Mapping[str, object], extras: Extras
    ) -> tuple[Stored, Checked]:
        given = {**dict.fromkeys(result_ids(extras.results)), **answers}
        if not given:
            raise ResumeError("Give at least one answer.")

        def read(db: Transaction) -> tuple[Stored, dict[str, Wait]]:
            return read_stored(db, rows.by_key(db, run.key) or run), waits.open_by_name(db, run.key, list(given))

        stored, known = await self.store_of(run).database.read(read)
        for name in given:
            if name not in known:
                [info] = await self.describe([stored.run])
                raise _not_waiting(info, name)
        pairs = {known[name].id: (known[name], answer) for name, answer in given.items()}
        return stored, adapter.check_answers(stored, list(pairs.values()), extras)

    def _note_end(self, leg: Leg) -> None:
        ending, outcome = leg.recorder.ending, leg.recorder.outcome
        if ending and outcome and not leg.run.is_durable and _is_lossy(leg.run.kind, outcome):
            self._outcomes[leg.run.key] = (leg.run.leg, ending, outcome)
            while len(self._outcomes) > _KEPT_OUTCOMES:
                self._outcomes.popitem(last=False)
        self._on_end(leg)

    async def reserve(self, adapter: Adapter, run_id: str, resource: str | None, tenant: str | None) -> RunRow:
        """Keep an id for a resource, for as long as a run is kept. Gives the run that has the id."""
        store = self._store_for(adapter)
        wanted = replace(
            _row_without_leg(adapter, run_id, resource),
            status="reserved",
            tenant=tenant,
            expires_at=time.time() + store.keep,
        )
        create = partial(lifecycle.create, run=wanted, texts=Texts(), if_busy="queue", limits=(), keep=store.keep)
        await self.open()
        return (await store.change(wanted, create)).run

    async def adopt(self, adapter: Adapter, run_id: str, thread: str, resource: str, asked: Sequence[Question]) -> None:
        """Make a waiting run of calls that wait in a thread, such as those of a direct call or an earlier release."""
        store = self._store_for(adapter)
        wanted = replace(_row_without_leg(adapter, run_id, resource), thread=thread)
        await store.change(wanted, partial(lifecycle.adopt, run=wanted, questions=asked, keep=store.keep))

    # A run under way

    async def send(self, run: RunRow, messages: Sequence[Message], request_context: Any = None) -> None:
        """Add the user's messages to a run. When this returns, the run's next request has them."""
        if not run.is_active:
            raise run_has_ended()
        store = self.store_of(run)
        leg = self.leg_of(run)
        if leg:
            admission = await leg.job.admit(messages)
        else:
            admission = await store.adapter_of(run).admit(await store.stored(run), messages, request_context)
        check_admitted(admission)
        body = dumps(admission)
        if len(body) > MAX_MESSAGE_BYTES:
            raise LimitError(f"A message to a run under way may have at most {MAX_MESSAGE_BYTES:,} bytes.")
        add = partial(inbox.add, key=run.key, body=body, message_ids=[message.id for message in admission.messages])
        if leg:
            leg.take(admission)
            await store.change(run, partial(add, ticket=new_id(), is_accepted=True))
            return
        while True:
            ticket = new_id()
            is_stored = await store.change(run, partial(add, ticket=ticket, is_accepted=False))
            if is_stored and await self._is_accepted(run, ticket):
                return
            current = await store.database.read(partial(rows.by_key, key=run.key))
            if current is None or not current.is_active or current.host == run.host:
                raise run_has_ended()
            run = current  # The run goes on with another host, as after a crash, so that one is asked.

    async def _is_accepted(self, run: RunRow, ticket: str) -> bool:
        def read(db: Transaction) -> tuple[bool | None, RunRow | None]:
            return inbox.is_accepted(db, ticket), rows.by_key(db, run.key)

        store = self.store_of(run)
        while True:
            await asyncio.sleep(TICK_SECONDS)
            verdict, current = await store.database.read(read)
            if verdict is not False:
                return bool(verdict)
            await store.settled(current)

    async def stop(self, run: RunRow) -> bool:
        """Stop a run, and wait a few seconds for that. Gives False if the run had ended before."""
        store = self.store_of(run)
        stopped = await store.change(run, partial(lifecycle.stop, key=run.key, keep=store.keep))
        if stopped is None:
            return False
        stop_in_process(run.key)
        if stopped.is_active:
            with suppress(TimeoutError, RunNotFoundError):
                async with asyncio.timeout(_SECONDS_TO_STOP):
                    await self.until_idle(stopped)
        else:
            await store.settled(stopped)
        return True

    async def delete(self, run: RunRow) -> None:
        """Stop a run, and delete it."""
        await self.stop(run)
        await self.store_of(run).change(run, partial(lifecycle.delete, run=replace(run, host=None)))
        self._outcomes.pop(run.key, None)
        if run.is_durable and self._durable:
            await self._durable.collect()

    def leg_of(self, run: RunRow) -> Leg | None:
        """The run's leg, if this event loop executes it."""
        return host_of(self.store_of(run)).legs.get(run.key)

    @asynccontextmanager
    async def attending(self, run: RunRow) -> AsyncIterator[None]:
        """A block in which the run's client is attached, so that a run which is held goes on."""
        if leg := self.leg_of(run):
            leg.attendance.attach()
            try:
                yield
            finally:
                leg.attendance.detach()
            return
        if run.host is None:
            yield
            return

        host, ticket = host_of(self.store_of(run)), new_id()
        write = partial(host.store.database.write, lock=host.id, synced=False)

        def attach(db: Transaction) -> None:
            presence.beat(db, host.id)
            signals.send(db, run, "watched", ticket, sender=host.id)

        detach = partial(signals.take_back, run=run, kind="watched", id=ticket)
        with host.being_relied_on():
            try:
                await write(attach)
                yield
            finally:
                with suppress(StoreError):
                    await run_to_completion(partial(write, detach))

    # Following

    def reader(self, handle: Handle) -> Reader:
        """The reader that begins with this leg."""
        host = host_of(self.store_of(handle.run))
        return Reader(host, handle.run, after=handle.after, from_leg=handle.leg_number, leg=handle.leg)

    async def current_leg(self, run: RunRow) -> Handle:
        """The run's latest leg, from its start."""
        return await self._from_start_of(run, run.leg)

    async def latest_resume(self, run: RunRow) -> Handle:
        """The leg that the run's latest start or resume began."""
        leg = await self.store_of(run).database.read(partial(rows.resumed_leg, key=run.key))
        return await self._from_start_of(run, leg)

    async def _from_start_of(self, run: RunRow, leg: int) -> Handle:
        read = partial(batches.events_before_leg, run=run.key, leg=leg)
        return Handle(run, leg, await self.store_of(run).database.read(read) if leg > 1 else 0)

    async def next_change(self, run: RunRow) -> RunRow:
        """Wait until the run has another status, or another leg."""
        await host_of(self.store_of(run)).next_change(run, of_status_only=True)
        return await self.refreshed(run)

    async def until_idle(self, run: RunRow) -> RunRow:
        """Wait until the run has ended, or waits."""
        while run.is_active:
            run = await self.next_change(run)
        if leg := self.leg_of(run):  # The leg's ending is stored, and its thread is being tidied.
            await leg.recorder.wait_until_over()
        return run

    async def outcome(self, run: RunRow) -> tuple[Ending, Outcome]:
        """Wait until the run has ended or waits, and give how it stands."""
        run = await self.until_idle(run)
        leg, ending, outcome = self._outcomes.get(run.key, (0, None, None))
        if ending and outcome and (leg, ending.status) == (run.leg, run.status):
            return ending, outcome
        return await outcome_of_run(self.store_of(run), run)

    # The end

    def shorten_holds(self) -> None:
        """The process is shutting down, so a run that is held cannot wait long for its client."""
        for leg in host_of(self.store).legs.values():
            leg.attendance.shorten_hold()

    async def hand_on(self, grace: float | None) -> None:
        """Let the durable runs of this process finish what is under way, and leave the rest to another process."""
        if self._durable:
            self.durable_store.on_sweep = None
            await self._durable.hand_on(self.durable_store, grace)

    async def drain(self, grace: float | None) -> None:
        """Give this event loop's legs `grace` seconds, and interrupt those that are left."""
        self.shorten_holds()
        await asyncio.gather(host_of(self.store).drain(grace), self.hand_on(grace))

    async def aclose(self) -> None:
        """Interrupt this event loop's legs, and close the connections."""
        await self.drain(0)
        for store in self.stores:
            await close_host(store)
        await self.store.database.aclose()


def _row_without_leg(adapter: Adapter, run_id: str, resource: str | None) -> RunRow:
    now = time.time()
    return RunRow(
        key=new_id(),
        id=run_id,
        name=adapter.name,
        kind=adapter.kind,
        status="waiting",
        resource=resource,
        is_durable=adapter.is_durable,
        created_at=now,
        updated_at=now,
    )


def _not_waiting(run: RunInfo, name: str) -> ResumeError:
    listed = ", ".join(repr(wait.id) for wait in run.waits[:10])
    standing = f"It waits for {listed}" if run.waits else f"It is {run.status}"
    return NotWaitingError(f"{name!r} is not pending in the run {run.id!r}, and may be answered already. {standing}.")


def _is_lossy(kind: RunKind, outcome: Outcome) -> bool:
    if outcome.error or kind == "workflow":
        return bool(outcome.error or outcome.result.error)
    return outcome.result.object is not None or any(result.error for result in outcome.result.tool_results)
