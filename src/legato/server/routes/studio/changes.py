"""The request with which a view waits for news of its runs, whichever process has them."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from legato.runs.store.rows import Filter
from legato.server.access.caller import caller_of, resource_of
from legato.server.host import Host
from legato.server.replies import Json
from legato.server.routes.approvals import waits_for

_LONGEST_WAIT_SECONDS = 10  # A server that is told to stop waits for its open requests.
_LOOK_SECONDS = 0.2
_MOST_RUNS = 100


def add_change_routes(router: APIRouter, host: Host) -> None:
    """Each route answers with a `version` as soon as that differs from `seen`."""
    service = host.serving.service

    async def next_version(request: Request, seen: str, look: Callable[[], Awaitable[object]]) -> Response:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            version = hashlib.sha256(repr(await look()).encode()).hexdigest()[:16]
            is_over = time.monotonic() > deadline or host.serving.is_closing or await request.is_disconnected()
            if version != seen or is_over:
                return Json({"version": version})
            await asyncio.sleep(_LOOK_SECONDS)

    async def standing(wanted: Filter, run_id: str | None) -> object:
        newest = await service.select(wanted, limit=5)
        unended = await service.select(replace(wanted, statuses=("queued", "running", "waiting")), limit=_MOST_RUNS)
        states = [(run.key, run.status, run.leg, run.problem, run.wake_at) for run in (*newest, *unended)]
        shown = await service.find(run_id, name=wanted.name, kind="workflow") if run_id else None
        return states, shown and wanted.resource in (None, shown.resource) and (shown.status, shown.batches)

    @router.get("/changes")
    async def runs_changed(
        request: Request, seen: str = "", name: str | None = None, resource: str | None = None, run: str | None = None
    ) -> Response:
        """With `run`, each event of that workflow's run is news too."""
        wanted = Filter(name=name, resource=resource_of(request, resource))
        return await next_version(request, seen, partial(standing, wanted, run))

    @router.get("/inbox-changes")
    async def inbox_changed(request: Request, seen: str = "") -> Response:
        async def open_waits() -> object:
            return [(wait.id, wait.problem) for wait in await waits_for(host, caller_of(request))]

        return await next_version(request, seen, open_waits)
