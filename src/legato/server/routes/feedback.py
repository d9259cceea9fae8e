"""Mastra's routes for feedback and scores, on the run log. Mastra's `traceId` is the run's id."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import ConfigDict, Field, StrictBool

from legato._json import loads
from legato.errors import ConfigError
from legato.observing.log.log import read_ratings
from legato.observing.log.ratings import RatedRun, RatingFilter
from legato.observing.log.records import Feedback, LoggedScore
from legato.runlog import RunLog
from legato.server import reply_models
from legato.server.access.caller import Caller, caller_of, owns, resource_of, tenant_of
from legato.server.bodies import Body, Id
from legato.server.data import Data
from legato.server.host import Host
from legato.server.replies import Json


class _Described(Body):
    """Mastra's client may describe a rating with many more fields. The log knows those of the run itself."""

    model_config = ConfigDict(extra="ignore")


class GivenFeedback(_Described):
    """What a person says of a run. `runId` or `traceId` names the run."""

    feedback_type: Id = Field(examples=["thumbs"])
    value: StrictBool | int | float | str = Field(examples=[0])
    comment: str | None = None
    run_id: Id | None = None
    trace_id: Id | None = None
    feedback_user_id: Id | None = Field(None, description="Under `authenticate`, this is always the caller.")


class FeedbackBody(Body):
    """Feedback to store."""

    feedback: GivenFeedback


class GivenScore(_Described):
    """A scorer's verdict on a run."""

    run_id: Id
    scorer_id: Id
    score: float
    reason: str | None = None


class ScoreBody(Body):
    """A score to store."""

    score: GivenScore


class _Page:
    def __init__(
        self,
        page: Annotated[int, Query(ge=0, le=1_000_000)] = 0,
        per_page: Annotated[int, Query(alias="perPage", ge=1, le=1000)] = 10,
    ) -> None:
        self.number = page
        self.size = per_page

    async def read(self, log: RunLog, wanted: RatingFilter) -> tuple[list[RatedRun], Data]:
        start = self.number * self.size
        found, total = await read_ratings(log, wanted, offset=start, limit=self.size)
        return found, {"total": total, "page": self.number, "perPage": self.size, "hasMore": start + self.size < total}


Page = Annotated[_Page, Depends()]


def _filter(alias: str) -> object:
    return Query(alias=alias, max_length=2000)


def feedback_routes(host: Host) -> APIRouter:
    """The router. An end user rates only their own runs, and lists only what they have said."""
    router = APIRouter(prefix="/api/observability/feedback", tags=["feedback"])

    @router.post(
        "", summary="Rate a run. The same type and user replace the earlier value", response_model=reply_models.Success
    )
    async def add_feedback(body: FeedbackBody, request: Request) -> Response:
        given, caller = body.feedback, caller_of(request)
        run_id = given.run_id or given.trace_id
        if run_id is None:
            raise ConfigError("Name the run, with runId or traceId.", field="feedback")
        author = caller.resource if caller else given.feedback_user_id
        for log, key in await _records_of(host, run_id, caller):
            await log.add_feedback(key, given.value, name=given.feedback_type, comment=given.comment, by=author)
        return Json({"success": True})

    @router.get("", summary="List feedback, newest run first", response_model=reply_models.FeedbackPage)
    async def list_feedback(
        request: Request,
        page: Page,
        *,
        names: Annotated[str | None, _filter("feedbackType")] = None,
        run_id: Annotated[str | None, _filter("runId")] = None,
        trace_id: Annotated[str | None, _filter("traceId")] = None,
        agent: Annotated[str | None, _filter("entityName")] = None,
        thread: Annotated[str | None, _filter("threadId")] = None,
        resource: Annotated[str | None, _filter("resourceId")] = None,
        tenant: Annotated[str | None, _filter("organizationId")] = None,
        author: Annotated[str | None, _filter("feedbackUserId")] = None,
    ) -> Response:
        wanted = RatingFilter(
            "feedback",
            names=_parse_names(names),
            run_id=run_id or trace_id,
            agent=agent,
            thread=thread,
            resource=resource_of(request, resource),
            tenant=tenant_of(request, tenant),
            author=resource_of(request, author),
        )
        found, pagination = await page.read(host.first_log(), wanted)
        return Json({"feedback": list(map(_rating_data, found)), "pagination": pagination})

    return router


