"""All that is particular to `generate_legacy()`: its options, translated for the one loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typing_extensions import TypeVar

from legato._checks import camel_case, check_number, check_type
from legato._json import dumps
from legato.errors import ConfigError
from legato.models.contract import Sampling
from legato.run.config.options import SharedOptions
from legato.run.config.plan import check_names, merge
from legato.run.contracts.result import Step

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T", default=Any)
DEPRECATED = "generate_legacy() is deprecated. Use generate(), with sampling options in model_settings."


class LegacyOptions(SharedOptions[T], Sampling, total=False):
    """What `generate_legacy` takes."""

    max_tokens: int | None
    """The most tokens in one reply."""
    output: TypeForm[T] | Mapping[str, Any] | None
    """A schema for `result.object`. `on_step_finish` is not called with it."""
    experimental_output: TypeForm[T] | Mapping[str, Any] | None
    """A schema for `result.object`."""
    on_step_finish: Callable[[str], Any] | None
    """Called after each step with its details as a JSON string, in camelCase."""
    error_processors: Sequence[object] | None
    """Ignored, with a warning."""
    max_processor_retries: int | None
    """Ignored, with a warning."""


_MOVED = {
    "model_settings": "Pass temperature=, max_tokens= and the like directly, or call generate().",
    "max_output_tokens": "Did you mean 'max_tokens'?",
    **dict.fromkeys(("thread_id", "resource_id"), "Pass memory={'thread': ..., 'resource': ...}."),
}
_SCHEMA_OPTIONS = ("structured_output", "output", "experimental_output")
_IGNORED = ("error_processors", "max_processor_retries")


def translate(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The loop's options for a legacy call on an agent with these defaults."""
    check_names("generate_legacy", given, LegacyOptions.__annotations__, _MOVED)
    options = {name: value for name, value in given.items() if value is not None}
    warnings = [
        f"generate_legacy() ignores {name}: it retries by max_retries alone." for name in _IGNORED if name in options
    ]

    settings = {name: options.pop(name) for name in Sampling.__annotations__ if name in options}
    if "max_tokens" in options:
        check_number("max_tokens", options["max_tokens"], 1, whole=True)
        settings["max_output_tokens"] = options.pop("max_tokens")
    options["model_settings"] = settings

    schemas = [name for name in _SCHEMA_OPTIONS if name in options]
    if len(schemas) > 1:
        raise ConfigError(f"{' and '.join(schemas)} each give a schema. Pass only one of them.")
    if schemas and schemas != ["structured_output"]:
        options["structured_output"] = {"schema": options.pop(schemas[0])}

    if callback := options.get("on_step_finish"):
        check_type("on_step_finish", callback, Callable, "a function")  # type: ignore[arg-type]
        options["on_step_finish"] = lambda step: callback(_as_json(step))
    merged = merge(defaults, options)
    if schemas == ["output"] and merged.pop("on_step_finish", None):
        warnings.append("on_step_finish is not called with output. Use structured_output to get both.")
    for name in _IGNORED:
        merged.pop(name, None)
    return merged | {"warnings": warnings, "raise_tool_errors": True, "inputs_see_errors": False}


def _as_json(step: Step) -> str:
    def camel(data: Mapping[str, Any]) -> dict[str, Any]:
        return {camel_case(key): value for key, value in data.items()}

    details, usage = camel(step.to_dict()), step.usage
    details["stepType"] = "initial" if step.number == 1 else "tool-result"
    details["toolCalls"] = [camel(call) for call in details["toolCalls"]]
    details["toolResults"] = [camel(result) | {"result": result["output"]} for result in details["toolResults"]]
    counts = {"promptTokens": usage.input_tokens, "completionTokens": usage.output_tokens}
    details["usage"] = camel(details["usage"]) | counts | {"totalTokens": usage.total_tokens}
    return dumps(details)
