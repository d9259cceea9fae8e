"""The routes that a load balancer asks. They need no credentials, so they tell nothing but yes or no."""

import asyncio

from fastapi import APIRouter, Response

from legato._tasks import log
from legato.errors import LegatoError
from legato.memory.serving import is_served
from legato.server.host import Host
from legato.server.replies import Json
from legato.server.reply_models import Success
from legato.storage import Database

_PING_SECONDS = 2.0


def health_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(tags=["health"])

    @router.get("/health", summary="Whether the process is up", response_model=Success)
    @router.get("/api/health", summary="Whether the process is up", response_model=Success)
    async def health() -> Response:
        return Json({"success": True})

    not_ready = {"description": "A store did not answer in time."}

    @router.get("/ready", summary="Whether the stores answer", response_model=Success, responses={503: not_ready})
    @router.get("/api/ready", summary="Whether the stores answer", response_model=Success, responses={503: not_ready})
    async def ready() -> Response:
        databases = {agent.memory.served.database for agent in host.agents.values() if is_served(agent.memory)}
        databases |= {store.database for store in host.serving.service.stores}
        if all(await asyncio.gather(*map(_answers, databases))):
            return Json({"success": True})
        return Json({"success": False, "error": "A store does not answer. The server's log has the cause."}, 503)

    return router


async def _answers(database: Database) -> bool:
    try:
        await database.ping(_PING_SECONDS)
    except LegatoError as error:
        log.warning("The server is not ready: %s", error)
        return False
    return True
