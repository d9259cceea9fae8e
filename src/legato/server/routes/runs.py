"""The routes that read the run log. They show every resource's prompts, so end users do not get them."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from legato._json import dumps
from legato.evals import cases_from_log
from legato.observing.log.filters import Filters, parse_rating_tests
from legato.runlog import RunLog
from legato.server.host import Host
from legato.server.replies import Json

Limit = Annotated[int, Query(ge=1, le=1000)]
Time = Annotated[str | None, Query(description="An ISO 8601 time, or an age such as 30m, 12h or 7d.")]


Tests = Annotated[list[str] | None, Query(description="Such as thumbs=0, stars<3, or just a name.")]


async def _parse_filters(
    *,
    agent: str | None = None,
    resource: str | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    run_id: str | None = None,
    status: str | None = None,
    finish_reason: str | None = None,
    since: Time = None,
    until: Time = None,
    text: str | None = None,
    feedback: Tests = None,
    score: Tests = None,
    evaluations: bool = False,
) -> Filters:
    """An empty value, as a form sends it, is no filter."""
    return Filters(
        agent=agent or None,
        resource=resource or None,
        tenant=tenant or None,
        status=status or None,
        text=text or None,
        feedback=parse_rating_tests(filter(str.strip, feedback or ())),  # A form sends its empty fields too.
        score=parse_rating_tests(filter(str.strip, score or ())),
        evaluations=evaluations,
        thread=thread or None,
        run_id=run_id or None,
        finish_reason=finish_reason or None,
        since=since or None,
        until=until or None,
    )


Chosen = Annotated[Filters, Depends(_parse_filters)]


def run_routes(host: Host) -> APIRouter:
    """The router."""
    router = APIRouter(prefix="/api", tags=["runs"])

    Log = Annotated[RunLog, Depends(host.flushed_log)]

    @router.get("/runs", summary="Logged runs, newest first, without their text and spans")
    async def list_runs(log: Log, filters: Chosen, limit: Limit = 50, before: str | None = None) -> Response:
        records = await log.runs(limit=limit + 1, before=before or None, spans=False, **filters)
        page = records[:limit]
        next_page = page[-1].key if len(records) > limit else None
        return Json({"runs": [record.to_dict() for record in page], "next": next_page})

    @router.get("/runs/{run_id:path}", summary="One run with its spans, by its run id or its key")
    async def show_run(log: Log, run_id: str) -> Response:
        record = await log.run(run_id)
        if record is None:
            raise HTTPException(404, f"There is no run {run_id!r}.")
        return Json(record.to_dict())

    @router.get("/run-totals", summary="Runs, failures, tokens, cost and time for each group of runs")
    async def sum_runs(log: Log, filters: Chosen, by: str = "day") -> Response:
        totals = await log.totals(by, **filters)
        return Json({"by": by.strip().lower(), "totals": [total.to_dict() for total in totals]})

    @router.get("/run-cases", summary="Logged runs as cases for an evaluation, in JSON Lines")
    async def export_runs(log: Log, filters: Chosen, limit: Limit = 1000, expect_answers: bool = False) -> Response:
        cases = await cases_from_log(log, limit=limit, expect_answers=expect_answers, **filters)
        lines = [dumps(case.to_dict()) + "\n" for case in cases]
        headers = {"content-disposition": 'attachment; filename="cases.jsonl"'}
        return Response("".join(lines), media_type="application/x-ndjson", headers=headers)

    return router
