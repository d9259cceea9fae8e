"""Many rows, each a durable run."""

from __future__ import annotations

import asyncio
import hashlib
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from legato._checks import as_list
from legato._json import dumps, jsonable, to_data
from legato._tasks import in_thread, wait_until_done
from legato.durable.agent import DurableAgent
from legato.durable.requests import Call
from legato.errors import LegatoError, MessageError, StoreError
from legato.messages import Message, parse_messages
from legato.models import Usage
from legato.models.prices import Prices
from legato.run.contracts.result import Result

Row = tuple[int, Mapping[str, Any], str | None]  # a line number, its fields, and what is wrong with it
Tries = Callable[[int], Call]  # a row's call for its first try (0), and for each time that it is redone
_AHEAD = 8  # times the concurrency: how many rows may finish while an earlier one is still running


class Batch:
    """One job. A row's run is named by the job and the row's content, so running it again does only what is left."""

    def __init__(
        self,
        agent: DurableAgent,
        *,
        job: str,
        folder: Path,
        on_workers: bool,
        redo: bool,
        concurrency: int,
        max_cost: float | None,
        prices: Prices | None,
    ) -> None:
        self._agent, self._job, self._folder, self._on_workers = agent, job, folder, on_workers
        self._redo, self._concurrency, self._max_cost, self._prices = redo, concurrency, max_cost, prices
        self._seen: Counter[bytes] = Counter()
        self.usage = Usage()

    @property
    def cost(self) -> float:
        """Of the rows so far, those of earlier tries included."""
        return self._prices.cost(self.usage) if self._prices else 0.0

    async def outcomes(self, rows: Iterable[Row]) -> AsyncGenerator[dict[str, Any]]:
        """An outcome for each row, in their order."""
        slots, window = asyncio.Semaphore(self._concurrency), deque[asyncio.Task[dict[str, Any]]]()
        try:
            for row in rows:
                await slots.acquire()
                window.append(asyncio.create_task(self._outcome(*row, await self._tries(*row))))
                window[-1].add_done_callback(lambda _: slots.release())
                while window and (window[0].done() or len(window) >= _AHEAD * self._concurrency):
                    yield await window.popleft()
            while window:
                yield await window.popleft()
        finally:
            for task in window:
                task.cancel()
            await wait_until_done(*window)

    async def _tries(self, line: int, fields: Mapping[str, Any], problem: str | None) -> Tries | LegatoError:
        try:
            if problem or not {"input", "files"} & fields.keys():
                raise MessageError(f"{problem or 'it has no input'}.")
            named = fields.get("files") or []
            named = named.split(";") if isinstance(named, str) else as_list(named)
            paths = [self._folder / str(name).strip() for name in named if str(name).strip()]
            messages = await in_thread(_messages, fields.get("input"), paths)
            content = hashlib.sha256(
                dumps([self._job, [(m.role, m.parts, m.metadata) for m in messages]]).encode()
            ).digest()[:16]
        except MessageError as error:
            return error
        self._seen[content] += 1
        stem = f"batch-{content.hex()}-{self._seen[content]}"
        return lambda number: Call(
            self._agent.agent, messages, {"run_id": f"{stem}-{number}"}, is_legacy=False, paths=paths
        )

    async def _outcome(
        self, line: int, fields: Mapping[str, Any], _: object, tries: Tries | LegatoError
    ) -> dict[str, Any]:
        outcome = {"line": line, "id": fields.get("id")}
        try:
            if isinstance(tries, LegatoError):
                raise tries
            result = await self._last_result(tries)
        except StoreError:
            raise
        except LegatoError as error:
            self.usage += error.result.usage if error.result else Usage()
            return outcome | {"status": "error", "error": f"line {line}: {error}"}
        if result is None:
            return outcome | {"status": "pending"}
        self.usage += result.usage
        whole = result.finish_reason == "stop"
        cause = result.tripwire.reason if result.tripwire else result.finish_reason
        return outcome | {
            "status": "done" if whole else "error",
            "text": result.text,
            "object": jsonable(result.object),
            **({} if whole else {"error": f"line {line}: the run did not finish ({cause}). --redo starts it anew."}),
            "finish_reason": result.finish_reason,
            "warnings": result.warnings,
            "usage": to_data(result.usage),
            "run_id": result.run_id,
        }

    async def _last_result(self, tries: Tries, number: int = 0) -> Result[Any] | None:
        call = tries(number)
        redo = self._redo and await self._has_result(call)
        result = await self._result(call)
        if result and result.finish_reason != "stop" and (redo or await self._agent.status(tries(number + 1).run_id)):
            self.usage += result.usage
            return await self._last_result(tries, number + 1)
        return result

    async def _has_result(self, call: Call) -> bool:
        return await self._agent.status(call.run_id) in ("finished", "paused")

    async def _result(self, call: Call) -> Result[Any] | None:
        agent = self._agent
        if self._max_cost is not None and self.cost >= self._max_cost:
            return await agent.wait(call.run_id) if await self._has_result(call) else None
        if not self._on_workers:
            return await agent._run(call)
        await agent._submit(call)
        return await agent.wait(call.run_id)


def _messages(said: Any, paths: list[Path]) -> list[Message]:
    """The row's input, with its files on its last message if that is the user's."""
    if not paths:
        return parse_messages(said)
    [attached] = parse_messages({"role": "user", "content": [{"type": "file", "data": path} for path in paths]})
    *earlier, last = parse_messages(said) if said else [attached.with_parts(())]
    return (
        [*earlier, last.with_parts([*last.parts, *attached.parts])]
        if last.role == "user"
        else [*earlier, last, attached]
    )
