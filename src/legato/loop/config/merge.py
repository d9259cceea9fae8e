"""The one place where options meet: a plan and some options give a new plan.

An option that is None inherits. `model_settings`, `provider_options`, `toolsets`, `hooks` and `telemetry` are merged
by key. Every other option replaces what the plan had. Whatever is wrong with an option is found here, before any
request is sent.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from legato._checks import check_function, check_keywords, check_number, check_type, snake_case
from legato.context import AbortSignal
from legato.errors import ConfigError
from legato.loop.config import values
from legato.loop.config.options import Options
from legato.loop.config.pipeline import Pipeline
from legato.loop.config.plan import DEFAULT_RETRIES, DEFAULT_RETRY_CAP, Plan, TelemetryPlan
from legato.loop.config.retry import StreamErrorRetryProcessor
from legato.loop.config.structured import StructuredOutputProcessor, parse_structured_output
from legato.loop.contracts.memory import parse_memory_option, parse_owner
from legato.messages import parse_messages
from legato.models import ModelSettings
from legato.models.resolve import parse_model_option
from legato.models.transport.headers import parse_headers
from legato.tools.tool import parse_tools

THREAD_ADVICE = "Pass memory={'thread': ..., 'resource': ...}."
_SCHEMA_ADVICE = "Pass structured_output={'schema': ...}."
_ADVICE = {
    **{name: f"Pass it in model_settings={{{name!r}: ...}}." for name in ModelSettings.__annotations__},
    "output": _SCHEMA_ADVICE,
    "experimental_output": _SCHEMA_ADVICE,
    "thread_id": THREAD_ADVICE,
    "resource_id": THREAD_ADVICE,
    "max_tokens": "Pass model_settings={'max_output_tokens': ...}.",
    "tools": "Pass toolsets={'name': [...]}, or give the tools to Agent().",
}
_HANDOFF_OPTIONS = ("model_settings", "provider_options", "active_tools")
_PIPELINE_FIELDS = frozenset(
    {
        "input_processors",
        "output_processors",
        "error_processors",
        "max_retries",
        "max_processor_retries",
        "inputs_see_errors",
    }
)


def check_options(method: str, names: Iterable[str]) -> None:
    """Refuse a keyword that `generate` does not take. `method` is the name to give in the error."""
    check_keywords(method, names, Options.__annotations__, _ADVICE)


def plan_call(plan: Plan, method: str, options: Mapping[str, Any]) -> Plan:
    """The plan for one call of an agent whose own plan is `plan`, with `generate`'s options."""
    if not options:
        return plan
    check_options(method, options)
    handoff_options = {name: options[name] for name in _HANDOFF_OPTIONS if name in options}
    return merge(plan, options, handoff_options=handoff_options)


def merge(plan: Plan, options: Mapping[str, Any], **fields: Any) -> Plan:
    """`plan` with `options` applied. `fields` are set on the new plan as they are."""
    changes = dict(fields)
    for name, value in options.items():
        if value is not None:
            changes.update(_changes_for(plan, name, value))
    if options.get("memory") is not None:
        changes["thread"] = parse_memory_option(options["memory"], changes.get("resource", plan.resource))
    merged = replace(plan, **changes)
    if merged.thread and merged.resource not in (None, merged.thread.resource):
        raise ConfigError(
            f"resource={merged.resource!r} and memory's resource {merged.thread.resource!r} differ. "
            "A run acts for one resource, so pass only one of them."
        )
    if _PIPELINE_FIELDS.isdisjoint(changes):
        return merged
    return _with_pipeline(merged)


