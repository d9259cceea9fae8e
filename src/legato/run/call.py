"""One tool call: its arguments, approval, hooks, the tool itself, and the guards on its result."""

from __future__ import annotations

import asyncio
import copy
import traceback
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from legato._tasks import call_off_loop, log, maybe_await
from legato.errors import ToolError
from legato.messages import ToolCall, ToolResult
from legato.run.contracts.pause import Deny, Pause
from legato.run.contracts.processor import Trip
from legato.run.contracts.result import Tripwire
from legato.run.holding import WITHHELD
from legato.run.pipeline import as_result
from legato.run.state import Run
from legato.tools import Tool, ToolContext
from legato.tools.arguments import parse_arguments
from legato.tools.hooks import ToolHookEvent
from legato.tools.results import make_result

INTERRUPTED = "The call was interrupted, and its outcome is unknown: it may or may not have had its effect."


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How a call ended: with a result or a pause, and whether that ends the run."""

    result: ToolResult | None = None
    pause: Pause | None = None
    fatal: bool = False
    tripwire: Tripwire | None = None


class Paused(Exception):
    """Raised by a tool that cannot finish before someone decides: an agent whose own call needs approval."""

    def __init__(self, pause: Pause) -> None:
        self.pause = pause


class Call:
    """A call under way. `outcome` is at every moment what is to be said of it if the run ends there."""

    def __init__(self, run: Run, call: ToolCall, tools: Mapping[str, Tool], resumed: Pause | None) -> None:
        self.run, self.call, self.name, self.resumed = run, call, call.tool_name, resumed
        self.tool = tools.get(call.tool_name)
        self.outcome = Outcome()
        self.finished = False
        self.may_have_run = False  # in an earlier process, which died before it could say
        self._offered = tools
        self._started = False

    def error_result(self, said: str, error: Exception | None = None) -> ToolResult:
        """A result that tells the model of a failure."""
        return ToolResult(self.call.tool_call_id, self.name, said, True, error=error)

    def give_up(self) -> None:
        """The run is ending: say how far the call came."""
        if not self.outcome.result:
            self.outcome = Outcome(self.error_result(INTERRUPTED if self._started else "Not run: the run ended first."))

    async def answer(self) -> Outcome:
        """Make the call. Only an abort or a cancellation is raised; all else is in the outcome."""
        run, task = self.run, asyncio.current_task()
        assert task
        cancels = task.cancelling()
        try:
            result = await self._attempt()
        except Paused as paused:
            return Outcome(pause=replace(paused.pause, run_id=run.run_id))
        except Trip as trip:  # over a sub-agent's call
            return Outcome(self.error_result(WITHHELD), tripwire=trip.tripwire)
        except ToolError as error:
            run.raise_if_cancelled(error)
            result = self.error_result(str(error), error)
        except (Exception, asyncio.CancelledError) as error:
            if not isinstance(error, Exception):
                if task.cancelling():
                    raise
                error = RuntimeError("something that the tool awaited was cancelled")
            run.signal.raise_if_aborted()
            run.raise_if_cancelled(error)
            result = self.error_result(f"The tool {self.name!r} failed with {type(error).__name__}.", error)
        while task.cancelling() > cancels:  # before Python 3.13, a TaskGroup that fails leaves its own counted
            task.uncancel()
        fatal = result.error is not None and (run.plan.raise_tool_errors or getattr(result.error, "fatal", False))
        if "process_tool_result" in run.plan.pipeline:
            self.outcome = Outcome(self.error_result(WITHHELD) if self._started else None)
            try:
                result = await self._guarded(result)
            except Trip as trip:
                self.give_up()
                return replace(self.outcome, tripwire=trip.tripwire)
        self.outcome = Outcome(result, fatal=fatal)
        if result.error and not isinstance(result.error, ToolError) and not fatal:
            self._log(result.error)
        if self._started and (after := run.plan.hooks.get("after_tool_call")):
            await self._after(after, result)
        return self.outcome

    async def _attempt(self) -> ToolResult:
        call, tool = self.call, self.tool
        if isinstance(decision := self.run.decisions.get(call.tool_call_id) if self.resumed else None, Deny):
            return self.error_result(f"The user denied this call. {decision.reason or ''}".rstrip())
        if tool is None:
            if self.resumed:
                self.run.warn(f"The approved call of {self.name!r} was not run: resume() was not given that tool.")
            names = ", ".join(self._offered) or "none"
            raise ToolError(f"There is no tool named {self.name!r}. The tools that can be called now: {names}.")
        arguments = parse_arguments(tool, call)
        if tool.execute is None:
            raise Paused(Pause(call, needs_approval=False))
        if not self.resumed and (needed := tool.requires_approval):
            if not callable(needed) or await maybe_await(needed(arguments)):
                raise Paused(Pause(call, needs_approval=True))
        if self.may_have_run and not tool.idempotent:
            self.run.warn(f"The call {call.tool_call_id!r} of {self.name!r} was interrupted: its outcome is unknown.")
            return self.error_result(INTERRUPTED)
        if (before := self.run.plan.hooks.get("before_tool_call")) and not (self.resumed and self.resumed.inner):
            verdict = await maybe_await(before(self._event()))
            if verdict is False:
                return self.error_result("This call was not allowed, so it was not run.")
            if isinstance(verdict, Mapping) and not verdict.get("proceed", True):
                return await make_result(call, verdict.get("output"), self.run.warn)
        if tool.context_parameter:
            arguments = {**arguments, tool.context_parameter: self._context()}
        self.run.signal.raise_if_aborted()
        self._started = True
        if tool.timeout is None:
            return await self._shaped(tool, await call_off_loop(tool.execute, **arguments))
        try:
            async with asyncio.timeout(tool.timeout) as limit:
                returned = await call_off_loop(tool.execute, **arguments)
        except TimeoutError:
            if not limit.expired():
                raise
            raise ToolError(
                f"The tool {self.name!r} timed out after {tool.timeout:g} s; its outcome is unknown."
            ) from None
        return await self._shaped(tool, returned)

    async def _shaped(self, tool: Tool, returned: Any) -> ToolResult:
        """The tool has had its effect by now, so a failure here must not read as one to try again."""
        try:
            result = await make_result(self.call, returned, self.run.warn, tool.to_model_output)
        except Exception as error:
            self.run.raise_if_cancelled(error)
            return self.error_result("The tool ran and succeeded, but its result cannot be shown.", error)
        return result

    async def _guarded(self, result: ToolResult) -> ToolResult:
        async def guard(unchecked: ToolResult) -> ToolResult:
            return await self.run.plan.pipeline.apply(self.run, "process_tool_result", unchecked, as_result)

        guarded, error = await guard(replace(result, error=None)), result.error
        if isinstance(error, ToolError):
            error = error if guarded.output == result.output else ToolError(guarded.text, fatal=error.fatal)
        elif error:  # the model never reads this text, but the log and the result show it
            told = "".join(traceback.format_exception(error))
            if (shown := (await guard(self.error_result(told))).text) != told:
                error = RuntimeError(shown)
        return replace(guarded, error=error)

    def _log(self, error: Exception) -> None:
        if self.run.checked:
            log.error("The tool %r raised", self.name, exc_info=error)
        else:
            log.error("The tool %r raised %s", self.name, type(error).__name__)

    def _context(self) -> ToolContext[Any]:
        """Not kept: it points back here, and that cycle would leave the whole run to the garbage collector."""
        run = self.run
        return ToolContext(run.plan.request_context, run.signal, run.run_id, self.call.tool_call_id, self)

    def _event(self, output: Any = None, error: Exception | None = None) -> ToolHookEvent:
        return ToolHookEvent(self.name, copy.deepcopy(self.call.args), self._context(), output, error)

    async def _after(self, hook: Any, result: ToolResult) -> None:
        try:
            await maybe_await(hook(self._event(None if result.is_error else result.output, result.error)))
        except Exception as error:  # the tool's result stands
            self.run.raise_if_cancelled(error)
            log.exception("after_tool_call raised")
            self.run.warn(f"after_tool_call raised {type(error).__name__} for {self.name!r}.", logged=False)
