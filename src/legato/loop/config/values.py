"""Reading the value of each option that is more than a number or a flag."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from legato._checks import as_list, check_function, check_number, check_type, parse_choice, parse_keys
from legato._json import jsonable
from legato.errors import ConfigError, OptionError
from legato.loop.config.options import Telemetry
from legato.loop.config.plan import AnyTool, ToolChoice
from legato.messages import Message, Text, parse_messages
from legato.models import ModelSettings
from legato.tools.hooks import Hooks
from legato.tools.tool import parse_tools, safe_name

_MAX_INT64 = 2**63 - 1
_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
_WHOLE_MINIMUMS = {"top_k": 0, "max_output_tokens": 1, "seed": -_MAX_INT64 - 1}


def parse_instructions(given: Any) -> tuple[Message, ...]:
    """Instructions as system messages. Blank ones are left out."""
    items = given if isinstance(given, list | tuple) else [given or ""]
    messages: list[Message] = []
    for item in items:
        check_type("instructions", item, (str, Message, Mapping), "a string, a list of them, or a function")
        if isinstance(item, str):
            messages.append(Message("system", (Text(item),)))
        elif isinstance(item, Message):
            messages.append(item)
        else:
            messages += parse_messages(item)
    if any(message.role != "system" for message in messages):
        raise ConfigError("instructions may hold only system messages. Put the others in context=.")
    return tuple(message for message in messages if message.text.strip())


def parse_model_settings(given: object) -> dict[str, Any]:
    """`model_settings`, with snake_case keys and values in range."""
    settings = parse_keys("model_settings", given, ModelSettings.__annotations__)
    for name, value in settings.items():
        if name in _RANGES:
            check_number(name, value, *_RANGES[name])
        elif name in _WHOLE_MINIMUMS:
            check_number(name, value, _WHOLE_MINIMUMS[name], _MAX_INT64, whole=True)
    if "stop_sequences" in settings:
        settings["stop_sequences"] = _parse_stop_sequences(settings["stop_sequences"])
    return settings


def _parse_stop_sequences(given: object) -> list[str]:
    stops = [given] if isinstance(given, str) else given
    if not isinstance(stops, list | tuple) or not all(isinstance(stop, str) and stop for stop in stops):
        raise OptionError("stop_sequences must be a list of strings, none of them empty.")
    return list(stops)


def parse_provider_options(given: Any) -> dict[str, dict[str, Any]]:
    """`provider_options`, as JSON data under each provider's name in lower case."""
    check_type("provider_options", given, Mapping, "a dict of dicts, by provider")
    by_provider = {}
    for provider, options in given.items():
        if options is not None:
            check_type(f"provider_options[{provider!r}]", options, Mapping, "a dict")
            by_provider[str(provider).strip().lower()] = jsonable(dict(options))
    return by_provider


def parse_toolsets(given: Any) -> dict[str, tuple[AnyTool, ...]]:
    """The tools of each set."""
    check_type("toolsets", given, Mapping, "a dict of lists of tools, by the name of their set")
    toolsets = {}
    for name, tools in given.items():
        if tools is not None:
            toolsets[str(name)] = tuple(parse_tools(f"toolsets[{name!r}]", tools))
    return toolsets


def parse_active_tools(given: object) -> tuple[str, ...]:
    """The names in `active_tools`, spelled as the tools' own names are."""
    names = as_list(given)
    for name in names:
        check_type("An entry of active_tools", name, str, "a tool's name")
    return tuple(safe_name(name) for name in names)


def parse_tool_choice(given: object) -> ToolChoice:
    """`tool_choice`, from a word or from a dict that may name a tool."""
    if not isinstance(given, Mapping):
        try:
            return ToolChoice(parse_choice("tool_choice", given, ("auto", "none", "required")))
        except ConfigError as error:
            raise ConfigError(f"{error} To force one tool, pass {{'type': 'tool', 'tool_name': ...}}.") from None
    choice = parse_keys("tool_choice", given, ("type", "tool_name"))
    kind = parse_choice("tool_choice's type", choice.get("type", "tool"), ("tool", "auto", "none", "required"))
    if kind != "tool":
        return ToolChoice(kind)
    if "tool_name" not in choice:
        raise ConfigError("tool_choice of type 'tool' needs a 'tool_name'.")
    return ToolChoice("required", safe_name(choice["tool_name"]))


def parse_hooks(given: object) -> dict[str, Callable[[Any], Any]]:
    """The hooks by their snake_case names."""
    hooks = parse_keys("hooks", given, Hooks.__annotations__)
    for name, hook in hooks.items():
        check_function(name, hook)
    return hooks


def parse_stop_conditions(given: object) -> tuple[Any, ...]:
    """`stop_when`, which is one function or a list of functions."""
    conditions = as_list(given)
    for condition in conditions:
        check_function("stop_when", condition)
    return tuple(conditions)


def parse_telemetry(given: object) -> dict[str, Any]:
    """The keys that the `telemetry` option sets."""
    settings = parse_keys("telemetry", given, Telemetry.__annotations__)
    for name, value in settings.items():
        if name == "function_id":
            check_type(name, value, str, "a string")
        else:
            check_type(name, value, bool, "True or False")
    return settings
