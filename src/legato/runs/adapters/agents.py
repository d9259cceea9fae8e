"""An agent, as `Runs` uses it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from legato._json import decode_as, dumps, jsonable
from legato.agent.agent import Agent, runner_of
from legato.agent.runner import Runner
from legato.errors import ConfigError, MessageError, OptionError, ResumeError, RunInterruptedError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, ResumedRun, result_ids, resumed_run
from legato.loop.contracts.memory import RunEnding, ThreadMemory, ThreadRequest, Turn
from legato.loop.contracts.pause import Answer, Decision, Deny, PendingCall, check_pending_answers, parse_decisions
from legato.loop.contracts.result import Result
from legato.memory.serving import is_served
from legato.messages import Message, ToolResult, parse_messages
from legato.messages.parts import new_id
from legato.observing.log.log import RunLog
from legato.runs.adapters.agent_job import AgentJob, StoredResult
from legato.runs.adapters.agent_requests import GUARD_OPTIONS, Paused, load_request, plan_of, store_request
from legato.runs.adapters.contract import Call, Checked, Extras, Stored, fingerprint_of
from legato.runs.adapters.decisions import load_decision, store_decision, stored_answer
from legato.runs.adapters.reporting import report_status
from legato.runs.info import Wait
from legato.runs.journal import Ending, Opening, Outcome
from legato.runs.store.rows import RunRow, Texts
from legato.runs.store.waits import StoredAnswer, TakenAnswer
from legato.storage import Database

_CLIENTS_RESULT = StoredAnswer("answered", {"result": None})
"""A client tool's result is not stored with its wait, since the input guards have yet to see it."""


def is_clients_result(answer: object) -> bool:
    """Whether the data of a stored answer stands for the result of a client tool."""
    return isinstance(answer, dict) and "result" in answer


def pending_call(wait: Wait) -> PendingCall:
    """An agent's wait as its result shows it."""
    needs_approval = wait.kind != "client-tool"
    return PendingCall(
        wait.call_id, wait.tool_name or "", wait.args or {}, needs_approval, wait.answer_schema, wait.approver
    )