def _changes_for(plan: Plan, name: str, value: Any) -> dict[str, Any]:
    """The fields of `plan` that one option changes, with their new values."""
    match name:
        case "request_context":
            pass
        case "memory":
            return {}  # `merge` reads it last, since its resource may come from another option.
        case "resource" | "tenant":
            value = parse_owner(name, value)
        case "max_steps" | "tool_concurrency":
            check_number(name, value, 1, whole=True)
        case "max_retries" | "max_processor_retries":
            check_number(name, value, 0, whole=True)
        case "answer_at_limit" | "save_per_step" | "keep_requests":
            check_type(name, value, bool, "True or False")
        case "run_id":
            check_type(name, value, str, "a string")
        case "abort_signal":
            check_type(name, value, AbortSignal, "a legato.AbortSignal")
        case "on_step_finish" | "on_finish" | "prepare_step":
            check_function(name, value)
        case "input_processors" | "output_processors" | "error_processors":
            check_type(name, value, (list, tuple), "a list")
        case "model":
            value = parse_model_option(value)
        case "instructions":
            value = value if callable(value) else values.parse_instructions(value)
        case "context":
            value = parse_messages(value) if value else ()
        case "model_settings":
            return _merge_model_settings(plan, values.parse_model_settings(value))
        case "provider_options":
            value = _merge_provider_options(plan.provider_options, values.parse_provider_options(value))
        case "structured_output":
            value = parse_structured_output(value)
        case "toolsets":
            value = {**plan.toolsets, **values.parse_toolsets(value)}
        case "client_tools":
            value = tuple(parse_tools(name, value, for_client=True))
        case "active_tools":
            value = values.parse_active_tools(value)
        case "tool_choice":
            value = values.parse_tool_choice(value)
        case "hooks":
            value = {**plan.hooks, **values.parse_hooks(value)}
        case "stop_when":
            value = values.parse_stop_conditions(value)
        case "telemetry":
            value = replace(plan.telemetry or TelemetryPlan(), **values.parse_telemetry(value))
        case _:
            raise AssertionError(f"The option {name!r} is declared, but nothing reads it.")
    return {name: value}


def _merge_model_settings(plan: Plan, given: dict[str, Any]) -> dict[str, Any]:
    headers = parse_headers(given.pop("headers")) if "headers" in given else plan.headers
    settings = {**plan.settings, **given}
    if settings.get("stop_sequences") == []:
        del settings["stop_sequences"]
    return {"settings": settings, "headers": headers}


def _merge_provider_options(
    base: Mapping[str, Mapping[str, Any]], given: Mapping[str, Mapping[str, Any]]
) -> dict[str, Mapping[str, Any]]:
    """Merge each provider's options by key. `reasoningEffort` and `reasoning_effort` are the same key."""
    merged = dict(base)
    for provider, options in given.items():
        replaced = {snake_case(key) for key in options}
        inherited = {key: value for key, value in base.get(provider, {}).items() if snake_case(key) not in replaced}
        merged[provider] = {**inherited, **options}
    return merged


def _with_pipeline(plan: Plan) -> Plan:
    """`plan` with the fields that follow from its processors and its retry limits."""
    output = None
    guards = []
    for processor in plan.output_processors:
        if isinstance(processor, StructuredOutputProcessor):
            output = processor.plan
        else:
            guards.append(processor)
    errors = plan.error_processors
    if errors is None:
        errors = [StreamErrorRetryProcessor(DEFAULT_RETRIES if plan.max_retries is None else plan.max_retries)]
    pipeline = Pipeline(plan.input_processors, guards, errors, inputs_see_errors=plan.inputs_see_errors)
    return replace(plan, pipeline=pipeline, processor_output=output, error_retry_cap=_error_retry_cap(plan, errors))


def _error_retry_cap(plan: Plan, errors: Sequence[object]) -> int:
    """The most retries that all the error processors together may ask for, for one step on one model."""
    limits = [limit for limit in (plan.max_retries, plan.max_processor_retries) if limit is not None]
    if limits:
        return min(limits)
    stated = [processor.max_retries for processor in errors if isinstance(processor, StreamErrorRetryProcessor)]
    return max([DEFAULT_RETRY_CAP, *stated])


def conflicts_in(plan: Plan) -> list[str]:
    """A warning for each option of a finished plan that another setting overrides."""
    warnings = []
    if plan.thread and plan.memory is None:
        warnings.append("The memory option was ignored: this agent has no Memory, so nothing is stored.")
    if plan.max_retries is not None and plan.error_retry_cap < plan.max_retries:
        warnings.append(
            f"max_processor_retries={plan.max_processor_retries} overrides max_retries={plan.max_retries}: "
            f"a failed request is retried at most {plan.error_retry_cap} times."
        )
    return warnings
