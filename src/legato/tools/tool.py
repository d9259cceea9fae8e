"""Declaring a tool."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, Unpack, overload

from legato._checks import check_number, check_type, parse_keys, snake_case
from legato._json import dumps, jsonable
from legato.errors import ConfigError, OptionError, SchemaError
from legato.schemas import schema_of

_SAFE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class Example(TypedDict):
    """An example call: what the user asks, the arguments to use, and optionally the result and the answer."""

    prompt: str
    args: Mapping[str, Any]
    result: NotRequired[Any]
    answer: NotRequired[str]


class ToolOptions(TypedDict, total=False):
    """What `Tool` and `@tool` take besides the function."""

    name: str
    """The name that the model uses. By default, the function's."""
    description: str
    """What the tool is for. By default, from the docstring."""
    timeout: float
    """Seconds after which the call is given up and reported as an error."""
    examples: Sequence[Example]
    """Example calls, shown to the model."""
    to_model_output: Callable[[Any], Any]
    """Turns the tool's result into what the model reads; the result itself is kept whole."""
    requires_approval: bool | Callable[[dict[str, Any]], bool | Awaitable[bool]]
    """Pause the run before the call: always, or when this function of the call's arguments says so."""
    idempotent: bool
    """A durable run may repeat a call that a crash interrupted."""


class Tool:
    """A function that a model may call.

    The arguments are described by `parameters`, a JSON Schema or a type, or else by the signature of `execute`,
    which takes them as keywords. Without `execute` it is a client tool: a call pauses the run.
    """

    def __init__(
        self, *, execute: Callable[..., Any] | None = None, parameters: Any = None, **options: Unpack[ToolOptions]
    ) -> None:
        from legato.tools.signature import Signature

        given = parse_keys("A tool", options, ToolOptions.__annotations__)
        for key, function in (("execute", execute), ("to_model_output", given.get("to_model_output"))):
            if function is not None and not callable(function):
                raise OptionError(f"A tool's {key} must be a function, not {type(function).__name__}.")
        signature = Signature(execute) if execute else None
        self.name: str = safe_name(given.get("name") or (signature.name if signature else ""))
        self.description: str = given.get("description", signature.description if signature else "")
        check_type("A tool's description", self.description, str, "a string")
        self.execute = execute
        try:
            source = signature.arguments_type() if signature and parameters is None else parameters
            self.schema = schema_of(source or {"type": "object", "properties": {}})
            if self.parameters.get("type") != "object":
                raise SchemaError("its parameters must describe an object, with 'type': 'object'.")
        except SchemaError as error:
            raise SchemaError(f"Tool {self.name!r}: {error}") from error
        self.context_parameter = signature.context_parameter if signature else None
        self.timeout: float | None = given.get("timeout")
        if self.timeout is not None:
            check_number("timeout", self.timeout, 0.001)
        self.examples = [self._read_example(example) for example in given.get("examples", ())]
        self.to_model_output: Callable[[Any], Any] | None = given.get("to_model_output")
        self.requires_approval: Any = given.get("requires_approval", False)
        self.idempotent: bool = given.get("idempotent", False)
        # Text for the system prompt of a run that offers this tool. Tools may share one, which is then sent once.
        self.instructions: str | None = None
        # Warnings for the result of a run that offers this tool, as from the toolset that made it.
        self.warnings: tuple[str, ...] = ()

    def _read_example(self, given: object) -> dict[str, Any]:
        example = jsonable(parse_keys(f"An example of {self.name!r}", given, Example.__annotations__))
        try:
            check_type("its prompt", example.get("prompt"), str, "a string")
            self.schema.validate(example.setdefault("args", {}))
        except ValueError as error:
            raise ConfigError(f"An example of {self.name!r} does not fit the tool: {error}") from None
        return dict(example)

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self.schema.json

    @functools.cached_property
    def description_with_examples(self) -> str:
        """The description as providers get it."""
        lines = [f"Example: for {dumps(e['prompt'])}, call it with {dumps(e['args'])}" for e in self.examples]
        return "\n".join([self.description, *lines]).strip()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly, as if it had not been decorated."""
        if self.execute is None:
            raise ConfigError(f"{self.name!r} is a client tool: it has no function to call.")
        return self.execute(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        """On a method, `@tool` binds like the method itself."""
        if instance is None or self.execute is None or not hasattr(self.execute, "__get__"):
            return self
        return changed(self, execute=self.execute.__get__(instance, owner))

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


@dataclass(frozen=True)
class ProviderTool:
    """A tool that the provider runs itself, such as web search. `spec` is sent as that provider documents it."""

    provider: str
    spec: Mapping[str, Any]

    def __post_init__(self) -> None:
        check_type("A ProviderTool's provider", self.provider, str, "a provider's name")
        check_type("A ProviderTool's spec", self.spec, Mapping, "a dict")


ToolLike = Tool | ProviderTool | Callable[..., Any] | Mapping[str, Any]
ToolsLike = Sequence[ToolLike] | Mapping[str, ToolLike]


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a `Tool` of a typed function. Needed only to give options: a plain function is a tool already."""
    if function is None:
        return functools.partial(tool, **options)
    return Tool(execute=function, **options)


def safe_name(name: object) -> str:
    """A name that every provider takes."""
    if not isinstance(name, str) or not re.search("[A-Za-z0-9]", name) or name == "<lambda>":
        raise ConfigError(f"A tool needs a name of ASCII letters, digits, _ or -, not {name!r}. Give it name=.")
    cleaned = re.sub(r"[^A-Za-z0-9_-]", "_", name.strip())
    return (cleaned if _SAFE_NAME.match(cleaned) else f"_{cleaned}")[:64]


def changed(original: Tool, **attributes: Any) -> Tool:
    """A copy of a tool with other attributes."""
    twin = copy.copy(original)
    vars(twin).update(attributes)
    return twin


def parse_tools(where: str, given: object, *, for_client: bool = False) -> Iterator[Tool | ProviderTool]:
    """The tools of a list, or of a dict whose keys name them."""
    check_type(where, given, (list, tuple, Mapping), "a list of tools, or a dict of them by name")
    named = given.items() if isinstance(given, Mapping) else [(None, item) for item in given]  # type: ignore[attr-defined]
    for name, item in named:
        if isinstance(item, Mapping):
            item = _from_dict(item, name)
        elif not isinstance(item, Tool | ProviderTool):
            if not callable(item):
                raise OptionError(f"{where} holds {type(item).__name__}, which is neither a function nor a Tool.")
            item = (_from_function if isinstance(item, Hashable) else _from_function.__wrapped__)(item, name)
        if isinstance(item, Tool) and (for_client or name not in (None, item.name)):
            item = changed(item, name=safe_name(name or item.name), execute=None if for_client else item.execute)
        yield item


@functools.lru_cache(maxsize=256)
def _from_function(function: Callable[..., Any], name: str | None) -> Tool:
    return Tool(execute=function, name=name or "")


def _from_dict(given: Mapping[str, Any], name: str | None) -> Tool:
    """A tool as JavaScript clients describe one, or as a Chat Completions request does."""
    if isinstance(given.get("function"), Mapping):
        given = {**given, **given["function"]}
    fields = {snake_case(str(key)): value for key, value in given.items()}
    options: Any = {key: fields[key] for key in ToolOptions.__annotations__ if key in fields}
    options["name"] = name or fields.get("name") or fields.get("id") or ""
    options.setdefault("requires_approval", fields.get("require_approval", fields.get("needs_approval")))
    parameters = fields.get("input_schema") or fields.get("parameters")
    return Tool(parameters=parameters, execute=fields.get("execute"), **options)
