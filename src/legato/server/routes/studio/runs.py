"""The run log, the runs under way, budgets and evaluations, as the studio shows them."""

import itertools
from collections import Counter
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec.structs import replace
from pydantic import Field

from legato._json import dumps, to_data
from legato.evals import Evaluation, compare
from legato.processors import Budget
from legato.runlog import RunLog, RunRecord, Span
from legato.runs.store.rows import ACTIVE, Filter
from legato.server.bodies import Body
from legato.server.host import Host
from legato.server.replies import Json
from legato.server.routes.runs import Chosen

_PER_PAGE = 50
_QUESTION_LENGTH = 200
_MOST_SPENDERS = 10
_MOST_CANDIDATES = 200


class StopRunBody(Body):
    """A run, by its agent or workflow and its id."""

    name: str
    run: str


class PeriodsBody(Body):
    """The times at which the page's hours or days begin, and the time at which the last one ends."""

    edges: list[datetime] = Field(max_length=200)


class ComparisonBody(Body):
    """Two saved evaluations, each as the text of its file."""

    before: str
    after: str


def add_run_routes(router: APIRouter, host: Host) -> None:
    """Add the routes."""
    service = host.serving.service

    async def read_run(run_id: str) -> RunRecord:
        record = await (await host.flushed_log()).run(run_id)
        if record is None:
            raise HTTPException(404, f"There is no run {run_id!r} in the log.")
        return record

    @router.get("/runs")
    async def list_runs(filters: Chosen, before: str | None = None) -> Response:
        records = await (await host.flushed_log()).runs(limit=_PER_PAGE + 1, before=before, **filters)
        page = records[:_PER_PAGE]
        rows = [{**_without_text(record).to_dict(), "question": _question_of(record)} for record in page]
        return Json({"runs": rows, "next": page[-1].key if len(records) > _PER_PAGE else None})

    @router.post("/periods")
    async def sum_periods(body: PeriodsBody, filters: Chosen) -> Response:
        """The page names its own days, since the log's are those of UTC."""
        opened, periods = await host.flushed_log(), []
        for start, end in itertools.pairwise(body.edges):
            filters["since"], filters["until"] = start, end
            periods.append([total.to_dict() for total in await opened.totals("agent", **filters)])
        return Json({"periods": periods})

    @router.get("/run")
    async def outline_run(run: str) -> Response:
        """Every request repeats the conversation before it, so all of a long run's text would be many megabytes."""
        record = await read_run(run)
        return Json(replace(record, spans=_outlines(record.spans)).to_dict())

    @router.get("/span")
    async def show_span(run: str, number: Annotated[int, Query(ge=1)]) -> Response:
        spans = list((await read_run(run)).walk())
        if number > len(spans):
            raise HTTPException(404, f"The run has only {len(spans)} spans.")
        return Json(to_data(replace(spans[number - 1], spans=[])))

    @router.get("/under-way")
    async def list_runs_under_way() -> Response:
        found = await service.select(Filter(statuses=ACTIVE), limit=_PER_PAGE)
        fields = ("id", "name", "kind", "status", "resource", "thread", "problem", "created_at")
        return Json({"runs": [{name: getattr(run, name) for name in fields} for run in found]})

    @router.post("/stop")
    async def stop_run(body: StopRunBody) -> Response:
        run = await service.find(body.run, name=body.name)
        return Json({"stopped": run is not None and await service.stop(run)})

    @router.get("/budgets")
    async def list_budgets() -> Response:
        guards = (guard for agent in host.agents.values() for guard in host.runner(agent).plan.input_processors)
        budgets = dict.fromkeys(guard for guard in guards if isinstance(guard, Budget))
        uses = [use for budget in budgets for use in await _uses_of(budget, await host.flushed_log())]
        return Json({"budgets": uses})

    @router.post("/comparison")
    async def compare_evaluations(body: ComparisonBody) -> Response:
        before, after = Evaluation.parse(body.before, "The baseline"), Evaluation.parse(body.after, "The new file")
        comparison = compare(after, before)
        sides = [
            {"agent": each.agent, "started_at": each.started_at, "means": each.means, "setup": each.setup.describe()}
            for each in (before, after)
        ]
        summary = comparison.describe_differences()
        return Json({"sides": sides, "summary": summary, "changes": comparison.to_dict()["changes"]})


async def _uses_of(budget: Budget, log: RunLog) -> list[dict[str, Any]]:
    """The log names those who have spent most lately, and the budget knows what it has counted for them."""
    lately = {"hour": "1h", "day": "25h", "month": "31d"}[budget.period]
    keys = [total.group for total in await log.totals(budget.per, since=lately) if total.group][:_MOST_CANDIDATES]
    spent = Counter({key: await budget.spent(key) for key in keys})
    return [
        {"key": key, "period": budget.period, "spent": str(amount), "cap": str(await budget.cap(key))}
        for key, amount in spent.most_common(_MOST_SPENDERS)
        if amount
    ]


def _question_of(record: RunRecord) -> str:
    if record.kind != "agent":
        return "" if record.input is None else dumps(record.input)[:_QUESTION_LENGTH]
    said = [message for message in record.input or () if message["role"] == "user"]
    return " ".join(part.get("text", "") for message in said[-1:] for part in message["parts"])[:_QUESTION_LENGTH]


def _without_text(record: RunRecord) -> RunRecord:
    return replace(record, input=None, output=None, spans=[])


def _outlines(spans: list[Span]) -> list[Span]:
    return [replace(span, input=None, output=None, request=None, spans=_outlines(span.spans)) for span in spans]
