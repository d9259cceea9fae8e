"""A durable agent, as `Runs` and the engine use it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from legato._json import decode_as, to_data
from legato._tasks import in_thread
from legato.agent.runner import Runner
from legato.durable.adapters.contexts import check_given_again, check_request_context, is_own_context
from legato.durable.adapters.contract import ENGINE_KEY, DurableCall, LetGo, NeedsContext, Work, handed_on_after
from legato.durable.adapters.files import attach_files
from legato.durable.adapters.requests import (
    DurableRequest,
    admitted_texts,
    check_guards,
    options_to_store,
    plan_of_call,
    plan_of_run,
)
from legato.durable.checkpoints.catchup import Catchup
from legato.durable.checkpoints.checkpointing import Checkpointing
from legato.durable.checkpoints.inbox import ReplayedInbox
from legato.durable.checkpoints.log import parse_record
from legato.durable.checkpoints.spending import CountingEarlierTries
from legato.errors import MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, RunRequest, resumed_run
from legato.loop.contracts.result import Result
from legato.loop.contracts.runtime import Runtime
from legato.loop.execution import Execution
from legato.loop.parts.inbox import Inbox
from legato.messages import Message, Text, parse_messages
from legato.messages.parts import new_id
from legato.runs.adapters.agent_job import AgentJob
from legato.runs.adapters.agent_requests import Paused
from legato.runs.adapters.agents import AgentAdapter, is_clients_result
from legato.runs.adapters.contract import Checked, Extras, Finish, JobHost, Stored, fingerprint_of
from legato.runs.info import RunStatus
from legato.runs.journal import Ending
from legato.runs.store.rows import RunRow, Texts

_WITHHELD = [Message("user", (Text("(withheld)"),))]


def request_of(stored: Stored) -> DurableRequest:
    """What a run was started with."""
    return decode_as(DurableRequest, stored.texts.request) if stored.texts.request else DurableRequest()


def content_of(messages: Sequence[Message]) -> list[object]:
    """What tells these messages from others. Their ids are left out, since most are made anew at each call."""
    return [(message.role, message.parts, message.metadata) for message in messages]


class DurableAgentAdapter(AgentAdapter):
    """See `DurableAdapter`."""

    is_durable = True
    notes = None

    def call(self, input: Any, options: Mapping[str, Any]) -> DurableCall:
        """See `Adapter`."""
        return self.direct_call(parse_messages(input), options)

    def direct_call(
        self,
        messages: Sequence[Message],
        options: Mapping[str, Any],
        *,
        is_legacy: bool = False,
        is_streamed: bool = True,
        paths: Sequence[Path] = (),
    ) -> DurableCall:
        """A call of `generate`, or of `generate_legacy`. `paths` are files in the messages that need not be stored."""
        plan = plan_of_call(self.runner, options, is_legacy=is_legacy)
        context = options.get("request_context")
        request = DurableRequest(
            options=options_to_store(options), has_legacy_options=is_legacy, needs_context=context is not None
        )
        check_request_context(context)
        return self._call(plan, messages, request, Extras(request_context=context, is_streamed=is_streamed), paths)

    def planned_call(
        self,
        plan: Plan,
        messages: Sequence[Message],
        options: Mapping[str, Any],
        *,
        is_legacy: bool = False,
        is_streamed: bool = True,
    ) -> DurableCall:
        """See `AgentAdapter`."""
        needs_context = is_own_context(plan.request_context, self.runner.plan.request_context)
        request = DurableRequest(
            options=options_to_store(options),
            is_legacy=is_legacy,
            is_narrowed=options.get("active_tools") is not None and "active_tools" not in plan.handoff_options,
            replaces=plan.thread.replaces if plan.thread else (),
            needs_context=needs_context,
            warnings=plan.warnings,
        )
        extras = Extras(request_context=plan.request_context, is_streamed=is_streamed)
        return self._call(plan, messages, request, extras, ())

    def _call(
        self, plan: Plan, messages: Sequence[Message], request: DurableRequest, extras: Extras, paths: Sequence[Path]
    ) -> DurableCall:
        check_guards(plan)
        plan = replace(plan, run_id=plan.run_id or new_id())
        contents = [content_of(messages), content_of(plan.context)]
        return DurableCall(
            adapter=self,
            run_id=plan.run_id or "",
            thread=plan.thread.thread if plan.thread and plan.uses_thread else None,
            resource=plan.thread.resource if plan.thread else plan.resource,
            tenant=plan.tenant,
            texts=Texts(),
            fingerprint=fingerprint_of([self.name, request.has_legacy_options, request.options, {}, contents]),
            admit=partial(admitted_texts, self.runner, plan, messages, request, paths),
            extras=extras,
        )

    async def admit_answers(self, stored: Stored, checked: Checked) -> Checked:
        """See `DurableAdapter`. The results of client tools pass the input guards, and are stored with their waits."""
        extras = checked.extras
        check_given_again(extras.request_context, is_needed=request_of(stored).needs_context)
        if not extras.results:
            return checked
        plan = replace(self.plan_of(stored, extras.options, extras.request_context), context=())
        state = decode_as(Paused, stored.texts.state).state if stored.texts.state else None
        admission = await self.runner.prepare(resumed_run(plan, {}, extras.results, state)).admit()
        if tripwire := admission.tripwire:
            raise MessageError(f"{tripwire.processor_id} refused the messages: {tripwire.reason}")
        answers = dict(checked.answers)
        first = next(wait_id for wait_id, answer in answers.items() if is_clients_result(answer.data))
        digest = fingerprint_of(content_of(extras.results))(stored.run.key)
        answers[first] = replace(answers[first], data={"result": to_data(admission), "digest": digest})
        return Checked(answers, replace(extras, results=()))

    def job(self, work: Work) -> DurableAgentJob:
        """See `DurableAdapter`."""
        request = request_of(work.stored)
        if request.needs_context and work.extras.request_context is None:
            raise NeedsContext
        run_request = self._first_run(work, request) if work.stored.run.leg == 1 else self._later_run(work)
        return DurableAgentJob(self.runner, run_request, work, request)

    def _first_run(self, work: Work, request: DurableRequest) -> NewRun:
        plan = self.plan_of(work.stored, None, work.extras.request_context)
        plan = replace(plan, warnings=request.warnings or plan.warnings)
        if plan.thread and request.replaces:
            plan = replace(plan, thread=replace(plan.thread, replaces=request.replaces))
        text = work.stored.texts.input
        messages = decode_as(list[Message], text) if text else _WITHHELD
        return NewRun(plan, messages, request.admission_of(messages))

    def _later_run(self, work: Work) -> RunRequest:
        stored = [answer.data["result"] for answer in work.answers if is_clients_result(answer.data)]
        admissions = [parse_record(Admission, data) for data in stored if data]
        results = [message for admission in admissions for message in admission.messages]
        resumed = self._resumed_run(work.stored, work.answers, replace(work.extras, results=results))
        if not admissions:
            return resumed
        return replace(resumed, admission=replace(admissions[0], context=resumed.plan.context, messages=results))

    def plan_of(self, stored: Stored, options: Mapping[str, Any] | None = None, request_context: Any = None) -> Plan:
        """The plan of a stored run. `options` lie over those that are stored."""
        later_options = {"request_context": request_context, **(options or {})}
        return plan_of_run(self.runner, stored.run, request_of(stored), later_options)


class DurableAgentJob(AgentJob):
    """An agent's leg, run by the usual loop over its checkpoints."""

    def __init__(self, runner: Runner, run_request: RunRequest, work: Work, request: DurableRequest) -> None:
        super().__init__(runner, run_request, is_streamed=work.extras.is_streamed, is_input_stored=True)
        self._work = work
        self._log = work.log
        self._files = request.files if isinstance(run_request, NewRun) else ()
        self._inbox = ReplayedInbox(work.sent)

    def new_inbox(self) -> Inbox:
        """See `Job`."""
        return self._inbox

    def let_go(self) -> None:
        """See `Job`."""
        self._log.failure = self._log.failure or LetGo()

    async def execute(self, host: JobHost) -> Finish:
        """See `Job`."""
        self._catchup = Catchup(self._work.events, host.put)
        if self._files and self._request.admission:
            messages = await in_thread(attach_files, self._request.messages, self._files)
            admission = replace(self._request.admission, messages=messages)
            self._request = replace(self._request, messages=messages, admission=admission)
        finish = await super().execute(host)
        if self._log.failure:
            finish = handed_on_after(self._log.failure)
        elif finish.ending.status == "failed" and finish.outcome.error:
            await self._checkpointing.prepare_retry(finish.outcome.error)
        return replace(finish, charges=self._counting.for_next_try)

    def put(self, event: Any) -> bool:
        """See `Sink`. What follows from a lost log is no part of the run."""
        return not self._log.failure and self._catchup.put(event)

    def _key_for(self, run: RunRow) -> str:
        return str(self._log.entries.get(ENGINE_KEY) or run.leg_key)

    def _runtime(self) -> Runtime:
        admission = self._request.admission
        admission_charges = len(admission.charges) if admission else 0
        self._counting = CountingEarlierTries(
            self._host.runtime(), self._log, self._work.spent, admission_charges=admission_charges
        )
        self._checkpointing = Checkpointing(
            self._counting,
            self._log,
            job_key=self.key,
            admission_charges=admission_charges,
            inbox=self._inbox,
        )
        return self._checkpointing

    def _ending(self, execution: Execution, status: RunStatus, result: Result[Any]) -> Ending:
        ending = super()._ending(execution, status, result)
        checkpoints = [entry for entry in self._log.entries.values() if isinstance(entry, dict)]
        has_unknown_outcome = any(checkpoint.get("is_outcome_unknown") for checkpoint in checkpoints)
        earlier = [] if self._files else ending.earlier  # It has the bytes of the files.
        return replace(ending, earlier=earlier, result=replace(ending.result, has_unknown_outcome=has_unknown_outcome))
