"""Mastra's streams for a client that did not begin the run: `observe`, and `subscribeToThread`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from legato.errors import AbortError, RunNotFoundError
from legato.loop.config.plan import Plan
from legato.loop.contracts.events import ApprovalRequest, RunFinish, RunStart
from legato.models import ToolCallDelta
from legato.runs.adapters.agents import pending_call
from legato.runs.executor import Handle
from legato.runs.journal import Opening, Page
from legato.runs.service import Service
from legato.runs.store.rows import RunRow
from legato.server.access.receipts import Signer
from legato.server.agents.views import facts_of, without_steps
from legato.server.data import Data
from legato.server.protocols.mastra_result import chunk_data
from legato.server.protocols.mastra_stream import MastraChunks, abort_chunks, failure_chunks
from legato.server.protocols.sse import DONE, server_sent
from legato.server.replies import explain
from legato.server.responses import BodyStream, View, pages_until_idle

_IDLE_SECONDS = 300
_POLL_SECONDS = 0.2
_CLOCK_MARGIN_SECONDS = 10
_THREAD_STATUSES = {"finished": "success", "waiting": "suspended", "stopped": "aborted"}


class _PageChunks:
    """The chunks of a run's pages. Pieces of arguments are left out, so that every reader counts the same chunks."""

    def __init__(self, run: RunRow, signer: Signer | None, *, ends_at_pauses: bool) -> None:
        self._run = run
        self._signer = signer
        self._ends_at_pauses = ends_at_pauses
        self._chunks: MastraChunks | None = None

    def of(self, page: Page) -> list[Data]:
        is_first = self._chunks is None
        if self._chunks is None:
            facts = facts_of(self._run, page.opening or Opening())
            self._chunks = MastraChunks(self._run.id, facts.message_id, shows_requests=facts.keeps_requests)
        skipped: tuple[type, ...] = (ToolCallDelta,) if is_first else (ToolCallDelta, RunStart)
        if page.ending and page.ending.status == "waiting" and not self._ends_at_pauses:
            skipped += (RunFinish,)
        events = [event for event in page.events if not isinstance(event, skipped)]
        found = [
            each for event in events for each in self._chunks.of(self._signer.event(event) if self._signer else event)
        ]
        if page.outcome and (error := page.outcome.error):
            result = page.outcome.result or without_steps(self._run)
            is_abort = isinstance(error, AbortError)
            found += abort_chunks(result) if is_abort else failure_chunks(explain(error, logs=False).message, result)
        return found


class Observation(View):
    """A run from the chunk `offset`, through its pauses, to its end."""

    def __init__(self, plan: Plan, signer: Signer | None, *, offset: int) -> None:
        self._signer = signer
        self._offset = offset

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> None:
        """See `View`."""
        chunks = _PageChunks(handle.run, self._signer, ends_at_pauses=False)
        index = 0
        await stream.flush()
        with suppress(TimeoutError, RunNotFoundError):
            async for page in _pages_through_pauses(service, handle):
                for chunk in chunks.of(page):
                    if index >= self._offset:
                        stream.add(server_sent({**chunk, "index": index}))
                    index += 1
                await stream.flush()
        stream.add(DONE)


async def _pages_through_pauses(service: Service, handle: Handle) -> AsyncIterator[Page]:
    while True:
        async with service.attending(handle.run):
            async for page in pages_until_idle(service, handle, is_one_leg=False):
                yield page
        run = await service.refreshed(handle.run)
        if page.ending is None or page.ending.status != "waiting":
            return
        async with asyncio.timeout(_IDLE_SECONDS):
            while run.status == "waiting" and run.leg <= page.leg:
                run = await service.next_change(run)
        handle = Handle(run, page.leg + 1, page.first + len(page.events) - 1)


class Subscription(View):
    """Every run of a thread from now on, after the chunks in `first`. The handle's run only names the thread."""

    def __init__(self, first: Sequence[Data], *, shows_status: bool) -> None:
        self._first = first
        self._shows_status = shows_status
        self._shown: dict[str, tuple[int, str]] = {}  # by a run's key: its last leg that was shown, and its status then

    async def show(self, stream: BodyStream, service: Service, handle: Handle) -> None:
        """See `View`."""
        thread, resource = handle.run.thread or "", handle.run.resource or ""
        began = looked_at = handle.run.created_at
        stream.add("".join(map(server_sent, self._first)))
        runs = await service.in_thread(thread, resource)
        await self._show_waits(stream, service, [run for run in runs if run.status == "waiting"])
        await stream.flush()
        while True:
            for run in runs:
                is_news = run.is_active or run.updated_at >= began
                if is_news and run.status != "queued" and self._shown.get(run.key) != (run.leg, run.status):
                    with suppress(RunNotFoundError):
                        await self._show_leg(stream, service, run)
            await asyncio.sleep(_POLL_SECONDS)
            since, looked_at = looked_at - _CLOCK_MARGIN_SECONDS, time.time()
            runs = await service.changed_in_thread(thread, resource, since)

    async def _show_waits(self, stream: BodyStream, service: Service, runs: Sequence[RunRow]) -> None:
        for run, info in zip(runs, await service.describe(runs), strict=True):
            chunks = MastraChunks(run.id, "", shows_requests=False)
            calls = [pending_call(wait) for wait in info.waits if wait.kind != "client-tool"]
            stream.add("".join(server_sent(chunk) for call in calls for chunk in chunks.of(ApprovalRequest(call))))
            self._shown[run.key] = (run.leg, run.status)

    async def _show_leg(self, stream: BodyStream, service: Service, run: RunRow) -> None:
        status = str(run.status)
        if self._shown.get(run.key, (0, ""))[0] < run.leg:
            chunks = _PageChunks(run, None, ends_at_pauses=True)
            async with service.attending(run):
                async for page in pages_until_idle(service, await service.current_leg(run), is_one_leg=True):
                    stream.add("".join(map(server_sent, chunks.of(page))))
                    await stream.flush()
            status = page.ending.status if page.ending else "waiting"
        self._shown[run.key] = (run.leg, status)
        if self._shows_status:
            payload = {"status": _THREAD_STATUSES.get(status, "failed")}
            stream.add(server_sent(chunk_data(run.id, "thread-run-status", payload)))
            await stream.flush()
