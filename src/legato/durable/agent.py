"""`DurableAgent`."""

from __future__ import annotations

from collections.abc import Coroutine, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Unpack, cast

from typing_extensions import TypeVar, deprecated

from legato._checks import check_type
from legato.agent import Agent, legacy
from legato.durable.adapters.agents import DurableAgentAdapter, content_of
from legato.durable.adapters.contexts import check_request_context
from legato.durable.adapters.requests import check_for_workers, check_guards, plan_of_call
from legato.durable.calls import DurableRuns, RunSummary, parse_status
from legato.durable.engine.executor import DbosExecutor
from legato.durable.schedules import Scheduled
from legato.durable.streams import StreamedAgentRun
from legato.errors import AbortError, ConfigError, MessageError, ResumeError
from legato.loop.config.options import Options
from legato.loop.config.request import result_ids
from legato.loop.contracts.pause import Decisions, parse_decisions
from legato.loop.contracts.result import Result
from legato.loop.stream import Stream
from legato.messages import Message, MessagesLike, parse_messages
from legato.observing.log.log import RunLog
from legato.runs.adapters.contract import Adapter, Extras, fingerprint_of
from legato.runs.adapters.decisions import store_decision
from legato.runs.executor import Handle
from legato.runs.store.rows import RunRow

T = TypeVar("T", default=Any)
Status = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]

_STATUS_IN_RUNS: dict[str, str] = {
    "queued": "queued",
    "running": "running",
    "paused": "waiting",
    "finished": "finished",
    "failed": "failed",
    "cancelled": "stopped",
}
_WORDS = {status: word for word, status in _STATUS_IN_RUNS.items()}


