"""The sizes and the stopwatch that both sides of the workflow benchmark use."""

import gc
import time
from collections.abc import Awaitable, Callable, Sequence
from statistics import median

CHAIN = 100
FAN_OUT = 1000
ROUNDS = 7

Work = Callable[[], Awaitable[None]]


async def cpu_ms_in_turn(works: Sequence[Work]) -> list[float]:
    """The median CPU time of each piece of work. They take turns, after one round to warm up."""
    spent: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS + 1):
        for work, times in zip(works, spent, strict=True):
            gc.collect()
            began = time.process_time()
            await work()
            times.append((time.process_time() - began) * 1000)
    return [median(times[1:]) for times in spent]


async def cpu_ms(work: Work) -> float:
    """The median CPU time of one piece of work."""
    return (await cpu_ms_in_turn([work]))[0]
