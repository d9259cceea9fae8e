"""A response that does work, such as an agent's or a workflow's run. The work lasts only while the client listens."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Literal
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from legato._tasks import log, wait_until_done
from legato.server.limits import Limits
from legato.server.logs import RunLabels, current_labels
from legato.server.protocols.sse import EVENT_STREAM
from legato.server.replies import Failure, explain

Headers = list[tuple[bytes, bytes]]
_UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_under_way: dict[JobResponse, asyncio.Task[object]] = {}
"""The responses whose jobs are running in this process, each with the task of its request."""


class ClientStalled(Exception):
    """The client has read nothing for as long as the send timeout allows."""


class BodyStream:
    """The body of a streamed reply. The status and the headers go out with the first `flush`."""

    def __init__(self, send: Send, headers: Headers) -> None:
        self.has_started = False
        self._send = send
        self._headers = headers
        self._unsent: list[str] = []
        self._sending_since: float | None = None

    @property
    def seconds_blocked(self) -> float:
        """How long the current write has waited for the client. Asking this is cheaper than a timer for each write."""
        return 0.0 if self._sending_since is None else time.monotonic() - self._sending_since

    def add(self, text: str) -> None:
        """Add to what the next `flush` sends."""
        self._unsent.append(text)

    async def flush(self, *, is_last: bool = False) -> None:
        """Send what was added, in one write."""
        self._sending_since = time.monotonic()
        if not self.has_started:
            self.has_started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": self._headers})
        body = "".join(self._unsent).encode()
        if body or is_last:
            await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})
        self._unsent.clear()
        self._sending_since = None


class Job(ABC):
    """The work behind one response."""

    labels: RunLabels
    stream_headers: Mapping[str, str] = EVENT_STREAM

    @abstractmethod
    async def run(self, stream: BodyStream) -> Response | None:
        """Do the work. Either give the whole reply, or write to `stream` and give None."""

    @property
    @abstractmethod
    def had_effects(self) -> bool:
        """After a failure: whether sending the same request again might repeat something."""

    @abstractmethod
    def ending_after(self, message: str) -> str:
        """The text that ends a stream which failed after it had started."""


class JobResponse(Response):
    """Runs a job within the limits. A failure gets a status of its own, unless the stream has started."""

    def __init__(self, job: Job, limits: Limits) -> None:
        super().__init__()
        del self.headers["content-length"]
        self.headers["x-run-id"] = quote(job.labels.run_id, errors="replace")
        self.job = job
        self.limits = limits
        self._work: asyncio.Task[Response | None] | None = None

    def abort(self) -> None:
        """Stop the job, and tell its client so."""
        if self._work is not None:
            self._work.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_task = asyncio.current_task()
        assert request_task
        _under_way[self] = request_task
        token = current_labels.set(self.job.labels)
        try:
            await self._respond(scope, receive, send)
        except ClientStalled:
            log.warning("The client read nothing for %g s (send_timeout), so it was dropped", self.limits.send_timeout)
        finally:
            current_labels.reset(token)
            del _under_way[self]
        if self.background:
            await self.background()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        job = self.job
        stream_headers = {**job.stream_headers, **_UNBUFFERED}
        encoded = [(name.encode(), value.encode()) for name, value in stream_headers.items()]
        stream = BodyStream(send, [*self.raw_headers, *encoded])
        began = time.monotonic()

        outcome = await self._outcome(stream, receive)
        status = outcome.status if isinstance(outcome, Failure) else 200
        log.info("The request ended with status %d after %.3f s", status, time.monotonic() - began)

        if isinstance(outcome, Failure) and stream.has_started:
            stream.add(job.ending_after(outcome.message))
            outcome = None
        if outcome is None:
            try:
                async with asyncio.timeout(self.limits.send_timeout):
                    await stream.flush(is_last=True)
            except TimeoutError:
                raise ClientStalled from None
            return
        reply = outcome.as_response(job.labels.run_id) if isinstance(outcome, Failure) else outcome
        reply.raw_headers += self.raw_headers
        await reply(scope, receive, send)

    async def _outcome(self, stream: BodyStream, receive: Receive) -> Response | Failure | None:
        """The job's own reply, or why there is none. When this returns, the job has stored what it finished."""
        try:
            with ExitStack() as slot:
                slot.enter_context(self.limits.slot(self.job.labels.resource))
                work = self._work = asyncio.create_task(self.job.run(stream))
                departure = asyncio.create_task(_wait_for_disconnect(receive))
                try:
                    interruption = await self._watch(work, departure, stream)
                finally:
                    work.cancel()
                    departure.cancel()
                    slot.close()  # At once: the client may ask again while its run is still being stored.
                    with suppress(asyncio.CancelledError):
                        await wait_until_done(work, departure)
            if not work.cancelled():
                return work.result()
        except ClientStalled:
            raise
        except Exception as error:
            return explain(error, had_effects=self.job.had_effects)
        if interruption == "departure":
            return Failure(499, "The client closed the connection.")
        if interruption == "shutdown":
            return self._shutdown_failure()
        return Failure(424, "The run was aborted.")

    async def _watch(
        self, work: asyncio.Task[Response | None], departure: asyncio.Task[None], stream: BodyStream
    ) -> Literal["departure", "shutdown"] | None:
        """Wait until the work ends, or give the reason to stop it."""
        while not work.done():
            if departure.done():
                return "departure"
            patience = self.limits.send_timeout - stream.seconds_blocked
            if patience <= 0:
                raise ClientStalled
            try:
                await asyncio.wait([work, departure], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:  # This is how uvicorn ends the grace. The client still gets an answer.
                return "shutdown"
        return None

    def _shutdown_failure(self) -> Failure:
        log.warning("The run was stopped, because the server is shutting down")
        if self.job.had_effects:
            return Failure(424, "The server shut down during the run, which had had effects. Do not send it again.")
        return Failure(503, "The server shut down before the run had any effect.", headers={"retry-after": "1"})


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def stop_jobs(limits: Limits, agent: str, run_id: str, resource: str | None) -> bool:
    """Abort this run of the application that has these limits. A `resource` of None may abort anyone's run."""
    found = False
    for response in _under_way.copy():
        labels = response.job.labels
        is_the_run = response.limits is limits and (labels.agent, labels.run_id) == (agent, run_id)
        if is_the_run and resource in (None, labels.resource):
            response.abort()
            found = True
    return found


async def wait_for_jobs() -> None:
    """Wait until every job on this event loop has stored what it finished, and has answered its client."""
    loop = asyncio.get_running_loop()
    tasks = [task for task in _under_way.copy().values() if task.get_loop() is loop]
    if tasks:
        await asyncio.wait(tasks)
