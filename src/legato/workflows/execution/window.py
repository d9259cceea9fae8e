"""Doing many things at once, without a task for each."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from legato._tasks import wait_until_done

T = TypeVar("T")


async def in_window(items: Iterable[T], work: Callable[[T], Awaitable[None]], width: int) -> None:
    """Start `work` on the items in order, `width` at a time. The first exception cancels the rest and is raised.

    Each worker starts two more, so there are only about as many tasks as there are items that wait for something.
    """
    queue = deque(items)
    if width <= 1:
        for item in queue:
            await work(item)
        return
    workers: list[asyncio.Task[None]] = []
    running = 0
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def add_worker() -> None:
        nonlocal running
        if queue and len(workers) < width:
            running += 1
            workers.append(asyncio.create_task(take_items()))
            workers[-1].add_done_callback(note_end)

    async def take_items() -> None:
        add_worker()
        add_worker()
        try:
            while queue:
                await work(queue.popleft())
        finally:
            queue.clear()

    def note_end(worker: asyncio.Task[None]) -> None:
        nonlocal running
        running -= 1
        if ended.done():
            return
        if worker.cancelled():
            ended.cancel()
        elif error := worker.exception():
            ended.set_exception(error)
        elif not running:
            ended.set_result(None)

    add_worker()
    try:
        if workers:
            await ended
    finally:
        queue.clear()
        for worker in workers:
            worker.cancel()
        await wait_until_done(*workers)
