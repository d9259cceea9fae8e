"""`Runs`."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, cast, get_args

from legato._checks import as_list, check_number, check_type, parse_choice, suggest
from legato.agent.agent import Agent
from legato.errors import ConfigError, OptionError, RunNotFoundError
from legato.loop.contracts.memory import parse_owner
from legato.loop.parts.inbox import parse_sent
from legato.messages import MessagesLike, parse_messages
from legato.observing.log.log import RunLog
from legato.runs.adapters.agents import AgentAdapter
from legato.runs.adapters.contract import Adapter, Extras
from legato.runs.adapters.workflows import WorkflowAdapter
from legato.runs.executor import Durable, DurableExecutor, Handle
from legato.runs.info import Entry, RunInfo, RunStatus, Wait
from legato.runs.reading import check_cursor
from legato.runs.service import DEFAULT_KEEP_SECONDS, Service
from legato.runs.store import waits
from legato.runs.store.lifecycle import IfBusy
from legato.runs.store.rows import Filter, RunRow
from legato.runs.store.schema import RUNS
from legato.storage import DEFAULT_TIMEOUT, Database
from legato.workflows import Workflow
from legato.workflows.workflow import logged_to

_MOST_LISTED = 10_000


class Runs:
    """Owns the runs of these agents and workflows, at `sqlite:///path.db` or `postgresql://...`.

    A run executes in the process that started it, or that answered it last. Any process that uses the database can
    follow, answer or stop the run. `sqlite://` keeps the runs in this process. A plain run is deleted `keep` seconds
    after it has ended. `timeout` is how many seconds one operation may wait for the database.

    A durable run is kept in the database of its `DurableAgent` or `DurableWorkflow`. If it loses its process, this
    process goes on with it.
    """

    def __init__(
        self,
        url: str,
        runnables: Sequence[Agent[Any] | Workflow[Any, Any] | Durable] = (),
        *,
        keep: float | timedelta = DEFAULT_KEEP_SECONDS,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        seconds = keep.total_seconds() if isinstance(keep, timedelta) else keep
        check_number("keep", seconds, 0.001)
        self._service = Service(Database(url, RUNS, timeout=timeout), keep=seconds)
        self._adapters: dict[str, Adapter] = {}
        for adapter, executor in map(adapter_for, as_list(runnables)):
            if self._adapters.setdefault(adapter.name, adapter) is not adapter:
                raise ConfigError(f"Two agents or workflows are named {adapter.name!r}. Give each a name of its own.")
            self._service.add(adapter, executor)

    def __repr__(self) -> str:
        return f"Runs({self._service.store.database.url!r})"

    async def start(
        self, name: str, input: Any = None, *, run_id: str | None = None, if_busy: IfBusy = "queue", **options: Any
    ) -> RunInfo:
        """Start a run, and return once it is stored. `options` are those of `generate`, or of a workflow's `start`.

        The same `run_id` again gives that run, and starts nothing. `if_busy` says what happens if the thread has a run
        under way: this run waits for its turn, is refused with `ThreadBusyError`, or stops the other run.
        """
        if_busy = cast(IfBusy, parse_choice("if_busy", if_busy, get_args(IfBusy)))
        check_type("name", name, str, "the name of an agent or a workflow")
        if name not in self._adapters:
            raise ConfigError(f"Runs has no agent or workflow {name!r}. {suggest(name, self._adapters)}".strip())
        call = self._adapters[name].call(input, {**options, "run_id": run_id})
        handle = await self._service.start(call, if_busy=if_busy)
        return await self._info(handle.run if handle.leg else await self._service.refreshed(handle.run))

    async def get(self, run_id: str, *, name: str | None = None) -> RunInfo:
        """A run as it stands. Raises `RunNotFoundError`. Each workflow has its own ids, and `name` settles a clash."""
        return await self._info(await self._find(run_id, name))

    async def list(
        self,
        *,
        status: RunStatus | Sequence[RunStatus] | None = None,
        name: str | None = None,
        thread: str | None = None,
        resource: str | None = None,
        tenant: str | None = None,
        limit: int = 100,
        before: RunInfo | str | datetime | None = None,
    ) -> builtins.list[RunInfo]:
        """The runs that match, newest first. `before` is a time, or the last run of the previous page, or its id."""
        check_number("limit", limit, 1, _MOST_LISTED, whole=True)
        check_type("name", name, (str, type(None)), "the name of an agent or a workflow")
        statuses = [parse_choice("status", each, get_args(RunStatus)) for each in as_list(status or ())]
        last = None
        if isinstance(before, RunInfo):
            last = await self._find(before.id, before.name)
        elif before is not None and not isinstance(before, datetime):
            last = await self._find(before, name)
        wanted = Filter(
            statuses=statuses or None,
            name=name,
            thread=parse_owner("thread", thread),
            resource=parse_owner("resource", resource),
            tenant=parse_owner("tenant", tenant),
            before=last,
            until=_seconds_of(before) - 1e-6 if isinstance(before, datetime) else None,
        )
        return await self._service.describe(await self._service.select(wanted, limit=limit))

    async def attach(self, run_id: str, *, after: int = 0, name: str | None = None) -> AsyncIterator[Entry]:
        """The run's events after the event with the number `after`, until the run ends or waits for a person."""
        check_number("after", after, 0, whole=True)
        run = await self._find(run_id, name)
        await check_cursor(self._service.store_of(run), run, after)
        async for page in self._service.reader(Handle(run, leg_number=1, after=after)).pages():
            for number, event in enumerate(page.events, page.first):
                yield Entry(number, event)

    async def wait(self, run_id: str, *, timeout: float | None = None, name: str | None = None) -> Any:
        """What the direct call gives, or raises, once the run has ended or waits for a person.

        Past `timeout` seconds this raises `TimeoutError`, and the run goes on.
        """
        if timeout is not None:
            check_number("timeout", timeout, 0)
        run = await self._find(run_id, name)
        async with asyncio.timeout(timeout if run.is_active else None):
            _, outcome = await self._service.outcome(run)
        return outcome.unwrap()

    async def answer(
        self,
        run_id: str,
        answers: Mapping[str, object],
        *,
        by: str | None = None,
        request_context: Any = None,
        messages: MessagesLike | None = None,
        name: str | None = None,
    ) -> RunInfo:
        """Answer waits, each under its id, and go on with the run in this process.

        `by` is recorded as the one who answered. `messages` may hold tool messages with the results of client tools.
        Of two answers to one wait, one wins, and the other raises `ResumeError`. A refused answer changes nothing.
        """
        check_type("answers", answers, Mapping, "a dict by the id of a wait")
        results = parse_messages(messages) if messages else []
        if any(message.role != "tool" for message in results):
            raise ConfigError("messages may hold only tool messages. Pass a user's message to send() or start().")
        extras = Extras(request_context=request_context, results=results)
        run = await self._find(run_id, name)
        handle = await self._service.answer(run, answers, by=parse_owner("by", by), extras=extras)
        return await self._info(handle.run)

    async def waits(
        self,
        *,
        tenant: str | None = None,
        resource: str | None = None,
        approver: str | None = None,
        decided: bool = False,
        limit: int = 1000,
    ) -> builtins.list[Wait]:
        """What can be answered now, across runs, oldest first. With `decided`, what was answered, newest first."""
        check_number("limit", limit, 1, _MOST_LISTED, whole=True)
        check_type("approver", approver, (str, type(None)), "the name of a role")
        wanted = waits.WaitFilter(
            tenant=parse_owner("tenant", tenant),
            resource=parse_owner("resource", resource),
            approvers=None if approver is None else [approver],
            is_decided=decided,
        )
        return await self._service.waits(wanted, limit=limit)

    async def send(
        self, run_id: str, message: MessagesLike, *, request_context: Any = None, name: str | None = None
    ) -> None:
        """Add a user's message to an agent's run that is under way. It follows the current step.

        Raises `MessageError` if an input guard blocks the message, or if the run has ended or waits. In another process
        than the run's, the guards get `request_context`.
        """
        await self._service.send(await self._find(run_id, name), parse_sent(message), request_context)

    async def stop(self, run_id: str, *, name: str | None = None) -> bool:
        """Stop a run, in whichever process it is. What it finished is stored. Gives False if it had ended before."""
        return await self._service.stop(await self._find(run_id, name))

    async def aclose(self, *, grace: float | None = 0) -> None:
        """Give this process's runs `grace` seconds to end or wait, interrupt the rest, and close the connections."""
        await self._service.drain(grace)
        await self._service.aclose()

    async def _find(self, run_id: str, name: str | None) -> RunRow:
        check_type("run_id", run_id, str, "the id of a run")
        run = await self._service.find(run_id, name=name)
        if run is None or run.status == "reserved":
            raise RunNotFoundError(f"There is no run {run_id!r}. It may have ended longer ago than runs are kept.")
        return run

    async def _info(self, run: RunRow) -> RunInfo:
        [info] = await self._service.describe([run])
        return info


def _seconds_of(before: datetime) -> float:
    try:
        return before.timestamp()
    except (ValueError, OverflowError):  # Python cannot find the local offset in the years 1 and 9999.
        return before.replace(tzinfo=UTC).timestamp()


def adapter_for(runnable: object, server_log: RunLog | None = None) -> tuple[Adapter, DurableExecutor | None]:
    """How `Service` uses an agent or a workflow, plain or durable. Its runs also go to `server_log`."""
    if isinstance(runnable, Agent):
        return AgentAdapter(runnable, server_log), None
    if isinstance(runnable, Workflow):
        return WorkflowAdapter(logged_to(runnable, server_log).graph), None
    if isinstance(runnable, Durable):
        return runnable.for_runs(server_log)
    raise OptionError(f"Runs takes agents and workflows, not {type(runnable).__name__}.")
