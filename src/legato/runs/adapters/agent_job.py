"""One leg of an agent's run."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from legato._json import dumps
from legato.agent.runner import Runner
from legato.context import AbortSignal
from legato.errors import AbortError, LegatoError
from legato.loop.config.request import Admission, ResumedRun, RunRequest, result_ids
from legato.loop.contracts.pause import PendingCall
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import Runtime
from legato.loop.execution import Execution
from legato.loop.parts.inbox import Inbox
from legato.messages import Message
from legato.runs.adapters.agent_requests import Paused
from legato.runs.adapters.contract import Finish, Job, JobHost
from legato.runs.adapters.decisions import store_decision
from legato.runs.adapters.events import store_result
from legato.runs.info import RunStatus
from legato.runs.journal import Ending, Opening, Outcome, Question, StoredError
from legato.runs.store.rows import RunRow


class StoredResult(Struct, frozen=True):
    """A result, with the text that its object is read from."""

    result: Result[Any]
    object_text: str | None = None
    has_unknown_outcome: bool = False
    """Whether a crash interrupted a call, here or in a sub-agent, that could not be repeated."""


def question_of(call: PendingCall) -> Question:
    """What a waiting call asks."""
    if not call.needs_approval:
        return Question(call.tool_call_id, "client-tool", call.tool_name, call.args)
    if call.answer_schema is None:
        return Question(call.tool_call_id, "approval", call.tool_name, call.args, approver=call.approver)
    return Question(
        call.tool_call_id, "question", call.tool_name, call.args, call.args, call.answer_schema, call.approver
    )


class AgentJob(Job):
    """See `Job`. For the loop, this is the `RunHost`."""

    key: str
    inbox: Inbox

    def __init__(self, runner: Runner, request: RunRequest, *, is_streamed: bool, is_input_stored: bool) -> None:
        self.is_streamed = is_streamed
        self._runner = runner
        self._request = request
        self._is_input_stored = is_input_stored
        self._context: Sequence[Message] = ()
        self._execution: asyncio.Future[Execution] = asyncio.get_running_loop().create_future()

    @property
    def abort_signal(self) -> AbortSignal | None:
        """See `Job`."""
        return self._request.plan.abort_signal

    async def execute(self, host: JobHost) -> Finish:
        """See `Job`."""
        self._host = host
        self.key = self._key_for(host.run)
        self.inbox = host.inbox
        plan = replace(self._request.plan, abort_signal=host.signal, run_id=host.run.id, tenant=host.run.tenant)
        execution = self._runner.prepare(replace(self._request, plan=plan), runtime=self._runtime(), host=self)
        self._execution.set_result(execution)
        try:
            result = await execution.run(self)
        except asyncio.CancelledError:
            return self._failure(execution, AbortError("its process is ending"))
        except Exception as error:
            return self._failure(execution, error)
        await self.open(is_input_kept=False)  # A run that an input guard stopped has not been opened.
        return self._success(execution, result)

    def put(self, event: Any) -> bool:
        """See `Sink`."""
        return self._host.put(event)

    async def wait_for_room(self) -> None:
        """See `Sink`."""
        await self._host.wait_for_room()

    def _key_for(self, run: RunRow) -> str:
        return run.leg_key

    def _runtime(self) -> Runtime:
        return self._host.runtime()

    async def admit(self, messages: Sequence[Message]) -> Admission:
        """See `Job`."""
        execution = await asyncio.shield(self._execution)
        return await execution.admit_later(messages)

    async def accept(self, admission: Admission) -> bool:
        """See `RunHost`."""
        self._context = admission.context
        return await self._host.accept(None if self._is_input_stored else dumps(admission.messages))

    async def open(self, *, is_input_kept: bool) -> None:
        """See `RunHost`."""
        request, plan = self._request, self._request.plan
        decisions = request.decisions if isinstance(request, ResumedRun) else {}
        given = [*plan.context, *request.messages]
        opening = Opening(
            key=self.key,
            decisions={call_id: store_decision(decision) for call_id, decision in decisions.items()},
            keeps_requests=plan.keep_requests,
            has_thread=plan.uses_thread,
            may_reset_steps=plan.output is not None and plan.output.repair_attempts > 0,
            given_call_ids=[call.tool_call_id for message in given for call in message.tool_calls],
        )
        await self._host.open(opening, is_input_kept=is_input_kept and not self._host.run.is_durable)

    def _success(self, execution: Execution, result: Result[Any]) -> Finish:
        questions: list[Question] | None = [question_of(call) for call in result.pending_tool_calls]
        state = dumps(Paused(result.state, [] if result.state else list(self._context))) if questions else None
        if result.tripwire and result_ids(self._request.messages) and self._host.run.leg > 1:
            if not execution.had_effects:  # A guard refused a client's result, so its call still waits.
                questions = None
        status: RunStatus = "finished" if questions == [] else "waiting"
        return Finish(
            outcome=Outcome(result),
            ending=self._ending(execution, status, result),
            questions=questions,
            state=state,
            superseded_ids=self._superseded_ids(execution),
        )

    def _failure(self, execution: Execution, error: Exception) -> Finish:
        is_stopped = isinstance(error, AbortError) and self._host.signal.aborted
        result = error.result if isinstance(error, LegatoError) else None
        if not isinstance(result, Result):
            result = execution.result_so_far("aborted" if isinstance(error, AbortError) else "error")
            if isinstance(error, LegatoError):
                error.result = result
        ending = self._ending(execution, "stopped" if is_stopped else "failed", result)
        has_unkept_input = isinstance(error, AbortError) and not execution.had_effects
        # The thread will get that input, so sending the request again would store the message twice.
        had_effects = execution.had_effects or (has_unkept_input and self._host.run.thread is not None)
        return Finish(
            outcome=Outcome(result, error),
            ending=replace(ending, error=StoredError.from_error(error), had_effects=had_effects),
            has_unkept_input=has_unkept_input,
            superseded_ids=self._superseded_ids(execution),
        )

    def _ending(self, execution: Execution, status: RunStatus, result: Result[Any]) -> Ending:
        return Ending(
            status=status,
            result=StoredResult(store_result(result), execution.object_text),
            had_effects=execution.had_effects,
            earlier=self._earlier_messages(execution),
        )

    def _earlier_messages(self, execution: Execution) -> list[Message]:
        """Without a thread, the client keeps the conversation. It gets the guarded text, and none of `context`."""
        plan = self._request.plan
        if plan.uses_thread:
            return []
        context_ids = {message.id for message in plan.context}  # By id, since a guard may have edited the text.
        return [message for message in execution.opening if message.id not in context_ids]

    def _superseded_ids(self, execution: Execution) -> Sequence[str]:
        thread = self._request.plan.thread
        return thread.replaces if thread and execution.had_effects else ()
