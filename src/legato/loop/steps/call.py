"""One tool call: its arguments, its approval, the hooks, the tool itself, and the guards on its result."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

from msgspec.structs import replace

from legato._json import jsonable
from legato._tasks import maybe_await
from legato.errors import ToolError
from legato.loop.contracts.events import ToolProgress
from legato.loop.contracts.operations import CallOutcome, ToolOperation
from legato.loop.contracts.pause import Approve, Deny, Pause, PendingCall, answer_value
from legato.loop.contracts.processor import Trip
from legato.loop.guards.exits import WITHHELD, outcome_when_withheld
from legato.loop.guards.stages import guard_progress, guard_tool_result, passes_unchanged
from legato.loop.parts.ledger import Ledger
from legato.loop.parts.transcript import INTERRUPTED, RUN_ENDED
from legato.loop.state import Origin, Run
from legato.loop.steps import hosting, staff
from legato.messages import Message, Source, ToolCall, ToolResult
from legato.messages.parts import Outcome
from legato.tools import Tool, ToolContext
from legato.tools.arguments import parse_arguments
from legato.tools.execution import execute_tool
from legato.tools.hooks import ToolHookEvent
from legato.tools.questions import Answers, Question
from legato.tools.results import make_result

DENIED = "The user denied this call."
_STARTED = (
    "Started in the background. The answer will come by itself, as the result of a copy of this call, so do not make "
    "the call again. Go on with other work. If you have none, reply without a call to wait for the answer."
)
_AGENT_IS_GONE = "the agent that made this call no longer exists."

current_call: ContextVar[RunningCall | None] = ContextVar("legato_tool_call", default=None)
"""The call whose tool is running. An agent that is run from inside a tool finds the run above it here."""


class Paused(Exception):
    """Raised for a call that cannot finish before someone answers. A sub-agent's or a workflow's tool raises it too."""

    def __init__(self, pause: Pause) -> None:
        self.pause = pause


class ChildTool(Tool):
    """A tool that does nothing itself, but runs a sub-agent or a workflow through the seam."""

    background = False
    """Whether the model's call is answered at once, and the run goes on while the child works."""


