"""Trying a search of an agent's documents."""

from dataclasses import asdict

from fastapi import APIRouter, HTTPException, Response

from legato.server.bodies import Body, Id
from legato.server.host import Host
from legato.server.replies import Json
from legato.tools.documents import DocumentSearch


class SearchBody(Body):
    """A search by one tool of one agent, for one owner."""

    agent: str
    tool: str
    query: str
    resource: Id | None = None
    tenant: Id | None = None


def search_tools(host: Host, agent_id: str) -> dict[str, DocumentSearch]:
    """An agent's own tools that search a `Knowledge`."""
    tools = host.runner(host.agent(agent_id)).plan.tools
    return {tool.name: tool for tool in tools if isinstance(tool, DocumentSearch)}


def add_knowledge_routes(router: APIRouter, host: Host) -> None:
    """Add the route."""

    @router.post("/search")
    async def search(body: SearchBody) -> Response:
        tool = search_tools(host, body.agent).get(body.tool)
        if tool is None:
            raise HTTPException(404, f"The agent {body.agent!r} has no search named {body.tool!r}.")
        hits = await tool.search(body.query, resource=body.resource, tenant=body.tenant)
        return Json({"hits": [{**asdict(hit), "title": hit.source.title} for hit in hits]})
