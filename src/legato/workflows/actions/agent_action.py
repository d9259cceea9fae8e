"""An agent as a step: a prompt in, and its text or object out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from msgspec.structs import replace

from legato._tasks import maybe_await
from legato.agent import Agent, runner_of
from legato.errors import MessageError
from legato.loop.config.plan import Plan
from legato.loop.config.request import Admission, NewRun, ResumedRun, RunRequest, resumed_run
from legato.loop.contracts.events import Event
from legato.loop.contracts.pause import Answer, Approve, Decision, Deny, PendingCall
from legato.loop.contracts.processor import Trip
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result
from legato.loop.execution import Execution
from legato.messages import Message, ToolCall, parse_messages
from legato.tools import Tool
from legato.tools.arguments import parse_arguments
from legato.workflows.actions.action import Action
from legato.workflows.actions.attempt import Attempt, Question, Refusal, Suspend
from legato.workflows.actions.context import StepContext
from legato.workflows.events import AgentEvent, WorkflowSink
from legato.workflows.records.progress import AgentProgress, StepAnswer, Wait
from legato.workflows.records.scope import Visit
from legato.workflows.values.value import store
from legato.workflows.values.value_types import DescribedType

AgentOptions = Mapping[str, Any] | Callable[[StepContext], Any]
"""The options of `generate`, or a function of the step's context that gives them."""


class UnfinishedAgentError(Exception):
    """The agent stopped without a whole answer."""


class AgentAction(Action):
    """Runs an agent. A call that needs approval suspends the step."""

    kind = "agent"
    input_type = DescribedType({"type": "string"})
    asks_by_itself = True

    def __init__(self, agent: Agent[Any], options: AgentOptions | None) -> None:
        self._agent = agent
        self._options = options or {}
        plan = runner_of(agent).plan
        if not callable(self._options):
            plan = runner_of(agent).plan_call("step", self._options)
        self._plan = plan
        self.name = plan.agent_name
        self.description = plan.description
        self.output_type = DescribedType(plan.output.schema.json if plan.output else {"type": "string"})
        self.class_sources = (self._options, plan.output.schema.source if plan.output else None)

    async def run(self, value: Any, attempt: Attempt) -> Any:
        run, visit = attempt.run, attempt.visit
        runtime = run.journal.runtime_for(f"{visit.key}#{attempt.number}", run.runtime.for_child(visit.key))
        request = _request(await self._plan_for(attempt), value, attempt)
        execution = runner_of(self._agent).prepare(request, runtime=runtime, caller=run.caller, origin=attempt.origin())
        try:
            result = await execution.run(_AgentSink(run.sink, visit) if run.sink else None)
        except BaseException as error:
            result = execution.result_so_far("error")
            if isinstance(error, MessageError) and isinstance(request, ResumedRun) and not execution.had_effects:
                _ask_again(attempt, error)
            _keep_finished_tools(attempt, execution, result)
            raise
        finally:
            attempt.warnings += [f"The agent {result.agent_name!r} gave a warning: {text}" for text in result.warnings]
            attempt.sources += result.sources
        return _output_of(attempt, execution, result)

    async def _plan_for(self, attempt: Attempt) -> Plan:
        run, plan = attempt.run, self._plan
        if callable(self._options):
            options = await maybe_await(self._options(StepContext(attempt)))
            plan = runner_of(self._agent).plan_call("step", options or {})
        request_context = plan.request_context or run.request_context
        if run.request_context and plan.request_context is runner_of(self._agent).plan.request_context:
            request_context = run.request_context  # The run's context replaces the agent's default, as a call's does.
        return replace(
            plan,
            request_context=request_context,
            run_id=f"{run.run_id}:{attempt.place}#{attempt.number}",
            resource=run.resource or plan.resource,
            tenant=run.tenant or plan.tenant,
        )

    def check_edited_arguments(self, wait: Wait, arguments: dict[str, Any]) -> None:
        name = wait.payload.data["tool_name"]
        if wait.parameters is None:  # A sub-agent's call, which only the resumed run can check.
            return
        tools = [tool for tool in self._plan.tools if isinstance(tool, Tool) and tool.name == name]
        is_own_tool = tools and tools[0].parameters == wait.parameters  # Its types check more than their JSON Schema.
        tool = tools[0] if is_own_tool else Tool(name=name, parameters=wait.parameters)
        parse_arguments(tool, ToolCall("", name, arguments))


def messages_in(data: object) -> Iterator[Message]:
    """The messages anywhere in JSON data. A step may pass any part of its input to an agent."""
    if isinstance(data, dict):
        if any(str(key).strip().lower() == "role" for key in data):
            with suppress(MessageError):
                yield from parse_messages(data)
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from messages_in(item)


