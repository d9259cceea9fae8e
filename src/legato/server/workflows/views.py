"""Showing a workflow's run: as one result, or as Mastra's records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from legato.errors import ConfigError, ResumeError
from legato.runs.executor import Handle
from legato.runs.journal import Page
from legato.runs.service import Service
from legato.server.protocols.mastra_workflows import WorkflowEncoder
from legato.server.replies import Failure, Json
from legato.server.responses import BodyStream, RunFailed, View, pages_until_idle
from legato.server.workflows.conflicts import Conflict
from legato.workflows import WorkflowResult
from legato.workflows.events import WorkflowFinished, WorkflowStarted


def _result_in(page: Page) -> WorkflowResult[Any]:
    assert page.outcome
    if page.outcome.error:
        raise RunFailed(page.outcome.error, page.ending)
    result: WorkflowResult[Any] = page.outcome.result
    return result


class WholeWorkflowResult(View):
    """Replies with the result."""

    stream_headers: Mapping[str, str] = {}

    def __init__(self, encoder: WorkflowEncoder) -> None:
        self._encoder = encoder

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> Response:
        """See `View`."""
        [page] = [page async for page in pages_until_idle(service, handle, is_one_leg=True) if page.outcome]
        if page.ending and page.ending.refusal:  # A guard or a sub-agent can refuse an answer only as the run goes on.
            raise ResumeError(page.ending.refusal)
        return Json(self._encoder.result(_result_in(page)))

    def refusal(self, error: Exception) -> Response | None:
        """See `View`."""
        return error.as_response() if isinstance(error, Conflict) else None


class Records(View):
    """Replies with the records of one leg. An observer gives an `offset`, and gets later legs too."""

    stream_headers: Mapping[str, str] = {
        "content-type": "text/plain; charset=utf-8",
        "x-content-type-options": "nosniff",
    }

    def __init__(self, encoder: WorkflowEncoder, offset: int | None = None) -> None:
        self._encoder = encoder
        self._is_observer = offset is not None
        self._to_skip = offset or 0

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> None:
        """See `View`."""
        if not handle.run.has_begun:
            return
        self._add(stream, self._encoder.start())
        await stream.flush()
        async for page in pages_until_idle(service, handle, is_one_leg=not self._is_observer):
            for event, happened_at in zip(page.events, page.times, strict=True):
                if not isinstance(event, WorkflowStarted | WorkflowFinished):
                    self._add(stream, self._encoder.event(event, happened_at))
            await stream.flush()
        refusal = page.ending.refusal if page.ending and not self._is_observer else None
        self._add(stream, self._encoder.failure(refusal) if refusal else self._encoder.finish(_result_in(page)))

    def _add(self, stream: BodyStream, record: str) -> None:
        if record and self._to_skip:
            self._to_skip -= 1
        else:
            stream.add(record)

    def ending_after(self, failure: Failure) -> str:
        """See `View`."""
        return self._encoder.failure(failure.message)

    def refusal(self, error: Exception) -> str | None:
        """See `View`. As in Mastra, a stream that cannot begin says so in its last record."""
        if isinstance(error, Conflict):
            return self._encoder.start() + self._encoder.failure(error.detail, error.code)
        return self._encoder.start() + self._encoder.failure(str(error)) if isinstance(error, ConfigError) else None
