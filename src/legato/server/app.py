"""`create_app`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, Literal, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from legato._checks import as_list, check_number
from legato._tasks import log, wait_for_background
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError, OptionError, StoreError
from legato.observing.log.log import check_run_log
from legato.observing.log.writer import flush_all_logs
from legato.runlog import RunLog
from legato.runs.adapters.agents import AgentAdapter
from legato.runs.adapters.contract import Adapter
from legato.runs.adapters.workflows import WorkflowAdapter
from legato.runs.executor import Durable, DurableExecutor
from legato.runs.host.attendance import OnDisconnect, parse_on_disconnect
from legato.runs.info import RunInfo, RunKind
from legato.runs.runs import adapter_for
from legato.runs.store.quotas import Quota
from legato.runs.store.rows import RunRow
from legato.server import openapi
from legato.server.access.permissions import Permissions
from legato.server.gate import Gate, host_name
from legato.server.host import Host, HostedWorkflow
from legato.server.replies import explain
from legato.server.responses import wait_for_responses
from legato.server.routes.agents import agent_routes
from legato.server.routes.agui import agui_routes
from legato.server.routes.approvals import approval_routes
from legato.server.routes.chat import chat_routes
from legato.server.routes.feedback import feedback_routes, score_routes
from legato.server.routes.health import health_routes
from legato.server.routes.live import live_routes
from legato.server.routes.memory import memory_routes
from legato.server.routes.pages import page_routes
from legato.server.routes.runs import run_routes
from legato.server.routes.studio import studio_routes
from legato.server.routes.workflows import workflow_routes
from legato.server.serving import (
    DEFAULT_GRACE_SECONDS,
    DEFAULT_HOLD_SECONDS,
    DEFAULT_SEND_TIMEOUT,
    Serving,
    servings,
    shared_database,
)
from legato.server.workflows.conflicts import Conflict
from legato.workflows import Workflow

_BACKGROUND_SECONDS = 30


def create_app(
    agents: Agent[Any] | Durable | Sequence[Agent[Any] | Durable] = (),
    *,
    workflows: Sequence[Workflow[Any, Any] | Durable] = (),
    runs: str | None = None,
    on_disconnect: OnDisconnect = "hold",
    hold_seconds: float = DEFAULT_HOLD_SECONDS,
    run_log: RunLog | None = None,
    token: str | None = None,
    authenticate: Callable[[Request], Any] | None = None,
    request_context: Callable[[Request], Any] | None = None,
    resume_context: Callable[[RunInfo], Any] | None = None,
    allow_instructions: bool | None = None,
    allow_request_context: bool | None = None,
    allow_options: bool | None = None,
    allow_edited_arguments: bool | None = None,
    allow_history: bool | None = None,
    allow_state: bool | None = None,
    allow_cloud_files: bool | None = None,
    allowed_origins: Sequence[str] = (),
    allowed_hosts: Sequence[str] = (),
    max_steps: int = 20,
    max_runs: int = 256,
    max_runs_per_resource: int | None = None,
    max_runs_per_minute: int | None = None,
    max_runs_per_tenant: int | None = None,
    max_tenant_runs_per_minute: int | None = None,
    max_body_bytes: int = 64 * 1024 * 1024,
    send_timeout: float = DEFAULT_SEND_TIMEOUT,
    grace: float = DEFAULT_GRACE_SECONDS,
    studio: bool = True,
) -> FastAPI:
    """An application to run, or to mount in your own. An agent's id is its name.

    `workflows` are served too. `run_log` records every run, and can be read over HTTP, except under `authenticate`.

    `runs` is the URL of the database for runs. By default that is the database of the agents' memory, if they share
    one, and otherwise this process. When a run's last client has gone, `on_disconnect="hold"` lets no new tool start,
    and stops the run unless a client attaches within `hold_seconds`. The other values are `"continue"` and `"stop"`.

    Without `token` or `authenticate`, the application answers only its own machine. `authenticate` gives a request's
    `Caller`, or only its resource, or None to refuse the request. `request_context` gives the context of a request's
    runs, which lies over any context in the body. `resume_context` gives the context of a run that goes on without its
    own caller, as after an answer by staff. These functions may be async.

    Each `allow_` keyword is off under `authenticate`, and on otherwise. `allow_instructions` lets a client read and set
    instructions, and `allow_request_context` set the context. `allow_options` lets it set a run's options, such as
    model settings, and `allow_edited_arguments` change a call that it approves. `allow_history` takes its word for
    earlier replies and tool results. `allow_state` lets it set a thread's metadata, and set and see a workflow's state.
    `allow_cloud_files` lets it name files by addresses such as `s3://`, which are read with the server's credentials.

    `max_runs` limits the runs at once in this process. `max_runs_per_resource` limits each resource's runs at once, and
    `max_runs_per_minute` the runs that each resource starts. `max_runs_per_tenant` and `max_tenant_runs_per_minute` do
    the same for each tenant. `send_timeout` is how many seconds a client may stall, and `grace` how many seconds a
    shutdown waits for the runs that have no client.
    """
    if token is not None and not token.strip():
        raise ConfigError("The token is empty. Give one that is hard to guess, or none.")
    check_number("max_steps", max_steps, 1, whole=True)
    check_number("max_body_bytes", max_body_bytes, 1, whole=True)
    check_number("max_runs", max_runs, 1, whole=True)
    check_number("send_timeout", send_timeout, 0.01)
    check_number("hold_seconds", hold_seconds, 0)
    check_number("grace", grace, 0)
    check_run_log(run_log)
    served_agents = _adapters("agent", as_list(agents), run_log)
    served_workflows = _adapters("workflow", as_list(workflows), run_log)
    adapters = {name: cast(AgentAdapter, adapter) for name, (_, adapter, _) in served_agents.items()}
    quotas = [
        _quota(
            "resource", {"max_runs_per_resource": max_runs_per_resource, "max_runs_per_minute": max_runs_per_minute}
        ),
        _quota(
            "tenant",
            {"max_runs_per_tenant": max_runs_per_tenant, "max_tenant_runs_per_minute": max_tenant_runs_per_minute},
        ),
    ]

    async def context_after_crash(run: RunRow) -> Any:
        return await host.context_without_caller(run) if resume_context else None

    serving = Serving(
        runs or shared_database(adapter.agent for adapter in adapters.values()),
        on_disconnect=parse_on_disconnect(on_disconnect),
        hold_seconds=hold_seconds,
        send_timeout=send_timeout,
        grace=grace,
        max_runs=max_runs,
        quotas=[quota for quota in quotas if quota.at_once or quota.per_minute],
        resume_context=context_after_crash,
    )
    for _, adapter, executor in (*served_agents.values(), *served_workflows.values()):
        serving.service.add(adapter, executor)
    host: Host = Host(
        serving=serving,
        adapters=adapters,
        workflows={
            name: HostedWorkflow(getattr(given, "flow", given), cast(WorkflowAdapter, adapter))
            for name, (given, adapter, _) in served_workflows.items()
        },
        run_log=run_log,
        request_context=request_context,
        resume_context=resume_context,
        max_steps=max_steps,
        has_end_users=authenticate is not None,
        permissions=Permissions.granted(
            by_default=authenticate is None,
            instructions=allow_instructions,
            request_context=allow_request_context,
            options=allow_options,
            edited_arguments=allow_edited_arguments,
            history=allow_history,
            state=allow_state,
            cloud_files=allow_cloud_files,
        ),
    )
    if not host.agents and not host.workflows:
        raise ConfigError("Serve at least one agent or workflow.")

    # FastAPI's own pages for the docs load their scripts from elsewhere.
    app = FastAPI(title="Legato", version=version("legato"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.host = host
    _add_routes(app, host, studio=studio)
    for kind in (LegatoError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _reply_to_error)
    openapi.describe(app, has_token=bool(token))

    origins = [origin.strip().lower().rstrip("/") for origin in as_list(allowed_origins)]
    app.add_middleware(
        Gate,
        token=token.strip() if token else None,
        authenticate=authenticate,
        hosts=[host_name(name) for name in as_list(allowed_hosts)],
        origins=origins,
        max_body_bytes=max_body_bytes,
        timeout=send_timeout,
    )
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials="*" not in origins,
            expose_headers=["retry-after", "x-run-id"],
        )
    return app


def _add_routes(app: FastAPI, host: Host, *, studio: bool) -> None:
    app.include_router(agent_routes(host))
    app.include_router(chat_routes(host))
    app.include_router(live_routes(host))
    app.include_router(approval_routes(host))
    app.include_router(agui_routes(host))
    app.include_router(memory_routes(host))
    app.include_router(workflow_routes(host))
    app.include_router(feedback_routes(host))
    app.include_router(health_routes(host))
    if not host.has_end_users:
        app.include_router(run_routes(host))
        app.include_router(score_routes(host))
    if studio:
        app.include_router(page_routes())
        app.include_router(studio_routes(host))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """At the start, look for runs to take over. At shutdown, wait for the runs, and then for scorers and the log.

    An application from `create_app` does this itself, unless it is mounted. Pass `lifespan=lifespan` to the FastAPI
    application that mounts it, or that calls `chat_response`.
    """
    for host in _hosts_in(app):
        host.serving.service.start_upkeep()
    yield
    await wait_for_responses()
    await asyncio.gather(*(serving.drain() for serving in list(servings) if serving.service.is_used_here))
    try:
        async with asyncio.timeout(_BACKGROUND_SECONDS):
            await wait_for_background()
            await flush_all_logs()
    except (TimeoutError, StoreError):
        log.warning("Scorers, observers or the run log had not finished %d s after shutdown", _BACKGROUND_SECONDS)


def _hosts_in(app: FastAPI) -> list[Host]:
    """The application's own host, and those of the applications that it mounts."""
    own = getattr(app.state, "host", None)
    hosts = [own] if isinstance(own, Host) else []
    for route in app.routes:
        if isinstance(route, Mount) and isinstance(route.app, FastAPI):
            hosts += _hosts_in(route.app)
    return hosts


