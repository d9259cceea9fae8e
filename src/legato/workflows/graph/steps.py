"""`step()`: a function, a tool, an agent or a workflow as a step, with options."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypedDict, TypeVar, Unpack, overload

from legato._checks import check_keywords, check_number, check_type
from legato.agent import Agent
from legato.errors import ConfigError, OptionError, SchemaError
from legato.loop.config.options import Options, OptionsWithoutSchema
from legato.tools import Tool
from legato.tools.tool import parse_role
from legato.workflows.actions.action import Action, FunctionAction, ToolAction
from legato.workflows.actions.agent_action import AgentAction
from legato.workflows.actions.context import StepContext
from legato.workflows.graph.nodes import Graph, InputT, OutputT, WorkflowStep
from legato.workflows.values.value_types import value_type

A = TypeVar("A")
B = TypeVar("B")

Function = Callable[[A], B] | Callable[[A, StepContext], B]
"""A function of a value, and perhaps of a `StepContext`."""


class StepOptions(TypedDict, total=False):
    """What `step` takes besides the step's body."""

    id: str
    """By default, the name of the function, tool, agent or workflow."""
    description: str
    """By default, from the docstring."""
    retries: int
    """How many more times a failing step is tried. By default, the workflow's `retries`."""
    retry_delay: float
    """Seconds between the attempts. By default, the workflow's `retry_delay`."""
    resume_schema: Any
    """The type or JSON Schema of an answer to the step's suspension. By default, any JSON value."""
    idempotent: bool
    """False makes a durable run ask a person before it repeats a step that a crash interrupted."""
    approver: str
    """The role of the staff who must answer the step's suspensions. A step that cannot suspend is approved first."""


class HasStep(Protocol[InputT, OutputT]):
    """Something that can be a step, as a `Workflow` can."""

    def as_step(self) -> WorkflowStep[InputT, OutputT]:
        """The step."""


class _Decorator(Protocol):
    @overload
    def __call__(self, body: Function[A, Awaitable[B]], /) -> WorkflowStep[A, B]: ...
    @overload
    def __call__(self, body: Function[A, B], /) -> WorkflowStep[A, B]: ...


@overload
def step(body: WorkflowStep[A, B], /, **settings: Unpack[StepOptions]) -> WorkflowStep[A, B]: ...
@overload
def step(
    body: Agent[B], /, *, options: OptionsWithoutSchema | None = None, **settings: Unpack[StepOptions]
) -> WorkflowStep[str, B]: ...
@overload
def step(
    body: Agent[Any], /, *, options: Options[B] | Callable[[StepContext], Options[B]], **settings: Unpack[StepOptions]
) -> WorkflowStep[str, B]: ...
@overload
def step(body: Tool, /, **settings: Unpack[StepOptions]) -> WorkflowStep[Any, Any]: ...
@overload
def step(body: Function[A, Awaitable[B]], /, **settings: Unpack[StepOptions]) -> WorkflowStep[A, B]: ...
@overload
def step(body: Function[A, B], /, **settings: Unpack[StepOptions]) -> WorkflowStep[A, B]: ...
@overload
def step(body: HasStep[A, B], /, **settings: Unpack[StepOptions]) -> WorkflowStep[A, B]: ...
@overload
def step(**settings: Unpack[StepOptions]) -> _Decorator: ...
def step(body: Any = None, /, *, options: Any = None, **settings: Unpack[StepOptions]) -> Any:
    """Give a step an id or options. Without them, a function, tool, agent or workflow is a step already.

    `options` is for an agent: the options of `generate`, or a function of the `StepContext` that gives them.
    """
    check_keywords("step", settings, StepOptions.__annotations__, {})
    if body is None:
        return functools.partial(step, options=options, **settings)
    if options is not None and not isinstance(body, Agent):
        raise OptionError("step() takes options= only for an agent.")
    made = _with_settings(_plain_step(body, options), settings)
    if not made.id:
        raise ConfigError("A lambda has no name to be the step's id. Use step(function, id='name'), or map().")
    return made


def _plain_step(body: Any, options: Any) -> WorkflowStep:
    if isinstance(body, WorkflowStep):
        return body
    if hasattr(body, "as_step"):
        nested: WorkflowStep = body.as_step()
        return nested
    action: Action
    if isinstance(body, Agent):
        action = AgentAction(body, options)
    elif isinstance(body, Tool):
        action = ToolAction(body)
    elif callable(body):
        action = FunctionAction(body)
    else:
        raise OptionError(f"A step is a function, a Tool, an Agent or a Workflow, not {type(body).__name__}.")
    idempotent = body.idempotent if isinstance(body, Tool) else True
    return WorkflowStep(action.name or "", action, action.description, idempotent=idempotent)


def _with_settings(plain: WorkflowStep, settings: StepOptions) -> WorkflowStep:
    changes: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    if "id" in changes:
        check_id("A step's id", changes["id"])
    check_retries(changes.get("retries", 0), changes.get("retry_delay", 0))
    check_type("idempotent", changes.get("idempotent", True), bool, "True or False")
    step_id = changes.get("id", plain.id)
    if "resume_schema" in changes:
        if not isinstance(plain.body, FunctionAction):
            raise ConfigError(f"The step {step_id!r} is not a function, so it takes no resume_schema.")
        try:
            changes["resume_type"] = value_type(changes.pop("resume_schema"))
        except SchemaError as error:
            raise SchemaError(f"The resume_schema of the step {step_id!r}: {error}") from error
    if isinstance(plain.body, Graph | AgentAction) and not changes.get("idempotent", True):
        raise ConfigError(f"The step {step_id!r} is checkpointed inside. Set idempotent on its steps or tools.")
    if parse_role(changes.get("approver")) and isinstance(plain.body, Graph):
        raise ConfigError(f"The step {step_id!r} is a workflow. Set approver on its steps.")
    return dataclasses.replace(plain, **changes) if changes else plain


def check_id(name: str, value: object) -> None:
    """Refuse an id that is not text, or is blank."""
    check_type(name, value, str, "a string")
    if not str(value).strip():
        raise ConfigError(f"{name} cannot be empty.")


def check_retries(retries: object, retry_delay: object) -> None:
    """Refuse retry settings that cannot be used."""
    check_number("retries", retries, 0, whole=True)
    check_number("retry_delay", retry_delay, 0)
