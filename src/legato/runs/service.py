"""`Service`: everything that can be done to a run. `Runs` and the server are its two faces."""

from __future__ import annotations

import asyncio
import hashlib
import time
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from legato._forks import reset_in_child
from legato._json import dumps
from legato._tasks import run_to_completion, uninterrupted
from legato.errors import (
    ConfigError,
    LimitError,
    MessageError,
    NotWaitingError,
    ResumeError,
    RunIdTakenError,
    RunNotFoundError,
    StoreError,
)
from legato.loop.config.request import result_ids
from legato.loop.parts.inbox import check_admitted, run_has_ended
from legato.messages import Message
from legato.messages.parts import new_id
from legato.runs.adapters.contract import Adapter, Call, Checked, Extras, Stored
from legato.runs.host.attendance import Attendance
from legato.runs.host.execution import Continuation, LegExecution, OnEnd
from legato.runs.host.host import TICK_SECONDS, Host
from legato.runs.host.leg import Leg
from legato.runs.info import RunInfo, RunKind, RunStatus, Wait
from legato.runs.journal import Ending, Outcome, Question
from legato.runs.reading import Reader, outcome_of_run
from legato.runs.store import inbox, lifecycle, presence, rows, signals, waits
from legato.runs.store.lifecycle import IfBusy
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import Filter, RunRow, Texts
from legato.runs.store.schema import RUNS
from legato.runs.upkeep import Store, read_stored
from legato.storage import DEFAULT_TIMEOUT, Database, Transaction

T = TypeVar("T")

DEFAULT_KEEP_SECONDS = 24 * 3600.0
MAX_MESSAGE_BYTES = 16 * 2**20
_SECONDS_TO_STOP = 5.0
_KEPT_OUTCOMES = 256


class Handle(NamedTuple):
    """The leg that a start or an answer has led to."""

    run: RunRow
    leg_number: int
    after: int
    """The number of an event before the leg's first."""
    leg: Leg | None = None
    """Set if this call has made this host execute the leg."""