class RunningCall:
    """A call under way. At every moment, `outcome` is what has to be recorded if the run ends there."""

    def __init__(self, run: Run, call: ToolCall, tools: Mapping[str, Tool], resumed: Pause | None) -> None:
        self.run = run
        self.call = call
        self.resumed = resumed
        """The pause that this call goes on from, if an earlier run made the call."""
        runs_child = isinstance(tools.get(call.tool_name), ChildTool)
        self.operation = ToolOperation(call.tool_name, call=call, runs_child=runs_child)
        self.outcome = CallOutcome()
        self.refusal: str | None = None
        """Set this to answer the call with an error, without running it."""
        self.sources: list[Source] = []
        """What a sub-agent or a workflow cited. The call's result cites it too."""
        self.is_finished = False
        self.is_background = False
        """Whether this is the call that does the work of a sub-agent in the background. It was allowed already."""
        self._background_id: str | None = None
        self._name = call.tool_name
        self._tools = tools
        self._has_started = False
        self._loop = asyncio.get_running_loop()

    def origin(self) -> Origin:
        """The origin of an agent or a workflow that the tool starts. Its requests count towards this call."""
        return Origin(inside=self.run, ledger=Ledger(self.run.ledger, self.operation.charges))

    async def perform(self) -> CallOutcome:
        """Make the call through the seam."""
        self.outcome = await self.run.perform(self.operation, self._answer)
        self.is_finished = True
        return self.outcome

    def give_up(self) -> None:
        """The run is ending. If the call has no result, give it one that says how far it came."""
        if not self.outcome.result and self._has_started:
            self.outcome = CallOutcome(self._error_result(INTERRUPTED, outcome="unknown"))
        elif not self.outcome.result:
            self.outcome = CallOutcome(self._not_run(RUN_ENDED))
        self.is_finished = True

    async def _answer(self) -> CallOutcome:
        """Only an abort or a cancellation is raised. Everything else is in the outcome."""
        run = self.run
        try:
            result = await self._result_or_error()
        except Paused as paused:
            pause = replace(
                paused.pause, run_id=run.run_id, agent_path=run.agent.path, prepared_step=self._prepared_step()
            )
            return CallOutcome(pause=pause)
        except Trip as trip:  # A guard objected to the call that a sub-agent wants approved.
            return CallOutcome(self._error_result(WITHHELD), tripwire=trip.tripwire)

        is_fatal = result.error is not None and (
            run.plan.tool_errors_are_fatal or getattr(result.error, "fatal", False)
        )
        if run.pipeline.process_tool_result:
            if self._has_started:  # If the run is stopped while the guards work, the tool has still had its effect.
                self.outcome = CallOutcome(self._error_result(WITHHELD, outcome=outcome_when_withheld(result)))
            try:
                result = await guard_tool_result(run, run.pipeline, result)
            except Trip as trip:
                self.give_up()
                return replace(self.outcome, tripwire=trip.tripwire)
        self.outcome = CallOutcome(result, fatal=is_fatal, background_id=self._background_id)

        if result.error and not isinstance(result.error, ToolError) and not is_fatal:
            run.exits.log_exception(f"The tool {self._name!r}", result.error)
        if self._has_started:
            for hook in self._hooks("after_tool_call"):
                await self._call_after_hook(hook, result)
        return self.outcome

    def _prepared_step(self) -> int | None:
        """The number of the call's step, if the tool came from `prepare_step`."""
        if self.resumed:
            return self.resumed.prepared_step
        is_agents_own = self._tools.get(self._name) is self.run.agent.step.tools.get(self._name)
        return None if is_agents_own or self.call.waits_for else self.run.step_number

    async def _result_or_error(self) -> ToolResult:
        """The call's result. Of an exception other than `ToolError`, the model learns only the type."""
        run = self.run
        task = asyncio.current_task()
        assert task
        cancellations_before = task.cancelling()
        try:
            result = await self._attempt()
        except (Paused, Trip):
            raise
        except ToolError as error:
            run.raise_if_cancelled(error)
            result = self._error_result(str(error), error, outcome="unknown" if error.outcome_unknown else None)
        except asyncio.CancelledError:
            if task.cancelling():
                raise
            result = self._unexpected_failure(RuntimeError("something that the tool awaited was cancelled"))
        except Exception as error:
            result = self._unexpected_failure(error)
        # Before Python 3.13, a TaskGroup that fails inside the tool leaves its own cancellation counted.
        while task.cancelling() > cancellations_before:
            task.uncancel()
        return result

    def _unexpected_failure(self, error: Exception) -> ToolResult:
        self.run.signal.raise_if_aborted()
        self.run.raise_if_cancelled(error)
        return self._error_result(f"The tool {self._name!r} failed with {type(error).__name__}.", error)

    async def _attempt(self) -> ToolResult:
        run, call = self.run, self.call
        decision = self.run.decisions.get(call.tool_call_id) if self.resumed else None
        if isinstance(decision, Deny):
            denial = staff.DENIED if self.resumed and self.resumed.approver else DENIED
            return self._error_result(f"{denial} {decision.reason or ''}".rstrip(), outcome="denied")
        if self.refusal:
            return self._error_result(self.refusal, outcome="not-run")
        if self.resumed and self.resumed.agent_path != run.agent.path:  # A tool of this name would be another's.
            run.warn(f"The approved call of {self._name!r} was not run: the agent that made it no longer exists.")
            return self._not_run(_AGENT_IS_GONE)
        if call.waits_for:
            return self._answer_provider_call()
        if self.operation.may_have_run and not self._is_safe_to_repeat():
            run.warn(f"The call {call.tool_call_id!r} of {self._name!r} was interrupted: its outcome is unknown.")
            return self._error_result(INTERRUPTED, outcome="unknown")

        tool = self._find_tool()
        arguments = parse_arguments(tool, call)
        if tool.execute is None:
            raise Paused(Pause(call, needs_approval=False))
        was_allowed = self.resumed or self.operation.may_have_run or self.is_background
        if not was_allowed and run.calls_with_staff and staff.is_waiting(call, run.calls_with_staff):
            return self._error_result(staff.JOINED, outcome="not-run")
        if not was_allowed and tool.requires_approval and await tool.needs_approval(arguments, self._tool_context()):
            raise Paused(Pause(call, needs_approval=True, approver=tool.approver))
        if skipped := await self._ask_before_hooks():
            return skipped
        if self.operation.stand_in and self._name not in run.agent.handoffs:
            return self.operation.stand_in()
        if isinstance(tool, ChildTool) and tool.background and not self._has_begun_earlier:
            return await self._put_in_background()

        if tool.context_parameter:
            arguments = {**arguments, tool.context_parameter: self._tool_context()}
        if self.operation.on_start:
            await self.operation.on_start()
        if run.host:
            await hosting.note_start(run, call)
        run.signal.raise_if_aborted()
        return await self._run_tool(tool, arguments)

    @property
    def _has_begun_earlier(self) -> bool:
        return self.is_background or bool(self.resumed and self.resumed.inner)

    async def _put_in_background(self) -> ToolResult:
        """Choose the id of the call that will do the work. `answer_calls` starts that call, in a replay too."""
        run = self.run
        later = Message("assistant", (ToolCall(f"{self.call.tool_call_id}_answer", self._name, {}),))
        later = run.transcript.with_unique_call_ids(later)
        if run.thread:
            later = await run.thread.turn.reserve_ids(later)
        self._background_id = later.tool_calls[0].tool_call_id
        return ToolResult(self.call.tool_call_id, self._name, _STARTED)

    def _is_safe_to_repeat(self) -> bool:
        tool = self._tools.get(self._name)
        return tool is not None and (tool.idempotent or self.operation.can_continue)

    def _answer_provider_call(self) -> ToolResult:
        """A call of a provider's own tool waits for the caller. Once it is approved, the provider runs it."""
        call = self.call
        if not self.resumed:
            raise Paused(Pause(call, needs_approval=call.waits_for == "approval"))
        return ToolResult(call.tool_call_id, self._name, {"approved": True})

    def _find_tool(self) -> Tool:
        if self._name in self._tools:
            return self._tools[self._name]
        if self.resumed:
            self.run.warn(f"The approved call of {self._name!r} was not run: resume() was not given that tool.")
        names = ", ".join(self._tools) or "none"
        raise ToolError(f"There is no tool named {self._name!r}. The tools that can be called now: {names}.")

    async def _run_tool(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        self._has_started = True
        token = current_call.set(self)
        try:
            returned = await execute_tool(tool, arguments)
            try:
                result = await make_result(self.call, returned, self.run.warn, tool.to_model_output)
            except Exception as error:  # The tool has had its effect, so this must not read as a reason to try again.
                self.run.raise_if_cancelled(error)
                text = "The tool ran and succeeded, but its result cannot be shown."
                return self._error_result(text, error, outcome="done")
        finally:
            current_call.reset(token)
        if self.sources:
            return replace(result, sources=(*result.sources, *self.sources))
        return result

    def _error_result(self, text: str, error: Exception | None = None, *, outcome: Outcome | None = None) -> ToolResult:
        return ToolResult(self.call.tool_call_id, self._name, text, True, error=error, outcome=outcome)

    def _not_run(self, cause: str) -> ToolResult:
        """A sub-agent or a workflow that paused may have done part of its work in an earlier run."""
        return (self.resumed or Pause(self.call, needs_approval=False)).unanswered(cause, "not-run")

    # Hooks

    def _hooks(self, name: str) -> list[Callable[[ToolHookEvent], Any]]:
        """The hook of the agent that was called, and then that of the agent that it handed over to."""
        hooks = []
        for plan in (self.run.plan, self.run.agent.plan):
            hook = plan.hooks.get(name)
            if hook and hook not in hooks:
                hooks.append(hook)
        return hooks

    async def _ask_before_hooks(self) -> ToolResult | None:
        """The result to give in place of running the tool, if a hook says so."""
        if self._has_begun_earlier:  # The hooks allowed this call when it began.
            return None
        for hook in self._hooks("before_tool_call"):
            verdict = await maybe_await(hook(self._hook_event()))
            if verdict is False:
                return self._error_result("This call was not allowed, so it was not run.", outcome="not-run")
            if isinstance(verdict, Mapping) and not verdict.get("proceed", True):
                result = await make_result(self.call, verdict.get("output"), self.run.warn)
                if self._name in self.run.agent.handoffs:  # A handoff whose result is no error would take place.
                    return replace(result, is_error=True, outcome="not-run")
                return result
        return None

    async def _call_after_hook(self, hook: Callable[[ToolHookEvent], Any], result: ToolResult) -> None:
        output = None if result.is_error else result.output
        try:
            await maybe_await(hook(self._hook_event(output, result.error)))
        except Exception as error:  # The tool's result stands.
            self.run.raise_if_cancelled(error)
            self.run.exits.log_exception("after_tool_call", error)
            self.run.warn(f"after_tool_call raised {type(error).__name__} for {self._name!r}.", logged=False)

    def _hook_event(self, output: Any = None, error: Exception | None = None) -> ToolHookEvent:
        return ToolHookEvent(self._name, copy.deepcopy(self.call.args), self._tool_context(), output, error)

    # The tool's view of the run

    def _tool_context(self) -> ToolContext[Any]:
        # Not cached, to avoid a reference cycle.
        run = self.run
        decision = self.run.decisions.get(self.call.tool_call_id) if self.resumed else None
        return ToolContext(
            run.request_context,
            run.signal,
            run.run_id,
            self.call.tool_call_id,
            thread=run.thread_id,
            resource=run.resource,
            tenant=run.tenant,
            approved_by=decision.by if isinstance(decision, Approve) else None,
            on_progress=self._report_progress,
            on_warning=run.warn,
            asker=self,
        )

    @property
    def answers(self) -> Answers | None:
        """See `Asker.answers`."""
        pause = self.resumed
        if not pause or not pause.inner:
            return None
        decisions = pause.inner_decisions(self.run.decisions)
        return Answers(pause.inner_state or "", {key: answer_value(each) for key, each in decisions.items()})

    async def ask(self, questions: Sequence[Question], state: str) -> NoReturn:
        """See `Asker.ask`."""
        shown = [ToolCall(each.id, self._name, {**each.payload, "schema": each.answer_schema}) for each in questions]
        if not await passes_unchanged(self.run, self.run.pipeline, shown):
            message = "The tool asked a question that may not be shown, so the call was stopped part-way."
            raise ToolError(message, outcome_unknown=True)
        pending = tuple(PendingCall(each.id, self._name, each.payload, True, each.answer_schema) for each in questions)
        raise Paused(Pause(self.call, needs_approval=True, inner=pending, inner_state=state))

    async def _report_progress(self, data: object) -> None:
        """A sync tool has no event loop of its own to report from, so it may use any."""
        if self.is_finished or not self.run.exits.is_streaming:
            return
        if asyncio.get_running_loop() is self._loop:
            await self._show_progress(data)
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._show_progress(data), self._loop))

    async def _show_progress(self, data: object) -> None:
        run = self.run
        try:
            guarded = await guard_progress(run, run.pipeline, self.call, jsonable(data))
        except Trip as trip:  # Raising here would interrupt the tool half-way.
            run.warn(f"{trip.tripwire.processor_id} blocked a progress report of {self._name!r}.")
            return
        if run.exits.emit(ToolProgress(self.call.tool_call_id, self._name, guarded)):
            await run.exits.wait_for_room()
