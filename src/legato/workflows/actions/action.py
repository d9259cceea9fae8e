"""What a step does: call a function, a tool or an agent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from legato._json import jsonable
from legato.errors import ConfigError, SchemaError, ToolError
from legato.loop.steps.call import ChildTool
from legato.messages import ToolCall
from legato.tools import Tool, ToolContext
from legato.tools.arguments import parse_arguments
from legato.tools.execution import execute_tool
from legato.workflows.actions.attempt import Attempt, Question, Refusal, Suspend
from legato.workflows.actions.functions import UserFunction
from legato.workflows.records.progress import Wait
from legato.workflows.values.value import store
from legato.workflows.values.value_types import ANY, DescribedType, ValueType, value_type


class Action:
    """The body of a step that is not a nested workflow."""

    kind: str
    name: str | None = None
    description: str | None = None
    input_type: ValueType = ANY
    output_type: ValueType = ANY
    asks_by_itself = False
    """Whether the action has questions or approvals of its own, which are then for its step's approver."""
    class_sources: tuple[object, ...] = ()
    """Where to look for the classes of the step's values, besides its input and output types."""

    async def run(self, value: Any, attempt: Attempt) -> Any:
        """Do the step's work on its validated input, and give its output."""
        raise NotImplementedError

    def check_edited_arguments(self, wait: Wait, arguments: dict[str, Any]) -> None:
        """Raise `ToolError` if `Approve(args=)` has arguments that the waiting call cannot take."""


class FunctionAction(Action):
    """A typed function. A sync function runs in a thread, unless it is a `map`."""

    def __init__(self, function: Callable[..., Any], kind: str = "function") -> None:
        self._function = UserFunction(function, "step")
        self.kind = kind
        self.name = self._function.name
        self.description = self._function.description
        self.asks_by_itself = self._function.calls_suspend
        self.class_sources = self._function.class_sources
        try:
            self.input_type = value_type(self._function.input_annotation)
            self.output_type = value_type(self._function.output_annotation)
        except SchemaError as error:
            raise SchemaError(f"The step {self.name!r} has a type that cannot be stored: {error}") from error

    async def run(self, value: Any, attempt: Attempt) -> Any:
        return await self._function.call(value, attempt, may_block=self.kind != "map")


class ToolAction(Action):
    """A `Tool`. The step's input is the tool's arguments, or the value of its only required argument."""

    kind = "tool"

    def __init__(self, tool: Tool) -> None:
        if tool.execute is None:
            raise ConfigError(f"The client tool {tool.name!r} has no function, so it cannot be a step.")
        if isinstance(tool, ChildTool):
            raise ConfigError(f"The tool {tool.name!r} works only in an agent. Use its agent or workflow as the step.")
        self._tool = tool
        self.name = tool.name
        self.description = tool.description or None
        self.input_type = DescribedType(tool.parameters)
        self.asks_by_itself = bool(tool.requires_approval)
        self.class_sources = (tool.execute,)

    async def run(self, value: Any, attempt: Attempt) -> Any:
        tool = self._tool
        answer = attempt.answered[-1].answer if attempt.answered else None
        if answer and answer.verdict == "deny":
            raise Refusal(f"The call of {tool.name!r} was denied. {answer.value.data or ''}".rstrip())
        edited = answer.value.as_json() if answer else None
        call, arguments = self._parse_input(jsonable(value) if edited is None else edited)
        context = _tool_context(attempt)
        if answer is None and await tool.needs_approval(arguments, context):
            payload = store({"tool_name": tool.name, "args": call.args})
            raise Suspend([Question("approval", payload, approver=tool.approver)])
        if tool.context_parameter:
            arguments[tool.context_parameter] = context
        return await execute_tool(tool, arguments)

    def check_edited_arguments(self, wait: Wait, arguments: dict[str, Any]) -> None:
        parse_arguments(self._tool, ToolCall("", self._tool.name, arguments))

    def _parse_input(self, data: Any) -> tuple[ToolCall, dict[str, Any]]:
        tool = self._tool
        readings = [data] if isinstance(data, Mapping) else []
        names = tool.parameters.get("required") or list(tool.parameters.get("properties", ()))
        if len(names) == 1:
            readings.append({names[0]: data})
        elif not names and not readings:
            readings.append({})
        problems = []
        for reading in readings:
            call = ToolCall("", tool.name, dict(reading))
            try:
                return call, dict(parse_arguments(tool, call))
            except ToolError as error:
                problems.append(str(error))
        problems.append(f"The tool {tool.name!r} takes a dict of its arguments, not {type(data).__name__}.")
        raise Refusal(problems[0])


def _tool_context(attempt: Attempt) -> ToolContext[Any]:
    async def report(data: object) -> None:
        attempt.emit(data)
        await attempt.wait_for_reader()

    run = attempt.run
    return ToolContext(
        run.request_context,
        run.signal,
        run.run_id,
        attempt.place,
        resource=run.resource,
        tenant=run.tenant,
        approved_by=attempt.answered_by,
        on_progress=report,
        on_warning=attempt.warn,
    )
