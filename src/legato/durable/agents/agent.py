"""`DurableAgent`."""

from __future__ import annotations

from collections.abc import Coroutine
from datetime import timedelta
from functools import partial
from typing import Any, Unpack, get_args

from typing_extensions import TypeVar, deprecated

from legato._checks import check_number, check_type
from legato.agent import Agent, legacy, runner_of
from legato.durable.agents.chain import Status, is_refused, list_runs, purge_runs, status_of
from legato.durable.agents.requests import Call, check_guards
from legato.durable.agents.runs import AgentRuns
from legato.durable.agents.stream import StreamedRun
from legato.durable.calls import RunSummary, cutoff_for, parse_status, waiting_for
from legato.durable.engine import Database, parse_durable_url
from legato.durable.relay import Relay
from legato.loop.config.options import Options
from legato.loop.contracts.events import Event
from legato.loop.contracts.pause import Decisions
from legato.loop.contracts.result import Result
from legato.loop.stream import Stream
from legato.messages import MessagesLike, parse_messages

T = TypeVar("T", default=Any)


class DurableAgent:
    """An agent whose runs are checkpointed in `sqlite:///path.db` or `postgresql://...`, one database to a process.

    A `run_id` names a run for good. Calling again with it gives the stored result, or goes on from the last
    checkpoint if the run failed or its process died. Workers know the agent by its name.
    """

    def __init__(self, agent: Agent, database_url: str) -> None:
        check_type("agent", agent, Agent, "an Agent")
        check_guards(runner_of(agent).plan)
        self.agent = agent
        self._runs = AgentRuns(agent, parse_durable_url(database_url))

    def __repr__(self) -> str:
        return f"DurableAgent({self.agent!r}, {self._runs.url!r})"

    async def generate(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]:
        """`Agent.generate`, in this process. Cancelling the caller does not stop the run; `cancel` does."""
        return await self._run(Call(self.agent, parse_messages(messages), options))

    @deprecated(legacy.DEPRECATED)
    def generate_legacy(
        self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]
    ) -> Coroutine[Any, Any, Result[T]]:
        """`Agent.generate_legacy`, in this process. Await it."""
        return self._run(Call(self.agent, parse_messages(messages), options, is_legacy=True))

    def stream(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Stream[T]:
        """`Agent.stream`, in this process. Leaving the block does not stop the run; `cancel` does.

        Streaming a `run_id` again gives the events from the start, with each stored reply's text in one piece.
        """
        call = Call(self.agent, parse_messages(messages), options)
        return Stream(StreamedRun(call.plan, call.run_id, partial(self._run, call)))

    async def enqueue(self, messages: MessagesLike, **options: Unpack[Options]) -> str:
        """Leave a run for the workers, or put a failed run back, and give its `run_id`."""
        call = Call(self.agent, parse_messages(messages), options)
        await self._runs.enqueue(call, await self._runs.chain(call.run_id))
        return call.run_id

    async def status(self, run_id: str) -> Status | None:
        """`queued`, `running`, `paused`, `finished`, `failed` or `cancelled`; None for a run that is not known."""
        chain = await self._runs.chain(run_id)
        return status_of(chain[-1]) if chain else None

    async def wait(self, run_id: str, *, timeout: float | None = None) -> Result[Any]:
        """The run's result once it has finished or paused, or its error; after `timeout` seconds, `TimeoutError`."""
        job = await self._runs.latest(run_id)
        async with waiting_for(run_id, timeout):
            job = await self._runs.engine.ending(job)
        return self._runs.result(job)

    async def cancel(self, run_id: str) -> None:
        """Stop a run that has not finished, in whichever process. It stays stopped, even if it had paused or failed."""
        job = await self._runs.latest(run_id)
        if status_of(job) != "finished":
            await self._runs.engine.cancel(job)

    async def resume(
        self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None, request_context: Any = None
    ) -> Result[Any]:
        """Answer a paused run's calls, as `Agent.resume` does, and go on in this process."""
        call, chain = await self._runs.continuation(decisions, run_id, messages, request_context)
        job = await self._runs.run_here(call, chain)
        if is_refused(job):  # Edited arguments that a guard refused must not stay in the database.
            await self._runs.engine.call(Database.delete, [job])
        return self._runs.result(job)

    async def enqueue_resume(self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None) -> None:
        """`resume`, for the workers."""
        call, chain = await self._runs.continuation(decisions, run_id, messages, None)
        await self._runs.enqueue(call, chain)

    async def runs(
        self, *, status: Status | None = None, resource: str | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """This agent's runs, newest first."""
        check_number("limit", limit, 1, whole=True)
        wanted = parse_status(status, get_args(Status))
        return await self._runs.engine.call(list_runs, self.agent.name, wanted, resource, limit)

    async def purge(self, *, older_than: timedelta) -> int:
        """Delete this agent's runs that ended longer ago than that. Paused runs stay. Gives how many were deleted."""
        return await self._runs.engine.call_at_length(purge_runs, self.agent.name, cutoff_for(older_than))

    async def _run(self, call: Call, sink: Relay[Event] | None = None) -> Result[Any]:
        chain = await self._runs.chain(call.run_id) if call.plan.run_id else []
        return self._runs.result(await self._runs.run_here(call, chain, sink))


def runs_of(durable: DurableAgent) -> AgentRuns:
    """The inner workings of a durable agent, for batches."""
    return durable._runs  # noqa: SLF001
