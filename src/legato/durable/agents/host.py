"""Executing an agent's job: a stored request, run by the usual loop."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from legato._json import to_data
from legato._tasks import in_thread
from legato.agent import Agent, legacy, runner_of
from legato.durable.agents.chain import FIRST_JOB, request_of
from legato.durable.agents.files import attach_files
from legato.durable.agents.records import Request, StoredResult
from legato.durable.agents.stream import show_text
from legato.durable.agents.upgrade import upgrade_steps
from legato.durable.checkpointing import Checkpointing
from legato.durable.engine import RunningJob
from legato.durable.engine.job import RETRIED_PAST
from legato.durable.records import Failure, JobFailed
from legato.errors import LegatoError, MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, ResumedRun, RunRequest, resumed_run
from legato.loop.contracts.operations import Reply
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import current_runtime
from legato.loop.execution import Execution
from legato.models.prices import Charge
from legato.runs.adapters.decisions import load_decision
from legato.runs.adapters.options import load_options


def plan_of(agent: Agent, options: Mapping[str, Any], *, is_legacy: bool) -> Plan:
    """The plan for a call of `generate` or of `generate_legacy`."""
    runner = runner_of(agent)
    return legacy.plan_legacy_call(runner.plan, options) if is_legacy else runner.plan_call("generate", options)


class AgentHost:
    """Executes the jobs of one agent."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def execute(self, job: RunningJob) -> StoredResult:
        """See `Host`."""
        request = request_of(job.stored)
        upgrade_steps(job.steps, request, job.log)
        runtime = Checkpointing(
            current_runtime(),
            job.log,
            job_key=request.key,
            admission_charges=len(request.admission.charges),
            retried_past=job.stored.attributes.get(RETRIED_PAST, 0),
            on_replayed_reply=partial(_show_replayed, job),
        )
        run_request = await self._run_request(job, request)
        execution = runner_of(self._agent).prepare(run_request, runtime=runtime)
        try:
            return _stored(await execution.run(job.sink), execution, job)
        except Exception as error:
            failure = Failure.from_error(error)
            so_far = error.result if isinstance(error, LegatoError) else None
            if not isinstance(so_far, Result):
                so_far = execution.result_so_far("error")
            failure.result = to_data(_stored(so_far, execution, job))
            failure.redo_from = runtime.redo_from(error)
            is_answer = isinstance(run_request, ResumedRun)
            failure.is_refusal = is_answer and isinstance(error, MessageError) and not execution.had_effects
            raise JobFailed(failure) from error

    async def _run_request(self, job: RunningJob, request: Request) -> RunRequest:
        options = load_options(request.options) | {"run_id": request.run_id, "abort_signal": job.signal}
        if request.needs_context:
            options["request_context"] = job.request_context
        plan = plan_of(self._agent, options, is_legacy=request.is_legacy)
        messages = request.messages
        if request.files:
            messages = await in_thread(attach_files, messages, request.files)
        admission = Admission(
            context=request.context,
            messages=messages,
            agent_path=request.agent_path,
            tripwire=request.admission.tripwire,
            charges=[Charge(stored.model, stored.usage, stored.price) for stored in request.admission.charges],
            warnings=request.admission.warnings,
        )
        if job.stored.id.startswith(FIRST_JOB):
            return NewRun(plan, messages, admission)
        decisions = {call_id: load_decision(stored) for call_id, stored in request.decisions.items()}
        return replace(resumed_run(plan, decisions, messages, request.state), admission=admission)


def _show_replayed(job: RunningJob, reply: Reply) -> None:
    if job.sink:
        show_text(reply.message, job.sink)


def _stored(result: Result[Any], execution: Execution, job: RunningJob) -> StoredResult:
    checkpoints = [entry for entry in job.log.entries.values() if isinstance(entry, dict)]
    has_unknown_outcome = any(checkpoint.get("is_outcome_unknown") for checkpoint in checkpoints)
    return StoredResult.from_result(result, object_text=execution.object_text, has_unknown_outcome=has_unknown_outcome)
