"""What only the studio needs. These routes change with the page, and are no part of the public API."""

from fastapi import APIRouter

from legato.server.host import Host
from legato.server.routes.studio.changes import add_change_routes
from legato.server.routes.studio.chat import add_chat_routes
from legato.server.routes.studio.knowledge import add_knowledge_routes
from legato.server.routes.studio.runs import add_run_routes
from legato.server.routes.studio.steps import add_step_routes


def studio_routes(host: Host) -> APIRouter:
    """The router. End users get no route that shows a prompt, a document or another person's run."""
    router = APIRouter(prefix="/api/studio", include_in_schema=False)
    for add_routes in (add_chat_routes, add_change_routes, add_step_routes):
        add_routes(router, host)
    if not host.has_end_users:
        add_run_routes(router, host)
        add_knowledge_routes(router, host)
    return router
