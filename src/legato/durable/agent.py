"""`DurableAgent`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Unpack

from dbos import WorkflowStatus
from typing_extensions import TypeVar, deprecated

from legato._checks import check_number, check_type
from legato._json import to_data
from legato.agent import Agent, legacy, runner_of
from legato.durable import requests
from legato.durable.database import Database, has_ended, is_cancelled, is_paused, read_output, request_of
from legato.durable.engine import engine_for, queue_of
from legato.durable.records import Failed, Request
from legato.durable.storable import load_options
from legato.durable.workflow import Caller, plan_of, process
from legato.errors import AbortError, ConfigError, LegatoError, MessageError
from legato.messages import MessagesLike
from legato.run.config.options import Options
from legato.run.contracts.pause import Decisions
from legato.run.contracts.result import Result
from legato.storage import IN_MEMORY, parse_database_url

T = TypeVar("T", default=Any)
Status = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]
_RECHECK_SECONDS = 2


class DurableAgent:
    """An agent whose runs are checkpointed in `sqlite:///path.db` or `postgresql://...`, one database to a process.

    A `run_id` names a run for good. Calling again with it gives the stored result, or goes on from the last
    checkpoint if the run failed or its process died. Workers know the agent by its name.
    """

    def __init__(self, agent: Agent, database_url: str) -> None:
        check_type("agent", agent, Agent, "an Agent")
        if (url := parse_database_url(database_url)).address == IN_MEMORY:
            raise ConfigError("A database in memory would not survive a crash. Give it a path: sqlite:///runs.db.")
        requests.check_guards(runner_of(agent).plan)
        self.agent, self._engine = agent, engine_for(url)

    def __repr__(self) -> str:
        return f"DurableAgent({self.agent!r}, {self._engine.url!r})"

    async def generate(self, messages: MessagesLike, **options: Unpack[Options[T]]) -> Result[T]:
        """`Agent.generate`, in this process. Cancelling the caller does not stop the run; `cancel` does."""
        return await self._run(requests.Call(self.agent, messages, options, is_legacy=False))

    @deprecated(legacy.DEPRECATED)
    def generate_legacy(
        self, messages: MessagesLike, **options: Unpack[legacy.LegacyOptions[T]]
    ) -> Coroutine[Any, Any, Result[T]]:
        """`Agent.generate_legacy`, in this process. Await it."""
        return self._run(requests.Call(self.agent, messages, options, is_legacy=True))

    async def enqueue(self, messages: MessagesLike, **options: Unpack[Options]) -> str:
        """Leave a run for the workers, or put a failed one back, and give its `run_id`."""
        call = requests.Call(self.agent, messages, options, is_legacy=False)
        await self._submit(call)
        return call.run_id

    async def status(self, run_id: str) -> Status | None:
        """`queued`, `running`, `paused`, `finished`, `failed` or `cancelled`; None for a run that is not known."""
        if (latest := await self._latest(run_id)) is None:
            return None
        if is_cancelled(latest):
            return "cancelled"
        if latest.status == "SUCCESS":
            return "paused" if is_paused(latest) else "finished"
        if has_ended(latest):
            return "failed"
        return "running" if latest.status == "PENDING" else "queued"

    async def wait(self, run_id: str, *, timeout: float | None = None) -> Result[Any]:
        """The run's result once it has finished or paused, or its error; after `timeout` seconds, `TimeoutError`."""
        check_number("timeout", timeout or 0, 0)
        deadline = None if timeout is None else time.monotonic() + timeout
        while not has_ended(latest := await self._known(run_id)):
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"The run {run_id!r} has not ended yet.")
            seconds = 3600 if deadline is None else deadline - time.monotonic()
            if ended := await self._engine.ending(latest.workflow_id, seconds):
                return self._result(ended)
        return self._result(latest)

    async def cancel(self, run_id: str) -> None:
        """Stop a run that has not finished, in whichever process. It stays stopped, even if it had paused or failed."""
        if (latest := await self._known(run_id)).status != "SUCCESS" or is_paused(latest):
            await self._engine.call(Database.cancel, latest.workflow_id)

    async def resume(
        self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None, request_context: Any = None
    ) -> Result[Any]:
        """Answer a paused run's calls, as `Agent.resume` does, and go on in this process."""
        return await self._run(await self._continuation(decisions, run_id, messages, request_context))

    async def enqueue_resume(self, decisions: Decisions, *, run_id: str, messages: MessagesLike | None = None) -> None:
        """`resume`, for the workers."""
        await self._submit(await self._continuation(decisions, run_id, messages, None))

    async def purge(self, *, older_than: timedelta) -> int:
        """Delete this agent's runs that ended longer ago than that, but for paused ones. Gives how many."""
        check_type("older_than", older_than, timedelta, "a datetime.timedelta")
        return await self._engine.call(Database.purge, self.agent.name, datetime.now(UTC) - older_than)

    async def _run(self, call: requests.Call) -> Result[Any]:
        caller, keys = Caller(self.agent, call.request_context), set()

        def offer(request: Request) -> None:
            process.callers[request.key] = caller
            keys.add(request.key)

        try:
            status = await self._submit(call, offer)
            while not (status and has_ended(status)):
                status = await self._engine.ending(call.workflow_id, _RECHECK_SECONDS) or await self._known(call.run_id)
                if not has_ended(status):
                    offer(request_of(status))
                    await self._engine.call(self._engine.take_up_if_abandoned, status)
        except asyncio.CancelledError:
            keys.clear()  # the run goes on, and drops its own at its end
            raise
        finally:
            for key in keys:
                if process.callers.get(key) is caller:
                    del process.callers[key]
        return self._result(status)

    async def _submit(
        self, call: requests.Call, offer: Callable[[Request], None] | None = None
    ) -> WorkflowStatus | None:
        """Start the call's workflow if it is new, and revive it if it failed. Gives it if it has ended for good.

        With `offer`, which is told of each request that may execute here, in this process; else on the workers.
        """
        engine, queue = self._engine, None if offer else queue_of(self.agent.name)
        if queue:
            call.check_for_workers()
        if is_new := not (chain := await engine.call(Database.chain, call.run_id))[call.number :]:
            request = await call.request()
            if offer:
                offer(request)
            chain = [*chain, await engine.call(engine.start, call.workflow_id, to_data(request), queue)]
        if not call.matches(request_of(chain[call.number])):
            raise ConfigError(
                f"The run_id {call.run_id!r} was used with other input, options or decisions. Use a new one."
            )
        call.number = len(chain) - 1
        if is_new or (latest := chain[-1]).status == "SUCCESS" or is_cancelled(latest):
            return chain[-1]
        if offer:
            offer(request_of(latest))
        if has_ended(latest) or (queue and latest.status == "CANCELLED"):
            await engine.call(engine.revive, latest, queue)
        elif offer:
            await engine.call(engine.take_up_if_abandoned, latest)
        return None

    async def _continuation(
        self, decisions: Decisions, run_id: str, messages: MessagesLike | None, request_context: Any
    ) -> requests.Call:
        """The same answer given again is the same continuation."""
        chain = await self._engine.call(Database.chain, _checked(run_id))
        if len(chain) < 2 and not (chain and is_paused(chain[0])):
            raise MessageError(f"The run {run_id!r} is not paused.")
        call = requests.Continuation(self.agent, request_of(chain[0]), decisions, messages, request_context)
        repeated = next((n for n, status in enumerate(chain) if n and call.matches(request_of(status))), None)
        if repeated is None:
            if is_cancelled(chain[-1]):
                raise AbortError("it was cancelled")
            if not is_paused(chain[-1]):
                raise MessageError(f"The run {run_id!r} is not paused: it has been answered already.")
            call.answers(read_output(chain[-1]))
        call.number = repeated or len(chain)
        return call

    async def _latest(self, run_id: str) -> WorkflowStatus | None:
        return next(reversed(await self._engine.call(Database.chain, _checked(run_id))), None)

    async def _known(self, run_id: str) -> WorkflowStatus:
        if (latest := await self._latest(run_id)) is None:
            raise ConfigError(f"There is no run {run_id!r} in this database.")
        return latest

    def _result(self, status: WorkflowStatus) -> Result[Any]:
        if is_cancelled(status):
            raise AbortError("it was cancelled")
        if status.status != "SUCCESS":
            failed = status.error
            raise (
                failed.failure.error()
                if isinstance(failed, Failed)
                else LegatoError(f"The run failed: {failed or status.status}.")
            )
        stored, request = read_output(status), request_of(status)
        if stored.object_text is None and not stored.used_fallback_value:
            return stored.result()
        output = plan_of(self.agent, load_options(request.options), is_legacy=request.is_legacy).output
        if output is None:
            raise ConfigError("The run has an object, but the agent no longer has its schema.")
        return stored.result(
            output.fallback_object() if stored.object_text is None else output.schema.parse(stored.object_text)
        )


def _checked(run_id: str) -> str:
    check_type("run_id", run_id, str, "a string")
    return run_id
