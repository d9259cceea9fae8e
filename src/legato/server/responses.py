"""A response that shows a run. The run belongs to `Runs`, and learns from here only whether its client is there."""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Literal
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from legato._tasks import log, wait_until_done
from legato.errors import RunInterruptedError
from legato.runs.executor import Handle
from legato.runs.host.attendance import Attendance
from legato.runs.journal import Ending, Page
from legato.runs.service import Service
from legato.server.logs import RunLabels, current_labels
from legato.server.protocols.sse import EVENT_STREAM
from legato.server.replies import Failure, explain
from legato.server.serving import Serving

Headers = list[tuple[bytes, bytes]]
Begin = Callable[[Attendance], Awaitable[Handle]]
KEEP_ALIVE_SECONDS = 15.0
_UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_COMMENT = ": keep-alive\n\n"
_requests: set[asyncio.Task[object]] = set()


class ClientStalled(Exception):
    """The client has read nothing for as long as the send timeout allows."""


class BodyStream:
    """The body of a streamed reply. The status and the headers go out with the first `flush`."""

    def __init__(self, send: Send, headers: Headers) -> None:
        self.has_started = False
        self._send = send
        self._headers = headers
        self._unsent: list[str] = []
        self._writing = asyncio.Lock()
        self._sending_since: float | None = None
        self._sent_at = time.monotonic()

    @property
    def seconds_silent(self) -> float:
        """How long ago the last write ended. It is 0 during a write."""
        return time.monotonic() - self._sent_at if self._sending_since is None else 0.0

    @property
    def seconds_blocked(self) -> float:
        """How long the current write has waited for the client. Asking this is cheaper than a timer for each write."""
        return 0.0 if self._sending_since is None else time.monotonic() - self._sending_since

    def add(self, text: str) -> None:
        """Add to what the next `flush` sends."""
        self._unsent.append(text)

    async def flush(self, *, is_last: bool = False) -> None:
        """Send what was added, in one write."""
        async with self._writing:
            await self._write(is_last=is_last)

    async def _write(self, *, is_last: bool) -> None:
        self._sending_since = time.monotonic()
        if not self.has_started:
            self.has_started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": self._headers})
        body = "".join(self._unsent).encode()
        self._unsent.clear()
        if body or is_last:
            await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})
        self._sending_since = None
        self._sent_at = time.monotonic()


class RunFailed(Exception):
    """A leg has ended with an error, which its host has logged."""

    def __init__(self, error: BaseException, ending: Ending | None) -> None:
        self.error = error
        self.had_effects = ending is not None and ending.had_effects


class View(ABC):
    """Shows runs in one format."""

    stream_headers: Mapping[str, str] = EVENT_STREAM

    @abstractmethod
    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> Response | None:
        """Either give the whole reply, or write to `stream` and give None. Raises `RunFailed`."""

    def ending_after(self, failure: Failure) -> str:
        """The text that ends a stream which failed after it had started."""
        return ""

    def refusal(self, error: Exception) -> Response | str | None:
        """The format's own reply to a leg that could not begin, or the text of a stream that says so, if it has one."""
        return None


async def pages_until_idle(service: Service, handle: Handle, *, is_one_leg: bool) -> AsyncIterator[Page]:
    """The pages of the handle's leg, and perhaps of later legs. The last page always has an outcome."""
    reader = service.reader(handle)
    last = None
    async for page in reader.pages():
        last = page
        yield page
        if page.outcome and is_one_leg:
            return
    if last is None or last.outcome is None:  # The run was ended from outside, as after a crash.
        ending, outcome = await service.outcome(await service.refreshed(reader.run))
        yield Page(reader.run.leg, 0, [], [], ending=ending, outcome=outcome)


