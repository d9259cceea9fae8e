"""What a function's signature and docstring say about it as a tool."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any, NotRequired

import docstring_parser
import typing_extensions

from legato._json import jsonable
from legato.errors import SchemaError
from legato.tools.context import ToolContext


class Signature:
    """A function's name, description and parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        origin: Any = function
        while isinstance(origin, functools.partial):
            origin = origin.func
        origin = inspect.unwrap(origin)
        self.name: str = getattr(origin, "__name__", type(origin).__name__)
        body = origin if inspect.isroutine(origin) or inspect.isclass(origin) else type(origin).__call__
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            if not hasattr(function, "__wrapped__"):  # a decorator may collect what it yields
                raise SchemaError(f"Tool {self.name!r} is a generator. Return its whole result instead of yielding.")
        doc = docstring_parser.parse(_docstring(origin) or _docstring(body))
        self.description = (doc.description or "").strip()
        self._notes = {param.arg_name: param.description for param in doc.params}
        self._globals = getattr(origin, "__globals__", None) or vars(sys.modules.get(origin.__module__, typing))
        try:
            self._parameters = list(inspect.signature(function).parameters.values())
        except ValueError as error:
            raise SchemaError(f"Tool {self.name!r} has no signature to read. Wrap it in a typed function.") from error
        unbound = inspect.isfunction(function) and [p.name for p in self._parameters[:1]] == ["self"]
        bound = getattr(function, "keywords", ())  # what a partial fixes is not the model's to change
        self._parameters = [p for p in self._parameters[unbound:] if p.name not in bound]
        self.context_parameter = next((p.name for p in self._parameters if self._is_context(p)), None)

    def _hint(self, parameter: inspect.Parameter) -> Any:
        holder = type("Hint", (), {"__annotations__": {"it": parameter.annotation}})
        try:
            return typing.get_type_hints(holder, self._globals, {}, include_extras=True)["it"]
        except NameError as error:
            raise SchemaError(
                f"the type of {parameter.name!r} cannot be found ({error}). Define or import it at module level."
            ) from error

    def _is_context(self, parameter: inspect.Parameter) -> bool:
        try:
            hint = self._hint(parameter)
        except SchemaError:  # its type argument may be imported only for type checkers
            return str(parameter.annotation).partition("[")[0].endswith("ToolContext")
        kinds = [hint, *typing.get_args(hint)]
        return any((typing.get_origin(kind) or kind) is ToolContext for kind in kinds)

    def arguments_type(self) -> type:
        """A TypedDict of the arguments that the model gives."""
        from pydantic import ConfigDict, Field
        from pydantic.fields import FieldInfo

        from legato.schemas.types import with_modern_typed_dicts

        fields: dict[str, Any] = {}
        for parameter in self._parameters:
            name, default = parameter.name, parameter.default
            if name == self.context_parameter:
                continue
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise SchemaError(f"{name!r} is not a named parameter. Name each one, or pass parameters=.")
            if parameter.annotation is parameter.empty:
                raise SchemaError(f"the parameter {name!r} has no type. Annotate it, as in `{name}: str`.")
            hint = with_modern_typed_dicts(self._hint(parameter), {})
            notes = [self._notes.get(name), *getattr(hint, "__metadata__", ())]
            if note := next((note for note in notes if note and isinstance(note, str)), None):
                hint = Annotated[hint, Field(description=note)]
            if isinstance(default, FieldInfo):
                hint = Annotated[hint, default]
            elif default is not parameter.empty:
                hint = NotRequired[Annotated[hint, Field(json_schema_extra={"default": jsonable(default)})]]
            fields[name] = hint
        make: Any = typing_extensions.TypedDict
        arguments = make(self.name, fields)
        arguments.__pydantic_config__ = ConfigDict(extra="forbid", json_schema_extra=_untitled)
        return typing.cast(type, arguments)


def _docstring(it: object) -> str:
    """A method may inherit its docstring, but not a class or `__call__`: they would get `BaseModel`'s or `type`'s."""
    if inspect.isclass(it) or getattr(it, "__name__", "") == "__call__":
        return inspect.cleandoc(it.__doc__ or "")
    return inspect.getdoc(it) or ""


def _untitled(schema: dict[str, Any]) -> None:
    schema.pop("title", None)