class DurableAgent(Scheduled):
    """An agent whose runs are checkpointed in `sqlite:///path.db` or `postgresql://...`, one database to a process.

    A `run_id` names a run for good. Calling again with it gives the stored result, or goes on from the last
    checkpoint if the run failed or its process died. Workers know the agent by its name.
    """

    def __init__(self, agent: Agent, database_url: str) -> None:
        check_type("agent", agent, Agent, "an Agent")
        self.agent = agent
        self._adapter = DurableAgentAdapter(agent)
        check_guards(self._adapter.runner.plan)
        self._runs = DurableRuns(self._adapter, database_url, lambda run: _WORDS[run.status])

    def __repr__(self) -> str:
        return f"DurableAgent({self.agent!r}, {self._runs.executor.url!r})"

    async def generate(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]:
        """`Agent.generate`, in this process. Cancelling the caller does not stop the run; `cancel` does."""
        return await self._generate(parse_messages(messages), options, is_legacy=False)

    @deprecated(legacy.DEPRECATED)
    def generate_legacy(
        self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]
    ) -> Coroutine[Any, Any, Result[T]]:
        """`Agent.generate_legacy`, in this process. Await it."""
        return self._generate(parse_messages(messages), options, is_legacy=True)

    def stream(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Stream[T]:
        """`Agent.stream`, in this process. Leaving the block does not stop the run; `cancel` does.

        Streaming a `run_id` again gives the run's events from the start.
        """
        call = self._adapter.direct_call(parse_messages(messages), options)
        plan = plan_of_call(self._adapter.runner, options, is_legacy=False)
        begin = partial(self._runs.service.start, call)
        return Stream(StreamedAgentRun(self._runs, plan, call.run_id, begin, self._result))

    async def enqueue(self, messages: MessagesLike, **options: Unpack[Options]) -> str:
        """Leave a run for the workers, or put a failed run back, and give its `run_id`."""
        call = self._adapter.direct_call(parse_messages(messages), options)
        check_request_context(options.get("request_context"), for_workers=True)
        check_for_workers(options)
        await self._runs.service.start(call, is_for_workers=True)
        return call.run_id

    async def status(self, run_id: str) -> Status | None:
        """`queued`, `running`, `paused`, `finished`, `failed` or `cancelled`; None for a run that is not known."""
        run = await self._runs.find(run_id)
        return cast(Status, _WORDS[run.status]) if run else None

    async def wait(self, run_id: str, *, timeout: float | None = None) -> Result[Any]:
        """The run's result once it has finished or paused, or its error; after `timeout` seconds, `TimeoutError`."""
        return cast("Result[Any]", await self._runs.wait(run_id, timeout))

    async def cancel(self, run_id: str) -> None:
        """Stop a run that has not finished, in whichever process. It stays stopped, even if it had paused or failed."""
        await self._runs.service.stop(await self._runs.known(run_id))

    async def resume(
        self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None, request_context: Any = None
    ) -> Result[Any]:
        """Answer a paused run's calls, as `Agent.resume` does, and go on in this process."""
        extras = Extras(request_context=request_context, is_streamed=False)
        return await self._result(await self._answer(decisions, run_id, messages, extras))

    def resume_stream(
        self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None, request_context: Any = None
    ) -> Stream[Any]:
        """`resume`, with events."""
        plan = plan_of_call(self._adapter.runner, {"request_context": request_context}, is_legacy=False)
        begin = partial(self._answer, decisions, run_id, messages, Extras(request_context=request_context))
        return Stream(StreamedAgentRun(self._runs, plan, run_id, begin, self._result))

    async def enqueue_resume(self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None) -> None:
        """`resume`, for the workers."""
        await self._answer(decisions, run_id, messages, Extras(), is_for_workers=True)

    async def runs(
        self, *, status: Status | None = None, resource: str | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """This agent's runs, newest first."""
        word = parse_status(status, _STATUS_IN_RUNS)
        found = await self._runs.select(resource, limit, statuses=[_STATUS_IN_RUNS[word]] if word else None)
        return [self._runs.summary_of(run) for run in found]

    async def delete(self, run_id: str) -> None:
        """Delete a run, and stop it if it is under way. Its `run_id` is then free."""
        await self._runs.delete(run_id)

    async def purge(self, *, older_than: timedelta) -> int:
        """Delete this agent's runs that ended longer ago than that. Paused runs stay. Gives how many were deleted."""
        return await self._purge(older_than)

    def for_runs(self, server_log: RunLog | None = None) -> tuple[Adapter, DbosExecutor]:
        """For `Runs` and the server, which call this themselves."""
        return DurableAgentAdapter(self.agent, server_log), DbosExecutor(self._runs.executor.url)

    async def _generate(self, messages: list[Message], options: Mapping[str, Any], *, is_legacy: bool) -> Result[Any]:
        call = self._adapter.direct_call(messages, options, is_legacy=is_legacy, is_streamed=False)
        return await self._result(await self._runs.service.start(call))

    async def _result(self, handle: Handle) -> Result[Any]:
        _, outcome = await self._runs.outcome(handle)
        return cast("Result[Any]", outcome.unwrap())

    async def _answer(
        self,
        decisions: Decisions,
        run_id: str,
        messages: MessagesLike | None,
        extras: Extras,
        *,
        is_for_workers: bool = False,
    ) -> Handle:
        """The same answer again goes on with the run as it stands."""
        given = parse_decisions(decisions)
        results = parse_messages(messages) if messages else []
        check_request_context(extras.request_context)
        run = await self._runs.find(run_id)
        if run and run.name != self.agent.name:
            raise ConfigError(
                f"The run {run_id!r} belongs to the agent {run.name!r}, not to {self.agent.name!r}. "
                "Resume it with the agent that started it."
            )
        if run and await self._is_repeat(run, given, results):
            handle = await self._runs.service.go_on(run, extras, is_for_workers=is_for_workers)
            return handle._replace(leg_number=run.leg)
        if run and run.status == "stopped":
            raise AbortError("it was stopped")
        if run is None or run.status != "waiting":
            cause = ": it has been answered already" if run and run.leg > 1 else ""
            raise MessageError(f"The run {run_id!r} is not paused{cause}.")
        extras = Extras(request_context=extras.request_context, results=results, is_streamed=extras.is_streamed)
        try:
            return await self._runs.service.answer(run, given, extras=extras, is_for_workers=is_for_workers)
        except ResumeError as error:
            if await self._is_repeat(run, given, results):  # Another caller has just given the same answer.
                return await self._answer(decisions, run_id, messages, extras, is_for_workers=is_for_workers)
            raise MessageError(str(error)) from None

    async def _is_repeat(self, run: RunRow, decisions: Decisions, results: list[Message]) -> bool:
        earlier = await self._runs.given_answers(run)
        if not (decisions or results) or not {*decisions, *result_ids(results)} <= earlier.keys():
            return False
        digests = [data.get("digest") for data in earlier.values() if isinstance(data, dict)]
        has_same_results = not results or fingerprint_of(content_of(results))(run.key) in digests
        return has_same_results and all(earlier[id] == store_decision(each) for id, each in decisions.items())


def runs_of(durable: DurableAgent) -> DurableRuns:
    """The inner workings of a durable agent, for batches."""
    return durable._runs  # noqa: SLF001
