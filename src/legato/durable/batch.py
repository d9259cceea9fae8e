"""Many rows, each a durable run."""

from __future__ import annotations

import asyncio
import hashlib
from collections import Counter, deque
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from legato._json import dumps, jsonable, to_data
from legato._tasks import in_thread, wait_until_done
from legato.durable.agents.chain import parse_result, status_of
from legato.durable.agents.requests import Call
from legato.durable.agents.runs import AgentRuns
from legato.durable.engine import Job
from legato.errors import LegatoError, MessageError, StoreError
from legato.evals.files import Row
from legato.evals.files.attachments import attached_paths, with_files
from legato.loop.contracts.result import SUCCESSFUL_ENDINGS, Result
from legato.messages import Message, parse_messages
from legato.models import Usage
from legato.models.prices import Price, total_cost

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

    def __init__(self, runs: AgentRuns, settings: BatchSettings) -> None:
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
            job = await self._last_try(task)
            if job is None:
                return outcome | {"status": "pending"}
            result = self._runs.result(job)
        except StoreError:
            raise
        except LegatoError as error:
            if error.result:
                self._count(error.result)
            return outcome | {"status": "error", "error": f"{row.place}: {error}"}
        self._count(result)
        problem = _problem_of(job)
        outcome |= {"status": "error" if problem else "done", "text": result.text, "object": jsonable(result.object)}
        if problem:
            outcome["error"] = f"{row.place}: {problem}. --redo starts it anew."
        return outcome | {
            "finish_reason": result.finish_reason,
            "warnings": result.warnings,
            "usage": to_data(result.usage),
            "run_id": result.run_id,
        }

    async def _last_try(self, task: _Task) -> Job | None:
        """The ended job of the row's latest try, or None if the row has to wait for another time."""
        number = 0
        while True:
            chain = await self._runs.chain(task.run_id(number))
            if not chain or status_of(chain[-1]) not in ("finished", "paused"):
                return await self._run(task, number, chain) if self._may_start_rows() else None
            job = chain[-1]
            if not _problem_of(job):
                return job
            if not self._settings.redo and not await self._runs.chain(task.run_id(number + 1)):
                return job
            self._count(parse_result(job, job.output).to_result())
            number += 1

    async def _run(self, task: _Task, number: int, chain: list[Job]) -> Job:
        options = {"run_id": task.run_id(number), "request_context": task.request_context}
        call = Call(self._runs.agent, task.messages, options, paths=task.paths)
        if self._settings.on_workers:
            return await self._runs.engine.ending(await self._runs.enqueue(call, chain))
        return await self._runs.run_here(call, chain)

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


def _problem_of(job: Job) -> str | None:
    """Why a run that has a result is not done."""
    stored = parse_result(job, job.output)
    if stored.finish_reason not in SUCCESSFUL_ENDINGS:
        cause = stored.tripwire.reason if stored.tripwire else stored.finish_reason
        return f"the run did not finish ({cause})"
    if stored.has_unknown_outcome:
        return "a tool was interrupted, and may or may not have had its effect"
    return None
