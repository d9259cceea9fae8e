"""`create_app`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from legato._checks import as_list, check_number, check_type
from legato._tasks import log, wait_for_background
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError, StoreError
from legato.observing.log.log import check_run_log
from legato.runlog import RunLog
from legato.server import openapi
from legato.server.access.permissions import Permissions
from legato.server.gate import Gate, host_name
from legato.server.host import Host
from legato.server.jobs import wait_for_jobs
from legato.server.limits import DEFAULT_SEND_TIMEOUT, Limits, ResourceQuotas
from legato.server.replies import explain
from legato.server.routes.agents import agent_routes
from legato.server.routes.agui import agui_routes
from legato.server.routes.chat import chat_routes
from legato.server.routes.health import health_routes
from legato.server.routes.memory import memory_routes
from legato.server.routes.pages import page_routes
from legato.server.routes.runs import run_routes
from legato.server.routes.studio import studio_routes
from legato.server.routes.workflows import workflow_routes
from legato.workflows import Workflow

_BACKGROUND_SECONDS = 30


def create_app(
    agents: Agent[Any] | Sequence[Agent[Any]] = (),
    *,
    workflows: Sequence[Any] = (),
    run_log: RunLog | None = None,
    token: str | None = None,
    authenticate: Callable[[Request], Any] | None = None,
    request_context: Callable[[Request], Any] | None = None,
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
    max_body_bytes: int = 64 * 1024 * 1024,
    send_timeout: float = DEFAULT_SEND_TIMEOUT,
    studio: bool = True,
) -> FastAPI:
    """An application to run, or to mount in your own. An agent's id is its name.

    `workflows` are served too. `run_log` records every run, and can be read over HTTP, except under `authenticate`.

    Without `token` or `authenticate`, the application answers only its own machine. `authenticate` gives a request's
    resource, or None to refuse the request. `request_context` gives the context of a request's runs, which lies over
    any context in the body. Both functions may be async.

    Each `allow_` keyword is off under `authenticate`, and on otherwise. `allow_instructions` lets a client read and set
    instructions, and `allow_request_context` set the context. `allow_options` lets it set a run's options, such as
    model settings, and `allow_edited_arguments` change a call that it approves. `allow_history` takes its word for
    earlier replies and tool results. `allow_state` lets it set a thread's metadata, and set and see a workflow's state.
    `allow_cloud_files` lets it name files by addresses such as `s3://`, which are read with the server's credentials.

    `max_runs` limits the runs at once in this process. `max_runs_per_resource` limits each resource's runs at once, and
    `max_runs_per_minute` the runs that each resource starts. `send_timeout` is how many seconds a client may stall.
    """
    if token is not None and not token.strip():
        raise ConfigError("The token is empty. Give one that is hard to guess, or none.")
    check_number("max_steps", max_steps, 1, whole=True)
    check_number("max_body_bytes", max_body_bytes, 1, whole=True)
    host = Host(
        agents=_by_id("agent", [(agent.name, agent) for agent in _check_agents(agents)]),
        workflows=_by_id("workflow", [(_workflow_id(workflow), workflow) for workflow in as_list(workflows)]),
        run_log=check_run_log(run_log),
        limits=_parse_limits(max_runs, max_runs_per_resource, max_runs_per_minute, send_timeout),
        request_context=request_context,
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
    app.include_router(agui_routes(host))
    app.include_router(memory_routes(host))
    app.include_router(workflow_routes(host))
    app.include_router(health_routes(host))
    if not host.has_end_users:
        app.include_router(run_routes(host))
    if studio:
        app.include_router(page_routes())
        app.include_router(studio_routes(host))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """At shutdown, wait until stopped runs are stored, and up to 30 seconds for scorers, observers and the run log.

    An application from `create_app` does this itself, unless it is mounted. Pass `lifespan=lifespan` to the FastAPI
    application that mounts it, or that calls `chat_response`.
    """
    yield
    await wait_for_jobs()
    hosts = _hosts_in(app)
    for host in hosts:
        for hook in host.on_shutdown:
            await hook()
    try:
        async with asyncio.timeout(_BACKGROUND_SECONDS):
            await wait_for_background()
            for host in hosts:
                if host.run_log:
                    await host.run_log.flush()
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


def _workflow_id(workflow: Any) -> str:
    """A `DurableWorkflow` has the id of its `flow`."""
    flow = getattr(workflow, "flow", workflow)
    check_type("Each workflow", flow, Workflow, "a Workflow or a DurableWorkflow")
    return str(flow.id)


def _check_agents(agents: Agent[Any] | Sequence[Agent[Any]]) -> list[Agent[Any]]:
    listed = as_list(agents)
    for agent in listed:
        check_type("Each agent", agent, Agent, "an Agent")
    return listed


def _by_id(kind: str, served: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    by_id = dict(served)
    if len(by_id) < len(served) or any(not name or "/" in name for name in by_id):
        raise ConfigError(f"Each {kind} needs a name of its own, without '/', since the name is part of its address.")
    return by_id


def _parse_limits(max_runs: int, at_once: int | None, per_minute: int | None, send_timeout: float) -> Limits:
    check_number("max_runs", max_runs, 1, whole=True)
    check_number("send_timeout", send_timeout, 0.01)
    if at_once is not None:
        check_number("max_runs_per_resource", at_once, 1, whole=True)
    if per_minute is not None:
        check_number("max_runs_per_minute", per_minute, 1, whole=True)
    quotas = ResourceQuotas(at_once, per_minute) if at_once or per_minute else None
    return Limits(max_runs=max_runs, quotas=quotas, send_timeout=send_timeout)


async def _reply_to_error(request: Request, error: Exception) -> Response:
    return explain(error).as_response()
