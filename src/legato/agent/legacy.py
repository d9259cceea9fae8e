"""All that is particular to `generate_legacy()`: its options, translated for the one loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from typing_extensions import TypeVar

from legato._checks import camel_case, check_function, check_keywords, check_number
from legato._json import dumps
from legato.agent.runner import Runner
from legato.errors import ConfigError
from legato.loop.config.merge import THREAD_ADVICE, merge, plan_call
from legato.loop.config.options import SchemaOption, SharedOptions
from legato.loop.config.plan import Plan
from legato.loop.config.request import NewRun
from legato.loop.contracts.result import Result, Step
from legato.messages import MessagesLike, parse_messages
from legato.models.contract import Sampling

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T", default=Any)
DEPRECATED = "generate_legacy() is deprecated. Use generate(), with sampling options in model_settings."


class LegacyOptions(SharedOptions, SchemaOption[T], Sampling, total=False):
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


_ADVICE = {
    "model_settings": "Pass temperature=, max_tokens= and the like directly, or call generate().",
    "max_output_tokens": "Did you mean 'max_tokens'?",
    "thread_id": THREAD_ADVICE,
    "resource_id": THREAD_ADVICE,
    **dict.fromkeys(("active_tools", "prepare_step", "stop_when", "on_finish"), "It belongs to generate()."),
}
_SCHEMA_OPTIONS = ("structured_output", "output", "experimental_output")
_IGNORED_OPTIONS = ("error_processors", "max_processor_retries")


async def generate(runner: Runner, messages: MessagesLike, options: Mapping[str, Any]) -> Result[Any]:
    """A legacy call, without the warning that it is deprecated."""
    parsed = parse_messages(messages)
    return await runner.prepare(NewRun(plan_legacy_call(runner.plan, options), parsed)).run()


def plan_legacy_call(plan: Plan, given: Mapping[str, Any]) -> Plan:
    """The plan for a legacy call of an agent whose own plan is `plan`."""
    check_keywords("generate_legacy", given, LegacyOptions.__annotations__, _ADVICE)
    options = {name: value for name, value in given.items() if value is not None}
    warnings = list(plan.warnings)
    for name in _IGNORED_OPTIONS:
        if options.pop(name, None) is not None:
            warnings.append(f"generate_legacy() ignores {name}: it retries by max_retries alone.")
    _move_sampling(options)
    schema_option = _move_schema(options)
    if "on_step_finish" in options:
        options["on_step_finish"] = _with_json_argument(options["on_step_finish"])

    plan = with_legacy_policy(plan_call(plan, "generate_legacy", options))
    if schema_option == "output" and plan.on_step_finish:
        warnings.append("on_step_finish is not called with output. Use structured_output to get both.")
        plan = replace(plan, on_step_finish=None)
    return replace(plan, warnings=tuple(warnings))


def with_legacy_policy(plan: Plan) -> Plan:
    """`plan`, but a failing tool raises, and only `max_retries` decides about retries."""
    return merge(
        plan, {}, tool_errors_are_fatal=True, inputs_see_errors=False, error_processors=None, max_processor_retries=None
    )


def _move_sampling(options: dict[str, Any]) -> None:
    """Move the sampling options into `model_settings`."""
    settings = {name: options.pop(name) for name in Sampling.__annotations__ if name in options}
    if "max_tokens" in options:
        check_number("max_tokens", options["max_tokens"], 1, whole=True)
        settings["max_output_tokens"] = options.pop("max_tokens")
    if settings:
        options["model_settings"] = settings


def _move_schema(options: dict[str, Any]) -> str | None:
    """Move a schema into `structured_output`. Gives the name of the option that held it."""
    names = [name for name in _SCHEMA_OPTIONS if name in options]
    if len(names) > 1:
        raise ConfigError(f"{' and '.join(names)} each give a schema. Pass only one of them.")
    if not names:
        return None
    if names[0] != "structured_output":
        options["structured_output"] = {"schema": options.pop(names[0])}
    return names[0]


def _with_json_argument(callback: Callable[[str], Any]) -> Callable[[Step], Any]:
    check_function("on_step_finish", callback)
    return lambda step: callback(_as_json(step))


def _as_json(step: Step) -> str:
    """A step as Mastra's legacy callback gets it, with the names of AI SDK 4 beside Legato's own."""
    details = _camel_keys(step.to_dict())
    details["stepType"] = "initial" if step.number == 1 else "tool-result"
    details["toolCalls"] = [_camel_keys(call) for call in details["toolCalls"]]
    details["toolResults"] = [_camel_keys(result) | {"result": result["output"]} for result in details["toolResults"]]
    details["usage"] = _camel_keys(details["usage"]) | {
        "promptTokens": step.usage.input_tokens,
        "completionTokens": step.usage.output_tokens,
        "totalTokens": step.usage.total_tokens,
    }
    return dumps(details)


def _camel_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    return {camel_case(key): value for key, value in data.items()}