def _request(plan: Plan, value: Any, attempt: Attempt) -> RunRequest:
    earlier = attempt.agent or AgentProgress()
    if earlier.messages:
        return _continuation(plan, earlier)
    if attempt.answered:
        decisions = {answered.wait.call_id: _decision_of(answered.answer) for answered in attempt.answered}
        return resumed_run(plan, decisions, None, earlier.state)
    if isinstance(value, Mapping) and "prompt" in value:  # The form that Mastra's agent steps take.
        value = value["prompt"]
    try:
        return NewRun(plan, parse_messages(value))
    except (MessageError, TypeError) as error:
        raise Refusal(f"An agent takes a prompt. Put a map() before it that makes one. {error}") from None


def _continuation(plan: Plan, earlier: AgentProgress) -> NewRun:
    """The run that goes on after a failed attempt's last tool, with the agent that was answering then."""
    if plan.uses_thread:  # The thread remembers the agent.
        return NewRun(plan, earlier.messages)
    admission = Admission(context=(), messages=earlier.messages, agent_path=earlier.agent_path)
    return NewRun(replace(plan, context=()), earlier.messages, admission)


def _decision_of(answer: StepAnswer) -> Decision:
    data = answer.value.as_json()
    if answer.verdict == "approve":
        return Approve(data, by=answer.by)
    return Deny(data) if answer.verdict == "deny" else Answer(data, by=answer.by)


def _output_of(attempt: Attempt, execution: Execution, result: Result[Any]) -> Any:
    if result.tripwire:
        _keep_finished_tools(attempt, execution, result)
        raise Trip(result.tripwire)
    if result.pending_tool_calls:
        attempt.agent = AgentProgress(state=result.state)
        attempt.refusals = _refusals_by_children(attempt, result)
        tools = execution.waiting_tools
        raise Suspend([_question_of(call, tools.get(call.tool_call_id)) for call in result.pending_tool_calls])
    if result.finish_reason not in SUCCESSFUL_ENDINGS:
        _keep_finished_tools(attempt, execution, result)
        raise UnfinishedAgentError(f"The agent did not finish: it ended with {result.finish_reason}.")
    return result.object if execution.plan.output else result.text


def _refusals_by_children(attempt: Attempt, result: Result[Any]) -> dict[str, str]:
    """A sub-agent that refuses a decision leaves its call pending, and says why in a warning."""
    pending_ids = {call.tool_call_id for call in result.pending_tool_calls}
    refused = [answered.wait for answered in attempt.answered if answered.wait.call_id in pending_ids]
    return {wait.id: " ".join(result.warnings) for wait in refused}


def _question_of(call: PendingCall, tool: Tool | None) -> Question:
    if not call.needs_approval:
        raise Refusal(f"The agent called the client tool {call.tool_name!r}, which nothing in a workflow can run.")
    payload = store({"tool_name": call.tool_name, "args": call.args, "tool_call_id": call.tool_call_id})
    kind: Any = "approval" if call.answer_schema is None else "question"
    parameters = tool.parameters if tool else None
    return Question(kind, payload, call.tool_call_id, call.answer_schema, parameters, call.approver)


def _ask_again(attempt: Attempt, refusal: MessageError) -> NoReturn:
    """The agent refused the decisions before it did anything, so all of its calls go on waiting."""
    attempt.warn(f"The step {'.'.join(attempt.visit.path)!r} refused the decision, so it still waits: {refusal}")
    attempt.refusals = {answered.wait.id: str(refusal) for answered in attempt.answered}
    recorded = attempt.run.progress.records[attempt.visit.key].waits
    waits = recorded or [answered.wait for answered in attempt.answered]
    questions = [
        Question(wait.kind, wait.payload, wait.call_id, wait.answer_schema, wait.parameters, wait.approver)
        for wait in waits
    ]
    raise Suspend(questions) from None


def _keep_finished_tools(attempt: Attempt, execution: Execution, result: Result[Any]) -> None:
    """Let the next attempt go on after the last tool, so that no tool runs twice."""
    finished = _up_to_last_tool(result.messages)
    if finished:
        before = execution.question if execution.plan.uses_thread else execution.opening
        attempt.agent = AgentProgress(messages=[*before, *finished], agent_path=execution.agent_path)


def _up_to_last_tool(messages: Sequence[Message]) -> list[Message]:
    kept = list(messages)
    while kept and kept[-1].role != "tool":
        kept.pop()
    return kept


class _AgentSink:
    """Passes an agent's events to the workflow's reader."""

    def __init__(self, sink: WorkflowSink, visit: Visit) -> None:
        self._sink = sink
        self._visit = visit

    def put(self, event: Event) -> bool:
        visit = self._visit
        return self._sink.put(AgentEvent(visit.key, visit.path, visit.index, event))

    async def wait_for_room(self) -> None:
        await self._sink.wait_for_room()
