"""An agent as another agent's tool."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NoReturn

from msgspec.structs import replace

from legato._json import dumps, jsonable
from legato.agent.runner import Runner
from legato.errors import MessageError, ToolError
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun, ResumedRun, RunRequest, resumed_run
from legato.loop.contracts.pause import Pause, PendingCall
from legato.loop.contracts.result import Result, sources_in
from legato.loop.execution import Execution
from legato.loop.guards.stages import guard_report, passes_unchanged
from legato.loop.steps.call import ChildTool, Paused, RunningCall, current_call
from legato.messages import Message, Source, ToolCall, parse_messages
from legato.messages.pairing import pair_calls
from legato.tools import Tool
from legato.tools.tool import ToolOptions

_LONGEST_QUOTE = 500
_PARAMETERS = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The task, with all that is needed to do it."}},
    "required": ["prompt"],
    "additionalProperties": False,
}


def agent_tool(
    get_runner: Callable[[], Runner],
    tool_options: ToolOptions,
    options: Mapping[str, Any],
    *,
    input: Any,
    shows_history: bool,
    background: bool,
) -> Tool:
    """The tool that runs an agent with `generate`'s `options`. `input` is the type of its arguments, if it has one."""

    async def ask(**arguments: Any) -> Any:
        prompt = arguments["prompt"] if input is None else dumps(jsonable(arguments))
        caller = calling_tool(tool_options["name"])
        runner = get_runner()
        plan = runner.plan_call("as_tool", {**options, "request_context": caller.run.request_context})
        request = _request(caller, plan, prompt, shows_history)
        execution = runner.prepare(request, caller=caller)
        try:
            result = await execution.run(caller.run.exits.sink_for_child(caller.call.tool_call_id))
        except Exception as error:
            is_refusal = isinstance(error, MessageError) and not execution.had_effects
            if is_refusal and caller.resumed and caller.resumed.inner:
                _keep_waiting(caller, caller.resumed, plan.agent_name, error)
            _fail_with_work(caller, execution, error)
            raise
        caller.sources = [*_sources_before_pause(request), *result.sources]
        return await _answer_of(caller, execution, result)

    tool = ChildTool(parameters=_PARAMETERS if input is None else input, execute=ask, **tool_options)
    tool.background = background
    return tool


def calling_tool(tool_name: str) -> RunningCall:
    """The call that is running a sub-agent's or a workflow's tool."""
    caller = current_call.get()
    if caller is None:
        raise ToolError(f"The tool {tool_name!r} works only inside an agent's run.")
    return caller


async def pause_for(
    caller: RunningCall, pending: tuple[PendingCall, ...], state: str | None, work: Sequence[str]
) -> NoReturn:
    """Pause the caller's run until its inner calls are answered. They have to pass that run's guards unchanged.

    `work` has a line for each thing that has run. The model is told of these if the call never goes on.
    """
    run = caller.run
    report = await guard_report(run, run.pipeline, caller.call, report_of(work)) if work else ""
    shown = [ToolCall(call.tool_call_id, call.tool_name, call.args) for call in pending]
    if not await passes_unchanged(run, run.pipeline, shown):
        refusal = "The agent's call needs an approval, but its arguments may not be shown, so it was not run."
        raise ToolError(f"{refusal} {report}" if report else refusal)
    raise Paused(Pause(caller.call, needs_approval=True, inner=pending, inner_state=state, work_done=report))


def report_of(work: Sequence[str]) -> str:
    """The lines of `calls_that_ran`, or others like them, as a text for a model."""
    return "\n".join(["Only this has run:", *(f"- {line}" for line in work)])


def failed_after(work: Sequence[str], cause: str) -> ToolError:
    """The error of a sub-agent or a workflow. It says what has run, so that the model does not ask for that again."""
    return ToolError(f"{cause} {report_of(work)}" if work else cause)


