"""What is stored of a call of an agent, and the plan that is made from it after a pause."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from legato._json import decode_as, dumps
from legato.agent.legacy import with_legacy_policy
from legato.agent.runner import Runner
from legato.errors import ConfigError
from legato.loop.config.plan import Plan
from legato.messages import Message
from legato.runs.adapters.options import load_options, store_plain_options
from legato.runs.store.rows import RunRow
from legato.tools import Tool

GUARD_OPTIONS = ("input_processors", "output_processors")
# The run's row has some of these. `context` is stored at a pause, as the guards left it.
_NOT_AS_OPTIONS = (*GUARD_OPTIONS, "run_id", "resource", "tenant", "memory", "context", "request_context")


class Request(Struct, frozen=True, omit_defaults=True):
    """The options of the call that are plain data."""

    options: dict[str, Any] = {}
    memory_options: dict[str, Any] = {}
    json_schema: dict[str, Any] | None = None
    """Stands in for a schema's type that cannot be imported."""
    is_legacy: bool = False
    is_narrowed: bool = False
    """Whether `active_tools` came from a client, and so applies only to the agent that was called."""
    has_own_guards: bool = False
    """Whether the call had guards of its own, which every later leg has to bring again."""
    replaces: tuple[str, ...] = ()


class Paused(Struct, frozen=True, omit_defaults=True):
    """What a pause leaves for the next leg."""

    state: str | None = None
    """`Result.state`, for a run without a thread."""
    context: list[Message] = []


def store_request(plan: Plan, options: Mapping[str, Any], *, is_legacy: bool) -> str:
    """The request for a call with these options, whose plan is `plan`."""
    given = {name: value for name, value in options.items() if value is not None and name not in _NOT_AS_OPTIONS}
    if "client_tools" in given:
        given["client_tools"] = plan.client_tools
    stored = store_plain_options(given)
    if "toolsets" in given and "active_tools" in stored:
        lost = {tool.name for tools in plan.toolsets.values() for tool in tools if isinstance(tool, Tool)}
        stored["active_tools"] = [name for name in stored["active_tools"] if name not in lost]
    has_schema = "structured_output" in given and plan.structured_output is not None
    request = Request(
        options=stored,
        memory_options=store_plain_options(plan.thread.options) if plan.thread else {},
        json_schema=plan.output.schema.json if has_schema and plan.output else None,
        is_legacy=is_legacy,
        is_narrowed="active_tools" in given and "active_tools" not in plan.handoff_options,
        has_own_guards=any(options.get(name) is not None for name in GUARD_OPTIONS),
        replaces=plan.thread.replaces if plan.thread else (),
    )
    return dumps(request)


def load_request(text: str | None) -> Request:
    """The request again."""
    return decode_as(Request, text) if text else Request()


def plan_of(runner: Runner, run: RunRow, request: Request, later_options: Mapping[str, Any] | None = None) -> Plan:
    """The plan of a stored run. `later_options` lie over the options that are stored."""
    options: dict[str, Any] = {}
    for name in request.options:
        with suppress(ConfigError):  # The option names a type that this process cannot import.
            options |= load_options({name: request.options[name]})
    if request.json_schema is not None:
        options["structured_output"] = {"schema": request.json_schema, **options.get("structured_output", {})}
    options |= {name: value for name, value in (later_options or {}).items() if value is not None}
    options |= {"run_id": run.id, "resource": run.resource, "tenant": run.tenant}
    memory_options = load_options(request.memory_options) | options.pop("memory", {}).get("options", {})
    if run.thread is not None:
        options["memory"] = {"thread": run.thread, "resource": run.resource, "options": memory_options}

    plan = runner.plan_call("resume", options)
    if request.is_narrowed or (later_options or {}).get("active_tools") is not None:
        plan = narrowed(plan)
    return with_legacy_policy(plan) if request.is_legacy else plan


def narrowed(plan: Plan) -> Plan:
    """After a handoff, a client's `active_tools` could switch on what the new agent leaves out. So they end there."""
    kept = {name: value for name, value in plan.handoff_options.items() if name != "active_tools"}
    return replace(plan, handoff_options=kept)