def score_routes(host: Host) -> APIRouter:
    """The router, for a server without end users."""
    router = APIRouter(prefix="/api/scores", tags=["feedback"])

    async def listed(page: _Page, wanted: RatingFilter) -> Response:
        found, pagination = await page.read(host.first_log(), wanted)
        return Json({"scores": list(map(_rating_data, found)), "pagination": pagination})

    @router.post("", summary="Store a score of a run", response_model=reply_models.SavedScore)
    async def save_score(body: ScoreBody) -> Response:
        given = body.score
        for log, key in await _records_of(host, given.run_id, None):
            await log.add_score(key, given.score, name=given.scorer_id, reason=given.reason)
        return Json({"score": given.model_dump(by_alias=True)})

    @router.get("/run/{run_id}", summary="List a run's scores", response_model=reply_models.ScorePage)
    async def scores_of_run(run_id: str, page: Page) -> Response:
        return await listed(page, RatingFilter("score", run_id=run_id))

    @router.get("/scorer/{scorer_id}", summary="List a scorer's scores", response_model=reply_models.ScorePage)
    async def scores_of_scorer(
        scorer_id: str, page: Page, agent: Annotated[str | None, _filter("entityId")] = None
    ) -> Response:
        return await listed(page, RatingFilter("score", names=[scorer_id], agent=agent))

    @router.get(
        "/entity/{kind}/{name}", summary="List an agent's or a workflow's scores", response_model=reply_models.ScorePage
    )
    async def scores_of_entity(kind: str, name: str, page: Page) -> Response:
        return await listed(page, RatingFilter("score", agent=name))

    return router


async def _records_of(host: Host, run_id: str, caller: Caller | None) -> list[tuple[RunLog, str]]:
    """Each log that has this run of the caller's, with the key of its record. Raises a 404 if none has it."""
    host.first_log()
    found = []
    for log in host.logs:
        await log.flush(scores=False)
        records = await log.runs(run_id=run_id, resource=caller.resource if caller else None, limit=1, spans=False)
        if records:
            found.append((log, records[0].key))
    if found:
        return found
    # Another process may not have logged the run yet.
    run = await host.serving.service.find(run_id, kind="agent") or await host.serving.service.find(run_id)
    if run is None or not owns(caller, run.resource) or await host.first_log().run(run_id):
        raise HTTPException(404, f"There is no run {run_id!r}.")
    return [(host.first_log(), run_id)]


def _parse_names(given: str | None) -> list[str]:
    """The client sends several names as JSON."""
    if given and given.startswith("["):
        try:
            return [str(name) for name in loads(given)][:100]
        except ValueError:
            raise ConfigError("It is neither a name nor a JSON list of names.", field="feedbackType") from None
    return [given] if given else []


def _rating_data(rated: RatedRun) -> Data:
    about = {"runId": rated.run_id, "traceId": rated.run_id, "threadId": rated.thread, "resourceId": rated.resource}
    about |= {"entityId": rated.agent, "entityName": rated.agent, "organizationId": rated.tenant}
    match rated.rating:
        case Feedback(name=name, value=value, comment=comment, by=by, added_at=added_at):
            shown = int(value) if isinstance(value, bool) else value
            said = {"feedbackType": name, "value": shown, "comment": comment, "feedbackUserId": by}
            return {**about, **said, "timestamp": added_at}
        case LoggedScore(scorer_id=scorer_id, score=score, reason=reason):
            created_at = datetime.fromtimestamp(rated.started_at / 1e6, UTC)
            return {**about, "scorerId": scorer_id, "score": score, "reason": reason, "createdAt": created_at}