def _adapters(
    kind: RunKind, served: Sequence[Any], run_log: RunLog | None
) -> dict[str, tuple[Any, Adapter, DurableExecutor | None]]:
    """Each of these by its id, with what `Runs` needs of it."""
    by_id = {}
    for given in served:
        adapter, executor = (
            adapter_for(given, run_log) if isinstance(given, Agent | Workflow | Durable) else (None, None)
        )
        if adapter is None or adapter.kind != kind:
            wanted = "an Agent or a DurableAgent" if kind == "agent" else "a Workflow or a DurableWorkflow"
            raise OptionError(f"Each {kind} must be {wanted}, not {type(given).__name__}.")
        if adapter.name in by_id or not adapter.name or "/" in adapter.name:
            raise ConfigError(
                f"Each {kind} needs a name of its own, without '/', since the name is part of its address."
            )
        by_id[adapter.name] = (given, adapter, executor)
    return by_id


def _quota(scope: Literal["resource", "tenant"], limits: Mapping[str, int | None]) -> Quota:
    """`limits` has the runs at once, and then the runs a minute, each under its keyword."""
    for keyword, limit in limits.items():
        if limit is not None:
            check_number(keyword, limit, 1, whole=True)
    return Quota(scope, *limits.values())


async def _reply_to_error(request: Request, error: Exception) -> Response:
    return (error if isinstance(error, Conflict) else explain(error)).as_response()
