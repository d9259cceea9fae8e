"""Declaring a tool."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NotRequired, Self, Unpack, overload

from typing_extensions import ParamSpec, TypedDict, TypeVar

from legato._checks import check_function, check_number, check_type, parse_keys, snake_case
from legato._json import dumps, jsonable
from legato._tasks import maybe_await
from legato.errors import ConfigError, OptionError, SchemaError, ToolError
from legato.schemas import Schema, schema_of
from legato.tools.context import ToolContext

if TYPE_CHECKING:
    from legato.tools.signature import Signature

# A tool's parameters and return type. The defaults let a bare `Tool` stand for any tool.
P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
BoundP = ParamSpec("BoundP", default=...)

MAX_NAME_LENGTH = 64

ApprovalRule = (
    bool
    | Callable[[dict[str, Any]], bool | Awaitable[bool]]
    | Callable[[dict[str, Any], ToolContext[Any]], bool | Awaitable[bool]]
)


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
    requires_approval: ApprovalRule
    """Pause the run before the call: always, or when this function of the arguments, and of the context, says so."""
    approver: str | None
    """The role of the staff who must approve, in place of the user. By default, every call then needs approval."""
    idempotent: bool
    """A durable run may repeat a call that a crash interrupted."""


class Tool(Generic[P, R]):
    """A function that a model may call.

    The arguments are described by `parameters`, a JSON Schema or a type, or else by the signature of `execute`,
    which takes them as keywords. Without `execute` it is a client tool: a call pauses the run.
    """

    def __init__(
        self, *, execute: Callable[..., Any] | None = None, parameters: Any = None, **options: Unpack[ToolOptions]
    ) -> None:
        given = parse_keys("A tool", options, ToolOptions.__annotations__)
        for option, function in (("execute", execute), ("to_model_output", given.get("to_model_output"))):
            if function is not None:
                check_function(f"A tool's {option}", function)
        self.execute: Callable[..., Any] | None = None
        self.context_parameter: str | None = None
        signature = None
        if execute is not None:
            from legato.tools.signature import Signature  # loaded with the first tool

            signature = Signature(execute)
            self.execute = signature.taking_keywords(execute)
            self.context_parameter = signature.context_parameter
            given.setdefault("description", signature.description if parameters is None else signature.docstring)
            given["name"] = given.get("name") or signature.name
            functools.update_wrapper(self, execute, updated=())  # for `inspect.signature` and `help`

        self.name: str = safe_name(given.get("name", ""))
        self.description: str = given.get("description", "")
        check_type("A tool's description", self.description, str, "a string")
        try:
            self.schema = _arguments_schema(parameters, signature)
        except SchemaError as error:
            raise SchemaError(f"Tool {self.name!r}: {error}") from error
        self.timeout: float | None = given.get("timeout")
        if self.timeout is not None:
            check_number("timeout", self.timeout, 0.001)
        self.examples = [self._parse_example(example) for example in given.get("examples", ())]
        self.to_model_output: Callable[[Any], Any] | None = given.get("to_model_output")
        self.approver = parse_role(given.get("approver"))
        self.requires_approval: ApprovalRule = given.get("requires_approval", self.approver is not None)
        self.idempotent: bool = given.get("idempotent", False)
        # Text for the system prompt of a run that offers this tool. Text that tools share is sent once.
        self.instructions: str | None = None
        # Warnings for the result of a run that offers this tool, as from the toolset that made it.
        self.warnings: tuple[str, ...] = ()

    async def needs_approval(self, arguments: dict[str, Any], context: ToolContext[Any]) -> bool:
        """Whether a call with these arguments has to wait for an approval."""
        rule: Any = self.requires_approval
        if not callable(rule):
            return bool(rule)
        return bool(await maybe_await(rule(arguments, context) if _takes_context(rule) else rule(arguments)))

    def _parse_example(self, given: object) -> dict[str, Any]:
        example: dict[str, Any] = jsonable(parse_keys(f"An example of {self.name!r}", given, Example.__annotations__))
        example.setdefault("args", {})
        try:
            check_type("its prompt", example.get("prompt"), str, "a string")
            self.schema.validate(example["args"])
        except ValueError as error:
            raise ConfigError(f"An example of {self.name!r} does not fit the tool: {error}") from None
        return example

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return self.schema.json

    @functools.cached_property
    def description_with_examples(self) -> str:
        """The description as providers get it."""
        lines = [self.description]
        for example in self.examples:
            lines.append(f"Example: for {dumps(example['prompt'])}, call it with {dumps(example['args'])}")
        return "\n".join(lines).strip()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, as if it had not been decorated."""
        if self.execute is None:
            raise ConfigError(f"{self.name!r} is a client tool: it has no function to call.")
        returned: R = self.execute(*args, **kwargs)
        return returned

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Tool[Concatenate[Any, BoundP], R], instance: object, owner: type | None = None
    ) -> Tool[BoundP, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """On a method, `@tool` binds like the method itself."""
        if instance is None or self.execute is None or not hasattr(self.execute, "__get__"):
            return self
        method = self.execute.__get__(instance, owner)
        return changed(self, execute=method, __wrapped__=method)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def parse_role(given: object) -> str | None:
    """The option `approver`."""
    if given is None:
        return None
    check_type("approver", given, str, "the name of a role")
    if not str(given).strip():
        raise ConfigError("approver is empty. Name the role that may approve, or leave the option out.")
    return str(given)


def _takes_context(rule: Callable[..., Any]) -> bool:
    """A second parameter that has a default, as in `lambda args, limit=limit`, is the rule's own."""
    parameters = inspect.signature(rule).parameters.values()
    required = [each for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD]
    return len(required) > 1


def _arguments_schema(parameters: Any, signature: Signature | None) -> Schema:
    if parameters is None and signature is not None:
        parameters = signature.arguments_type()
    schema = schema_of(parameters or {"type": "object", "properties": {}})
    if schema.json.get("type") != "object":
        raise SchemaError("its parameters must describe an object, with 'type': 'object'.")
    return schema


@dataclass(frozen=True)
class ProviderTool:
    """A tool that the provider runs itself, such as web search. `spec` is sent as that provider documents it."""

    provider: str
    spec: Mapping[str, Any]

    def __post_init__(self) -> None:
        check_type("A ProviderTool's provider", self.provider, str, "a provider's name")
        check_type("A ProviderTool's spec", self.spec, Mapping, "a dict")


ToolLike = Tool | ProviderTool | Callable[..., Any] | Mapping[str, Any]
# mypy infers `list[object]` for a list that mixes functions and tools, so lists and dicts are checked at run time.
ToolsLike = Sequence[ToolLike] | Mapping[str, ToolLike] | list[Any] | dict[str, Any]


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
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
    if not re.match("[A-Za-z_]", cleaned):
        cleaned = f"_{cleaned}"
    return cleaned[:MAX_NAME_LENGTH]


def name_for_delegate(prefix: str, name: str) -> str:
    """The name of the tool for an agent or a workflow. A digest tells apart names that `safe_name` would make equal."""
    whole = prefix + name
    if whole.isascii() and len(whole) <= MAX_NAME_LENGTH:
        return safe_name(whole)
    digest = f"_{zlib.crc32(name.encode(errors='replace')):08x}"
    return safe_name(whole)[: MAX_NAME_LENGTH - len(digest)] + digest


def changed(original: Tool, **attributes: Any) -> Tool:
    """A copy of a tool with other attributes."""
    duplicate = copy.copy(original)
    vars(duplicate).pop("description_with_examples", None)  # cached from the original's attributes
    vars(duplicate).update(attributes)
    return duplicate


class Toolset(ABC):
    """A source of tools, such as an MCP server. It is asked at the start of each run."""

    @abstractmethod
    async def __call__(self, request_context: object = None) -> list[Tool]:
        """The tools as they are now."""


def split_tools(where: str, given: Any) -> tuple[list[Tool | ProviderTool], list[Callable[[Any], Any]]]:
    """The tools that are known now, and the functions of the request context that give the others."""
    if callable(given) and not isinstance(given, Tool):
        return [], [given]
    if not isinstance(given, list | tuple):
        return list(parse_tools(where, given)), []
    known = [item for item in given if not isinstance(item, Toolset)]
    toolsets = {f"{where}[{index}]": item for index, item in enumerate(given) if isinstance(item, Toolset)}
    return list(parse_tools(where, known)), [functools.partial(_tools_of, *each) for each in toolsets.items()]


async def _tools_of(place: str, toolset: Toolset, request_context: object) -> list[Tool]:
    """An error says which of several toolsets failed by its place, since an address may hold a key."""
    try:
        return await toolset(request_context)
    except ToolError as error:
        raise ToolError(f"The toolset in {place} gave no tools. {error}") from error


def parse_tools(where: str, given: object, *, for_client: bool = False) -> Iterator[Tool | ProviderTool]:
    """The tools of a list, or of a dict whose keys name them. With `for_client`, no tool keeps its function."""
    if isinstance(given, Mapping):
        named = list(given.items())
    elif isinstance(given, list | tuple):
        named = [(None, item) for item in given]
    else:
        raise OptionError(f"{where} must be a list of tools, or a dict of them by name, not {type(given).__name__}.")
    for name, item in named:
        if isinstance(item, ProviderTool):
            yield item
            continue
        parsed = _parse_tool(where, item, name)
        if name and name != parsed.name:
            parsed = changed(parsed, name=safe_name(name))
        if for_client:
            parsed = changed(parsed, execute=None)
        yield parsed


def _parse_tool(where: str, item: object, name: str | None) -> Tool:
    if isinstance(item, Tool):
        return item
    if isinstance(item, Mapping):
        return _from_dict(item, name)
    if isinstance(item, Toolset):
        raise OptionError(f"{where} holds a whole {type(item).__name__}. Give its tools: await toolset().")
    if not callable(item):
        raise OptionError(f"{where} holds {type(item).__name__}, which is neither a function nor a Tool.")
    try:
        hash(item)
    except TypeError:  # a callable object that cannot be a cache's key
        return Tool(execute=item, name=name or "")
    return _from_function(item, name)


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
