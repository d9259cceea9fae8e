"""What a function's signature and docstring say about it as a tool."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, NotRequired

import typing_extensions

from legato._json import jsonable
from legato.errors import SchemaError
from legato.tools.context import ToolContext
from legato.tools.docstrings import parse_docstring

_MAX_LAYERS = 100
_CATCH_ALL_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL_KINDS = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """A function's name, description and parameters.

    A function may be wrapped in partials and decorators. The outermost layer that has a name gives the name, and
    the outermost layer that has a docstring gives the description.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        layers = _layers(function)
        own_names = [layer.__name__ for layer in layers if hasattr(layer, "__name__")]
        self.name: str = own_names[0] if own_names else type(layers[-1]).__name__
        self._body = _body(layers[-1])
        self._parameters = self._open_parameters(layers)

        docstrings = [text for text in map(_own_docstring, [*layers, self._body]) if text]
        self.docstring = docstrings[0] if docstrings else ""
        # The entries of arguments that a partial fixes are taken out of the description too.
        names = {parameter.name for parameter in self._parameters} | _parameter_names(self._body)
        self.description = parse_docstring(self.docstring, names).description
        self._notes: dict[str, str] = {}
        for text in reversed(docstrings):
            self._notes |= parse_docstring(text, names).parameters

        self.context_parameter: str | None = None
        for parameter in self._parameters:
            if self._is_context(parameter):
                self.context_parameter = parameter.name
                break

    def _open_parameters(self, layers: list[Any]) -> list[Parameter]:
        """The parameters that a caller fills: neither `self`, nor those that a partial fixes."""
        function = layers[0]
        for layer in layers:
            if isinstance(layer, functools.partial):
                # A new partial has no `__wrapped__`, by which `inspect` would look past the fixed arguments.
                function = functools.partial(layer.func, *layer.args, **layer.keywords)
                break
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError as error:
            raise SchemaError(f"Tool {self.name!r} has no signature to read. Wrap it in a typed function.") from error
        if parameters and parameters[0].name == "self":  # `@tool` on a method sees it before it is bound
            del parameters[0]
        fixed = _fixed_keywords(layers)
        return [parameter for parameter in parameters if parameter.name not in fixed]

    def taking_keywords(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, or if some arguments go by position only, a wrapper that also takes them as keywords."""
        starred = next(filter(self._is_typed_star, self._parameters), None)
        kinds = _POSITIONAL_KINDS if starred else (Parameter.POSITIONAL_ONLY,)
        positional = [parameter for parameter in self._parameters if parameter.kind in kinds]
        if not positional and not starred:
            return function

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            is_unbound = len(args) == 1 and "self" in inspect.signature(function).parameters
            if args and not is_unbound:  # a direct call, not a model's
                return function(*args, **keywords)
            if any(each.default is Parameter.empty and each.name not in keywords for each in positional):
                return function(*args, **keywords)  # Python's own error names what is missing.
            values = [keywords.pop(parameter.name, parameter.default) for parameter in positional]
            if starred:
                values += keywords.pop(starred.name, ())
            return function(*args, *values, **keywords)

        return call

    def _is_typed_star(self, parameter: Parameter) -> bool:
        """Whether this is a `*args` whose type says what it holds."""
        if parameter.kind is not Parameter.VAR_POSITIONAL:
            return False
        try:
            return not _is_untyped(self._resolve_type(parameter))
        except SchemaError:  # `arguments_type` reports this, unless the tool has a schema of its own
            return False

    def _resolve_type(self, parameter: Parameter) -> Any:
        """The parameter's annotation, with any names in quotes looked up. Other annotations may be unresolvable."""
        module = sys.modules.get(getattr(self._body, "__module__", ""), typing)
        global_names = getattr(self._body, "__globals__", None) or vars(module)
        holder = type("Holder", (), {"__annotations__": {"value": parameter.annotation}})
        try:
            hints = typing.get_type_hints(holder, global_names, closure_names(self._body), include_extras=True)
        except NameError as error:
            raise SchemaError(
                f"the type of {parameter.name!r} cannot be found ({error}). Define or import it at module level."
            ) from error
        return hints["value"]

    def _is_context(self, parameter: Parameter) -> bool:
        try:
            hint = self._resolve_type(parameter)
        except SchemaError:  # its type argument may be imported only for type checkers
            return str(parameter.annotation).partition("[")[0].endswith("ToolContext")
        kinds = [hint, *typing.get_args(hint)]
        return any((typing.get_origin(kind) or kind) is ToolContext for kind in kinds)

    def arguments_type(self) -> type:
        """A TypedDict of the arguments that the model gives."""
        from pydantic import ConfigDict

        fields: dict[str, Any] = {}
        extra_items: dict[str, Any] = {}
        for parameter in self._parameters:
            if parameter.name == self.context_parameter:
                continue
            if parameter.kind not in _CATCH_ALL_KINDS:
                fields[parameter.name] = self._field_type(parameter)
                continue
            hint = self._resolve_type(parameter)
            if _is_untyped(hint):
                if self._has_named_parameters():  # a catch-all beside them gets nothing
                    continue
                raise SchemaError(f"{parameter.name!r} is not a named parameter. Name each one, or pass parameters=.")
            if parameter.kind is Parameter.VAR_POSITIONAL:
                fields[parameter.name] = self._field_type(_as_one_parameter(parameter, hint))
            elif _is_unpacked(hint):
                fields |= _typed_dict_fields(typing.get_args(hint)[0])
            else:
                extra_items = {"extra_items": hint}
        make_typed_dict: Any = typing_extensions.TypedDict
        arguments: Any = make_typed_dict(self.name, fields, **extra_items)
        extra: Any = "allow" if extra_items else "forbid"
        arguments.__pydantic_config__ = ConfigDict(extra=extra, json_schema_extra=_remove_title)
        return typing.cast(type, arguments)

    def _has_named_parameters(self) -> bool:
        """Whether the model has anything to give, apart from an untyped `*args` or `**kwargs`."""
        return any(
            parameter.kind not in _CATCH_ALL_KINDS or self._is_typed_star(parameter)
            for parameter in self._parameters
            if parameter.name != self.context_parameter
        )

    def _field_type(self, parameter: Parameter) -> Any:
        """The parameter's type, annotated with its description and its default."""
        from pydantic import Field
        from pydantic.fields import FieldInfo

        from legato.schemas.types import with_modern_typed_dicts

        name = parameter.name
        if parameter.annotation is Parameter.empty:
            raise SchemaError(f"the parameter {name!r} has no type. Annotate it, as in `{name}: str`.")
        hint = with_modern_typed_dicts(self._resolve_type(parameter), {})
        if isinstance(parameter.default, FieldInfo):
            hint = Annotated[hint, parameter.default]

        notes: list[str] = []
        for annotation in [self._notes.get(name), *getattr(hint, "__metadata__", ())]:
            note = annotation.description if isinstance(annotation, FieldInfo) else annotation
            if note and isinstance(note, str) and note not in notes:
                notes.append(note)
        if notes:
            hint = Annotated[hint, Field(description="\n".join(notes))]

        if parameter.default is Parameter.empty or isinstance(parameter.default, FieldInfo):
            return hint
        return NotRequired[Annotated[hint, Field(json_schema_extra={"default": jsonable(parameter.default)})]]


def _is_untyped(hint: Any) -> bool:
    return hint in (Parameter.empty, Any, object) or isinstance(hint, typing.ParamSpecArgs | typing.ParamSpecKwargs)


def _is_unpacked(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Unpack, typing_extensions.Unpack)


def _as_one_parameter(starred: Parameter, hint: Any) -> Parameter:
    """`*names: str` as the model sees it: a list that may be left out. `*point: *tuple[int, int]` is that tuple."""
    if _is_unpacked(hint):
        return Parameter(starred.name, Parameter.KEYWORD_ONLY, annotation=typing.get_args(hint)[0])
    return Parameter(starred.name, Parameter.KEYWORD_ONLY, annotation=list[hint], default=[])


def _layers(function: Any) -> list[Any]:
    """`function` and what it wraps, from the outside in."""
    layers = [function]
    while len(layers) < _MAX_LAYERS:
        if isinstance(layers[-1], functools.partial):
            layers.append(layers[-1].func)
        elif hasattr(layers[-1], "__wrapped__"):
            layers.append(layers[-1].__wrapped__)
        else:
            break
    return layers


def _body(innermost: Any) -> Any:
    """The function or class whose annotations describe the parameters."""
    if inspect.isroutine(innermost) or inspect.isclass(innermost):
        return innermost
    return type(innermost).__call__


def _parameter_names(body: Any) -> set[str]:
    try:
        return set(inspect.signature(body).parameters)
    except ValueError:
        return set()


def _fixed_keywords(layers: list[Any]) -> set[str]:
    """The arguments that partials fix, which are not the model's to change."""
    fixed: set[str] = set()
    for layer in layers:
        if isinstance(layer, functools.partial):
            fixed.update(layer.keywords)
    return fixed


def _own_docstring(layer: object) -> str:
    """A method may inherit its docstring. A partial, a class or `__call__` would inherit a library's docstring."""
    if isinstance(layer, functools.partial):
        return inspect.cleandoc(vars(layer).get("__doc__") or "")
    if inspect.isclass(layer) or getattr(layer, "__name__", "") == "__call__":
        return inspect.cleandoc(layer.__doc__ or "")
    return inspect.getdoc(layer) or ""


def closure_names(body: Any) -> dict[str, Any]:
    """The names that a nested function takes from the function around it, which may include types."""
    names = {}
    for index, cell in enumerate(getattr(body, "__closure__", None) or ()):
        with contextlib.suppress(ValueError):  # the name is not assigned yet
            names[body.__code__.co_freevars[index]] = cell.cell_contents
    return names


def _typed_dict_fields(kind: Any) -> dict[str, Any]:
    fields = {}
    for name, hint in typing.get_type_hints(kind, include_extras=True).items():
        is_marked = typing.get_origin(hint) in (typing.Required, NotRequired)
        fields[name] = hint if is_marked or name in kind.__required_keys__ else NotRequired[hint]
    return fields


def _remove_title(schema: dict[str, Any]) -> None:
    schema.pop("title", None)
