"""A user's function of one value and, if it asks for one, a `StepContext`."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import types
import typing
from collections import abc
from collections.abc import Callable
from inspect import Parameter
from typing import Any, NamedTuple

from legato._checks import as_list, check_function
from legato._tasks import in_thread_pool, is_async, maybe_await
from legato.errors import ConfigError
from legato.tools.signature import closure_names
from legato.workflows.actions.attempt import Attempt
from legato.workflows.actions.context import StepContext

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)


class _Slot(NamedTuple):
    """A parameter that gets an argument: the context, or else the value."""

    is_context: bool
    keyword: str | None


class UserFunction:
    """A step's function, a condition, or the function of a `map` or a sleep."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        """`role` says in errors what the function is for."""
        check_function(f"A {role}", function)
        self._function = function
        self._is_async = is_async(function)
        self._body = _body_of(function)
        self.name: str | None = _name_of(function)
        self.description = (inspect.getdoc(self._body) or "").partition("\n\n")[0] or None
        self._label = f"The {role} {self.name!r}" if self.name else f"A {role}"
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have no signature.
            self._signature = inspect.signature(lambda value: None)
        self._value: Parameter | None = None
        self._context: Parameter | None = None
        self._read_parameters()
        self._slots = self._find_slots()

    def _read_parameters(self) -> None:
        for parameter in self._signature.parameters.values():
            is_required = parameter.default is Parameter.empty and not parameter.kind.name.startswith("VAR_")
            is_bare = parameter.annotation is Parameter.empty
            if self._context is None and _names_context(parameter.annotation):
                self._context = parameter
            elif self._value is None and (parameter.kind in _POSITIONAL or is_required):
                self._value = parameter
            elif self._context is None and is_required and is_bare:  # As in `lambda value, context: ...`.
                self._context = parameter
            elif is_required:
                raise ConfigError(
                    f"{self._label} has the parameter {parameter.name!r}, but it is given only one input and a "
                    "StepContext. Put the values into one model, or give the parameter a default."
                )

    @property
    def class_sources(self) -> tuple[object, ...]:
        """Where to look for the classes of the values that the function gets and gives."""
        return (self._function, self._body)

    @property
    def calls_suspend(self) -> bool:
        """Whether the function's own code has `suspend` on its `StepContext` parameter. In doubt, it has not."""
        code = getattr(inspect.unwrap(self._function), "__code__", None)
        if code is None or self._context is None:
            return False
        return _reads_attribute(code, self._context.name, "suspend")

    @property
    def input_annotation(self) -> Any:
        """The type of the value's parameter."""
        return self._resolve(self._value.annotation) if self._value else Any

    @property
    def output_annotation(self) -> Any:
        """The type of what the function gives."""
        if isinstance(self._function, type):
            return Any
        annotation = self._resolve(self._signature.return_annotation)
        if typing.get_origin(annotation) in (abc.Awaitable, abc.Coroutine):
            return typing.get_args(annotation)[-1]
        return annotation

    def _resolve(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = types.SimpleNamespace(__annotations__={"value": annotation})
        names = getattr(self._body, "__globals__", {})
        try:
            return typing.get_type_hints(holder, names, closure_names(self._body), include_extras=True)["value"]
        except NameError as error:
            raise ConfigError(
                f"{self._label} has a type that cannot be found at run time: {error}. "
                "Define or import the type at the top of the module."
            ) from None

    async def call(self, value: Any, attempt: Attempt, *, may_block: bool = False) -> Any:
        """Call the function. With `may_block`, a sync function runs in a thread."""
        arguments = []
        keywords = {}
        for is_context, keyword in self._slots:
            argument = StepContext(attempt) if is_context else value
            if keyword:
                keywords[keyword] = argument
            else:
                arguments.append(argument)
        if self._is_async:
            return await self._function(*arguments, **keywords)
        if may_block:
            # A pool apart, so that many slow steps cannot hold up checkpoints, searches or their own agents' tools.
            work = functools.partial(self._function, *arguments, **keywords)
            return await maybe_await(await in_thread_pool("legato-step", work))
        return await maybe_await(self._function(*arguments, **keywords))

    def _find_slots(self) -> list[_Slot]:
        slots = []
        has_skipped = False
        for parameter in self._signature.parameters.values():
            if parameter is not self._value and parameter is not self._context:
                has_skipped = True
                continue
            needs_keyword = has_skipped or parameter.kind is Parameter.KEYWORD_ONLY
            slots.append(_Slot(parameter is self._context, parameter.name if needs_keyword else None))
        return slots


def _reads_attribute(code: types.CodeType, variable: str, attribute: str) -> bool:
    """Whether the code has `variable.attribute`. Another object's attribute of that name does not count."""
    if attribute not in code.co_names:
        return False
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for load, read in itertools.pairwise(instructions):
        if read.opname in ("LOAD_ATTR", "LOAD_METHOD") and read.argval == attribute:
            is_variable = "LOAD_FAST" in load.opname or load.opname == "LOAD_DEREF"
            if is_variable and as_list(load.argval)[-1] == variable:  # From Python 3.13, one may load two variables.
                return True
    return False


def _names_context(annotation: Any) -> bool:
    """An annotation may be text, and its name may be imported only for type checkers."""
    if isinstance(annotation, str):
        return StepContext.__name__ in annotation
    if annotation is StepContext or typing.get_origin(annotation) is StepContext:
        return True
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return is_union and any(_names_context(member) for member in typing.get_args(annotation))


def _body_of(function: Any) -> Any:
    """The plain function behind decorators, partials and callable objects."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _body_of(function.func)
    if inspect.isroutine(function) or isinstance(function, type):
        return function
    return type(function).__call__


def _name_of(function: Any) -> str | None:
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    name: str = getattr(function, "__name__", type(function).__name__)
    return None if name == "<lambda>" else name
