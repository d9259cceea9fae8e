"""Taking a call to its job, and a job to its result. `DurableAgent` and batches both do this."""

from __future__ import annotations

from typing import Any

from legato.agent import Agent
from legato.durable.agents.chain import is_paused, is_refused, parse_result, read_chain, request_of, status_of
from legato.durable.agents.host import AgentHost, plan_of
from legato.durable.agents.requests import Call, Continuation
from legato.durable.calls import check_run_id, id_in_use, no_such_run
from legato.durable.engine import Caller, Database, Engine, Job, engine_for
from legato.durable.relay import Relay
from legato.errors import AbortError, ConfigError, MessageError
from legato.loop.contracts.events import Event
from legato.loop.contracts.pause import Decisions
from legato.loop.contracts.result import Result
from legato.messages import MessagesLike
from legato.runs.adapters.options import load_options
from legato.storage import DatabaseUrl


class AgentRuns:
    """The runs of one agent in one database."""

    def __init__(self, agent: Agent, url: DatabaseUrl) -> None:
        self.agent = agent
        self.url = url

    @property
    def engine(self) -> Engine:
        """This process's engine."""
        return engine_for(self.url)

    async def chain(self, run_id: str) -> list[Job]:
        """A run's jobs. The list is empty for a run that is not known."""
        check_run_id(run_id)
        return await self.engine.call(read_chain, run_id)

    async def latest(self, run_id: str) -> Job:
        """The latest job of a run that has to exist."""
        chain = await self.chain(run_id)
        if not chain:
            raise no_such_run(run_id)
        return chain[-1]

    async def run_here(self, call: Call, chain: list[Job], sink: Relay[Event] | None = None) -> Job:
        """Start the call's job or go on with it, and give the run's latest job once that has ended."""
        engine = self.engine
        caller = Caller(AgentHost(self.agent), call.request_context, sink)
        is_new = len(chain) <= call.number
        with engine.attending(caller):
            if is_new:
                chain = [*chain, await engine.start_here(await call.new_job(), caller)]
            job = _latest_for(call, chain)
            return await engine.finish_here(job, caller, retry=not is_new)

    async def enqueue(self, call: Call, chain: list[Job]) -> Job:
        """Leave the call's job for the workers, or put it back if it has failed. Gives the run's latest job."""
        call.check_for_workers()
        if len(chain) <= call.number:
            return _latest_for(call, [*chain, await self.engine.enqueue(await call.new_job())])
        job = _latest_for(call, chain)
        if job.has_output:
            return job
        await self.engine.enqueue_again(job)
        return await self.engine.existing(job.id)

    async def continuation(
        self, decisions: Decisions, run_id: str, messages: MessagesLike | None, request_context: Any
    ) -> tuple[Call, list[Job]]:
        """The call that answers a run's pause, and the run's jobs. The same answer again is the same call."""
        chain = await self.chain(run_id)
        if chain and chain[0].header.agent != self.agent.name:
            raise ConfigError(
                f"The run {run_id!r} belongs to the agent {chain[0].header.agent!r}, not to {self.agent.name!r}. "
                "Resume it with the agent that started it."
            )
        if chain and is_refused(chain[-1]):
            await self.engine.call(Database.delete, [chain.pop()])
        if not chain or not is_paused(chain[0]):
            raise MessageError(f"The run {run_id!r} is not paused.")
        call = Continuation(self.agent, request_of(chain[0]), decisions, messages, request_context)
        for number, job in enumerate(chain[1:], start=1):
            if call.matches(job):
                call.number = number
                return call, chain
        latest = chain[-1]
        if status_of(latest) == "cancelled":
            raise AbortError("it was cancelled")
        if not is_paused(latest):
            raise MessageError(f"The run {run_id!r} is not paused: it has been answered already.")
        call.answer(parse_result(latest, latest.output))
        call.number = len(chain)
        return call, chain

    def result(self, job: Job) -> Result[Any]:
        """The result of a job that has ended. Raises the job's error."""
        if status_of(job) == "cancelled":
            raise AbortError("it was cancelled")
        if not job.has_output:
            error = job.failure.to_error()
            if job.failure.result:
                error.result = parse_result(job, job.failure.result).to_result()
            raise error
        stored = parse_result(job, job.output)
        if stored.object_text is None and not stored.used_fallback_value:
            return stored.to_result()
        request = request_of(job)
        output = plan_of(self.agent, load_options(request.options), is_legacy=request.is_legacy).output
        if output is None:
            raise ConfigError("The run has an object, but the agent no longer has its schema.")
        if stored.object_text is None:
            return stored.to_result(output.fallback_object())
        return stored.to_result(output.schema.parse(stored.object_text))


def _latest_for(call: Call, chain: list[Job]) -> Job:
    if not call.matches(chain[call.number]):
        raise id_in_use(call.run_id)
    if is_refused(chain[-1]) and call.number < len(chain) - 1:
        return chain[-2]
    return chain[-1]