class AgentAdapter:
    """See `Adapter`. The agent's runs also go to `server_log`."""

    kind: Literal["agent"] = "agent"
    is_durable = False

    def __init__(self, agent: Agent[Any], server_log: RunLog | None = None) -> None:
        self.agent = agent
        self.name = agent.name
        self._server_log = server_log

    @property
    def runner(self) -> Runner:
        """It is looked up each time, since an agent can change."""
        runner = runner_of(self.agent)
        return runner if self._server_log is None else replace(runner, server_log=self._server_log)

    def call(self, input: Any, options: Mapping[str, Any]) -> Call:
        """See `Adapter`."""
        for name in GUARD_OPTIONS:
            if options.get(name) is not None:
                raise OptionError(f"A call's own {name} would vanish at the run's first pause. Give them to the agent.")
        return self.planned_call(self.runner.plan_call("start", options), parse_messages(input), options)

    def planned_call(
        self,
        plan: Plan,
        messages: Sequence[Message],
        options: Mapping[str, Any],
        *,
        is_legacy: bool = False,
        is_streamed: bool = True,
    ) -> Call:
        """The call for a plan that was made from these options."""
        thread = plan.thread if plan.uses_thread else None
        is_guarded = bool(plan.pipeline.process_input or plan.handoffs)
        texts = Texts(
            request=store_request(plan, options, is_legacy=is_legacy),
            input=None if is_guarded else dumps(messages),
            message_ids=None if plan.keep_requests else [message.id for message in messages if thread],
        )
        return Call(
            adapter=self,
            job=AgentJob(self.runner, NewRun(plan, messages), is_streamed=is_streamed, is_input_stored=not is_guarded),
            run_id=plan.run_id or new_id(),
            thread=thread.thread if thread else None,
            resource=plan.thread.resource if plan.thread else plan.resource,
            tenant=plan.tenant,
            texts=texts,
            fingerprint=fingerprint_of([(message.role, message.parts) for message in messages]),  # Ids are often new.
        )

    def check_answers(self, stored: Stored, given: Sequence[tuple[Wait, object]], extras: Extras) -> Checked:
        """See `Adapter`. `Answer(value)` is the result of a client tool."""
        if load_request(stored.texts.request).has_own_guards and extras.options is None:
            raise ResumeError("The run's call had guards of its own, so only that route can answer it.")
        answered_ids = result_ids(extras.results)
        results = list(extras.results)
        decisions: dict[str, Decision] = {}
        answers = {}
        for wait, answer in given:
            if wait.kind == "client-tool" and not isinstance(answer, Deny):
                answers[wait.id] = _CLIENTS_RESULT
                results += [] if wait.call_id in answered_ids else [_result_message(wait, answer)]
            else:
                decisions |= parse_decisions({wait.call_id: answer})
                answers[wait.id] = stored_answer(answer, store_decision(decisions[wait.call_id]))
        try:
            check_pending_answers([pending_call(wait) for wait, _ in given], decisions, answered_ids)
        except MessageError as error:
            raise ResumeError(str(error)) from None
        self.plan_of(stored, extras.options)  # Refuses bad options.
        return Checked(answers, replace(extras, results=results))

    def continuation(self, stored: Stored, answers: Sequence[TakenAnswer], extras: Extras) -> AgentJob:
        """See `Adapter`."""
        request = self._resumed_run(stored, answers, extras)
        return AgentJob(self.runner, request, is_streamed=extras.is_streamed, is_input_stored=True)

    def _resumed_run(self, stored: Stored, answers: Sequence[TakenAnswer], extras: Extras) -> ResumedRun:
        paused = decode_as(Paused, stored.texts.state) if stored.texts.state else Paused()
        plan = self.plan_of(stored, extras.options, extras.request_context)
        plan = replace(plan, warnings=(*plan.warnings, *extras.warnings))
        if paused.context and not (extras.options or {}).get("context"):
            plan = replace(plan, context=paused.context)
        decided = [answer for answer in answers if not is_clients_result(answer.data)]
        decisions = {answer.call_id: load_decision(answer.data, answer.by) for answer in decided}
        return resumed_run(plan, decisions, extras.results, paused.state)

    async def admit(self, stored: Stored, messages: Sequence[Message], request_context: Any) -> Admission:
        """See `Adapter`."""
        if load_request(stored.texts.request).has_own_guards:
            raise ConfigError("The run's call had guards of its own, so only its own process can send to it.")
        plan = replace(self.plan_of(stored, None, request_context), context=())
        return await self.runner.prepare(NewRun(plan, messages)).admit()

    async def outcome(self, stored: Stored, ending: Ending) -> Outcome:
        """See `Adapter`. The object gets its type back."""
        outcome = untyped_outcome(ending)
        if not has_object(ending):
            return outcome
        text = ending.result.get("object_text")
        with suppress(ValueError):  # The schema has changed since.
            if output := self.plan_of(stored).output:
                value = output.fallback_object() if text is None else output.schema.parse(text)
                return Outcome(dataclasses.replace(outcome.result, object=value))
        return outcome

    def keeps_threads_in(self, database: Database) -> bool:
        """See `Adapter`."""
        memory = self.agent.memory
        return is_served(memory) and memory.served.database.is_same_as(database)

    async def waiting_in_thread(self, run: RunRow) -> Collection[str] | None:
        """See `Adapter`."""
        memory = self.agent.memory
        if run.thread is None or run.resource is None or not is_served(memory):
            return None
        return {call.tool_call_id for call in await memory.pending_tool_calls(run.thread, resource=run.resource)}

    async def tidy(self, stored: Stored, sent: Sequence[Admission], call_ids: Sequence[str]) -> None:
        """See `Adapter`."""
        plan = self.plan_of(stored)
        if plan.thread is None or plan.memory is None:
            return
        given = decode_as(list[Message], stored.texts.input) if stored.texts.input else []
        replaces = load_request(stored.texts.request).replaces if given else ()
        thread = replace(plan.thread, agent=plan.agent_name, tenant=plan.tenant, replaces=replaces)
        key = stored.run.leg_key
        await _add_to_thread(await plan.memory.open_turn(thread, key), [given], withdrawn_ids=call_ids)
        if sent:
            # Under the run's own key, a new message would deny the calls that the run had started.
            turn = await plan.memory.open_turn(replace(thread, replaces=()), f"{key}:sent")
            await _add_to_thread(turn, [admission.messages for admission in sent])
        if stored.run.status == "interrupted":
            await _note_interruption(plan.memory, replace(thread, replaces=()), stored.run)

    async def report(self, stored: Stored) -> None:
        """See `Adapter`."""
        report_status((self.runner.run_log, self.runner.server_log), stored.run)
        self.report_part(stored.run, None)  # A durable run can be stopped after it has failed.

    def report_part(self, run: RunRow, opening: Opening | None) -> None:
        """See `Adapter`."""
        report_status((self.runner.run_log, self.runner.server_log), run, opening.key if opening else run.leg_key)

    def plan_of(self, stored: Stored, options: Mapping[str, Any] | None = None, request_context: Any = None) -> Plan:
        """The plan of a stored run. `options` lie over those that are stored."""
        later_options = {"request_context": request_context, **(options or {})}
        return plan_of(self.runner, stored.run, load_request(stored.texts.request), later_options)


async def _add_to_thread(turn: Turn, inputs: Sequence[Sequence[Message]], withdrawn_ids: Sequence[str] = ()) -> None:
    """Withdraw these calls, store what the thread lacks of each input, and close the turn."""
    try:
        if withdrawn_ids:
            await turn.withdraw(withdrawn_ids)
        for messages in inputs:
            if said := [message for message in messages if message.role != "system"]:
                loaded = await turn.load(said, {})
                await turn.save(loaded.new, [], loaded.turn)
    finally:
        await turn.close()


async def _note_interruption(memory: ThreadMemory, thread: ThreadRequest, run: RunRow) -> None:
    """Store how the run ended, after the results of the calls that it had started."""
    key = run.leg_key
    await (await memory.open_turn(thread, f"{key}:ended")).close()  # Under another key, opening gives those results.
    turn = await memory.open_turn(thread, key)
    try:
        turn.ending = RunEnding(run.id, run.name, "aborted", RunInterruptedError.__name__)
        await turn.save([], [], None)
    finally:
        await turn.close()


def has_object(ending: Ending) -> bool:
    """Whether a leg gave a structured output, which only its agent can give its type."""
    if ending.error or not ending.result:
        return False
    return ending.result["object_text"] is not None or ending.result["result"]["used_fallback_value"]


def untyped_outcome(ending: Ending) -> Outcome:
    """What a leg gave or raised, with its object as JSON data. This needs no agent."""
    result: Result[Any] | None = ending.result and msgspec.convert(ending.result, StoredResult).result
    if ending.error is None:
        return Outcome(result)
    error = ending.error.to_error()
    error.result = result
    return Outcome(result, error)


def _result_message(wait: Wait, answer: object) -> Message:
    if not isinstance(answer, Answer):
        raise ResumeError(f"The call {wait.call_id!r} is a client tool's. It takes Answer(result) or Deny().")
    return Message("tool", (ToolResult(wait.call_id, wait.tool_name or "", jsonable(answer.value)),))
