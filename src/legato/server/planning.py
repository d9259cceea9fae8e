"""From a request's body to a plan that is safe to run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from starlette.requests import Request

from legato._checks import camel_case
from legato.loop.config.merge import merge
from legato.loop.config.plan import Plan
from legato.loop.config.values import parse_instructions
from legato.memory.serving import is_served
from legato.messages import Message
from legato.runs.adapters.agent_requests import narrowed
from legato.server.access.caller import resource_of, signed_in, tenant_of
from legato.server.access.tool_names import check_client_tools
from legato.server.access.vetting import vet_context
from legato.server.agents.served import Asked, ServedAgent
from legato.server.bodies import Instructions, MemoryBody, RunOptions, Sampling, ThreadBody
from legato.server.host import Host
from legato.server.replies import blaming

_TOOL_KEYS = ("description", "parameters", "inputSchema", "input_schema")
_FREE_FORM_OPTIONS = ("instructions", "context", "tool_choice", "client_tools", "structured_output")
_REASONING_WARNING = "modelSettings.reasoning was ignored. Set the provider's own option in providerOptions."


async def plan_run(
    host: Host, agent: ServedAgent, request: Request, body: RunOptions, *, keeps_context: bool = False
) -> Asked:
    """The agent's plan, with the options of a body. With `keeps_context`, the body's `context` adds to the agent's."""
    permissions = host.permissions
    permissions.check_body(body)
    runner = agent.adapter.runner
    warnings: list[str] = []
    options: dict[str, Any] = {
        "instructions": body.instructions,
        "context": body.context,
        "run_id": body.run_id,
        "resource": resource_of(request, body.named_resource),
        "tenant": tenant_of(request, body.tenant_id),
        "tool_choice": body.tool_choice,
        "save_per_step": body.save_per_step,
        "client_tools": _client_tools(body),
        "structured_output": _structured_output(body),
        "memory": _memory_option(runner.plan, request, body),
        # A request to a model shows what memory and processors put in the prompt, which is not for end users.
        "keep_requests": bool(body.keep_requests) and not signed_in(request),
        **_model_options(body, warnings),
        **_capped_options(host, runner.plan, body, warnings),
    }
    _check_free_form_options(options, body)
    options["request_context"] = await host.context_for(request, body.request_context, runner.plan.request_context)
    plan = runner.plan_call("generate", options)
    if body.client_tools and not permissions.history:
        await check_client_tools(body.client_tools, plan, [host.runner(other).plan for other in host.agents.values()])
    if body.context:
        plan = vet_context(permissions, plan, await request.body())
        if keeps_context or not permissions.instructions:
            plan = replace(plan, context=[*runner.plan.context, *plan.context])
        options["context"] = plan.context
    plan = narrowed(replace(plan, warnings=(*plan.warnings, *warnings)))
    return Asked(plan, options, await request.body())


def system_messages(host: Host, system: Instructions | None) -> list[Message]:
    """The messages for a body's `system`."""
    with blaming("system"):
        messages = list(parse_instructions(system))
    host.permissions.check_messages("system", messages)
    return messages


def _check_free_form_options(options: Mapping[str, Any], body: RunOptions) -> None:
    """Try each option on its own, so that an error can name its field."""
    for name in _FREE_FORM_OPTIONS:
        if options[name] is None:
            continue
        field = "output" if name == "structured_output" and not body.structured_output else camel_case(name)
        with blaming(field):
            merge(Plan(), {name: options[name]})


def _client_tools(body: RunOptions) -> dict[str, Any] | None:
    if not body.client_tools:
        return None
    tools = {}
    for name, tool in body.client_tools.items():
        tools[name] = {key: tool[key] for key in _TOOL_KEYS if key in tool}
    return tools


def _structured_output(body: RunOptions) -> dict[str, Any] | None:
    if body.structured_output:
        return body.structured_output.model_dump(exclude_none=True, by_alias=True)
    schema = body.experimental_output if body.output is None else body.output
    return None if schema is None else {"schema": schema}


def _model_options(body: RunOptions, warnings: list[str]) -> dict[str, Any]:
    """Sampling may stand at the top of the body, as in the legacy API, or in `modelSettings`."""
    settings = body.model_dump(include=set(Sampling.model_fields), exclude_none=True)
    if body.model_settings:
        settings.update(body.model_settings.model_dump(exclude_none=True))
    if "max_tokens" in settings:
        settings.setdefault("max_output_tokens", settings.pop("max_tokens"))
    if settings.pop("reasoning", "provider-default") != "provider-default":
        warnings.append(_REASONING_WARNING)
    max_retries = settings.pop("max_retries", None)
    options = {"model_settings": settings, "max_retries": max_retries}
    options["max_processor_retries"] = body.max_processor_retries
    if body.provider_options:
        given = body.provider_options.items()
        options["provider_options"] = {provider: each.model_dump(exclude_none=True) for provider, each in given}
    return options


def _capped_options(host: Host, plan: Plan, body: RunOptions, warnings: list[str]) -> dict[str, Any]:
    """The options with which a client may ask for less than the server or the agent allows, but not for more."""
    options: dict[str, Any] = {}
    if body.max_steps:
        cap = host.max_steps if host.permissions.options else min(host.max_steps, plan.max_steps)
        options["max_steps"] = min(body.max_steps, cap)
        if body.max_steps > cap:
            warnings.append(f"maxSteps was lowered to {cap}, the server's cap.")
    if body.tool_call_concurrency:
        options["tool_concurrency"] = min(body.tool_call_concurrency, plan.tool_concurrency)
        if body.tool_call_concurrency > plan.tool_concurrency:
            warnings.append(f"toolCallConcurrency was lowered to {plan.tool_concurrency}, the agent's own.")
    if body.active_tools is not None:
        allowed = body.active_tools if plan.active_tools is None else plan.active_tools
        options["active_tools"] = [name for name in body.active_tools if name in allowed]
        if options["active_tools"] != body.active_tools:
            warnings.append("activeTools names tools that the agent keeps inactive. They stay inactive.")
    return options


def _memory_option(plan: Plan, request: Request, body: RunOptions) -> dict[str, Any] | None:
    memory = body.memory or (MemoryBody(thread=body.thread_id) if body.thread_id else None)
    for named in body.named_resources:
        resource_of(request, named)
    if memory is None:
        return None

    overrides = memory.options.model_dump(exclude_none=True) if memory.options else {}
    if "working_memory" in overrides:
        overrides["working_memory"] = False
    if is_served(plan.memory):
        settings = plan.memory.served.settings()
        if settings.read_only:  # Otherwise `readOnly` or `lastMessages` could turn storing on.
            overrides["read_only"] = True
        if overrides.get("generate_title") and settings.generate_title:  # Keep the memory's own model for titles.
            del overrides["generate_title"]

    thread: str | dict[str, Any]
    if isinstance(memory.thread, ThreadBody):
        thread = memory.thread.model_dump(exclude_none=True, exclude={"resource_id"})
    else:
        thread = memory.thread
    return {"thread": thread, "resource": resource_of(request, body.named_resource), "options": overrides}
