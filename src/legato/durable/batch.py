"""Many rows, each a durable run."""

from __future__ import annotations

import asyncio
import hashlib
from collections import Counter, deque
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from legato._json import dumps, jsonable, to_data
from legato._tasks import in_thread, wait_until_done
from legato.durable.adapters.agents import DurableAgentAdapter
from legato.durable.adapters.contexts import check_request_context
from legato.durable.calls import DurableRuns
from legato.errors import LegatoError, MessageError, StoreError
from legato.evals.files import Row
from legato.evals.files.attachments import attached_paths, with_files
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result
from legato.messages import Message, parse_messages
from legato.models import Usage
from legato.models.prices import Price, total_cost
from legato.runs.executor import Handle
from legato.runs.journal import Ending
from legato.runs.journal import Outcome as RunOutcome

Outcome = dict[str, Any]
_AHEAD = 8  # times the concurrency: how many rows may finish while an earlier row is still running


@dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """How a batch is run."""

    name: str
    """Batches with different names share no runs."""
    folder: Path
    """Where the paths in a row's `files` start."""
    concurrency: int
    on_workers: bool = False
    redo: bool = False
    max_cost: float | None = None
    price: Price | None = None
    """A price for every model, in place of the shared prices."""


@dataclass(frozen=True)
class _Task:
    """A row that can be run. Its first try is number 0, and each `--redo` adds a try."""

    stem: str
    messages: list[Message]
    paths: list[Path]
    request_context: Any

    def run_id(self, number: int) -> str:
        return f"{self.stem}-{number}"


class Batch:
    """A row's run is named by the batch and the row's content, so running the batch again does only what is left."""

    def __init__(self, runs: DurableRuns, settings: BatchSettings) -> None:
        self.usage = Usage()
        self.cost: Decimal | None = Decimal(0)
        """Of the rows so far, with their earlier tries. None once a request's price is unknown."""
        self.is_stopping = False
        """Set this to start no more rows. Rows that have a result still get their outcome."""
        self._runs = runs
        self._settings = settings
        self._times_seen: Counter[str] = Counter()

    async def outcomes(self, rows: Iterable[Row]) -> AsyncGenerator[Outcome]:
        """An outcome for each row, in their order."""
        concurrency = self._settings.concurrency
        slots = asyncio.Semaphore(concurrency)
        window: deque[asyncio.Task[Outcome]] = deque()
        try:
            for row in rows:
                await slots.acquire()
                window.append(asyncio.create_task(self._outcome(row, await self._task_or_error(row))))
                window[-1].add_done_callback(lambda _: slots.release())
                while window and (window[0].done() or len(window) >= _AHEAD * concurrency):
                    yield await window.popleft()
            while window:
                yield await window.popleft()
        finally:
            for task in window:
                task.cancel()
            await wait_until_done(*window)

    async def _task_or_error(self, row: Row) -> _Task | MessageError:
        if row.problem or not {"input", "files"} & row.fields.keys():
            return MessageError(f"{row.problem or 'it has no input'}.")
        paths = attached_paths(row, self._settings.folder)
        text = row.fields.get("input")
        try:
            messages = await in_thread(with_files, text, paths) if paths else parse_messages(text or "")
        except MessageError as error:
            return error
        request_context = row.fields.get("request_context")
        content = [self._settings.name, [(message.role, message.parts, message.metadata) for message in messages]]
        if request_context is not None:
            content.append(request_context)
        digest = hashlib.sha256(dumps(content).encode()).hexdigest()[:32]
        self._times_seen[digest] += 1
        return _Task(f"batch-{digest}-{self._times_seen[digest]}", messages, paths, request_context)

    async def _outcome(self, row: Row, task: _Task | MessageError) -> Outcome:
        outcome = {"line": row.number, "id": row.fields.get("id")}
        try:
            if isinstance(task, MessageError):
                raise task
            ended = await self._last_try(task)
            if ended is None:
                return outcome | {"status": "pending"}
            result = ended[1].unwrap()
        except StoreError:
            raise
        except LegatoError as error:
            if error.result:
                self._count(error.result)
            return outcome | {"status": "error", "error": f"{row.place}: {error}"}
        self._count(result)
        problem = _problem_of(*ended)
        outcome |= {"status": "error" if problem else "done", "text": result.text, "object": jsonable(result.object)}
        if problem:
            outcome["error"] = f"{row.place}: {problem}. --redo starts it anew."
        return outcome | {
            "finish_reason": result.finish_reason,
            "warnings": result.warnings,
            "usage": to_data(result.usage),
            "run_id": result.run_id,
        }

    async def _last_try(self, task: _Task) -> tuple[Ending, RunOutcome] | None:
        """How the row's latest try has ended, or None if the row has to wait for another time."""
        number = 0
        while True:
            run = await self._runs.find(task.run_id(number))
            if run is None or run.status not in ("finished", "waiting"):
                return await self._runs.outcome(await self._start(task, number)) if self._may_start_rows() else None
            ending, outcome = await self._runs.service.outcome(run)
            if not _problem_of(ending, outcome):
                return ending, outcome
            if not self._settings.redo and not await self._runs.find(task.run_id(number + 1)):
                return ending, outcome
            self._count(outcome.result)
            number += 1

    async def _start(self, task: _Task, number: int) -> Handle:
        adapter = cast(DurableAgentAdapter, self._runs.adapter)
        options = {"run_id": task.run_id(number), "request_context": task.request_context}
        check_request_context(task.request_context, for_workers=self._settings.on_workers)
        call = adapter.direct_call(task.messages, options, is_streamed=False, paths=task.paths)
        return await self._runs.service.start(call, is_for_workers=self._settings.on_workers)

    def _may_start_rows(self) -> bool:
        if self.is_stopping:
            return False
        max_cost = self._settings.max_cost
        return max_cost is None or (self.cost is not None and self.cost < Decimal(str(max_cost)))

    def _count(self, result: Result[Any]) -> None:
        self.usage += result.usage
        if not result.steps and not result.usage.total_tokens:  # Requests that were refused need no price.
            return
        charges = result.charges
        if price := self._settings.price:
            charges = [replace(charge, price=price, cost=None) for charge in charges]
        cost = total_cost(charges)
        self.cost = None if cost is None or self.cost is None else self.cost + cost


def _problem_of(ending: Ending, outcome: RunOutcome) -> str | None:
    """Why a run that has a result is not done."""
    result = outcome.result
    if result.finish_reason not in SUCCESSFUL_ENDINGS:
        cause = result.tripwire.reason if result.tripwire else result.finish_reason
        return f"the run did not finish ({cause})"
    if ending.result["has_unknown_outcome"]:
        return "a tool was interrupted, and may or may not have had its effect"
    return None