def _fail_with_work(caller: RunningCall, execution: Execution, error: Exception) -> None:
    """Raise an error that says what the sub-agent has run, unless that is nothing, or the parent's run ends too."""
    parent, name = caller.run, f"The agent {execution.plan.agent_name!r}"
    parent.raise_if_cancelled(error)
    if parent.signal.aborted or (isinstance(error, ToolError) and error.fatal):
        return
    work = _work_of(execution, execution.result_so_far("error"))
    if not work:
        return
    if isinstance(error, ToolError):
        raise ToolError(f"{error} {report_of(work)}", outcome_unknown=error.outcome_unknown) from error
    parent.exits.log_exception(name, error)
    raise failed_after(work, f"{name} failed with {type(error).__name__}.") from error


def _work_of(execution: Execution, result: Result[Any]) -> list[str]:
    return calls_that_ran([*execution.opening, *result.messages], execution.pauses)


def calls_that_ran(conversation: Sequence[Message], pauses: Sequence[Pause]) -> list[str]:
    """A line for each call that an agent has run since it was given its task."""
    turn = _since_the_task(conversation)
    calls = {call.tool_call_id: call for message in turn for call in message.tool_calls}
    lines = []
    for result in (result for message in turn for result in message.tool_results):
        if result.outcome not in ("denied", "not-run") and result.tool_call_id in calls:
            arguments = _shortened(dumps(calls[result.tool_call_id].args))
            lines.append(f"{result.tool_name} with {arguments}, which gave: {_shortened(result.text)}")
    paused_children = [pause for pause in pauses if pause.inner and pause.work_done != ""]
    return lines + [f"Part of {pause.call.tool_name}. {pause.work_done or ''}".rstrip() for pause in paused_children]


def _since_the_task(conversation: Sequence[Message]) -> list[Message]:
    latest_first = takewhile(lambda message: message.role != "user", reversed(conversation))
    return list(latest_first)[::-1]


def _shortened(text: str) -> str:
    """Text is left out whole, since a guard might not recognise a part of what it looks for."""
    return text if len(text) <= _LONGEST_QUOTE else f"({len(text):,} characters)"


def _request(caller: RunningCall, plan: Plan, prompt: str, shows_history: bool) -> RunRequest:
    pause = caller.resumed
    if pause and pause.inner:
        return resumed_run(plan, pause.inner_decisions(caller.run.decisions), None, pause.inner_state)
    if not prompt.strip():
        raise ToolError("The prompt is empty. Say what the agent should do.")
    if shows_history:
        history = pair_calls(caller.run.transcript.conversation, set())  # Leaves out the calls that are under way.
        plan = replace(plan, context=[*history, *plan.context])
    return NewRun(plan, parse_messages(prompt))


def _sources_before_pause(request: RunRequest) -> list[Source]:
    """What a sub-agent that is being resumed has cited since it was given its task."""
    if not isinstance(request, ResumedRun) or request.state is None:
        return []
    return sources_in(_since_the_task(request.state.messages))


def _keep_waiting(caller: RunningCall, pause: Pause, agent_name: str, error: Exception) -> NoReturn:
    """The sub-agent refused the decisions before it did anything, so its calls can be decided again."""
    reason = caller.run.exits.shown_child_warning(str(error))
    caller.run.warn(f"The agent {agent_name!r} refused the decision, so its call still waits: {reason}")
    raise Paused(pause) from None


async def _answer_of(caller: RunningCall, execution: Execution, result: Result[Any]) -> Any:
    """What the sub-agent's result means for the tool call: a value, a pause or an error."""
    parent, agent_name = caller.run, execution.plan.agent_name
    for warning in result.warnings:
        parent.warn(
            f"The agent {agent_name!r} gave a warning: {parent.exits.shown_child_warning(warning)}", logged=False
        )
    pending = tuple(result.pending_tool_calls)
    if pending and all(call.needs_approval for call in pending):
        await pause_for(caller, pending, result.state, _work_of(execution, result))
    if result.finish_reason != "stop":
        cause = f"The agent {agent_name!r} did not finish: it ended with {result.finish_reason}."
        raise failed_after(_work_of(execution, result), cause)
    return result.text if result.object is None else result.object