class Service:
    """The runs of one database. Any thread or event loop may use it, and each loop is a host of its own."""

    def __init__(
        self,
        url: str,
        *,
        keep: float = DEFAULT_KEEP_SECONDS,
        timeout: float = DEFAULT_TIMEOUT,
        max_runs: int | None = None,
        quotas: Sequence[Quota] = (),
        on_end: OnEnd | None = None,
    ) -> None:
        self.store = Store(Database(url, RUNS, timeout=timeout), keep)
        self.max_runs = max_runs
        """The most legs that one host has at once."""
        self._quotas = quotas
        self._on_end = on_end
        self._hosts: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Host] = weakref.WeakKeyDictionary()
        # An exception, and an object of a class that cannot be imported, do not come back whole from the store.
        self._outcomes: OrderedDict[str, tuple[int, Ending, Outcome]] = OrderedDict()
        reset_in_child(self._forget_hosts)

    def add(self, adapter: Adapter) -> None:
        """Let this process execute, read and tidy the runs of an agent or a workflow."""
        self.store.adapters[adapter.kind, adapter.name] = adapter

    @property
    def host(self) -> Host:
        """The host of the current event loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._hosts:
            for closed in [other for other in self._hosts if other.is_closed()]:
                self._hosts.pop(closed, None)
            self._hosts[loop] = Host(self.store)
        return self._hosts[loop]

    def _forget_hosts(self) -> None:
        self._hosts = weakref.WeakKeyDictionary()

    # Beginning a leg

    async def start(self, call: Call, *, if_busy: IfBusy = "queue", attendance: Attendance | None = None) -> Handle:
        """Store a run and begin it, or give the run that has the call's id."""
        host, now = self.host, time.time()
        key = new_id()
        wanted = RunRow(
            key=key,
            id=call.run_id,
            name=call.adapter.name,
            kind=call.adapter.kind,
            status="running",
            thread=call.thread,
            resource=call.resource,
            tenant=call.tenant,
            host=host.id,
            fingerprint=_fingerprint(key, call),
            created_at=now,
            updated_at=now,
        )
        create = partial(
            lifecycle.create, run=wanted, texts=call.texts, if_busy=if_busy, limits=self._quotas, keep=self.store.keep
        )

        async def store_and_begin() -> Handle:
            with self._place(host) as keep_place:
                begun = await self.store.change(wanted, create)
                if begun.run.key != key:
                    return Handle(_same_run(begun.run, call), leg_number=1, after=0)
                keep_place()
            execution = LegExecution(
                host, begun, call.adapter, call.job, attendance=attendance, if_busy=if_busy, on_end=self._note_end
            )
            return Handle(begun.run, 1, 0, execution.leg)

        return await _accepted(await uninterrupted(store_and_begin()))

    async def answer(
        self,
        run: RunRow,
        answers: Mapping[str, object],
        *,
        by: str | None = None,
        extras: Extras | None = None,
        attendance: Attendance | None = None,
        adapter: Adapter | None = None,
    ) -> Handle:
        """Answer waits, each under its `id` or its `call_id`, and go on with the run."""
        adapter = adapter or self.store.adapter_of(run)
        run, checked = await self._check_answers(run, adapter, answers, extras or Extras())
        while run.is_active and checked.extras.results:  # Only this process has the results, so it has to go on.
            await self.until_idle(run)
            run, checked = await self._check_answers(run, adapter, answers, extras or Extras())
        host = self.host
        answer = partial(
            lifecycle.answer,
            key=run.key,
            answers=checked.answers,
            by=by,
            ticket=new_id(),
            host=host.id,
            needs_leg=bool(checked.extras.results),
            limits=self._quotas,
            keep=self.store.keep,
        )

        async def store_and_begin() -> Handle:
            with self._place(host) as keep_place:
                begun = await self.store.change(run, answer)
                if not begun.answers:
                    return Handle(begun.run, begun.run.leg + 1, begun.run.events)
                keep_place()
            job = Continuation(host, begun, adapter, checked.extras)
            execution = LegExecution(
                host, begun, adapter, job, attendance=attendance, extras=checked.extras, on_end=self._note_end
            )
            return Handle(begun.run, begun.run.leg, begun.run.events, execution.leg)

        return await _accepted(await uninterrupted(store_and_begin()))

    async def _check_answers(
        self, run: RunRow, adapter: Adapter, answers: Mapping[str, object], extras: Extras
    ) -> tuple[RunRow, Checked]:
        def read(db: Transaction) -> tuple[Stored, list[Wait]]:
            return read_stored(db, rows.by_key(db, run.key) or run), waits.of_runs(db, [run.key])[run.key]

        stored, all_waits = await self.store.database.read(read)
        open_waits = [wait for wait in all_waits if wait.decision is None]
        known = {name: wait for wait in open_waits for name in (wait.call_id, wait.id)}
        given = {**dict.fromkeys(result_ids(extras.results)), **answers}
        if not given:
            raise ResumeError("Give at least one answer.")
        for name in given:
            if name not in known:
                raise not_waiting(stored.run, name, open_waits)
        pairs = {known[name].id: (known[name], answer) for name, answer in given.items()}
        return stored.run, adapter.check_answers(stored, list(pairs.values()), extras)

    @contextmanager
    def _place(self, host: Host) -> Iterator[Callable[[], None]]:
        """Take one of the host's places. It is given back, unless the function is called."""
        if self.max_runs is not None and host.places_taken >= self.max_runs:
            raise LimitError(f"The server is at its limit of {self.max_runs} runs.")
        host.places_taken += 1
        is_kept: list[bool] = []
        try:
            yield partial(is_kept.append, True)
        finally:
            host.places_taken -= not is_kept

    def _note_end(self, leg: Leg) -> None:
        ending, outcome = leg.recorder.ending, leg.recorder.outcome
        if ending and outcome and _is_lossy(leg.run.kind, outcome):
            self._outcomes[leg.run.key] = (leg.run.leg, ending, outcome)
            while len(self._outcomes) > _KEPT_OUTCOMES:
                self._outcomes.popitem(last=False)
        if self._on_end:
            self._on_end(leg)

    async def reserve(self, adapter: Adapter, run_id: str, resource: str | None, tenant: str | None) -> RunRow:
        """Keep an id for a resource, for as long as a run is kept. Gives the run that has the id."""
        now = time.time()
        wanted = RunRow(
            key=new_id(),
            id=run_id,
            name=adapter.name,
            kind=adapter.kind,
            status="reserved",
            resource=resource,
            tenant=tenant,
            created_at=now,
            updated_at=now,
            expires_at=now + self.store.keep,
        )
        create = partial(lifecycle.create, run=wanted, texts=Texts(), if_busy="queue", limits=(), keep=self.store.keep)
        return (await self.store.change(wanted, create)).run

    async def adopt(self, adapter: Adapter, run_id: str, thread: str, resource: str, asked: Sequence[Question]) -> None:
        """Make a waiting run of calls that wait in a thread, such as those of a direct call or an earlier release."""
        now = time.time()
        wanted = RunRow(
            key=new_id(),
            id=run_id,
            name=adapter.name,
            kind=adapter.kind,
            status="waiting",
            thread=thread,
            resource=resource,
            created_at=now,
            updated_at=now,
        )
        await self.store.change(wanted, partial(lifecycle.adopt, run=wanted, questions=asked, keep=self.store.keep))

    # A run under way

    async def send(self, run: RunRow, messages: Sequence[Message], request_context: Any = None) -> None:
        """Add the user's messages to a run. When this returns, the run's next request has them."""
        if not run.is_active:
            raise run_has_ended()
        leg = self.host.legs.get(run.key)
        if leg:
            admission = await leg.job.admit(messages)
        else:
            admission = await self.store.adapter_of(run).admit(await self.store.stored(run), messages, request_context)
        check_admitted(admission)
        body = dumps(admission)
        if len(body) > MAX_MESSAGE_BYTES:
            raise LimitError(f"A message to a run under way may have at most {MAX_MESSAGE_BYTES:,} bytes.")
        if leg:
            leg.inbox.put(admission)
        ticket = new_id()
        message_ids = [message.id for message in admission.messages]
        add = partial(inbox.add, key=run.key, ticket=ticket, body=body, message_ids=message_ids, is_accepted=bool(leg))
        is_stored = await self.store.change(run, add)
        if not leg and not (is_stored and await self._is_accepted(run, ticket)):
            raise run_has_ended()

    async def _is_accepted(self, run: RunRow, ticket: str) -> bool:
        def read(db: Transaction) -> tuple[bool | None, RunRow | None]:
            return inbox.is_accepted(db, ticket), rows.by_key(db, run.key)

        while True:
            await asyncio.sleep(TICK_SECONDS)
            verdict, current = await self.store.database.read(read)
            if verdict is not False:
                return bool(verdict)
            await self.store.settled(current)

    async def stop(self, run: RunRow) -> bool:
        """Stop a run, and wait a few seconds for that. Gives False if the run had ended before."""
        stopped = await self.store.change(run, partial(lifecycle.stop, key=run.key, keep=self.store.keep))
        if stopped is None:
            return False
        if leg := self.host.legs.get(run.key):
            leg.stop()
        if stopped.is_active:
            with suppress(TimeoutError, RunNotFoundError):
                async with asyncio.timeout(_SECONDS_TO_STOP):
                    await self.until_idle(stopped)
        else:
            await self.store.settled(stopped)
            await self.store.report(stopped)
        return True

    async def delete(self, run: RunRow) -> None:
        """Stop a run, and delete it."""
        await self.stop(run)
        await self.store.change(run, partial(lifecycle.delete, run=replace(run, host=None)))
        self._outcomes.pop(run.key, None)

    @asynccontextmanager
    async def attending(self, run: RunRow) -> AsyncIterator[None]:
        """A block in which the run's client is attached, so that a run which is held goes on."""
        host = self.host
        if leg := host.legs.get(run.key):
            leg.attendance.attach()
            try:
                yield
            finally:
                leg.attendance.detach()
            return
        if run.host is None:
            yield
            return

        ticket = new_id()

        def attach(db: Transaction) -> None:
            presence.beat(db, host.id)
            signals.send(db, run, "watched", ticket, sender=host.id)

        detach = partial(signals.take_back, run=run, kind="watched", id=ticket)
        with host.serving_client_of_another():
            try:
                await self.store.database.write(attach, lock=host.id, synced=False)
                yield
            finally:
                with suppress(StoreError):
                    await run_to_completion(partial(self.store.database.write, detach, lock=host.id, synced=False))

    # Reading

    async def find(self, run_id: str, *, name: str | None = None, kind: RunKind | None = None) -> RunRow | None:
        """The run with this id. Raises `ConfigError` if several have it."""
        found = []
        for row in await self.store.database.read(partial(rows.by_id, run_id=run_id)):
            if name in (None, row.name) and kind in (None, row.kind) and (run := await self.store.settled(row)):
                found.append(run)
        if len(found) > 1:
            names = ", ".join(sorted(repr(run.name) for run in found))
            raise ConfigError(f"{names} each have a run {run_id!r}. Say which one is meant, with name=.")
        return next(iter(found), None)

    async def refreshed(self, run: RunRow) -> RunRow:
        """The run as it stands now."""
        current = await self.store.settled(await self.store.database.read(partial(rows.by_key, key=run.key)))
        if current is None:
            raise RunNotFoundError(f"The run {run.id!r} has been deleted.")
        return current

    async def in_thread(self, thread: str, resource: str) -> list[RunRow]:
        """A thread's runs that have not ended, in their order."""
        found = await self.store.database.read(partial(rows.open_in_thread, thread=thread, resource=resource))
        settled = [await self.store.settled(run) for run in found]
        return [run for run in settled if run and run.ended_at is None]

    async def select(self, wanted: Filter, *, limit: int, offset: int = 0) -> list[RunRow]:
        """The runs that match, newest first."""
        await self.store.sweep()
        return await self.store.database.read(partial(rows.matching, wanted=wanted, limit=limit, offset=offset))

    async def describe(self, found: Sequence[RunRow]) -> list[RunInfo]:
        """These runs, with their waits."""
        keys = [run.key for run in found if run.leg > 1 or run.kind == "workflow" or run.status == "waiting"]
        by_run = await self.store.database.read(partial(waits.of_runs, keys=keys)) if keys else {}
        return [_info_of(run, by_run.get(run.key, [])) for run in found]

    def reader(self, handle: Handle) -> Reader:
        """The reader that begins with this leg."""
        return Reader(self.host, handle.run, after=handle.after, from_leg=handle.leg_number, leg=handle.leg)

    async def until_idle(self, run: RunRow) -> RunRow:
        """Wait until the run has ended, or waits."""
        host = self.host
        while run.is_active:
            await host.next_change(run, of_status_only=True)
            run = await self.refreshed(run)
        if leg := host.legs.get(run.key):  # The leg's ending is stored, and its thread is being tidied.
            await leg.recorder.wait_until_over()
        return run

    async def outcome(self, run: RunRow) -> tuple[Ending, Outcome]:
        """Wait until the run has ended or waits, and give how it stands."""
        run = await self.until_idle(run)
        leg, ending, outcome = self._outcomes.get(run.key, (0, None, None))
        if ending and outcome and (leg, ending.status) == (run.leg, run.status):
            return ending, outcome
        return await outcome_of_run(self.store, run)

    # The end

    async def drain(self, grace: float | None) -> None:
        """Give this event loop's legs `grace` seconds, and interrupt those that are left."""
        host = self.host
        for leg in host.legs.values():
            leg.attendance.give_up_waiting()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while host.tasks:
                    await asyncio.wait(host.tasks)
        while host.tasks:
            for leg in host.legs.values():
                leg.interrupt()
            await asyncio.wait(host.tasks)

    async def aclose(self) -> None:
        """Interrupt this event loop's legs, and close the connections."""
        await self.drain(0)
        await self._hosts.pop(asyncio.get_running_loop()).aclose()
        await self.store.database.aclose()