class RunResponse(Response):
    """Begins a leg, and shows it. A failure gets a status of its own, unless the stream has started."""

    def __init__(self, serving: Serving, labels: RunLabels, view: View, begin: Begin) -> None:
        super().__init__()
        del self.headers["content-length"]
        self.headers["x-run-id"] = quote(labels.run_id, errors="replace")
        self._serving = serving
        self._labels = labels
        self._view = view
        self._begin = begin
        self._handle: Handle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_task = asyncio.current_task()
        assert request_task
        _requests.add(request_task)
        token = current_labels.set(self._labels)
        try:
            await self._respond(scope, receive, send)
        except ClientStalled:
            seconds = self._serving.send_timeout
            log.warning("The client read nothing for %g s (send_timeout), so it was dropped", seconds)
        finally:
            current_labels.reset(token)
            _requests.discard(request_task)
        if self.background:
            await self.background()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        stream_headers = {**self._view.stream_headers, **_UNBUFFERED}
        encoded = [(name.encode(), value.encode()) for name, value in stream_headers.items()]
        stream = BodyStream(send, [*self.raw_headers, *encoded])
        began = time.monotonic()

        outcome = await self._outcome(stream, receive)
        status = outcome.status if isinstance(outcome, Failure) else 200
        log.info("The request ended with status %d after %.3f s", status, time.monotonic() - began)

        if isinstance(outcome, Failure) and stream.has_started:
            stream.add(self._view.ending_after(outcome))
            outcome = None
        if outcome is None:
            try:
                async with asyncio.timeout(self._serving.send_timeout):
                    await stream.flush(is_last=True)
            except TimeoutError:
                raise ClientStalled from None
            return
        reply = outcome.as_response(self._labels.run_id) if isinstance(outcome, Failure) else outcome
        reply.raw_headers += self.raw_headers
        await reply(scope, receive, send)

    async def _outcome(self, stream: BodyStream, receive: Receive) -> Response | Failure | None:
        """The view's own reply, or why there is none."""
        work = asyncio.create_task(self._attend(stream))
        departure = asyncio.create_task(_wait_for_disconnect(receive))
        try:
            interruption = await self._watch(work, departure, stream)
            if interruption == "shutdown" and self._handle and self._handle.leg:
                self._handle.leg.interrupt()  # Once the work is cancelled, the client would count as gone.
        finally:
            work.cancel()
            departure.cancel()
            with suppress(asyncio.CancelledError):
                await wait_until_done(work, departure)
        if work.cancelled():
            return (
                Failure(499, "The client closed the connection.")
                if interruption == "departure"
                else await self._cut(stream)
            )
        try:
            return work.result()
        except RunFailed as failed:
            return _failure_of(failed)
        except Exception as error:
            return explain(error, had_effects=self._handle is not None)

    async def _attend(self, stream: BodyStream) -> Response | None:
        attendance = self._serving.new_attendance()
        try:
            try:
                handle = self._handle = await self._begin(attendance)
            except Exception as error:
                return self._refuse(stream, error)
            async with AsyncExitStack() as stack:
                if not attendance.is_bound and handle.settled is None:  # Another request has begun the leg.
                    await stack.enter_async_context(self._serving.service.attending(handle.run))
                return await self._show(stream, handle)
        finally:
            attendance.leave()

    def _refuse(self, stream: BodyStream, error: Exception) -> Response | None:
        reply = self._view.refusal(error)
        if reply is None:
            raise error
        if isinstance(reply, Response):
            return reply
        stream.add(reply)
        return None

    async def _show(self, stream: BodyStream, handle: Handle) -> Response | None:
        showing = self._view.show(stream, self._serving.service, handle)
        if handle.settled is None:
            return await showing
        # A durable run that this process cannot go on with stays queued, so its events would never end.
        tasks = [asyncio.ensure_future(showing), asyncio.ensure_future(handle.settled())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if tasks[1].done():
                tasks[1].result()
            return await tasks[0]
        finally:
            for task in tasks:
                task.cancel()
            await wait_until_done(*tasks)

    async def _watch(
        self, work: asyncio.Task[Response | None], departure: asyncio.Task[None], stream: BodyStream
    ) -> Literal["departure", "shutdown"] | None:
        """Wait until the work ends, or give the reason to stop it."""
        takes_comments = self._view.stream_headers.get("content-type") == EVENT_STREAM["content-type"]
        while not work.done():
            if departure.done():
                return "departure"
            patience = self._serving.send_timeout - stream.seconds_blocked
            if patience <= 0:
                raise ClientStalled
            try:
                if takes_comments:
                    patience = min(patience, await self._keep_alive(stream))
                await asyncio.wait([work, departure], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:  # This is how uvicorn ends the grace. The client still gets an answer.
                return "shutdown"
        return None

    async def _keep_alive(self, stream: BodyStream) -> float:
        """Proxies close a connection that is silent. Gives the seconds until the next comment may be due."""
        if stream.seconds_silent >= KEEP_ALIVE_SECONDS:
            stream.add(_COMMENT)
            try:
                async with asyncio.timeout(self._serving.send_timeout):
                    await stream.flush()
            except TimeoutError:
                raise ClientStalled from None
        return KEEP_ALIVE_SECONDS - stream.seconds_silent

    async def _cut(self, stream: BodyStream) -> Failure | None:
        """The server's grace is over."""
        leg = self._handle.leg if self._handle else None
        if leg is None:  # The run goes on elsewhere, so its stream must not say that it has ended.
            return None if stream.has_started else self._closing()
        with suppress(asyncio.CancelledError):
            await wait_until_done(asyncio.ensure_future(leg.recorder.wait_until_over()))
        return _failure_of(RunFailed(RunInterruptedError(), leg.recorder.ending))

    def _closing(self) -> Failure:
        """Clients retry a 5xx, which would begin a second run."""
        return Failure(424, "The server shut down, and may have accepted the run. Look it up before you send it again.")


class FollowingResponse(RunResponse):
    """Shows a run that another request has begun. Leaving stops nothing, and a shutdown does not wait for it."""

    def __init__(self, serving: Serving, labels: RunLabels, view: View, handle: Handle) -> None:
        async def begin(_: Attendance) -> Handle:
            return handle

        super().__init__(serving, labels, view, begin)

    async def _attend(self, stream: BodyStream) -> Response | None:
        task = asyncio.current_task()
        assert task
        with self._serving.observers.taken():
            self._serving.on_closing.add(task.cancel)
            try:
                return await super()._attend(stream)
            finally:
                self._serving.on_closing.discard(task.cancel)

    def _closing(self) -> Failure:
        return Failure(503, "This server is shutting down. Ask again, to follow the run.", headers={"retry-after": "1"})


def _failure_of(failed: RunFailed) -> Failure:
    if not isinstance(failed.error, RunInterruptedError):
        return explain(failed.error, had_effects=failed.had_effects, logs=False)
    if failed.had_effects:
        return Failure(424, "The server shut down during the run. What it had done stands, so do not send it again.")
    return Failure(503, "The server shut down before the run had any effect.", headers={"retry-after": "1"})


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def wait_for_responses() -> None:
    """Wait until every response on this event loop has answered its client."""
    loop = asyncio.get_running_loop()
    tasks = [task for task in _requests.copy() if task.get_loop() is loop]
    if tasks:
        await asyncio.wait(tasks)
