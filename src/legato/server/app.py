"""`create_app`."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from legato._checks import as_list, check_number, check_type
from legato._tasks import wait_for_background
from legato.agent import Agent
from legato.errors import ConfigError, LegatoError
from legato.server import openapi
from legato.server.agent_routes import agent_routes
from legato.server.gate import Gate, host_name
from legato.server.host import Host
from legato.server.memory_routes import memory_routes
from legato.server.replies import Json, bad_request, failure

_STUDIO = Path(__file__).with_name("studio")
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# pydantic puts the member of a union that it tried in an error's path.
_MEMBER = re.compile(r"str|bool|constrained-\w+|[\w-]+\[.*\]|ThreadBody|MessageId|Off")


def create_app(
    agents: Agent | Sequence[Agent],
    *,
    token: str | None = None,
    authenticate: Callable[[Request], Any] | None = None,
    request_context: Callable[[Request], Any] | None = None,
    allowed_origins: Sequence[str] = (),
    allowed_hosts: Sequence[str] = (),
    max_steps: int = 20,
    max_runs: int = 256,
    max_body_bytes: int = 64 * 1024 * 1024,
    studio: bool = True,
) -> FastAPI:
    """An application to run, or to mount in your own. An agent's id is its name.

    Without `token` or `authenticate` it answers only its own machine. `authenticate` gives a request's resource, or
    None to refuse it. `request_context` gives the context of its runs, over any that the body has. Both may be async.
    """
    listed = as_list(agents)
    for agent in listed:
        check_type("Each agent", agent, Agent, "an Agent")
    named = {agent.name: agent for agent in listed}
    if not listed or len(named) < len(listed) or any("/" in name or not name for name in named):
        raise ConfigError("Serve at least one agent, each with a name of its own that has no '/': Agent(name=...).")
    if token is not None and not token.strip():
        raise ConfigError("The token is empty. Give one that is hard to guess, or none.")
    for name, limit in (("max_steps", max_steps), ("max_runs", max_runs), ("max_body_bytes", max_body_bytes)):
        check_number(name, limit, 1, whole=True)

    # FastAPI's own pages for the docs load their scripts from elsewhere.
    app = FastAPI(title="Legato", version=version("legato"), lifespan=_lifespan, docs_url=None, redoc_url=None)
    host = Host(named, request_context, max_steps, max_runs)
    app.include_router(agent_routes(host))
    app.include_router(memory_routes(host))
    for path in ("/health", "/api/health"):
        app.add_api_route(path, _health, summary="Whether the server is up")
    for file in _STUDIO.iterdir() if studio else ():
        _add_file(app, {"index.html": "/", "docs.html": "/docs"}.get(file.name, f"/studio/{file.name}"), file)
    for kind in (LegatoError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)

    def document() -> dict[str, Any]:
        made = FastAPI.openapi(app)
        openapi.complete(made, has_token=bool(token))
        return made

    app.openapi = document  # type: ignore[method-assign]

    origins = [origin.strip().lower().rstrip("/") for origin in as_list(allowed_origins)]
    hosts = [host_name(name) for name in as_list(allowed_hosts)]
    app.add_middleware(Gate, token and token.strip(), authenticate, hosts, origins, max_body_bytes)
    if origins:
        cors: Any = {"allow_methods": ["*"], "allow_headers": ["*"], "allow_credentials": "*" not in origins}
        app.add_middleware(CORSMiddleware, allow_origins=origins, **cors)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    await wait_for_background()


async def _health() -> Response:
    return Json({"success": True})


def _add_file(app: FastAPI, path: str, file: Path) -> None:
    @app.get(path, include_in_schema=False)
    async def serve() -> Response:
        return FileResponse(file, headers=_PAGE_HEADERS, media_type=_MEDIA_TYPES[file.suffix])


async def _refuse(request: Request, error: Exception) -> Response:
    if not isinstance(error, RequestValidationError):
        return failure(error)
    issues: dict[str, list[str]] = {}
    for found in error.errors()[:20]:
        field = ".".join(str(step) for step in found["loc"][1:] if not _MEMBER.fullmatch(str(step))) or "body"
        said = (
            "There is no such field, or a client cannot set it" if found["type"] == "extra_forbidden" else found["msg"]
        )
        issues.setdefault(field, []).append(said)
    return bad_request({field: ", or: ".join(said) for field, said in issues.items()})
