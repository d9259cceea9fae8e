"""A response that is a run. The run lasts no longer than the client listens."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, ClassVar, Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from legato._tasks import wait_until_done
from legato.agent import Agent, runner_of
from legato.run.config.request import RunRequest
from legato.run.contracts.events import Event, RunFinish, RunStart
from legato.run.contracts.result import Result
from legato.run.execution import Execution
from legato.run.stream import RunningStream
from legato.server import approvals
from legato.server.replies import Json, explain, failure
from legato.server.run_info import RunInfo


class Format(Protocol):
    """How one kind of stream spells a run."""

    HEADERS: ClassVar[Mapping[str, str]]

    def encode(self, event: Event) -> Iterable[str]:
        """The text for an event."""

    def fail(self, said: str, result: Result[Any]) -> Iterable[str]:
        """The text that ends a failed run."""


class RunResponse(Response):
    """Sends the run as a stream in `format`, or else whole, as `whole` spells its result.

    `start` makes the run once there is a slot for it. A failure before the first step gets a status of its own.
    """

    def __init__(
        self,
        agent: Agent,
        start: Callable[[], RunRequest],
        *,
        format: Callable[[RunInfo], Format] | None = None,
        whole: Callable[[RunInfo, Result[Any]], object] = lambda _, result: result.to_dict(),
        slot: Callable[[], AbstractContextManager[None]] = nullcontext,
        owner: str | None = None,
    ) -> None:
        super().__init__()
        del self.headers["content-length"]
        self._agent, self._start, self._format, self._whole, self._slot = agent, start, format, whole, slot
        self._owner = owner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def until_the_client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            slot.close()  # at once: the client may ask again while its run is still unwinding

        slot = ExitStack()
        answer = self._answer(slot, scope, receive, send)
        tasks = [asyncio.create_task(work) for work in (answer, until_the_client_leaves())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await wait_until_done(*tasks)
        if self.background:
            await self.background()

    async def _answer(self, slot: ExitStack, scope: Scope, receive: Receive, send: Send) -> None:
        request = execution = None
        try:
            with slot:
                slot.enter_context(self._slot())
                request = self._start()
                execution = runner_of(self._agent).prepare(request)
                info = RunInfo.of(request, execution)
                if self._format:
                    return await self._stream(execution, self._format(info), send)
                result = await execution.run()
                approvals.hold(self._agent, self._owner, result)
                response: Response = Json(self._whole(info, result))
        except Exception as error:
            response = failure(error, had_effects=bool(execution and execution.had_effects))
        finally:
            if request:
                approvals.give_back(self._agent, self._owner, request, execution)
        await response(scope, receive, send)

    async def _stream(self, execution: Execution, format: Format, send: Send) -> None:
        waiting: list[str] = []
        started = began = False

        async def flush(*, more: bool) -> None:
            nonlocal started
            if not started:
                started = True
                headers = {**format.HEADERS, "cache-control": "no-cache", "x-accel-buffering": "no"}
                raw = [*self.raw_headers, *((name.encode(), value.encode()) for name, value in headers.items())]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
            await send({"type": "http.response.body", "body": "".join(waiting).encode(), "more_body": more})
            waiting.clear()

        try:
            async with RunningStream(execution) as stream:
                while await stream.wait_for_events():
                    event = stream.buffer.events.popleft()
                    if isinstance(event, RunFinish):
                        approvals.hold(self._agent, self._owner, event.result)
                    waiting += format.encode(event)
                    began = not isinstance(event, RunStart)
                    if began and waiting and not stream.buffer.events:  # One write for each burst of events.
                        await flush(more=True)
        except Exception as error:
            if not began:
                raise
            waiting += format.fail(explain(error)[1], execution.result_so_far("error"))
        await flush(more=False)
