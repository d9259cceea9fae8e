"""From a call's options to a checked plan. Whatever is wrong with them is found here, before any request."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from legato._checks import check_number, check_type, parse_choice, parse_keys, snake_case, suggest
from legato._json import jsonable
from legato.context import AbortSignal, RequestContext
from legato.errors import ConfigError, OptionError
from legato.messages import Message, Text, parse_messages
from legato.models import ModelSettings
from legato.models.http import parse_headers
from legato.models.resolve import is_dynamic, parse_models
from legato.run.config.options import Options
from legato.run.config.retry import StreamErrorRetryProcessor
from legato.run.config.structured import StructuredOutputProcessor
from legato.run.contracts.memory import ThreadMemory, parse_memory_option
from legato.run.pipeline import Pipeline
from legato.tools import ProviderTool, Tool
from legato.tools.hooks import Hooks
from legato.tools.tool import parse_tools, safe_name

_MOVED = {
    **{name: f"Pass it in model_settings={{{name!r}: ...}}." for name in ModelSettings.__annotations__},
    **dict.fromkeys(("output", "experimental_output"), "Pass structured_output={'schema': ...}."),
    **dict.fromkeys(("thread_id", "resource_id"), "Pass memory={'thread': ..., 'resource': ...}."),
    "max_tokens": "Pass model_settings={'max_output_tokens': ...}.",
    "tools": "Pass toolsets={'name': [...]}, or give the tools to Agent().",
}
_MERGED_BY_KEY: dict[str, Callable[[str], str]] = {  # with what makes two spellings of a key the same
    **dict.fromkeys(("model_settings", "hooks", "telemetry"), snake_case),
    "provider_options": str.lower,
    "toolsets": str,
}
_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
_WHOLE = {"top_k": 0, "max_output_tokens": 1, "seed": -(2**63)}
_COUNTS = {"max_steps": 1, "tool_concurrency": 1, "max_retries": 0, "max_processor_retries": 0}
_KINDS: dict[str, tuple[Any, str]] = {
    "abort_signal": (AbortSignal, "a legato.AbortSignal"),
    "run_id": (str, "a string"),
    "on_step_finish": (Callable, "a function"),
    "toolsets": (Mapping, "a dict of lists of tools, by the name of their set"),
    "provider_options": (Mapping, "a dict of dicts, by provider"),
    **dict.fromkeys(("answer_at_limit", "save_per_step", "keep_requests"), (bool, "True or False")),
}
_DEFAULT_RETRIES = 2
_USUAL_RETRY_CAP = 3


class _Instructions(tuple[Message, ...]):
    """Instructions that have been read, as an agent's have before its first run."""


def check_names(method: str, given: Iterable[str], known: Collection[str], moved: Mapping[str, str]) -> None:
    """Refuse an unknown keyword, and name the nearest. `moved` says where the other methods' options went."""
    for name in given:
        if name not in known:
            advice = moved.get(snake_case(name)) or suggest(name, known)
            raise OptionError(f"{method}() has no option {name!r}. {advice}")


def check_options(method: str, given: Iterable[str]) -> None:
    """Refuse a keyword that `generate` does not take."""
    check_names(method, given, Options.__annotations__, _MOVED)


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """The one place where options meet: None inherits, a few dicts merge by key, and all else replaces."""
    merged = dict(base)
    for name, value in over.items():
        if name in _MERGED_BY_KEY and isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
            pairs = [*merged[name].items(), *value.items()]
            merged[name] = {_MERGED_BY_KEY[name](str(key)): item for key, item in pairs if item is not None}
        elif value is not None:
            merged[name] = value
    return merged