async def _accepted(handle: Handle) -> Handle:
    """Wait until nothing can refuse the leg any more, or until it has to wait for its turn."""
    if leg := handle.leg:
        await leg.is_accepted.wait()
        recorder = leg.recorder
        if recorder.outcome and recorder.outcome.error and recorder.ending is None:
            error = recorder.outcome.error
            if handle.leg_number > 1 and isinstance(error, MessageError):
                raise ResumeError(str(error)) from None
            raise error
    return handle


def _fingerprint(salt: str, call: Call) -> str:
    return hashlib.sha256(f"{salt}{call.content}".encode()).hexdigest()


def _same_run(run: RunRow, call: Call) -> RunRow:
    is_same_owner = (run.thread, run.resource) == (call.thread, call.resource) and call.tenant in (None, run.tenant)
    if not is_same_owner or run.name != call.adapter.name or run.fingerprint != _fingerprint(run.key, call):
        raise RunIdTakenError(f"The id {run.id!r} is taken by a run with another owner or input. Use a new run_id.")
    return run


def not_waiting(run: RunRow, name: str, open_waits: Sequence[Wait]) -> ResumeError:
    """The refusal of an answer that nothing waits for."""
    listed = ", ".join(repr(wait.id) for wait in open_waits[:10])
    standing = f"It waits for {listed}" if open_waits else f"It is {run.status}"
    return NotWaitingError(f"The run {run.id!r} does not wait for {name!r}, which may be answered already. {standing}.")


def _is_lossy(kind: RunKind, outcome: Outcome) -> bool:
    if outcome.error or kind == "workflow":
        return bool(outcome.error or outcome.result.error)
    return outcome.result.object is not None or any(result.error for result in outcome.result.tool_results)


def _info_of(run: RunRow, all_waits: Sequence[Wait]) -> RunInfo:
    return RunInfo(
        id=run.id,
        name=run.name,
        kind=run.kind,
        status=cast(RunStatus, run.status),
        thread=run.thread,
        resource=run.resource,
        tenant=run.tenant,
        waits=[wait for wait in all_waits if wait.decision is None],
        answered=[wait for wait in all_waits if wait.decision is not None],
        created_at=datetime.fromtimestamp(run.created_at, UTC),
        updated_at=datetime.fromtimestamp(run.updated_at, UTC),
        ended_at=None if run.ended_at is None else datetime.fromtimestamp(run.ended_at, UTC),
        problem=run.problem,
    )