class Plan:
    """A run's settings. `model`, `instructions` and `tools` may still be functions of the request context."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        get = options.get
        for name, value in options.items():
            if name in _COUNTS:
                check_number(name, value, _COUNTS[name], whole=True)
            elif name in _KINDS:
                check_type(name, value, *_KINDS[name])
        self.agent_name: str = get("name", "agent")
        self.model: Any = options["model"] if is_dynamic(options["model"]) else parse_models(options["model"])
        self.instructions: Any = parse_instructions(get("instructions", ()))
        self.context = parse_messages(options["context"]) if get("context") else []
        self.request_context: Any = options["request_context"] if "request_context" in options else RequestContext()
        self.run_id: str | None = get("run_id")
        self.signal: AbortSignal | None = get("abort_signal")
        self.max_steps: int = get("max_steps", 5)
        self.answer_at_limit: bool = get("answer_at_limit", False)
        self.on_step_finish: Callable[[Any], Any] | None = get("on_step_finish")
        self.keep_requests: bool = get("keep_requests", False)
        self.warnings: list[str] = [*get("warnings", ())]
        self._read_model_options(options)
        self._read_tools(options)
        self._read_processors(options)
        self.memory: ThreadMemory | None = get("store")
        self.thread = parse_memory_option(options["memory"]) if "memory" in options else None
        self.save_per_step: bool = get("save_per_step", False)
        if self.thread and self.memory is None:
            self.warnings.append("The memory option was ignored: this agent has no Memory, so nothing is stored.")

    def _read_model_options(self, options: Mapping[str, Any]) -> None:
        self.settings = _read_settings(options["model_settings"]) if "model_settings" in options else {}
        self.headers = parse_headers(self.settings.pop("headers")) if "headers" in self.settings else {}
        self.provider_options: dict[str, Any] = {}
        for provider, given in options.get("provider_options", {}).items():
            check_type(f"provider_options[{provider!r}]", given, Mapping, "a dict")
            self.provider_options[str(provider).strip().lower()] = jsonable(dict(given))

    def _read_tools(self, options: Mapping[str, Any]) -> None:
        get = options.get
        self.tools: Any = get("tools", ())
        self.call_tools = [
            tool for name, given in get("toolsets", {}).items() for tool in parse_tools(f"toolsets[{name!r}]", given)
        ]
        if "client_tools" in options:
            self.call_tools += parse_tools("client_tools", options["client_tools"], for_client=True)
        self.tool_choice, self.required_tool = _read_tool_choice(get("tool_choice", "auto"))
        self.tool_concurrency: int = get("tool_concurrency", 10)
        self.raise_tool_errors: bool = get("raise_tool_errors", False)
        self.hooks = parse_keys("hooks", options["hooks"], Hooks.__annotations__) if "hooks" in options else {}
        for name, hook in self.hooks.items():
            check_type(name, hook, Callable, "a function")  # type: ignore[arg-type]

    def _read_processors(self, options: Mapping[str, Any]) -> None:
        get = options.get
        for name in ("input_processors", "output_processors", "error_processors"):
            if name in options:
                check_type(name, options[name], (list, tuple), "a list")
        self.output: StructuredOutputProcessor | None = None
        inputs, outputs, errors = get("input_processors", ()), [], get("error_processors")
        for processor in get("output_processors", ()):
            if isinstance(processor, StructuredOutputProcessor):
                self.output = processor
            else:
                outputs.append(processor)
        if "structured_output" in options:
            self.output = StructuredOutputProcessor._from_option(options["structured_output"])
        self.pipeline = _retries_only(get("max_retries", _DEFAULT_RETRIES))
        if inputs or outputs or errors is not None:
            errors = self.pipeline.stages["process_api_error"] if errors is None else errors
            self.pipeline = Pipeline(inputs, outputs, errors, inputs_see_errors=get("inputs_see_errors", True))
        self.error_retries: int = _USUAL_RETRY_CAP
        if "max_retries" in options or "max_processor_retries" in options:
            self.error_retries = min(get("max_retries", sys.maxsize), get("max_processor_retries", sys.maxsize))
        elif errors:
            stated = [each.max_retries for each in errors if isinstance(each, StreamErrorRetryProcessor)]
            self.error_retries = max([_USUAL_RETRY_CAP, *stated])
        self.guard_retries: int = get("max_processor_retries", 0)


@functools.lru_cache(maxsize=16)
def _retries_only(max_retries: int) -> Pipeline:
    return Pipeline((), (), [StreamErrorRetryProcessor(max_retries)], inputs_see_errors=False)


def parse_instructions(given: Any) -> Any:
    """System messages, or the function that will give them."""
    if callable(given) or type(given) is _Instructions:
        return given
    items = given if isinstance(given, list | tuple) else [given or ""]
    for item in items:
        check_type("instructions", item, (str, Message, Mapping), "a string, a list of them, or a function")
    messages = [Message("system", (Text(item),)) if isinstance(item, str) else item for item in items]
    read = [m for item in messages for m in ([item] if type(item) is Message else parse_messages(item))]
    if any(message.role != "system" for message in read):
        raise ConfigError("instructions may hold only system messages. Put the others in context=.")
    return _Instructions([message for message in read if message.text.strip()])


def index_tools(tools: Sequence[Tool | ProviderTool]) -> dict[str, Tool]:
    """The tools that Legato offers, by name."""
    named: dict[str, Tool] = {}
    for tool in tools:
        if isinstance(tool, Tool) and named.setdefault(tool.name, tool) is not tool:
            raise ConfigError(f"Two tools are named {tool.name!r}. Rename one, as with @tool(name=...).")
    return named


def _read_settings(given: object) -> dict[str, Any]:
    settings = parse_keys("model_settings", given, ModelSettings.__annotations__)
    for name, value in settings.items():
        if name in _RANGES:
            check_number(name, value, *_RANGES[name])
        elif name in _WHOLE:
            check_number(name, value, _WHOLE[name], 2**63 - 1, whole=True)
    stops = settings.pop("stop_sequences", ())
    stops = [stops] if isinstance(stops, str) else stops
    if not isinstance(stops, list | tuple) or not all(isinstance(stop, str) and stop for stop in stops):
        raise OptionError("stop_sequences must be a list of strings, none of them empty.")
    return settings | {"stop_sequences": list(stops)} if stops else settings


def _read_tool_choice(given: object) -> tuple[str, str | None]:
    if not isinstance(given, Mapping):
        try:
            return parse_choice("tool_choice", given, ("auto", "none", "required")), None
        except ConfigError as error:
            raise ConfigError(f"{error} To force one tool, pass {{'type': 'tool', 'tool_name': ...}}.") from None
    choice = parse_keys("tool_choice", given, ("type", "tool_name"))
    kind = parse_choice("tool_choice's type", choice.get("type", "tool"), ("tool", "auto", "none", "required"))
    if kind == "tool" and "tool_name" not in choice:
        raise ConfigError("tool_choice of type 'tool' needs a 'tool_name'.")
    return ("required", safe_name(choice["tool_name"])) if kind == "tool" else (kind, None)
